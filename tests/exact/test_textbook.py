"""The published figures of the classic examples, and the textbook's algorithms sweep for sweep."""

import gymnasium
import numpy as np
import pytest

from tests.brute_force import random_tiny
from tests.exact.models import OPTIMISERS, mdp

GRIDWORLD = {"example": "small-gridworld"}
# The top two rows; the grid looks the same upside down.
RANDOM_POLICY_TABLES = {
    1: [0, -1, -1, -1, -1, -1, -1, -1],
    2: [0, -1.75, -2, -2, -1.75, -2, -2, -2],
    3: [0, -2.4, -2.9, -3.0, -2.4, -2.9, -3.0, -2.9],
    10: [0, -6.1, -8.4, -9.0, -6.1, -7.7, -8.4, -8.4],
}
RANDOM_POLICY_VALUES = [0, -14, -20, -22, -14, -18, -20, -20]
STEPS_TO_A_CORNER = [0, 1, 2, 3, 1, 2, 3, 2]
GAMBLER_VALUES = {
    "1": 0.002065624777,
    "25": 0.16,
    "50": 0.4,
    "51": 0.403098437165,
    "75": 0.64,
    "99": 0.964332967227,
}


def whole_grid(top):
    return top + top[::-1]


@pytest.mark.parametrize(("sweeps", "table"), RANDOM_POLICY_TABLES.items())
def test_the_random_policy_after_some_sweeps(solve, sweeps, table):
    options = {"policy": "uniform", "sweep": "synchronous", "max_iterations": sweeps}
    answer = solve("policy-evaluation", GRIDWORLD, **options)
    assert list(answer["V"].values()) == pytest.approx(whole_grid(table), abs=0.05)
    assert (answer["converged"], answer["iterations"]) == (False, sweeps)
    error = np.abs(np.subtract(list(answer["V"].values()), whole_grid(RANDOM_POLICY_VALUES))).max()
    assert error <= answer["error_bound"] <= error + 0.01


@pytest.mark.parametrize("options", [{}, {"sweep": "synchronous"}, {"sweep": "in-place"}])
def test_the_random_policy_in_the_limit(solve, options):
    include = ["V", "optimal_actions"]
    answer = solve("policy-evaluation", GRIDWORLD, policy="uniform", include=include, **options)
    assert list(answer["V"].values()) == pytest.approx(whole_grid(RANDOM_POLICY_VALUES), abs=1e-6)
    assert set(answer["optimal_actions"]["3"]) == {"down", "left"}
    assert set(answer["optimal_actions"]["5"]) == {"up", "left"}


def test_the_greedy_policy_is_optimal_from_the_third_sweep(solve):
    options = {"sweep": "synchronous", "max_iterations": 10, "include": ["trace"]}
    trace = solve("policy-evaluation", GRIDWORLD, policy="uniform", **options)["trace"]
    assert [step["iteration"] for step in trace] == list(range(1, 11))
    assert list(trace[1]["V"].values()) == whole_grid(RANDOM_POLICY_TABLES[2])
    for step in trace[2:]:
        earned = solve("policy-evaluation", GRIDWORLD, policy=step["policy"])["V"]
        assert [-value for value in earned.values()] == whole_grid(STEPS_TO_A_CORNER)


@pytest.mark.parametrize("sweep", ["synchronous", "in-place"])
@pytest.mark.parametrize("seed", range(10))
def test_value_iteration_matches_the_pseudocode(solve, sweep, seed):
    tiny = random_tiny(seed, gamma=0.9)
    answer = solve(
        "value-iteration", tiny.mdp(), sweep=sweep, max_iterations=6, include=["V", "trace"]
    )
    values = dict.fromkeys(answer["V"], 0.0)
    for step in answer["trace"]:
        before = dict(values)
        source = values if sweep == "in-place" else before
        for state in (state for state in values if state in tiny.pairs):
            values[state] = max(
                sum(float(p) * (float(r) + 0.9 * source[t]) for t, p, r in outcomes)
                for outcomes in tiny.pairs[state].values()
            )
        assert step["V"] == pytest.approx(values, rel=1e-9, abs=1e-20)
        change = max(abs(values[state] - before[state]) for state in values)
        assert step["change"] == pytest.approx(change, rel=1e-6, abs=1e-20)
    assert answer["V"] == answer["trace"][-1]["V"]


@pytest.mark.parametrize(
    ("method", "options"),
    [*((method, {}) for method in OPTIMISERS), ("value-iteration", {"sweep": "in-place"})],
)
class TestGambler:
    def test_values_and_ties(self, solve, method, options):
        answer = solve(method, {"example": "gambler"}, include=["V", "optimal_actions"], **options)
        assert {s: answer["V"][s] for s in GAMBLER_VALUES} == pytest.approx(
            GAMBLER_VALUES, abs=1e-6
        )
        assert answer["optimal_actions"]["51"] == [1, 49]
        assert answer["optimal_actions"]["64"] == [11, 14, 36]

    @pytest.mark.parametrize("heads", [0.01, 0.4, 0.5, 0.9])
    def test_a_stake_of_nothing_is_never_picked(self, solve, method, options, heads):
        rows = [
            (capital, stake, "end" if after in (0, 32) else after, chance, int(after == 32))
            for capital in range(1, 32)
            for stake in range(min(capital, 32 - capital) + 1)
            for after, chance in ((capital + stake, heads), (capital - stake, 1 - heads))
        ]
        answer = solve(method, mdp(*rows), **options)
        assert 0 not in answer["policy"].values()
        earned = solve("policy-evaluation", mdp(*rows), policy=answer["policy"])
        assert earned["V"] == pytest.approx(answer["V"], abs=2e-6)


@pytest.mark.parametrize("options", [{}, {"sweep": "in-place", "theta": 1e-4}])
def test_jack_improves_four_times_from_moving_nothing(solve, options):
    options |= {"initial_policy": dict.fromkeys(range(441), 0), "include": ["V", "policy", "trace"]}
    answer = solve("policy-iteration", {"example": "jacks-car-rental"}, **options)
    policies = [step["policy"] for step in answer["trace"]]
    assert set(policies[0].values()) == {0} and policies[-1] == answer["policy"]
    assert len(policies) == answer["iterations"] == 5
    values = [answer["V"][str(21 * cars + cars)] for cars in (0, 10, 20)]
    assert values == pytest.approx([421.414063, 574.948324, 636.989607], abs=2e-6)


@pytest.mark.parametrize("method", OPTIMISERS)
class TestPublishedValues:
    def test_chain_walk(self, solve, method):
        short = solve(method, {"example": "chain-walk", "params": {"states": 4}})
        assert list(short["V"].values()) == pytest.approx([8.1, 9.1, 9.1, 8.1], abs=1e-6)
        params = {"states": 20, "rewards": [1] + [0] * 18 + [1]}
        long = list(solve(method, {"example": "chain-walk", "params": params})["V"].values())
        assert [long[0], long[9]] == pytest.approx([9.022624, 2.882027], abs=2e-6)

    @pytest.mark.parametrize(
        ("example", "value"), [("windy-gridworld", -15), ("cliff-walking", -13)]
    )
    def test_shortest_paths(self, solve, method, example, value):
        assert solve(method, {"example": example})["start_value"] == pytest.approx(value, abs=1e-6)

    def test_three_state_chain(self, solve, method):
        values = solve(method, {"example": "three-state-chain"})["V"]
        assert [values[s] for s in ("s1", "s0", "s2")] == pytest.approx([1, 0.9, 1], abs=1e-6)

    def test_the_policy_on_frozen_lake_really_reaches_the_goal(self, solve, method):
        table = gymnasium.make("FrozenLake8x8-v1").unwrapped.P
        lake = {"gymnasium": table, "gamma": 1, "start": 0}
        answer = solve(method, lake)
        earned = solve("policy-evaluation", lake, policy=answer["policy"])
        assert [answer["start_value"], earned["start_value"]] == pytest.approx([1, 1], abs=1e-6)
