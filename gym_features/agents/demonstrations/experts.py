"""The kinds of expert, behind one way of asking them."""

import copy
import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any, Protocol, cast

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from gym_features.agents.demonstrations.keyboard import Keyboard
from gym_features.agents.demonstrations.rollouts import Answers, Scene, answered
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

    It reads each sub-environment of a `SyncVectorEnv`, a `DummyVecEnv` or a `CompiledEnv`'s vector
    version, and any other native vector environment as a whole. Sub-environments in other
    processes can be reached only by a method's name.

    Args:
        read: A function of the unwrapped environment, or the name of one of its methods.
    """

    read: Callable[[Any], Any] | str = "expert_action"

    def actions(self, env: Any, members: np.ndarray) -> Any:
        """The action for each of the `members` of a vector environment."""
        core = env.unwrapped
        if hasattr(core, "envs"):
            return (self.action(core.envs[member].unwrapped) for member in members)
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

        def read(state: Any) -> Any:
            single.states[0] = state
            return self.action(single)

        return map(read, states)


class Predictor(Protocol):
    def predict(self, *arguments: Any, **options: Any) -> Any: ...


# None stands for the environment's own.
Expert = StateExpert | Keyboard | Predictor | Callable[..., Any] | None


class Teacher:
    """An expert that follows one environment. Its answers are checked against the action space.

    A coding is the learner's affair: an expert sees what lies beneath it, unless it learnt from
    the codes itself.

    Attributes:
        policy: What asks an expert with `predict`, and holds its memory; None for the other kinds.
        takes_over: Whether its answers are always carried out.
        queries: How many times it has answered or abstained, since that was last reset to 0.
        latest: Its latest answers, even if an error came before the last of them.
    """

    def __init__(self, expert: Expert, env: Any) -> None:
        self.takes_over = isinstance(expert, Keyboard) and expert.correcting
        self.queries = 0
        self.latest: Answers | None = None
        expert = _own_expert(env) if expert is None else _as_expert(expert, env)
        self._expert: Any = expert
        self.policy = Policy(expert, env) if hasattr(expert, "predict") else None
        self._reads_state, self._core = isinstance(expert, StateExpert), env.unwrapped
        self._coding = None
        learnt_from = getattr(interface_held(expert) or expert, "observation_space", None)
        if not self._reads_state and learnt_from != stack.observation_space_of(env):
            self._coding = next(filter(stack.is_coding, stack.wrappers_in(env)), None)
        if self._coding is not None:
            self._raw_space = stack.wrapper_attribute(env, self._coding, "coder").input_space

    def labels(self, scene: Scene, members: np.ndarray, sparing: bool = False) -> np.ndarray:
        """A row for each of `members`, blank where the expert abstains. Call it at every step.

        A model is shown all members, unless this is `sparing` and it has returned no `state`.
        """
        if self.policy:
            return self._noted(scene, members, self._predicted(scene, members, sparing))
        answers = self._answers(scene, members)
        if not isinstance(answers, Iterator):
            return self._noted(scene, members, _checked(scene, answers, len(members)))
        given: list[Any] = []
        try:
            given.extend(map(copy.copy, answers))  # every answer may come in the same array
        finally:
            labels = self._noted(scene, members[: len(given)], _checked(scene, given, len(given)))
        return labels

    def drive(self, scene: Scene, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A `Driver` under which the expert acts. Without a label, any legal action is taken."""
        labels = self.labels(scene, members)
        if len(members) == scene.size and b"\0" not in answered(labels).tobytes():
            return labels, labels
        actions, given = scene.legal_actions(), answered(labels)
        actions[members[given]] = labels[given]
        return labels, actions

    def _answers(self, scene: Scene, members: np.ndarray) -> Iterable[Any]:
        expert = self._expert
        if len(members) == 0:
            return []
        if not self._reads_state:
            return map(expert, self._each(scene, members))
        if scene.is_vector:
            return expert.actions(scene.env, members)
        return [expert.action(self._core)]

    def _predicted(self, scene: Scene, members: np.ndarray, sparing: bool) -> np.ndarray:
        policy = cast(Policy, self.policy)
        # Only its first answer shows whether a model has a memory.
        spares = sparing and scene.count > 0 and policy.memory is None
        asked = members if spares else np.arange(scene.size)
        if len(asked) == 0:
            return scene.blank_labels(0)
        masks = None if scene.masks is None else scene.masks[asked]
        answers = policy.act_all(self._batch(scene, asked), masks, scene.starts[asked])
        labels = _checked(scene, answers, len(asked))
        return labels if spares else labels[members]

    def _noted(self, scene: Scene, members: np.ndarray, labels: np.ndarray) -> np.ndarray:
        self.queries += len(members)
        self.latest = Answers(scene.count, scene.points, members, labels)
        return labels

    def _each(self, scene: Scene, members: np.ndarray) -> list[Any]:
        """What some members observe. These are copies, since an expert may work in place."""
        if (coding := self._coding) is None:
            return [scene.observations.member(scene.points[member]) for member in members.tolist()]
        if not scene.is_vector:
            raw = [coding.raw_observation]
        elif stack.is_vector(coding):
            raw = list(iterate(coding.env.observation_space, coding.raw_observation))
        else:
            raw = self._core.get_attr("raw_observation")
        return [copy.deepcopy(raw[member]) for member in members]

    def _batch(self, scene: Scene, members: np.ndarray) -> Any:
        if self._coding is None:
            return scene.observations.batch(scene.points[members])
        batch: Any = create_empty_array(self._raw_space, len(members))
        return concatenate(self._raw_space, self._each(scene, members), batch)


def _own_expert(env: Any) -> StateExpert:
    if stack.method_of(env.unwrapped, "expert_action") is None:
        raise ValueError(
            f"There is no expert: the environment has no expert_action(). "
            f"Give expert= as {_KINDS}; on the command line, "
            "--expert with a saved agent or module:function."
        )
    cure = "give expert=StateExpert(function) with a function that converts the action"
    _check_actions_unchanged(env, "expert_action() means", cure)
    return StateExpert()


def _check_actions_unchanged(env: Any, what: str, cure: str) -> None:
    for wrapper in stack.wrappers_in(env):
        # Clipping leaves the meaning of an action as it is.
        if (
            "actions" in effects_of(wrapper)
            and (name := stack.wrapper_name(wrapper)) != "ClipAction"
        ):
            raise ValueError(
                f"{name} may change what the environment's {what}. Take it off, or {cure}."
            )


def _as_expert(expert: Any, env: Any) -> Expert:
    if isinstance(expert, Keyboard):
        if expert.keys is None:
            _check_actions_unchanged(env, "keys mean", "give Keyboard(keys)")
        return StateExpert(expert.reader(env))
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
    """Answers as new rows of labels. None stands for one abstention, or for all."""
    if answers is None or asked == 0:
        return scene.blank_labels(asked)
    if type(answers) is list and len(answers) == asked == 1 and answers[0] is not None:
        return scene.actions.checked_one(answers[0], scene.count, _SOURCE)
    is_listed = isinstance(answers, list) or getattr(answers, "dtype", None) == np.object_
    given = [answer is not None for answer in answers] if is_listed else []
    if all(given):
        labels = scene.actions.checked(answers, scene.count, _SOURCE).copy()
    else:
        labels, actions = scene.blank_labels(len(given)), list(compress(answers, given))
        labels[given] = _checked(scene, actions, len(actions))
    if len(labels) != asked:
        raise ValueError(f"The expert gave {len(labels)} actions for {asked} observations.")
    return labels


def no_labels() -> ValueError:
    return ValueError(
        "The expert gave no label. It answered None each time, which means that it abstains."
    )
