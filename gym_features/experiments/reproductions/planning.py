"""Planning in mazes (Sutton and Barto, chapter 8)."""

import functools
import itertools
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gym_features.agents.dyna import DynaQ
from gym_features.agents.exploration import EpsilonGreedy
from gym_features.agents.sweeping import PrioritizedSweeping
from gym_features.experiments.plots import draw_band, new_figure
from gym_features.experiments.reproductions import Reproduction, Row
from gym_features.experiments.reproductions.seeds import over_seeds
from gym_features.experiments.statistics import estimate

BOOK: dict[str, Any] = {"gamma": 0.95, "exploration": EpsilonGreedy(0.1), "model": "last"}
EPISODES, REPORTED_EPISODES = 50, (2, 3, 10, 50)
# For each number of planning steps, the mean steps in those episodes.
REFERENCE = {0: (682, 493, 130, 17.7), 5: (149, 62, 17.1, 16.7), 50: (39.5, 17.7, 17.2, 16.7)}


def dyna_maze(runs: int = 30, seed: int = 0) -> Reproduction:
    """Figure 8.2: more planning, fewer episodes."""
    lengths = over_seeds(_episode_lengths, runs, seed)
    figure, axes = new_figure()
    rows = [Row("Steps in episode 1", estimate(lengths[:, :, 0].mean(axis=1)), 868.7)]
    for index, (steps, references) in enumerate(REFERENCE.items()):
        name = f"{steps} planning steps"
        draw_band(axes, np.arange(2, EPISODES + 1), lengths[:, index, 1:], name)
        for episode, reference in zip(REPORTED_EPISODES, references, strict=True):
            measured = estimate(lengths[:, index, episode - 1])
            rows.append(Row(f"Steps in episode {episode}, {name}", measured, reference))
    axes.set(xlabel="Episode", ylabel="Steps in the episode", title="Dyna-Q (figure 8.2)")
    axes.legend()
    return Reproduction(rows, figure)


def _episode_lengths(seed: int) -> list[np.ndarray]:
    agents = [DynaQ(_maze("Dyna"), 0.1, planning_steps=n, seed=seed, **BOOK) for n in REFERENCE]
    return [agent.learn(episodes=EPISODES).episode_lengths for agent in agents]


class Change(NamedTuple):
    """Dyna-Q against Dyna-Q+ in a maze whose wall moves."""

    maze: str
    figure: str
    steps: int
    planning_steps: int
    bonus: float
    references: tuple[int, int]

    def times(self) -> np.ndarray:
        return np.arange(0, self.steps + 1, 20)

    def rewards_so_far(self, seed: int) -> list[np.ndarray]:
        settings = {"planning_steps": self.planning_steps, "seed": seed, **BOOK}
        agents = [DynaQ(_maze(self.maze), 1.0, bonus=b, **settings) for b in (0, self.bonus)]
        arrivals = [agent.learn(self.steps).episode_lengths.cumsum() for agent in agents]
        return [np.searchsorted(each, self.times(), side="right") for each in arrivals]

    def reproduce(self, runs: int, seed: int) -> Reproduction:
        rewards = over_seeds(self.rewards_so_far, runs, seed)
        figure, axes = new_figure()
        rows = []
        for index, name in enumerate(("Dyna-Q", "Dyna-Q+")):
            draw_band(axes, self.times(), rewards[:, index], name)
            label = f"{name}: reward in {self.steps:,} steps"
            rows.append(Row(label, estimate(rewards[:, index, -1]), self.references[index]))
        change = _maze(self.maze).unwrapped.dynamics.change_step
        axes.axvline(change, color="grey", linestyle=":", label="the wall moves")
        axes.set(xlabel="Steps", ylabel="Cumulative reward")
        axes.set_title(f"{self.maze} maze (figure {self.figure})")
        axes.legend()
        return Reproduction(rows, figure)


def blocking_maze(runs: int = 200, seed: int = 0) -> Reproduction:
    """Figure 8.4: the short path closes."""
    return Change("Blocking", "8.4", 3000, 10, 1e-4, (75, 134)).reproduce(runs, seed)


def shortcut_maze(runs: int = 200, seed: int = 0) -> Reproduction:
    """Figure 8.5: a shorter path opens, and only Dyna-Q+ goes to look."""
    return Change("Shortcut", "8.5", 6000, 50, 1e-3, (290, 364)).reproduce(runs, seed)


SCALES = (1, 2, 4, 8)
SLACK = 1.2
# For each step size, the reference updates of the two agents at scale 1.
STEP_SIZES = {0.5: (7431, 988), 1.0: ("", "")}
SEARCHES: dict[str, Any] = {
    "Dyna-Q": DynaQ,
    "Prioritized sweeping": functools.partial(PrioritizedSweeping, threshold=1e-4),
}


def prioritized_sweeping(runs: int = 30, seed: int = 0) -> Reproduction:
    """Example 8.4: the updates made until the greedy path is near the shortest."""
    updates = over_seeds(_updates_to_solve, runs, seed)
    sizes = [(~_maze("Dyna", scale).unwrapped.layout.walls).sum() for scale in SCALES]
    figure, panels = new_figure(1, len(STEP_SIZES), sharey=True)
    rows = []
    for panel, (step, references) in enumerate(STEP_SIZES.items()):
        for index, name in enumerate(SEARCHES):
            counts = updates[:, panel, index]
            draw_band(panels[panel], sizes, counts, name, marker="o")
            label = f"{name}, step {step:g}"
            rows.append(
                Row(f"{label}: updates, 47 states", estimate(counts[:, 0]), references[index])
            )
            largest = f"{label}: thousands, {sizes[-1]:,} states"
            rows.append(Row(largest, estimate(counts[:, -1] / 1000)))
        panels[panel].set(xscale="log", yscale="log", xlabel="States", title=f"Step size {step:g}")
    panels[0].set_ylabel("Updates until solved")
    panels[0].legend()
    return Reproduction(rows, figure)


def _updates_to_solve(seed: int) -> np.ndarray:
    updates = []
    for step, kind, scale in itertools.product(STEP_SIZES, SEARCHES.values(), SCALES):
        agent = kind(_maze("Dyna", scale), step, planning_steps=5, seed=seed, **BOOK)
        while not _is_solved(agent, scale):
            agent.learn(episodes=1 + agent.num_episodes // 20)
        direct = agent.num_timesteps if kind is DynaQ else 0
        updates.append(direct + agent.planning_updates)
    return np.reshape(updates, (len(STEP_SIZES), len(SEARCHES), len(SCALES)))


def _is_solved(agent: Any, scale: int) -> bool:
    maze, policy = _maze("Dyna", scale).unwrapped.dynamics, agent.weights.argmax(axis=1)
    cell = maze.starts[0]
    for _ in range(_longest_allowed(scale)):
        cell = maze.moves[0, cell, policy[cell]]
    return maze.goals[cell]


@functools.cache
def _longest_allowed(scale: int) -> int:
    return int(SLACK * _maze("Dyna", scale).unwrapped.shortest_path)


@functools.cache
def _maze(name: str, scale: int = 1) -> Any:
    return gym.make(f"gym_features/{name}Maze-v0", scale=scale)
