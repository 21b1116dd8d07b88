"""Models held as matrices, dense or sparse. SciPy is not imported."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdp_client.bodies import Arrays


def from_toolbox(P: Any, R: Any) -> dict[str, Any]:
    """MDPtoolbox's form: `P[action][state, next]`, as one array or a sparse matrix an action."""
    return {"P": P, "R": R, "layout": "action,state,next"}


def from_quantecon(R: Any, Q: Any, s_indices: Any = None, a_indices: Any = None) -> dict[str, Any]:
    """QuantEcon's forms: `Q[state, action, next]`, or one row of `Q` a state-action pair."""
    if s_indices is None and a_indices is None:
        return {"P": Q, "R": R, "layout": "state,action,next"}
    return {"P": Q, "R": R, "s_indices": s_indices, "a_indices": a_indices}


class _Entries(NamedTuple):
    """The non-zero entries of a matrix."""

    row: NDArray[Any]
    column: NDArray[Any]
    value: NDArray[Any]

    @classmethod
    def of(cls, matrix: Any) -> "_Entries":
        if _is_sparse(matrix):
            listed = matrix.tocoo()
            entries = cls(listed.row, listed.col, listed.data)
            return entries if listed.data.all() else cls(*(e[listed.data != 0] for e in entries))
        dense = np.asarray(matrix, dtype=np.float64)
        row, column = dense.nonzero()
        return cls(row, column, dense[row, column])


def matrix_arrays(mdp: Mapping[str, Any]) -> tuple[Arrays, dict[str, Any]]:
    """The arrays to send for an `mdp` with `P` and `R`, and its other fields."""
    fields = dict(mdp)
    P, R = fields.pop("P"), fields.pop("R")
    if "s_indices" in fields or "a_indices" in fields:
        size = np.shape(P)[-1]
        columns = _pair_columns(P, R, fields.pop("s_indices", None), fields.pop("a_indices", None))
    elif _is_sparse(P):
        raise ValueError(
            "One sparse P needs s_indices and a_indices, the state and action of each row. "
            "Or give a list of sparse matrices, one for each action."
        )
    elif _has_sparse(P) or _has_sparse(R):
        if fields.pop("layout", "action,state,next") != "action,state,next":
            raise ValueError("A list of sparse matrices must have one for each action.")
        size = np.shape(P[0])[-1]
        columns = _action_columns(P, R, size, _terminal(fields, size))
    else:
        return {"P": _dense(P), "R": _dense(R)}, fields
    return _with_every_state(_available(columns, fields), size, _terminal(fields, size)), fields


def _is_sparse(thing: object) -> bool:
    return hasattr(thing, "tocoo")


def _is_list(thing: object) -> bool:
    return isinstance(thing, list | tuple) or getattr(thing, "dtype", None) == np.dtype(object)


def _has_sparse(thing: Any) -> bool:
    return _is_list(thing) and any(map(_is_sparse, thing))


def _dense(thing: Any) -> NDArray[Any]:
    array = np.asarray(thing.toarray() if _is_sparse(thing) else thing)
    # MDPtoolbox also keeps its matrices in an array of objects.
    return np.array(array.tolist(), dtype=np.float64) if array.dtype == object else array


def _columns(*columns: NDArray[Any]) -> Arrays:
    return dict(
        zip(("state", "action", "next_state", "probability", "reward"), columns, strict=True)
    )


def _pair_columns(P: Any, R: Any, states: Any, actions: Any) -> Arrays:
    pairs, size = np.shape(P)
    states, actions, R = np.asarray(states), np.asarray(actions), _dense(R)
    if not states.shape == actions.shape == R.shape == (pairs,):
        raise ValueError(
            f"s_indices, a_indices and R each need one entry for the {pairs} rows of P."
        )
    if states.min() < 0 or states.max() >= size:
        raise ValueError(f"s_indices must be from 0 to {size - 1}, as P has {size} columns.")
    pair, next_state, probability = _Entries.of(P)
    return _columns(states[pair], actions[pair], next_state, probability, R[pair])


def _action_columns(P: Any, R: Any, size: int, terminal: NDArray[np.bool_]) -> Arrays:
    R = R if _has_sparse(R) else _dense(R)
    shape = (len(R), *np.shape(R[0])) if _has_sparse(R) else R.shape
    if shape not in ((size,), (size, len(P)), (len(P), size, size)):
        raise ValueError(
            f"R has the shape {shape}. Give it by state {(size,)}, by state and action "
            f"{size, len(P)}, or like P."
        )
    if len(shape) == 1 and R[terminal].any():
        raise ValueError("R pays in a terminal state, which is worth 0. Pay it on entry instead.")
    parts = []
    for action, matrix in enumerate(P):
        if np.shape(matrix) != (size, size) or (len(shape) == 3 and R[action].shape != shape[1:]):
            raise ValueError(f"The matrices of action {action} must have the shape {size, size}.")
        state, next_state, probability = _Entries.of(matrix)
        if len(shape) < 3:
            reward = R[state] if len(shape) == 1 else R[state, action]
        else:
            reward = _entries_at(R[action], state, next_state)
        parts.append((state, np.full_like(state, action), next_state, probability, reward))
    return _columns(*map(np.concatenate, zip(*parts, strict=True)))


def _entries_at(matrix: Any, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
    if not len(rows):
        return np.empty(0)
    found = np.asarray((matrix.tocsr() if _is_sparse(matrix) else matrix)[rows, columns]).ravel()
    if not np.isfinite(found).all():
        raise ValueError("An R shaped like P must be finite wherever P is not 0.")
    return found


def _terminal(fields: Mapping[str, Any], size: int) -> NDArray[np.bool_]:
    flags = np.zeros(size, np.bool_)
    texts = map(str, fields.get("terminal_states", ()))
    flags[[int(text) for text in texts if text.isdecimal() and int(text) < size]] = True
    return flags


def _available(columns: Arrays, fields: Mapping[str, Any]) -> Arrays:
    """Without the pairs that an infinitely bad reward marks as unavailable."""
    kept = columns["reward"] != (np.inf if fields.get("objective") == "min" else -np.inf)
    return columns if kept.all() else {name: column[kept] for name, column in columns.items()}


def _with_every_state(columns: Arrays, size: int, terminal: NDArray[np.bool_]) -> Arrays:
    """A state in no row would be missing from the result, and shift every value after it."""
    idle = np.ones(size, np.bool_)
    idle[columns["state"]] = False
    for state in np.flatnonzero(idle & ~terminal)[:1]:
        raise ValueError(
            f"State {state} has no action. Give it one, or list it in terminal_states."
        )
    ends = np.flatnonzero(idle)
    if not len(ends):
        return columns
    action = np.resize(columns["action"][:1], len(ends))
    loops = _columns(ends, action, ends, np.ones(len(ends)), np.zeros(len(ends)))
    return {name: np.concatenate((column, loops[name])) for name, column in columns.items()}
