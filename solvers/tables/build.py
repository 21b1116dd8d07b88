"""From a table to the validated model: every rule of a model is applied here."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from solvers.arrays import Flags, Floats, Integers
from solvers.errors import InvalidModel
from solvers.marking import occurring
from solvers.model import Layout, Model
from solvers.tables.changes import Start, known_states, start_distribution, with_grid
from solvers.tables.faults import Faults, quoted, suggestion
from solvers.tables.labels import Label
from solvers.tables.packing import LARGEST_NUMBER, Packed, ordered_rows, pack
from solvers.tables.table import ROW_SUM_TOLERANCE, Table

_ROWS_NAMED = 6
# So that a sum typed as exactly 0.99999 is within the tolerance, however it was rounded.
_ROUNDING = 1e-12
_UNSEEN = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
_IDLE_ENDING = re.compile(r"\.0*$")


def build_model(
    table: Table,
    gamma: float | None,
    *,
    minimize: bool = False,
    terminal_states: Sequence[Label] = (),
    start: Start | None = None,
    normalize: bool = False,
    grid: tuple[int, int] | None = None,
) -> Model:
    faults = Faults()
    terminal = np.zeros(len(table.states), np.bool_)
    if terminal_states:
        terminal[known_states(table.states, terminal_states, "terminal_states", faults)] = True
    sign = -1.0 if minimize else 1.0
    packed, largest_reward = pack(ordered_rows(table), terminal, sign)
    layout = Layout(table.states, table.actions, packed.dynamics.pair_start, packed.action)

    _check_pairs(table, layout, packed.total, normalize, faults)
    rowless = layout.terminal[: len(terminal)]
    _check_dead_ends(table, packed, rowless, terminal, faults)
    _check_state_rewards(table, rowless, faults)
    _check_twins(table, layout, start, faults)
    chances = (
        None if start is None else start_distribution(table.states, layout.size, start, faults)
    )
    faults.raise_if_any()

    model = Model(
        layout=layout,
        dynamics=packed.dynamics,
        gamma=gamma,
        sign=sign,
        start=chances,
        row_reward=packed.row_reward if len(packed.row_reward) else None,
        largest_reward=largest_reward,
        constraint_columns={
            name: _expectations(name, replace(table, reward=column), terminal)
            for name, column in table.constraint_columns.items()
        },
    )
    return model if grid is None else with_grid(model, grid)


def _expectations(name: str, table: Table, terminal: Flags) -> Floats:
    packed, _ = pack(ordered_rows(table), terminal, 1.0)
    if np.isnan(packed.total).any():
        raise InvalidModel(f"Keep the column {quoted(name)} within {LARGEST_NUMBER:g} of 0.")
    return packed.dynamics.reward


def _check_pairs(
    table: Table, layout: Layout, total: Floats, normalize: bool, faults: Faults
) -> None:
    sound = total > 0 if normalize else np.abs(total - 1) <= ROW_SUM_TOLERANCE + _ROUNDING
    if not sound.all():
        wrong = (~sound).nonzero()[0]
        faults.extend(
            (_pair_fault(table, layout, pair, total[pair]) for pair in map(int, wrong)), len(wrong)
        )


def _pair_fault(table: Table, layout: Layout, pair: int, total: float) -> str:
    state, action = layout.pair_start.searchsorted(pair, "right") - 1, layout.action[pair]
    rows = ((table.state == state) & (table.action == action)).nonzero()[0]
    name = f"action {quoted(table.actions[action])} in state {quoted(table.states[state])}"
    if not np.isnan(total):
        rescale = ", or set normalize to true if they are counts or weights" if total else ""
        return (
            f"The probabilities of {name} sum to {total:.10g}, not 1{_where(table, rows)}. "
            f"Correct them or add the missing outcome{rescale}."
        )
    chance, reward = table.probability[rows], table.reward[rows]
    improbable = ~((chance >= 0) & (chance <= LARGEST_NUMBER))
    if improbable.any():
        return (
            f"The {name} has the probability {chance[improbable][0]:.10g}"
            f"{_where(table, rows[improbable])}. Give one from 0 to 1."
        )
    extreme = ~(np.abs(reward) <= LARGEST_NUMBER)
    return (
        f"The {name} pays {reward[extreme][0]:g}{_where(table, rows[extreme])}. Keep rewards "
        f"within {LARGEST_NUMBER:g} of 0; to forbid an action, leave it out."
    )


def _check_dead_ends(
    table: Table, packed: Packed, rowless: Flags, terminal: Flags, faults: Faults
) -> None:
    suspect = rowless & ~terminal
    if not suspect.any():
        return
    entered = occurring(packed.dynamics.next_state, len(suspect) + 1)
    dead_ends = (suspect & entered[:-1]).nonzero()[0]

    def fault(state: int) -> str:
        label = table.states[state]
        others = (name for name, idle in zip(table.states, suspect, strict=True) if not idle)
        return (
            f"State {quoted(label)} can be entered"
            f"{_where(table, (table.next_state == state).nonzero()[0])}, but has no actions of its "
            f"own.{suggestion(label, others)} Add its rows, or list it in terminal_states."
        )

    faults.extend(map(fault, map(int, dead_ends)), len(dead_ends))


def _check_state_rewards(table: Table, rowless: Flags, faults: Faults) -> None:
    if table.state_reward is not None:
        lost = (rowless & (table.state_reward != 0)).nonzero()[0]
        messages = (
            f"R[{state}] is {table.state_reward[state]:g}, but state {state} is terminal, so it "
            "would never be paid. Pay it on entry: use an R shaped like P."
            for state in lost
        )
        faults.extend(messages, len(lost))


def _check_twins(table: Table, layout: Layout, start: Start | None, faults: Faults) -> None:
    """`Worn` for `worn` in the state column would take an action away from `worn` unnoticed."""
    if table.row_number is None or table.states.values.dtype != object:
        return
    entered = occurring(table.next_state, len(table.states))
    starts = start if isinstance(start, Mapping) else () if start is None else [start]
    entered[[code for code in map(table.states.code, starts) if code is not None]] = True
    if entered.all():
        return
    spelled = {loosely(label): code for code, label in enumerate(table.states) if entered[code]}

    def actions(state: int) -> set[int]:
        return set(layout.action[layout.pair_start[state] : layout.pair_start[state + 1]].tolist())

    def fault(state: int, twin: int) -> str:
        return (
            f"No row leads to state {quoted(table.states[state])}"
            f"{_where(table, (table.state == state).nonzero()[0])}. Did you mean "
            f"{quoted(table.states[twin])}? If they do differ, name the first in start."
        )

    twins = [
        (state, spelled[name])
        for state in map(int, (~entered).nonzero()[0])
        # Short names such as `a` and `A` often differ on purpose.
        if (name := loosely(table.states[state])) in spelled and (len(name) > 2 or name.isdigit())
        if actions(spelled[name]) and actions(state).isdisjoint(actions(spelled[name]))
    ]
    faults.extend((fault(*pair) for pair in twins), len(twins))


def loosely(label: Label) -> str:
    text = _UNSEEN.sub("", unicodedata.normalize("NFKC", str(label)).casefold())
    return _IDLE_ENDING.sub("", " ".join(text.split()))


def _where(table: Table, rows: Integers) -> str:
    if table.row_number is None:
        return ""
    numbers = ", ".join(str(table.row_number(int(row))) for row in rows[:_ROWS_NAMED])
    more = f" and {len(rows) - _ROWS_NAMED:,} more" if len(rows) > _ROWS_NAMED else ""
    return f" ({'row' if len(rows) == 1 else 'rows'} {numbers}{more})"
