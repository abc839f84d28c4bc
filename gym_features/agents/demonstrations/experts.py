"""The kinds of expert, behind one way of asking them."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, cast

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from gym_features.agents.demonstrations.rollouts import Scene
from gym_features.agents.playing.policies import Policy, interface_held
from gym_features.envs.driving.base import DrivingEnv
from gym_features.wrappers import stack
from gym_features.wrappers.effects import effects_of

_KINDS = (
    "a function of the observation, an object with `predict`, or a StateExpert, which reads the "
    "environment's true state"
)
_SOURCE = " from the expert"


@dataclass(frozen=True)
class StateExpert:
    """An expert that reads the true state: `StateExpert(lambda env: int(env.state[1] > 0) * 2)`.

    `read` is a function of the unwrapped environment, or the name of one of its methods. It is
    applied to each member of a `SyncVectorEnv`, a `DummyVecEnv` or a `CompiledEnv`'s batched form,
    and to any other native vector environment as a whole. Members in other processes can be
    reached only by a method's name.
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
        answers = stack.member_caller(core)(self.read)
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


class Predictor(Protocol):
    def predict(self, *arguments: Any, **options: Any) -> Any: ...


# None stands for the environment's own.
Expert = StateExpert | Predictor | Callable[..., Any] | None


class Teacher:
    """An expert that follows one environment. Its answers are checked against the action space.

    A coding is the learner's affair: an expert sees what lies beneath it, unless it learnt from
    the codes itself.

    Attributes:
        policy: What asks an expert with `predict`, and holds its memory; None for the other kinds.
    """

    def __init__(self, expert: Expert, env: Any) -> None:
        expert = _own_expert(env) if expert is None else _as_expert(expert)
        self._expert: Any = expert
        self.policy = Policy(expert, env) if hasattr(expert, "predict") else None
        self._reads_state, self._core = isinstance(expert, StateExpert), env.unwrapped
        self._coding = None
        learnt_from = getattr(interface_held(expert) or expert, "observation_space", None)
        if not self._reads_state and learnt_from != stack.observation_space_of(env):
            self._coding = next(filter(stack.is_coding, stack.wrappers_in(env)), None)
        if self._coding is not None:
            self._raw_space = stack.wrapper_attribute(env, self._coding, "coder").input_space

    def labels(self, scene: Scene, members: np.ndarray) -> np.ndarray:
        """The expert's action for each of `members`, as rows. Call it at every step."""
        expert = self._expert
        if self.policy:
            answers = self.policy.act_all(self._batch(scene), scene.masks, scene.starts)
            return _checked(scene, answers, scene.size)[members]
        if len(members) == 0:
            return np.empty((0, scene.actions.size), scene.actions.dtype)
        if not scene.is_vector:
            answer = (
                expert.action(self._core) if self._reads_state else expert(*self._each(scene, [0]))
            )
            return scene.actions.checked_one(answer, scene.count, _SOURCE)
        if self._reads_state:
            answers = expert.actions(scene.env, members)
        else:  # copied, as a function may give every answer in the same array
            answers = [copy.copy(expert(seen)) for seen in self._each(scene, members)]
        return _checked(scene, answers, len(members)).copy()

    def drive(self, scene: Scene, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A `Driver` under which the expert acts. The other members do anything that is legal."""
        labels = self.labels(scene, members)
        if len(members) == scene.size:
            return labels, labels
        actions = np.empty((scene.size, scene.actions.size), labels.dtype)
        if scene.masks is None:
            actions[:] = np.clip(0, scene.actions.low, scene.actions.high)
        else:
            ends = np.cumsum(scene.actions.high - scene.actions.low + 1).astype(int)
            firsts = [part.argmax(axis=1) for part in np.split(scene.masks, ends[:-1], axis=1)]
            actions[:] = scene.actions.low + np.column_stack(firsts)
        actions[members] = labels
        return labels, actions

    def _each(self, scene: Scene, members: Any) -> list[Any]:
        """What some members observe. These are copies, since an expert may work in place."""
        if (coding := self._coding) is None:
            return [scene.observations.member(scene.points[member]) for member in members]
        if not scene.is_vector:
            raw = [coding.raw_observation]
        elif stack.is_vector(coding):
            raw = list(iterate(coding.env.observation_space, coding.raw_observation))
        else:
            raw = self._core.get_attr("raw_observation")
        return [copy.deepcopy(raw[member]) for member in members]

    def _batch(self, scene: Scene) -> Any:
        if self._coding is None:
            return scene.observations.batch(scene.points.copy())
        space, raw = self._raw_space, self._each(scene, range(scene.size))
        batch: Any = create_empty_array(space, scene.size)
        return concatenate(space, raw, batch)


def _own_expert(env: Any) -> StateExpert:
    if stack.method_of(env.unwrapped, "expert_action") is None:
        raise ValueError(
            f"There is no expert: the environment has no expert_action(). "
            f"Give expert= as {_KINDS}; on the command line, --expert with a saved agent."
        )
    for wrapper in stack.wrappers_in(env):
        # Clipping leaves the meaning of an action as it is.
        if (
            "actions" in effects_of(wrapper)
            and (name := stack.wrapper_name(wrapper)) != "ClipAction"
        ):
            raise ValueError(
                f"{name} may change what the environment's expert_action() means. Take it off, or "
                "give expert=StateExpert(function) with a function that converts the action."
            )
    return StateExpert()


def _as_expert(expert: Any) -> Expert:
    if not (isinstance(expert, StateExpert) or hasattr(expert, "predict") or callable(expert)):
        raise TypeError(f"The expert must be {_KINDS}, not {expert!r}.")
    if inspect.ismethod(expert):
        if expert.__name__ == "predict":
            return cast(Expert, expert.__self__)
        if isinstance(expert.__self__, gym.Env) and not inspect.signature(expert).parameters:
            # Such as `env.unwrapped.expert_action`: it must read the environment that is driven.
            return StateExpert(expert.__name__)
    return expert


def _checked(scene: Scene, answers: Any, asked: int) -> np.ndarray:
    labels = scene.actions.checked(answers, scene.count, _SOURCE)
    if len(labels) != asked:
        raise ValueError(f"The expert gave {len(labels)} actions for {asked} observations.")
    return labels
