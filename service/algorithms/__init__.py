"""The one table of algorithms, from which `/solve`, `/jobs` and OpenAPI are all made."""

from typing import Any

from service.algorithms.base import Algorithm
from service.algorithms.criteria import CRITERIA
from service.algorithms.exact import EXACT
from service.algorithms.learners import LEARNERS

_ALL: list[Algorithm[Any]] = [*EXACT, *CRITERIA, *LEARNERS]

ALGORITHMS = {algorithm.name: algorithm for algorithm in _ALL}
