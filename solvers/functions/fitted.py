"""A function with its learned weights, and the plain tree in which it is stored."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from solvers.arrays import Flags, Floats, Indices, Matrix
from solvers.functions.features import Basis
from solvers.functions.linear import Linear
from solvers.functions.network import Network
from solvers.functions.space import States

Function = Linear | Network


@dataclass(frozen=True, eq=False)
class Fitted:
    function: Function
    weights: Floats
    taught: Flags  # by weight: whether data has reached it. Of a network, the output biases count.

    def values(self, states: States, actions: Indices) -> Floats:
        """The value of each state with the action beside it, or NaN where no data supports one."""
        known = self.function.informed(self.taught, states, actions)
        return np.where(known, self.function.predict(self.weights, states, actions), np.nan)

    def all_values(self, points: Matrix) -> Matrix:
        outputs = self.function.outputs
        actions = np.tile(np.arange(outputs, dtype=np.uint32), len(points))
        return self.values(points.repeat(outputs, axis=0), actions).reshape(-1, outputs)

    def tree(self) -> dict[str, Any]:
        function = dict(vars(self.function))
        if isinstance(self.function, Linear):
            function["basis"] = self.function.basis._asdict()
        return {"function": function, "weights": self.weights, "taught": self.taught}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Fitted":
        fields = tree["function"]
        function: Function = (
            Linear(**fields | {"basis": Basis(**fields["basis"])})
            if "basis" in fields
            else Network(**fields)
        )
        return cls(function, tree["weights"], tree["taught"])
