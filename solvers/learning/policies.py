"""Epsilon-greedy policies over the `count` values that start at `values[at]`."""

from solvers.arrays import Floats
from solvers.compiled import inlined
from solvers.learning.chance import Stream, below, uniform, whole


@inlined()
def choose(stream: Stream, values: Floats, count: int, epsilon: float) -> int:
    """Epsilon is spread over all actions, and the rest is shared among the tied best."""
    if epsilon > 0 and uniform(stream) < epsilon:
        return below(stream, count)
    best, chosen = values[0], whole(0)
    for action in range(1, count):
        chosen = action if values[action] > best else chosen
        best = max(best, values[action])
    ties = 0
    for action in range(count):
        ties += values[action] == best
    if ties > 1:
        skip = below(stream, ties)
        while skip > 0:
            chosen += 1
            skip -= values[chosen] == best
    return chosen


@inlined()
def expectation(values: Floats, guide: Floats, at: int, count: int, epsilon: float) -> float:
    """The mean of `values` under the policy that is epsilon-greedy for `guide`."""
    values, guide = values[at:], guide[at:]
    best, greedy, total = guide[0], values[0], values[0]
    for action in range(1, count):
        greedy = values[action] if guide[action] > best else greedy
        best = max(best, guide[action])
        total += values[action]
    return float(greedy if epsilon == 0 else (1 - epsilon) * greedy + epsilon * total / count)


@inlined()
def probability(guide: Floats, at: int, count: int, epsilon: float, action: int) -> float:
    """The chance that the policy takes this action."""
    ties = 0
    for other in range(at, at + count):
        if guide[other] > guide[at + action]:
            return epsilon / count
        ties += guide[other] == guide[at + action]
    return epsilon / count + (1 - epsilon) / ties
