import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gym_features.experiments.statistics import (
    bootstrap,
    interquartile_mean,
    paired_difference,
    pooled_interquartile_mean,
    probability_of_improvement,
)

TRIALS = 600
# name: (sampler, mean, interquartile mean)
POPULATIONS = {
    "normal": (lambda rng, shape: rng.normal(3, 2, shape), 3, 3),
    "skewed": (lambda rng, shape: rng.exponential(1, shape), 1, 1 + np.log(4) - 1.5 * np.log(3)),
    # Three runs in ten never learn. The middle half is then a tenth failures.
    "two clumps": (lambda rng, shape: np.where(rng.random(shape) < 0.3, -200, -100), -130, -110),
}


def coverage(name, seeds, statistic):
    draw, mean, middle = POPULATIONS[name]
    truth = mean if statistic is np.mean else middle
    _, low, high = bootstrap(draw(np.random.default_rng(0), (seeds, TRIALS)), statistic)
    return np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize("statistic", [np.mean, interquartile_mean])
@pytest.mark.parametrize(
    ("name", "seeds", "least"),
    [
        ("normal", 5, 0.93),
        ("normal", 10, 0.93),
        ("normal", 30, 0.93),
        ("skewed", 5, 0.85),
        ("skewed", 10, 0.88),
        ("skewed", 30, 0.91),
        # In 17% of samples all five runs succeed, and no interval can know of the failures.
        ("two clumps", 5, 0.77),
        ("two clumps", 10, 0.93),
        ("two clumps", 30, 0.93),
    ],
)
def test_intervals_cover_the_truth(name, seeds, least, statistic):
    covered = coverage(name, seeds, statistic)
    print(f"{name}, {seeds} seeds, {statistic.__name__}: {covered:.0%}")
    assert least <= covered <= 0.99


def test_interquartile_mean_drops_a_quarter_at_each_end():
    assert interquartile_mean([100, 1, 2, 3, 4, -50, 7, 0]) == 2.5


def test_one_seed_has_no_interval_and_equal_seeds_an_empty_one():
    assert np.isnan(bootstrap([4.0])[1:]).all()
    assert bootstrap([4.0] * 6) == (4, 4, 4)


@settings(max_examples=20)
@given(st.lists(st.integers(-500, 500), min_size=2, max_size=12), st.integers(-1000, 1000))
def test_an_interval_holds_its_estimate_and_moves_with_the_data(returns, shift):
    found = bootstrap(returns)
    assert found.low <= found.mean <= found.high
    assert bootstrap(np.add(returns, shift)) == pytest.approx(np.add(found, shift), abs=1e-9)


def test_equal_contenders_are_seldom_told_apart():
    samples = np.random.default_rng(0).normal(size=(400, 2, 8))
    verdicts = [paired_difference(*pair).verdict for pair in samples]
    assert 0.02 <= 1 - verdicts.count("unclear") / len(verdicts) <= 0.08


def test_pairing_sees_a_small_difference_beneath_large_shared_noise():
    rng = np.random.default_rng(0)
    shared = rng.normal(0, 100, 10)
    first, second = shared + 1 + rng.normal(0, 0.1, 10), shared
    assert paired_difference(first, second).verdict == "better"
    assert paired_difference(second, first).verdict == "worse"
    assert paired_difference(first, first).verdict == "same"


def test_under_five_seeds_settle_nothing():
    assert paired_difference([9] * 4, [0] * 4).verdict == "unclear"
    assert paired_difference([9] * 5, [0] * 5).verdict == "better"


def test_more_comparisons_widen_the_interval_and_ask_for_more_seeds():
    first, second = [3, -1, 2, 0, 4, 1, -2, 1], [0] * 8
    alone, among_ten = paired_difference(first, second), paired_difference(first, second, 10)
    assert among_ten.estimate.low < alone.estimate.low < 0
    # The mean is 1 and the deviation 2, so Student's 2.36 asks for (2.36 * 2) ** 2 = 22.
    assert 20 <= alone.pairs_needed <= 25 < among_ten.pairs_needed


@settings(max_examples=8, deadline=None)
@given(st.lists(st.lists(st.integers(0, 5), min_size=7, max_size=7), min_size=1, max_size=3))
def test_scores_over_tasks_are_those_that_rliable_defines(tasks):
    first, second = [task[:4] for task in tasks], [task[4:] for task in tasks]
    wins = [stats.mannwhitneyu(x, y).statistic / 12 for x, y in zip(first, second, strict=True)]
    assert probability_of_improvement(first, second).mean == pytest.approx(np.mean(wins))
    assert pooled_interquartile_mean(tasks).mean == pytest.approx(
        stats.trim_mean(tasks, 0.25, None)
    )


def test_runs_are_drawn_again_within_their_own_task():
    assert pooled_interquartile_mean([[0, 0, 0, 0], [1, 1, 1, 1]]) == (0.5, 0.5, 0.5)
    assert pooled_interquartile_mean([[0, 1, 0, 1], [1, 0, 1, 0]]) == (0.5, 0, 1)
