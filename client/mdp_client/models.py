"""From whatever holds a model, and a call's keywords, to a request body."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mdp_client.bodies import Body, file_body, json_body, npz_body
from mdp_client.frames import is_frame, table_arrays
from mdp_client.matrices import from_quantecon, matrix_arrays
from mdp_client.stored import Dataset, StoredModel

# The keywords that belong to the model rather than to the algorithm.
MODEL_FIELDS = frozenset(
    {"gamma", "objective", "terminal_states", "start", "normalize", "grid", "layout"}
    | {"params", "keep_columns", "s_indices", "a_indices"}
)
DATASET_FIELDS = frozenset({"gamma", "objective", "terminal_states", "start", "unseen_value"})


def request_body(model: object, keywords: Mapping[str, Any]) -> Body:
    given = request_fields(keywords)
    if isinstance(model, str | os.PathLike):
        return file_body(Path(model), given)
    if isinstance(model, Dataset):
        own, options = _split(given, DATASET_FIELDS)
        return json_body({"dataset": {"id": model.id, **own}, **options})
    own, options = _split(given, MODEL_FIELDS)
    mdp = _mdp_object(model) | own
    if _holds_arrays(mdp.get("transitions")):
        arrays = table_arrays(mdp.pop("transitions"))
    elif "P" in mdp and "R" in mdp:
        arrays, mdp = matrix_arrays(mdp)
    else:
        return json_body({"mdp": mdp, **options})
    return npz_body(arrays, {"mdp": mdp, **options})


def dataset_body(table: object, keywords: Mapping[str, Any]) -> Body:
    if isinstance(table, str | os.PathLike):
        return file_body(Path(table), request_fields(keywords))
    if not is_frame(table) and not isinstance(table, Mapping):
        raise TypeError(f"A dataset is a frame, a dict of columns or a path, not {type(table)}.")
    return npz_body(table_arrays(table), request_fields(keywords))


def request_fields(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """None leaves a field to the service, and `lambda_` stands for Python's reserved word."""
    return {name.rstrip("_"): value for name, value in keywords.items() if value is not None}


def _split(fields: Mapping[str, Any], names: frozenset[str]) -> tuple[dict[str, Any], ...]:
    return tuple(
        {name: value for name, value in fields.items() if (name in names) == among}
        for among in (True, False)
    )


def _holds_arrays(table: object) -> bool:
    if isinstance(table, Mapping):
        return not all(isinstance(column, list | tuple) for column in table.values())
    return is_frame(table)


def _is_rows(model: object) -> bool:
    return isinstance(model, list) and all(isinstance(row, Mapping) for row in model[:1])


def _mdp_object(model: Any) -> dict[str, Any]:
    if isinstance(model, StoredModel):
        return {"id": model.id}
    if isinstance(model, Mapping):
        return request_fields(model)
    if isinstance(model, tuple) and len(model) == 2:
        return {"P": model[0], "R": model[1]}
    if is_frame(model) or _is_rows(model):
        return {"transitions": model}
    if hasattr(model, "unwrapped"):
        return _from_gymnasium(model.unwrapped)
    if all(hasattr(model, name) for name in ("R", "Q", "beta", "s_indices")):
        pairs = model.s_indices, model.a_indices
        return from_quantecon(model.R, model.Q, *pairs) | {"gamma": model.beta}
    raise TypeError(
        f"This {type(model).__name__} is not a model. Give a dict, the tuple (P, R), a frame, "
        "a list of rows as dicts, a path, a Gymnasium environment, a DiscreteDP or a stored model."
    )


def _from_gymnasium(env: Any) -> dict[str, Any]:
    if not hasattr(env, "P"):
        raise TypeError(f"{type(env).__name__} has no table P. Only toy-text environments do.")
    if getattr(env, "fickle_passenger", False):
        raise ValueError("The table P leaves out the fickle passenger, so it is another problem.")
    mdp = {"gymnasium": env.P}
    if hasattr(env, "initial_state_distrib"):
        chances = np.asarray(env.initial_state_distrib)
        mdp["start"] = {state: chances[state] for state in np.flatnonzero(chances)}
    grid: Any = (env.nrow, env.ncol) if hasattr(env, "nrow") else getattr(env, "shape", ())
    if len(grid) == 2 and grid[0] * grid[1] == len(env.P):
        mdp["grid"] = grid
    return mdp
