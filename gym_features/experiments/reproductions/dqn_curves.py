"""An agent's greedy return while it learns, against steps and against CPU time."""

import time
from typing import Any

import gymnasium as gym
import numpy as np


def greedy_return(agent: Any, env_id: str, episodes: int = 20, seed: int = 10_000) -> float:
    """The mean of episodes played side by side, which costs one `predict` for all of them."""
    envs = gym.make_vec(env_id, episodes)
    coder = getattr(agent, "coder", None)
    observations, _ = envs.reset(seed=seed)
    returns, running = np.zeros(episodes), np.ones(episodes, bool)
    while running.any():
        inputs = observations if coder is None else coder.encode(observations)
        actions, _ = agent.predict(inputs, deterministic=True)
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        returns += rewards * running
        running &= ~(terminated | truncated)
    return float(returns.mean())


def greedy_curve(agent: Any, env_id: str, steps: int, interval: int, **options: Any) -> np.ndarray:
    """Train an SB3 model or a TD agent. Every `interval` steps gives a row: the steps, the CPU
    seconds spent on learning alone, and the greedy return. `options` go to `learn`.
    """
    rows = []
    clock_zero = time.process_time()

    def judge(*_: Any) -> bool:
        nonlocal clock_zero
        if agent.num_timesteps % interval or agent.num_timesteps > steps:
            return True
        seconds = time.process_time() - clock_zero
        rows.append((agent.num_timesteps, seconds, greedy_return(agent, env_id)))
        clock_zero = time.process_time() - seconds
        return True

    agent.learn(steps, callback=judge, **options)
    return np.array(rows)


def first_reaching(curve: np.ndarray, threshold: float) -> np.ndarray:
    """The steps and seconds at which a curve first reached `threshold`, or else infinity."""
    reached = curve[curve[:, 2] >= threshold]
    return reached[0, :2] if len(reached) else np.full(2, np.inf)
