"""Predicting the values of the 1000-state random walk (Sutton and Barto, chapter 9)."""

import functools
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gym_features.agents.linear_td import LinearTD
from gym_features.experiments.plots import draw_band, new_figure
from gym_features.experiments.reproductions import Reproduction, Row
from gym_features.experiments.reproductions.seeds import over_seeds
from gym_features.experiments.statistics import estimate
from gym_features.wrappers.coding import StateAggregation, TileCoding

STATES = np.arange(1000)
MONTE_CARLO, TD = 1.0, 0.0  # as values of lambda
ERROR = "RMS error, by the on-policy distribution"
CODINGS: dict[str, Any] = {
    "one tiling": functools.partial(StateAggregation, bins=5),
    "10 groups": functools.partial(StateAggregation, bins=10),
    "50 groups": functools.partial(StateAggregation, bins=50),
    "50 tilings": functools.partial(TileCoding, tilings=50, tiles=5),
}


class Study(NamedTuple):
    coding: str
    trace_decay: float
    learning_rate: float
    episodes: int
    reference: float  # the error at the end
    checkpoints: int = 1

    def learn(self, seed: int) -> list[np.ndarray]:
        """Every state's value at each checkpoint."""
        env, codes = _coded_walk(self.coding)
        settings: dict = {"trace_decay": self.trace_decay, "trace": "accumulating", "seed": seed}
        agent = LinearTD(env, self.learning_rate, 1.0, **settings)
        stretch = self.episodes // self.checkpoints
        return [agent.learn(episodes=stretch).value(codes) for _ in range(self.checkpoints)]

    def row(self, errors: np.ndarray) -> Row:
        method = "Monte Carlo" if self.trace_decay else "TD(0)"
        label = f"{self.coding}, {method}, step {self.learning_rate:g}, {self.episodes:,} episodes"
        return Row(f"RMS error, {label}", estimate(errors[:, -1]), self.reference)


def aggregation(runs: int = 10, seed: int = 0) -> Reproduction:
    """Figures 9.1 and 9.2 (left): Monte Carlo and TD(0) settle on different staircases."""
    walk = _walk()
    figure, panels = new_figure(1, 2, sharey=True)
    studies = {
        "Monte Carlo (figure 9.1)": Study("10 groups", MONTE_CARLO, 2e-5, 100_000, 0.0554),
        "TD(0) (figure 9.2)": Study("10 groups", TD, 2e-4, 100_000, 0.114),
    }
    rows = []
    for axes, (title, study) in zip(panels, studies.items(), strict=True):
        values = over_seeds(study.learn, runs, seed)
        rows.append(study.row(_errors(values)))
        axes.plot(STATES + 1, walk.true_values, color="tab:red", label="true value")
        draw_band(axes, STATES + 1, values[:, -1], "learnt, in 10 groups")
        axes.set(xlabel="State", title=title)
    shares = panels[0].twinx()
    shares.fill_between(STATES + 1, walk.on_policy_distribution, color="grey", alpha=0.3)
    shares.set(ylabel="On-policy distribution", ylim=(0, None))
    panels[0].set_ylabel("Value")
    panels[0].legend(loc="upper left")
    rows.append(Row("Mean length of an episode, exact", float(walk.expected_visits.sum()), 83.152))
    return Reproduction(rows, figure)


def tilings(runs: int = 30, seed: int = 0) -> Reproduction:
    """Figure 9.10: 50 shifted tilings against one, all with tiles 200 states wide."""
    figure, axes = new_figure()
    studies = [
        Study(coding, MONTE_CARLO, 1e-4, 5000, reference, checkpoints=50)
        for coding, reference in (("one tiling", 0.115), ("50 tilings", 0.072))
    ]
    rows = _draw_curves(axes, studies, runs, seed)
    axes.set(title="Monte Carlo (figure 9.10)", ylim=(0, None))
    return Reproduction(rows, figure)


def groups_or_tiles(runs: int = 30, seed: int = 0) -> Reproduction:
    """50 groups of 20 against 50 tilings of width 200: tiles learn sooner, and are noisier."""
    figure, panels = new_figure(1, 2)
    cases = [(0.1, 100, (0.267, 0.099)), (0.01, 5000, (0.028, 0.034))]
    rows = []
    for axes, (step, episodes, references) in zip(panels, cases, strict=True):
        studies = [
            Study(coding, TD, step, episodes, reference, checkpoints=25)
            for coding, reference in zip(("50 groups", "50 tilings"), references, strict=True)
        ]
        rows += _draw_curves(axes, studies, runs, seed)
        axes.set(title=f"TD(0), step {step}", ylim=(0, None))
    return Reproduction(rows, figure)


def _draw_curves(axes: Any, studies: list[Study], runs: int, seed: int) -> list[Row]:
    rows = []
    for study in studies:
        errors = _errors(over_seeds(study.learn, runs, seed))
        episodes = np.linspace(0, study.episodes, study.checkpoints + 1)
        draw_band(axes, episodes, np.insert(errors, 0, _errors(0.0), axis=1), study.coding)
        rows.append(study.row(errors))
    axes.set(xlabel="Episodes", ylabel=ERROR)
    axes.legend()
    return rows


def _errors(values: Any) -> np.ndarray:
    return np.sqrt((values - _walk().true_values) ** 2 @ _walk().on_policy_distribution)


@functools.cache
def _walk() -> Any:
    return gym.make("gym_features/RandomWalk-v0").unwrapped


@functools.cache
def _coded_walk(coding: str) -> tuple[gym.Env, np.ndarray]:
    env = CODINGS[coding](gym.make("gym_features/RandomWalk-v0"))
    return env, env.coder.encode(STATES)
