"""Our experts as policies that the `imitation` library accepts."""

from typing import Any

import numpy as np
from stable_baselines3.common.policies import BasePolicy

from gym_features.agents.demonstrations.experts import Expert, Teacher
from gym_features.agents.demonstrations.rollouts import Scene, answered
from gym_features.wrappers.masks import MaskReader


class ExpertPolicy(BasePolicy):
    """Any expert as a Stable-Baselines3 policy, for `imitation`'s `rollout` and DAgger trainers.

    Args:
        venv: The Stable-Baselines3 `VecEnv` that `imitation` will step. `imitation` shows an
            expert only the observation, so one that needs the true state reads it from here.
        expert: Any expert that `DAgger` takes. The default is the environment's own.
    """

    def __init__(self, venv: Any, expert: Expert = None) -> None:
        if not hasattr(venv, "env_method"):
            raise TypeError(
                f"ExpertPolicy needs the VecEnv that imitation steps, not {venv!r}. Make one with "
                "stable_baselines3.common.env_util.make_vec_env."
            )
        super().__init__(venv.observation_space, venv.action_space)
        self._scene, self._masks = Scene(venv), MaskReader(venv)
        self._teacher = Teacher(expert, venv)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, Any]:
        """The expert's actions for the observations that `venv` has just returned.

        `state` is the expert's own, if it has a memory.
        """
        scene = self._scene
        scene.points = scene.observations.checked(observation)
        if len(scene.points) != scene.size:
            raise ValueError(f"Give one observation for each of the {scene.size} environments.")
        scene.starts = np.full(scene.size, False if episode_start is None else episode_start, bool)
        scene.masks = self._masks.read_all({})
        if policy := self._teacher.policy:
            policy.memory = state
        labels = self._teacher.labels(scene, np.arange(scene.size))
        if not answered(labels).all():
            raise ValueError("The expert answered None, but imitation's experts cannot abstain.")
        return scene.actions.batch(labels), policy.memory if policy else state

    def _predict(self, observation: Any, deterministic: bool = False) -> Any:
        raise NotImplementedError("An ExpertPolicy has no network. Call predict().")
