"""The textbook's reproductions, held to exact values and to naive programs.

A tolerance is either written here or comes from the spread of the naive program's runs.
"""

import functools
import os
import subprocess
import sys
from pathlib import Path

import naive_textbook as naive
import numpy as np
import pytest
from pytest import approx

from gym_features.experiments.comparison import study
from gym_features.experiments.reproductions import REPRODUCTIONS, reproduce

pytestmark = pytest.mark.slow


class Result:
    """A reproduction run in this process. A label that is not there raises KeyError."""

    def __init__(self, name, runs):
        result = reproduce(name, runs)
        result.figure.draw_without_rendering()
        self.runs, self.panels = runs, result.figure.axes
        self.rows = {row.label: getattr(row.measured, "mean", row.measured) for row in result.rows}

    def __getitem__(self, label):
        return self.rows[label]

    def line(self, label, panel=0):
        """The height of a drawn line, by x."""
        drawn = {line.get_label(): line for line in self.panels[panel].lines}[label]
        return dict(drawn.get_xydata().tolist())

    def like(self, samples):
        """What the mean of our runs may be, if each is drawn as a row of `samples` was."""
        error = np.std(samples, axis=0) * np.sqrt(1 / self.runs + 1 / len(samples))
        return approx(np.mean(samples, axis=0), abs=3.5 * error)


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def shrink(monkeypatch):
    """Sets a module's constants, so that only some of a grid is run."""

    def shrink(module, **constants):
        for name, value in constants.items():
            monkeypatch.setattr(f"gym_features.experiments.reproductions.{module}.{name}", value)

    return shrink


def test_two_tilings():
    assert Result("two-tilings", 1).rows == {"Active features": "[1, 4]", "Value": 2.0}


def test_square_wave():
    ours = Result("square-wave", 40)
    for width, early in ((0.2, 0.59), (0.4, 0.51), (1.0, 0.37)):
        assert ours[f"width {width}: RMS error, 10 samples"] == approx(early, abs=0.03)
        assert ours[f"width {width}: RMS error, 10,240 samples"] < 0.15


def test_pond_features():
    ours = Result("pond-features", 1)
    early, late = (
        lambda name, steps=steps: ours[f"{name}: RMS error, {steps} steps"]
        for steps in ("2,000", "500,000")
    )
    assert early("25 squares") < 0.7 * early("400 squares")
    assert late("400 squares") < 0.5 * late("25 squares")
    assert early("400 large circles") < 0.7 * early("400 small circles")
    assert late("400 large circles") < 0.6 * late("40 large circles")
    assert early("400 tiles in 16 tilings") < 0.5 * early("400 squares")
    assert late("400 tiles in 16 tilings") < late("400 squares")


def test_walk_aggregation():
    ours = Result("walk-aggregation", 2)
    assert ours["Monte Carlo: RMS error"] == approx(0.0554, abs=0.004)
    assert ours["TD(0): RMS error"] == approx(0.114, abs=0.005)


def test_walk_tilings():
    ours = Result("walk-tilings", 8)
    assert ours["one tiling: RMS error after 5,000 episodes"] == approx(0.115, abs=0.008)
    assert ours["50 tilings: RMS error after 5,000 episodes"] == approx(0.072, abs=0.015)


def test_walk_groups():
    ours = Result("walk-groups", 10)
    assert ours["50 groups: RMS error, step 0.1, 100 episodes"] == approx(0.267, abs=0.01)
    assert ours["50 tilings: RMS error, step 0.1, 100 episodes"] == approx(0.099, abs=0.04)
    assert ours["50 groups: RMS error, step 0.01, 5,000 episodes"] == approx(0.028, abs=0.004)
    assert ours["50 tilings: RMS error, step 0.01, 5,000 episodes"] == approx(0.034, abs=0.015)


def test_walk_bases(rng, shrink):
    shrink("prediction", ORDERS=(5,))
    ours, (truth, shares) = Result("walk-bases", 10), naive.solved_walk(1000, 100)
    x, orders = (np.arange(1000)[:, None] + 0.5) / 1000, np.arange(6)
    bases = {"polynomial": (x**orders, 1e-4), "Fourier": (np.cos(np.pi * x * orders), 5e-5)}
    for name, (features, step) in bases.items():
        learnt = [
            features @ naive.gradient_monte_carlo(rng, features, step, 5000) for _ in range(20)
        ]
        errors = np.sqrt((learnt - truth) ** 2 @ shares)
        assert ours[f"{name}, order 5: RMS error after 5,000 episodes"] == ours.like(errors)


@pytest.mark.parametrize(
    ("name", "size", "jump", "width"), [("n-step-walk", 19, 1, 1), ("n-step-groups", 1000, 100, 50)]
)
def test_n_step_td(name, size, jump, width, rng, shrink):
    shrink("prediction", N_STEPS=(1, 4, 64), STEP_SIZES=(0.1, 0.6))
    ours, (truth, _) = Result(name, 60), naive.solved_walk(size, jump)
    for n in (1, 4, 64):
        for step in (0.1, 0.6):
            learn = functools.partial(naive.n_step_td, n=n, step=step)
            errors = [naive.early_error(rng, learn, truth, jump, width) for _ in range(100)]
            assert ours.line(f"n = {n}")[step] == ours.like(errors)


def test_lambda_return(rng, shrink):
    shrink("prediction", LAMBDAS=(0.4, 0.9), STEP_SIZES=(0.7,))
    ours, (truth, _) = Result("lambda-return", 60), naive.solved_walk(19, 1)
    for panel, method in enumerate((naive.true_online_td, naive.offline_lambda_return)):
        for decay in (0.4, 0.9):
            learn = functools.partial(method, decay=decay, step=0.7)
            errors = [naive.early_error(rng, learn, truth) for _ in range(40)]
            assert ours.line(f"lambda {decay}", panel)[0.7] == ours.like(errors)


@pytest.mark.parametrize(
    ("name", "sampled", "expected", "steps"),
    [
        ("baird", "Semi-gradient off-policy TD", "Semi-gradient DP", (0.01, 0)),
        ("baird-tdc", "TDC", "Expected TDC", (0.005, 0.05)),
    ],
)
def test_baird(name, sampled, expected, steps, rng):
    ours = Result(name, 40)
    runs, exact = naive.baird(rng, *steps, runs=400), naive.expected_baird(*steps)
    for label, columns in (("w1 to w6", slice(6)), ("w7", [6]), ("w8", [7])):
        assert ours[f"{label}: {sampled}, at the end"] == ours.like(runs[:, columns].mean(axis=1))
        assert ours[f"{label}: {expected}, at the end"] == approx(exact[columns].mean())
    values = naive.BAIRD @ exact
    assert ours[f"RMS error: {expected}, at the end"] == approx(np.mean(values**2) ** 0.5)
    bellman_error = np.mean((0.99 * values[6] - values) ** 2) ** 0.5
    assert ours[f"RMS PBE: {expected}, at the end"] == approx(bellman_error)
    assert (bellman_error < 0.01) == (name == "baird-tdc")


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("mountain-car", {"step 0.1": (0.1, 1), "step 0.5": (0.5, 1)}),
        ("n-step-sarsa", {"n = 1": (0.5, 1), "n = 8": (0.3, 8)}),
    ],
)
def test_learning_curves_on_mountain_car(name, lines, rng):
    ours = Result(name, 15)
    for line, (step, n) in lines.items():
        lengths = np.array([naive.car_sarsa(rng, 500, step, n, 0.0) for _ in range(12)])
        assert ours[f"{line}: episodes 91-100"] == ours.like(lengths[:, 90:100].mean(axis=1))
        assert ours[f"{line}: episodes 451-500"] == ours.like(lengths[:, 450:].mean(axis=1))


def test_sarsa_lambda(rng, shrink):
    shrink("mountain_car", LAMBDAS=(0.68, 0.92), STEP_SIZES=(0.4, 1.2))
    ours = Result("sarsa-lambda", 20)
    for decay in (0.68, 0.92):
        for step in (0.4, 1.2):
            lengths = [naive.car_sarsa(rng, 50, step, 1, decay).mean() for _ in range(15)]
            assert ours.line(f"lambda {decay}")[step] == ours.like(lengths)


def test_mountain_car_values():
    ours = Result("mountain-car-values", 1)
    moments = ("step 428", "episode 12", "episode 104", "episode 1,000")
    assert (np.diff([ours[f"Highest cost to go at {moment}"] for moment in moments]) > 20).all()
    assert 100 < ours["Cost to go from a start, at the end"] < 120


def test_frozen_lake():
    ours = Result("frozen-lake", 6)
    for gamma, sure in ((1, 0), (0.9, 100)):
        path, error = "runs sure of the shortest path, %", "largest error of a value"
        for name in ("epsilon-greedy", "decaying epsilon", "decaying noise", "Boltzmann"):
            assert ours[f"{name}: gamma {gamma}, {path}"] == sure
            assert ours[f"{name}: gamma {gamma}, {error}"] == approx(0, abs=1e-9)
        assert ours[f"greedy: gamma {gamma}, {path}"] > 50
        assert ours[f"greedy: gamma {gamma}, {error}"] > 0.8
    assert ours["greedy: 8 x 8 lake, shortest path, %"] > 50


def test_cliff():
    ours = Result("cliff", 40)
    assert -31 < ours["SARSA: return in the last 100 episodes"] < -22
    assert -53 < ours["Q-learning: return in the last 100 episodes"] < -45
    assert ours["SARSA: median greedy path, steps"] == 17
    assert ours["Q-learning: median greedy path, steps"] == 13


def example(name):
    """The grids of an experiment file, on the seed of a reproduction's first run."""
    path = Path(__file__).parents[2] / "examples" / f"{name}.toml"
    assert len(path.read_text("utf-8").splitlines()) < 20
    return study(path, [0])


def test_the_cliffs_example_file_makes_the_reproductions_runs():
    ours, theirs = Result("cliff", 1), example("cliff")
    for name in ("SARSA", "Q-learning"):
        assert [*ours.line(name).values()] == approx(theirs[name.lower()].best.curves[0])


@pytest.mark.parametrize(
    ("name", "file", "axis", "label", "sign"),
    [
        ("n-step-walk", "n_step_td", "n_steps", "n = {}", 1),
        ("sarsa-lambda", "sarsa_lambda", "trace_decay", "lambda {}", -1),
    ],
)
def test_an_example_files_grid_makes_the_reproductions_runs(name, file, axis, label, sign):
    ours, (search,) = Result(name, 1), example(file).values()
    assert len(ours.panels[0].lines) == len(search.split(axis))
    for value, part in search.split(axis):
        scores = part.sensitivity("learning_rate")
        theirs = {step: np.nan if s.failures else sign * s.values[0] for step, s in scores}
        assert ours.line(label.format(value)) == approx(theirs, nan_ok=True)


def test_maximization_bias(rng):
    ours = Result("maximization-bias", 200)
    for name, double in (("Q-learning", False), ("Double Q-learning", True)):
        lefts = naive.maximization_bias(rng, double, runs=1000)
        for first, last in ((1, 1), (21, 30), (291, 300)):
            stretch = lefts[:, first - 1 : last].mean(axis=1)
            assert ours[f"{name}: % left, episodes {first}-{last}"] == ours.like(stretch)


def test_access_control(rng):
    ours = Result("access-control", 4)
    averages, values = zip(*(naive.access_control(rng, 2_000_000) for _ in range(8)), strict=True)
    assert ours["Learnt average reward"] == ours.like(averages)
    for priority in range(4):
        best = np.max(values, axis=-1)[:, :, priority].mean(axis=1)
        assert np.mean([*ours.line(f"payment {2**priority}", 1).values()]) == ours.like(best)


def test_dyna_maze():
    ours = Result("dyna-maze", 100)
    steps = {0: (682, 493, 130, 17.7), 5: (149, 62, 17.1, 16.7), 50: (39.5, 17.7, 17.2, 16.7)}
    for planning, lengths in steps.items():
        for episode, length in zip((2, 3, 10, 50), lengths, strict=True):
            # Long episodes are nearly random walks, whose spread is as large as their mean.
            expected = approx(length, rel=0.3 if length > 50 else 0.1)
            assert ours[f"{planning} planning steps: episode {episode}"] == expected


@pytest.mark.parametrize(
    ("name", "steps", "plain", "curious"),
    [
        ("blocking", "3,000", approx(75, abs=15), 134),
        ("shortcut", "6,000", approx(290, abs=10), 364),
    ],
)
def test_changing_mazes(name, steps, plain, curious):
    ours = Result(f"{name}-maze", 100)
    assert ours[f"Dyna-Q: reward in {steps} steps"] == plain
    assert ours[f"Dyna-Q+: reward in {steps} steps"] == approx(curious, abs=5)


def test_prioritized_sweeping(shrink):
    shrink("planning", SCALES=(1, 2))
    ours = Result("prioritized-sweeping", 60)
    assert ours["Dyna-Q: step 0.5, 47 states"] == approx(7431, rel=0.3)
    assert ours["Sweeping: step 0.5, 47 states"] == approx(988, rel=0.5)
    for step in (0.5, 1):
        case = f"step {step}, 188 states"
        assert ours[f"Sweeping: {case}"] < ours[f"Dyna-Q: {case}"] / 2.5


@pytest.mark.parametrize(
    ("name", "arms"), [("input", 4), ("exploration", 3), ("replay", 6), ("sarsa", 2)]
)
def test_each_arm_of_dqn_is_reported(name, arms, shrink):
    shrink("dqn", STEPS=600, POINTS=2, SARSA_STEPS=600)
    ours = Result(f"dqn-{name}", 1)
    returns = [value for label, value in ours.rows.items() if label.endswith("the second half")]
    assert len(returns) == arms
    assert all(-200 <= each < -80 for each in returns)


def test_the_command_prints_to_a_stream_in_a_windows_code_page(tmp_path):
    command = [sys.executable, "-m", "gym_features", "reproduce", "frozen-lake", "--runs", "1"]
    variables = os.environ | {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.check_output([*command, "--out", tmp_path], env=variables)
    assert b"decaying epsilon" in printed
    assert (tmp_path / "frozen-lake.png").stat().st_size > 10_000
    assert all(entry.summary.isascii() for entry in REPRODUCTIONS.values())
