"""The fast methods for gamma < 1."""

import numpy as np

from solvers.budget import Budget
from solvers.exact.certificate import Certifier, beyond_float64, tolerance_for
from solvers.exact.chains import restrict, state_rewards
from solvers.exact.linear import ChainSolver
from solvers.exact.operators import backup
from solvers.exact.solution import Options, Solution, Trace
from solvers.model import Model


def value_iteration(model: Model, gamma: float, options: Options, budget: Budget) -> Solution:
    return _solve(model, gamma, options, budget, "value-iteration", 8)


def auto(model: Model, gamma: float, options: Options, budget: Budget) -> Solution:
    return _solve(model, gamma, options, budget, "policy-iteration", 0)


def _solve(
    model: Model, gamma: float, options: Options, budget: Budget, method: str, sweeps: int
) -> Solution:
    certifier, trace = Certifier.of(model, gamma), Trace() if options.trace else None
    values = options.initial_values
    if values is None:
        values = np.zeros(model.layout.size)
    iterations = 0
    while True:
        budget.check()
        iterations += 1
        step = backup(model.dynamics, gamma, values)
        proof = certifier.certify(step)
        tolerance = tolerance_for(options.tolerance, model, step.magnitude, proof.floor)
        if trace is not None:
            trace.record(step.change, proof.error_bound, proof.centred(step), step.policy)
        if proof.error_bound <= tolerance or iterations == options.max_iterations:
            return Solution(
                method=method,
                values=proof.centred(step),
                policy=step.policy,
                error_bound=proof.error_bound,
                policy_loss_bound=proof.policy_loss_bound,
                tolerance=tolerance,
                iterations=iterations,
                trace=trace,
            )
        if proof.error_bound < 1.5 * proof.floor and options.max_iterations is None:
            raise beyond_float64(tolerance, proof.error_bound)
        values = step.values
        if iterations > sweeps:
            chain = restrict(model.dynamics, step.policy)
            values = ChainSolver(chain, gamma, budget).solve(state_rewards(chain), values)
