"""What must be known of a workbook's sheets before they are loaded.

The loader makes room for the whole rectangle that a sheet's cells span, and it takes an error
or an uncalculated formula for an empty cell.
"""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO
from xml.etree import ElementTree
from zipfile import ZipFile

import polars as pl

from service.formats.reading import Reading
from solvers.errors import InvalidModel, TooLarge
from solvers.tables.faults import quoted

_PIECE_BYTES = 2**22
_CELLS_ALWAYS_SPANNED = 2**23
_CELL = r"(?s)<(?:\w+:)?c\s[^>]*[^/]>.*?</(?:\w+:)?c>"
_REFERENCE = r"""^[^>]*\sr=["']([A-Z]{1,7})([0-9]{1,10})"""


@dataclass(frozen=True)
class Survey:
    spoiled: pl.DataFrame  # each such cell's name, row and column, counted from 1


def survey_sheets(archive: ZipFile, reading: Reading, only: str | None) -> dict[str, Survey]:
    book = _parse(archive, "xl/workbook.xml")
    targets = {
        link.get("Id"): posixpath.join("xl", link.get("Target", "")).lstrip("/")
        for link in _parse(archive, "xl/_rels/workbook.xml.rels")
        if link.get("Type", "").endswith("/worksheet")
    }
    paths = {
        sheet.get("name", ""): targets[link]
        for sheet in book.iterfind(".//{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id") and link in targets
    }
    if only is not None and only not in paths:
        names = ", ".join(map(quoted, list(paths)[:20]))
        raise InvalidModel(f"The workbook has no sheet {quoted(only)}. It has {names}.")
    stale = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    return {
        name: _survey(name, archive.open(path), stale, reading)
        for name, path in paths.items()
        if only in (None, name)
    }


def _parse(archive: ZipFile, path: str) -> ElementTree.Element:
    with archive.open(path) as file:
        return ElementTree.fromstring(file.read(_PIECE_BYTES))


def _survey(name: str, file: IO[bytes], stale: bool, reading: Reading) -> Survey:
    parts = []
    for piece in _pieces(file):
        reading.budget.check()
        parts.append(_cells(piece))
    cells = pl.concat(parts)
    rows, columns = cells.select(pl.col("row", "column").max().fill_null(0)).row(0)
    if rows * columns > max(_CELLS_ALWAYS_SPANNED, 3 * len(cells)):
        raise TooLarge(
            f"The sheet {quoted(name)} spans {rows:,} rows and {columns:,} columns, most of them "
            "empty. Delete the stray cells far from the table."
        )
    # Programs that write formulas without calculating them leave 0 as the value of each.
    uncalculated = stale and cells.filter("formula")["zero"].all()
    spoiled = cells.filter(pl.col("spoiled") | (pl.col("formula") & uncalculated))
    return Survey(spoiled.with_columns(cell=pl.concat_str("letters", "row")))


def _pieces(file: IO[bytes]) -> Iterator[str]:
    rest = b""
    while chunk := file.read(_PIECE_BYTES):
        whole, end, rest = (rest + chunk).rpartition(b"c>")
        rest = rest[-_PIECE_BYTES:]
        yield (whole + end).decode("latin-1")
    yield ""


def _cells(xml: str) -> pl.DataFrame:
    cell, letters = pl.col("xml"), pl.col("letters")
    formula = cell.str.contains(r"<(?:\w+:)?f[\s>/]")
    has_value = cell.str.contains(r"""<(?:\w+:)?v(?:\s[^>]*)?>[^<]|\st=["'](?:str|inlineStr)["']""")
    cells = (
        pl.DataFrame({"xml": pl.Series([xml]).str.extract_all(_CELL)[0]})
        .select(
            cell.str.extract_groups(_REFERENCE)
            .struct.rename_fields(["letters", "row"])
            .struct.unnest(),
            formula=formula,
            zero=cell.str.contains("v>0</", literal=True),
            spoiled=cell.str.contains(r"""^[^>]*\st=["']e["']""") | (formula & ~has_value),
        )
        .drop_nulls()
    )
    numbers = {name: _column_number(name) for name in cells["letters"].unique()}
    return cells.with_columns(
        pl.col("row").cast(pl.Int64), column=letters.replace_strict(numbers).cast(pl.Int64)
    )


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))
