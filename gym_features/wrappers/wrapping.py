"""What lay between an agent and its environment besides the coding, and putting that back."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import gymnasium as gym

from gym_features.coders import Coder
from gym_features.coders.spaces import describe_space, space_from_description
from gym_features.wrappers.actions import DiscreteActions
from gym_features.wrappers.coding import CODINGS, Coding
from gym_features.wrappers.normalization import Normalization, is_normalizer, normalizers
from gym_features.wrappers.stack import (
    action_space_of,
    alters_observations,
    apply_coder,
    find_coder,
    is_vector,
    layers,
    member_copy,
    own_attribute,
)

_NORMALIZER = "NormalizeObservation"
# Without one of these an agent is lost, whereas it may well be tried without, say, added noise.
_NORMALIZERS = {_NORMALIZER, "VecNormalize"}
# These keep the values, so either their lack shows in the space's shape or it does no harm.
_REARRANGING = {"FlattenObservation", "ReshapeObservation", "FilterObservation"}
_DOING_WITHOUT = (
    "If you mean to do without, add the coding yourself, or give a function that calls `predict`."
)


class Wrapping(NamedTuple):
    """Every agent keeps one, and saves it. What is not known is None."""

    action_levels: Any  # of a `DiscreteActions` wrapper
    raw_actions: Any  # the space beneath that wrapper
    preprocessing: list[str] | None  # the wrappers that change an observation's values
    others: list[str] | None  # other action wrappers, and any second coding
    normalization: Normalization | None

    @classmethod
    def of(cls, env: Any) -> Self:
        stack = list(layers(env))
        if stack and own_attribute(stack[-1], "env_fns"):
            stack += layers(member_copy(stack[-1]))
        menus = [layer for layer in stack if own_attribute(layer, "raw_actions") is not None]
        levels, actions = (menus[0].levels, menus[0].raw_actions) if menus else (None, None)
        altering = [_name(layer) for layer in stack if alters_observations(layer)]
        preprocessing = [name for name in altering if name not in _REARRANGING]
        others = [layer for layer in stack if isinstance(layer, Coding)][1:]
        others += [layer for layer in stack if _alters_actions(layer) and layer not in menus[:1]]
        normalization = Normalization.of(env) if _NORMALIZER in altering else None
        found = cls(levels, actions, preprocessing, list(map(_name, others)), normalization)
        is_subproc = stack and own_attribute(stack[-1], "remotes")
        return found._around_workers(stack[-1]) if is_subproc else found

    def _around_workers(self, vector: Any) -> Self:
        """This, with the wrapping of a member of SB3's `SubprocVecEnv` beneath it."""
        if vector.closed:
            return self._replace(others=None)
        if not vector.env_is_wrapped(_Visitor(), 0)[0]:
            return self
        member = vector.get_attr(_Visitor.NOTE, 0)[0]
        return member._replace(preprocessing=self.preprocessing + member.preprocessing)

    @property
    def only_normalizes(self) -> bool:
        """Whether `normalization` is all that was done to the observations."""
        return bool(self.normalization) and self.preprocessing == [_NORMALIZER]

    @property
    def normalizes(self) -> bool:
        """Whether there was a `NormalizeObservation`, be its statistics known or not."""
        return _NORMALIZER in (self.preprocessing or ())

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Follow the environment's statistics, and then hold them: it may be closed or reused."""
        self.follow_statistics()
        try:
            yield
        finally:
            if self.normalization is not None:
                self.normalization.hold()

    def follow_statistics(self) -> None:
        """Call this now and then, as Ctrl-C ends the workers that may hold them."""
        if self.normalization is not None:
            self.normalization.follow()

    def apply(self, env: Any, coder: Coder | None) -> Any:
        """`env`, single or vector, with what it lacks of this wrapping and of `coder`'s coding."""
        if self.only_normalizes and not (is_vector(env) or _is_altered(env)):
            env = gym.wrappers.NormalizeObservation(env)
        found = self.of(env)
        is_coded = coder is not None and coder.kind in CODINGS and find_coder(env) is not None
        self.check(found, strict=not is_coded)
        if self.normalization:
            self.normalization.install(env)
        if self.action_levels is not None and found.action_levels is None:
            env = self._with_menu(env)
        return apply_coder(coder, env)

    def moved_to(self, env: Any) -> Self:
        """The wrapping of `env`, where the agent is to learn on with its statistics."""
        if not self.normalization:
            return self.of(env)
        installed = self.normalization.install(env)
        return self.of(env)._replace(normalization=installed)

    def check(self, found: "Wrapping", strict: bool) -> None:
        """Raise ValueError if observations or actions under `found` would mean something else.

        `strict` is for an uncoded environment: who codes by hand says that the wrappers are right.
        """
        if self.preprocessing is None or found.preprocessing is None:
            return
        ours, theirs = set(self.preprocessing), set(found.preprocessing)
        if theirs & _NORMALIZERS and not ours & _NORMALIZERS:
            raise ValueError(
                "The agent learnt from observations that were not normalized, so this "
                "environment's would mean something else to it. Take that wrapper off."
            )
        lacking = ours - theirs - _NORMALIZERS if strict else set()
        cure = f"Wrap it as in training. {_DOING_WITHOUT}"
        if ours & _NORMALIZERS and not theirs & _NORMALIZERS:
            lacking, cure = ours & _NORMALIZERS, "Wrap it as in training."
            if "VecNormalize" in lacking:
                cure = "Use a vector under that wrapper, as with SB3's evaluate_policy."
        if lacking:
            raise ValueError(
                f"The agent learnt from the output of {' and '.join(sorted(lacking))}, which this "
                f"environment lacks, so its observations would mean something else. {cure}"
            )
        if strict and (lacking := set(self.others or ()) - set(found.others or ())):
            raise ValueError(
                f"The agent learnt under {' and '.join(sorted(lacking))}, which this environment "
                f"lacks. Give it the codings and action wrappers of training. {_DOING_WITHOUT}"
            )

    def settings(self) -> dict[str, Any]:
        return self._asdict() | {
            "raw_actions": None if self.raw_actions is None else describe_space(self.raw_actions),
            "normalization": self.normalization.settings() if self.normalization else None,
        }

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        def read(name: str, convert: Any) -> Any:
            return None if settings.get(name) is None else convert(settings[name])

        return cls(
            settings.get("action_levels"),
            read("raw_actions", space_from_description),
            read("preprocessing", lambda names: list(map(str, names))),
            read("others", lambda names: list(map(str, names))),
            read("normalization", Normalization.from_settings),
        )

    def _with_menu(self, env: Any) -> Any:
        space = action_space_of(env)
        known = self.raw_actions is not None
        is_raw = known and describe_space(space) == describe_space(self.raw_actions)
        if isinstance(space, gym.spaces.Discrete) and not is_raw:
            return env  # it has a menu of its own making
        if known and not is_raw:
            raise ValueError(
                f"The agent's actions stand for some in {self.raw_actions}, but this environment "
                f"takes {space}. Give it the action wrappers of training."
            )
        if is_vector(env):
            from gym_features.wrappers import vector

            return vector.DiscreteActions(env, self.action_levels)
        return DiscreteActions(env, self.action_levels)


class _Visitor:
    """Looks at a member inside its worker, where SB3 runs `isinstance` on it and nothing else."""

    NOTE = "gym_features_wrapping"

    def __instancecheck__(self, member: Any) -> bool:
        setattr(member, self.NOTE, Wrapping.of(member)._replace(normalization=None))
        return True


def wrapping_of(agent: Any) -> Wrapping | None:
    """That of one of our agents, or None for any other policy."""
    return getattr(getattr(agent, "interface", None), "wrapping", None)


def check_statistics(agent: Any, env: Any) -> None:
    """Raise ValueError if the agent has lost its statistics, and nobody has given `env` them."""
    wrapping = wrapping_of(agent)
    if not (wrapping and wrapping.normalizes and agent.num_timesteps) or wrapping.normalization:
        return
    own = list(normalizers(agent.env))
    if any(each.update_running_mean and each not in own for each in normalizers(env)):
        raise ValueError(
            "The agent does not hold the statistics of the NormalizeObservation that it learnt "
            "under. Give this environment's wrapper the `obs_rms` of training, such as "
            "envs.get_attr('obs_rms')[0], and set its `update_running_mean` to False."
        )


def _is_altered(env: Any) -> bool:
    return any(alters_observations(layer) or isinstance(layer, Coding) for layer in layers(env))


def _name(layer: Any) -> str:
    """One name for a wrapper's single and vector forms."""
    if isinstance(single := own_attribute(layer, "wrapper"), gym.Wrapper):
        layer = single
    name = _NORMALIZER if is_normalizer(layer) else type(layer).__name__
    return "FrameStackObservation" if name == "VecFrameStack" else name


def _alters_actions(layer: Any) -> bool:
    return any(kind.__name__.endswith("ActionWrapper") for kind in type(layer).__mro__)
