"""A result as CSV or Parquet: one row for each state."""

import io
from typing import BinaryIO

import numpy as np
import polars as pl

from service.errors import NotAcceptable
from service.formats.tables.cells import FORMULA
from service.results import ByPair, ByState, ChosenActions, Result
from solvers.tables.labels import Labels

_AT_ONCE = 2**15


def write_csv(result: Result) -> bytes:
    file = io.BytesIO()
    save_csv(file, _frame(result))
    return file.getvalue()


def write_parquet(result: Result) -> bytes:
    file = io.BytesIO()
    _frame(result).write_parquet(file)
    return file.getvalue()


def save_csv(file: BinaryIO, frame: pl.DataFrame, separator: str = ",") -> None:
    """An apostrophe goes before any text that a spreadsheet would run as a formula."""
    text = pl.col(pl.String)
    risky = text.str.contains(f"^{FORMULA}") & ~text.str.contains(r"^-[1-9][0-9]*$")
    frame = frame.with_columns(pl.when(risky).then(text.str.replace("^", "'")).otherwise(text))
    names = pl.Series(frame.columns).str.replace(f"^({FORMULA})", "'$1")
    frame.rename(dict(zip(frame.columns, names, strict=True))).write_csv(file, separator=separator)


def label_series(labels: Labels) -> pl.Series:
    """Integers where every label was given as one, else text."""
    if labels.values.dtype != object:
        return pl.Series(labels.values)
    slices = (labels.values[start : start + _AT_ONCE] for start in range(0, len(labels), _AT_ONCE))
    return pl.concat([pl.Series([*map(str, part)]) for part in slices], rechunk=True)


def _frame(result: Result) -> pl.DataFrame:
    layout, values = result.layout, result.get("V")
    if layout is None or not isinstance(values, ByState):
        raise NotAcceptable(
            "This result has no value for each state. Ask for JSON or npz. Where states are "
            "numeric, POST /jobs/{id}/act gives the values at those you name."
        )
    count, policy, chances = len(layout.states), result.get("policy"), None
    state = np.arange(count)
    pair = policy.array[:count] if isinstance(policy, ChosenActions) else np.full(count, -1)
    if isinstance(mixed := result.get("policy_probabilities"), ByPair):
        # A state has a row for each action that it may take.
        taken = (mixed.array > 0).nonzero()[0]
        idle = np.setdiff1d(state, layout.pair_state[taken])
        state = np.concatenate((layout.pair_state[taken], idle))
        order = state.argsort(kind="stable")
        state, pair = state[order], np.concatenate((taken, np.full(len(idle), -1)))[order]
        chances = mixed.array
    pairs = pl.Series(pair).set(pl.Series(pair < 0), None)
    columns = {
        "state": label_series(layout.states).gather(state),
        "value": pl.Series(values.array[state] + 0.0, nan_to_null=True),
        "action": label_series(layout.actions).gather(pl.Series(layout.action).gather(pairs)),
    }
    if chances is not None:
        columns["probability"] = pl.Series(chances).gather(pairs)
    if isinstance(gain := result.get("gain"), ByState):
        columns["gain"] = pl.Series(gain.array[state] + 0.0)
    return pl.DataFrame(columns)
