"""What every exact method takes and gives. Values are in the model's sign, always maximised."""

from dataclasses import dataclass, field
from typing import NamedTuple

from solvers.arrays import Choices, Floats

# A trace keeps the tables of its first steps, up to this many values in all.
TRACE_VALUES = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Options:
    tolerance: float | None = None  # None: the default, which follows the model's scale
    max_iterations: int | None = None
    initial_values: Floats | None = None  # by state; 0 in terminal states
    initial_policy: Choices | None = None
    trace: bool = False


class Step(NamedTuple):
    """One iteration of a method."""

    change: float  # the largest in any state
    error_bound: float | None
    values: Floats | None
    policy: Choices | None


@dataclass
class Trace:
    steps: list[Step] = field(default_factory=list)

    def record(
        self, change: float, error_bound: float | None, values: Floats, policy: Choices
    ) -> None:
        if len(self.steps) * len(values) < TRACE_VALUES:
            self.steps.append(Step(change, error_bound, values.copy(), policy.copy()))
        else:
            self.steps.append(Step(change, error_bound, None, None))


@dataclass(frozen=True, kw_only=True)
class Solution:
    method: str
    values: Floats
    policy: Choices
    error_bound: float | None  # None where no bound is known
    policy_loss_bound: float | None
    tolerance: float
    iterations: int
    trace: Trace | None = None

    @property
    def converged(self) -> bool:
        return self.error_bound is not None and self.error_bound <= self.tolerance
