"""Planning in mazes (Sutton and Barto, chapter 8)."""

import functools
from typing import Any

import numpy as np

from gym_features.agents.dyna import DynaQ
from gym_features.agents.exploration import EpsilonGreedy
from gym_features.agents.sweeping import PrioritizedSweeping
from gym_features.experiments.reproductions.reproduction import Curves, Reproduction, each, task

BOOK: dict[str, Any] = {"gamma": 0.95, "exploration": EpsilonGreedy(0.1), "model": "last"}


def dyna_maze(seeds: range) -> Reproduction:
    """Figure 8.2: more planning, fewer episodes. The first, a random walk for all, is left out."""

    def lengths(steps: int, seed: int) -> np.ndarray:
        agent = DynaQ(task("DynaMaze-v0"), 0.1, planning_steps=steps, seed=seed, **BOOK)
        return agent.learn(episodes=50).episode_lengths[1:]

    references = {0: (682, 493, 130, 17.7), 5: (149, 62, 17.1, 16.7), 50: (39.5, 17.7, 17.2, 16.7)}
    arms = {f"{steps} planning steps": steps for steps in references}
    return Reproduction().plot(
        Curves(np.arange(2, 51), each(lengths, arms, seeds)),
        read={f"episode {episode}": episode for episode in (2, 3, 10, 50)},
        references=dict(zip(arms, references.values(), strict=True)),
        xlabel="Episode",
        ylabel="Steps",
        title="Dyna-Q (figure 8.2)",
    )


def blocking_maze(seeds: range) -> Reproduction:
    """Figure 8.4: the short path closes."""
    return _changing("Blocking", seeds, steps=3000, planning=10, bonus=1e-4, rewards=(75, 134))


def shortcut_maze(seeds: range) -> Reproduction:
    """Figure 8.5: a shorter path opens, and only Dyna-Q+ goes to look."""
    return _changing("Shortcut", seeds, steps=6000, planning=50, bonus=1e-3, rewards=(290, 364))


def _changing(
    name: str, seeds: range, steps: int, planning: int, bonus: float, rewards: tuple[int, int]
) -> Reproduction:
    maze, times = f"{name}Maze-v0", np.arange(0, steps + 1, 20)

    def rewards_so_far(bonus: float, seed: int) -> np.ndarray:
        agent = DynaQ(task(maze), 1.0, bonus=bonus, planning_steps=planning, seed=seed, **BOOK)
        return np.searchsorted(agent.learn(steps).episode_lengths.cumsum(), times, side="right")

    result = Reproduction()
    change = task(maze).unwrapped.dynamics.change_step
    result.panels[0, 0].axvline(change, color="grey", linestyle=":", label="the wall moves")
    return result.plot(
        Curves(times, each(rewards_so_far, {"Dyna-Q": 0, "Dyna-Q+": bonus}, seeds)),
        read={f"reward in {steps:,} steps": steps},
        references={"Dyna-Q": rewards[:1], "Dyna-Q+": rewards[1:]},
        xlabel="Steps",
        ylabel="Cumulative reward",
        title=f"{name} maze",
    )


SCALES, SLACK = (1, 2, 4, 8), 1.2
SEARCHES = {"Dyna-Q": DynaQ, "Sweeping": functools.partial(PrioritizedSweeping, threshold=1e-4)}


def prioritized_sweeping(seeds: range) -> Reproduction:
    """Example 8.4: the updates made until the greedy path is near the shortest."""
    sizes = [47 * scale**2 for scale in SCALES]
    result = Reproduction(1, 2, sharey=True, subplot_kw={"xscale": "log", "yscale": "log"})
    for step, references in ((0.5, {"Dyna-Q": [7431], "Sweeping": [988]}), (1.0, {})):
        result.plot(
            Curves(sizes, each(functools.partial(_updates, step), SEARCHES, seeds)),
            read={f"step {step:g}, {size:,} states": size for size in (sizes[0], sizes[-1])},
            references=references,
            xlabel="States",
            ylabel="Updates until solved",
            title=f"Step size {step:g}",
        )
    return result


def _updates(step: float, kind: Any, seed: int) -> list[int]:
    counts = []
    for scale in SCALES:
        env = task("DynaMaze-v0", scale=scale)
        maze, allowed = env.unwrapped.dynamics, int(SLACK * env.unwrapped.shortest_path)
        agent, cell = kind(env, step, planning_steps=5, seed=seed, **BOOK), maze.starts[0]
        while not maze.goals[cell]:
            policy = agent.learn(episodes=1 + agent.num_episodes // 20).weights.argmax(axis=1)
            cell = maze.starts[0]
            for _ in range(allowed):
                cell = maze.moves[0, cell, policy[cell]]
        counts.append(agent.planning_updates + (agent.num_timesteps if kind is DynaQ else 0))
    return counts
