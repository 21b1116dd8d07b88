"""Settings that change during a run."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from schemas.base import Probability, Schema

Count = Annotated[int, Field(ge=1, le=10**13)]


class Decay(Schema):
    """From `start` to `end`, and then level. By default the change takes the whole budget."""

    type: Literal["linear", "exponential"] = "linear"
    start: Probability
    end: Probability
    fraction: Annotated[float, Field(ge=1e-12, le=1)] | None = None
    """The share of the budget that the change takes."""
    steps: Count | None = None
    """Or how many steps it takes."""
    episodes: Count | None = None
    """Or how many episodes."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if [self.fraction, self.steps, self.episodes].count(None) < 2:
            raise ValueError("give only one of fraction, steps and episodes")
        if self.type == "exponential" and min(self.start, self.end) < 1e-100:
            raise ValueError("an exponential schedule needs start and end above 0")
        return self


class ByVisits(Schema):
    """`start / n ** power` at a pair's n-th update (`alpha`) or a state's n-th visit."""

    type: Literal["visits"]
    start: Probability = 1.0
    power: Annotated[float, Field(gt=0, le=1)] = 1.0
    """1 makes each value the plain average of its targets."""
    end: Probability = 0.0
    """It never falls below this."""


Rate = Probability | Decay | ByVisits
