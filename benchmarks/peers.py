"""QuantEcon and mdpsolver at each of their methods, and an accuracy check that shares no code."""

import multiprocessing
import signal
import time
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

ACCURACY = 1e-6
NO_LIMIT = 10**9


class Matrices:
    """A table whose states are 0, 1, 2... as one sparse row for each state-action pair."""

    def __init__(self, table):
        self.gamma, actions = float(table["gamma"]), int(table["action"].max()) + 1
        key = table["state"].astype(np.int64) * actions + table["action"]
        keys, pair = np.unique(key, return_inverse=True)
        self.state, self.action = np.divmod(keys, actions)
        self.size = int(self.state[-1]) + 1
        self.first = self.state.searchsorted(np.arange(self.size))
        entries = table["probability"], (pair.astype(np.int32), table["next_state"])
        self.transitions = sparse.csr_matrix(entries, (len(keys), self.size))
        self.reward = np.bincount(pair, table["probability"] * table["reward"])

    def residual(self, values):
        q = self.reward + self.gamma * (self.transitions @ values)
        return np.maximum.reduceat(q, self.first) - values

    def error(self, values):
        """A bound on the error of `values`, from their Bellman residual."""
        return np.abs(self.residual(values)).max() / (1 - self.gamma)

    def error_but_for_a_constant(self, values):
        return np.ptp(self.residual(values)) / 2 / (1 - self.gamma)


@dataclass(frozen=True)
class Timing:
    seconds: float
    method: str | None = None  # None: no method finished within `seconds`


def quantecon_model(matrices, dense=False):
    transitions = matrices.transitions.toarray() if dense else matrices.transitions
    return DiscreteDP(matrices.reward, transitions, matrices.gamma, matrices.state, matrices.action)


def quantecon_methods(matrices):
    """Its value iterations, and its other methods."""
    models = {"QE": quantecon_model(matrices)}
    if matrices.transitions.nnz > np.prod(matrices.transitions.shape) / 3:
        models["QE dense"] = quantecon_model(matrices, dense=True)

    def solve(model, method, **settings):
        started = time.perf_counter()
        values = model.solve(method, epsilon=2 * ACCURACY, max_iter=NO_LIMIT, **settings).v
        return time.perf_counter() - started, values

    sweeping, others = {}, {}
    for name, model in models.items():
        model.solve("mpi", k=1, max_iter=2)  # compiles
        sweeping[f"{name} vi"] = partial(solve, model, "vi")
        others |= {
            f"{name} mpi k={k}": partial(solve, model, "mpi", k=k) for k in (20, 5, 100, 300)
        }
        others[f"{name} pi"] = partial(solve, model, "pi")
    return sweeping, others


def mdpsolver_methods(matrices):
    import mdpsolver  # only in the `bench` extra, which the tests do without

    def by_state(items):
        return [items[a:b] for a, b in pairwise([*matrices.first.tolist(), len(items)])]

    def by_pair(column):
        flat = column.tolist()
        return by_state([flat[a:b] for a, b in pairwise(matrices.transitions.indptr.tolist())])

    model = mdpsolver.model()
    model.mdp(
        discount=matrices.gamma,
        rewards=by_state(matrices.reward.tolist()),
        tranMatProbs=by_pair(matrices.transitions.data),
        tranMatColumns=by_pair(matrices.transitions.indices),
    )

    def solve(**settings):
        model.solve(tolerance=ACCURACY, makeFinalCheck=False, **settings)
        return model.getRuntime() / 1000, np.array(model.getValueVector())

    updates, sweeps = ("standard", "gs"), (100, 10)
    return (
        {f"mdpsolver vi {u}": partial(solve, algorithm="vi", update=u) for u in updates},
        {f"mdpsolver mpi k={k}": partial(solve, algorithm="mpi", parIterLim=k) for k in sweeps},
    )


def fastest(methods, matrices, best):
    """`best`, or the method that beats it. Each is stopped once it has clearly lost."""
    for name, solve in methods.items():
        # mdpsolver would start a second solve from its first answer.
        repeats = 3 if name.startswith("QE") else 1
        seconds = _time_in_child(solve, matrices, 1.2 * best.seconds + 0.05, repeats)
        if seconds < best.seconds:
            best = Timing(seconds, name)
    return best


def _time_in_child(solve, matrices, limit, repeats):
    """A child process can be stopped in the middle of a call into C."""
    context = multiprocessing.get_context("fork")
    least = context.Value("d", np.inf, lock=False)

    def measure():
        for _ in range(repeats):
            signal.setitimer(signal.ITIMER_REAL, limit)
            seconds, values = solve()
            signal.setitimer(signal.ITIMER_REAL, 0)
            if matrices.error_but_for_a_constant(values) <= ACCURACY:
                least.value = min(least.value, seconds)
            if seconds > 0.5:
                break

    child = context.Process(target=measure)
    child.start()
    child.join()
    return least.value
