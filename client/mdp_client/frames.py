"""Tables as arrays: pandas frames, polars frames and dicts of columns. Neither is imported."""

import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdp_client.bodies import Arrays

# In an npz these names are settings, not columns. A space after one is nothing to the service.
RESERVED = {
    "gamma",
    "objective",
    "start",
    "normalize",
    "layout",
    "terminal_states",
    "grid",
    "request",
}
SHARING_SAMPLE = 2**20
THREADS = 3  # a table has three columns of labels, and hashing them releases the GIL


def is_frame(thing: object) -> bool:
    return hasattr(type(thing), "columns") or hasattr(thing, "iloc")


def table_arrays(table: Any) -> Arrays:
    """A column of anything but numbers goes as codes, with its distinct labels beside it."""
    arrays: Arrays = {}
    columns = _columns(table)
    with ThreadPoolExecutor(THREADS) as threads:
        encoded = list(threads.map(_encoded, [column for _, column in columns]))
    for (given, _), (array, labels) in zip(columns, encoded, strict=True):
        name = f"{given} " if given in RESERVED else str(given)
        if name in arrays:
            raise ValueError(f"The table has two columns named {given!r}. Rename one.")
        arrays[name] = array
        if labels is not None:
            texts = ["" if label is None else str(label) for label in labels]
            arrays[f"{name}.labels"] = np.array(texts, dtype=np.str_)
    return arrays


def _columns(table: Any) -> list[tuple[Any, Any]]:
    if isinstance(table, Mapping):
        return list(table.items())
    if hasattr(table, "iloc"):
        # A groupby leaves the state and the action in the index.
        levels = [name for name in table.index.names if name and name not in table.columns]
        return [*((name, table.index.get_level_values(name)) for name in levels), *table.items()]
    eager = table.collect() if hasattr(table, "collect") else table
    return [(column.name, column) for column in eager.get_columns()]


def _encoded(column: Any) -> tuple[NDArray[Any], list[Any] | None]:
    if hasattr(column, "factorize"):
        return _encoded_pandas(column)
    if hasattr(column, "null_count"):
        return _encoded_polars(column)
    array = np.asarray(column)
    if array.dtype.kind in "biuf":
        return array, None
    code_of: dict[Any, int] = {}
    codes = [code_of.setdefault(label, len(code_of)) for label in array.tolist()]
    return np.array(codes, dtype=np.int64), list(code_of)


def _encoded_pandas(column: Any) -> tuple[NDArray[Any], list[Any] | None]:
    if column.dtype.kind in "biuf" and (array := column.to_numpy()).dtype != object:
        return array, None
    try:
        codes, distinct = _factorized(column)
    except TypeError:  # cells such as lists
        codes, distinct = column.astype(str).factorize()
    labels = np.asarray(distinct)
    if codes.min(initial=0) < 0:  # a missing cell
        return codes + 1, [None, *distinct.tolist()]
    return (labels[codes], None) if labels.dtype.kind in "iu" else (codes, distinct.tolist())


def _factorized(column: Any) -> tuple[NDArray[Any], Any]:
    """Rows tend to share their string objects, and an address is far quicker to hash than text."""
    factorize = sys.modules["pandas"].factorize
    if column.dtype == object or getattr(column.dtype, "storage", None) == "python":
        cells = np.asarray(column)
        sample = np.frombuffer(cells[:SHARING_SAMPLE].tobytes(), np.intp)
        if len(factorize(sample)[1]) < len(sample) // 4:
            codes, addresses = factorize(np.frombuffer(cells.tobytes(), np.intp))
            rows = np.empty(len(addresses), np.intp)
            rows[codes] = np.arange(len(codes))
            merged, distinct = factorize(cells[rows])
            return (codes if len(distinct) == len(rows) else merged[codes]), distinct
    codes, distinct = column.factorize()
    return codes, distinct


def _encoded_polars(column: Any) -> tuple[NDArray[Any], list[Any] | None]:
    if column.dtype.is_decimal():
        column = column.cast(float)
    if column.dtype.is_numeric() or (column.dtype == bool and not column.null_count()):
        return column.to_numpy(), None
    if column.dtype.is_nested() or column.dtype.is_object():
        return _encoded([str(cell) for cell in column])
    texts = column.cast(str).fill_null("")
    labels = texts.unique(maintain_order=True)
    return texts.replace_strict(labels, np.arange(len(labels))).to_numpy(), labels.to_list()
