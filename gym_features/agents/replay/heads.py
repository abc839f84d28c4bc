"""Actions as a *level* in each dimension, and their values from a network's outputs.

An action's value is the state's, which is the first output, plus an advantage from each
dimension's *head*. A head's advantages are a polynomial in the level, so that nearby levels share
what they learn. Where that cannot tell all of a finite set apart, each level adds its own output.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy import float32

from gym_features.coders.layout import Layout
from gym_features.jit import Record, compiled, records, view
from gym_features.jit.matrices import add_scaled
from gym_features.jit.randomness import below, standard_normal, uniform

MAX_LEVELS = 2**16
_DEGREE = 5
# An action changes little beside the state, so advantages move more slowly than its value.
_ADVANTAGE_SCALE = 0.3
_OWN_SCALE = 0.5


@compiled
class Heads(NamedTuple):
    """Arrays with an entry for each level hold them head after head, as an action mask does."""

    spans: np.ndarray  # where each head's levels and outputs lie
    curves: np.ndarray  # what each term of a polynomial adds to each level
    advantages: np.ndarray  # of each level, as `evaluate` last found them

    def evaluate(self, outputs: np.ndarray) -> None:
        for span in self.spans:
            levels = slice(span.first, span.first + span.count)
            advantages = self.advantages[levels]
            advantages.fill(0)
            for term in range(span.terms):
                add_scaled(advantages, self.curves[term][levels], outputs[span.output + term])
            if span.own:
                add_scaled(advantages, outputs[span.output + span.terms :], span.own)

    def best(self, span: Record, blocked: np.ndarray) -> int:
        """The first of a head's best levels."""
        best, top = 0, float32(-3e38)
        for level in range(span.count):
            advantage = self.advantages[span.first + level]
            if advantage > top and not blocked[span.first + level]:
                best, top = level, advantage
        return best

    def explore(
        self,
        span: Record,
        best: int,
        legal: np.ndarray,
        epsilon: float,
        noise: float,
        stream: np.ndarray,
    ) -> int:
        """Any legal level with probability `epsilon`, or else `best`, blurred by `noise`."""
        if epsilon and uniform(stream) < epsilon:
            while True:
                level = below(stream, span.count)
                if len(legal) == 0 or legal[span.first + level]:
                    return level
        if noise and span.continuous:
            best += round(noise * standard_normal(stream) * (span.count - 1) / 2)
        return min(max(best, 0), span.count - 1)

    def add_gradient(self, span: Record, level: int, amount: float32, errors: np.ndarray) -> None:
        """Add `amount` times the gradient of a level's advantage at the outputs."""
        for term in range(span.terms):
            errors[span.output + term] += amount * self.curves[term, span.first + level]
        if span.own:
            errors[span.output + span.terms + level] += amount * span.own

    def advantage(self, span: Record, level: int, outputs: np.ndarray) -> float32:
        total = span.own * outputs[span.output + span.terms + level] if span.own else float32(0)
        for term in range(span.terms):
            total += outputs[span.output + term] * self.curves[term, span.first + level]
        return total

    def split(self, action: int, levels: np.ndarray) -> None:
        for head in range(len(levels)):
            levels[head] = action // self.spans[head].place % self.spans[head].count


@compiled
class Levels(NamedTuple):
    """What each level stands for, for the compiled path."""

    spans: np.ndarray
    values: np.ndarray
    latest: np.ndarray

    def action(self, number: int) -> np.ndarray:
        for head in range(len(self.spans)):
            span = self.spans[head]
            level = number // span["place"] % span["count"]
            self.latest[head] = self.values[span["first"] + level]
        return view(self.latest)


class Actions:
    """An action space as heads. Kernels pass an action as one number, with a digit for each head.

    Attributes:
        outputs: How many the network needs.
    """

    def __init__(self, space: spaces.Space, levels: int) -> None:
        self.space = space
        self._low, high, self._continuous = _dimensions(space)
        counts = np.where(self._continuous, 1 + (high > self._low), high - self._low + 1)
        # Many continuous dimensions take fewer levels each, so that an action fits in 62 bits.
        varying = self._continuous & (counts > 1)
        room = (62 - np.log2(counts[~varying]).sum()) / max(varying.sum(), 1)
        if room < 1.6 * varying.any() or counts.max() > MAX_LEVELS:
            raise ValueError(
                f"{space} has too many actions: the limits are 2^62 in all, which is 38 continuous "
                f"dimensions, and {MAX_LEVELS:,} in one. Leave out those that matter least."
            )
        counts[varying] = min(levels, (int(2 ** min(room, 62)) - 1) | 1)
        self._counts = counts.astype(np.int64)
        self._gaps = (high - self._low) / np.maximum(counts - 1, 1)
        self._places = np.cumprod([1, *self._counts[:-1]])
        columns = zip(self._low, self._gaps, self._counts, strict=True)
        self._values = [(low + np.arange(n) * gap).astype(space.dtype) for low, gap, n in columns]
        self._digits = list(zip(self._values, self._places.tolist(), strict=True))
        self.heads, self.outputs = _heads(self._counts, self._places, self._continuous)

    def decode(self, action: int) -> np.ndarray:
        """The environment's action for a kernel's."""
        chosen = [values[action // place % len(values)] for values, place in self._digits]
        return np.array(chosen).reshape(self.space.shape)

    def decoder(self) -> Levels:
        """`decode`, for kernels."""
        values = np.concatenate(self._values, dtype=float)
        return Levels(self.heads.spans, values, np.zeros(len(self._values)))

    def levels(self, actions: Any) -> np.ndarray:
        """The nearest levels to each of a batch of actions. A continuous one is clipped."""
        try:
            values = np.array(list(actions), float).reshape(len(actions), len(self._counts))
        except (TypeError, ValueError):
            raise ValueError(f"Each action must be one of {self.space}, with its shape.") from None
        exact = (values - self._low) / np.where(self._gaps, self._gaps, 1)
        nearest = exact.round().clip(0, self._counts - 1)
        if (wrong := np.isnan(exact) | (nearest != exact) & ~self._continuous).any():
            raise ValueError(f"The action {values[wrong.any(axis=1)][0]} is not in {self.space}.")
        return nearest.astype(np.uint16)

    def encode(self, action: Any) -> int:
        return int(self.levels([action])[0] @ self._places)


def _dimensions(space: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each dimension's least and greatest value, and whether it is continuous."""
    if space.shape is None:
        raise TypeError(
            f"ReplayQ takes Box, Discrete, MultiDiscrete or MultiBinary actions, not {space}. "
            "Give it one of those through a gymnasium.ActionWrapper."
        )
    layout = Layout(space)
    if np.isinf(layout.high - layout.low).any():
        raise ValueError(
            f"The actions, {space}, have no bounds. Give the environment's action_space the range "
            "that is worth trying."
        )
    return layout.low, layout.high, ~layout.whole


def _heads(counts: np.ndarray, places: np.ndarray, continuous: np.ndarray) -> tuple[Heads, int]:
    whole = dict.fromkeys(("first", "count", "place", "output", "terms"), int)
    spans = records(len(counts), **whole, own=float32, continuous=bool)
    scale = _ADVANTAGE_SCALE / math.sqrt(len(counts))
    terms = np.minimum(counts - 1, _DEGREE)
    has_own = ~continuous & (counts - 1 > terms)
    outputs = terms + has_own * counts
    spans["first"], spans["output"] = np.cumsum(counts) - counts, 1 + np.cumsum(outputs) - outputs
    spans["count"], spans["place"], spans["terms"] = counts, places, terms
    spans["own"], spans["continuous"] = has_own * scale * _OWN_SCALE, continuous
    curves = np.concatenate([scale * _polynomials(count) for count in counts], axis=1)
    heads = Heads(spans, np.ascontiguousarray(curves, float32), np.zeros(counts.sum(), float32))
    return heads, 1 + int(outputs.sum())


def _polynomials(count: int) -> np.ndarray:
    """Orthogonal over the levels. Those of higher degree are smaller, and so learn more slowly."""
    degrees = np.arange(1, min(count - 1, _DEGREE) + 1)
    basis, factor = np.linalg.qr(np.vander(np.linspace(-1, 1, count), len(degrees) + 1, True))
    # The signs are fixed, as saved weights depend on them.
    basis *= np.sign(factor.diagonal()) * math.sqrt(count)
    curves = np.zeros((_DEGREE, count))
    curves[degrees - 1] = (basis[:, 1:] * np.minimum(1, (2 if count > 4 else 3) / degrees)).T
    return curves
