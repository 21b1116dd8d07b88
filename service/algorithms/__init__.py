"""The one table of algorithms, from which `/solve`, `/jobs` and OpenAPI are all made."""

from typing import Any

from service.algorithms.approximate import APPROXIMATE
from service.algorithms.base import Algorithm
from service.algorithms.criteria import CRITERIA
from service.algorithms.exact import EXACT
from service.algorithms.fitted import FITTED
from service.algorithms.learners import LEARNERS

_ALL: list[Algorithm[Any]] = [*EXACT, *CRITERIA, *APPROXIMATE, *LEARNERS, *FITTED]

ALGORITHMS = {algorithm.name: algorithm for algorithm in _ALL}
