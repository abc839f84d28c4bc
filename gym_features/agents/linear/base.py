"""What users do with a TD or planning agent: learn, save and load."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from gym_features.agents.linear import saving
from gym_features.agents.linear.lanes import IDLE
from gym_features.agents.linear.single_path import SinglePath
from gym_features.agents.linear.state import ENVIRONMENT_STREAM, AgentState
from gym_features.agents.linear.stepping import step_transition
from gym_features.agents.linear.vector_path import VectorPath
from gym_features.agents.playing.pacing import Pace, check_callback, progress_shown, wants_stop
from gym_features.agents.registry import Registered
from gym_features.checks import whole_number
from gym_features.coders.layout import BadObservation
from gym_features.envs.compiled.simulation import NO_LIMIT
from gym_features.storage import PathLike
from gym_features.wrappers.stack import is_vector


class LinearAgent(AgentState, Registered):
    """An agent whose values are a table, or linear in features.

    Args:
        env: A coded environment, or one with a finite observation space; single or vector.
        learning_rate: The share of the way to its target that one update moves a value.
        final_learning_rate, learning_rate_steps: Move the rate in a straight line to this one,
            over the first so many steps of the agent's life.
        gamma: The discount.
        trace_decay: Lambda, from 0 (one-step TD) to 1 (Monte Carlo). Left out, 0.9 for the two
            SARSA agents and 0 for the rest.
        trace: "true_online", "accumulating" or "replacing". Left out, it is "true_online", or
            "replacing" in a vector environment.
        trace_tolerance: A trace is dropped only once it is smaller than this.
        initial_value: Every value before learning. A high one makes the agent try everything.
        masks: Whether to obey `info["action_mask"]` while learning.
        features: "linear" takes the observations themselves as the feature vectors.
        seed: Decides the agent's and the environment's random numbers.

    Attributes:
        coder: Turns raw observations into features.
        compiled: Whether the last `learn` took the compiled path.
    """

    family = "td"
    needs = "features"

    def learn(
        self,
        total_timesteps: int | None = None,
        callback: Callable[[Self], Any] | None = None,
        progress_bar: bool = False,
        *,
        episodes: int | None = None,
        callback_interval: int = 1000,
        compiled: bool = True,
    ) -> Self:
        """Start a new episode, and learn for so many more steps or episodes, whichever end first.

        Args:
            callback: Gets the agent every `callback_interval` steps; returning False stops the run.
            compiled: False forces the Gym path, which gives the same result more slowly.
        """
        if total_timesteps is None and episodes is None:
            raise ValueError("Say how long to learn: learn(100_000) or learn(episodes=500).")
        if self.env is None:
            raise ValueError("The agent has no environment. Call agent.set_env(agent.wrap(env)).")
        check_callback(callback)
        begun = np.array([self.num_timesteps, self.num_episodes])
        budget = [
            NO_LIMIT if amount is None else whole_number(name, amount, 0, NO_LIMIT)
            for name, amount in (("total_timesteps", total_timesteps), ("episodes", episodes))
        ]
        last_step, last_episode = (begun + budget).tolist()
        interval = whole_number("callback_interval", callback_interval, 1, NO_LIMIT)
        next_call = self.num_timesteps + interval if callback else last_step + 1
        if min(budget) and self.stepper.learner.step_size.at(self.num_timesteps) == 0:
            raise ValueError(
                "The learning rate has decayed to 0, so nothing more would be learnt. Set a rate "
                "to go on with, such as agent.final_learning_rate = 0.01."
            )
        by_episodes = int(total_timesteps is None)

        path, pace = self._start_path(compiled), Pace()
        self.is_learning = True
        try:
            with (
                self.interface.learning(),
                progress_shown(progress_bar, budget[by_episodes], "Learning") as show,
            ):
                while (now := self.num_timesteps) < last_step and self.num_episodes < last_episode:
                    until = min(now + pace.steps, next_call, last_step)
                    with pace.timing(until - now):
                        path.run(until, last_episode)
                    self.interface.follow_statistics()
                    show(self._clock.item()[by_episodes] - int(begun[by_episodes]))
                    if callback and self.num_timesteps >= next_call:
                        next_call += interval * (1 + (self.num_timesteps - next_call) // interval)
                        if wants_stop(callback, self):
                            break
                        path.reconsider()
        finally:
            self.is_learning = False
            self._start_lanes(1)
        return self

    def update(
        self,
        observation: Any,
        action: Any,
        reward: float,
        next_observation: Any,
        terminated: bool = False,
        truncated: bool = False,
        *,
        action_masks: Any = None,
        next_action: Any = None,
    ) -> Any:
        """Learn from one step of the user's own loop.

        Traces carry on while each observation is the previous call's next one.

        Args:
            action_masks: The mask of the next observation.
            next_action: The action that will be taken next, if it is already chosen.

        Returns:
            The action to take next, exploration included, or None if the episode has ended.
        """
        self.interface.follow_statistics()
        layout = self.interface.reader.layout
        point = np.array(layout.point(observation), float)
        next_point = np.array(layout.point(next_observation), float)
        continues = point.tobytes() == self._latest_point
        legal = self.legal(action_masks)
        given = -1 if next_action is None else self._action_index(next_action)
        if given >= 0 and legal.size and not legal[given] and not terminated:
            raise ValueError(f"next_action is {next_action}, which action_masks forbids.")
        outcome = (
            self._action_index(action),
            float(reward),
            bool(terminated),
            bool(truncated),
            given,
        )
        self._latest_point = b""
        try:
            chosen = self.call_cached(
                step_transition, point, next_point, legal, continues, *outcome
            )
        except BadObservation:
            raise layout.explain(np.array([point, next_point])) from None
        self._latest_point = next_point.tobytes()
        if chosen == IDLE:
            return None
        if next_action is not None:
            return next_action
        policy = self.python_policy()
        return policy(next_observation) if policy else chosen + self.first_action

    def wrap(self, env: Any) -> Any:
        """A raw environment, single or vector, wrapped as this agent's was."""
        return self.interface.wrap(env)

    def set_env(self, env: Any) -> None:
        """Learn in `env` from now on. It must be coded as the agent is."""
        if self.is_learning:
            raise ValueError("Stop learning first: return False from the callback, then set_env.")
        self.interface = self.interface.moved_to(env)
        self._env = env

    def save(self, path: PathLike) -> None:
        """Write the agent and its coder to exactly `path`, as an .npz archive."""
        saving.save(self, path)

    @classmethod
    def load(cls, path: PathLike, env: Any = None, **settings: Any) -> Self:
        """Open a saved agent. `env` is needed to learn more; `settings` replace the saved ones."""
        return saving.load(cls, path, env, settings)

    def _action_index(self, action: Any) -> int:
        last = self.first_action + self.n_actions - 1
        action = action[()] if isinstance(action, np.ndarray) else action
        return whole_number("action", action, self.first_action, last) - self.first_action

    def _start_path(self, compiled: bool) -> SinglePath | VectorPath:
        sequence = self._child_seed(ENVIRONMENT_STREAM, int(self._clock["calls"][0]))
        seed = int(sequence.generate_state(1)[0]) >> 1  # leaves room to add a member's number
        self._clock["calls"] += 1
        vector = is_vector(self.env)
        self._start_lanes(self.env.num_envs if vector else 1)
        return VectorPath(self, seed) if vector else SinglePath(self, seed, compiled)
