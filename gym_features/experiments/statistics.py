"""Means with their confidence intervals."""

from typing import Any, NamedTuple

import numpy as np

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A mean and its 95% interval: numbers, or arrays for a curve."""

    mean: Any
    low: Any
    high: Any

    def __str__(self) -> str:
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
