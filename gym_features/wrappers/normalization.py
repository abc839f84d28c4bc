"""The statistics of Gymnasium's `NormalizeObservation`, without which an agent is incomplete."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from gym_features.checks import float_array, one_of, plain, positive
from gym_features.wrappers.stack import layers, own_attribute

_STATE = ("obs_rms", "epsilon", "update_running_mean")


class Normalization(NamedTuple):
    source: Any  # the wrapper itself, whose statistics may still move, or what was saved of it

    @classmethod
    def of(cls, env: Any) -> Self | None:
        """None also for a stack of several, and for members that live in other processes."""
        found = list(filter(is_normalizer, layers(env)))
        return cls(found[0]) if len(found) == 1 else None

    def __bool__(self) -> bool:
        """Whether it has seen an observation."""
        return bool(self.source.obs_rms.count >= 1)

    def __call__(self, observation: Any) -> np.ndarray:
        moments, epsilon = self.source.obs_rms, self.source.epsilon
        if np.shape(observation) != moments.mean.shape:
            raise ValueError(
                f"Expected an observation of shape {moments.mean.shape}, "
                f"but got shape {np.shape(observation)}."
            )
        return ((observation - moments.mean) / np.sqrt(moments.var + epsilon)).astype(np.float32)

    def install(self, env: Any) -> None:
        """Give a frozen copy of these statistics to the normalizer in `env`, or in each member."""
        own, found = self.source, self.of(env)
        if found is None or found.source.obs_rms.mean.shape != own.obs_rms.mean.shape:
            raise ValueError(
                "The agent learnt from the output of NormalizeObservation, on observations of "
                f"shape {own.obs_rms.mean.shape}. This environment needs one such wrapper, as in "
                "training and in this process, to take the agent's statistics."
            )
        if found.source is own:
            return
        for wrapper in _normalizers(env):
            wrapper.obs_rms, wrapper.epsilon = copy.deepcopy(own.obs_rms), own.epsilon
            wrapper.update_running_mean = False

    def is_installed(self, env: Any) -> bool:
        found = self.of(env)
        return found is not None and found.settings() == self.settings()

    def settings(self) -> dict[str, Any]:
        moments = self.source.obs_rms
        numbers = {"mean": moments.mean, "var": moments.var, "count": moments.count}
        return plain({**numbers, "dtype": moments.mean.dtype.name, "epsilon": self.source.epsilon})

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        from gymnasium.wrappers.utils import RunningMeanStd

        dtype = one_of("dtype", settings["dtype"], ("float32", "float64"))
        mean, var = (float_array(name, settings[name]).astype(dtype) for name in ("mean", "var"))
        if mean.shape != var.shape or (var < 0).any():
            raise ValueError("its statistics are impossible")
        moments = RunningMeanStd(epsilon=positive("count", settings["count"]))
        moments.mean, moments.var = mean, var
        epsilon = positive("epsilon", settings["epsilon"])
        return cls(SimpleNamespace(obs_rms=moments, epsilon=epsilon))


def is_normalizer(layer: Any) -> bool:
    # Before Gymnasium 1.0, the wrapper could not be frozen, and there was none for vectors.
    return hasattr(type(layer), "update_running_mean") and isinstance(
        layer, gym.wrappers.NormalizeObservation | gym.wrappers.vector.NormalizeObservation
    )


@contextmanager
def frozen_for_a_while(env: Any) -> Iterator[None]:
    """Stop the normalizers in `env`, and afterwards undo that and any `install`."""
    states = [(each, [getattr(each, name) for name in _STATE]) for each in _normalizers(env)]
    try:
        for wrapper, _ in states:
            wrapper.update_running_mean = False
        yield
    finally:
        for wrapper, state in states:
            for name, value in zip(_STATE, state, strict=True):
                setattr(wrapper, name, value)


def _normalizers(env: Any) -> Iterator[Any]:
    for layer in layers(env):
        if is_normalizer(layer):
            yield layer
        if members := own_attribute(layer, "envs"):
            for member in members:
                yield from _normalizers(member)
            return
