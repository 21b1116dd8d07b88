"""The values of one chain: x = b + gamma P x. At gamma 1 the chain must end from every state."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from solvers.arrays import Floats
from solvers.budget import Budget
from solvers.model import Dynamics


class ChainSolver:
    """Keeps its factors, so further right-hand sides are cheap."""

    def __init__(self, chain: Dynamics, gamma: float, budget: Budget) -> None:
        size = len(chain.pair_start) - 1
        rows = (chain.probability, chain.next_state, chain.row_start[chain.pair_start])
        matrix = sparse.eye_array(size) - gamma * sparse.csr_array(rows, (size, size), copy=True)
        self._factors = splu(sparse.csc_array(matrix))
        self._budget = budget

    def solve(self, b: Floats, start: Floats | None = None, residual: float = 0.0) -> Floats:
        """Stop once |b + gamma P x - x| <= `residual` in every state, or at rounding level.

        `b` is by state, and x = b in a terminal state. Nothing is proven here: certify the result.
        """
        self._budget.check()
        return np.asarray(self._factors.solve(b), dtype=np.float64)
