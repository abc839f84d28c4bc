"""The arrays that an agent's class declares, which are then made, saved and restored for it."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from gym_features.agents.linear.settings import declared
from gym_features.agents.linear.values import ActionValues, StateValues
from gym_features.checks import number
from gym_features.coders.base import check_feature_count
from gym_features.jit import view

MAX_WEIGHTS = 2**28
# No sound update is this many times the largest reward.
_DIVERGED = 1e12


class Declared:
    """Something that a rule finds on `agent`. The agent keeps what `new` makes in `stored`."""

    per_episode = False  # if so, it has a part for each member, and is not saved
    grows = is_derived = False

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, agent: Any, owner: type | None = None) -> Any:
        return self if agent is None else agent.stored[self.name]

    def __set__(self, agent: Any, value: Any) -> None:
        agent.stored[self.name] = value
        agent.rebuild_kernels()

    def new(self, agent: Any, members: int) -> Any:
        raise NotImplementedError

    def fitted(self, agent: Any, stored: Any) -> Any:
        """`stored` as kernels need it now, after a change of settings or a lack of room."""
        return stored

    def form(self) -> Hashable:
        """All that `accessors` and `upkeep` depend on."""
        return type(self).__name__

    def accessors(self, field: int) -> property | None:
        """How a kernel gets at it from the agent's `field`, unless that is taken as it is."""
        return None

    def upkeep(self, field: int) -> dict[str, Callable[[Any], bool]]:
        """Kernels of the agent: "begin" starts an episode, and "fits" tells if a step has room."""
        return {}

    def saved(self, agent: Any, key: str) -> dict[str, np.ndarray]:
        return dict(_leaves(agent.stored[self.name], key))

    def restored(self, agent: Any, key: str, arrays: Mapping[str, np.ndarray]) -> Any:
        """The inverse of `saved`: what a new agent is to store."""
        return _filled(agent.stored[self.name], key, arrays, self.grows)


class Table(Declared):
    """Weights: `ActionValues` to a rule, and an array of (features, actions) to Python.

    Args:
        per_action: False makes them `StateValues`, and an array of (features,).
        at_zero: Start at 0, and not at the agent's `initial_value`.
    """

    def __init__(self, per_action: bool = True, at_zero: bool = False) -> None:
        self.per_action, self.at_zero = per_action, at_zero

    def __get__(self, agent: Any, owner: type | None = None) -> Any:
        if agent is None:
            return self
        weights = agent.settled().stored[self.name]
        return weights.reshape(-1, agent.n_actions) if self.per_action else weights

    def __set__(self, agent: Any, weights: Any) -> None:
        self.__get__(agent)[...] = weights

    def new(self, agent: Any, members: int) -> np.ndarray:
        coder, cure = agent.coder, "Use a coding with fewer features, or hash_size=."
        check_feature_count(coder.n_features * agent.n_actions, "The weights", cure, MAX_WEIGHTS)
        weights = np.zeros(coder.n_features * (agent.n_actions if self.per_action else 1))
        if agent.initial_value and coder.evenly_active and not self.at_zero:
            weights[:] = agent.initial_value / coder.max_active
        return weights

    def form(self) -> Hashable:
        return f"{'action' if self.per_action else 'state'}_values{'_at_zero' * self.at_zero}"

    def accessors(self, field: int) -> property:
        share = 0.0 if self.at_zero else 1.0

        def action_values(agent: Any) -> ActionValues:
            core, limit = agent.core, _DIVERGED * agent.clock[0].scale
            baseline = share * core.baseline
            return ActionValues(agent[field], core.actions, baseline, core.step_scales, limit)

        def state_values(agent: Any) -> StateValues:
            core, limit = agent.core, _DIVERGED * agent.clock[0].scale
            return StateValues(agent[field], (0,), share * core.baseline, core.step_scales, limit)

        return property(action_values if self.per_action else state_values)

    def saved(self, agent: Any, key: str) -> dict[str, np.ndarray]:
        if not np.isfinite(weights := self.__get__(agent)).all():
            raise ValueError("The weights hold NaN or infinity, so the agent was not saved.")
        return {key: weights}

    def restored(self, agent: Any, key: str, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        if not np.isfinite(weights := like(self.__get__(agent), arrays, key)).all():
            raise ValueError("its weights are not finite")
        return weights.ravel()


class Number(Declared):
    """A number that a rule reads and sets, such as an average reward. It has its start's type."""

    def __init__(self, start: float = 0.0) -> None:
        self.start = start

    def __get__(self, agent: Any, owner: type | None = None) -> Any:
        return self if agent is None else agent.stored[self.name].item()

    def __set__(self, agent: Any, value: float) -> None:
        agent.stored[self.name][0] = number(self.name, value)

    def new(self, agent: Any, members: int) -> np.ndarray:
        return np.array([self.start])

    def accessors(self, field: int) -> property:
        def write(agent: Any, value: float) -> None:
            agent[field][0] = value

        return property(lambda agent: agent[field][0], write)


class Stored(Declared):
    """An array or a struct of any kind, which `make(agent)` makes for a new agent.

    Args:
        grows: Whether the agent may replace its arrays by ones of other lengths.
    """

    def __init__(self, make: Callable[[Any], Any], grows: bool = False) -> None:
        self.make, self.grows = make, grows

    def new(self, agent: Any, members: int) -> Any:
        return self.make(agent)


class Derived(Declared):
    """Whatever `make(agent)` gives. It is made again when a setting changes, and never saved."""

    per_episode = is_derived = True

    def __init__(self, make: Callable[[Any], Any]) -> None:
        self.make = make

    def __get__(self, agent: Any, owner: type | None = None) -> Any:
        return self if agent is None else self.make(agent)

    def new(self, agent: Any, members: int) -> None:
        return None

    def fitted(self, agent: Any, stored: Any) -> Any:
        return self.make(agent)


class PerEpisode(Declared):
    """An array, or with no `shape` a number, that is zero at the start of each episode.

    Args:
        shape: A length, the name of an attribute of the agent that holds it, a tuple of those, or
            a function of the agent that gives any of these.
    """

    per_episode = True

    def __init__(self, shape: Any = (), dtype: Any = float) -> None:
        self.shape, self.dtype = shape, dtype

    def new(self, agent: Any, members: int) -> np.ndarray:
        return np.zeros((members, *self._lengths(agent)), self.dtype)

    def fitted(self, agent: Any, stored: np.ndarray) -> np.ndarray:
        return stored if stored.shape[1:] == self._lengths(agent) else self.new(agent, len(stored))

    def accessors(self, field: int) -> property:
        def write(agent: Any, value: Any) -> None:
            agent[field][agent.member] = value

        return property(lambda agent: view(agent[field][agent.member]), write)

    def upkeep(self, field: int) -> dict[str, Callable[[Any], bool]]:
        def begin(agent: Any) -> bool:
            agent[field][agent.member : agent.member + 1].fill(0)
            return True

        return {"begin": begin}

    def _lengths(self, agent: Any) -> tuple[int, ...]:
        shape = self.shape(agent) if callable(self.shape) else self.shape
        lengths = shape if isinstance(shape, tuple) else (shape,)
        return tuple(getattr(agent, n) if isinstance(n, str) else n for n in lengths)


def main_table(kind: type) -> Table | None:
    """The table that is an agent's `weights`."""
    tables = declared(kind, Table)
    return tables.get("weights") or next(iter(tables.values()), None)


def _parts(struct: tuple[Any, ...], key: str) -> Iterator[tuple[Any, str]]:
    names = getattr(struct, "_fields", range(len(struct)))
    return ((part, f"{key}.{name}") for name, part in zip(names, struct, strict=True))


def _leaves(stored: Any, key: str) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(stored, tuple):
        for part in _parts(stored, key):
            yield from _leaves(*part)
    elif stored is not None:
        yield key, np.asarray(stored)


def _filled(stored: Any, key: str, arrays: Mapping[str, np.ndarray], grows: bool) -> Any:
    """Something like `stored`, from a file's arrays. They are taken over, not copied."""
    if isinstance(stored, tuple):
        parts = (_filled(*part, arrays, grows) for part in _parts(stored, key))
        return getattr(stored, "_make", tuple)(parts)
    if stored is None:
        return None
    found = like(np.asarray(stored), arrays, key, grows)
    return found if isinstance(stored, np.ndarray) else type(stored)(found)


def like(own: np.ndarray, arrays: Mapping[str, np.ndarray], key: str, grows: bool = False) -> Any:
    """An array from a file, if it has the type and shape of `own`."""
    if (found := arrays.get(key)) is None:
        raise ValueError(f"it has no {key}, which the agent's class declares")
    fits = found.ndim == own.ndim if grows else found.shape == own.shape
    if not fits or found.dtype != own.dtype:
        raise ValueError(f"its {key} have the wrong shape or type")
    return np.asarray(found, own.dtype, order="C")
