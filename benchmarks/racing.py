"""The rules of race.py, which ours and the peers share."""

import math
import time

import gymnasium as gym
import numpy as np

THRESHOLDS = {"CartPole-v1": 475, "Acrobot-v1": -100, "MountainCar-v0": -110, "Pendulum-v1": -200}
EPISODES = 20


class Referee:
    """Keeps the clock of one run, and stops it while the policy is judged."""

    def __init__(self, task):
        self.task, self.result = task, (math.inf, math.inf)
        self._next_look, self._zero = 0, time.process_time()

    def goes_on(self, steps, mean_return):
        """Calls `mean_return()` whenever the steps have grown by a tenth. False once it is met."""
        if steps < self._next_look:
            return True
        seconds = time.process_time() - self._zero
        if mean_return() >= THRESHOLDS[self.task]:
            self.result = steps, seconds
            return False
        self._next_look, self._zero = max(1.1 * steps, steps + 250), time.process_time() - seconds
        return True


def played(policy, env):
    """The mean return of a function of the observation."""
    total = 0.0
    for episode in range(EPISODES):
        (observation, _), ended = env.reset(seed=10_000 + episode), False
        while not ended:
            observation, reward, *ends, _ = env.step(policy(observation))
            total, ended = total + reward, any(ends)
    return total / EPISODES


def played_together(policy, task):
    """The same for a function of a batch of observations."""
    envs = gym.make_vec(task, EPISODES, "sync")
    observations, _ = envs.reset(seed=10_000)
    returns, running = np.zeros(EPISODES), np.ones(EPISODES, bool)
    while running.any():
        observations, rewards, terminated, truncated, _ = envs.step(policy(observations))
        returns += rewards * running
        running &= ~(terminated | truncated)
    return returns.mean()
