"""Means and differences, with their confidence intervals."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

CONFIDENCE = 0.95
# Returns often fall in two clumps, and fewer seeds than this can easily all land in one.
FEWEST_PAIRS = 5
_RESAMPLES = 1000
_NUMBERS_AT_ONCE = 2**18


class Estimate(NamedTuple):
    """A mean and its 95% interval: numbers, or arrays for a curve."""

    mean: Any
    low: Any
    high: Any

    def __str__(self) -> str:
        if np.ndim(self.mean):
            return repr(self)
        if np.isnan(self.low):
            return f"{self.mean:.4g}"
        return f"{self.mean:.4g} ({self.low:.4g} to {self.high:.4g})"


def estimate(samples: Any) -> Estimate:
    """The mean over the first axis, with Student's interval. One sample gives no interval: NaN."""
    samples = np.asarray(samples, float)
    count, mean = len(samples), samples.mean(axis=0)
    error = samples.std(axis=0, ddof=1) / np.sqrt(count) if count > 1 else np.nan
    margin = _student(count, CONFIDENCE) * error
    return Estimate(mean, mean - margin, mean + margin)


def interquartile_mean(samples: Any, axis: int = 0) -> Any:
    """The mean of the middle half, which a few extreme runs cannot move."""
    count = np.shape(samples)[axis]
    return np.sort(samples, axis).take(range(count // 4, count - count // 4), axis).mean(axis)


def bootstrap(
    samples: Any, statistic: Callable[..., Any] = np.mean, confidence: float = CONFIDENCE
) -> Estimate:
    """`statistic` over the first axis, with a bootstrap interval that is the same on every call.

    The percentile interval alone is too narrow for the few seeds that people run. So it is widened
    to hold Student's interval on the bootstrap's standard error. One sample gives no interval: NaN.
    """
    samples = np.asarray(samples, float)
    count, value = len(samples), statistic(samples, axis=0)
    if count < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    resampled = _resampled([samples], lambda drawn: statistic(drawn, axis=1))
    error = resampled.std(axis=0, ddof=1) * np.sqrt(count / (count - 1))
    margin = _student(count, confidence) * error
    low, high = _percentiles(resampled, confidence)
    return Estimate(value, np.minimum(low, value - margin), np.maximum(high, value + margin))


def pooled_interquartile_mean(tasks: Sequence[Any]) -> Estimate:
    """Of all runs on all tasks, given each task's normalized scores (Agarwal et al., 2021)."""
    return _stratified(tasks, lambda *drawn: interquartile_mean(np.hstack(drawn), axis=1))


def probability_of_improvement(first: Sequence[Any], second: Sequence[Any]) -> Estimate:
    """The chance that a run of `first` beats one of `second` on a random task. A tie is half."""

    def chance(*drawn: np.ndarray) -> np.ndarray:
        pairs = zip(drawn[::2], drawn[1::2], strict=True)
        return np.mean([list(map(_share_won, ours, theirs)) for ours, theirs in pairs], axis=0)

    return _stratified([each for pair in zip(first, second, strict=True) for each in pair], chance)


def _share_won(ours: np.ndarray, theirs: np.ndarray) -> float:
    theirs = np.sort(theirs)
    doubled = theirs.searchsorted(ours, "left").sum() + theirs.searchsorted(ours, "right").sum()
    return doubled / (2 * len(ours) * len(theirs))


def _stratified(groups: Sequence[Any], statistic: Callable[..., np.ndarray]) -> Estimate:
    """The percentile interval from drawing each group's runs anew, apart from the others'."""
    groups = [np.asarray(group, float) for group in groups]
    (value,) = statistic(*(group[None] for group in groups))
    if min(map(len, groups)) < 2:
        return Estimate(value, np.nan, np.nan)
    return Estimate(value, *_percentiles(_resampled(groups, statistic), CONFIDENCE))


def _resampled(groups: Sequence[np.ndarray], statistic: Callable[..., Any]) -> np.ndarray:
    """`statistic` of many resamples, which it is given along a new first axis of each group."""
    rng, found = np.random.default_rng(0), []
    at_once = max(_NUMBERS_AT_ONCE // max(sum(group.size for group in groups), 1), 1)
    for done in range(0, _RESAMPLES, at_once):
        count = min(at_once, _RESAMPLES - done)
        found.append(statistic(*(rng.choice(group, (count, len(group))) for group in groups)))
    return np.concatenate(found)


def _percentiles(resampled: np.ndarray, confidence: float) -> np.ndarray:
    return np.quantile(resampled, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)


def _student(count: int, confidence: float) -> float:
    from scipy.special import stdtrit  # scipy.stats would take a second to import

    return stdtrit(count - 1, (1 + confidence) / 2)


class Difference(NamedTuple):
    """A mean difference between paired samples, and what can be concluded from it."""

    estimate: Estimate
    verdict: str  # "better", "worse", "same" (in every pair) or "unclear"
    pairs_needed: int | None = None  # roughly, to settle an unclear difference of this size


def paired_difference(first: Any, second: Any, comparisons: int = 1, sign: int = 1) -> Difference:
    """`first - second`, better if of this `sign`. So many `comparisons`' intervals hold jointly."""
    differences = np.subtract(first, second)
    count = len(differences)
    found = bootstrap(differences, confidence=1 - (1 - CONFIDENCE) / comparisons)
    if count < FEWEST_PAIRS:
        return Difference(found, "unclear")
    if not differences.any():
        return Difference(found, "same")
    if found.low > 0 or found.high < 0:
        return Difference(found, "better" if sign * found.mean > 0 else "worse")
    if found.mean == 0:
        return Difference(found, "unclear")
    needed = count * ((found.high - found.low) / 2 / found.mean) ** 2
    return Difference(found, "unclear", max(math.ceil(needed), count + 1))
