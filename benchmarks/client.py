"""A pandas frame of ten million transitions: through the client, and through QuantEcon.

python -m benchmarks.client [FAMILY ...] [--scale 1]
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from quantecon.markov import DiscreteDP
from scipy import sparse

from benchmarks import workloads
from tests.servers import ROOT, running_server

sys.path.append(str(ROOT / "client"))
from mdp_client import Client

TOLERANCE = 1e-6
REPEATS = 3
# The families of about ten million transitions, with QuantEcon's fastest method on each.
PEER_METHODS = {
    "random": {"method": "mpi", "k": 5},
    "savings": {"method": "mpi", "k": 100},
    "inventory": {"method": "pi"},
}


def by_groupby(frame, gamma):
    """The conversion as a pandas user writes it."""
    pair = frame.groupby(["state", "action"]).ngroup().to_numpy()
    state, action = np.empty((2, pair.max() + 1), np.int64)
    state[pair], action[pair] = frame["state"], frame["action"]
    return _peer_model(frame, gamma, pair, state, action)


def by_arithmetic(frame, gamma):
    """A tuned conversion, which relies on the labels being small integers."""
    actions = frame["action"].max() + 1
    key = frame["state"].to_numpy() * actions + frame["action"].to_numpy()
    present = np.bincount(key) > 0
    pair = key if present.all() else (np.cumsum(present) - 1)[key]
    return _peer_model(frame, gamma, pair, *np.divmod(np.flatnonzero(present), actions))


def _peer_model(frame, gamma, pair, state, action):
    probability = frame["probability"].to_numpy()
    shape = (len(state), state.max() + 1)
    Q = sparse.csr_matrix((probability, (pair, frame["next_state"].to_numpy())), shape)
    R = np.bincount(pair, probability * frame["reward"].to_numpy())
    return DiscreteDP(R, Q, gamma, state, action)


def fastest(work):
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        values = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), values


def measure(client, family, scale):
    columns = getattr(workloads, family)(scale)
    gamma = float(columns.pop("gamma"))
    # A frame read from a file has 64-bit integers.
    frame = pd.DataFrame(columns).astype(dict.fromkeys(["state", "action", "next_state"], "int64"))
    options = PEER_METHODS[family] | {"epsilon": 2 * TOLERANCE, "max_iter": 10**6}
    ours, values = fastest(lambda: client.solve(frame, gamma=gamma, tolerance=TOLERANCE).V)
    usual, _ = fastest(lambda: by_groupby(frame, gamma).solve(**options).v)
    tuned, peer_values = fastest(lambda: by_arithmetic(frame, gamma).solve(**options).v)
    assert np.abs(values - peer_values).max() <= 2 * TOLERANCE, "the answers differ"
    cells = [f"{len(frame):,}", *(f"{seconds:.3f}" for seconds in (ours, usual, tuned))]
    return [family, *cells, f"{usual / ours:.2f}x", f"{tuned / ours:.2f}x", "1x"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(PEER_METHODS))
    parser.add_argument("--scale", type=float, default=1.0)
    arguments = parser.parse_args()
    print(
        "| family | transitions | client (s) | QuantEcon, groupby (s) | QuantEcon, tuned (s) "
        "| ratio to groupby | ratio to tuned | target |\n" + "|---" * 8 + "|"
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        running_server(Path(folder)) as server,
        Client(server.url) as client,
    ):
        for family in arguments.families:
            print(f"| {' | '.join(measure(client, family, arguments.scale))} |", flush=True)


if __name__ == "__main__":
    main()
