"""What an agent learnt under, and holding other environments to that."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gym_features.checks import one_of, whole_number
from gym_features.coders import Coder, LinearCoder, OneHotCoder, TableCoder, coder_from_settings
from gym_features.coders.layout import Layout
from gym_features.coders.spaces import describe_space, numeric_parts, space_from_description
from gym_features.wrappers import normalization, stack
from gym_features.wrappers.actions import DiscreteActions
from gym_features.wrappers.coding import CODINGS, chosen_space
from gym_features.wrappers.effects import effects_of
from gym_features.wrappers.normalization import NORMALIZERS, Normalizer, normalizers
from gym_features.wrappers.stack import action_space_of, find_coder, is_vector, observation_space_of

# The second is its name before Gymnasium 1.0.
FRAME_STACK: Any = getattr(gym.wrappers, "FrameStackObservation", None) or gym.wrappers.FrameStack  # type: ignore[attr-defined]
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
    _home: Any = field(default=None, repr=False)  # the environment, if it has more to tell
    _follows: bool = False  # until the agent first stops learning, and whenever it learns

    @classmethod
    def of(cls, env: Any, coder: Coder | None = None) -> Self:
        """That of an agent which is to learn in `env`. By default, its coder is the coding's."""
        wrappers = stack.wrappers_in(_checked(env))
        seen = numeric_parts(observation_space_of(env))
        found = cls(seen, action_space_of(env), coder or find_coder(env), None, None, [], [])
        coding, menu = (next(filter(test, wrappers), None) for test in (stack.is_coding, _is_menu))
        if menu is not None:
            found.action_levels = stack.wrapper_attribute(env, menu, "levels")
            found.raw_actions = stack.wrapper_attribute(env, menu, "raw_actions")
        for wrapper in wrappers:
            kind = wrapper if isinstance(wrapper, type) else type(wrapper)
            # Flattening keeps the values, so its lack shows in the space or does no harm.
            if (
                (wrapper is coding and found.is_coded)
                or wrapper is menu
                or kind is gym.wrappers.FlattenObservation
            ):
                continue
            effects = effects_of(wrapper)
            if "observations" in effects and not stack.is_coding(wrapper):
                found.preprocessing.append(_name(wrapper))
            if "actions" in effects or stack.is_coding(wrapper):
                found.others.append(_name(wrapper))
            if kind is FRAME_STACK and _pads_with_first_frame(env, wrapper):
                size = (
                    "stack_size" if hasattr(gym.wrappers, "FrameStackObservation") else "num_stack"
                )
                found.history = int(stack.wrapper_attribute(env, wrapper, size))
        if stack.hides_wrappers(env):
            found._home, found.others = env, None
        if found.normalizes:
            found._home, found._normalizer = env, Normalizer.of(env)
        found._follows = True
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
        if self._home is not None:
            with suppress(Exception):  # a closed, busy or broken vector must not cost the weights
                if self.others is None:
                    vars(self).update(vars(self.of(self._home, self.coder)), _follows=self._follows)
                else:
                    self._normalizer = Normalizer.of(self._home)

    def lack_in(self, env: Any) -> Lack:
        """What `env` lacks, or what a bare reading does if it is None.

        Raises:
            ValueError: The agent cannot make that up, so it would answer for another task.
        """
        if self._follows:
            self.follow_statistics()
        wrappers = stack.wrappers_in(env)
        present, is_coded = set(map(_name, wrappers)), self._is_coded_in(env)
        if self.preprocessing is not None and not self.normalizes and present & set(NORMALIZERS):
            raise ValueError(
                "The agent learnt from observations that were not normalized, so this "
                "environment's would mean something else to it. Take that wrapper off."
            )
        stages = [] if is_coded else self._outer_stages(present)
        rest = (self.preprocessing or [])[len(stages) :] + (self.others or [])
        if lacking := [name for name in dict.fromkeys(rest) if name not in present]:
            raise _lack_error(lacking, "a controller cannot repeat" if env is None else None)
        needs_menu = self.action_levels is not None and not any(map(_is_menu, wrappers))
        if env is not None and needs_menu:
            actions = action_space_of(env)  # it may have a menu of its own making
            needs_menu = not isinstance(actions, spaces.Discrete) or actions == self.raw_actions
        if env is not None:
            _check_actions(self.raw_actions if needs_menu else self.action_space, env)
            if self.is_coded and not is_coded and FRAME_STACK.__name__ not in stages:
                _check_shapes("The coder", self.coder.input_space, self._chosen_space(env))
        return Lack(stages[::-1], self.is_coded and not is_coded, needs_menu)

    def wrap(self, env: Any) -> Any:
        """`env`, single or vector, with what it lacks, and with the agent's statistics."""
        lack = self.lack_in(env)
        if lack.stages and (is_vector(env) or normalization.SB3S in lack.stages):
            raise _lack_error(lack.stages)
        for name in lack.stages:
            is_stack = name == FRAME_STACK.__name__
            env = (
                FRAME_STACK(env, self.history)
                if is_stack
                else gym.wrappers.NormalizeObservation(env)
            )
        if not self._is_at_home(env):
            self.install_statistics(env)
        env = self.with_menu(env) if lack.menu else env
        return self._coded(env) if lack.coding else env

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
        normalizer = (
            self.normalizer if normalization.GYMNASIUMS in (self.preprocessing or ()) else None
        )
        if normalizer and normalizer.has_seen_any:
            normalizer.install(env)

    def check_statistics(self, env: Any) -> None:
        """Raise ValueError unless the `NormalizeObservation` of `env` may have the agent's own."""
        if normalization.GYMNASIUMS not in map(_name, stack.wrappers_in(env)) or self._is_at_home(
            env
        ):
            return
        if self.normalizer is None and any(each.update_running_mean for each in normalizers(env)):
            raise ValueError(
                "The agent does not hold the statistics of the NormalizeObservation that it learnt "
                "under. Give this environment's wrapper the `obs_rms` of training, such as "
                "envs.get_attr('obs_rms')[0], and set its `update_running_mean` to False."
            )
        ours, theirs = self.normalizer, Normalizer.of(env)
        if (
            ours
            and ours.has_seen_any
            and not (
                theirs
                and np.allclose(ours(1 + ours.obs_rms.mean), theirs(1 + ours.obs_rms.mean), 1e-6, 0)
            )
        ):
            raise ValueError(
                "The agent learnt from normalized observations, and needs the same statistics. "
                "Use the environment that expert.wrap(env) gives."
            )

    def check(self, env: Any) -> None:
        """Raise ValueError unless `env` has this coding and these spaces, bounds apart."""
        seen = observation_space_of(_checked(env))
        if self.coder is None or self.is_coded:
            check_same_coding(self.coder, find_coder(env))
        elif self.coder.kind == "linear":
            check_same_coding(self.coder, LinearCoder(seen))
        else:
            check_same_coding(self.coder, find_coder(env) or TableCoder(seen))
        _check_shapes("The agent", self.observation_space, numeric_parts(seen))
        _check_actions(self.action_space, env)

    def moved_to(self, env: Any) -> Self:
        """That of the agent once it is set to learn on in `env`, which gets its statistics."""
        self.check(env)
        if not (is_at_home := self._is_at_home(env)):
            self.install_statistics(env)
        moved = self.of(env, self.coder)
        if is_at_home:  # the wrapper's statistics may have moved on since the agent learnt
            moved._normalizer, moved._follows = self._normalizer, self._follows
        return moved

    def settings(self) -> dict[str, Any]:
        normalizer = self.normalizer
        return {
            **{name: _maybe(describe_space, getattr(self, name)) for name in _SPACES},
            **{name: getattr(self, name) for name in _PLAIN},
            "coder": self.coder and self.coder.settings(),
            "normalization": normalizer.settings()
            if normalizer and normalizer.has_seen_any
            else None,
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

    def _outer_stages(self, present: set[str]) -> list[str]:
        """The last things done to observations, as far as they are missing and can be repeated."""
        stages, names = [], self.preprocessing or []
        for name in names:
            held = (
                self.normalizer
                if name in NORMALIZERS
                else name == FRAME_STACK.__name__ and self.history
            )
            if not held or name in present or names.count(name) > 1:
                break
            stages.append(name)
        return stages

    def _is_at_home(self, env: Any) -> bool:
        """Whether `env` has the very normalizer that the agent learnt under, which runs on."""
        if self._home is None or not self.normalizes:
            return False
        own = list(normalizers(self._home))
        return (
            any(each in own for each in normalizers(env))
            if own
            else env.unwrapped is self._home.unwrapped
        )

    def _is_coded_in(self, env: Any) -> bool:
        if not self.is_coded:
            return False
        present = find_coder(env)
        # A coding may sit on another: then the one that is present is only its input.
        if present is None or (
            present != self.coder and present.output_space == self.coder.input_space
        ):
            return False
        check_same_coding(self.coder, present)
        return True

    def _chosen_space(self, env: Any) -> Any:
        space, own = observation_space_of(env), self.coder.input_space
        is_part = (
            isinstance(own, spaces.Dict)
            and isinstance(space, spaces.Dict)
            and set(own) < set(space)
        )
        return chosen_space(space, list(own) if is_part else None)

    def _coded(self, env: Any) -> Any:
        arguments = self.coder.arguments
        _check_shapes("The coder", self.coder.input_space, space := self._chosen_space(env))
        if space is not observation_space_of(env):
            arguments = {**arguments, "keys": list(space)}
        if is_vector(env):
            from gym_features.wrappers import vector

            return vector.CODINGS[self.coder.kind](env, **arguments)
        return CODINGS[self.coder.kind](env, **arguments)


_SPACES = ("observation_space", "action_space", "raw_actions")
_PLAIN = ("action_levels", "preprocessing", "others", "history")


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
    layout = Layout(space)
    if features == "raw":
        is_small = layout.listed.all() and np.prod(layout.high - layout.low + 1.0) <= _MAX_TABLE
        return Interface.of(env, (TableCoder if is_small else LinearCoder)(space))
    if not layout.listed.all():
        raise ValueError(
            f"The observations, {space}, are not features or a finite set of states. Code them:\n"
            "    env = gf.TileCoding(env)\n"
            'or pass features="linear" if they are your own feature vectors.'
        )
    return Interface.of(env, TableCoder(space))


def check_same_coding(expected: Coder | None, found: Coder | None) -> None:
    """Raise ValueError unless the two coders give the same features."""
    if expected is None or found is None or expected.kind != found.kind:
        cause = f"it has {found or 'no coding'}, and the agent has {expected or 'no coding'}"
        if expected is found:
            return
    else:
        ours, theirs = expected.settings(), found.settings()
        # The bounds in use are among the settings, so those that the space declares do not matter.
        for settings in (ours, theirs) if "low" in ours else ():
            settings["space"] = _outline(settings["space"])
        differing = [name for name in ours if ours[name] != theirs.get(name)]
        if not differing:
            return
        cause = f"it differs in {', '.join(differing)}"
    raise ValueError(
        f"The environment is coded differently from the agent: {cause}. "
        "Use agent.wrap(env) on the raw environment to get the agent's own coding."
    )


def _outline(description: Any) -> Any:
    """A space's description with only the shape left of each Box."""
    if isinstance(description, list):
        return [_outline(part) for part in description]
    if not isinstance(description, dict):
        return description
    if description["type"] == "Box":
        return np.shape(description["low"])
    return {key: _outline(value) for key, value in description.items()}


def _check_shapes(who: str, own: Any, found: Any) -> None:
    if own != found and _outline(describe_space(own)) != _outline(describe_space(found)):
        raise ValueError(
            f"{who} was made for {own}, but this environment observes {found}. Give an "
            "environment like the one it was trained on."
        )


def _check_actions(own: Any, env: Any) -> None:
    """The agent may keep to a part of a Box."""
    space = action_space_of(env)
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
    return normalization.normalizer_kind(wrapper) or stack.wrapper_name(wrapper)


def _is_menu(wrapper: Any) -> bool:
    return wrapper is DiscreteActions or stack.own_attribute(wrapper, "raw_actions") is not None


def _pads_with_first_frame(env: Any, wrapper: Any) -> bool:
    if not hasattr(gym.wrappers, "FrameStackObservation"):
        return True
    return stack.wrapper_attribute(env, wrapper, "padding_type") == "reset"


def _maybe(convert: Any, value: Any) -> Any:
    return None if value is None else convert(value)
