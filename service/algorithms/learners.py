"""The learners that act step by step. They differ only in their requests."""

from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar

from schemas import learning
from schemas.learned import LearningResponse
from service.algorithms import runs
from service.algorithms.base import Learner

R = TypeVar("R", bound=learning.Learning)

_CLIFF = {"mdp": {"example": "cliff-walking"}, "episodes": 500, "runs": 100, "epsilon": 0.1}
_WALK = {"mdp": {"example": "random-walk"}, "episodes": 100, "runs": 20}
_POLE = {"mdp": {"example": "cart-pole"}, "steps": 10_000}


def _learner(name: str, request: type[R], example: Mapping[str, Any]) -> Learner[R]:
    return Learner(
        name=name,
        summary=request.__doc__ or "",
        request=request,
        response=LearningResponse,
        example={**example, "seed": 1},
        settle=runs.settle,
        count_parts=runs.count_parts,
        run_part=runs.run_part,
        combine=partial(runs.combine, name),
    )


Q_LEARNING = _learner("q-learning", learning.QLearning, _CLIFF | {"alpha": 0.5})

LEARNERS: list[Learner[Any]] = [
    _learner(
        "mc-control",
        learning.MonteCarloControl,
        {"mdp": {"example": "small-gridworld"}, "episodes": 2000, "runs": 10},
    ),
    _learner("sarsa", learning.Sarsa, _CLIFF | {"alpha": 0.5}),
    Q_LEARNING,
    _learner("expected-sarsa", learning.ExpectedSarsa, _CLIFF | {"alpha": 0.5}),
    _learner("semi-gradient-dp", learning.FullBackup, _CLIFF | {"alpha": 0.5}),
    _learner(
        "dyna-q",
        learning.DynaQ,
        {"mdp": {"example": "dyna-maze"}, "episodes": 50, "runs": 30, "alpha": 0.1, "epsilon": 0.1},
    ),
    _learner("mc-prediction", learning.MonteCarloPrediction, _WALK),
    _learner("td-lambda", learning.TdLambda, _WALK | {"lambda": 0.8, "alpha": 0.1}),
    _learner("dqn", learning.Dqn, _POLE),
    _learner("double-dqn", learning.DoubleDqn, _POLE),
]
