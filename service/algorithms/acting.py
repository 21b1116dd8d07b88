"""A result's policy, asked about particular states."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from schemas.acting import State
from service.results import Result
from solvers.arrays import NO_PAIR, Floats, Matrix
from solvers.errors import InvalidRequest
from solvers.functions.fitted import Fitted
from solvers.model import Layout
from solvers.tables.labels import Labels

SURFACE_POINTS = 50


def actor(fitted: Fitted, actions: Labels, inputs: Sequence[str], sign: float) -> dict[str, Any]:
    """What `act` needs in `hidden["actor"]` where states are numeric."""
    return {"fitted": fitted.tree(), "actions": actions.values, "inputs": inputs, "sign": sign}


def surface(
    fitted: Fitted, inputs: Sequence[str], low: Floats, high: Floats, sign: float
) -> dict[str, Any] | None:
    """What plots need in `hidden["surface"]`: V, with the first input down the rows."""
    if len(inputs) != 2:
        return None
    axes = np.linspace(low, high, SURFACE_POINTS).T
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
    values = sign * np.fmax.reduce(fitted.all_values(points), axis=1)
    return {"inputs": inputs, "low": low, "high": high, "V": values.reshape(SURFACE_POINTS, -1)}


def act(result: Result, states: Sequence[State], variant: int | None = None) -> dict[str, Any]:
    """An `ActResponse` as plain JSON values."""
    result = _chosen_variant(result, variant)
    if stored := result.get("actor"):
        return _act_on_points(stored, states)
    if (
        result.layout is None
        or (result.get("policy") or result.get("policy_probabilities")) is None
    ):
        raise InvalidRequest("This job only predicted values, so it has no policy to act with.")
    return _act_on_labels(result, result.layout, states)


def _chosen_variant(result: Result, variant: int | None) -> Result:
    variants = result.fields.get("variants") or [result.fields]
    number = result.fields.get("best_variant", 0) if variant is None else variant
    if number >= len(variants):
        raise InvalidRequest(f"variant must be less than {len(variants)}, the number there are.")
    if "error" in variants[number]:
        raise InvalidRequest(f"Variant {number} diverged, so it has no policy. Choose another.")
    return result.variant(number)


def _act_on_labels(result: Result, layout: Layout, states: Sequence[State]) -> dict[str, Any]:
    q, policy, chances = map(result.get, ("Q", "policy", "policy_probabilities"))
    answer: dict[str, list[Any]] = {"actions": [], "Q": [], "unvisited": []}
    rng = np.random.default_rng() if policy is None else None
    for state in states:
        code = _code(layout, state, may_be_new=bool(result.get("from_log")))
        first, end = (0, 0) if code is None else map(int, layout.pair_start[code : code + 2])
        names = [str(layout.actions[action]) for action in layout.action[first:end]]
        if rng is None:
            pair = policy.array[code] if names else NO_PAIR
        else:
            own = chances.array[first:end]
            pair = first + rng.choice(len(own), p=own / own.sum()) if names else NO_PAIR
            answer.setdefault("probabilities", []).append(_named(names, own))
        answer["actions"].append(None if pair == NO_PAIR else layout.actions[layout.action[pair]])
        answer["Q"].append({} if q is None else _named(names, q.array[first:end]))
        unseen = code is None or (result.get("unseen") is not None and result.get("unseen")[code])
        answer["unvisited"].append(bool(unseen or (names and pair == NO_PAIR)))
    return answer


def _code(layout: Layout, state: State, may_be_new: bool) -> int | None:
    if not isinstance(state, int | str):
        raise InvalidRequest(f"This policy's states are labels, such as {layout.states[0]!r}.")
    code = layout.states.code(state)
    if code is None and not may_be_new:
        raise InvalidRequest(f"states names {state!r}, which is not a state of the model.")
    return code


def _act_on_points(stored: Mapping[str, Any], states: Sequence[State]) -> dict[str, Any]:
    actions = stored["actions"].tolist()
    names = [str(action) for action in actions]
    with np.errstate(over="ignore", invalid="ignore"):
        values = Fitted.from_tree(stored["fitted"]).all_values(_points(stored["inputs"], states))
    known = np.isfinite(values)
    best, blank = np.where(known, values, -np.inf).argmax(axis=1), known.sum(axis=1) == 0
    return {
        "actions": [None if none else actions[own] for own, none in zip(best, blank, strict=True)],
        "Q": [_named(names, row) for row in stored["sign"] * values],
        "unvisited": blank.tolist(),
    }


def _points(inputs: Sequence[str], states: Sequence[State]) -> Matrix:
    points = np.empty((len(states), len(inputs)))
    for number, state in enumerate(states):
        if isinstance(state, dict) and set(state) == set(inputs):
            state = [state[name] for name in inputs]
        elif isinstance(state, int | float) and abs(state) <= 1e100:
            state = [state]
        if not isinstance(state, list) or len(state) != len(inputs):
            raise InvalidRequest(
                f"states[{number}] must hold the numbers {', '.join(inputs)}: "
                "as a list in that order, or as an object with those keys."
            )
        points[number] = state
    return points


def _named(names: list[str], values: Floats) -> dict[str, float | None]:
    finite = [value if math.isfinite(value) else None for value in values.tolist()]
    return dict(zip(names, finite, strict=True))
