"""A finite horizon, average reward and the linear program, as entries of the table."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

from schemas import criteria as schemas
from schemas.base import Label
from service.algorithms.base import Algorithm, Solver
from service.algorithms.translate import options_of, required_gamma, result_of, signed, values_array
from service.results import ActionSets, ByPair, ByState, ChosenActions, Result
from solvers.arrays import Flags, Floats
from solvers.budget import Budget
from solvers.criteria.average_reward import average_reward
from solvers.criteria.constrained import ConstrainedProgram, OutOfReach, Trapped
from solvers.criteria.finite_horizon import Stage, finite_horizon
from solvers.criteria.flows import Occupancy
from solvers.criteria.linear_program import linear_program
from solvers.errors import Infeasible, TooLarge
from solvers.exact.operators import q_values
from solvers.model import Model

MAX_STAGES = 100_000
MAX_STAGE_ENTRIES = 100_000_000


def _finite_horizon(
    model: Model, request: schemas.FiniteHorizonRequest
) -> Callable[[Budget], Result]:
    gamma, options = required_gamma(model), options_of(model, request)
    final_values = values_array(model, request.final_values, "final_values")
    staged = "stages" in request.include
    # Asking for stages alone would otherwise give nothing but their numbers.
    tables = set(request.include) & {"V", "Q", "policy"} or {"V", "policy"}
    entries = 2 * model.layout.size + len(model.dynamics.reward) * ("Q" in tables)
    most = min(MAX_STAGES, MAX_STAGE_ENTRIES // entries)
    if staged and request.horizon > most:
        raise TooLarge(
            f"At most {most:,} stages of this model fit in an answer. Shorten the horizon, or "
            "leave Q or stages out of include."
        )

    def written(number: int, stage: Stage) -> dict[str, Any]:
        fields: dict[str, Any] = {"stage": number}
        if "V" in tables:
            fields["V"] = ByState(signed(model, stage.values))
        if "Q" in tables:
            fields["Q"] = ByPair(signed(model, q_values(model.dynamics, gamma, stage.next_values)))
        if "policy" in tables:
            fields["policy"] = ChosenActions(stage.policy)
        return fields

    def run(budget: Budget) -> Result:
        started = perf_counter()
        plan = finite_horizon(model, gamma, request.horizon, final_values, staged, options, budget)
        q = q_values(model.dynamics, gamma, plan.stages[0].next_values)
        extra = {"stages": [written(*each) for each in enumerate(plan.stages)]} if staged else {}
        return result_of(model, request, plan.solution, perf_counter() - started, q, **extra)

    return run


def _average_reward(
    model: Model, request: schemas.AverageRewardRequest
) -> Callable[[Budget], Result]:
    options = options_of(model, request)

    def run(budget: Budget) -> Result:
        started = perf_counter()
        found = average_reward(model, options, budget)
        return result_of(
            model,
            request,
            found.solution,
            perf_counter() - started,
            found.q,
            optimal_actions=ActionSets(found.best_pairs),
            gain=ByState(signed(model, found.gain)),
        )

    return run


def _linear_program(
    model: Model, request: schemas.LinearProgramRequest
) -> Callable[[Budget], Result]:
    gamma, options = required_gamma(model), options_of(model, request)

    def unconstrained(budget: Budget) -> Result:
        started = perf_counter()
        solution, occupancy = linear_program(model, gamma, options, budget)
        extra = _occupancy_fields(model, occupancy)
        return result_of(model, request, solution, perf_counter() - started, **extra)

    def constrained(budget: Budget) -> Result:
        started, given = perf_counter(), request.constraints
        sense = np.array([1.0 if each.sense == "<=" else -1.0 for each in given])
        costs = sense[:, None] * [model.constraint_columns[each.column] for each in given]
        bounds = sense * [each.bound for each in given]
        try:
            found = ConstrainedProgram(model, gamma, costs, bounds, options, budget).solve()
        except OutOfReach as miss:
            raise _infeasible(given, sense * miss.totals, miss.conflicting) from None
        except Trapped as trap:
            raise _endless(given, model.layout.states[trap.state], trap.spent) from None
        priced = zip(
            given, (sense * found.totals + 0.0).tolist(), found.prices.tolist(), strict=True
        )
        result = result_of(
            model,
            request,
            found.solution,
            perf_counter() - started,
            q_values(model.dynamics, gamma, found.solution.values),
            optimal_actions=ActionSets(found.chance > 0),
            policy_probabilities=ByPair(found.chance),
            constraints=[dict(each, value=value, price=price) for each, value, price in priced],
            **_occupancy_fields(model, found.occupancy),
        )
        return result.hiding({"policy"})

    return constrained if request.constraints else unconstrained


def _occupancy_fields(model: Model, occupancy: Occupancy) -> dict[str, Any]:
    return {
        "occupancy": ByPair(np.where(occupancy.forever, np.inf, occupancy.flow)),
        "start": "uniform" if model.start is None else "given",
    }


def _infeasible(given: list[schemas.Constraint], totals: Floats, conflicting: Flags) -> Infeasible:
    involved = np.flatnonzero(conflicting)
    wanted = " and ".join(
        f"{given[k].column} {given[k].sense} {given[k].bound:g}" for k in involved
    )
    nearest = " and ".join(f"{given[k].column} {totals[k] + 0.0:.9g}" for k in involved)
    return Infeasible(
        f"The constraints are infeasible: no policy has {wanted}. "
        f"The nearest has {nearest}. Loosen a bound."
    )


def _endless(given: list[schemas.Constraint], state: Label, spent: Flags) -> Infeasible:
    columns = " or ".join(dict.fromkeys(given[k].column for k in np.flatnonzero(spent)))
    return Infeasible(
        f"The constraints are infeasible at gamma 1: from state {state!r}, every policy may stay "
        f"forever on a loop that adds to {columns}. Give the loop a way to end, or lower gamma.",
        state=state,
    )


_DELIVERY = {
    "gamma": 1,
    "start": "depot",
    "terminal_states": ["customer"],
    "transitions": {
        "state": ["depot", "depot"],
        "action": ["express", "economy"],
        "next_state": ["customer", "customer"],
        "probability": [1, 1],
        "reward": [10, 6],
        "cost": [5, 1],
    },
}

CRITERIA: list[Algorithm[Any]] = [
    Solver(
        name="finite-horizon",
        summary="The best total over a fixed number of steps",
        request=schemas.FiniteHorizonRequest,
        response=schemas.FiniteHorizonResponse,
        example={"mdp": {"example": "gambler"}, "horizon": 5, "include": ["V", "policy"]},
        prepare=_finite_horizon,
    ),
    Solver(
        name="average-reward",
        summary="The best long-run reward a step",
        request=schemas.AverageRewardRequest,
        response=schemas.AverageRewardResponse,
        example={"mdp": {"example": "chain-walk"}},
        prepare=_average_reward,
    ),
    Solver(
        name="linear-program",
        summary="Values and occupancies by linear programming, with constraints",
        request=schemas.LinearProgramRequest,
        response=schemas.LinearProgramResponse,
        example={"mdp": _DELIVERY, "constraints": [{"column": "cost", "bound": 2}]},
        prepare=_linear_program,
    ),
]
