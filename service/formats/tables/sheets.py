"""What must be known of a workbook's sheets before they are loaded.

The loader makes room for the whole rectangle that a sheet's cells span, takes an error or
an uncalculated formula for an empty cell, and takes the text `1.500` for one and a half.
"""

import posixpath
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree
from zipfile import ZipFile

import polars as pl

from service.formats.reading import Reading
from solvers.errors import InvalidModel, TooLarge
from solvers.tables.faults import quoted

_PIECE_BYTES = 2**22
_CELLS_ALWAYS_SPANNED = 2**23
_BYTES_OF_A_CELL = 32
_SHARE_WHEN_LOADED = 8
_REFERENCE = r"""^[^>]*\sr=["']([A-Z]{1,7})([0-9]{1,10})"""


def survey_sheets(
    archive: ZipFile, packed: int, reading: Reading, only: str | None
) -> dict[str, pl.DataFrame]:
    """By sheet, the `row`, `column` and `cell` of each cell that is `spoiled` or else text."""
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
    text_sizes, size = _shared_text_sizes(archive, reading), 0
    found = {}
    for name in paths if only is None else [only]:
        cells = pl.concat(map(_cells, _elements(archive.open(paths[name]), "c", reading)))
        size += _BYTES_OF_A_CELL * _area(name, cells) + int(
            text_sizes.gather(cells["shared"]).sum()
        )
        reading.check_unpacked(size, packed, _SHARE_WHEN_LOADED)
        found[name] = _without_numbers(cells, stale)
    return found


def _parse(archive: ZipFile, path: str) -> ElementTree.Element:
    with archive.open(path) as file:
        return ElementTree.fromstring(file.read(_PIECE_BYTES))


def _shared_text_sizes(archive: ZipFile, reading: Reading) -> pl.Series:
    """The file holds such a text once, and the loader copies it into each cell that uses it."""
    paths = [path for path in archive.namelist() if path.lower() == "xl/sharedstrings.xml"]
    pieces = (texts for path in paths for texts in _elements(archive.open(path), "si", reading))
    sizes = [texts.str.len_bytes().cast(pl.Int64) for texts in pieces]
    return pl.concat(sizes or [pl.Series(dtype=pl.Int64)])


def _area(name: str, cells: pl.DataFrame) -> int:
    rows, columns = cells.select(pl.col("row", "column").max().fill_null(0)).row(0)
    if rows * columns > max(_CELLS_ALWAYS_SPANNED, 3 * len(cells)):
        raise TooLarge(
            f"The sheet {quoted(name)} spans {rows:,} rows and {columns:,} columns, most of them "
            "empty. Delete the stray cells far from the table."
        )
    return int(rows * columns)


def _without_numbers(cells: pl.DataFrame, stale: bool) -> pl.DataFrame:
    # Programs that write formulas without calculating them leave 0 as the value of each.
    uncalculated = stale and cells.filter("formula")["zero"].all()
    cells = cells.with_columns(pl.col("spoiled") | (pl.col("formula") & uncalculated))
    cells = cells.filter(pl.col("spoiled") | pl.col("text"))
    return cells.select("row", "column", "spoiled", cell=pl.concat_str("letters", "row"))


def _elements(file: IO[bytes], tag: str, reading: Reading) -> Iterator[pl.Series]:
    """The XML of each element with this tag, some at a time. Of a cell, only if it has content."""
    empty = "" if tag == "c" else rf"<(?:\w+:)?{tag}\s*/>|"
    pattern = rf"(?s){empty}<(?:\w+:)?{tag}(?:\s[^>]*[^/])?>.*?</(?:\w+:)?{tag}>"
    rest = ""
    while chunk := file.read(_PIECE_BYTES):
        reading.budget.check()
        text = rest + chunk.decode("latin-1")
        found = pl.Series([text]).str.extract_all(pattern)[0]
        end = text.rfind(found[-1]) + len(found[-1]) if len(found) else 0
        rest = text[end:][-_PIECE_BYTES:]
        yield found


def _cells(xml: pl.Series) -> pl.DataFrame:
    cell, letters = pl.col("xml"), pl.col("letters")
    formula = cell.str.contains(r"<(?:\w+:)?f[\s>/]")
    has_value = cell.str.contains(r"""<(?:\w+:)?v(?:\s[^>]*)?>[^<]|\st=["'](?:str|inlineStr)["']""")
    cells = (
        pl.DataFrame({"xml": xml})
        .select(
            cell.str.extract_groups(_REFERENCE)
            .struct.rename_fields(["letters", "row"])
            .struct.unnest(),
            formula=formula,
            text=cell.str.contains(r"""^[^>]*\st=["'](?:s|str|inlineStr)["']"""),
            shared=cell.str.extract(r"""(?s)\st=["']s["'].*?v>([0-9]+)<""").cast(pl.Int64),
            zero=cell.str.contains("v>0</", literal=True),
            spoiled=cell.str.contains(r"""^[^>]*\st=["']e["']""") | (formula & ~has_value),
        )
        .drop_nulls("row")
    )
    numbers = {name: _column_number(name) for name in cells["letters"].unique()}
    return cells.with_columns(
        pl.col("row").cast(pl.Int64), column=letters.replace_strict(numbers).cast(pl.Int64)
    )


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))
