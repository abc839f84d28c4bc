"""Semi-gradient SARSA with tile coding on Mountain Car (Sutton and Barto, example 10.1)."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from gym_features.agents.exploration import EpsilonGreedy
from gym_features.agents.sarsa import Sarsa
from gym_features.experiments.plots import draw_band, new_figure
from gym_features.experiments.reproductions import Reproduction, Row
from gym_features.experiments.reproductions.seeds import over_seeds
from gym_features.experiments.statistics import estimate
from gym_features.jit import records
from gym_features.wrappers.coding import TileCoding

EPISODES = 500
STRETCHES = {"1": slice(0, 1), "91-100": slice(90, 100), "451-500": slice(450, 500)}
# For each step size, the mean steps in those stretches of episodes.
REFERENCE = {0.1: (3409, 209, 136), 0.2: (2339, 170, 127), 0.5: (1683, 141, 117)}
FIRST_STEPS, LATER_EPISODES = 428, (12, 104, 1000, 9000)
POSITIONS, VELOCITIES = np.meshgrid(np.linspace(-1.2, 0.5, 40), np.linspace(-0.07, 0.07, 40))


def learning_curves(runs: int = 100, seed: int = 0) -> Reproduction:
    """Figure 10.2: steps in each episode, for three step sizes."""
    lengths = over_seeds(_episode_lengths, runs, seed)
    figure, axes = new_figure()
    rows = []
    for index, (step, references) in enumerate(REFERENCE.items()):
        draw_band(axes, np.arange(1, EPISODES + 1), lengths[:, index], f"step {step} / 8")
        for (name, stretch), reference in zip(STRETCHES.items(), references, strict=True):
            measured = estimate(lengths[:, index, stretch].mean(axis=1))
            rows.append(Row(f"Steps, step size {step}, episode {name}", measured, reference))
    axes.set(yscale="log", ylim=(100, 1000), title="Mountain Car (figure 10.2)")
    axes.set(xlabel="Episode", ylabel="Steps in the episode")
    axes.legend()
    return Reproduction(rows, figure)


def cost_to_go(runs: int = 10, seed: int = 0) -> Reproduction:
    """Figure 10.1: -max Q over the states, at five moments of the first run."""
    results = over_seeds(_learn_costs, runs, seed)
    costs = results["surfaces"]
    moments = [f"step {FIRST_STEPS}", *(f"episode {count:,}" for count in LATER_EPISODES)]
    highest = costs.max(axis=(2, 3))
    figure = Figure(figsize=(12, 7.5), layout="constrained")
    for index, moment in enumerate(moments):
        axes: Any = figure.add_subplot(2, 3, index + 1, projection="3d")
        axes.plot_surface(POSITIONS, VELOCITIES, costs[0, index], cmap="viridis")
        axes.set(xlabel="Position", ylabel="Velocity", yticks=(-0.07, 0, 0.07))
        axes.set(xticks=(-1.2, -0.5, 0.5), title=f"Cost to go at {moment}")
        axes.set_box_aspect(None, zoom=0.9)
        axes.view_init(40, -60)
    axes = figure.add_subplot(2, 3, 6)
    draw_band(axes, moments, highest, marker="o")
    axes.set(title="Highest cost to go, over all runs", ylim=(0, None))
    axes.tick_params("x", rotation=30)
    rows = [
        Row(f"Highest cost to go at {moment}", estimate(highest[:, index]))
        for index, moment in enumerate(moments)
    ]
    taken = f"{results['taken'].mean():.4g} steps taken"
    rows.append(Row("Cost to go from a start, at the end", estimate(results["foreseen"]), taken))
    return Reproduction(rows, figure)


def _episode_lengths(seed: int) -> list[np.ndarray]:
    return [_agent(step, seed).learn(episodes=EPISODES).episode_lengths for step in REFERENCE]


def _learn_costs(seed: int) -> np.void:
    """The surfaces; and at the end, the steps that the agent foresees and those that it takes."""
    agent = _agent(0.3, seed)
    codes = agent.coder.encode(np.column_stack([POSITIONS.ravel(), VELOCITIES.ravel()]))
    values = [agent.learn(FIRST_STEPS).q_values(codes)]
    values += [agent.learn(episodes=n).q_values(codes) for n in np.diff([0, *LATER_EPISODES])]
    surfaces = -np.max(values, axis=-1).reshape(-1, *POSITIONS.shape)
    starts = agent.coder.encode([(position, 0) for position in np.linspace(-0.6, -0.4, 50)])
    foreseen = -agent.q_values(starts).max(axis=1).mean()
    result = records(1, surfaces=(float, surfaces.shape), foreseen=float, taken=float)
    result[0] = surfaces, foreseen, agent.episode_lengths[-100:].mean()
    return result[0]


def _agent(learning_rate: float, seed: int) -> Sarsa:
    """Greedy: values of zero are optimistic, which is exploration enough."""
    greedy = EpsilonGreedy(0)
    return Sarsa(_endless_car(), learning_rate, 1.0, trace_decay=0, exploration=greedy, seed=seed)


@functools.cache
def _endless_car() -> gym.Env:
    """No time limit, and tiles that end at the goal, as in the book."""
    car = gym.make("MountainCar-v0").unwrapped
    return TileCoding(car, tilings=8, tiles=8, high=[0.5, None])
