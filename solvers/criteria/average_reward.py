"""The best long-run reward a step, by multichain policy iteration.

A terminal state counts as a loop that pays 0. Among the policies of best gain, the one returned
has the best bias.
"""

import hashlib
import itertools
from dataclasses import dataclass

import numpy as np

from solvers.arrays import NO_PAIR, Choices, Flags, Floats
from solvers.budget import Budget
from solvers.criteria.gain_bounds import bound_gain
from solvers.criteria.long_run import LongRun
from solvers.exact.certificate import beyond_float64, tolerance_for
from solvers.exact.chains import restrict, state_rewards
from solvers.exact.ending import optimum_by_ending
from solvers.exact.operators import backup, q_values
from solvers.exact.optimum import auto
from solvers.exact.solution import Options, Solution, Trace
from solvers.model import Model

# A far-sighted discounted optimum is cheap, and nearly always a round or two from this one.
FAR_SIGHTED = 1 - 1e-5
# A model that needs this many rounds has longer horizons, and gets a longer look.
SLOW_ROUNDS, VERY_FAR_SIGHTED = 8, 1 - 1e-13
# Scores closer than this, relative to their scale, are tied: the linear solves are no finer.
TIE = 1e-11
# Where nearly all actions tie, ever finer differences can be found for a very long time.
STILL, IDLE_ROUNDS = 1e-8, 12


@dataclass(frozen=True)
class AverageReward:
    solution: Solution  # its values are the bias, and its bounds are about the gain
    gain: Floats
    q: Floats  # by pair: r - gain + P bias
    best_pairs: Flags


def average_reward(model: Model, options: Options, budget: Budget) -> AverageReward:
    trace, seen, idle = Trace() if options.trace else None, set(), 0
    policy, before = _first_policy(model, options, budget), np.zeros(model.layout.size)
    for rounds in itertools.count(1):
        budget.check()
        chain = restrict(model.dynamics, policy)
        long_run = LongRun(chain, budget)
        gain, bias = long_run.split(state_rewards(chain))
        change = float(np.abs(bias - before).max())
        idle = idle + 1 if change <= STILL * model.largest_reward else 0
        if trace is not None:
            trace.record(change, None, bias, policy)
        seen.add(_fingerprint(policy))
        improved, best_pairs = _improve(model, policy, long_run, gain, bias)
        # Meeting an earlier policy again means that only rounding tells them apart.
        if (
            _fingerprint(improved) in seen
            or idle == IDLE_ROUNDS
            or rounds == options.max_iterations
        ):
            break
        policy, before = improved, bias
        if rounds == SLOW_ROUNDS:
            policy, seen = _leap(model, policy, gain, budget), set()

    bounds = bound_gain(model, policy, gain, bias, budget)
    largest = float(np.abs([gain, bias]).max())
    tolerance = tolerance_for(options.tolerance, model, largest, bounds.floor)
    if not bounds.error_bound <= tolerance and options.max_iterations is None:
        raise beyond_float64(tolerance, bounds.error_bound)
    solution = Solution(
        method="average-reward",
        values=bias,
        policy=policy,
        error_bound=bounds.error_bound,
        policy_loss_bound=bounds.policy_loss_bound,
        tolerance=tolerance,
        iterations=rounds,
        trace=trace,
    )
    q = q_values(model.dynamics, 1.0, bias) - gain[model.layout.pair_state]
    return AverageReward(solution, gain, q, best_pairs)


def _first_policy(model: Model, options: Options, budget: Budget) -> Choices:
    if options.initial_values is not None:
        return backup(model.dynamics, 1.0, options.initial_values).policy
    rough = Options(tolerance=model.largest_reward or 1.0, max_iterations=10_000)
    return auto(model, FAR_SIGHTED, rough, budget).policy


def _leap(model: Model, policy: Choices, gain: Floats, budget: Budget) -> Choices:
    """With the gain taken off the rewards, values stay small however long the horizon is."""
    level = 0.0 if model.layout.terminal.any() else float(gain.max())
    relative = model.dynamics._replace(reward=model.dynamics.reward - level)
    accuracy = TIE * model.largest_reward / 1000
    return optimum_by_ending(relative, VERY_FAR_SIGHTED, policy, accuracy, budget).policy


def _improve(
    model: Model, policy: Choices, long_run: LongRun, gain: Floats, bias: Floats
) -> tuple[Choices, Flags]:
    """Rank pairs by the gain they lead to, then by Q, then by what improves a tied bias.

    Also returns the pairs that are best by the first two.
    """
    unpaid = model.dynamics._replace(reward=np.zeros(len(model.dynamics.reward)))
    scale = model.largest_reward
    everything = np.ones(len(unpaid.reward), dtype=np.bool_)
    improved, keep_gain = _switch(model, policy, q_values(unpaid, 1.0, gain), everything, scale)
    scale += float(np.abs(bias).max()) / 100
    by_q, best = _switch(model, policy, q_values(model.dynamics, 1.0, bias), keep_gain, scale)
    if np.array_equal(improved, policy):
        improved = by_q
    if np.array_equal(improved, policy) and best.sum() > np.count_nonzero(policy != NO_PAIR):
        _, delay = long_run.split(-bias)
        scale += float(np.abs(delay).max())
        improved, _ = _switch(model, policy, q_values(unpaid, 1.0, delay), best, 100 * scale)
    return improved, best


def _switch(
    model: Model, policy: Choices, score: Floats, allowed: Flags, scale: float
) -> tuple[Choices, Flags]:
    """Keep each choice unless an allowed pair clearly beats it. Also returns the tied best."""
    active = np.flatnonzero(policy != NO_PAIR)
    first = model.dynamics.pair_start[active]
    score = np.where(allowed, score, -np.inf)
    top = np.repeat(np.maximum.reduceat(score, first), np.diff(model.dynamics.pair_start)[active])
    tied = score >= top - TIE * scale
    beaten = ~tied[policy[active]]
    leaders = np.flatnonzero(score == top)
    improved = policy.copy()
    improved[active[beaten]] = leaders[np.searchsorted(leaders, first[beaten])]
    return improved, tied


def _fingerprint(policy: Choices) -> bytes:
    return hashlib.sha256(policy.data).digest()
