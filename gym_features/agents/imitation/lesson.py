"""An expert's lesson in one environment, which runs on from one call of `learn` into the next."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gym_features.agents.demonstrations.experts import Expert, Teacher
from gym_features.agents.demonstrations.rollouts import Rollout
from gym_features.agents.imitation.doubt import Doubt
from gym_features.agents.imitation.labelled import Labelled
from gym_features.agents.imitation.policy import ClonedPolicy, Follower
from gym_features.agents.playing.pacing import Timer
from gym_features.wrappers.stack import layers, own_attribute


class Lesson:
    """The running episodes, and what the expert and the learner remember of them.

    Attributes:
        first_episode: The number, among the agent's labels, of the lesson's first episode.
        unfinished: If `learn` ended within a round, the way back to before the training on it, and
            the labelled rows as they were then.
        doubt: What picks the steps to ask about, unless all are.
    """

    def __init__(
        self, env: Any, expert: Expert, policy: ClonedPolicy, seed: int, first_episode: int
    ) -> None:
        self.rollout, self.teacher = Rollout(env, seed), Teacher(expert, env)
        self.learner, self.first_episode = Follower(policy), first_episode
        self.unfinished: tuple[Callable[[], None], Labelled] | None = None
        self._expert = expert
        self.doubt: Doubt | None = None

    def pause(self) -> None:
        self._left = _attributes(self.rollout.env)

    def can_go_on(self, env: Any, expert: Expert) -> bool:
        """False if anyone has since reset, stepped or changed the environment."""
        if env is not self.rollout.env or expert is not self._expert:
            return False
        found = _attributes(env)
        return len(found) == len(self._left) and all(
            now is then and contents == earlier
            for (now, contents), (then, earlier) in zip(found, self._left, strict=True)
        )


@dataclass
class Watcher:
    """The callback of one `learn`. Once it has asked to stop, it is not called again."""

    wants_stop: Callable[[], bool]
    timer: Timer
    stops: bool = False

    def call(self) -> None:
        self.stops = self.stops or self.wants_stop()
        self.timer.start()

    def call_if_due(self) -> None:
        if self.timer.is_due:
            self.call()


def _attributes(env: Any) -> list[tuple[Any, Any]]:
    """Each attribute of each layer and member, with a digest of what can change in place."""
    members = own_attribute(env.unwrapped, "envs") or ()
    stack = [layer for each in (env, *members[1:]) for layer in layers(each)]
    return [(value, _digest(value)) for layer in stack for value in vars(layer).values()]


def _digest(value: Any) -> Any:
    if isinstance(value, np.random.Generator):
        return str(value.bit_generator.state)
    if isinstance(value, np.ndarray):
        return zlib.crc32(value.tobytes())
    if isinstance(value, list | dict):
        return list(map(id, value.values() if isinstance(value, dict) else value))
    return None
