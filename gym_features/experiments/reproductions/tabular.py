"""Exploration with tables: the deterministic FrozenLake, and the cliff."""

import functools
import itertools
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.agents.exploration import Boltzmann, EpsilonGreedy, RandomNoise
from gym_features.agents.q_learning import QLearning
from gym_features.agents.sarsa import Sarsa
from gym_features.envs.exact import optimal_values, policy_values
from gym_features.experiments.plots import draw_band, new_figure
from gym_features.experiments.reproductions import Reproduction, Row
from gym_features.experiments.reproductions.seeds import over_seeds
from gym_features.experiments.statistics import estimate

SMALL, LARGE = "FrozenLake-v1", "FrozenLake8x8-v1"
SHORTEST_PATH = {SMALL: 6, LARGE: 14}
LAKE_STEPS, LARGE_LAKE_STEPS = 50_000, 400_000
CHECKPOINTS = np.geomspace(100, LAKE_STEPS, 13).round().astype(int)
GAMMAS = (1.0, 0.9)
EXPLORATIONS = {
    "greedy": EpsilonGreedy(0),
    "ε-greedy": EpsilonGreedy(0.5),
    "decaying ε": EpsilonGreedy(1, end=0, steps=LAKE_STEPS),
    "decaying noise": RandomNoise(1, end=0, steps=LAKE_STEPS),
    "Boltzmann": Boltzmann(0.5),
}


def frozen_lake(runs: int = 100, seed: int = 0) -> Reproduction:
    """Q-learning with step size 1 on ice that does not slip, under five ways to explore."""
    values = over_seeds(_learn_lake, runs, seed)
    figure, panels = new_figure(2, 2, sharex=True, sharey="row")
    rows = []
    for column, gamma in enumerate(GAMMAS):
        exact = optimal_values(_lake(SMALL), gamma, actions=True)
        for index, name in enumerate(EXPLORATIONS):
            learnt = values[:, column, index]
            found, errors = (
                100.0 * _takes_shortest_path(SMALL, learnt),
                abs(learnt - exact).max((-2, -1)),
            )
            draw_band(panels[0, column], CHECKPOINTS, found, name)
            draw_band(panels[1, column], CHECKPOINTS, errors, name)
            label = f"gamma {gamma:g}, {name}"
            # Exact values rank paths by length only if they are discounted.
            limits = ("", "") if name == "greedy" else (100 * (gamma < 1), 0)
            rows.append(Row(f"{label}: shortest path, %", estimate(found[:, -1]), limits[0]))
            rows.append(Row(f"{label}: largest error", estimate(errors[:, -1]), limits[1]))
        panels[0, column].set_title("Undiscounted" if gamma == 1 else f"Discounted by {gamma}")
        panels[1, column].set(xlabel="Steps", xscale="log")
    found = 100.0 * _takes_shortest_path(LARGE, over_seeds(_learn_large_lake, runs, seed))
    rows.append(Row("gamma 1, greedy, 8 x 8 lake: shortest path, %", estimate(found)))
    panels[0, 0].set_ylabel("Runs sure of the shortest path, %")
    panels[1, 0].set_ylabel("Largest error of an action value")
    panels[0, 0].legend()
    return Reproduction(rows, figure)


def _learn_lake(seed: int) -> np.ndarray:
    """The action values by gamma, exploration and time."""
    tables = []
    for gamma, exploration in itertools.product(GAMMAS, EXPLORATIONS.values()):
        agent = QLearning(_lake(SMALL), 1.0, gamma, exploration=exploration, seed=seed)
        tables += [agent.learn(steps).weights.copy() for steps in np.diff(CHECKPOINTS, prepend=0)]
    return np.reshape(tables, (len(GAMMAS), len(EXPLORATIONS), -1, *tables[0].shape))


def _learn_large_lake(seed: int) -> np.ndarray:
    agent = QLearning(_lake(LARGE), 1.0, 1.0, exploration=EXPLORATIONS["greedy"], seed=seed)
    return agent.learn(LARGE_LAKE_STEPS).weights


def _takes_shortest_path(lake: str, values: np.ndarray) -> np.ndarray:
    """Whether the greedy policy reaches the goal in the fewest steps, however ties are broken."""
    table = _lake(lake).unwrapped.P
    _, targets, rewards, ends = np.array([[*row.values()] for row in table.values()])[:, :, 0].T
    greedy = values == values.max(axis=-1, keepdims=True)
    sure = np.zeros(values.shape[:-1], bool)
    for _ in range(SHORTEST_PATH[lake]):
        succeeds = np.where(ends.T, rewards.T > 0, sure[..., targets.T.astype(int)])
        sure = (succeeds | ~greedy).all(axis=-1)
    return sure[..., 0]


@functools.cache
def _lake(name: str) -> Any:
    return gym.make(name, is_slippery=False)


CLIFF_EPISODES, CLIFF_EPSILON, CLIFF_START = 500, 0.1, 36
CLIFF_AGENTS = {"SARSA": Sarsa, "Q-learning": QLearning}


def cliff(runs: int = 200, seed: int = 0) -> Reproduction:
    """Example 6.6: Q-learning learns the path along the edge, and falls off it while exploring."""
    env = _cliff()
    results = over_seeds(_learn_cliff, runs, seed)
    returns, policies = np.split(results, [CLIFF_EPISODES], axis=-1)
    # Optimal actions tie above the edge, and how soon a policy goes back down to it matters.
    best = optimal_values(env, actions=True)
    least, most = sorted(
        policy_values(env, (1 - CLIFF_EPSILON) * np.eye(4)[policy] + CLIFF_EPSILON / 4)[CLIFF_START]
        for policy in (best.argmax(axis=1), 3 - best[:, ::-1].argmax(axis=1))
    )
    references = [(f"over {most:.1f}", "15 or 17"), (f"{least:.1f} to {most:.1f}", "13")]

    figure, (curves, grid) = new_figure(1, 2)
    rows = []
    for index, (name, reference) in enumerate(zip(CLIFF_AGENTS, references, strict=True)):
        by_tens = returns[:, index].reshape(runs, -1, 10).mean(axis=-1)
        draw_band(curves, np.arange(5, CLIFF_EPISODES, 10), by_tens, name)
        late = estimate(returns[:, index, -100:].mean(axis=1))
        rows.append(Row(f"{name}: return in the last 100 episodes", late, reference[0]))
        paths = sorted((_cliff_path(policy) for policy in policies[:, index]), key=len)
        median = paths[(runs - 1) // 2]
        rows.append(Row(f"{name}: median greedy path, steps", len(median) - 1, reference[1]))
        row, column = np.divmod(median, 12)
        grid.plot(column + 0.1 * index - 0.05, row, marker=".", label=name)
    curves.set(xlabel="Episode", ylabel="Return while learning, mean of ten", ylim=(-100, 0))
    curves.legend(loc="lower right")
    grid.fill_between([0.5, 10.5], 2.5, 3.5, color="lightgrey")
    grid.text(5.5, 3, "The cliff", ha="center", va="center")
    grid.set(xlim=(-0.5, 11.5), ylim=(3.5, -0.5), xticks=[], yticks=[], aspect="equal")
    grid.set_title("The median greedy path")
    return Reproduction(rows, figure)


def _learn_cliff(seed: int) -> list[np.ndarray]:
    """For each agent, its returns followed by its greedy action in each state."""
    results = []
    for kind in CLIFF_AGENTS.values():
        exploration = EpsilonGreedy(CLIFF_EPSILON)
        agent = kind(_cliff(), 0.5, 1.0, trace_decay=0, exploration=exploration, seed=seed)
        agent.learn(episodes=CLIFF_EPISODES)
        results.append(np.append(agent.episode_returns, agent.weights.argmax(axis=1)))
    return results


def _cliff_path(policy: np.ndarray) -> list[int]:
    """The states that `policy` passes, cut off if it goes round in a circle."""
    path, ended = [CLIFF_START], False
    while not ended and len(path) <= len(policy):
        ((_, state, _, ended),) = _cliff().unwrapped.P[path[-1]][int(policy[path[-1]])]
        path.append(int(state))
    return path


@functools.cache
def _cliff() -> Any:
    return gym.make("CliffWalking-v1" if "CliffWalking-v1" in gym.registry else "CliffWalking-v0")
