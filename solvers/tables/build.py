"""From a table to the validated model: every rule of a model is applied here."""

from collections.abc import Mapping, Sequence

import numpy as np

from solvers.arrays import Floats
from solvers.errors import InvalidModel
from solvers.model import Dynamics, Layout, Model
from solvers.tables.labels import Label, Labels
from solvers.tables.table import Table

ROW_SUM_TOLERANCE = 1e-5


def build_model(
    table: Table,
    gamma: float | None,
    *,
    minimize: bool = False,
    terminal_states: Sequence[Label] = (),
    start: Label | Mapping[str, float] | None = None,
    normalize: bool = False,
    grid: tuple[int, int] | None = None,
) -> Model:
    states, actions = table.states, table.actions
    terminal = np.zeros(len(states), dtype=bool)
    terminal[[_known(states, label, "terminal_states") for label in terminal_states]] = True
    rows = np.flatnonzero(~terminal[table.state] & (table.probability != 0))
    key = table.state[rows].astype(np.int64) * len(actions) + table.action[rows]
    order = np.argsort(key, kind="stable")
    rows, key = rows[order], key[order]
    first = np.flatnonzero(np.diff(key, prepend=-1))
    lengths = np.diff(first, append=len(rows))
    pair_state, action = np.divmod(key[first], len(actions))

    probability = table.probability[rows]
    total = np.add.reduceat(probability, first)
    wrong = ~(np.minimum.reduceat(probability, first) > 0)
    if not normalize:
        wrong |= np.abs(total - 1) > ROW_SUM_TOLERANCE
    for pair in np.flatnonzero(wrong)[:1]:
        raise InvalidModel(
            f"The probabilities of action {actions[action[pair]]!r} in state "
            f"{states[pair_state[pair]]!r} must be positive and sum to 1, not {total[pair]:g}."
        )
    probability /= np.repeat(total, lengths)

    next_state = table.next_state[rows]
    size = len(states)
    if table.terminated is not None and table.terminated[rows].any():
        next_state[table.terminated[rows]] = size
        size += 1
    pair_start = np.searchsorted(pair_state, np.arange(size + 1)).astype(np.uint32)
    dead_end = (np.diff(pair_start)[: len(states)] == 0) & ~terminal
    for state in np.intersect1d(np.flatnonzero(dead_end), next_state)[:1]:
        raise InvalidModel(
            f"State {states[state]!r} has no rows. Add them, or list it in terminal_states."
        )

    sign = -1.0 if minimize else 1.0
    row_reward = sign * table.reward[rows]
    alike = np.minimum.reduceat(row_reward, first) == np.maximum.reduceat(row_reward, first)
    reward = np.where(alike, row_reward[first], np.add.reduceat(probability * row_reward, first))
    row_start = np.append(first, len(rows)).astype(np.uint32)
    return Model(
        layout=Layout(states, actions, pair_start, action.astype(np.uint32), grid),
        dynamics=Dynamics(pair_start, row_start, next_state, probability, reward),
        gamma=gamma,
        sign=sign,
        start=None if start is None else _start_distribution(states, size, start),
        row_reward=None if alike.all() else row_reward,
        largest_reward=float(np.abs(row_reward).max(initial=0)),
        constraint_columns={
            name: np.add.reduceat(probability * column[rows], first)
            for name, column in table.constraint_columns.items()
        },
    )


def _start_distribution(states: Labels, size: int, start: Label | Mapping[str, float]) -> Floats:
    distribution = np.zeros(size)
    for label, chance in (start if isinstance(start, Mapping) else {str(start): 1.0}).items():
        distribution[_known(states, label, "start")] = chance
    return distribution


def _known(states: Labels, label: Label, field: str) -> int:
    code = states.code(label)
    if code is None:
        raise InvalidModel(f"{field} names the state {label!r}, which is in no row.")
    return code
