"""Runs of the loop: their working memory, their start, and their chunks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from solvers.arrays import Floats, Indices, Integers, Matrix
from solvers.errors import Diverged
from solvers.functions.fitted import Function
from solvers.functions.linear import Linear
from solvers.functions.network import Network
from solvers.learning.chance import run_generator, stream_of
from solvers.learning.curves import MAX_POINTS, SERIES, Curves
from solvers.learning.estimates import KEPT, Compiled, Estimate, Table
from solvers.learning.loop import Cursor, Run, advance
from solvers.learning.memory import OPEN, SPARE_SLOTS, Memory
from solvers.learning.rule import FULL_BACKUP, ON_POLICY, Rule
from solvers.learning.targets import Scratch
from solvers.learning.world import accumulate, world_of
from solvers.model import Model
from solvers.problems.simulators import Simulator

_UNLIMITED = 1 << 62
_CHUNK_SECONDS = 0.05


@dataclass(frozen=True, eq=False)
class Experiment:
    """Everything about a run but its seed."""

    problem: Model | Simulator
    function: Function
    rule: Rule
    episodes: int | None
    steps: int | None
    replay_capacity: int = 0
    initial_weights: Floats | None = None  # added to the function's own
    policy: Floats | None = None  # by pair: the chances of a policy to follow and evaluate
    of_states: bool = False

    @property
    def seconds_per_step(self) -> float:
        """A rough figure from the sizes alone, by which work is cut into chunks and parts."""
        rule, problem, function = self.rule, self.problem, self.function
        if isinstance(problem, Model):
            pairs = len(problem.layout.action)
            actions, rows = pairs / problem.layout.size, len(problem.dynamics.next_state) / pairs
        else:
            actions, rows = len(problem.actions), 1
        if isinstance(function, Network):
            look, update = 300 + 0.1 * function.size, 1.5 * function.size
        else:
            encoding = 0 if function.is_table else len(function.basis.low) + 2
            look = 3 + function.active * (actions + encoding) + 0.2 * function.basis.mixing.size
            update = 200 if rule.trace_decay else 0
        looks: float = rule.n_steps if rule.target_epsilon != ON_POLICY else 1
        looks = rows if rule.target == FULL_BACKUP else looks + rule.double
        rehearsals = rule.rehearsals / rule.rehearse_every
        samples = rule.online + rehearsals * rule.batch_size
        return 1e-9 * (look * (1 + samples * (looks + 1)) + update * (rule.online + rehearsals))


class Outcome(NamedTuple):
    """The arrays belong to the trainer, and last until its next run."""

    weights: Floats
    initial_weights: Floats
    visits: Integers  # by pair
    steps: int
    episodes: int


@dataclass
class Trainer:
    """Makes one run after another in the same memory, and pools their curves."""

    experiment: Experiment
    probes: Indices = field(default_factory=lambda: np.zeros(0, np.uint32))
    truth: Floats = field(default_factory=lambda: np.zeros(0))
    weights: Floats | None = None  # start from exactly these

    def __post_init__(self) -> None:
        experiment, problem = self.experiment, self.experiment.problem
        self.curves = Curves.for_budget(experiment.episodes, experiment.steps)
        self._start = Cursor(self.curves.width)
        self._effort = max(1, int(_CHUNK_SECONDS / experiment.seconds_per_step))
        self._world = world_of(problem, experiment.rule.exploring_starts)
        self._memory = _memory(experiment)
        self._estimate = _estimate(experiment, len(self._memory.state))
        self._scratch = _scratch(experiment, self._estimate, self._world.most_actions)
        self._run = _run(experiment, self.probes, self.truth)

    def run(self, seed: int, number: int, check: Callable[[float], None]) -> Outcome:
        """After each chunk `check` hears `number` plus the share done, and may raise."""
        rule, run, estimate = self.experiment.rule, self._run, self._estimate
        initial = self._reset(run_generator(seed, number))
        parts = (self._compiled(), self._world, rule, estimate, self._memory, self._scratch, run)
        cursor, done = self._start, 0.0
        while done < 1:
            cursor = advance(*parts, cursor, self._effort)
            done = max(cursor.steps / run.max_steps, cursor.episodes / run.max_episodes)
            if cursor.diverged or (done == 1 and not np.isfinite(estimate.weights).all()):
                raise Diverged(
                    f"Run {number + 1} diverged at step {cursor.steps:,}: its values grew far "
                    "beyond any that the rewards allow. Lower alpha, or use an on-policy learner "
                    "or a frozen target: off-policy approximation can diverge at any step size."
                )
            check(number + done)
        self.curves.add_run(run.sums, cursor.episodes, cursor.width)
        visits = self._memory.visits
        return Outcome(estimate.weights, initial, visits, cursor.steps, cursor.episodes)

    def _reset(self, generator: np.random.Generator) -> Floats:
        initial = self.experiment.function.initial_weights(generator)
        if self.experiment.initial_weights is not None:
            initial += self.experiment.initial_weights
        if self.weights is not None:
            initial = self.weights
        run, memory = self._run, self._memory
        self._estimate.weights[:] = self._estimate.frozen[:] = initial
        run.stream[:] = stream_of(generator)
        counts = (memory.visits, memory.tally, memory.known, memory.is_known)
        for each in (*counts, run.alpha_visits, run.epsilon_visits, run.last_episode):
            each.fill(0)
        return initial

    def _compiled(self) -> Compiled:
        function = self.experiment.function
        if isinstance(function, Network):
            return function.layers(self.experiment.rule.batch_size)
        return Table(function.size) if _is_plain_table(self.experiment) else function.basis


def _is_plain_table(experiment: Experiment) -> bool:
    function = experiment.function
    is_table = isinstance(function, Linear) and function.is_table and function.by_pair
    return is_table and not experiment.rule.trace_decay


def _sizes(problem: Model | Simulator) -> tuple[int, int]:
    """How many states can be counted, and how many pairs."""
    if isinstance(problem, Simulator):
        return 0, len(problem.actions)
    return problem.layout.size, len(problem.layout.action)


def _memory(experiment: Experiment) -> Memory:
    problem, rule = experiment.problem, experiment.rule
    states, pairs = _sizes(problem)
    rows = len(problem.dynamics.next_state) if isinstance(problem, Model) else 0
    size = max(experiment.replay_capacity + 1, min(rule.n_steps, rule.max_episode_steps) + 1, KEPT)
    return Memory(
        size,
        state=np.zeros(size + SPARE_SLOTS, np.uint32),
        pair=np.zeros(size + SPARE_SLOTS, np.uint32),
        reward=np.zeros(size + SPARE_SLOTS),
        sequel=np.full(size + SPARE_SLOTS, OPEN, np.uint32),
        visits=np.zeros(pairs, np.int64),
        tally=np.zeros(rule.from_model * rows, np.int64),
        known=np.zeros(rule.from_model * states + 1, np.int64),
        is_known=np.zeros(rule.from_model * states, np.uint32),
    )


def _estimate(experiment: Experiment, slots: int) -> Estimate:
    problem, function, rule = experiment.problem, experiment.function, experiment.rule
    points: Matrix
    action: Indices
    if isinstance(problem, Simulator):
        points = np.zeros((slots, len(problem.low)))
        action = np.arange(len(problem.actions), dtype=np.uint32)
    else:
        points = np.zeros((0, 0)) if function.points is None else function.points
        action = problem.layout.action
    features = (KEPT + 1) * function.active if isinstance(function, Linear) else 0
    weights, batch = np.zeros(function.size), rule.batch_size
    traces = function.size if rule.trace_decay else 0
    return Estimate(
        weights,
        frozen=weights.copy() if rule.target_update else weights,
        points=points,
        column=(action * (function.outputs > 1)).astype(np.uint32),
        outputs=function.outputs,
        by_pair=isinstance(function, Linear) and function.by_pair,
        of_states=experiment.of_states,
        states=np.zeros(batch, np.uint32),
        pairs=np.zeros(batch, np.uint32),
        columns=np.zeros(batch, np.uint32),
        targets=np.zeros(batch),
        rates=np.zeros(batch),
        kept=np.full(KEPT, -1),
        number=np.zeros(features, np.uint32),
        value=np.zeros(features),
        trace_decay=rule.trace_decay,
        trace=np.zeros(traces),
        traced=np.zeros(traces + 1, np.int64),
    )


def _scratch(experiment: Experiment, estimate: Estimate, most_actions: int) -> Scratch:
    batch = experiment.rule.batch_size
    if _is_plain_table(experiment):
        values, later = estimate.weights, estimate.frozen
    else:
        values, later = np.zeros((2, batch * most_actions))
    slots, reached = np.zeros((2, batch), np.int64)
    guide = values if experiment.rule.double else later
    return Scratch(slots, reached, np.zeros(batch), values, later, guide)


def _run(experiment: Experiment, probes: Indices, truth: Floats) -> Run:
    problem, policy = experiment.problem, np.zeros(0)
    states, pairs = _sizes(problem)
    if experiment.policy is not None:
        all_alike = np.array([0, pairs], np.uint32)
        starts = problem.layout.pair_start if isinstance(problem, Model) else all_alike
        policy = accumulate(experiment.policy, starts)
    entries = states if experiment.of_states else pairs
    return Run(
        experiment.steps or _UNLIMITED,
        experiment.episodes or _UNLIMITED,
        stream=np.zeros(4, np.uint64),
        policy=policy,
        alpha_visits=np.zeros(entries, np.int64),
        epsilon_visits=np.zeros(states, np.int64),
        last_episode=np.zeros(experiment.rule.first_visit * entries, np.int64),
        sums=np.empty((MAX_POINTS, len(SERIES))),
        probes=probes,
        truth=truth,
    )
