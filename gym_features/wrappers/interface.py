"""What an agent learnt under, and holding other environments to that."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gym_features.checks import one_of, whole_number
from gym_features.coders import Coder, LinearCoder, OneHotCoder, TableCoder, coder_from_settings
from gym_features.coders.layout import Layout
from gym_features.coders.spaces import (
    describe_space,
    leaves_of,
    numeric_parts,
    space_from_description,
)
from gym_features.wrappers import recoding, stack
from gym_features.wrappers.actions import DiscreteActions
from gym_features.wrappers.coding import CODINGS
from gym_features.wrappers.effects import effects_of
from gym_features.wrappers.normalization import (
    GYMNASIUMS,
    NORMALIZERS,
    Normalizer,
    check_statistics,
    normalizer_kind,
    shares_normalizer,
)
from gym_features.wrappers.stack import action_space_of, find_coder, is_vector, observation_space_of

# The second is its name before Gymnasium 1.0.
_FrameStack: Any = getattr(gym.wrappers, "FrameStackObservation", None) or gym.wrappers.FrameStack  # type: ignore[attr-defined]
FRAME_STACK = _FrameStack.__name__
_SPACES = ("observation_space", "action_space", "raw_actions")
_PLAIN = ("action_levels", "preprocessing", "others", "history")
_MAX_TABLE = 2**20


class Lack(NamedTuple):
    """What an agent must add to an environment, which has all the rest."""

    stages: list[str]  # the names of its normalizer and its frame stack, from the inside out
    coding: bool
    menu: bool


@dataclass(eq=False)
class Interface:
    """Every agent keeps one, and saves it.

    The agent can repeat its coding, its menu of actions, its normalizer and its frame stack. Any
    other wrapper that may have changed observations or actions it knows by name, and insists on.
    """

    observation_space: Any  # of what the wrapped environment emits
    action_space: Any
    coder: Any  # from raw observations to features; None for an agent that needs none
    action_levels: Any = None  # of a `DiscreteActions` wrapper
    raw_actions: Any = None  # the space beneath that wrapper
    preprocessing: list[str] | None = None  # the observations' wrappers, outermost first
    others: list[str] | None = None  # the actions' wrappers, and any second coding
    history: int | None = None  # the number of frames that were stacked
    _normalizer: Normalizer | None = None
    _home: Any = field(default=None, repr=False)  # where it learns, if that has more to tell
    _is_stale: bool = False  # all this is to be read again from there, once it learns
    _follows: bool = False  # its statistics: until it first stops learning, and while it learns

    @classmethod
    def of(cls, env: Any, coder: Coder | None = None) -> Self:
        """That of an agent which is to learn in `env`. By default, its coder is the coding's."""
        wrappers = stack.wrappers_in(_checked(env))
        seen = numeric_parts(observation_space_of(env))
        found = cls(seen, action_space_of(env), coder or find_coder(env), _follows=True)
        coding, menu = (next(filter(test, wrappers), None) for test in (stack.is_coding, _is_menu))
        if menu is not None:
            found.action_levels = stack.wrapper_attribute(env, menu, "levels")
            found.raw_actions = stack.wrapper_attribute(env, menu, "raw_actions")
        repeated = (menu, coding if found.is_coded else None)
        found.preprocessing, found.others = [], []
        for wrapper in (each for each in wrappers if each not in repeated):
            effects = {"actions"} if stack.is_coding(wrapper) else effects_of(wrapper)
            # Flattening keeps the values, so its lack shows in the space or does no harm.
            if "observations" in effects and not _is(wrapper, gym.wrappers.FlattenObservation):
                found.preprocessing.append(_name(wrapper))
            if "actions" in effects:
                found.others.append(_name(wrapper))
            if _is(wrapper, _FrameStack):
                found.history = _history(env, wrapper)
        if found.normalizes:
            found._home, found._normalizer = env, Normalizer.of(env)
        if stack.hides_wrappers(env):
            found._home, found._is_stale, found.others = env, True, None
        return found

    @property
    def is_coded(self) -> bool:
        """Whether a wrapper applies the coder."""
        return self.coder is not None and self.coder.kind in CODINGS

    @cached_property
    def reader(self) -> Coder:
        """From what the wrapped environment emits to the coder's features."""
        if not self.is_coded:
            return self.coder
        if isinstance(emitted := self.coder.output_space, spaces.Discrete):
            return TableCoder(emitted)
        return (OneHotCoder if isinstance(emitted, spaces.MultiDiscrete) else LinearCoder)(emitted)

    @property
    def is_table(self) -> bool:
        return self.coder.evenly_active and self.coder.max_active == 1

    @property
    def normalizes(self) -> bool:
        return any(name in NORMALIZERS for name in self.preprocessing or ())

    @property
    def normalizer(self) -> Normalizer | None:
        """The statistics as they are while the agent learns, and after that as they last were."""
        if self._follows:
            self.follow_statistics()
        return self._normalizer

    @contextmanager
    def learning(self) -> Iterator[None]:
        self._follows = True
        try:
            yield
        finally:
            self._follows = False
            self.follow_statistics()

    def follow_statistics(self) -> None:
        """Take a new snapshot. Call this now and then: Ctrl-C ends the workers that may hold it."""
        if self._home is None:
            return
        with suppress(Exception):  # a closed, busy or broken vector must not cost the weights
            if self._is_stale:
                vars(self).update(vars(self.of(self._home, self.coder)), _follows=self._follows)
            else:
                self._normalizer = Normalizer.of(self._home)

    def lack_in(self, env: Any) -> Lack:
        """What `env` lacks, or what a bare reading does if it is None.

        Raises:
            ValueError: The agent cannot make that up, so it would answer for another task.
        """
        normalizer, wrappers = self.normalizer, stack.wrappers_in(env)
        present, names = set(map(_name, wrappers)), self.preprocessing or []
        if self.preprocessing is not None and not self.normalizes and present & set(NORMALIZERS):
            raise ValueError(
                "The agent learnt from observations that were not normalized, so this "
                "environment's would mean something else to it. Take that wrapper off."
            )
        needs_coding = self.is_coded and not recoding.has_coding(env, self.coder)
        # The last things that were done to observations can be repeated, unless they are coded.
        held = dict.fromkeys(NORMALIZERS, normalizer is not None) | {
            FRAME_STACK: bool(self.history)
        }
        stages: list[str] = []
        for name in names if needs_coding or not self.is_coded else ():
            if not held.get(name) or name in present or names.count(name) > 1:
                break
            stages.insert(0, name)
        rest = dict.fromkeys([*names[len(stages) :], *(self.others or ())])
        if lacking := [name for name in rest if name not in present]:
            raise _lack_error(lacking, "a controller cannot repeat" if env is None else None)
        needs_menu = self.action_levels is not None and not any(map(_is_menu, wrappers))
        if env is not None:
            actions = action_space_of(env)  # which may be a menu of its own making
            needs_menu &= not isinstance(actions, spaces.Discrete) or actions == self.raw_actions
            _check_actions(self.raw_actions if needs_menu else self.action_space, actions)
            if needs_coding and FRAME_STACK not in stages:
                recoding.coding_arguments(env, self.coder)
        return Lack(stages, needs_coding, needs_menu)

    def wrap(self, env: Any) -> Any:
        """`env`, single or vector, with what it lacks, and with the agent's statistics."""
        lack = self.lack_in(_checked(env))
        for name in lack.stages:
            if is_vector(env) or name not in (FRAME_STACK, GYMNASIUMS):
                raise _lack_error([name])
            is_stack = name == FRAME_STACK
            env = (
                _FrameStack(env, self.history)
                if is_stack
                else gym.wrappers.NormalizeObservation(env)
            )
        if not shares_normalizer(env, self._home):
            self.install_statistics(env)
        env = self.with_menu(env) if lack.menu else env
        return recoding.with_coding(env, self.coder) if lack.coding else env

    def with_menu(self, env: Any) -> Any:
        if is_vector(env):
            from gym_features.wrappers import vector

            return vector.DiscreteActions(env, self.action_levels)
        if self.raw_actions not in (None, env.action_space):  # it learnt within narrower bounds
            env = gym.Wrapper(env)
            env.action_space = self.raw_actions
        return DiscreteActions(env, self.action_levels)

    def install_statistics(self, env: Any) -> None:
        """Give a frozen copy to the `NormalizeObservation` of `env`. SB3 loads its own."""
        if GYMNASIUMS in (self.preprocessing or ()) and (normalizer := self.normalizer):
            normalizer.install(env)

    def check_statistics(self, env: Any) -> None:
        """Raise ValueError unless any `NormalizeObservation` in `env` may have the agent's own."""
        if self.normalizes and not shares_normalizer(env, self._home):
            check_statistics(self.normalizer, env)

    def check(self, env: Any) -> None:
        """Raise ValueError unless `env` has this coding and these spaces, bounds apart."""
        seen, coder = numeric_parts(observation_space_of(_checked(env))), self.coder
        found = None if isinstance(coder, LinearCoder) else find_coder(env)
        if found is None and coder is not None and not self.is_coded:
            found = type(coder)(seen, **coder.arguments)
        recoding.check_same_coding(coder, found)
        recoding.check_shapes("The agent", self.observation_space, seen)
        _check_actions(self.action_space, action_space_of(env))

    def moved_to(self, env: Any) -> Self:
        """That of the agent once it is set to learn on in `env`, which gets its statistics.

        Until it has learnt there, it still needs what it learnt under before.
        """
        self.check(env)
        if not shares_normalizer(env, self._home):
            self.install_statistics(env)
        if self.preprocessing is None or self.others is None:
            return self.of(env, self.coder)
        return replace(self, _normalizer=self.normalizer, _home=env, _is_stale=True, _follows=False)

    def settings(self) -> dict[str, Any]:
        normalizer = self.normalizer
        return {
            **{name: _maybe(describe_space, getattr(self, name)) for name in _SPACES},
            **{name: getattr(self, name) for name in _PLAIN},
            "coder": self.coder and self.coder.settings(),
            "normalization": normalizer.settings() if normalizer else None,
        }

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        """What an older file does not say is None."""
        coder = _maybe(coder_from_settings, settings["coder"])
        seen, actions, raw = (_maybe(space_from_description, settings.get(n)) for n in _SPACES)
        if seen is None:
            seen = coder.output_space if coder.kind in CODINGS else coder.input_space
        levels, *names, history = map(settings.get, _PLAIN)
        preprocessing, others = (each and list(map(str, each)) for each in names)
        history = history and whole_number("history", history)
        normalizer = _maybe(Normalizer.from_settings, settings.get("normalization"))
        return cls(seen, actions, coder, levels, raw, preprocessing, others, history, normalizer)


def interface_of(env: Any, features: str) -> Interface:
    """That of an agent which needs a coder: a coding wrapper's, or else a table of a finite space.

    Args:
        features: For any other space "auto" is an error, and "raw" takes its numbers as they are.
            "linear" always does.
    """
    space = observation_space_of(_checked(env))
    if one_of("features", features, ("auto", "linear", "raw")) == "linear":
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            raise ValueError(
                f'features="linear" needs feature vectors, but the observations, {space}, are '
                "indices. Leave features= out."
            )
        return Interface.of(env, LinearCoder(space))
    if coder := find_coder(env):
        return Interface.of(env, coder)
    if features == "raw":
        layout = Layout(space := numeric_parts(space))
        is_small = layout.listed.all() and np.prod(layout.high - layout.low + 1.0) <= _MAX_TABLE
        return Interface.of(env, TableCoder(space) if is_small else LinearCoder(space, True))
    if any(isinstance(leaf, spaces.Box) for leaf in leaves_of(space)):
        raise ValueError(
            f"The observations, {space}, are not features or a finite set of states. Code them:\n"
            "    env = gf.TileCoding(env)\n"
            'or pass features="linear" if they are your own feature vectors.'
        )
    return Interface.of(env, TableCoder(space))


def _check_actions(own: Any, space: Any) -> None:
    """The agent may keep to a part of a Box."""
    are_boxes = all(isinstance(each, spaces.Box) for each in (own, space))
    if (
        are_boxes
        and own.shape == space.shape
        and np.all((space.low <= own.low) & (own.high <= space.high))
    ):
        return
    if own is not None and describe_space(own) != describe_space(space):
        raise ValueError(
            f"The agent acts in {own}, but the environment takes {space}. Give an environment "
            "like the one it was trained on, with the action wrappers of training."
        )


def _lack_error(names: list[str], why: str | None = None) -> ValueError:
    return ValueError(
        f"The agent learnt under {' and '.join(names)}, which {why or 'this environment lacks'}. "
        "Its observations or actions may mean something else without that. Use an environment "
        "that is wrapped as in training or, to do without, a function that calls `predict`."
    )


def _checked(env: Any) -> Any:
    if not hasattr(env, "observation_space"):
        raise TypeError(f"An agent needs an environment, such as gym.make(id), not {env!r}.")
    return env


def _name(wrapper: Any) -> str:
    return normalizer_kind(wrapper) or stack.wrapper_name(wrapper)


def _is_menu(wrapper: Any) -> bool:
    return _is(wrapper, DiscreteActions) or stack.own_attribute(wrapper, "raw_actions") is not None


def _is(wrapper: Any, kind: type) -> bool:
    return kind in (wrapper, type(wrapper))


def _history(env: Any, wrapper: Any) -> int | None:
    """How many frames it stacks, if it pads them as the agent would: with the first."""
    if FRAME_STACK == "FrameStack":
        return int(stack.wrapper_attribute(env, wrapper, "num_stack"))
    is_usual = stack.wrapper_attribute(env, wrapper, "padding_type") == "reset"
    return int(stack.wrapper_attribute(env, wrapper, "stack_size")) if is_usual else None


def _maybe(convert: Any, value: Any) -> Any:
    return None if value is None else convert(value)
