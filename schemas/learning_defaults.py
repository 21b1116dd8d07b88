"""The learners' defaults that depend on the problem and the function."""

import math
from dataclasses import dataclass
from typing import Literal

from schemas.functions import FunctionSpec, TableFunction, TilesFunction
from schemas.learning import Control, Learning, MonteCarlo, QLearning, Traced
from schemas.schedules import ByVisits, Decay, Rate

# Episodes of the greedy policy that test it on a simulator.
TRIAL_EPISODES = 20


@dataclass(frozen=True)
class Situation:
    form: Literal["table", "linear", "network"]
    pairs: int  # 0 on a simulator
    # The step size that takes a linear function's value all the way to its target.
    full_step: float = 1.0


def function(finite: bool) -> FunctionSpec:
    return TableFunction() if finite else TilesFunction()


def max_episode_steps(states: int, gamma: float, can_end: bool) -> int:
    """A model that never ends is restarted once the discount has faded."""
    if can_end or gamma == 1:
        return min(max(10_000, 10 * states), 1_000_000)
    return min(max(100, math.ceil(10 / (1 - gamma)), 10 * states), 10_000)


def warm_up(steps: int | None, episodes: int | None) -> int:
    return min(1000, steps // 10 if steps else episodes or 0)


def steps(request: Learning, situation: Situation) -> int:
    if situation.form == "network":
        return 60_000
    if situation.form == "linear":
        budget = 500_000
    else:
        budget = min(max(20_000_000, 1000 * situation.pairs), 200_000_000)
    if not isinstance(request, QLearning):
        return budget
    replay = request.replay
    rehearsed = replay.batch_size * replay.updates // replay.every if replay else 0
    return max(10_000, budget // (1 + request.planning_steps + rehearsed))


def alpha(request: Learning, situation: Situation) -> Rate:
    if situation.form == "network":
        return Decay(start=0.001, end=0)
    decay = request.trace_decay if isinstance(request, Traced) else 0
    if situation.form == "linear":
        share = 0.01 if isinstance(request, MonteCarlo) else 0.5 * (1 - 0.9 * decay)
        return Decay(start=min(1, share * situation.full_step), end=0)
    if isinstance(request, MonteCarlo) and not isinstance(request, Control):
        return ByVisits(type="visits")
    return ByVisits(type="visits", power=0.7, start=1 - 0.9 * decay)


def epsilon(request: Learning, situation: Situation) -> Rate:
    if situation.form == "network":
        return Decay(start=1, end=0.05, fraction=0.2)
    if not situation.pairs:
        return Decay(start=0.1, end=0)
    if isinstance(request, QLearning):
        return Decay(start=1, end=0.2, fraction=0.5)
    return Decay(start=1, end=0, fraction=1)
