"""What a fit aims at: the value of the state ahead, and the targets that are made from it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from solvers.approximate.batches import Batch, Picks, Rows
from solvers.approximate.counted import horizon
from solvers.approximate.dataset import Dataset
from solvers.arrays import Floats


class Look(NamedTuple):
    """At each state ahead."""

    values: Floats
    picks: Picks  # the greedy action


@dataclass(frozen=True, kw_only=True)
class Target:
    n_steps: int = 1
    epsilon: float = 0.0  # of the policy whose values are learned
    # No true value lies outside these limits, so a fitted one that does is wrong for certain.
    # Left as it is, the maximum would seek it out and spread it.
    limits: tuple[float, float] | None = None

    def look(self, batch: Batch, weights: Floats) -> Look:
        best, picks = batch.best(weights)
        return Look(self.clipped(self.softened(batch, weights, best)), picks)

    def softened(self, batch: Batch, weights: Floats, picked: Floats) -> Floats:
        if not self.epsilon:
            return picked
        return (1 - self.epsilon) * picked + self.epsilon * batch.average(weights)

    def clipped(self, values: Floats) -> Floats:
        """In place."""
        return values if self.limits is None else values.clip(*self.limits, out=values)

    def of(self, batch: Batch, weights: Floats, look: Look) -> Floats:
        """By cell."""
        if self.n_steps == 1:
            return batch.targets(look.values)
        rows = batch.rows(weights, look.values, look.picks, self.epsilon)
        return batch.by_cell(self.clipped(tree_backup(rows, batch.dataset.discount, self.n_steps)))


def tree_backup(rows: Rows, gamma: float, n_steps: int) -> Floats:
    """Multi-step targets that need no knowledge of the policy that made the log.

    Each follows the log only so far as the policy being learned would have acted alike.
    """
    targets = rows.one_step
    for _ in range(n_steps - 1):
        targets = rows.one_step + gamma * rows.onward * np.roll(targets - rows.q, -1)
    return targets


def possible_values(dataset: Dataset) -> tuple[float, float]:
    """The least and the most that the logged rewards could add up to."""
    steps, unseen = horizon(dataset), dataset.unseen_value or 0.0
    low, high = dataset.reward.min(initial=0), dataset.reward.max(initial=0)
    return float(low * steps + min(unseen, 0)), float(high * steps + max(unseen, 0))
