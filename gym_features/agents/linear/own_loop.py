"""Learning from the steps of a loop that the user runs."""

from typing import Any

import numpy as np

from gym_features.agents.exploration import NO_MASK
from gym_features.agents.linear.members import IDLE
from gym_features.agents.linear.single_path import STEP_TYPES, WRITTEN
from gym_features.agents.linear.stepper import Stepper
from gym_features.agents.linear.stepping import step_one
from gym_features.coders.layout import BadObservation


class OwnLoop:
    """What `Agent.update` does. The agent makes a new one whenever its kernels are rebuilt."""

    def __init__(self, agent: Any) -> None:
        agent.check_reader(reader := agent.interface.reader)
        self.layout, self.is_coded = reader.layout, agent.interface.is_coded
        self.point, self.next_point = np.zeros((2, self.layout.size))
        self.write, self.write_next = map(self.layout.writer, (self.point, self.next_point))
        notebook = agent.visits.notebook_for(reader)
        self.step = Stepper(step_one, reader.kernel, notebook, like=STEP_TYPES)
        self.actions, self.translate = agent._members.episodes["action"], agent.translator()

    def update(
        self,
        agent: Any,
        observation: Any,
        action: Any,
        next_observation: Any,
        outcome: tuple[float, bool, bool],
        masks: Any,
        next_action: Any,
    ) -> Any:
        self.write(observation)
        self.write_next(next_observation)
        taken, legal = agent.encode_action(action), agent.legal(masks)
        given = IDLE if next_action is None else agent.encode_action(next_action)
        if given != IDLE and agent.has_menu and legal.size and not (legal[given] or outcome[1]):
            raise ValueError(f"next_action is {next_action}, which action_masks forbids.")
        latest, agent._latest_point, agent._is_unsettled = agent._latest_point, b"", True
        if self.is_coded:
            agent.visits.watch(agent.env)
        try:
            if self.point.tobytes() != latest:
                self.actions[0] = IDLE
                first = self.step.run(agent, self.point, WRITTEN, NO_MASK, 0.0, False, False, IDLE)
                if self.translate:
                    self.translate(first, observation, NO_MASK, 0)
            self.actions[0] = taken
            chosen = self.step.run(agent, self.next_point, WRITTEN, legal, *outcome, given)
        except BadObservation:
            is_first = self.actions[0] == IDLE
            raise self.layout.explain(self.point if is_first else self.next_point) from None
        if chosen == IDLE:
            return None
        agent._latest_point = self.next_point.tobytes()
        own = chosen + agent.first_action
        if self.translate:
            own = self.translate(chosen, next_observation, legal, 0)
        return own if next_action is None else next_action
