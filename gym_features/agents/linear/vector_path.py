"""Learning from a vector environment, whose members each have an episode under way."""

from typing import Any

import numpy as np

from gym_features.agents.exploration import NO_MASK
from gym_features.agents.linear.members import IDLE
from gym_features.agents.linear.single_path import Stepped, Translator, beneath_coding
from gym_features.agents.linear.stepper import Stepper
from gym_features.agents.linear.stepping import step_members
from gym_features.agents.playing.stream import Stream
from gym_features.coders.layout import BadObservation


class VectorPath:
    """A vector environment: Gymnasium's in any autoreset mode, or Stable-Baselines3's."""

    def __init__(self, agent: Stepped, seed: int) -> None:
        env, self.coder = beneath_coding(agent.env, agent.interface, not agent.translator())
        self.agent, self.layout = agent, self.coder.layout
        self.step = Stepper(step_members, self.coder.kernel, agent.visits.notebook_for(self.coder))
        self.reconsider()
        self.everyone = np.ones(agent.env.num_envs, bool)
        self.no_masks = np.zeros((len(self.everyone), 0), np.int8)
        self.no_outcome = np.zeros(len(self.everyone)), ~self.everyone, ~self.everyone
        self.stream = Stream(env, seed, self._points, self.layout.point, agent.masks)
        self._take_in(self.everyone, self.stream.points, self.stream.masks, *self.no_outcome)
        agent.compiled = False

    def reconsider(self) -> None:
        self.agent.check_reader(self.coder)

    def run(self, steps: int, episodes: int) -> None:
        """Learn until the agent's clock shows `steps` steps or `episodes` episodes."""
        agent, stream = self.agent, self.stream
        clock, numbers = agent.learner.clock, agent.learner.core.members.episodes["action"]
        translate, first_action = agent.translator(), agent.first_action
        while (now := clock.item())[0] < steps and now[1] < episodes:
            # An idle member is about to be reset, and ignores its action.
            actions = self._translated(translate, numbers) if translate else np.maximum(numbers, 0)
            t = stream.step(actions + first_action if first_action and not translate else actions)
            self._take_in(self.everyone, t.points, t.masks, t.rewards, t.terminated, t.truncated)
            if self.coder is not agent.interface.coder:
                agent.visits.watch(agent.env)
            if t.restarted:
                self._take_in(t.ended, stream.points, stream.masks, *self.no_outcome)

    def _translated(self, translate: Translator, numbers: np.ndarray) -> np.ndarray:
        space, stream = self.agent.action_space, self.stream
        actions = np.full((len(numbers), *space.shape), getattr(space, "start", 0), space.dtype)
        is_raw = stream.env is not self.agent.env  # as when a callback has set the policy
        emitted = self.coder.encode(stream.observations) if is_raw else stream.observations
        for member, observation in enumerate(self.agent.interface.reader.layout.members(emitted)):
            if numbers[member] != IDLE:
                mask = NO_MASK if stream.masks is None else stream.masks[member]
                actions[member] = translate(int(numbers[member]), observation, mask, member)
        return actions

    def _take_in(self, chosen: np.ndarray, points: np.ndarray, masks: Any, *outcome: Any) -> None:
        legal = self.no_masks if masks is None else masks
        try:
            self.step.run(self.agent, chosen, points, legal, *outcome)
        except BadObservation:
            raise self.layout.explain(points) from None

    def _points(self, observations: Any) -> np.ndarray:
        return np.ascontiguousarray(self.layout.points(observations)[0], float)
