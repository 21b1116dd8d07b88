"""The user's names for states and actions, and their dense codes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from solvers.arrays import Indices

Label = int | str

_INTEGER = re.compile(r"0|-?[1-9][0-9]*")


@dataclass(frozen=True, eq=False)
class Labels:
    """Distinct labels as they were given: sorted int64, or objects. `1` and `"1"` are one label."""

    values: NDArray[Any]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, code: int | np.integer[Any]) -> Label:
        label: Label = self.values.item(int(code))
        return label

    def code(self, label: Label) -> int | None:
        return self._codes.get(str(label))

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {str(label): code for code, label in enumerate(self.values.tolist())}


def encode(column: Sequence[Label] | NDArray[Any]) -> tuple[Labels, Indices]:
    """Number the labels: in numeric order where all are integers, else by first appearance."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "iu":
        distinct, codes = np.unique(column, return_inverse=True)
        return Labels(distinct.astype(np.int64)), codes.astype(np.uint32)
    given: dict[str, Label] = {}
    for label in column.tolist() if isinstance(column, np.ndarray) else column:
        given.setdefault(str(label), label)
    names = sorted(given, key=int) if all(map(_INTEGER.fullmatch, given)) else list(given)
    code_of = {name: code for code, name in enumerate(names)}
    values = [given[name] for name in names]
    fits = all(isinstance(value, int) and abs(value) < 2**63 for value in values)
    labels = Labels(np.array(values, dtype=np.int64 if fits else object))
    return labels, np.array([code_of[str(label)] for label in column], dtype=np.uint32)
