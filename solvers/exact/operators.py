"""The Bellman operators, for any gamma. A terminal state's value is 0 and stays 0."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from solvers.arrays import NO_PAIR, Choices, Floats
from solvers.compiled import inlined, kernel
from solvers.model import Dynamics
from solvers.parallel import CORES, in_parallel

# Handing less than this to another thread costs more than it saves.
ROWS_PER_THREAD = 150_000


class Backup(NamedTuple):
    """One synchronous application of the optimality operator T to values v."""

    values: Floats  # Tv
    policy: Choices  # greedy for v; the first pair among ties
    low: float  # the least of Tv - v, terminal states included
    high: float  # the greatest
    magnitude: float  # the largest |v| or |Tv|; infinite if either is not finite

    @property
    def change(self) -> float:
        return max(-self.low, self.high)


def backup(dynamics: Dynamics, gamma: float, values: Floats) -> Backup:
    improved, policy = np.empty(len(values)), np.empty(len(values), dtype=np.int32)
    lows, highs, magnitudes = zip(
        *in_parallel(
            lambda block: _backup(dynamics, gamma, values, improved, policy, *block),
            state_blocks(dynamics),
        ),
        strict=True,
    )
    return Backup(improved, policy, min(lows), max(highs), max(magnitudes))


def q_values(dynamics: Dynamics, gamma: float, values: Floats) -> Floats:
    """By pair: its reward plus the discounted expectation of `values`."""
    q = np.empty(len(dynamics.reward))
    in_parallel(lambda block: _q_values(dynamics, gamma, values, q, *block), state_blocks(dynamics))
    return q


@kernel()
def sweep_in_place(dynamics: Dynamics, gamma: float, values: Floats, policy: Choices) -> float:
    """Update `values` and `policy` state by state, in order. Returns the largest change."""
    change = 0.0
    for state in range(len(values)):
        value, policy[state] = best_pair(dynamics, gamma, values, state)
        change = max(change, abs(value - values[state]))
        values[state] = value
    return change


def state_blocks(dynamics: Dynamics) -> list[tuple[int, int]]:
    """Ranges of states with about equal numbers of rows: one for each core that is worth using."""
    size, rows = len(dynamics.pair_start) - 1, len(dynamics.next_state)
    count = min(CORES, rows // ROWS_PER_THREAD)
    if count < 2:
        return [(0, size)]
    cut_rows = (np.arange(1, count) * rows // count).astype(np.uint32)
    cut_pairs = dynamics.row_start.searchsorted(cut_rows).astype(np.uint32)
    return list(pairwise([0, *dynamics.pair_start.searchsorted(cut_pairs).tolist(), size]))


@inlined()
def expectation(dynamics: Dynamics, values: Floats, pair: int) -> float:
    total = 0.0
    for row in range(dynamics.row_start[pair], dynamics.row_start[pair + 1]):
        total += dynamics.probability[row] * values[dynamics.next_state[row]]
    return total


@inlined()
def best_pair(dynamics: Dynamics, gamma: float, values: Floats, state: int) -> tuple[float, int]:
    first, last = dynamics.pair_start[state], dynamics.pair_start[state + 1]
    if first == last:
        return 0.0, NO_PAIR
    best, choice = -np.inf, first
    for pair in range(first, last):
        q = dynamics.reward[pair] + gamma * expectation(dynamics, values, pair)
        if q > best:
            best, choice = q, pair
    return best, choice


@kernel()
def _backup(
    dynamics: Dynamics,
    gamma: float,
    values: Floats,
    improved: Floats,
    policy: Choices,
    first: int,
    last: int,
) -> tuple[float, float, float]:
    low, high, magnitude = np.inf, -np.inf, 0.0
    for state in range(first, last):
        value, policy[state] = best_pair(dynamics, gamma, values, state)
        improved[state] = value
        change = value - values[state]
        low, high = min(low, change), max(high, change)
        magnitude = max(magnitude, abs(value), abs(values[state])) if change == change else np.inf
    return low, high, magnitude


@kernel()
def _q_values(
    dynamics: Dynamics, gamma: float, values: Floats, q: Floats, first: int, last: int
) -> None:
    for pair in range(dynamics.pair_start[first], dynamics.pair_start[last]):
        q[pair] = dynamics.reward[pair] + gamma * expectation(dynamics, values, pair)
