"""Redraws the lectures' figures through the client.

With a service running: python examples/lecture_figures.py [FOLDER] [--url URL] [--runs N]
"""

import argparse
from pathlib import Path

from mdp_client import Client, Job

CLIFF = {"example": "cliff-walking"}
MOUNTAIN_CAR = {"example": "mountain-car"}


def exact_figures(client: Client, folder: Path) -> None:
    client.plot(
        {"example": "gambler"},
        "value-iteration",
        sweep="in-place",
        plot="sweeps",
        to=folder / "gambler.png",
    )
    client.plot(
        {"example": "small-gridworld"},
        "policy-evaluation",
        policy="uniform",
        sweep="synchronous",
        plot="sweeps",
        to=folder / "gridworld-sweeps.png",
    )
    client.plot({"example": "windy-gridworld"}, to=folder / "windy-gridworld-policy.png")


def learning_figures(client: Client, folder: Path, runs: int) -> None:
    def learned(model: dict[str, str], algorithm: str, **settings: object) -> Job:
        job = client.submit(model, algorithm, seed=1, **settings)
        job.wait()
        return job

    windy = learned({"example": "windy-gridworld"}, "sarsa", steps=8000, alpha=0.5, epsilon=0.1)
    windy.plot(folder / "windy-gridworld.png", plot="episodes")

    walkers = [
        learned(CLIFF, name, episodes=500, runs=5 * runs, alpha=0.5, epsilon=0.1)
        for name in ("sarsa", "q-learning")
    ]
    client.compare(walkers, folder / "cliff.png")

    alphas = [step / 10 for step in range(1, 11)]
    over_alpha = [
        learned(CLIFF, name, episodes=100, runs=5 * runs, epsilon=0.1, vary={"alpha": alphas})
        for name in ("sarsa", "q-learning", "expected-sarsa")
    ]
    client.compare(over_alpha, folder / "cliff-over-alpha.png")

    tiles = {"function": {"type": "tiles"}, "epsilon": 0, "runs": runs}
    car = learned(MOUNTAIN_CAR, "sarsa", episodes=500, alpha=0.5, **tiles)
    car.plot(folder / "mountain-car.png")

    settings = {"n_steps": [1, 2, 4, 8], "alpha": [0.2, 0.3, 0.4, 0.5, 0.6, 0.8]}
    over_n = learned(MOUNTAIN_CAR, "sarsa", episodes=50, vary=settings, **tiles)
    over_n.plot(folder / "mountain-car-over-n.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("figures"))
    parser.add_argument("--url", help="the service; by default MDP_URL or localhost:8000")
    parser.add_argument("--runs", type=int, default=100, help="the cliff gets five times as many")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    with Client(arguments.url) as client:
        exact_figures(client, arguments.folder)
        learning_figures(client, arguments.folder, arguments.runs)
    print(*sorted(arguments.folder.glob("*.png")), sep="\n")


if __name__ == "__main__":
    main()
