"""A learning job as parts: each makes a share of the runs of all variants, taken in order."""

import contextlib
import itertools
import math
import secrets
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from schemas.learning import MAX_RUNS, Learning, Prediction
from service.algorithms.base import Problem
from service.algorithms.experiments import Plan, plan_for
from service.algorithms.reports import Tree, report_for
from service.algorithms.variants import variants_of
from service.results import Result
from solvers.budget import Budget
from solvers.errors import Diverged, TimeLimit, TooLarge
from solvers.learning.curves import Curves
from solvers.model import Model

R = TypeVar("R", bound=Learning)

MAX_PARTS = 256
# Of all variants' tables together.
MAX_VARIED_PAIRS = 50_000_000
# A part costs about 10 ms. Work is first split this finely, to use a few cores, and only then
# into parts of the longer duration.
_SHORT_PART, _SHORT_PARTS, _LONG_PART = 0.05, 8, 0.3
_SECONDS_A_RUN = 1e-4
_SECONDS_TO_CHECK = 2.0


def settle(problem: Problem, request: R) -> R:
    variants = variants_of(request)
    pairs = len(problem.layout.action) if isinstance(problem, Model) else 0
    if len(variants) > 1 and (
        len(variants) * request.runs > MAX_RUNS or len(variants) * pairs > MAX_VARIED_PAIRS
    ):
        raise TooLarge(
            f"All variants together may make {MAX_RUNS:,} runs and have {MAX_VARIED_PAIRS:,} "
            "pairs of a state and an action. Split them among several jobs."
        )
    checking = Budget(_SECONDS_TO_CHECK)
    for _, variant in variants:
        plan = plan_for(problem, variant)
        if isinstance(request, Prediction) and plan.experiment.rule.gamma == 1:
            # Refuses a policy with no finite value. On a huge model that is left to the job.
            with contextlib.suppress(TimeLimit):
                checking.check()
                report_for(plan, checking)
    seed = secrets.randbelow(2**31) if request.seed is None else request.seed
    return request.model_copy(update={"seed": seed})


def count_parts(problem: Problem, request: Learning) -> int:
    variants = variants_of(request)
    runs = len(variants) * request.runs
    if runs == 1:
        return 1
    ends = {0, len(variants) - 1}
    seconds = runs * max(_seconds_a_run(plan_for(problem, variants[end][1])) for end in ends)
    parts = max(min(int(seconds / _SHORT_PART), _SHORT_PARTS), math.ceil(seconds / _LONG_PART))
    return min(parts + (parts > 1 and parts % 2), runs, MAX_PARTS)


def _seconds_a_run(plan: Plan) -> float:
    experiment, problem = plan.experiment, plan.experiment.problem
    length = experiment.rule.max_episode_steps
    if not isinstance(problem, Model):
        length = min(length, 150)
    elif problem.layout.terminal.any():
        length = min(length, max(10, 3 * math.isqrt(problem.layout.size)))
    steps = experiment.steps or length * (experiment.episodes or 0)
    return _SECONDS_A_RUN + steps * experiment.seconds_per_step


def run_part(problem: Problem, request: Learning, part: int, budget: Budget) -> Result:
    variants, runs = variants_of(request), request.runs
    total, parts = len(variants) * runs, count_parts(problem, request)
    first, end = part * total // parts, (part + 1) * total // parts

    def check(offset: int, runs_done: float) -> None:
        budget.check((offset + runs_done - first) / (end - first))

    shares = []
    for variant in range(first // runs, (end - 1) // runs + 1):
        offset = variant * runs
        numbers = range(max(0, first - offset), min(runs, end - offset))
        plan = plan_for(problem, variants[variant][1])
        try:
            share = _make_runs(plan, numbers, budget, partial(check, offset))
        except Diverged as error:
            if not request.vary:
                raise
            share = {"error": {"type": error.kind, "detail": error.detail}}
        shares.append(share | {"variant": variant})
    return Result({"shares": shares})


def _make_runs(plan: Plan, numbers: range, budget: Budget, check: Callable[[float], None]) -> Tree:
    assert plan.request.seed is not None
    report = report_for(plan, budget)
    trainer, share = report.trainer(), {}
    counts, grades = [], []
    for number in numbers:
        outcome = trainer.run(plan.request.seed, number, check)
        counts.append((outcome.steps, outcome.episodes))
        grades.append(report.grades(outcome))
        if number == 0:
            share["fields"], share["hidden"] = report.tables(outcome)
    return share | {
        "counts": np.array(counts),
        "grades": {name: np.array([each[name] for each in grades]) for name in grades[0]},
        "curves": list(trainer.curves.moments.items()),
    }


def combine(
    name: str, problem: Problem, request: Learning, parts: Iterable[Result], budget: Budget
) -> Result:
    variants = variants_of(request)
    layout = problem.layout if isinstance(problem, Model) else None
    shares = (share for part in parts for share in part.fields["shares"])
    shown, hidden, scores = zip(
        *(
            _one_variant(plan_for(problem, variants[number][1]), own, budget)
            for number, own in itertools.groupby(shares, lambda share: share["variant"])
        ),
        strict=True,
    )
    fields: Tree = {"algorithm": name, "seed": request.seed}
    if isinstance(problem, Model) and problem.start is None:
        fields["start"] = "uniform over the states that are not terminal"
    if not request.vary:
        return Result(fields | shown[0], layout, hidden[0])
    if all("error" in each for each in shown):
        raise Diverged(f"Every variant diverged. The first: {shown[0]['error']['detail']}")
    fields |= {
        "total_steps": sum(each["total_steps"] for each in shown),
        "best_variant": int(np.argmax(scores)),
        "variants": [
            {"varied": varied} | each for (varied, _), each in zip(variants, shown, strict=True)
        ],
    }
    return Result(fields, layout, {"variants": list(hidden)})


def _one_variant(plan: Plan, shares: Iterator[Tree], budget: Budget) -> tuple[Tree, Tree, float]:
    """Its fields, its hidden fields and its score."""
    kept: list[Tree] = []
    curves: Curves | None = None
    for share in shares:
        if "error" in share:
            return {"total_steps": 0, "error": share["error"]}, {}, -math.inf
        more = Curves(dict(share["curves"]))
        curves = more if curves is None else curves.joined(more)
        kept.append(share | {"curves": None})
    assert curves is not None
    steps, episodes = np.concatenate([share["counts"] for share in kept]).T
    grades = {
        name: np.concatenate([share["grades"][name] for share in kept])
        for name in kept[0]["grades"]
    }
    scales = {"return": getattr(plan.experiment.problem, "sign", 1.0), "steps": 1.0}
    fields = {
        "runs": len(steps),
        "total_steps": int(steps.sum()),
        "settings": plan.settings,
        **kept[0]["fields"],
        "episodes": episodes.copy(),
        "curves": curves.summary(scales | {"error": 1.0} if "error" in grades else scales),
    }
    report = report_for(plan, budget)
    if evaluation := report.evaluation(grades):
        fields["evaluation"] = evaluation
    return fields, kept[0]["hidden"], report.score(grades, fields)
