"""Fitted Q-iteration and LSPI: two ways to the weights that one more fit leaves unchanged."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from solvers.approximate.batches import Batch, Picks, Rows
from solvers.approximate.counted import horizon
from solvers.approximate.divergence import Runaway, Watch, largest
from solvers.approximate.fixed_point import repeat, solve_affine, steps_to_shrink
from solvers.approximate.grading import Stop
from solvers.arrays import Floats
from solvers.budget import Budget
from solvers.errors import Diverged

# Convergence and divergence are judged on at most this many of a numeric log's values.
_WATCHED = 50_000
# Typical values this many times beyond what the rewards could add up to are no answer.
_ABSURD = 10
_MOST_NETWORK_FITS = 300


@dataclass(frozen=True, kw_only=True)
class Plan:
    limit: int | None  # on iterations, if the user set one
    usual_limit: int
    plain: bool  # exactly that many, with no shortcuts
    tolerance: float  # as a share of the largest value
    look_ahead: int  # further iterations to spend on telling slow divergence from none
    initial_value: float
    n_steps: int
    epsilon: float  # of the policy whose values are the targets

    @property
    def iterations(self) -> int:
        return self.limit or self.usual_limit


class Outcome(NamedTuple):
    weights: Floats
    stopped: Stop
    changes: list[float]  # by iteration


def fitted_q_iteration(batch: Batch, plan: Plan, budget: Budget) -> Outcome:
    iterates = _iterates(batch, plan, budget)
    weights, values = next(iterates)
    watch = Watch(reach(batch) + abs(plan.initial_value), values)
    closeness = plan.tolerance * max(1 - batch.dataset.discount, 1e-3)
    for iteration in range(1, plan.iterations + 1):
        budget.check(iteration / plan.iterations)
        weights, values = next(iterates)
        watch.record(values)
        short = closeness * watch.sizes[-1]
        settled = watch.has_settled(short)
        if watch.blown_up or (settled and not plan.plain):
            break
    changes = watch.changes.copy()
    later = (values for _, values in iterates)
    if not settled and watch.runs_away(later, plan.look_ahead, short):
        raise Runaway(watch)
    refuse_absurd(values, watch.reach)
    return Outcome(weights, "settled" if settled else "max-iterations", changes)


def _iterates(batch: Batch, plan: Plan, budget: Budget) -> Iterator[tuple[Floats, Floats]]:
    """The weights, and some of the values that they give, from the start onward."""
    weights = batch.initial_weights
    ahead = batch.constant(plan.initial_value)
    watched = _watched(batch, ahead)
    yield weights, ahead[watched].copy()
    targets = batch.targets(ahead)
    leap = None if plan.plain or not batch.is_linear else Leap()
    while True:
        budget.check()
        weights = batch.fit(targets, weights)
        ahead, picks = _look(batch, weights, plan.epsilon)
        if leap and (landing := leap.after(weights, ahead[watched])) is not None:
            weights = landing
            ahead, picks = _look(batch, weights, plan.epsilon)
        yield weights, ahead[watched].copy()
        if plan.n_steps == 1:
            targets = batch.targets(ahead)
        else:
            rows = batch.rows(weights, ahead, picks, plan.epsilon)
            targets = batch.by_cell(tree_backup(rows, batch.dataset.discount, plan.n_steps))


def tree_backup(rows: Rows, gamma: float, n_steps: int) -> Floats:
    """Multi-step targets that need no knowledge of the policy that made the log.

    Each follows the log only so far as the policy being learned would have acted alike.
    """
    targets = rows.one_step
    for _ in range(n_steps - 1):
        targets = rows.one_step + gamma * rows.onward * np.roll(targets - rows.q, -1)
    return targets


class Leap:
    """Where each step is a steady fraction of the last, adds up the rest of them at once."""

    def __init__(self) -> None:
        self._values: list[Floats] = []
        self._weights = np.zeros(0)

    def after(self, weights: Floats, values: Floats) -> Floats | None:
        before, self._weights = self._weights, weights
        self._values = [*self._values[-2:], values.copy()]
        if len(self._values) < 3:
            return None
        first, second = np.diff(self._values, axis=0)
        ratio = float(first @ second) / max(float(first @ first), 1e-300)
        if not 0.5 < ratio < 1 - 1e-6:
            return None
        if largest(second - ratio * first) > 0.1 * (1 - ratio) * largest(second):
            return None
        self._values = []
        return weights + ratio / (1 - ratio) * (weights - before)


def lspi(batch: Batch, plan: Plan, budget: Budget) -> Outcome:
    """Evaluate by LSTD-Q and improve, from the uniformly random policy, until a policy returns."""
    weights = batch.initial_weights
    picks, epsilon = batch.best(weights)[1], 1.0
    watch = Watch(reach(batch) + abs(plan.initial_value), batch.constant(0.0))
    names: list[bytes] = []
    stopped: Stop = "max-iterations"
    while len(names) < plan.iterations and (plan.plain or stopped == "max-iterations"):
        budget.check(len(names) / plan.iterations)
        weights = evaluate(batch, picks, epsilon, weights, budget)
        (values, picks), epsilon = batch.best(weights), plan.epsilon
        watch.record(values)
        name = hashlib.sha256(picks.data).digest()
        if names[-1:] == [name] or watch.changes[-1] <= plan.tolerance * watch.sizes[-1]:
            stopped = "settled"
        elif name in names:
            stopped = "cycle"
        names.append(name)
    refuse_absurd(watch.latest, watch.reach)
    return Outcome(weights, stopped, watch.changes)


def evaluate(batch: Batch, picks: Picks, epsilon: float, start: Floats, budget: Budget) -> Floats:
    """The weights of a fixed policy's values: fitted Q-evaluation, which LSTD-Q is for a line."""
    update = partial(_evaluation_step, batch, picks, epsilon)
    if batch.is_linear:
        return solve_affine(update, start, budget)
    return repeat(update, start, steps_to_shrink(batch.dataset.discount, 0.05, _MOST_NETWORK_FITS))


def _evaluation_step(batch: Batch, picks: Picks, epsilon: float, weights: Floats) -> Floats:
    ahead = _softened(batch, weights, batch.picked(weights, picks), epsilon)
    return batch.fit(batch.targets(ahead), weights)


def _look(batch: Batch, weights: Floats, epsilon: float) -> tuple[Floats, Picks]:
    best, picks = batch.best(weights)
    return _softened(batch, weights, best, epsilon), picks


def _softened(batch: Batch, weights: Floats, values: Floats, epsilon: float) -> Floats:
    return (1 - epsilon) * values + epsilon * batch.average(weights) if epsilon else values


def _watched(batch: Batch, ahead: Floats) -> slice:
    by_row = len(ahead) == len(batch.dataset)
    return slice(None, None, 1 + by_row * len(ahead) // _WATCHED)


def reach(batch: Batch) -> float:
    """The most that the rewards could add up to."""
    dataset = batch.dataset
    given = abs(dataset.unseen_value or 0)
    return horizon(dataset) * (largest(dataset.reward) or float(not batch.is_linear)) + given


def refuse_absurd(values: Floats, reach: float) -> None:
    typical = float(np.abs(values).mean())
    if not typical <= _ABSURD * reach:
        raise Diverged(
            f"The fitted values are about {typical:.3g} in size, though the rewards cannot add up "
            f"to more than {reach:.3g}. Use a class that averages (a table, or the aggregation "
            "basis), other features, a larger ridge or a lower gamma."
        )
