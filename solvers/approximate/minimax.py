"""The L-infinity projection: the weights whose largest error is least."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from solvers.approximate.design import Cells, Design, values_at
from solvers.approximate.divergence import largest
from solvers.approximate.least_squares import by_output
from solvers.arrays import Floats, Indices, Integers, Matrix
from solvers.budget import Budget
from solvers.errors import NotConverged

_SLACK = 1e-7  # as a share of the largest error: HiGHS's own feasibility tolerance
# The next fit starts from the cells with the largest errors, this many for each weight.
_KEPT = 4


class Minimax:
    """Few cells decide the optimum, so each program holds only those that have been violated."""

    def __init__(self, design: Design, outputs: int, cells: Cells, budget: Budget) -> None:
        self._design, self._budget = design, budget
        self._members = by_output(cells, outputs)
        self._points = [cells.point[members] for members in self._members]
        self._held = [_spread(len(members), 2 * len(design.kept) + 64) for members in self._members]
        self._weights = np.zeros((outputs, len(design.kept)))

    def __call__(self, targets: Floats) -> Matrix:
        fit = self._midranges if self._design.columns.shape[1] == 1 else self._exchange
        for output, members in enumerate(self._members):
            if len(members):
                self._weights[output] = fit(output, targets[members])
        return self._weights.copy()

    def _midranges(self, output: int, targets: Floats) -> Floats:
        """Groups that do not overlap. Of the many optima, this one never stretches a distance."""
        group = self._design.columns[self._points[output], 0]
        low, high = np.zeros((2, len(self._design.kept)))
        low[group] = high[group] = targets
        np.minimum.at(low, group, targets)
        np.maximum.at(high, group, targets)
        return np.asarray((low + high) / 2)

    def _exchange(self, output: int, targets: Floats) -> Floats:
        points, held = self._points[output], self._held[output]
        # Solving for a scaled correction keeps HiGHS's tolerances relative to what is left.
        weights: Floats = self._weights[output]
        errors = targets - self._values(weights, points)
        scale = largest(errors)
        while scale > 0:
            step, least = self._program(points[held], errors[held] / scale)
            excess = np.abs(errors / scale - self._values(step, points)) - least
            nearest = held[np.argsort(-excess[held])[: _KEPT * len(weights)]]
            excess[held] = 0
            violated = np.flatnonzero(excess > _SLACK)
            if not len(violated):
                self._held[output] = nearest
                return weights + scale * step
            violated = violated[np.argsort(-excess[violated])]
            held = np.append(held, violated[_spread(len(violated), len(weights) + 8)])
        return weights

    def _program(self, points: Indices, targets: Floats) -> tuple[Floats, float]:
        """Minimise t subject to -t <= features . weights - target <= t."""
        self._budget.check()
        rows, bound = self._design.rows(points), sparse.csr_array(-np.ones((len(points), 1)))
        cost = np.append(np.zeros(rows.shape[1]), 1.0)
        # SciPy's stubs do not know that HiGHS takes a sparse matrix.
        solved = linprog(  # type: ignore[call-overload]
            cost,
            sparse.block_array([[rows, bound], [-rows, bound]]),
            np.concatenate((targets, -targets)),
            bounds=(None, None),
            options={"presolve": False, "time_limit": max(0.0, self._budget.remaining)},
        )
        self._budget.check()
        if solved.x is None:
            raise NotConverged(
                "The linear program of the L-infinity projection failed, as it can where features "
                'are nearly redundant. Use fewer, or "projection": "least-squares".'
            )
        return solved.x[:-1], float(solved.x[-1])

    def _values(self, weights: Floats, points: Indices) -> Floats:
        return values_at(self._design, weights[None].copy(), Cells(points, np.zeros_like(points)))


def _spread(count: int, wanted: int) -> Integers:
    """Up to `wanted` evenly spaced numbers below `count`, the first among them."""
    return np.linspace(0, count - 1, min(count, wanted)).round().astype(np.int64)
