"""Anything that chooses actions as one kind of policy: our agents, other models, and functions."""

import collections
import copy
import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from gym_features.agents.playing.episodes import Act
from gym_features.wrappers.actions import action_menu, menu_mask
from gym_features.wrappers.effects import effects_of
from gym_features.wrappers.interface import FRAME_STACK, Interface, Lack
from gym_features.wrappers.masks import MaskFormat
from gym_features.wrappers.normalization import SB3S, normalizer_kind
from gym_features.wrappers.stack import (
    action_space_of,
    observation_space_of,
    wrapper_name,
    wrappers_in,
)

_STARTS = np.array([False]), np.array([True])


class Policy:
    """Asks `agent` for actions in `env`, and makes up what `env` lacks of the agent's wrappers.

    Args:
        agent: Anything with `predict`, or a function of one observation.
        env: Single or vector. None stands for bare readings, which only our own agents can take.

    Attributes:
        act: `act(observation, action_mask=None, episode_start=False)` gives one action.
        memory: The `state` that `predict` gave last.
        illegal_actions: How many masked actions `act` has given, for an agent that takes no masks.
    """

    def __init__(self, agent: Any, env: Any, deterministic: bool = True) -> None:
        self.agent, self.env, self.deterministic = checked_policy(agent), env, bool(deterministic)
        self.memory: Any = None
        self.illegal_actions = 0
        self._predict: Any = getattr(agent, "predict", None)
        self._takes = _keywords_of(agent) if self._predict else set()
        self._stages: list[Callable[[Any], Any]] = []
        self._history: _History | None = None
        self._encode: Callable[[Any], Any] | None = None
        self._menu: Any = None
        self._choose: Act = self._ask_one
        interface = interface_held(agent)
        self._actions = interface.action_space if interface else action_space_of(env)
        self._masks = MaskFormat(self._actions)
        if interface:
            self._make_up(interface, interface.lack_in(env))
        else:
            _check_foreign_actions(getattr(agent, "action_space", self._actions), self._actions)
            self._stages += _foreign_normalizer(agent, env)
        self.act = self._choose_wrapped if self._stages or self._menu is not None else self._choose

    def act_all(self, observations: Any, masks: Any, starts: np.ndarray) -> Any:
        """The actions for a batch, which has an entry for each of `starts`."""
        if self._predict is None:
            batch = iterate(batch_space(observation_space_of(self.env), len(starts)), observations)
            return [copy.copy(self.agent(each)) for each in batch]  # it may reuse one array
        if self._history:
            raise ValueError("The agent learnt from stacked frames. Use expert.wrap(env).")
        for stage in filter(callable, [*self._stages, self._encode]):
            observations = stage(observations)
        if masks is not None and self._menu is not None:
            masks = np.array([menu_mask(self._raw_masks, self._menu, mask) for mask in masks])
        actions = self._ask(observations, masks, starts)
        return actions if self._menu is None else self._menu[actions]

    def _choose_wrapped(
        self, observation: Any, action_mask: Any = None, episode_start: bool = False
    ) -> Any:
        if episode_start and self._history:
            self._history.frames.clear()
        for stage in self._stages:
            observation = stage(observation)
        if self._menu is None:
            return self._choose(observation, action_mask, episode_start)
        mask = None if action_mask is None else menu_mask(self._raw_masks, self._menu, action_mask)
        return self._menu[self._choose(observation, mask, episode_start)].copy()

    def _ask_one(
        self, observation: Any, action_mask: Any = None, episode_start: bool = False
    ) -> Any:
        if self._predict is None:
            action = self.agent(observation)
        else:
            self.memory = None if episode_start else self.memory
            observation = self._encode(observation) if self._encode else observation
            action = self._ask(observation, action_mask, _STARTS[bool(episode_start)])
            # SB3 gives an array of no dimensions, which Gymnasium's tables cannot look up.
            if isinstance(action, np.ndarray) and isinstance(self._actions, spaces.Discrete):
                action = action.item()
        if action_mask is not None and "action_masks" not in self._takes:
            self.illegal_actions += not self._masks.permits(self._masks.row(action_mask), action)
        return action

    def _ask(self, observations: Any, masks: Any, starts: np.ndarray) -> Any:
        offered = dict(state=self.memory, episode_start=starts, deterministic=self.deterministic)  # noqa: C408
        if masks is not None:
            offered["action_masks"] = masks
        taken = {name: value for name, value in offered.items() if name in self._takes}
        actions = self._predict(observations, **taken)
        # SB3's models give (actions, state). Others, such as scikit-learn's, give the actions.
        acts_in_tuples = isinstance(self._actions, spaces.Tuple)
        if isinstance(actions, tuple) and ("state" in self._takes or not acts_in_tuples):
            actions, self.memory = actions
        return actions

    def _make_up(self, interface: Interface, lack: Lack) -> None:
        if self.env is not None and self.agent.num_timesteps:
            interface.check_statistics(self.env)
        for name in lack.stages:
            if is_stack := name == FRAME_STACK:
                self._history = _History(interface)
            self._stages.append(self._history if is_stack else interface.normalizer)  # type: ignore[arg-type]
        if lack.menu:
            raw = interface.raw_actions
            raw = action_space_of(self.env) if raw is None else raw
            self._menu, self._raw_masks = action_menu(raw, interface.action_levels), MaskFormat(raw)
            if len(self._menu) != interface.action_space.n:
                raise ValueError("The agent's file is damaged: its menu does not fit its actions.")
        self._encode = interface.coder.encode if lack.coding else None
        if has_stock_predict(self.agent):  # whose kernel does the coding itself
            coder = interface.coder if lack.coding else interface.reader
            self._choose = self.agent.chooser(coder, self.deterministic, is_blind=self.env is None)


class RandomPolicy:
    """Draws uniformly from the legal actions."""

    def __init__(self, env: gym.Env, seed: int) -> None:
        self.space = copy.deepcopy(env.action_space)
        self.space.seed(seed)
        self._masks = MaskFormat(self.space)

    def predict(self, observation: Any, action_masks: Any = None, **_: Any) -> tuple[Any, None]:
        if action_masks is None:
            return self.space.sample(), None
        return self._masks.sample(self._masks.row(action_masks), self.space.np_random), None


class _History:
    """Does what Gymnasium's `FrameStackObservation` does."""

    def __init__(self, interface: Interface) -> None:
        self.frames: collections.deque = collections.deque(maxlen=interface.history)
        self._size = interface.history or 1
        self._space = (
            interface.coder.input_space if interface.coder else interface.observation_space
        )

    def __call__(self, observation: Any) -> Any:
        self.frames += [copy.deepcopy(observation)] * (1 if self.frames else self._size)
        return _stacked(self._space, list(self.frames))


def _stacked(space: Any, frames: list[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _stacked(part, [f[key] for f in frames]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_stacked(part, [f[n] for f in frames]) for n, part in enumerate(space))
    stacked = np.concatenate(frames, axis=None)  # a frame of one number may be a plain one
    return stacked.reshape(space.shape) if stacked.size == np.prod(space.shape) else stacked


def checked_policy(agent: Any) -> Any:
    if not (hasattr(agent, "predict") or callable(agent)):
        raise TypeError(f"The agent must have `predict` or be a function, not {agent!r}.")
    return agent


def interface_held(agent: Any) -> Interface | None:
    """That of one of our agents, or None for any other policy."""
    interface = getattr(agent, "interface", None)
    return interface if isinstance(interface, Interface) else None


def has_stock_predict(agent: Any) -> bool:
    """Whether a kernel may stand in for the agent's `predict`."""
    return bool(interface_held(agent)) and getattr(agent, "has_stock_predict", False)


def _keywords_of(agent: Any) -> set[str]:
    """Which of SB3's arguments to give `predict`. What scikit-learn's passes on, it checks."""
    parameters = inspect.signature(agent.predict).parameters
    passes_on = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    takes_all = passes_on and not hasattr(agent, "get_params")
    return {*parameters, *(("state", "episode_start", "deterministic") if takes_all else ())}


def _check_foreign_actions(own: Any, space: Any) -> None:
    """Boxes may differ in their bounds."""
    if (
        own != space
        and isinstance(own, spaces.Space)
        and (not own.shape or own.shape != space.shape)
    ):
        raise ValueError(
            f"The model acts in {own}, but the environment in {space}. Give one that was trained "
            "on this task, and the same action wrappers."
        )


def _foreign_normalizer(model: Any, env: Any) -> list[Callable[[Any], Any]]:
    """That of the `VecNormalize` which an SB3 model learnt under, unless `env` has its own."""
    trained_in: Any = getattr(model, "get_vec_normalize_env", lambda: None)()
    if not normalizer_kind(trained_in) or SB3S in map(normalizer_kind, wrappers_in(env)):
        return []
    altering = {
        wrapper_name(each) for each in wrappers_in(env) if "observations" in effects_of(each)
    }
    if extra := altering - set(map(wrapper_name, wrappers_in(trained_in))):
        raise ValueError(
            f"The model learnt under VecNormalize, which {' and '.join(sorted(extra))} may or may "
            "not stand in for. Give a function in its place, such as "
            "lambda obs: model.predict(model.env.normalize_obs(obs), deterministic=True)[0]."
        )
    return [trained_in.normalize_obs]
