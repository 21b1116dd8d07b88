"""Small models as dense arrays, and the lecture's operators on them in plain NumPy."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Dense:
    P: np.ndarray  # state, action, next state
    R: np.ndarray  # state, action
    gamma: float

    def mdp(self, sign=1):
        arrays = {"P": self.P.tolist(), "R": (sign * self.R).tolist(), "gamma": self.gamma}
        return arrays | {"layout": "state,action,next", "objective": "max" if sign > 0 else "min"}

    def backup(self, values):
        return self.R + self.gamma * self.P @ values

    def following(self, chance):
        """From pair to pair, under a policy that has a probability by state and action."""
        return np.einsum("sat,tb->satb", self.P, chance).reshape(self.R.size, -1)

    def q_of(self, actions):
        step = self.gamma * self.following(np.eye(self.R.shape[1])[actions])
        return np.linalg.solve(np.eye(len(step)) - step, self.R.ravel()).reshape(self.R.shape)

    def best_q(self):
        q = np.zeros_like(self.R)
        for _ in range(1000):
            q = self.backup(q.max(axis=1))
        return q


def random_dense(seed, states=6, actions=3):
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.full(states, 0.3), (states, actions))
    return Dense(chances, rng.normal(size=(states, actions)), float(rng.choice([0.5, 0.8, 0.95])))


def array(table):
    """`V`, `Q` or `policy` of an answer."""
    return np.array([list(x.values()) if isinstance(x, dict) else x for x in table.values()])
