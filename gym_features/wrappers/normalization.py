"""The statistics of Gymnasium's `NormalizeObservation`, without which an agent is incomplete."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Self

import gymnasium as gym
import numpy as np

from gym_features.checks import float_array, one_of, plain, positive
from gym_features.wrappers.stack import layers, member_copy, own_attribute

_STATE = ("obs_rms", "epsilon", "update_running_mean")


@dataclass(eq=False)
class Normalization:
    source: Any  # the wrapper itself, whose statistics may still move, or what was saved of it
    remote: Any = None  # an AsyncVectorEnv; `source` is then a copy of its first member's wrapper
    _held: Any = None

    @classmethod
    def of(cls, env: Any) -> Self | None:
        """None also for a stack of several, and for the members of SB3's SubprocVecEnv."""
        stack = list(layers(env))
        found = [cls(layer) for layer in stack if is_normalizer(layer)]
        if stack and own_attribute(vector := stack[-1], "env_fns"):
            found += [cls(each, vector) for each in normalizers(member_copy(vector))]
        return found[0] if len(found) == 1 else None

    def moments(self) -> Any:
        """The mean, variance and count: as held, or else as they were when last within reach."""
        if self._held is not None:
            return self._held
        if self.remote is not None:
            with suppress(Exception):  # a closed, busy or broken vector must not cost the weights
                self.source.obs_rms = self.remote.get_attr("obs_rms")[0]
        return self.source.obs_rms

    def hold(self) -> None:
        """Keep to the present statistics, whatever the wrapper goes on to see."""
        self._held = copy.deepcopy(self.moments())

    def follow(self) -> None:
        self._held = None
        self.moments()

    def __bool__(self) -> bool:
        """Whether it has seen an observation."""
        return bool(self.moments().count >= 1)

    def __call__(self, observation: Any) -> np.ndarray:
        moments, epsilon = self.moments(), self.source.epsilon
        if np.shape(observation) != moments.mean.shape:
            raise ValueError(
                f"Expected an observation of shape {moments.mean.shape}, "
                f"but got shape {np.shape(observation)}."
            )
        return ((observation - moments.mean) / np.sqrt(moments.var + epsilon)).astype(np.float32)

    def install(self, env: Any, even_at_home: bool = False) -> Self:
        """Give a frozen copy of these statistics to the normalizer in `env`, or in each member.

        The one that they came from is left to run, unless `even_at_home`. Gives what an agent that
        learns on in `env` is to keep.
        """
        moments, epsilon, found = self.moments(), self.source.epsilon, self._counterpart(env)
        if self._is_home(found) and not even_at_home:
            return self
        if found.remote:
            # Only `obs_rms` can be set from here: NormalizeReward has the other two names as well.
            var = moments.var + (epsilon - found.source.epsilon)
            found.remote.set_attr("obs_rms", _FrozenMoments(moments.mean, var, moments.count))
        for wrapper in normalizers(env):
            wrapper.obs_rms, wrapper.epsilon = copy.deepcopy(moments), epsilon
            wrapper.update_running_mean = False
        found.hold()
        return found

    def is_installed(self, env: Any) -> bool:
        found = self.of(env)
        return found is not None and (self._is_home(found) or found.settings() == self.settings())

    def _is_home(self, found: Self) -> bool:
        return found.remote is self.remote if found.remote else found.source is self.source

    def _counterpart(self, env: Any) -> Self:
        shape, found = self.moments().mean.shape, self.of(env)
        if found is None or found.source.obs_rms.mean.shape != shape:
            raise ValueError(
                "The agent learnt from the output of NormalizeObservation, on observations of "
                f"shape {shape}. This environment needs one such wrapper, as in training and not "
                "in a SubprocVecEnv, to take the agent's statistics."
            )
        return found

    def settings(self) -> dict[str, Any]:
        moments = self.moments()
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


@dataclass
class _FrozenMoments:
    mean: np.ndarray
    var: np.ndarray
    count: float

    def update(self, _: np.ndarray) -> None:
        pass


def is_normalizer(layer: Any) -> bool:
    # Before Gymnasium 1.0, the wrapper could not be frozen, and there was none for vectors.
    return hasattr(type(layer), "update_running_mean") and isinstance(
        layer, gym.wrappers.NormalizeObservation | gym.wrappers.vector.NormalizeObservation
    )


@contextmanager
def frozen_for_a_while(env: Any) -> Iterator[None]:
    """Stop the normalizers in `env`, and afterwards undo that and any `install`."""
    states = [(each, [getattr(each, name) for name in _STATE]) for each in normalizers(env)]
    try:
        for wrapper, _ in states:
            wrapper.update_running_mean = False
        yield
    finally:
        for wrapper, state in states:
            for name, value in zip(_STATE, state, strict=True):
                setattr(wrapper, name, value)


def normalizers(env: Any) -> Iterator[Any]:
    for layer in layers(env):
        if is_normalizer(layer):
            yield layer
        if members := own_attribute(layer, "envs"):
            for member in members:
                yield from normalizers(member)
            return
