"""The one loop in which every learner acts and learns."""

import math
from typing import NamedTuple

from solvers.arrays import NO_PAIR, Floats, Indices, Integers, Matrix
from solvers.compiled import inlined, kernel
from solvers.learning.chance import Stream, below, draw, natural, whole
from solvers.learning.curves import record
from solvers.learning.estimates import (
    Compiled,
    Estimate,
    clear_traces,
    evaluate,
    fit,
    forget_features,
    place,
    values_of,
)
from solvers.learning.memory import Memory, arrive, count_outcome, following, imagine, leave, recall
from solvers.learning.policies import choose, expectation
from solvers.learning.rule import EXPECTED, FULL_BACKUP, ON_POLICY, RETURN, SAMPLED, Rule
from solvers.learning.schedules import level
from solvers.learning.targets import Scratch, full_backup, n_step_returns, rewards_to_returns
from solvers.learning.world import FINITE, World, begin, move, pairs_of


class Run(NamedTuple):
    """What a run has besides its estimate and its memory."""

    max_steps: int
    max_episodes: int
    stream: Stream
    policy: Floats  # cumulative by pair, where a given policy acts; otherwise empty
    alpha_visits: Integers  # by pair, or by state for state values
    epsilon_visits: Integers  # by state
    last_episode: Integers  # like alpha_visits: where each was last learned from, counting from 1
    sums: Matrix  # the curves
    # The error curve compares the values of these states with these true ones.
    probes: Indices
    truth: Floats


class Cursor(NamedTuple):
    """Where a run stands between two chunks."""

    width: int  # episodes a point of the curves
    steps: int = 0
    episodes: int = 0
    head: int = -1  # the slot of the present state
    pair: int = NO_PAIR  # the next action, if it has been chosen
    length: int = 0  # of this episode so far
    waiting: int = 0  # how many of its steps have yet to be learned from
    epsilon: float = 0.0
    earned: float = 0.0
    error: float = 0.0
    diverged: bool = False


@kernel()
def advance(
    function: Compiled,
    world: World,
    rule: Rule,
    estimate: Estimate,
    memory: Memory,
    scratch: Scratch,
    run: Run,
    cursor: Cursor,
    effort: int,
) -> Cursor:
    """Go on for about `effort` steps. The outcome does not depend on how a run is cut up."""
    width, steps, episodes, head, pair, length, waiting, epsilon, earned, error, diverged = cursor
    one, zero, values = whole(1), whole(0), scratch.values
    # The commonest case needs no memory but the step in hand.
    direct = rule.online and rule.n_steps == 1 and rule.target <= EXPECTED
    direct &= rule.target_update == 0
    commits = rule.target in (SAMPLED, RETURN)
    state = whole(memory.state[head])
    while effort > 0 and steps < run.max_steps and episodes < run.max_episodes and not diverged:
        if length == 0:
            head = following(memory, head)
            state = begin(world, run.stream, estimate.points, head)
            _observe(world, estimate, memory, head, state, False)
            clear_traces(estimate)
        state = natural(state)
        if pair == NO_PAIR:
            if len(run.policy) == 0:
                estimate.states[0] = state
                evaluate(function, world, estimate, estimate.weights, one, values)
            epsilon = level(rule.epsilon, steps, episodes, run.epsilon_visits, state)
            if rule.exploring_starts and length == 0:
                first, count = pairs_of(world, state)
                pair = first + below(run.stream, count)
            else:
                pair = _pick(function, world, run, values, state, epsilon)

        slot, head, pair = natural(head), natural(following(memory, head)), natural(pair)
        after, reward, ended, row = move(world, run.stream, estimate.points, state, pair, head)
        after = natural(after)
        leave(memory, slot, pair, reward)
        _observe(world, estimate, memory, head, after, ended)
        memory.visits[pair] += 1
        length, earned, effort = length + 1, earned + reward, effort - 1
        finished = ended or length == rule.max_episode_steps
        over = finished or steps + 1 == run.max_steps

        soft = epsilon if rule.target_epsilon == ON_POLICY else rule.target_epsilon
        rest, upcoming = 0.0, whole(NO_PAIR)
        if (direct or commits) and not ended:
            estimate.states[0] = after
            evaluate(function, world, estimate, estimate.weights, one, values)
            first, count = values_of(world, estimate, after)
            at = place(function, world, zero, first)
            if commits:
                epsilon = level(rule.epsilon, steps + 1, episodes, run.epsilon_visits, after)
                upcoming = memory.pair[head] = _pick(function, world, run, values, after, epsilon)
            if rule.target == SAMPLED:
                rest = values[natural(at + upcoming - first)]
            else:
                rest = expectation(values, values, at, count, soft)

        miss = 0.0
        if direct:
            _enlist(rule, estimate, run, zero, state, pair, steps, episodes)
            estimate.targets[0] = reward + rule.gamma * rest
            miss = abs(fit(function, estimate, one))
        elif rule.online:
            waiting += 1
        due = waiting if over else max(0, waiting - rule.n_steps + 1)
        if rule.target == RETURN and over:
            rewards_to_returns(memory, rule.gamma, head, waiting, rest)
        if rule.from_model:
            count_outcome(memory, state, row)
        rehearsals = rule.rehearsals
        if rehearsals and (steps < rule.warm_up or (steps + 1) % rule.rehearse_every):
            rehearsals = 0
        for update in range(due + rehearsals):
            if update < due:
                scratch.slots[0], count = (head - waiting) % memory.size, one
                waiting -= 1
            else:
                count = _sample(world, rule, memory, scratch, run, steps + episodes + 2)
            miss += _learn(
                function, world, rule, estimate, memory, scratch, run, count, soft, steps, episodes
            )
        diverged = not miss <= rule.largest_error * (1 + due + rehearsals)

        steps, state, pair = steps + 1, after, upcoming
        if rule.target_update and steps % rule.target_update == 0:
            for weight in range(len(estimate.weights)):
                estimate.frozen[weight] = estimate.weights[weight]
        if finished:
            if len(run.probes) and episodes % width == 0:
                error = _probe(function, world, estimate, run, values)
                effort -= len(run.probes)
            width = record(run.sums, width, episodes, earned, length, error)
            episodes, length, earned, pair = episodes + 1, 0, 0.0, NO_PAIR
    return Cursor(
        width, steps, episodes, head, pair, length, waiting, epsilon, earned, error, diverged
    )


@inlined()
def _observe(
    world: World, estimate: Estimate, memory: Memory, slot: int, state: int, ended: bool
) -> None:
    arrive(memory, slot, state, ended)
    if world.kind != FINITE:
        forget_features(estimate, slot)


@inlined()
def _pick(function: Compiled, world: World, run: Run, values: Floats, state: int, epsilon: float) -> int:
    first, count = pairs_of(world, state)
    if len(run.policy):
        return draw(run.stream, run.policy, first, first + count)
    return first + choose(run.stream, values, place(function, world, whole(0), first), count, epsilon)


@inlined()
def _sample(
    world: World, rule: Rule, memory: Memory, scratch: Scratch, run: Run, filled: int
) -> int:
    """Fill the batch from the learned model or from memory. Returns its size."""
    if rule.from_model:
        scratch.slots[0] = imagine(memory, world, run.stream)
        return whole(1)
    for member in range(rule.batch_size):
        scratch.slots[member] = recall(memory, run.stream, filled)
    return rule.batch_size


@inlined()
def _enlist(
    rule: Rule,
    estimate: Estimate,
    run: Run,
    member: int,
    state: int,
    pair: int,
    steps: int,
    episodes: int,
) -> None:
    entry = state if estimate.of_states else pair
    estimate.rates[member] = level(rule.alpha, steps, episodes, run.alpha_visits, entry)
    estimate.states[member], estimate.pairs[member] = state, pair


@inlined()
def _learn(
    function: Compiled,
    world: World,
    rule: Rule,
    estimate: Estimate,
    memory: Memory,
    scratch: Scratch,
    run: Run,
    count: int,
    soft: float,
    steps: int,
    episodes: int,
) -> float:
    """Learn from the steps in the batch's slots. Returns the size of a typical error."""
    slot = scratch.slots[0]
    state, pair = whole(memory.state[slot]), whole(memory.pair[slot])
    if rule.first_visit:
        entry = state if estimate.of_states else pair
        if run.last_episode[entry] > episodes:
            return 0.0
        run.last_episode[entry] = episodes + 1
    if rule.target == RETURN:
        estimate.targets[0] = memory.reward[slot]
    elif rule.target == FULL_BACKUP:
        target = full_backup(function, world, rule.gamma, estimate, scratch.values, pair, soft)
        estimate.targets[0] = target
    else:
        n_step_returns(function, world, rule, estimate, memory, scratch, count, soft)
    for member in range(count):
        slot = scratch.slots[member]
        state, pair = whole(memory.state[slot]), whole(memory.pair[slot])
        _enlist(rule, estimate, run, member, state, pair, steps, episodes)
    return abs(fit(function, estimate, count))


@inlined()
def _probe(function: Compiled, world: World, estimate: Estimate, run: Run, values: Floats) -> float:
    """The root of the mean squared error of the state values."""
    total = 0.0
    for probe in range(len(run.probes)):
        estimate.states[0] = run.probes[probe]
        evaluate(function, world, estimate, estimate.weights, whole(1), values)
        total += (values[0] - run.truth[probe]) ** 2
    return math.sqrt(total / len(run.probes))
