"""The one table of algorithms, from which `/solve`, `/jobs` and OpenAPI are all made."""

from typing import Any

from service.algorithms.base import Algorithm
from service.algorithms.exact import EXACT

_ALL: list[Algorithm[Any]] = [*EXACT]

ALGORITHMS = {algorithm.name: algorithm for algorithm in _ALL}
