"""The statistics of Gymnasium's `NormalizeObservation`, without which an agent is incomplete."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np

from gym_features.checks import float_array, plain, positive
from gym_features.wrappers.stack import layers, own_attribute

NORMALIZER = "NormalizeObservation"
_STATE = ("obs_rms", "epsilon", "update_running_mean")


class Normalization(NamedTuple):
    source: Any  # the wrapper itself, whose statistics may still move, or what was saved of it

    @classmethod
    def of(cls, env: Any) -> Self | None:
        return next(map(cls, _normalizers(env)), None)

    def __call__(self, observation: Any) -> np.ndarray:
        moments, epsilon = self.source.obs_rms, self.source.epsilon
        return ((observation - moments.mean) / np.sqrt(moments.var + epsilon)).astype(np.float32)

    def fill_in(self, env: Any) -> None:
        """Give these statistics, frozen, to each normalizer in `env` that has seen nothing yet."""
        for wrapper in _normalizers(env):
            if wrapper.obs_rms.count < 1 and wrapper is not self.source:
                self._install(wrapper)

    @contextmanager
    def lent_to(self, env: Any) -> Iterator[None]:
        """For a while, `env` has these statistics and leaves them as they are."""
        states = [
            (each, {name: getattr(each, name) for name in _STATE}) for each in _normalizers(env)
        ]
        try:
            for wrapper, _ in states:
                self._install(wrapper)
            yield
        finally:
            for wrapper, state in states:
                for name, value in state.items():
                    setattr(wrapper, name, value)

    def settings(self) -> dict[str, Any]:
        moments = self.source.obs_rms
        numbers = {"mean": moments.mean, "var": moments.var, "count": moments.count}
        return plain({**numbers, "dtype": moments.mean.dtype.name, "epsilon": self.source.epsilon})

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        from gymnasium.wrappers.utils import RunningMeanStd

        moments = RunningMeanStd(epsilon=positive("count", settings["count"]))
        moments.mean, moments.var = (
            float_array(name, settings[name]).astype(settings["dtype"]) for name in ("mean", "var")
        )
        return cls(
            SimpleNamespace(obs_rms=moments, epsilon=positive("epsilon", settings["epsilon"]))
        )

    def _install(self, wrapper: Any) -> None:
        if wrapper.obs_rms.mean.shape == self.source.obs_rms.mean.shape:
            wrapper.obs_rms, wrapper.epsilon = self.source.obs_rms, self.source.epsilon
            wrapper.update_running_mean = False


def _normalizers(env: Any) -> Iterator[Any]:
    for layer in layers(env):
        # Before Gymnasium 1.0, the wrapper could not be frozen.
        if type(layer).__name__ == NORMALIZER and hasattr(type(layer), "update_running_mean"):
            yield layer
        if members := own_attribute(layer, "envs"):
            for member in members:
                yield from _normalizers(member)
            return
