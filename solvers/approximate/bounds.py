"""What the theory promises about the loss of an approximate method's policy. NaN at gamma 1."""

import math


def value_iteration_bound(gamma: float, error: float, initial_error: float, steps: int) -> float:
    """After `steps` backups, each fitted within `error`, from `initial_error` off the optimum."""
    if gamma == 1:
        return math.nan
    return limit_bound(gamma, error) + 2 * gamma ** (steps + 1) / (1 - gamma) * initial_error


def policy_iteration_bound(gamma: float, error: float, initial_loss: float, steps: int) -> float:
    """After `steps` improvements, each on an evaluation within `error`."""
    return limit_bound(gamma, error) + gamma**steps * initial_loss


def limit_bound(gamma: float, error: float) -> float:
    """What is left of either bound once the start has been forgotten."""
    return 2 * gamma / (1 - gamma) ** 2 * error if gamma < 1 else math.nan
