"""What the loop asks of a function class: to `evaluate` some states and to `fit` some targets.

The class of `function` picks the code when the loop is compiled, so it costs nothing a step.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from numba.extending import overload

from solvers.arrays import Floats, Indices, Integers, Matrix
from solvers.compiled import inlined, jit_options
from solvers.functions.features import Basis, encode
from solvers.functions.layers import Layers, descend, differentiate, forward
from solvers.learning.chance import unsigned, whole
from solvers.learning.world import World, pairs_of

F = TypeVar("F", bound=Callable[..., Any])

# Features are kept for this many recent inputs, since most are evaluated and soon after fitted.
KEPT = 16
# A trace or a feature this much smaller than the largest changes nothing in float64.
_FADED = 1e-17


class Table(NamedTuple):
    """A weight a pair. It needs no features, and so is quicker than the same as a `Basis`."""

    size: int


Compiled = Table | Basis | Layers


class Estimate(NamedTuple):
    """A function's weights and working memory."""

    weights: Floats
    frozen: Floats  # what targets are computed from: a lagging copy, or the weights themselves
    points: Matrix  # the inputs by state, or by pair
    column: Indices  # by pair: its output
    outputs: int
    by_pair: bool
    of_states: bool  # a state has one value, whatever the action
    # The batch in hand.
    states: Indices
    pairs: Indices
    columns: Indices
    targets: Floats
    rates: Floats
    # The kept features: which input each line holds, and their numbers and values.
    kept: Integers
    number: Indices
    value: Floats
    # Eligibility traces, by weight, each already multiplied by its step size.
    trace_decay: float
    trace: Floats
    traced: Integers  # how many are not zero, and then which


@inlined()
def values_of(world: World, estimate: Estimate, state: int) -> tuple[int, int]:
    """A state's first pair, and how many values it has."""
    first, count = pairs_of(world, state)
    return first, whole(1) if estimate.of_states else count


@inlined()
def forget_features(estimate: Estimate, row: int) -> None:
    estimate.kept[row & (KEPT - 1)] = -1


@inlined()
def clear_traces(estimate: Estimate) -> None:
    for entry in range(1, estimate.traced[0] + 1):
        estimate.trace[estimate.traced[entry]] = 0.0
    estimate.traced[0] = 0


def _evaluate_table(
    function: Table, world: World, estimate: Estimate, weights: Floats, count: int, out: Floats
) -> None:
    """Nothing to do: for a table, `out` is the weights themselves."""


def _place_in_table(function: Table, world: World, member: int, first: int) -> int:
    return first


def _place_in_batch(function: Basis | Layers, world: World, member: int, first: int) -> int:
    return member * world.most_actions


def _fit_table(function: Table, estimate: Estimate, count: int) -> float:
    error = 0.0
    for member in range(count):
        pair = estimate.pairs[member]
        error = estimate.targets[member] - estimate.weights[pair]
        estimate.weights[pair] += estimate.rates[member] * error
    return error


@inlined()
def _features(basis: Basis, estimate: Estimate, row: int) -> int:
    """Where the features of this row of `points` are kept."""
    line, active = row & (KEPT - 1), len(basis.shape)
    at = line * active
    if estimate.kept[line] != row:
        estimate.kept[line] = row
        encode(basis, estimate.points, row, estimate.number, estimate.value, at)
        if len(basis.mixing):
            own, unmixed = estimate.value[at:], estimate.value[KEPT * active :]
            for feature in range(active):
                unmixed[feature], own[feature] = own[feature], 0.0
            for source in range(active):
                share, mixing = unmixed[source], basis.mixing[source]
                if share > _FADED:
                    for feature in range(active):
                        own[feature] += share * mixing[feature]
    return at


@inlined()
def _weighted_sum(estimate: Estimate, weights: Floats, at: int, active: int, column: int) -> float:
    total = 0.0
    for entry in range(at, at + active):
        weight = unsigned(estimate.number[unsigned(entry)] * estimate.outputs + column)
        total += estimate.value[unsigned(entry)] * weights[weight]
    return total


def _evaluate_linear(
    function: Basis, world: World, estimate: Estimate, weights: Floats, count: int, out: Floats
) -> None:
    at = whole(0)
    for member in range(count):
        state = whole(estimate.states[member])
        first, actions = values_of(world, estimate, state)
        for action in range(actions):
            if estimate.by_pair or action == 0:
                at = _features(function, estimate, first + action if estimate.by_pair else state)
            column = whole(estimate.column[first + action])
            total = _weighted_sum(estimate, weights, at, len(function.shape), column)
            out[member * world.most_actions + action] = total


def _fit_linear(function: Basis, estimate: Estimate, count: int) -> float:
    error, active = 0.0, len(function.shape)
    for member in range(count):
        pair, rate = estimate.pairs[member], estimate.rates[member]
        at = _features(
            function, estimate, whole(pair if estimate.by_pair else estimate.states[member])
        )
        column = whole(estimate.column[pair])
        error = estimate.targets[member] - _weighted_sum(
            estimate, estimate.weights, at, active, column
        )
        if estimate.trace_decay > 0:
            _follow_traces(estimate, at, active, column, rate, error)
            continue
        for entry in range(at, at + active):
            weight = unsigned(estimate.number[unsigned(entry)] * estimate.outputs + column)
            estimate.weights[weight] += rate * error * estimate.value[unsigned(entry)]
    return error


@inlined()
def _follow_traces(
    estimate: Estimate, at: int, active: int, column: int, rate: float, error: float
) -> None:
    """Accumulating traces. Only those not yet faded are visited, however many weights there are."""
    trace, traced, newest = estimate.trace, estimate.traced, 0.0
    for entry in range(at, at + active):
        weight = estimate.number[entry] * estimate.outputs + column
        before, added = trace[weight], rate * estimate.value[entry]
        if before == 0 and added != 0:
            traced[0] += 1
            traced[traced[0]] = weight
        # A listed trace is never exactly zero, or it could be listed twice.
        trace[weight] = 1e-300 if before != 0 and before + added == 0 else before + added
        newest = max(newest, abs(added))
    remaining = 0
    for entry in range(1, traced[0] + 1):
        weight = traced[entry]
        estimate.weights[weight] += error * trace[weight]
        trace[weight] *= estimate.trace_decay
        if abs(trace[weight]) > _FADED * newest:
            remaining += 1
            traced[remaining] = weight
        else:
            trace[weight] = 0.0
    traced[0] = remaining


def _evaluate_network(
    function: Layers, world: World, estimate: Estimate, weights: Floats, count: int, out: Floats
) -> None:
    start = forward(function, weights, estimate.points, estimate.states, count)
    for member in range(count):
        first, actions = values_of(world, estimate, whole(estimate.states[member]))
        for action in range(actions):
            unit = start + member * estimate.outputs + estimate.column[first + action]
            value = function.output_scale * function.activations[unit]
            out[member * world.most_actions + action] = value


def _fit_network(function: Layers, estimate: Estimate, count: int) -> float:
    for member in range(count):
        estimate.columns[member] = estimate.column[estimate.pairs[member]]
    forward(function, estimate.weights, estimate.points, estimate.states, count)
    loss = differentiate(function, estimate.weights, count, estimate.columns, estimate.targets)
    descend(function, estimate.weights, estimate.rates[0])
    return function.output_scale * float(loss**0.5)


def _by_class(versions: dict[type, Callable[..., Any]]) -> Callable[[F], F]:
    def register(declaration: F) -> F:
        options = {"forceinline": True, "error_model": "numpy", **jit_options()}
        overload(declaration, jit_options=options, strict=False)(
            lambda function, *rest: versions[function.instance_class]
        )
        return declaration

    return register


@_by_class({Table: _evaluate_table, Basis: _evaluate_linear, Layers: _evaluate_network})
def evaluate(
    function: Compiled, world: World, estimate: Estimate, weights: Floats, count: int, out: Floats
) -> None:
    """Make `out` hold the values of the batch's first `count` states, each at its `place`."""
    raise NotImplementedError("Only compiled code calls this.")


@_by_class({Table: _place_in_table, Basis: _place_in_batch, Layers: _place_in_batch})
def place(function: Compiled, world: World, member: int, first: int) -> int:
    """Where the values of this member of the batch start, given its state's first pair."""
    raise NotImplementedError("Only compiled code calls this.")


@_by_class({Table: _fit_table, Basis: _fit_linear, Layers: _fit_network})
def fit(function: Compiled, estimate: Estimate, count: int) -> float:
    """Move the batch's first `count` values toward their targets. Returns a typical error."""
    raise NotImplementedError("Only compiled code calls this.")
