"""Parquet. Its footer is read first, to learn what the file would unpack to."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import polars as pl

from service.errors import Malformed
from service.formats.json.document import read_object
from service.formats.reading import Reading
from service.formats.tables.header import check_width
from service.formats.tables.raw import ROWS_IN_A_BATCH, Batch, RawTable
from service.uploads import Upload
from solvers.errors import InvalidModel
from solvers.tables.faults import quoted

# The key, in the file's metadata, of a JSON object of the model's other fields.
FIELDS_KEY = "mdp"

_MAGIC = b"PAR1"
_LONGEST_FOOTER = 2**24
# Field numbers in the format's Thrift definitions.
_ROW_GROUPS, _GROUP_COLUMNS, _GROUP_ROWS, _COLUMN_METADATA, _UNCOMPRESSED_SIZE = 4, 1, 3, 3, 6


def read_parquet(upload: Upload, reading: Reading, known: Callable[[str], bool]) -> RawTable:
    with _intact():
        rows, sizes = _declared_sizes(upload)
        reading.check_rows(rows)
        reading.check_unpacked(sizes, upload.size)
        frame = pl.scan_parquet(upload.rewound())
        names = frame.collect_schema().names()
        check_width(len(names))
        held = pl.read_parquet_metadata(upload.rewound()).get(FIELDS_KEY, "{}")

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        # Runs of equal values are small even before compression.
        reading.check_unpacked(8 * rows * len(wanted), upload.size)
        chosen, first_row = frame.select(pl.nth(wanted)), 1
        with _intact():
            few = rows <= ROWS_IN_A_BATCH
            for part in (
                [chosen.collect()] if few else chosen.collect_batches(chunk_size=ROWS_IN_A_BATCH)
            ):
                yield Batch(first_row, [_cells(column, reading.vectors) for column in part])
                first_row += len(part)

    fields = read_object(memoryview(bytearray(held.encode())), reading.settings.max_nesting).value()
    return RawTable(names, batches, reading, fields=fields, typed=True)


def _cells(column: pl.Series, vectors: bool) -> pl.Series:
    dtype = column.dtype
    if vectors and isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric():
        return column
    if dtype.is_nested():
        raise InvalidModel(f"The column {quoted(column.name)} holds lists. Give one value a cell.")
    if dtype.is_float():
        return column.cast(pl.Float64)
    plain = dtype == pl.Boolean or (dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128))
    return column if plain else column.cast(pl.String)


@contextmanager
def _intact() -> Iterator[None]:
    try:
        yield
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        LookupError,
        OSError,
        RecursionError,
        TypeError,
        ValueError,
    ):
        raise Malformed(
            "The body is not a Parquet file, or was cut off or damaged. Check its Content-Type, "
            "and send the whole file with curl --data-binary @FILE."
        ) from None


def _declared_sizes(upload: Upload) -> tuple[int, int]:
    """The rows, and the bytes before compression. Polars does not tell the second."""
    file = upload.file
    file.seek(max(0, upload.size - 8))
    length = int.from_bytes(file.read(4), "little")
    if file.read(4) != _MAGIC or length > min(_LONGEST_FOOTER, upload.size - 8):
        raise ValueError("no footer")
    file.seek(upload.size - 8 - length)
    groups = _thrift_struct(io.BytesIO(file.read(length)))[_ROW_GROUPS]
    columns = (column for group in groups for column in group[_GROUP_COLUMNS])
    return (
        sum(abs(group[_GROUP_ROWS]) for group in groups),
        sum(abs(column[_COLUMN_METADATA][_UNCOMPRESSED_SIZE]) for column in columns),
    )


def _thrift_struct(file: BinaryIO) -> dict[int, Any]:
    """A struct in Thrift's compact protocol, by field number."""
    fields, number = {}, 0
    while head := file.read(1)[0]:
        step, kind = divmod(head, 16)
        number = number + step if step else _signed(file)
        fields[number] = kind == 1 if kind in (1, 2) else _thrift_value(file, kind)
    return fields


def _thrift_value(file: BinaryIO, kind: int) -> Any:
    match kind:
        case 1 | 2 | 3:
            return file.read(1)[0]
        case 4 | 5 | 6:
            return _signed(file)
        case 7 | 8:
            return file.read(8 if kind == 7 else _unsigned(file) % _LONGEST_FOOTER)[:0]
        case 9 | 10:
            count, item = divmod(file.read(1)[0], 16)
            count = _unsigned(file) if count == 15 else count
            if item == 7:
                raise ValueError("a footer has no list of doubles")
            return [_thrift_value(file, item) for _ in range(count)]
        case 12:
            return _thrift_struct(file)
    raise ValueError("not a type that a footer has")


def _unsigned(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)[0]
        value |= (byte & 127) << shift
        if byte < 128:
            return value
    raise ValueError("too long a number")


def _signed(file: BinaryIO) -> int:
    value = _unsigned(file)
    return (value >> 1) ^ -(value & 1)
