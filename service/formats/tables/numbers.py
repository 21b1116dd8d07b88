"""Cells as numbers, the way people write them: `0,5`, `1,234.50`, `70%`, `1/3`, `$12`, `(5)`."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import polars as pl

from service.formats.tables.cells import Cells, as_array, is_text
from solvers.arrays import Floats

Mark = Literal["point", "comma"]

# Either one and a bit, or more than a thousand.
_EITHER = r"[+-]?[1-9][0-9]{0,2}[%s][0-9]{3}"
_GROUPED = r"[1-9][0-9]{0,2}(?:%s[0-9]{3})+"
_SPACES = "[ '\u00a0\u202f\u2009\u2019]"
_CURRENCY = r"\s*\p{Sc}\s*"
_SIGNS: dict[Mark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}


class NumberReader:
    """Reads all of one file's numbers with one decimal mark, and guesses none.

    The mark is the one given, or else the one that the file's unambiguous numbers use. Until
    one is known, `1,234` is refused, and so is `1.234` where commas are usual.
    """

    def __init__(self, given: Mark | None = None, *, commas_usual: bool = False) -> None:
        self._given = given
        self._commas_usual = commas_usual
        self._seen: set[Mark] = set()

    def read(self, columns: Sequence[Cells]) -> list[Floats]:
        """NaN stands for any cell that holds no certain number."""
        parsed = [self._parse_plainly(cells) for cells in columns]
        if all(numbers is not None for numbers in parsed):
            return [numbers for numbers in parsed if numbers is not None]
        texts = {i: _Written(pl.Series(cells)) for i, cells in enumerate(columns) if is_text(cells)}
        for written in texts.values():
            self._seen |= written.marks_shown()
        return [
            texts[i].numbers(self._mark(), self._commas_usual) if numbers is None else numbers
            for i, numbers in enumerate(parsed)
        ]

    def fault(self, cell: Any) -> str:
        if re.search(rf"(?<![0-9.,]){_EITHER % '.,'}(?![0-9.,])", str(cell)) and not self._mark():
            return (
                "could have a decimal mark or a thousands separator. Add decimal=point or "
                "decimal=comma to the query."
            )
        marked = f", with a decimal {self._given}" if self._given else ""
        return f"is not a finite number. Write one{marked}."

    def _mark(self) -> Mark | None:
        return self._given or (next(iter(self._seen)) if len(self._seen) == 1 else None)

    def _parse_plainly(self, cells: Cells) -> Floats | None:
        if isinstance(cells, pl.Series) and is_text(cells):
            doubtful = self._mark() != "point" and (self._commas_usual or self._seen or self._given)
            numbers = None if doubtful else cells.cast(pl.Float64, strict=False)
            if numbers is None or numbers.null_count() > cells.null_count():
                return None
            cells = numbers
        return as_array(cells).astype(np.float64, copy=False)


class _Written:
    """A column of text, parted into its digits and what surrounds them."""

    def __init__(self, cells: pl.Series) -> None:
        text = cells.str.strip_chars()
        self._divisor: pl.Series | None = None
        if text.str.contains(r"[^0-9.,eE+-]").any():
            text = self._undress(text)
        self._digits = text
        self._ambiguous = text.str.contains(f"^{_EITHER % '.,'}$").fill_null(False)
        self._as = {mark: self._read_with(mark) for mark in _SIGNS}

    def marks_shown(self) -> set[Mark]:
        point, comma = (self._as[mark].is_not_null() for mark in _SIGNS)
        shown: dict[Mark, pl.Series] = {"point": point & ~comma, "comma": comma & ~point}
        return {mark for mark, cells in shown.items() if cells.any()}

    def numbers(self, mark: Mark | None, commas_usual: bool) -> Floats:
        first: Mark = mark or "point"
        values = self._as[first]
        if mark is None:
            values = values.fill_null(self._as["comma"])
            doubtful = self._ambiguous
            if not commas_usual and "comma" not in self.marks_shown():
                doubtful &= self._digits.str.contains(",", literal=True).fill_null(False)
            values = values.set(doubtful, None)
        return as_array(values if self._divisor is None else values / self._divisor)

    def _undress(self, text: pl.Series) -> pl.Series:
        text = text.str.replace("^[\u2212\u2013]", "-").str.replace(r"^\(([^+-]*)\)$", "-$1")
        text = text.str.replace(f"^([+-]?){_CURRENCY}", "$1").str.replace(f"{_CURRENCY}$", "")
        denominator = text.str.extract(r"^[+-]?[0-9]+\s*/\s*([0-9]+)$").cast(pl.Float64)
        self._divisor = denominator.fill_null(1 + 99 * text.str.ends_with("%").cast(pl.Float64))
        text = text.str.replace(r"^([+-]?[0-9]+)\s*/\s*[0-9]+$|\s*%$", "$1")
        spaced = text.str.contains(f"^[+-]?{_GROUPED % _SPACES}(?:[.,][0-9]*)?$")
        return text.str.replace_all(_SPACES, "").zip_with(spaced.fill_null(False), text)

    def _read_with(self, mark: Mark) -> pl.Series:
        decimal, thousands = _SIGNS[mark]
        text = self._digits
        separated = text.str.contains(thousands, literal=True).fill_null(False)
        if separated.any():
            grouped = f"^[+-]?{_GROUPED % re.escape(thousands)}(?:[{decimal}][0-9]*)?$"
            text = text.set(separated & ~text.str.contains(grouped).fill_null(False), None)
            text = text.str.replace_all(thousands, "", literal=True)
        if decimal != ".":
            text = text.str.replace(decimal, ".", literal=True)
        return text.cast(pl.Float64, strict=False)
