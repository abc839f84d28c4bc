"""The kinds of expert, behind one way of asking them."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.agents.playing.policies import Policy
from gym_features.agents.playing.rollouts import Scene
from gym_features.envs.driving.base import DrivingEnv
from gym_features.wrappers.masks import MaskReader
from gym_features.wrappers.stack import action_space_of

_KINDS = (
    "a function of the observation, an object with `predict`, or a StateExpert, which reads the "
    "environment's true state"
)
_SOURCE = " from the expert"


@dataclass(frozen=True)
class StateExpert:
    """An expert that reads the true state: `StateExpert(lambda env: int(env.state[1] > 0) * 2)`.

    `read` is a function of the unwrapped environment, or the name of one of its methods. It is
    applied to each member of a `SyncVectorEnv` or of a `CompiledEnv`'s batched form, and to any
    other native vector environment as a whole.
    The members of an `AsyncVectorEnv` can be reached only by a method's name.
    """

    read: Callable[[Any], Any] | str = "expert_action"

    def actions(self, env: Any, members: np.ndarray) -> Any:
        """The action for each of the `members` of a vector environment."""
        core = env.unwrapped
        if hasattr(core, "envs"):
            return [copy.copy(self.action(core.envs[member].unwrapped)) for member in members]
        if hasattr(core, "single"):
            return self._read_states(core.single, core.states[members])
        if not hasattr(core, "processes"):
            return np.asarray(self.action(core))[members]
        if not isinstance(self.read, str):
            raise TypeError(
                "A function cannot read environments in other processes. Give StateExpert the "
                "name of a method, or use vectorization_mode='sync'."
            )
        # The second is Stable-Baselines3's name for it.
        answers = (core.call if hasattr(core, "call") else core.env_method)(self.read)
        return [answers[member] for member in members]

    def action(self, core: Any) -> Any:
        """The action for one unwrapped environment."""
        return getattr(core, self.read)() if isinstance(self.read, str) else self.read(core)

    def _read_states(self, single: Any, states: np.ndarray) -> Any:
        if getattr(type(single), str(self.read), None) is DrivingEnv.expert_action:
            return single.expert_actions(states)
        actions = []
        for state in states:
            single.states[0] = state
            actions.append(copy.copy(self.action(single)))
        return actions


def checked_expert(expert: Any, env: Any) -> Any:
    """`expert` if it is one; for None, the environment's own."""
    if expert is None:
        core = env.unwrapped
        if hasattr(core, "env_fns") and hasattr(core, "processes"):
            # Asking a worker for what it lacks would shut it down.
            core = core.env_fns[0]()
            core.close()
        member = core.envs[0] if hasattr(core, "envs") else getattr(core, "single", core)
        if not hasattr(member.unwrapped, "expert_action"):
            raise ValueError(
                f"There is no expert: the environment has no expert_action(). "
                f"Give expert= as {_KINDS}; on the command line, --expert with a saved agent."
            )
        own, wrapped = member.unwrapped.action_space, action_space_of(env)
        # ClipAction takes the bounds away, and leaves the meaning of an action as it is.
        is_clipped = isinstance(wrapped, gym.spaces.Box) and np.isinf(wrapped.high).all()
        if own != wrapped and not is_clipped:
            raise ValueError(
                f"The environment's expert_action() acts in {own}, but a wrapper makes that "
                f"{wrapped}. Take the wrapper off, or give expert=StateExpert(function) with a "
                "function that converts the action."
            )
        return StateExpert()
    if not (isinstance(expert, StateExpert) or hasattr(expert, "predict") or callable(expert)):
        raise TypeError(f"The expert must be {_KINDS}, not {expert!r}.")
    if inspect.ismethod(expert):
        if expert.__name__ == "predict":
            return checked_expert(expert.__self__, env)
        if isinstance(expert.__self__, gym.Env) and not inspect.signature(expert).parameters:
            # Such as `env.unwrapped.expert_action`: it must read the environment that is driven.
            return StateExpert(expert.__name__)
    return expert


class Teacher:
    """An expert that follows one environment. Its answers are checked against the action space.

    Attributes:
        memory: The `state` that an expert with `predict` gave last.
    """

    def __init__(self, expert: Any, scene: Scene) -> None:
        self._expert = checked_expert(expert, scene.env)
        self._scene = scene
        self._policy: Any = None
        self.memory: Any = None
        self._predicts = hasattr(self._expert, "predict")
        if self._predicts:
            self._policy, self._masks = Policy(self._expert, scene.env), MaskReader(scene.env)
        self._reads_state = isinstance(self._expert, StateExpert)
        self._core = scene.env.unwrapped

    def labels(self, members: np.ndarray) -> np.ndarray:
        """The expert's action for each of `members`, as rows. Call it at every step."""
        scene, expert = self._scene, self._expert
        if self._predicts:
            return self._checked(self._predict(), scene.size)[members]
        if len(members) == 0:
            return np.empty((0, scene.actions.width), scene.actions.dtype)
        if not scene.is_vector:
            answer = expert.action(self._core) if self._reads_state else self._ask(0)
            return scene.actions.row(answer, scene.count, _SOURCE)
        if self._reads_state:
            answers = expert.actions(scene.env, members)
        else:  # copied, as a function may give every answer in the same array
            answers = [copy.copy(self._ask(member)) for member in members]
        return self._checked(answers, len(members)).copy()

    def drive(self, scene: Scene, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A `Driver` under which the expert acts. The other members do anything that is legal."""
        labels = self.labels(members)
        if len(members) == scene.size:
            return labels, labels
        actions = np.empty((scene.size, scene.actions.width), labels.dtype)
        if scene.action_masks is None:
            actions[:] = np.clip(0, scene.actions.low, scene.actions.high)
        else:
            actions[:, 0] = scene.actions.low + scene.action_masks.argmax(axis=1)
        actions[members] = labels
        return labels, actions

    def _ask(self, member: int) -> Any:
        return self._expert(self._scene.observations.member(self._scene.rows[member]))

    def _checked(self, answers: Any, asked: int) -> np.ndarray:
        labels = self._scene.actions.rows(answers, self._scene.count, _SOURCE)
        if len(labels) != asked:
            raise ValueError(f"The expert gave {len(labels)} actions for {asked} observations.")
        return labels

    def _predict(self) -> Any:
        scene, policy = self._scene, self._policy
        # The rows are what gets recorded, so an expert that works in place must not have them.
        observations, masks = scene.observations.batch(scene.rows.copy()), scene.action_masks
        if self._masks.method and policy.takes_masks:
            masks = self._masks.rows(self._masks.method(), scene.size)
        policy.memory = self.memory
        actions = policy.act_all(observations, masks, scene.starts)
        self.memory = policy.memory
        return actions
