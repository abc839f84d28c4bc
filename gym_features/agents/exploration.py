"""How value-based agents explore: one small family, shared by the TD agents and DQN."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from gym_features.agents.linear.choosing import (
    BOLTZMANN,
    EPSILON_GREEDY,
    RANDOM_NOISE,
    Explorer,
    Schedule,
    apply_mask,
)
from gym_features.checks import number, one_of, whole_number
from gym_features.jit import bind
from gym_features.wrappers.masks import MaskFormat


@dataclass(frozen=True)
class Exploration:
    """An amount of exploration: constant, or moving in a straight line to `end` over `steps`.

    The steps are those of the agent's whole life, so a decay carries on over calls of `learn`.
    Ties are broken at random, and a masked action is never chosen.

    Args:
        end: The amount after the decay. By default, the amount is constant.
        steps: How many steps the decay takes.
    """

    kind: ClassVar[str]
    _code: ClassVar[int]
    _most: ClassVar[float] = math.inf

    _: KW_ONLY
    end: float | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        name = dataclasses.fields(self)[-1].name
        checked = {name: number(name, getattr(self, name), 0, self._most)}
        if (self.end is None) != (self.steps is None):
            raise ValueError("A decay needs both end= and steps=, such as end=0.01, steps=100_000.")
        if self.end is not None:
            checked["end"] = number("end", self.end, 0, self._most)
            checked["steps"] = whole_number("steps", self.steps, 1, 2**62)
        vars(self).update(checked)

    @functools.cached_property
    def kernel(self) -> Explorer:
        start = getattr(self, dataclasses.fields(self)[-1].name)
        end = start if self.end is None else self.end
        return Explorer(self._code, Schedule(start, end, self.steps or 0))

    def at(self, step: int) -> float:
        """The epsilon, temperature or scale after `step` steps."""
        return self.kernel.amount.at(step)

    def choose(
        self, values: np.ndarray, step: int, stream: np.ndarray, action_masks: Any = None
    ) -> np.ndarray:
        """An action for each row of `values`, drawn from a `randomness.new_stream`."""
        values = np.array(values, float, order="C", ndmin=2)
        actions = np.zeros(len(values), np.int64)
        legal = np.zeros((len(values), 0), np.int8)
        if action_masks is not None:
            legal = _mask_format(values.shape[1]).rows(action_masks, len(values))
        self._choose_rows(values, legal, int(step), stream, actions)
        return actions

    def settings(self) -> dict[str, Any]:
        """JSON data for `as_exploration`."""
        return {"kind": self.kind, **dataclasses.asdict(self)}

    @functools.cached_property
    def _choose_rows(self) -> Any:
        masks, stream = np.zeros((1, 1), np.int8), np.zeros(1, np.uint64)
        like = (np.zeros((1, 1)), masks, 0, stream, np.zeros(1, np.int64))
        return bind(_choose_rows, self.kernel, like=like)

    def __getstate__(self) -> dict[str, Any]:
        # SB3 pickles this into saved models, which must not depend on our kernels.
        return dataclasses.asdict(self)


@dataclass(frozen=True)
class EpsilonGreedy(Exploration):
    """A uniformly random action with probability `epsilon`, and otherwise the best.

    Args:
        epsilon: The probability of a random action.
    """

    kind = "epsilon-greedy"
    _code = EPSILON_GREEDY
    _most = 1.0

    epsilon: float = 0.1


@dataclass(frozen=True)
class Boltzmann(Exploration):
    """Each action with a probability in proportion to exp(value / temperature).

    Args:
        temperature: The difference in value that makes an action e times as likely.
    """

    kind = "boltzmann"
    _code = BOLTZMANN

    temperature: float = 1.0


@dataclass(frozen=True)
class RandomNoise(Exploration):
    """The best action after normal noise of deviation `scale` is added to each value.

    Args:
        scale: The standard deviation of the noise.
    """

    kind = "noise"
    _code = RANDOM_NOISE

    scale: float = 1.0


EXPLORATIONS = {each.kind: each for each in (EpsilonGreedy, Boltzmann, RandomNoise)}
_BY_AMOUNT = {dataclasses.fields(each)[-1].name: kind for kind, each in EXPLORATIONS.items()}


def as_exploration(value: Any) -> Exploration:
    """`value` itself, or the exploration that a mapping like `{"temperature": 0.5}` describes."""
    if isinstance(value, Exploration):
        return value
    if not isinstance(value, Mapping):
        raise TypeError(
            "exploration must be EpsilonGreedy(...), Boltzmann(...) or RandomNoise(...), "
            f"not {value!r}."
        )
    arguments = dict(value)
    implied = next((_BY_AMOUNT[name] for name in arguments if name in _BY_AMOUNT), "epsilon-greedy")
    kind = EXPLORATIONS[one_of("exploration", arguments.pop("kind", implied), EXPLORATIONS)]
    for name in arguments:
        one_of(f"{kind.kind} setting", name, (field.name for field in dataclasses.fields(kind)))
    return kind(**arguments)


NO_MASK = np.zeros(0, np.int8)


@functools.cache
def _mask_format(actions: int) -> MaskFormat:
    return MaskFormat(spaces.Discrete(actions))


def _choose_rows(
    explorer: Explorer,
    values: np.ndarray,
    legal: np.ndarray,
    step: int,
    stream: np.ndarray,
    actions: np.ndarray,
) -> None:
    for row in range(len(values)):
        apply_mask(values[row], legal[row])
        actions[row] = explorer.choose(values[row], step, stream)
