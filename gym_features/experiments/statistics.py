"""Means and differences, with their confidence intervals."""

import math
from collections.abc import Callable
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
    from scipy.special import stdtrit

    samples = np.asarray(samples, float)
    count, mean = len(samples), samples.mean(axis=0)
    error = samples.std(axis=0, ddof=1) / np.sqrt(count) if count > 1 else np.nan
    margin = stdtrit(count - 1, (1 + CONFIDENCE) / 2) * error
    return Estimate(mean, mean - margin, mean + margin)


def interquartile_mean(samples: Any, axis: int = 0) -> Any:
    """The mean of the middle half, which a few extreme runs cannot move."""
    from scipy.stats import trim_mean

    return trim_mean(samples, 0.25, axis=axis)


def bootstrap(
    samples: Any, statistic: Callable[..., Any] = np.mean, confidence: float = CONFIDENCE
) -> Estimate:
    """`statistic` over the first axis, with a bootstrap interval that is the same on every call.

    The percentile interval alone is too narrow for the few seeds that people run. So it is widened
    to hold Student's interval on the bootstrap's standard error. One sample gives no interval: NaN.
    """
    from scipy import stats

    samples = np.asarray(samples, float)
    count, value = len(samples), statistic(samples, axis=0)
    if count < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    resampled = stats.bootstrap(
        (samples,),
        statistic,
        n_resamples=_RESAMPLES,
        batch=max(_NUMBERS_AT_ONCE // samples.size, 1),
        confidence_level=confidence,
        method="percentile",
        rng=0,
    )
    error = resampled.standard_error * np.sqrt(count / (count - 1))
    margin = stats.t.ppf((1 + confidence) / 2, count - 1) * error
    low, high = resampled.confidence_interval
    return Estimate(value, np.minimum(low, value - margin), np.maximum(high, value + margin))


class Difference(NamedTuple):
    """A mean difference between paired samples, and what can be concluded from it."""

    estimate: Estimate
    verdict: str  # "better", "worse", "same" (in every pair) or "unclear"
    pairs_needed: int | None = None  # roughly, to settle an unclear difference of this size


def paired_difference(first: Any, second: Any, comparisons: int = 1) -> Difference:
    """`first - second`. The intervals of so many `comparisons` hold jointly."""
    differences = np.subtract(first, second)
    count = len(differences)
    found = bootstrap(differences, confidence=1 - (1 - CONFIDENCE) / comparisons)
    if count < FEWEST_PAIRS:
        return Difference(found, "unclear")
    if not differences.any():
        return Difference(found, "same")
    if found.low > 0 or found.high < 0:
        return Difference(found, "better" if found.mean > 0 else "worse")
    if found.mean == 0:
        return Difference(found, "unclear")
    needed = count * ((found.high - found.low) / 2 / found.mean) ** 2
    return Difference(found, "unclear", max(math.ceil(needed), count + 1))
