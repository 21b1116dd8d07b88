"""Greedy policies for approximate values."""

import numpy as np

from solvers.approximate.divergence import largest
from solvers.arrays import NO_PAIR, Choices, Floats, Indices
from solvers.compiled import kernel
from solvers.exact.graph import incoming_of, terminal_states, toward
from solvers.model import Dynamics

# Values that differ by less than this share of the largest are tied.
TIE = 1e-10


class Greedy:
    """Among tied actions, keeps the old one. At gamma 1 it otherwise heads for the end."""

    def __init__(self, dynamics: Dynamics, gamma: float) -> None:
        self._dynamics = dynamics
        self._incoming = incoming_of(dynamics) if gamma == 1 else None

    def __call__(self, q: Floats, old: Choices | None = None) -> tuple[Floats, Choices]:
        values, policy = best_pairs(self._dynamics.pair_start, q)
        if old is None and self._incoming is None:
            return values, policy
        tied = q >= values.repeat(np.diff(self._dynamics.pair_start)) - TIE * largest(q)
        if self._incoming is not None:
            ending = toward(self._dynamics, self._incoming, tied, terminal_states(self._dynamics))
            policy = np.where(ending == NO_PAIR, policy, ending)
        if old is not None:
            policy = np.where((old != NO_PAIR) & tied[old], old, policy)
        return values, policy


@kernel(allocates=True)
def best_pairs(pair_start: Indices, q: Floats) -> tuple[Floats, Choices]:
    """By state: the greatest of `q`, and the first pair that has it."""
    values = np.zeros(len(pair_start) - 1)
    policy = np.full(len(values), NO_PAIR, np.int32)
    for state in range(len(values)):
        for pair in range(pair_start[state], pair_start[state + 1]):
            if policy[state] == NO_PAIR or q[pair] > values[state]:
                values[state], policy[state] = q[pair], pair
    return values, policy
