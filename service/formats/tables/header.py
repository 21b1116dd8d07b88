"""Finds the header among a file's first rows, and reads the query's options on how to read."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pydantic import ValidationError

from schemas.mdp import FileOptions
from service.errors import invalid_request
from service.formats.tables.raw import plain_name
from service.uploads import Upload
from solvers.errors import TooLarge

ROWS_SEARCHED = 100
MAX_COLUMNS = 2000
_LONGEST_NAME = 200
_CERTAIN = 5  # known names in one row


class Header(NamedTuple):
    score: int
    row: int  # counted from 0
    names: list[str]


def file_options(upload: Upload) -> FileOptions:
    given = {name: text for name, text in upload.query if name in FileOptions.model_fields}
    try:
        return FileOptions.model_validate(given)
    except ValidationError as error:
        raise invalid_request(error) from None


def find_header(rows: Sequence[Sequence[str]], known: Callable[[str], bool]) -> Header:
    """The first row with the most known names; failing that, the first with anything."""
    check_width(max(map(len, rows), default=0))
    score, index = -1, 0
    for candidate, row in enumerate(rows):
        names = {plain_name(cell[:_LONGEST_NAME]) for cell in row if cell.strip()}
        if names and (count := sum(map(known, names))) > score:
            score, index = count, candidate
        if score >= _CERTAIN:
            break
    names_typed = [cell.strip()[:_LONGEST_NAME] for cell in rows[index]] if rows else []
    for place, name in enumerate(names_typed):
        if not name and any("".join(row[place : place + 1]).strip() for row in rows[index + 1 :]):
            names_typed[place] = f"column {place + 1}"
    return Header(score, index, names_typed)


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise TooLarge(
            f"The table has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Give one row for each transition."
        )
