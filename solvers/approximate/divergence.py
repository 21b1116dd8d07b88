"""Tells iterates that run away from those that are only slow, or that wander within bounds."""

from dataclasses import dataclass, field

import numpy as np

from solvers.arrays import Floats

# No fixed point this many times beyond the true values is of any use.
BLOWN_UP = 1e6
# A trend counts once it has held over this many stretches of the later half of the iterations.
STRETCHES = 8
NOISE = 1e-9


@dataclass
class Watch:
    reach: float  # exact iterations would stay within this magnitude
    changes: list[float] = field(default_factory=list)
    sizes: list[float] = field(default_factory=list)

    def record(self, before: Floats, after: Floats) -> None:
        self.changes.append(largest(after - before))
        self.sizes.append(largest(after))

    @property
    def blown_up(self) -> bool:
        return not self.sizes[-1] <= BLOWN_UP * self.reach

    @property
    def calming(self) -> bool:
        """Whether the steps have been getting shorter."""
        return self._has_trend and bool((_ratios(self.changes) < 1 - NOISE).all())

    @property
    def escaping(self) -> bool:
        """Whether the values keep growing: ever faster, or steadily and already out of reach."""
        if not self._has_trend or not (_ratios(self.sizes) > 1).all():
            return False
        pace = _ratios(self.changes).min()
        return bool(pace > 1 + NOISE or (pace > 1 - NOISE and self.sizes[-1] > 2 * self.reach))

    @property
    def growth(self) -> float:
        """The factor by which a step has lately exceeded the one before."""
        later = self.changes[len(self.changes) // 2 :]
        if len(later) < 2 or later[0] == 0:
            return float("nan")
        return float((later[-1] / later[0]) ** (1 / (len(later) - 1)))

    @property
    def _has_trend(self) -> bool:
        return len(self.changes) >= 2 * STRETCHES


def largest(values: Floats) -> float:
    return float(np.maximum(values.max(initial=0), -values.min(initial=0)))


def _ratios(series: list[float]) -> Floats:
    """How each stretch's peak compares with the one before. Peaks see through oscillation."""
    length = len(series) // (2 * STRETCHES)
    peaks = np.reshape(series[-length * STRETCHES :], (STRETCHES, length)).max(axis=1)
    ratios: Floats = peaks[1:] / np.maximum(peaks[:-1], 1e-150)
    return ratios
