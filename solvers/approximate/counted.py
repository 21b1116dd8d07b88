"""The model that a log of labelled states stands for: each outcome as likely as it was frequent."""

from dataclasses import dataclass

import numpy as np

from solvers.approximate.dataset import Dataset, LabelledStates
from solvers.approximate.divergence import largest
from solvers.arrays import Flags, Floats, Indices, Integers
from solvers.model import Dynamics, Layout, Model

# At gamma 1 the worst reward cannot go on for ever, so it goes on for at least this many steps.
LEAST_HORIZON = 10_000


@dataclass(frozen=True, eq=False)
class Counted:
    model: Model  # here an unseen state is terminal, and its value is paid on the way in
    pair: Integers  # by row of the log
    after: Indices  # by row: the state that follows, or the unlabelled end
    count: Floats  # by pair
    unseen: Flags  # by state: reached with the episode still going, and never left
    unseen_value: float

    def filled(self, values: Floats) -> Floats:
        return np.where(self.unseen, self.unseen_value, values)


def pessimistic_value(dataset: Dataset) -> float:
    """The least that any state could be worth, so that having no data never looks attractive."""
    gamma = dataset.discount
    return worst_reward(dataset) * (1 / (1 - gamma) if gamma < 1 else long_horizon(dataset))


def worst_reward(dataset: Dataset) -> float:
    """Never above 0, since an unseen state may be an ending."""
    return float(dataset.reward.min(initial=0))


def long_horizon(dataset: Dataset) -> int:
    return max(len(dataset), LEAST_HORIZON)


def count(dataset: Dataset, known: Layout | None = None) -> Counted:
    """With a `known` layout all its pairs take part, and those with no data have no rows."""
    states = labelled(dataset)
    end, actions = len(states.labels), len(dataset.actions)
    keys = states.before.astype(np.int64) * actions + dataset.action
    if known is None:
        pair_keys, pair = _ranks(keys, end * actions)
        owner, action = np.divmod(pair_keys, actions)
        pair_start = np.searchsorted(owner, np.arange(end + 2)).astype(np.uint32)
        layout = Layout(states.labels, dataset.actions, pair_start, action.astype(np.uint32))
    else:
        layout = known
        pair = np.searchsorted(known.pair_state.astype(np.int64) * actions + known.action, keys)

    # A known layout has no unlabelled end unless it needs one: its episodes end in terminal states.
    after = np.where(dataset.terminated & (known is None), np.uint32(end), states.after)
    pairs, size = len(layout.action), layout.size
    outcome_keys, outcome = _ranks(pair * size + after, pairs * size)
    source, next_state = np.divmod(outcome_keys, size)
    tries = np.bincount(pair, minlength=pairs).astype(np.float64)
    probability = np.bincount(outcome) / tries[source]

    unseen = np.zeros(size, np.bool_)
    unseen[after[~dataset.terminated]] = True
    unseen &= layout.terminal
    value = pessimistic_value(dataset) if dataset.unseen_value is None else dataset.unseen_value
    paid = dataset.reward + dataset.discount * value * unseen[after]
    dynamics = Dynamics(
        layout.pair_start,
        np.searchsorted(source, np.arange(pairs + 1)).astype(np.uint32),
        next_state.astype(np.uint32),
        probability,
        np.bincount(pair, paid, pairs) / np.maximum(tries, 1),
    )
    start = dataset.start
    model = Model(
        layout=layout,
        dynamics=dynamics,
        gamma=dataset.gamma,
        sign=dataset.sign,
        start=None if start is None else np.pad(start, (0, size - len(start))),
        row_reward=None,
        largest_reward=largest(paid),
        constraint_columns={},
    )
    return Counted(model, pair, after, tries, unseen, value)


def labelled(dataset: Dataset) -> LabelledStates:
    assert isinstance(dataset.states, LabelledStates)
    return dataset.states


def _ranks(keys: Integers, size: int) -> tuple[Integers, Integers]:
    """The distinct keys in order, and each key's place among them."""
    if size > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.zeros(size, np.bool_)
    present[keys] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]
