"""The statistics by which an agent's observations were normalized, without which it is lost."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import gymnasium as gym
import numpy as np

from gym_features.checks import float_array, one_of, plain, positive
from gym_features.wrappers.stack import (
    is_vector,
    layers,
    member_caller,
    own_attribute,
    wrapper_attribute,
    wrappers_in,
)

NORMALIZERS = GYMNASIUMS, SB3S = "NormalizeObservation", "VecNormalize"
_STATE = ("obs_rms", "epsilon", "update_running_mean")


@dataclass
class Moments:
    """Fixed statistics, which also serve as the `obs_rms` of a wrapper."""

    mean: np.ndarray
    var: np.ndarray
    count: float

    def update(self, _: np.ndarray) -> None:
        pass


@dataclass(eq=False)
class Normalizer:
    """A snapshot of a `NormalizeObservation` or a `VecNormalize`."""

    obs_rms: Any  # moments, or a dict of them for the parts of a Dict observation
    epsilon: float
    clip: float = np.inf

    @classmethod
    def of(cls, env: Any) -> Self | None:
        """That of `env`, or of a vector's first member. None if there is not exactly one."""
        stack = wrappers_in(env)
        found = [wrapper for wrapper in stack if normalizer_kind(wrapper)]
        if len(found) != 1:
            return None
        if (wrapper := found[0]) in layers(env):
            clip = own_attribute(wrapper, "clip_obs") or np.inf
            return cls(copy.deepcopy(wrapper.obs_rms), wrapper.epsilon, clip)
        if gym.wrappers.NormalizeReward in stack[: stack.index(wrapper)]:
            return None  # known only as a class, whose epsilon hides the other
        epsilon = wrapper_attribute(env, wrapper, "epsilon")
        return cls(env.unwrapped.get_attr("obs_rms")[0], epsilon)

    def __bool__(self) -> bool:
        """Whether it has seen an observation."""
        return all(moments.count >= 1 for moments in self._parts().values())

    def __call__(self, observation: Any) -> Any:
        """One observation or a batch, normalized."""
        if not isinstance(self.obs_rms, dict):
            return self._scaled(observation, self.obs_rms)
        return observation | {k: self._scaled(observation[k], m) for k, m in self.obs_rms.items()}

    def install(self, env: Any) -> None:
        """Give a frozen copy to the `NormalizeObservation` in `env`, or in each of its members."""
        moments, found = self.obs_rms, self.of(env)
        if found is None or np.shape(found.obs_rms.mean) != moments.mean.shape:
            raise ValueError(
                "The agent learnt from the output of NormalizeObservation, on observations of "
                f"shape {moments.mean.shape}. This environment needs one such wrapper, as in "
                "training, to take the agent's statistics."
            )
        for wrapper in (local := list(normalizers(env))):
            wrapper.obs_rms, wrapper.epsilon = copy.deepcopy(moments), self.epsilon
            wrapper.update_running_mean = False
        if not local:  # in workers only `obs_rms` is set: NormalizeReward has the other names too
            fixed = Moments(
                moments.mean, moments.var + (self.epsilon - found.epsilon), moments.count
            )
            member_caller(env.unwrapped)("set_wrapper_attr", "obs_rms", fixed)

    def settings(self) -> dict[str, Any]:
        parts = {
            key: plain({"mean": m.mean, "var": m.var, "count": m.count, "dtype": m.mean.dtype.name})
            for key, m in self._parts().items()
        }
        clip = {"clip": float(self.clip)} if np.isfinite(self.clip) else {}
        return {**parts.get(None, {"parts": parts}), "epsilon": float(self.epsilon), **clip}

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        parts = {key: _read_moments(part) for key, part in settings.get("parts", {}).items()}
        clip = positive("clip", settings["clip"]) if "clip" in settings else np.inf
        return cls(parts or _read_moments(settings), positive("epsilon", settings["epsilon"]), clip)

    def _parts(self) -> dict[Any, Any]:
        return self.obs_rms if isinstance(self.obs_rms, dict) else {None: self.obs_rms}

    def _scaled(self, observation: Any, moments: Any) -> np.ndarray:
        shape, given = moments.mean.shape, np.shape(observation)
        if shape not in (given, given[1:], (*given, 1)):
            raise ValueError(f"Expected an observation of shape {shape}, but got shape {given}.")
        scaled = (observation - moments.mean) / np.sqrt(moments.var + self.epsilon)
        return scaled.clip(-self.clip, self.clip).astype(np.float32)


def _read_moments(settings: dict[str, Any]) -> Any:
    from gymnasium.wrappers.utils import RunningMeanStd

    dtype = one_of("dtype", settings["dtype"], ("float32", "float64"))
    mean, var = (float_array(name, settings[name]).astype(dtype) for name in ("mean", "var"))
    if mean.shape != var.shape or (var < 0).any():
        raise ValueError("its statistics are impossible")
    moments = RunningMeanStd(epsilon=positive("count", settings["count"]))
    moments.mean, moments.var = mean, var
    return moments


def normalizer_kind(wrapper: Any) -> str | None:
    """Which of `NORMALIZERS` a wrapper or its class is, if its statistics can be kept."""
    kind = wrapper if isinstance(wrapper, type) else type(wrapper)
    if hasattr(kind, "normalize_obs"):
        return SB3S if own_attribute(wrapper, "norm_obs") else None
    # Before Gymnasium 1.0, the wrapper could not be frozen, and there was none for vectors.
    is_gymnasiums = hasattr(kind, "update_running_mean") and issubclass(
        kind, gym.wrappers.NormalizeObservation | gym.wrappers.vector.NormalizeObservation
    )
    return GYMNASIUMS if is_gymnasiums else None


def normalizers(env: Any) -> Iterator[Any]:
    """Each `NormalizeObservation` in `env`, and in any members that are in this process."""
    for layer in layers(env):
        if normalizer_kind(layer) == GYMNASIUMS:
            yield layer
        if members := own_attribute(layer, "envs"):
            for member in members:
                yield from normalizers(member)
            return


def shares_normalizer(env: Any, home: Any) -> bool:
    """Whether `env` has the very normalizer that `home` has, if there is a `home`."""
    if own := list(normalizers(home)):
        return any(each in own for each in normalizers(env))
    return home is not None and is_vector(env) and env.unwrapped is home.unwrapped


def check_statistics(ours: Normalizer | None, env: Any) -> None:
    """Raise ValueError if a `NormalizeObservation` in `env` cannot have an agent's statistics."""
    if ours is None and any(each.update_running_mean for each in normalizers(env)):
        raise ValueError(
            "The agent does not hold the statistics of the NormalizeObservation that it learnt "
            "under. Give this environment's wrapper the `obs_rms` of training, such as "
            "envs.get_attr('obs_rms')[0], and set its `update_running_mean` to False."
        )
    if ours and GYMNASIUMS in map(normalizer_kind, wrappers_in(env)):
        theirs, probe = Normalizer.of(env), ours.obs_rms.mean + 1
        if theirs is None or not np.allclose(ours(probe), theirs(probe), 1e-6, 0):
            raise ValueError(
                "The agent learnt from normalized observations, and needs the same statistics. "
                "Use the environment that expert.wrap(env) gives."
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
