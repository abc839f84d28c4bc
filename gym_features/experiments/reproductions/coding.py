"""What features do: a worked example, a square wave, and the pond under many codings."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from gym_features.agents.linear_td import LinearTD
from gym_features.coders import CoarseCoder
from gym_features.envs.pond_values import cell_centers, pond_values
from gym_features.experiments.plots import draw_band, new_figure
from gym_features.experiments.reproductions import Reproduction, Row
from gym_features.experiments.reproductions.seeds import over_seeds
from gym_features.experiments.statistics import estimate
from gym_features.jit import bind
from gym_features.wrappers.coding import CoarseCoding, StateAggregation, TileCoding

POND = "gym_features/Pond-v0"


def two_tilings(runs: int = 1, seed: int = 0) -> Reproduction:
    """A value as the sum of one weight from each of two tilings. Nothing in it is random."""
    shifts, point = (0.75, 0.25), (0.1, 0.5)
    env = TileCoding(gym.make(POND), tiles=1, offsets=[[shift, shift] for shift in shifts])
    agent = LinearTD(env, seed=seed)
    agent.weights = [0, 1.5, 1.1, 0.2, 0.5, -0.3, 1.3, -0.7]
    features = env.coder.features(point)
    value = agent.value(env.coder.encode(point))

    figure, panels = new_figure(1, 2)
    for tiling, (axes, shift) in enumerate(zip(panels, shifts, strict=True)):
        for x, y in np.ndindex(2, 2):
            feature = 4 * tiling + 2 * x + y
            color = "moccasin" if features[feature] else "whitesmoke"
            axes.add_patch(Rectangle((x - shift, y - shift), 1, 1, fc=color, ec="grey"))
            label = f"w[{feature}] = {agent.weights[feature]:g}"
            axes.text(x - shift + 0.5, y - shift + (0.85 if y else 0.1), label, ha="center")
        axes.add_patch(Rectangle((0, 0), 1, 1, fill=False, ec="tab:blue", linestyle="--"))
        axes.plot(*point, "o", color="black")
        axes.set(xlim=(-0.8, 1.8), ylim=(-0.8, 1.8), aspect="equal", title=f"Tiling {tiling}")
    terms = " + ".join(f"{weight:g}" for weight in agent.weights[features > 0])
    figure.suptitle(f"In the dashed unit square, the value at {point} is {terms} = {value:g}")
    rows = [
        Row("Active features", str(np.flatnonzero(features).tolist()), "[1, 4]"),
        Row("Value", value, 2.0),
    ]
    return Reproduction(rows, figure)


WAVE_WIDTHS = {0.2: 0.59, 0.4: 0.51, 1.0: 0.37}  # with the reference error after 10 samples
WAVE_SAMPLES = (10, 40, 160, 640, 2560, 10240)
WAVE_POINTS = (np.arange(200) + 0.5) / 100


def square_wave(runs: int = 100, seed: int = 0) -> Reproduction:
    """Figure 9.8: the width of 50 intervals decides early generalization, not the final fit."""
    fits = over_seeds(_fit_wave, runs, seed)
    wave = _wave(WAVE_POINTS)
    errors = np.sqrt(np.mean((fits - wave) ** 2, axis=-1))
    figure = Figure(figsize=(10, 8), layout="constrained")
    panels = figure.subplots(len(WAVE_SAMPLES), len(WAVE_WIDTHS), sharex=True, sharey=True)
    rows = []
    for column, (width, reference) in enumerate(WAVE_WIDTHS.items()):
        for row, samples in enumerate(WAVE_SAMPLES):
            axes = panels[row, column]
            axes.plot(WAVE_POINTS, wave, color="grey", linewidth=0.8, label="the wave")
            axes.plot(WAVE_POINTS, fits[0, column, row], color="tab:orange", label="first run")
            draw_band(axes, WAVE_POINTS, fits[:, column, row], "mean of all", color="tab:blue")
            axes.set_ylabel("" if column else f"{samples:,} samples")
        panels[0, column].set_title(f"Intervals of width {width}")
        label = f"RMS error, width {width}"
        rows.append(Row(f"{label}, 10 samples", estimate(errors[:, column, 0]), reference))
        rows.append(Row(f"{label}, 10,240 samples", estimate(errors[:, column, -1])))
    panels[0, 0].legend(fontsize=8, loc="upper left")
    return Reproduction(rows, figure)


def _wave(x: np.ndarray) -> np.ndarray:
    return 1.0 * (abs(x - 1) < 0.5)


def _fit_wave(seed: int) -> list[list[np.ndarray]]:
    points = np.random.default_rng(seed).uniform(0, 2, WAVE_SAMPLES[-1])
    stretches = np.split(points, WAVE_SAMPLES[:-1])
    fits: list[list[np.ndarray]] = []
    for coder in map(_intervals, WAVE_WIDTHS):
        weights, grid = np.zeros(coder.n_features), coder.encode(WAVE_POINTS)
        fits.append([])
        for x in stretches:
            bind(_descend, weights, coder.encode(x), _wave(x))()
            fits[-1].append(grid @ weights)
    return fits


def _descend(weights: np.ndarray, features: np.ndarray, targets: np.ndarray) -> None:
    """Supervised learning, with a step of 0.2 divided among each sample's own active features."""
    for sample in range(len(targets)):
        error, active = targets[sample], 0
        for index in range(len(weights)):
            error -= weights[index] * features[sample, index]
            active += features[sample, index]
        for index in range(len(weights)):
            weights[index] += 0.2 / active * error * features[sample, index]


@functools.cache
def _intervals(width: float) -> CoarseCoder:
    return CoarseCoder(0, 2, centers=np.linspace(width / 2, 2 - width / 2, 50), radius=width / 4)


POND_CODINGS: dict[str, Any] = {
    "25 squares": functools.partial(StateAggregation, bins=5),
    "400 squares": functools.partial(StateAggregation, bins=20),
    "400 small circles": functools.partial(CoarseCoding, fields=400, radius=0.06),
    "400 large circles": functools.partial(CoarseCoding, fields=400, radius=0.2),
    "40 large circles": functools.partial(CoarseCoding, fields=40, radius=0.2),
    "400 flat ellipses": functools.partial(CoarseCoding, fields=400, radius=[0.4, 0.04]),
    "400 tiles in 16 tilings": functools.partial(TileCoding, tilings=16, tiles=4),
}
POND_COMPARISONS = {"Size": (0, 1, 2, 3), "Number": (3, 4), "Shape": (1, 3, 5, 6)}
POND_GAMMA = 0.9
POND_STEPS = (500, 1000, 2000, 5000, 10_000, 20_000, 50_000, 100_000, 200_000, 500_000)
POND_EARLY = POND_STEPS.index(2000)
POND_CELLS = 50


def pond_features(runs: int = 10, seed: int = 0) -> Reproduction:
    """TD(0) learns the uniform policy's values in the pond, under seven codings."""
    fine = pond_values(gym.make(POND), POND_GAMMA, cells=5 * POND_CELLS)
    truth = fine[2::5, 2::5].ravel()
    learnt = over_seeds(_learn_pond, runs, seed)
    errors = np.sqrt(np.nanmean((learnt - truth) ** 2, axis=-1))
    rows = []
    for index, name in enumerate(POND_CODINGS):
        features, known = _pond_features(name)[np.isfinite(truth)], truth[np.isfinite(truth)]
        closest = features @ np.linalg.lstsq(features, known, rcond=None)[0]
        floor = f"at best {np.sqrt(np.mean((closest - known) ** 2)):.3g}"
        for when, reference in ((POND_EARLY, ""), (-1, floor)):
            label = f"RMS error, {name}, {POND_STEPS[when]:,} steps"
            rows.append(Row(label, estimate(errors[:, index, when]), reference))
    return Reproduction(rows, _pond_figure(fine, learnt[0] + 0 * truth, errors))


def _learn_pond(seed: int) -> list[list[np.ndarray]]:
    surfaces = []
    for name in POND_CODINGS:
        env, codes = _pond_env(name)
        decay: dict = {"final_learning_rate": 0.005, "learning_rate_steps": POND_STEPS[-1]}
        agent = LinearTD(env, 0.2, POND_GAMMA, seed=seed, **decay)
        surfaces.append([agent.learn(n).value(codes) for n in np.diff([0, *POND_STEPS])])
    return surfaces


@functools.cache
def _pond_env(name: str) -> tuple[Any, np.ndarray]:
    env = POND_CODINGS[name](gym.make(POND))
    return env, env.coder.encode(cell_centers(POND_CELLS).reshape(-1, 2))


def _pond_features(name: str) -> np.ndarray:
    env, codes = _pond_env(name)
    return env.coder.expand(codes).astype(float)


def _pond_figure(truth: np.ndarray, learnt: np.ndarray, errors: np.ndarray) -> Figure:
    def show(axes: Any, surface: np.ndarray, **style: Any) -> Any:
        side = round(surface.size**0.5)
        axes.set(xticks=[], yticks=[])
        return axes.imshow(surface.reshape(side, side).T, origin="lower", **style)

    figure = Figure(figsize=(13, 9), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(1.75, 1))[:, 0]
    colors = {"cmap": "RdYlBu", "vmin": -60, "vmax": 60}
    panels = top.subplots(3, len(POND_CODINGS))
    for index, name in enumerate(POND_CODINGS):
        features = _pond_features(name)
        shared = features @ features[(POND_CELLS + 1) * (POND_CELLS // 2)]
        show(panels[0, index], shared, cmap="Oranges")
        show(panels[1, index], learnt[index, POND_EARLY], **colors)
        show(panels[2, index], learnt[index, -1], **colors)
        panels[0, index].set_title(name, fontsize=10)
    labels = ["One update spreads to", *(f"{POND_STEPS[n]:,} steps" for n in (POND_EARLY, -1))]
    for axes, label in zip(panels[:, 0], labels, strict=True):
        axes.set_ylabel(label)

    exact, *curves = bottom.subplots(1, 1 + len(POND_COMPARISONS))
    bottom.colorbar(show(exact, truth, **colors), ax=exact)
    exact.set_title("True values")
    for axes, (title, members) in zip(curves, POND_COMPARISONS.items(), strict=True):
        for index in members:
            name = list(POND_CODINGS)[index]
            draw_band(axes, POND_STEPS, errors[:, index], name, color=f"C{index}")
        axes.set(xscale="log", xlabel="Steps", ylabel="RMS error", title=title, ylim=(0, None))
        axes.legend(fontsize=8)
    return figure
