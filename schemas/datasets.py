"""Logged experience: the `dataset` object."""

from typing import Annotated, Literal

from pydantic import Field

from schemas.base import Label, Probability, Schema


class DatasetOptions(Schema):
    """How to read a log. Given with the upload, or later beside its id, which overrides."""

    gamma: Probability | None = None
    """The discount. Learning needs it."""
    objective: Literal["max", "min"] | None = None
    """`max` unless the log has costs in place of rewards."""
    terminal_states: list[Label] | None = None
    """Labelled states worth 0, whose own rows are ignored."""
    start: Label | dict[str, Probability] | None = None
    """The first state, or a distribution over labelled states."""
    unseen_value: Annotated[float, Field(ge=-1e100, le=1e100)] | None = None
    """What a state seen only as a destination is worth. By default, the worst that it could be."""


class DatasetRef(DatasetOptions):
    """A stored dataset."""

    id: str
    """From `POST /datasets`."""
