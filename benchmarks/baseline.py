"""The service that a user would write instead: FastAPI and a pydantic row around QuantEcon."""

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from quantecon.markov import DiscreteDP
from scipy import sparse


class Transition(BaseModel):
    state: int
    action: int
    next_state: int
    probability: float
    reward: float = 0


class Mdp(BaseModel):
    gamma: float
    transitions: list[Transition]


class Problem(BaseModel):
    mdp: Mdp


class Answer(BaseModel):
    V: dict[int, float]
    Q: dict[int, dict[int, float]]
    policy: dict[int, int]


app = FastAPI()


@app.get("/readyz")
async def readiness() -> None:
    pass


@app.post("/solve")
def solve(problem: Problem) -> Answer:
    rows, gamma = problem.mdp.transitions, problem.mdp.gamma
    state = np.array([row.state for row in rows])
    action = np.array([row.action for row in rows])
    next_state = np.array([row.next_state for row in rows])
    probability = np.array([row.probability for row in rows])
    reward = np.array([row.reward for row in rows])

    actions = action.max() + 1
    keys, pair = np.unique(state * actions + action, return_inverse=True)
    pair_state, pair_action = np.divmod(keys, actions)
    P = sparse.csr_matrix((probability, (pair, next_state)), (len(keys), state.max() + 1))
    R = np.bincount(pair, probability * reward)
    solved = DiscreteDP(R, P, gamma, pair_state, pair_action).solve("mpi", epsilon=1e-6, k=10)

    Q: dict[int, dict[int, float]] = {}
    values = R + gamma * (P @ solved.v)
    for s, a, q in zip(pair_state.tolist(), pair_action.tolist(), values.tolist(), strict=True):
        Q.setdefault(s, {})[a] = q
    return Answer(
        V=dict(enumerate(solved.v.tolist())), Q=Q, policy=dict(enumerate(solved.sigma.tolist()))
    )
