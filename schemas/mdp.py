"""The `mdp` object."""

from typing import Any, Literal

from pydantic import Field, PositiveInt

from schemas.base import Label, Probability, Schema


class Mdp(Schema):
    """A Markov decision process. Its dynamics come in exactly one form."""

    gamma: Probability | None = None
    """The discount. Every criterion but average reward needs it."""
    objective: Literal["max", "min"] | None = None
    """`max` unless the model has costs in place of rewards."""
    terminal_states: list[Label] | None = None
    """States worth 0, whose own rows are ignored."""
    start: Label | dict[str, Probability] | None = None
    """The first state, or a distribution over states."""
    normalize: bool = False
    """Rescale rows that do not sum to 1, such as counts."""
    grid: tuple[PositiveInt, PositiveInt] | None = None
    """Rows and columns, where each state is `row * columns + column`."""

    id: str | None = None
    """A stored model."""
    example: str | None = None
    """A built-in problem from `GET /examples`."""
    params: dict[str, Any] = Field(default_factory=dict)
    """The example's parameters."""
