"""Learning from a vector environment: one lane of the agent for each member."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from gym_features.agents.exploration import checked_masks
from gym_features.agents.linear.stepping import step_lanes
from gym_features.coders.layout import BadObservation
from gym_features.wrappers.stack import autoreset_mode_of

if TYPE_CHECKING:
    from gym_features.agents.linear.base import LinearAgent


class VectorPath:
    """A vector environment: Gymnasium's in any autoreset mode, or Stable-Baselines3's."""

    def __init__(self, agent: "LinearAgent", seed: int) -> None:
        self.agent, self.env, self.reader = agent, agent.env, agent.interface.reader
        self.everyone = np.ones(self.env.num_envs, bool)
        self._no_masks = checked_masks(None, self.env.num_envs, agent.n_actions)
        self.is_gym = isinstance(self.env, gym.vector.VectorEnv)
        if self.is_gym and not hasattr(gym.vector, "AutoresetMode"):
            raise ValueError("Learning from a vector environment needs gymnasium 1.1 or later.")
        if self.is_gym:
            self.mode = autoreset_mode_of(self.env)
            self.observations, info = self.env.reset(seed=seed)
        else:
            self.env.seed(seed)
            self.observations, info = self.env.reset(), self.env.unwrapped.reset_infos
        self._take_in(self.everyone, self.observations, info)
        agent.compiled = False

    def reconsider(self) -> None:
        pass

    def run(self, steps: int, episodes: int) -> None:
        agent = self.agent
        step = self._step_gym if self.is_gym else self._step_sb3
        while agent.num_timesteps < steps and agent.num_episodes < episodes:
            if policy := agent.python_policy():
                members = self.reader.layout.members(self.observations)
                step(np.array(list(map(policy, members))))
            else:  # an idle member is about to be reset, and ignores its action
                step(np.maximum(agent.stepper.lanes.episodes["action"], 0) + agent.first_action)

    def _step_gym(self, actions: np.ndarray) -> None:
        self.observations, *outcome, info = self.env.step(actions)
        if self.mode == "NextStep":
            self._take_in(self.everyone, self.observations, info, outcome)
            return
        ended = np.logical_or(outcome[1], outcome[2])
        if self.mode == "SameStep" and ended.any():
            final, final_info = (_column(info, key) for key in ("final_obs", "final_info"))
            self._finish(ended, final, info, final_info, outcome)
            return
        self._take_in(self.everyone, self.observations, info, outcome)
        if self.mode == "Disabled" and ended.any():
            self.observations, info = self.env.reset(options={"reset_mask": ended})
            self._take_in(ended, self.observations, info)

    def _step_sb3(self, actions: np.ndarray) -> None:
        self.observations, rewards, ended, infos = self.env.step(actions)
        cut = np.array([info.get("TimeLimit.truncated", False) for info in infos]) & ended
        final = _column(infos, "terminal_observation")
        current = np.where(ended, self.env.unwrapped.reset_infos, infos)
        self._finish(ended, final, current, infos, (rewards, ended & ~cut, cut))

    def _finish(
        self, ended: np.ndarray, final: Any, info: Any, final_info: Any, outcome: Any
    ) -> None:
        """Take in a step after which the members that ended have already been reset."""
        points, legal = self._points(self.observations), self._legal(info)
        last_points, last_legal = points.copy(), self._legal(final_info)
        for member in np.flatnonzero(ended):
            last_points[member] = self.reader.layout.point(final[member])
        self._call(~ended, points, legal, outcome)
        self._call(ended, last_points, last_legal, outcome)
        self._call(ended, points, legal, outcome)

    def _take_in(
        self, chosen: np.ndarray, observations: Any, info: Any, outcome: Any = None
    ) -> None:
        outcome = outcome or np.zeros((3, len(chosen)))
        self._call(chosen, self._points(observations), self._legal(info), outcome)

    def _call(
        self, chosen: np.ndarray, points: np.ndarray, legal: np.ndarray, outcome: Any
    ) -> None:
        rewards, terminated, truncated = outcome
        columns = (
            np.ascontiguousarray(chosen, bool),
            points,
            legal,
            np.ascontiguousarray(rewards, float),
            np.ascontiguousarray(terminated, bool),
            np.ascontiguousarray(truncated, bool),
        )
        if set(map(len, columns)) != {len(self.everyone)}:
            raise ValueError("The vector environment did not give one result for each member.")
        try:
            self.agent.call_cached(step_lanes, *columns)
        except BadObservation:
            raise self.reader.layout.explain(points) from None

    def _points(self, observations: Any) -> np.ndarray:
        return np.ascontiguousarray(self.reader.layout.points(observations)[0], float)

    def _legal(self, info: Any) -> np.ndarray:
        info = info if isinstance(info, dict) else _merged(info)
        masks = info.get("action_mask") if self.agent.masks else None
        if masks is None:
            return self._no_masks
        reported = info.get("_action_mask", self.everyone)
        if masks.dtype == object or not reported.all():
            everything = np.ones(self.agent.n_actions)
            masks = [m if given else everything for m, given in zip(masks, reported, strict=True)]
        return checked_masks(masks, len(self.everyone), self.agent.n_actions)


def _column(info: Any, key: str) -> Any:
    """Each member's entry, from one info of columns or from a list of infos."""
    return info[key] if isinstance(info, dict) else [each.get(key, {}) for each in info]


def _merged(infos: Any) -> dict[str, Any]:
    """The masks in a list of infos, in the form of a Gymnasium vector's info."""
    reported = np.array(["action_mask" in info for info in infos])
    masks = np.fromiter((info.get("action_mask") for info in infos), object)
    return {"action_mask": masks, "_action_mask": reported} if reported.any() else {}
