"""A chain is dynamics with no choice left: one pair in each state that is not terminal."""

import numpy as np

from solvers.arrays import NO_PAIR, Choices, Floats
from solvers.compiled import kernel
from solvers.model import Dynamics


def mix(dynamics: Dynamics, chance: Floats) -> Dynamics:
    """The chain of a stochastic policy, given as a probability by pair."""
    active = np.diff(dynamics.pair_start) > 0
    first_pairs = dynamics.pair_start[:-1][active]
    lengths = np.diff(dynamics.row_start)
    probability = dynamics.probability * np.repeat(chance, lengths)
    kept = np.repeat(chance > 0, lengths)
    kept_lengths = np.add.reduceat(lengths * (chance > 0), first_pairs)
    return Dynamics(
        np.append(0, np.cumsum(active)).astype(np.uint32),
        np.append(0, np.cumsum(kept_lengths)).astype(np.uint32),
        dynamics.next_state[kept],
        probability[kept],
        np.add.reduceat(chance * dynamics.reward, first_pairs),
    )


def state_rewards(chain: Dynamics) -> Floats:
    rewards = np.zeros(len(chain.pair_start) - 1)
    rewards[chain.pair_start[1:] > chain.pair_start[:-1]] = chain.reward
    return rewards


@kernel(allocates=True)
def restrict(dynamics: Dynamics, policy: Choices) -> Dynamics:
    """The chain of a deterministic policy. A state whose choice is NO_PAIR becomes terminal."""
    pairs = rows = 0
    for pair in policy:
        if pair != NO_PAIR:
            pairs += 1
            rows += dynamics.row_start[pair + 1] - dynamics.row_start[pair]
    chain = Dynamics(
        np.zeros(len(policy) + 1, np.uint32),
        np.zeros(pairs + 1, np.uint32),
        np.empty(rows, np.uint32),
        np.empty(rows),
        np.empty(pairs),
    )
    pairs = rows = 0
    for state, pair in enumerate(policy):
        if pair != NO_PAIR:
            for row in range(dynamics.row_start[pair], dynamics.row_start[pair + 1]):
                chain.next_state[rows] = dynamics.next_state[row]
                chain.probability[rows] = dynamics.probability[row]
                rows += 1
            chain.reward[pairs] = dynamics.reward[pair]
            pairs += 1
            chain.row_start[pairs] = rows
        chain.pair_start[state + 1] = pairs
    return chain
