"""The columns that every input form becomes, before validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from solvers.arrays import Flags, Floats, Indices
from solvers.tables.labels import Label, Labels, encode

LabelColumn = Sequence[Label] | NDArray[Any]


@dataclass(frozen=True, eq=False)
class Table:
    """One entry a transition, in the user's order and sign. Labels are held as codes."""

    states: Labels
    actions: Labels
    state: Indices
    action: Indices
    next_state: Indices
    probability: Floats
    reward: Floats
    terminated: Flags | None = None
    constraint_columns: Mapping[str, Floats] = field(default_factory=dict)

    @classmethod
    def from_columns(
        cls,
        state: LabelColumn,
        action: LabelColumn,
        next_state: LabelColumn,
        probability: ArrayLike,
        reward: ArrayLike,
        terminated: ArrayLike | None = None,
    ) -> "Table":
        if isinstance(state, np.ndarray) and isinstance(next_state, np.ndarray):
            states, codes = encode(np.column_stack((state, next_state)).ravel())
        else:
            states, codes = encode(
                [end for row in zip(state, next_state, strict=True) for end in row]
            )
        actions, action_codes = encode(action)
        return cls(
            states,
            actions,
            codes[0::2].copy(),
            action_codes,
            codes[1::2].copy(),
            np.array(probability, dtype=np.float64),
            np.array(reward, dtype=np.float64),
            None if terminated is None else np.array(terminated, dtype=np.bool_),
        )
