"""The textbook's reproductions, held to values that separate programs computed."""

import re

import numpy as np
import pytest
from joblib import parallel_config

from gym_features.experiments.plots import save_figure
from gym_features.experiments.reproductions import reproduce, seeds
from gym_features.experiments.statistics import Estimate

pytestmark = pytest.mark.slow


@pytest.fixture
def run(tmp_path):
    """Runs a reproduction in this process, draws it, and gives its rows' measurements."""

    def run(name, runs=None):
        with parallel_config("sequential"):
            result = reproduce(name, runs)
        save_figure(result.figure, tmp_path / "figure.png")
        assert (tmp_path / "figure.png").stat().st_size > 10_000
        return {row.label: row.measured for row in result.rows}

    return run


def matching(rows, pattern):
    return [measured for label, measured in rows.items() if re.search(pattern, label)]


def means(rows, pattern):
    return np.array([measured.mean for measured in matching(rows, pattern)])


def assert_near(estimates, references, rounding=0.0):
    """Twice our interval's half-width: the references are means of few runs too."""
    for estimate, reference in zip(estimates, references, strict=True):
        assert isinstance(estimate, Estimate)
        assert abs(estimate.mean - reference) <= estimate.high - estimate.low + rounding


def test_two_tilings(run):
    assert run("two-tilings") == {"Active features": "[1, 4]", "Value": 2.0}


def test_square_wave(run):
    rows = run("square-wave", 40)
    assert_near(matching(rows, " 10 samples"), (0.59, 0.51, 0.37), rounding=0.005)
    assert (means(rows, "10,240 samples") < 0.15).all()


def test_pond_features(run):
    rows = run("pond-features", 2)
    early, late = means(rows, "2,000 steps"), means(rows, "500,000 steps")
    coarse, fine, small, large, few, _, tiles = range(7)
    assert early[coarse] < 0.7 * early[fine] and late[fine] < 0.5 * late[coarse]
    assert early[large] < 0.7 * early[small]
    assert late[large] < 0.6 * late[few]
    assert late.argmin() == tiles and early[tiles] < 0.5 * early[fine]


def test_walk_aggregation(run):
    assert_near(matching(run("walk-aggregation", 5), "RMS"), (0.0554, 0.114))


def test_walk_tilings(run):
    rows = run("walk-tilings", 15)
    assert_near(rows.values(), (0.115, 0.072))
    assert means(rows, "50 tilings") < 0.75 * means(rows, "one tiling")


def test_walk_groups(run):
    assert_near(run("walk-groups", 12).values(), (0.267, 0.099, 0.028, 0.034), rounding=0.0005)


def test_mountain_car(run):
    references = (3409, 209, 136, 2339, 170, 127, 1683, 141, 117)
    assert_near(run("mountain-car", 25).values(), references, rounding=0.5)


def test_mountain_car_values(run):
    rows = run("mountain-car-values", 2)
    assert (np.diff(means(rows, "Highest")[:4]) > 20).all()
    assert 100 < means(rows, "from a start") < 120


def test_frozen_lake(run):
    rows = run("frozen-lake", 8)
    exploring = "(ε-greedy|decaying .*|Boltzmann)"
    assert means(rows, f"gamma 1, {exploring}: shortest").tolist() == [0] * 4
    assert means(rows, f"gamma 0.9, {exploring}: shortest").tolist() == [100] * 4
    np.testing.assert_allclose(means(rows, f"{exploring}: largest error"), [0] * 8, atol=1e-9)
    assert (means(rows, ", greedy: largest error") > 0.8).all()
    assert (means(rows, ", greedy.*shortest") > 50).all()


def test_cliff(run):
    rows = run("cliff", 40)
    sarsa, q_learning = means(rows, "return")
    assert -31 < sarsa < -22 and -53 < q_learning < -45
    assert matching(rows, "greedy path") == [17, 13]


def test_dyna_maze(run):
    references = (868.7, 682, 493, 130, 17.7, 149, 62, 17.1, 16.7, 39.5, 17.7, 17.2, 16.7)
    assert_near(run("dyna-maze", 100).values(), references, rounding=0.05)


@pytest.mark.parametrize(
    ("name", "references"), [("blocking-maze", (75, 134)), ("shortcut-maze", (290, 364))]
)
def test_changing_mazes(run, name, references):
    assert_near(run(name, 100).values(), references, rounding=0.5)


def test_prioritized_sweeping(run, monkeypatch):
    monkeypatch.setattr("gym_features.experiments.reproductions.planning.SCALES", (1, 2))
    rows = run("prioritized-sweeping", 40)
    assert_near(matching(rows, "step 0.5: updates"), (7431, 988))
    dyna, sweeping = means(rows, "^Dyna"), means(rows, "^Prioritized")
    assert (sweeping < dyna / 2.5).all()


def test_seeds_stay_in_order_when_workers_take_over(monkeypatch):
    monkeypatch.setattr(seeds, "_SECONDS_TO_START_WORKERS", -1)
    assert seeds.over_seeds(np.square, 5, 3).tolist() == [9, 16, 25, 36, 49]
