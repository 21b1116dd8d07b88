"""The `function` object: the class of functions in which values are approximated."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from schemas.base import Label, Schema

Number = Annotated[float, Field(ge=-1e100, le=1e100)]
Vector = Annotated[list[Number], Field(min_length=1)]
Width = Annotated[float, Field(ge=1e-6, le=1e6)]
Basis = Literal["identity", "polynomial", "radial", "fourier", "aggregation"]

# The settings that belong to one basis, and so name it.
BASIS_OF: dict[str, Basis] = {
    "degree": "polynomial",
    "order": "fourier",
    "centers": "radial",
    "width": "radial",
    "groups": "aggregation",
}


class TableFunction(Schema):
    """One number for each state and action."""

    type: Literal["table"] = "table"


class Approximation(Schema):
    """A function of a state's numeric inputs."""

    features: dict[str, Vector] | dict[str, dict[str, Vector]] | list[Vector] | None = None
    """Your own inputs for labelled states: `{state: [x, ...]}`, a list of rows in the order of
    the states or, for a linear function, `{state: {action: [x, ...]}}`."""
    low: Vector | None = None
    """The least value of each input, for scaling. By default it comes from the problem."""
    high: Vector | None = None
    """The greatest value of each input."""


class TilesFunction(Approximation):
    """Tile coding: several grids, each shifted by a fraction of a tile."""

    type: Literal["tiles"] = "tiles"
    tilings: Annotated[int, Field(ge=1, le=256)] = 8
    tiles: Annotated[int, Field(ge=1, le=10_000)] = 8
    """How many tiles span the range of each input."""


class LinearFunction(Approximation):
    """A weighted sum of features."""

    type: Literal["linear"] = "linear"
    basis: Basis | None = None
    """By default `identity` where the states come with features, and otherwise `fourier`."""
    degree: Annotated[int, Field(ge=0, le=30)] = 4
    """`polynomial`: the greatest total degree."""
    order: Annotated[int, Field(ge=0, le=1000)] | None = None
    """`fourier`: the greatest frequency along an input. By default it suits the dimension."""
    centers: Annotated[int, Field(ge=1, le=4096)] | None = None
    """`radial`: how many Gaussians lie along each input. By default it suits the dimension."""
    width: Width | None = None
    """`radial`: their standard deviation, as a share of the range. By default, their spacing."""
    groups: Annotated[int, Field(ge=1, le=10**6)] | dict[str, Label] = 10
    """`aggregation`: how many equal groups lie along each input, or `{state: group}`."""

    @property
    def named_basis(self) -> Basis | None:
        return self.basis or next(iter(self._implied_bases().values()), None)

    def _implied_bases(self) -> dict[str, Basis]:
        fields = type(self).model_fields
        return {
            name: basis
            for name, basis in BASIS_OF.items()
            if getattr(self, name) != fields[name].default
            or (self.basis is None and name in self.model_fields_set)
        }

    @model_validator(mode="after")
    def _check_one_basis(self) -> Self:
        for name, basis in self._implied_bases().items():
            if basis != self.named_basis:
                raise ValueError(f"{name} belongs to the {basis} basis, not {self.named_basis}")
        return self


class KernelFunction(Approximation):
    """A Gaussian kernel, which Nystroem's method reduces to a fixed number of features."""

    type: Literal["kernel"] = "kernel"
    landmarks: Annotated[int, Field(ge=1, le=2048)] = 200
    """How many states span the features."""
    bandwidth: Width | None = None
    """The kernel's standard deviation, as a share of each input's range. By default it follows
    the distance between neighbouring landmarks."""


class NetworkFunction(Approximation):
    """A small network of rectified linear units with one output an action, trained by Adam."""

    type: Literal["network"] = "network"
    hidden: Annotated[list[Annotated[int, Field(ge=1, le=1024)]], Field(max_length=8)] = [64, 64]
    """The width of each hidden layer."""


def _spelled_out(given: Any) -> Any:
    return {"type": given} if isinstance(given, str) else given


FunctionSpec = Annotated[
    TableFunction | TilesFunction | LinearFunction | KernelFunction | NetworkFunction,
    Field(discriminator="type"),
    BeforeValidator(_spelled_out),
]
