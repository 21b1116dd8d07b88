"""A function with its learned weights, and the plain tree in which it is stored."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from solvers.arrays import Flags, Floats, Indices, Matrix
from solvers.functions.features import Basis
from solvers.functions.linear import Linear
from solvers.functions.network import Network
from solvers.functions.regions import Regions
from solvers.functions.space import States

Function = Linear | Network


@dataclass(frozen=True, eq=False)
class Fitted:
    function: Function
    weights: Floats
    taught: Flags  # by weight: whether data has reached it. Of a network, the output biases count.
    offset: float = 0.0  # added to every value
    regions: Regions | None = None  # where each action was logged

    def values(self, states: States, actions: Indices) -> Floats:
        """The value of each state with the action beside it, or NaN where no data supports one."""
        known = self.function.informed(self.taught, states, actions)
        if self.regions is not None:
            known &= self.regions.allowed(np.asarray(states))[np.arange(len(states)), actions]
        values = self.function.predict(self.weights, states, actions) + self.offset
        return np.where(known, values, np.nan)

    def all_values(self, points: Matrix) -> Matrix:
        outputs = self.function.outputs
        actions = np.tile(np.arange(outputs, dtype=np.uint32), len(points))
        return self.values(points.repeat(outputs, axis=0), actions).reshape(-1, outputs)

    def tree(self) -> dict[str, Any]:
        function = dict(vars(self.function))
        if isinstance(self.function, Linear):
            function["basis"] = self.function.basis._asdict()
        return vars(self) | {"function": function, "regions": self.regions and vars(self.regions)}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Fitted":
        fields = tree["function"]
        function: Function = (
            Linear(**fields | {"basis": Basis(**fields["basis"])})
            if "basis" in fields
            else Network(**fields)
        )
        regions = Regions(**tree["regions"]) if tree["regions"] else None
        return cls(function, tree["weights"], tree["taught"], tree["offset"], regions)
