"""What features do: a worked example, a square wave, and the pond under many codings."""

import functools
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from gym_features.agents.linear_td import LinearTD
from gym_features.coders import CoarseCoder
from gym_features.envs.pond_values import cell_centers, pond_values
from gym_features.experiments.plots import draw_band
from gym_features.experiments.reproductions.reproduction import Reproduction, each, task
from gym_features.jit import bind
from gym_features.wrappers.coding import CoarseCoding, StateAggregation, TileCoding

POND = "gym_features/Pond-v0"


def two_tilings(seeds: range) -> Reproduction:
    """A value as the sum of one weight from each of two tilings. Nothing in it is random."""
    shifts, point = (0.75, 0.25), (0.1, 0.5)
    env = TileCoding(task(POND), tiles=1, offsets=[[shift, shift] for shift in shifts])
    agent = LinearTD(env)
    agent.weights = [0, 1.5, 1.1, 0.2, 0.5, -0.3, 1.3, -0.7]
    features = env.coder.features(point)
    value = agent.value(env.coder.encode(point))

    result = Reproduction(1, 2)
    for tiling, (axes, shift) in enumerate(zip(result.panels.flat, shifts, strict=True)):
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
    result.figure.suptitle(
        f"In the dashed unit square, the value at {point} is {terms} = {value:g}"
    )
    result.add("Active features", str(np.flatnonzero(features).tolist()), "[1, 4]")
    result.add("Value", value, 2.0)
    return result


WAVE_WIDTHS = {0.2: 0.59, 0.4: 0.51, 1.0: 0.37}  # with the reference error after 10 samples
WAVE_SAMPLES = (10, 40, 160, 640, 2560, 10240)
WAVE_POINTS = (np.arange(200) + 0.5) / 100


def square_wave(seeds: range) -> Reproduction:
    """Figure 9.8: the width of 50 intervals decides early generalization, not the final fit."""
    fits = each(_fit_wave, {f"width {width}": width for width in WAVE_WIDTHS}, seeds)
    wave, result = _wave(WAVE_POINTS), Reproduction(len(WAVE_SAMPLES), 3, sharex=True, sharey=True)
    result.figure.set_size_inches(10, 8)
    for panels, name, reference in zip(result.panels.T, fits, WAVE_WIDTHS.values(), strict=True):
        for axes, samples, runs in zip(
            panels, WAVE_SAMPLES, fits[name].swapaxes(0, 1), strict=True
        ):
            axes.plot(WAVE_POINTS, wave, color="grey", linewidth=0.8, label="the wave")
            axes.plot(WAVE_POINTS, runs[0], color="tab:orange", label="first run")
            draw_band(axes, WAVE_POINTS, runs, "mean of all", color="tab:blue")
            axes.set_ylabel(f"{samples:,} samples")
            axes.label_outer()
        panels[0].set_title(f"Intervals of {name}")
        errors = np.sqrt(np.mean((fits[name] - wave) ** 2, axis=-1))
        result.add(f"{name}: RMS error, 10 samples", errors[:, 0], reference)
        result.add(f"{name}: RMS error, 10,240 samples", errors[:, -1])
    result.panels[0, 0].legend(fontsize=8, loc="upper left")
    return result


def _wave(x: np.ndarray) -> np.ndarray:
    return 1.0 * (abs(x - 1) < 0.5)


def _fit_wave(width: float, seed: int) -> list[np.ndarray]:
    points = np.random.default_rng(seed).uniform(0, 2, WAVE_SAMPLES[-1])
    coder = CoarseCoder(0, 2, centers=np.linspace(width / 2, 2 - width / 2, 50), radius=width / 4)
    weights, fits = np.zeros(coder.n_features), []
    for x in np.split(points, WAVE_SAMPLES[:-1]):
        bind(_descend, weights, coder.encode(x), _wave(x))()
        fits.append(coder.encode(WAVE_POINTS) @ weights)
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


def pond_features(seeds: range) -> Reproduction:
    """TD(0) learns the uniform policy's values in the pond, under seven codings."""
    fine = pond_values(task(POND), POND_GAMMA, cells=5 * POND_CELLS)
    truth = fine[2::5, 2::5].ravel()
    learnt = each(_learn_pond, {name: name for name in POND_CODINGS}, seeds)
    errors = {name: np.sqrt(np.nanmean((runs - truth) ** 2, -1)) for name, runs in learnt.items()}
    result = Reproduction()
    for name in POND_CODINGS:
        features, known = _pond_features(name)[np.isfinite(truth)], truth[np.isfinite(truth)]
        closest = features @ np.linalg.lstsq(features, known, rcond=None)[0]
        floor = f"at best {np.sqrt(np.mean((closest - known) ** 2)):.3g}"
        for when, reference in ((POND_EARLY, ""), (-1, floor)):
            label = f"{name}: RMS error, {POND_STEPS[when]:,} steps"
            result.add(label, errors[name][:, when], reference)
    result.figure = _pond_figure(fine, [runs[0] + 0 * truth for runs in learnt.values()], errors)
    return result


def _learn_pond(name: str, seed: int) -> list[np.ndarray]:
    env, codes = _pond_env(name)
    decay: dict = {"final_learning_rate": 0.005, "learning_rate_steps": POND_STEPS[-1]}
    agent = LinearTD(env, 0.2, POND_GAMMA, seed=seed, **decay)
    return [agent.learn(steps).value(codes) for steps in np.diff([0, *POND_STEPS])]


@functools.cache
def _pond_env(name: str) -> tuple[Any, np.ndarray]:
    env = POND_CODINGS[name](task(POND))
    return env, env.coder.encode(cell_centers(POND_CELLS).reshape(-1, 2))


def _pond_features(name: str) -> np.ndarray:
    env, codes = _pond_env(name)
    return env.coder.expand(codes).astype(float)


def _pond_figure(truth: np.ndarray, learnt: list[np.ndarray], errors: dict[str, Any]) -> Figure:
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
        show(panels[1, index], learnt[index][POND_EARLY], **colors)
        show(panels[2, index], learnt[index][-1], **colors)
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
            draw_band(axes, POND_STEPS, errors[name], name, color=f"C{index}")
        axes.set(xscale="log", xlabel="Steps", ylabel="RMS error", title=title, ylim=(0, None))
        axes.legend(fontsize=8)
    return figure
