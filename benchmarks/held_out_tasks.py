"""Six tasks that were never run while ReplayQ's rules were made, each with a scripted controller.

Their readings are unbounded and in awkward units, their rewards range from 1e-8 to 1e9, and three
have several actuators.
"""

import math

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary


def unbounded(size):
    return Box(-np.inf, np.inf, (size,), np.float64)


class Task(gym.Env):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start(self.np_random)
        return self.look(), {}

    def step(self, action):
        reward, terminated = self.move(action, self.np_random)
        return self.look(), float(reward), bool(terminated), False, {}


class Fishery(Task):
    """Harvest a share of millions of tonnes of fish, which grow logistically. It pays euros."""

    observation_space, action_space = unbounded(1), Box(0, 0.6, (1,))
    CAPACITY = 8e6

    def start(self, rng):
        self.stock = rng.uniform(0.1, 1) * self.CAPACITY

    def look(self):
        return np.array([self.stock])

    def move(self, action, rng):
        catch = float(action[0]) * self.stock
        left = self.stock - catch
        self.stock = left + 0.4 * left * (1 - left / self.CAPACITY) * rng.lognormal(0, 0.2)
        return 900 * catch, False

    def scripted(self, observation):
        return np.float32([np.clip(1 - self.CAPACITY / 2 / observation[0], 0, 0.6)])


class Satellite(Task):
    """Three thrusters stop a tumble of hundredths of a radian a second. It costs microjoules."""

    observation_space, action_space = unbounded(3), Box(-0.02, 0.02, (3,))
    INERTIA = np.array([12.0, 20.0, 27.0])

    def start(self, rng):
        self.spin = rng.uniform(-0.03, 0.03, 3)

    def look(self):
        return self.spin.copy()

    def move(self, action, rng):
        torque = action - np.cross(self.spin, self.INERTIA * self.spin) + rng.normal(0, 1e-3, 3)
        self.spin = self.spin + 2 * torque / self.INERTIA
        return -1e-6 * (self.INERTIA @ self.spin**2), False

    def scripted(self, observation):
        return np.clip(-self.INERTIA * observation / 2, -0.02, 0.02).astype(np.float32)


class Ship(Task):
    """Two thrusters hold a ship over a point against a current, read in millimetres of a map."""

    observation_space, action_space = unbounded(4), Box(-5e4, 5e4, (2,))
    HOME = np.array([4.2e8, 6.1e9])
    PUSH = np.array([[0.8, 0.6], [-0.6, 0.8]]) / 2e5

    def start(self, rng):
        self.place, self.speed, self.current = rng.uniform(-20, 20, 2), np.zeros(2), np.zeros(2)

    def look(self):
        return np.concatenate([self.HOME + 1000 * self.place, 1000 * self.speed])

    def move(self, action, rng):
        self.current = 0.9 * self.current + rng.normal(0, 0.1, 2)
        self.speed = self.speed + self.PUSH @ action + 0.1 * (self.current - self.speed)
        self.place = self.place + self.speed
        return -500 * np.hypot(*self.place), False

    def scripted(self, observation):
        wanted = -0.2 * (observation[:2] - self.HOME) / 1000 - 0.8 * observation[2:] / 1000
        return np.clip(np.linalg.solve(self.PUSH, wanted), -5e4, 5e4).astype(np.float32)


class House(Task):
    """Switch the heaters of three rooms in a row, to hold 293 K at little cost."""

    observation_space, action_space = unbounded(4), MultiBinary(3)

    def start(self, rng):
        self.rooms, self.outside = rng.uniform(286, 296, 3), rng.uniform(270, 283)

    def look(self):
        return np.append(self.rooms, self.outside)

    def move(self, action, rng):
        between = 0.05 * np.diff(self.rooms)
        passed = np.append(between, 0) - np.append(0, between)
        self.rooms = self.rooms + passed + 0.03 * (self.outside - self.rooms) + action
        self.outside += 0.02 * (276 - self.outside) + rng.normal(0, 0.3)
        return -abs(self.rooms - 293).sum() - 0.1 * action.sum(), False

    def scripted(self, observation):
        return (observation[:3] < 293).astype(np.int8)


class Servers(Task):
    """Rent up to 15 servers for a queue with no limit, under a load that follows the day."""

    observation_space, action_space = unbounded(3), Discrete(16)

    def start(self, rng):
        self.queue, self.hour = 0.0, int(rng.integers(24))

    def look(self):
        angle = self.hour * math.tau / 24
        return np.array([self.queue, math.sin(angle), math.cos(angle)])

    def move(self, action, rng):
        arriving = rng.poisson(7000 + 5000 * self.look()[1]) * rng.lognormal(0, 0.1)
        self.queue, self.hour = max(self.queue + arriving - 1000 * action, 0), self.hour + 1
        return -0.04 * action - 5e-5 * self.queue, False

    def scripted(self, observation):
        return int(np.clip(round((observation[0] + 7000 + 5000 * observation[1]) / 1000), 0, 15))


class Beam(Task):
    """Tilt a beam with a motor to keep a ball at its middle. It ends if the ball falls off."""

    observation_space = Dict(ball=unbounded(2), tilt=unbounded(1))
    action_space = Box(-1, 1, (1,))

    def start(self, rng):
        self.place, self.speed, self.tilt = rng.uniform(-0.3, 0.3), 0.0, rng.uniform(-0.05, 0.05)

    def look(self):
        return {"ball": 1e6 * np.array([self.place, self.speed]), "tilt": np.array([self.tilt])}

    def move(self, action, rng):
        self.tilt += 0.05 * float(action[0]) + rng.normal(0, 0.002)
        self.speed -= 0.05 * 7 * math.sin(self.tilt)
        self.place += 0.05 * self.speed
        return 1e-3 * (1 - 2 * abs(self.place)), abs(self.place) > 0.5

    def scripted(self, observation):
        tilt = observation["ball"] @ [1.2e-6, 0.7e-6]
        return np.float32([np.clip(10 * (tilt - observation["tilt"][0]), -1, 1)])


TASKS = (Fishery, Satellite, Ship, House, Servers, Beam)
for task in TASKS:
    gym.register(f"{task.__name__}-v0", task, max_episode_steps=200 if task is Beam else 100)
