"""Proven bounds on total rewards.

Against any values v, a pair's *advantage* is r + P v - v, and the model that pays the advantages
is worth V* - v. Any W with advantage + P W - W < 0 in every pair lies above that. So W is
estimated, and then that one inequality is checked with all rounding counted.
"""

from typing import NamedTuple

import numpy as np

from solvers.arrays import NO_PAIR, Choices, Flags, Floats, Indices
from solvers.compiled import inlined, kernel
from solvers.exact.certificate import MARGIN, ROUNDOFF
from solvers.exact.chains import restrict, state_rewards
from solvers.exact.graph import chosen_pairs
from solvers.exact.linear import ChainSolver
from solvers.exact.undiscounted.estimate import NOISE, Estimate, Estimator
from solvers.exact.undiscounted.quotient import END
from solvers.model import Dynamics

# The reward of a pair that must never be chosen. It is finite, so that no sum with it is NaN.
BARRED = -1e300
# More than underflow can take from the longest sum.
SMALLEST = 1e-307


class Rewards(NamedTuple):
    """By pair: the true number is within `error` of `value`."""

    value: Floats
    error: Floats

    def lost_by(self, chosen: Flags) -> "Rewards":
        """The rewards whose best total is minus that of the policy with the `chosen` pairs."""
        return Rewards(np.where(chosen, -self.value, BARRED), self.error)


class Candidate(NamedTuple):
    """Values v, which are a sum of corrections, and a policy that ends."""

    values: Floats
    drift: float  # how far rounding took `values` from v
    advantages: Rewards  # against v
    policy: Choices


class Prover(NamedTuple):
    estimator: Estimator
    rewards: Rewards
    component_start: Indices
    tolerance: float

    def gaps(self, candidate: Candidate, least_slack: float, useless: float) -> tuple[float, float]:
        """Bounds on V* - v and on v - (the policy's value); infinite if they exceed `useless`."""
        chosen = chosen_pairs(self.estimator.dynamics, candidate.policy)
        gains, losses = candidate.advantages, candidate.advantages.lost_by(chosen)
        slack = max(least_slack, 2 * gains.value.max(initial=0), 2 * losses.value.max(initial=0))
        mirrored = candidate._replace(values=-candidate.values, advantages=losses)
        below = self._gap(self.rewards.lost_by(chosen), mirrored, slack, useless)
        if below == np.inf:
            return np.inf, np.inf
        return self._gap(self.rewards, candidate, slack, useless), below

    def _gap(self, rewards: Rewards, candidate: Candidate, slack: float, useless: float) -> float:
        estimator, advantages = self._cut_at_ceilings(rewards, candidate)
        gap = Estimate(np.zeros(len(candidate.values)), candidate.policy.copy())
        for _ in range(2):
            padded = advantages.value + 1.01 * advantages.error + slack
            for change in estimator.rounds(padded, gap, slack / 2):
                if gap.circling is not None or not change <= useless:
                    return np.inf
            left = advantages_against(estimator.dynamics, advantages, gap.values)
            if (left.value < -left.error).all():
                return MARGIN * float(gap.values.max())
            # The slack must also cover the rounding of W itself, whose size is now known.
            slack = 2 * slack + 32 * NOISE * float(np.abs(gap.values).max())
        return np.inf

    def _cut_at_ceilings(self, rewards: Rewards, candidate: Candidate) -> tuple[Estimator, Rewards]:
        """Let a node that is already as good as its component allows end at once, at that value.

        Among such nodes every pair may tie, and some policy may take 1e100 steps to end.
        """
        estimator, dynamics = self.estimator, self.estimator.dynamics
        room = _ceilings(dynamics, rewards, self.component_start) - candidate.values
        sizes = np.diff(self.component_start)
        cut = room <= self.tolerance / 8
        cut[END] = False
        cut[1:] &= np.repeat(sizes > 1, sizes)
        if not cut.any():
            return estimator, candidate.advantages
        in_cut = np.repeat(cut, np.diff(dynamics.pair_start))
        ending = np.where(np.repeat(in_cut, np.diff(dynamics.row_start)), END, dynamics.next_state)
        value = np.where(in_cut, BARRED, candidate.advantages.value)
        value[candidate.policy[cut]] = MARGIN * (np.abs(room[cut]) + candidate.drift)
        shortened = dynamics._replace(next_state=ending)
        return (
            Estimator(shortened, estimator.blocks, estimator.budget),
            Rewards(value, candidate.advantages.error),
        )


def eliminated_gap(estimator: Estimator, rewards: Rewards, policy: Choices) -> tuple[Floats, float]:
    """The policy's values and their distance from V*, however long the policy takes to end.

    Elimination with no subtraction has a small relative error, known from its count of
    operations. The policy is optimal if every other pair is worse by more than that error.
    """
    dynamics = estimator.dynamics._replace(reward=rewards.value)
    chain = restrict(dynamics, policy)
    solver = ChainSolver(chain, 1.0, estimator.budget)
    paid = state_rewards(chain)
    values = solver.solve(paid)
    if getattr(solver, "operations", None) is None:
        return values, np.inf
    relative = 16 * ROUNDOFF * (getattr(solver, "operations", 0) + len(chain.next_state))
    uncertain = np.where(policy == NO_PAIR, 0.0, rewards.error[policy])
    gap = 2 * float(solver.solve(relative * np.abs(paid) + uncertain).max())
    others = advantages_against(dynamics, rewards, values)
    beaten = (others.value + others.error + 2 * gap < 0) | chosen_pairs(dynamics, policy)
    return values, gap if beaten.all() and relative < 0.01 and gap >= 0 else np.inf


@kernel(allocates=True)
def advantages_against(dynamics: Dynamics, rewards: Rewards, values: Floats) -> Rewards:
    """Summed as r + P (v' - v), whose rounding follows the differences and not the values."""
    result = Rewards(np.empty(len(rewards.value)), np.empty(len(rewards.value)))
    for node in range(len(values)):
        for pair in range(dynamics.pair_start[node], dynamics.pair_start[node + 1]):
            first, last = dynamics.row_start[pair], dynamics.row_start[pair + 1]
            total, size = rewards.value[pair], abs(rewards.value[pair])
            for row in range(first, last):
                term = dynamics.probability[row] * (values[dynamics.next_state[row]] - values[node])
                total += term
                size += abs(term)
            result.value[pair] = total
            result.error[pair] = MARGIN * rewards.error[pair] + _rounding(last - first, size)
    return result


@kernel(allocates=True)
def _ceilings(dynamics: Dynamics, rewards: Rewards, component_start: Indices) -> Floats:
    """By node: where no move inside a component gains, it is worth at most its best exit."""
    ceiling = np.zeros(len(dynamics.pair_start) - 1)
    for component in range(len(component_start) - 1):
        first, last = component_start[component], component_start[component + 1]
        best = -np.inf
        for pair in range(dynamics.pair_start[first], dynamics.pair_start[last]):
            total = rewards.value[pair] + rewards.error[pair]
            if total <= BARRED / 2:
                continue
            size, leaving = abs(total), 0.0
            for row in range(dynamics.row_start[pair], dynamics.row_start[pair + 1]):
                if dynamics.next_state[row] < first:
                    term = dynamics.probability[row] * ceiling[dynamics.next_state[row]]
                    total, size = total + term, size + abs(term)
                    leaving += dynamics.probability[row]
            if leaving > 0:
                rows = dynamics.row_start[pair + 1] - dynamics.row_start[pair]
                best = max(best, (total + 2 * _rounding(rows, size)) / leaving)
            elif total > 0:
                best = np.inf
        for node in range(first, last):
            ceiling[node] = best if best > -np.inf else np.inf
    return ceiling


@inlined()
def _rounding(rows: int, size: float) -> float:
    """In a pair's sum whose terms add up to `size`, counting that of the probabilities too."""
    return (2 * rows + 8) * ROUNDOFF * size + SMALLEST
