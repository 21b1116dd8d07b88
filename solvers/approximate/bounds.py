"""What the theory promises about the loss of an approximate method's policy. All need gamma < 1."""


def value_iteration_bound(gamma: float, error: float, initial_error: float, steps: int) -> float:
    """After `steps` backups, none fitted worse than `error`, from `initial_error` off the optimum."""
    return _amplified(gamma, error) + 2 * gamma ** (steps + 1) / (1 - gamma) * initial_error


def policy_iteration_bound(gamma: float, error: float, initial_loss: float, steps: int) -> float:
    """After `steps` improvements, each on an evaluation within `error`.

    The second term vanishes in the limit, which is all that the usual statement covers.
    """
    return _amplified(gamma, error) + gamma**steps * initial_loss


def _amplified(gamma: float, error: float) -> float:
    return 2 * gamma / (1 - gamma) ** 2 * error
