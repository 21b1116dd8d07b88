"""Other libraries' learners. Each gives its steps a second, and a mean return to compare.

They come with the `bench-learning` extra, and are imported only when asked for.
"""

import time

import gymnasium
import numpy as np

ALPHA, EPSILON = 0.5, 0.1
# In our words; `_baselines_dqn` says the same in those of Stable-Baselines3.
DQN = {
    "steps": 25_000,
    "alpha": 0.001,
    "epsilon": {"start": 1, "end": 0.05, "fraction": 0.2},
    "target_update": 200,
    "replay": {"capacity": 100_000, "batch_size": 64, "warm_up": 1000},
    "function": {"type": "network", "hidden": [64, 64]},
}


def _cliff():
    env = gymnasium.make("CliffWalking-v1").unwrapped
    outcomes = np.array([[env.P[state][action][0] for action in range(4)] for state in range(48)])
    _, after, reward, ended = outcomes.transpose(2, 0, 1)
    return env.start_state_index, after.astype(np.int32), reward, ended.astype(bool)


def jax_scan(tries, steps=10_000):
    """Q-learning, vectorised over runs, at the best of a few numbers of them."""
    import jax
    import jax.numpy as jnp

    start, *tables = _cliff()
    after, reward, ended = map(jnp.asarray, tables)

    def step(carry, chance):
        q, state = carry
        allowed = (q[state] == q[state].max()) | (chance[0] < EPSILON)
        action = jnp.argmax(jnp.cumsum(allowed) > chance[1] * allowed.sum())
        there, paid, over = after[state, action], reward[state, action], ended[state, action]
        error = paid + jnp.where(over, 0, q[there].max()) - q[state, action]
        return (q.at[state, action].add(ALPHA * error), jnp.where(over, start, there)), (paid, over)

    def run(key):
        first = jnp.zeros((48, 4)), jnp.int32(start)
        _, (paid, over) = jax.lax.scan(step, first, jax.random.uniform(key, (steps, 2)))
        return paid[steps // 2 :].sum(), over[steps // 2 :].sum()

    def measure(runs):
        keys = jax.random.split(jax.random.key(0), runs)
        compiled = jax.jit(jax.vmap(run)).lower(keys).compile()
        for _ in range(tries):
            started = time.perf_counter()
            paid, episodes = jax.block_until_ready(compiled(keys))
            yield runs * steps / (time.perf_counter() - started), float(paid.sum() / episodes.sum())

    return max(each for runs in (100, 500, 2000) for each in measure(runs))


def mushroom(steps=30_000):
    from mushroom_rl.algorithms.value import QLearning
    from mushroom_rl.core import Core
    from mushroom_rl.environments import FiniteMDP
    from mushroom_rl.policy import EpsGreedy
    from mushroom_rl.utils.parameters import Parameter

    start, after, reward, ended = _cliff()
    chance = np.eye(48)[after]
    chance[after[ended]] = 0  # its mark of a terminal state
    mdp = FiniteMDP(chance, chance * reward[..., None], np.eye(48)[start], gamma=1.0)
    agent = QLearning(mdp.info, EpsGreedy(Parameter(EPSILON)), Parameter(ALPHA))
    seen = []
    core = Core(agent, mdp, callback_step=seen.extend)
    started = time.perf_counter()
    core.learn(n_steps=steps, n_steps_per_fit=1, quiet=True)
    seconds, late = time.perf_counter() - started, seen[steps // 2 :]
    return steps / seconds, sum(step[2] for step in late) / sum(step[4] for step in late)


def stable_baselines3(steps):
    import torch
    from stable_baselines3 import DQN as Agent

    torch.set_num_threads(1)  # more threads only slow so small a network
    return _baselines_dqn(Agent, steps)


def sbx(steps):
    from sbx import DQN as Agent

    return _baselines_dqn(Agent, steps)


def _baselines_dqn(Agent, steps):
    """The speed is that after warm-up and compilation; the return, that of the best 20 episodes
    in a row."""
    replay, epsilon = DQN["replay"], DQN["epsilon"]
    agent = Agent(
        "MlpPolicy",
        "CartPole-v1",
        learning_rate=DQN["alpha"],
        buffer_size=replay["capacity"],
        batch_size=replay["batch_size"],
        learning_starts=replay["warm_up"],
        train_freq=1,
        gradient_steps=1,
        target_update_interval=DQN["target_update"],
        exploration_fraction=epsilon["fraction"],
        exploration_initial_eps=epsilon["start"],
        exploration_final_eps=epsilon["end"],
        policy_kwargs={"net_arch": DQN["function"]["hidden"]},
        seed=1,
    )
    times = []
    agent.learn(steps, callback=lambda *_: times.append(time.perf_counter()) or True)
    timed = times[replay["warm_up"] + 200 :]
    returns = agent.get_env().envs[0].get_episode_rewards()
    return (len(timed) - 1) / (timed[-1] - timed[0]), best_stretch(returns)


def best_stretch(returns, episodes=20):
    return float(np.convolve(returns, np.ones(episodes) / episodes, "valid").max())
