"""Semi-gradient SARSA with tile coding on Mountain Car (Sutton and Barto, chapters 10 and 12)."""

from typing import Any

import numpy as np

from gym_features.agents import EpsilonGreedy, NStepSarsa, Sarsa
from gym_features.experiments.reproductions.reproduction import (
    Reproduction,
    Settings,
    learning_curves,
    sweep,
    task,
)
from gym_features.experiments.runner import run_each
from gym_features.wrappers.coding import TileCoding

# As in the book: no time limit, and tiles that end at the goal.
CAR = {"id": "MountainCar-v0", "arguments": {"max_episode_steps": -1}}
TILES: Settings = {"tilings": 8, "tiles": 8, "high": [0.5, None]}
# Values of zero are optimistic, which is exploration enough.
GREEDY: Settings = {"gamma": 1.0, "exploration": EpsilonGreedy(0)}
SARSA = {"agent": Sarsa, "coder": "tiles", **TILES, "high": [TILES["high"]], **GREEDY}
STRETCHES = {"episode 1": 1, "episodes 91-100": (91, 100), "episodes 451-500": (451, 500)}
STEP_AXES: dict[str, Any] = {
    "xlabel": "Episode",
    "ylabel": "Steps",
    "yscale": "log",
    "ylim": (100, 1000),
}


def mountain_car(seeds: range) -> Reproduction:
    """Figure 10.2: steps in each episode, for three step sizes."""
    references = {0.1: (3409, 209, 136), 0.2: (2339, 170, 127), 0.5: (1683, 141, 117)}
    agents = {f"step {s}": SARSA | {"learning_rate": s, "trace_decay": 0} for s in references}
    return Reproduction().plot(
        learning_curves(_episodes(500), agents, seeds, sign=-1),
        read=STRETCHES,
        references=dict(zip(agents, references.values(), strict=True)),
        title="Mountain Car (figure 10.2)",
        **STEP_AXES,
    )


def n_step_sarsa(seeds: range) -> Reproduction:
    """Figure 10.3: eight-step returns learn sooner than one-step ones, and end better."""
    agents = {
        f"n = {n}": SARSA | {"agent": NStepSarsa, "n_steps": n, "learning_rate": step}
        for n, step in ((1, 0.5), (8, 0.3))
    }
    curves = learning_curves(_episodes(500), agents, seeds, sign=-1)
    return Reproduction().plot(curves, STRETCHES, title="Mountain Car (figure 10.3)", **STEP_AXES)


LAMBDAS = (0.0, 0.68, 0.84, 0.92, 0.96, 0.98, 0.99)
STEP_SIZES = (0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6, 1.8)


def sarsa_lambda(seeds: range) -> Reproduction:
    """Figure 12.10 (left): the first 50 episodes of SARSA(lambda) with replacing traces."""
    agents = {f"lambda {x:g}": SARSA | {"trace_decay": x, "trace": "replacing"} for x in LAMBDAS}
    budget = {"steps": 100_000, "checkpoints": 1}  # a run that needs more has diverged
    return Reproduction().sensitivity(
        sweep(_episodes(50) | budget, agents, STEP_SIZES, seeds, sign=-1),
        title="Mountain Car (figure 12.10)",
        ylabel="Steps an episode, in the first 50",
        ylim=(150, 350),
    )


def _episodes(count: int) -> Settings:
    return {
        "envs": {"car": CAR},
        "measure": "online",
        "training_episodes": count,
        "checkpoints": count,
    }


FIRST_STEPS, LATER_EPISODES = 428, (12, 104, 1000, 9000)
GRID = np.meshgrid(np.linspace(-1.2, 0.5, 40), np.linspace(-0.07, 0.07, 40))


def mountain_car_values(seeds: range) -> Reproduction:
    """Figure 10.1: -max Q over the states, at five moments of the first run."""
    costs, foreseen, taken = map(np.array, zip(*run_each(_learn_costs, seeds), strict=True))
    moments = [f"step {FIRST_STEPS}", *(f"episode {count:,}" for count in LATER_EPISODES)]
    result = Reproduction(2, 3, subplot_kw={"projection": "3d"})
    result.panels[-1, -1].remove()
    for axes, moment, surfaces in zip(
        result.panels.flat, moments, costs.swapaxes(0, 1), strict=False
    ):
        axes.plot_surface(*GRID, surfaces[0], cmap="viridis")
        axes.set(xlabel="Position", ylabel="Velocity", yticks=(-0.07, 0, 0.07))
        axes.set(xticks=(-1.2, -0.5, 0.5), title=f"Cost to go at {moment}")
        axes.set_box_aspect(None, zoom=0.9)
        axes.view_init(40, -60)
        result.add(f"Highest cost to go at {moment}", surfaces.max(axis=(1, 2)))
    result.add("Cost to go from a start, at the end", foreseen, f"{taken.mean():.4g} steps taken")
    return result


def _learn_costs(seed: int) -> tuple[np.ndarray, float, float]:
    """The surfaces; and at the end, the steps that the agent foresees and those that it takes."""
    env = TileCoding(task("MountainCar-v0").unwrapped, **TILES)
    agent = Sarsa(env, 0.3, trace_decay=0, seed=seed, **GREEDY)
    codes = env.coder.encode(np.stack(GRID, axis=-1).reshape(-1, 2))
    values = [agent.learn(FIRST_STEPS).q_values(codes)]
    values += [agent.learn(episodes=n).q_values(codes) for n in np.diff([0, *LATER_EPISODES])]
    starts = env.coder.encode([(position, 0) for position in np.linspace(-0.6, -0.4, 50)])
    surfaces = -np.max(values, axis=-1).reshape(-1, *GRID[0].shape)
    return surfaces, -agent.q_values(starts).max(axis=1).mean(), agent.episode_lengths[-100:].mean()
