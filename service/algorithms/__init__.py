"""The one table of algorithms, from which `/solve`, `/jobs` and OpenAPI are all made."""

from typing import Any

from service.algorithms.base import Algorithm

_ALL: list[Algorithm[Any]] = []

ALGORITHMS = {algorithm.name: algorithm for algorithm in _ALL}
