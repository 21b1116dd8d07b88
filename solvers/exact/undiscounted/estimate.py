"""Approximate best total rewards, block by block. Nothing is proven here.

A block with no cycle takes one sweep. Any other alternates the evaluation of a policy that ends
with in-place sweeps, which then only raise the values, and so keep the policy ending.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from solvers.arrays import Choices, Floats
from solvers.budget import Budget
from solvers.compiled import kernel
from solvers.exact.certificate import ROUNDOFF
from solvers.exact.graph import closed_class, incoming_of, reaching, terminal_states
from solvers.exact.linear import ChainSolver
from solvers.exact.undiscounted.stages import Block
from solvers.model import Dynamics

# A difference under this share of the values involved may be rounding.
NOISE = 16 * ROUNDOFF
# The reward of a pair that must never be chosen. It is finite, so that no sum with it is NaN.
BARRED = -1e300
SWEEPS_PER_ROUND = 8
# Where elimination would fill in, an evaluation costs about as much as this many sweeps.
SWEEPS_PER_COSTLY_ROUND = 64
FIRST_LEAP = 6


@dataclass
class Estimate:
    """Improved in place."""

    values: Floats
    policy: Choices
    circling: Choices | None = None  # the pairs of a loop that came to look better than ending


class _Factored(NamedTuple):
    policy: Choices
    solver: ChainSolver


class Estimator:
    """Keeps the factors of each block's latest policy, which the proof needs again."""

    def __init__(self, dynamics: Dynamics, blocks: list[Block], budget: Budget) -> None:
        self.dynamics, self.blocks, self.budget = dynamics, blocks, budget
        self._factored: dict[Block, _Factored] = {}

    def rounds(self, reward: Floats, estimate: Estimate, accuracy: float) -> Iterator[float]:
        """Work until no backup would gain over `accuracy`. Yields each round's largest change."""
        dynamics = self.dynamics._replace(reward=reward)
        for block in self.blocks:
            self.budget.check()
            if block.cyclic:
                yield from self._block_rounds(dynamics, block, estimate, accuracy)
            else:
                span = block.first, block.last
                yield _sweep(dynamics, estimate.values, estimate.policy, *span, 1, accuracy)[0]

    def _block_rounds(
        self, dynamics: Dynamics, block: Block, estimate: Estimate, accuracy: float
    ) -> Iterator[float]:
        values, earlier = estimate.values[block.span], None
        solver, settled, next_leap = self._solver(block, estimate), False, FIRST_LEAP
        for count in itertools.count(1):
            if solver is None or settled:
                return
            before = values.copy()
            _evaluate(solver, dynamics, block, estimate, accuracy)
            if count == next_leap:
                next_leap += 1 if self._leap(dynamics, block, estimate, accuracy) else count
            # Policy iteration only gains. If it does not, rounding has taken over.
            stalled = earlier is not None and not (values - earlier).sum() > 0
            earlier = values.copy()
            costly = getattr(solver, "operations", None) is None
            sweeps = SWEEPS_PER_COSTLY_ROUND if costly else SWEEPS_PER_ROUND
            settled = self._improve(dynamics, block, estimate, accuracy, sweeps) or stalled
            solver = self._solver(block, estimate)
            yield float(np.abs(values - before).max())

    def _leap(self, dynamics: Dynamics, block: Block, estimate: Estimate, accuracy: float) -> bool:
        """Try a bold policy, and keep it where it does better. Returns whether that paid well.

        Where a long run of choices pays only if all change together, as when to stop a random
        walk, sweeps move the edge of the run by a few nodes a round.
        """
        values, policy = estimate.values[block.span], estimate.policy[block.span]
        circling, paid = estimate.circling, False
        for direction in (1, -1):
            old_values, old_policy = values.copy(), policy.copy()
            _bold_sweep(dynamics, estimate.values, estimate.policy, *block[:2], direction, accuracy)
            solver = self._solver(block, estimate) or self._solver(block, estimate)
            if solver is not None:
                _evaluate(solver, dynamics, block, estimate, accuracy)
            worse = ~(values - old_values > accuracy + NOISE * np.abs(values))
            values[worse], policy[worse] = old_values[worse], old_policy[worse]
            paid |= np.count_nonzero(policy != old_policy) > len(policy) // 100
        estimate.circling = circling
        return paid

    def _improve(
        self, dynamics: Dynamics, block: Block, estimate: Estimate, accuracy: float, sweeps: int
    ) -> bool:
        """Sweep in both directions. Returns whether the values have settled."""
        for count in range(sweeps):
            self.budget.check()
            direction = -1 if count % 4 == 1 else 1
            change, largest = _sweep(
                dynamics, estimate.values, estimate.policy, *block[:2], direction, accuracy
            )
            if not change > accuracy + 4 * NOISE * largest:
                return True
        return False

    def _solver(self, block: Block, estimate: Estimate) -> ChainSolver | None:
        """For the block's policy. One that circles gets its last ending choices back, and None."""
        policy, known = estimate.policy[block.span], self._factored.get(block)
        if known is not None and np.array_equal(policy, known.policy):
            return known.solver
        chain = _block_chain(self.dynamics, estimate.policy, block.first, block.last)
        every_pair = np.ones(len(policy), np.bool_)
        stuck = ~reaching(incoming_of(chain), every_pair, terminal_states(chain))
        if stuck.any():
            estimate.circling = policy[closed_class(chain, stuck)[:-1]]
            if known is not None:
                np.copyto(policy, known.policy, where=stuck[:-1])
            return None
        self._factored[block] = _Factored(policy.copy(), ChainSolver(chain, 1.0, self.budget))
        return self._factored[block].solver


def _evaluate(
    solver: ChainSolver, dynamics: Dynamics, block: Block, estimate: Estimate, accuracy: float
) -> None:
    b = _block_rewards(dynamics, estimate.values, estimate.policy, block.first, block.last)
    values = estimate.values[block.span]
    values[:] = solver.solve(b, np.append(values, 0.0), accuracy / 2)[:-1]


@kernel(allocates=True)
def _bold_sweep(
    dynamics: Dynamics,
    values: Floats,
    policy: Choices,
    first: int,
    last: int,
    direction: int,
    accuracy: float,
) -> None:
    """Choose as if each node that is yet to be swept will rise as much as this one."""
    rise = np.zeros(last - first)
    for index in range(last - first):
        node = first + index if direction > 0 else last - 1 - index
        best, choice = 0.0, policy[node]
        margin = accuracy + NOISE * abs(values[node])
        for pair in range(dynamics.pair_start[node], dynamics.pair_start[node + 1]):
            gain, known = dynamics.reward[pair], 0.0
            for row in range(dynamics.row_start[pair], dynamics.row_start[pair + 1]):
                target, chance = dynamics.next_state[row], dynamics.probability[row]
                gain += chance * (values[target] - values[node])
                if target < first:
                    known += chance
                elif (node - target) * direction > 0:
                    gain, known = gain + chance * rise[target - first], known + chance
            gain -= 0.0 if pair == policy[node] else margin
            if known > 0 and gain > best * known:
                best, choice = gain / known, pair
        rise[node - first], policy[node] = best, choice


@kernel()
def _sweep(
    dynamics: Dynamics,
    values: Floats,
    policy: Choices,
    first: int,
    last: int,
    direction: int,
    accuracy: float,
) -> tuple[float, float]:
    """One sweep with self-loops solved out. Returns the largest change and the largest value.

    A choice is kept unless clearly beaten, since a tie may be a far slower way to the end.
    """
    change = largest = 0.0
    for index in range(last - first):
        node = np.uint32(first + index if direction > 0 else last - 1 - index)
        value, choice = values[node], policy[node]
        kept = best = -np.inf
        for pair in range(dynamics.pair_start[node], dynamics.pair_start[node + 1]):
            gain, leaving = dynamics.reward[pair], 0.0
            for row in range(dynamics.row_start[pair], dynamics.row_start[pair + 1]):
                target, chance = dynamics.next_state[row], dynamics.probability[row]
                gain += chance * (values[target] - value)
                leaving += chance if target != node else 0.0
            gain /= leaving
            if pair == policy[node]:
                kept = gain
            if gain > best and leaving > 0:
                best, choice = gain, pair
        if best - kept > accuracy / 2 + NOISE * (abs(value) + abs(best)):
            kept, policy[node] = best, choice
        values[node] = value + kept
        change, largest = max(change, abs(kept)), max(largest, abs(value + kept))
    return change, largest


@kernel(allocates=True)
def _block_chain(dynamics: Dynamics, policy: Choices, first: int, last: int) -> Dynamics:
    """The policy's chain within a block, with one more state for all that lies outside."""
    size, rows = last - first, 0
    pair_start, row_start = np.empty(size + 2, np.uint32), np.zeros(size + 1, np.uint32)
    for index in range(size):
        pair = policy[first + index]
        rows += dynamics.row_start[pair + 1] - dynamics.row_start[pair]
        pair_start[index], row_start[index + 1] = index, rows
    pair_start[size] = pair_start[size + 1] = size
    next_state, probability, rows = np.empty(rows, np.uint32), np.empty(rows), 0
    for pair in policy[first:last]:
        for row in range(dynamics.row_start[pair], dynamics.row_start[pair + 1]):
            target = dynamics.next_state[row] - first
            next_state[rows] = target if target >= 0 else size
            probability[rows] = dynamics.probability[row]
            rows += 1
    return Dynamics(pair_start, row_start, next_state, probability, np.zeros(size))


@kernel(allocates=True)
def _block_rewards(
    dynamics: Dynamics, values: Floats, policy: Choices, first: int, last: int
) -> Floats:
    """By state of `_block_chain`: the reward, and the worth of leaving the block."""
    rewards = np.zeros(last - first + 1)
    for index in range(last - first):
        pair = policy[first + index]
        rewards[index] = dynamics.reward[pair]
        for row in range(dynamics.row_start[pair], dynamics.row_start[pair + 1]):
            if dynamics.next_state[row] < first:
                rewards[index] += dynamics.probability[row] * values[dynamics.next_state[row]]
    return rewards
