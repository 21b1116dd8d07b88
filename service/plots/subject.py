"""What a plot is of: one or more results, read as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from service.plots.text import label_text, setting_text
from service.results import Result
from solvers.arrays import NO_PAIR, Floats, Integers
from solvers.model import Layout
from solvers.tables.labels import Labels


@dataclass(frozen=True)
class Series:
    """A result, or one of its variants."""

    job: str  # empty unless several results are compared
    varied: Mapping[str, Any]
    result: Result

    def name(self, without: str | None = None) -> str:
        settings = [
            f"{key} {setting_text(value)}" for key, value in self.varied.items() if key != without
        ]
        return label_text(", ".join(filter(None, [self.job, *settings])), 60)


@dataclass(frozen=True)
class Table:
    """Values and chosen actions on a finite model."""

    layout: Layout
    values: Floats  # by labelled state; NaN where nothing is known
    chosen: Integers  # the pairs that the policy takes
    tied: Integers  # the other pairs that are as good

    @classmethod
    def of(cls, result: Result) -> "Table | None":
        layout, values = result.layout, result.get("V")
        if layout is None or values is None:
            return None
        chosen, best = _policy_pairs(result, layout)
        best[chosen] = False
        known = values.array[: len(layout.states)]
        return cls(layout, np.where(np.isfinite(known), known, np.nan), chosen, best.nonzero()[0])

    def states_of(self, pairs: Integers) -> Integers:
        return self.layout.pair_start.searchsorted(pairs.astype(np.uint32), side="right") - 1


@dataclass(frozen=True)
class Subject:
    results: Mapping[str, Result]
    width: int

    @property
    def is_comparison(self) -> bool:
        return len(self.results) > 1

    @cached_property
    def series(self) -> list[Series]:
        return [
            Series(name if self.is_comparison else "", varied, variant)
            for name, result in self.results.items()
            for varied, variant in _variants(result)
        ]

    @cached_property
    def main(self) -> Series:
        """What a plot of a single policy shows: the result, or its best variant."""
        first = next(iter(self.results.values()))
        return self.series[first.get("best_variant") or 0]

    @cached_property
    def table(self) -> Table | None:
        return None if self.is_comparison else Table.of(self.main.result)

    @property
    def quantity(self) -> str:
        """What `V` holds."""
        return "Value" if self.main.result.get("gain") is None else "Bias"

    def titled(self, title: str) -> str:
        """Of a single policy's plot: it says which run and variant are shown."""
        if not self.is_comparison and (self.main.result.get("runs") or 1) > 1:
            title += ", first run"
        best_of_several = self.main.varied and not self.is_comparison
        return f"{title}\n{self.main.name()}" if best_of_several else title


def numbers_of(items: Any) -> Floats:
    """As floats, with NaN for whatever is missing or infinite."""
    numbers = np.array(items, dtype=np.float64)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def integer_labels(labels: Labels) -> Integers | None:
    """The labels as numbers, if every one is an integer or an integer's text."""
    if labels.values.dtype != object:
        return labels.values
    try:
        numbers = labels.values.astype(np.int64)
    except (ValueError, OverflowError):
        return None
    return numbers if (numbers.astype(str) == labels.values.astype(str)).all() else None


def _variants(result: Result) -> list[tuple[Mapping[str, Any], Result]]:
    if "variants" not in result.fields:
        return [({}, result)]
    pairs = zip(result.fields["variants"], result.hidden["variants"], strict=True)
    return [(shown["varied"], Result(shown, result.layout, hidden)) for shown, hidden in pairs]


def _policy_pairs(result: Result, layout: Layout) -> tuple[Integers, Any]:
    """The pairs taken, and a flag for each pair that is as good as its state's choice."""
    policy, q, ties = map(result.get, ("policy", "Q", "optimal_actions"))
    best = np.zeros(len(layout.action), np.bool_)
    if chances := result.get("policy_probabilities"):
        return np.flatnonzero(chances.array > 0), best
    if policy is None:
        return np.empty(0, np.int64), best
    if ties is not None:
        best = ties.array.copy()
    elif q is not None:
        choice = policy.array[layout.pair_state]
        best = (choice != NO_PAIR) & np.isclose(q.array, q.array[choice], rtol=1e-12, atol=0)
    return policy.array[policy.array != NO_PAIR].astype(np.int64), best
