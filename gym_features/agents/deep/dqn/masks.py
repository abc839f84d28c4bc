"""The action masks of an SB3 vector environment, which come in `info["action_mask"]`."""

from typing import Any

import numpy as np
from gymnasium import spaces

from gym_features.agents.deep.dqn.replay import Replay
from gym_features.agents.exploration import checked_masks
from gym_features.agents.linear.choosing import NoLegalAction


class MaskTracker:
    """Follows the masks while a model learns.

    Attributes:
        current: A row for each environment's present state, or None if there are no masks.
        remembered: If observations are Discrete, the latest mask of each state. Masked actions are
            never trained, so without it a caller that passes no masks would get them.
    """

    def __init__(
        self, observation_space: spaces.Space, action_space: Any, remembered: dict[str, list[int]]
    ) -> None:
        self.n_actions = int(action_space.n)
        self.current: np.ndarray | None = None
        self.remembered = remembered
        self._remembers = isinstance(observation_space, spaces.Discrete)

    def after_reset(self, env: Any, observations: Any) -> None:
        self._enter(observations, self._read(env.unwrapped.reset_infos))

    def after_step(
        self, env: Any, observations: Any, dones: np.ndarray, infos: list[dict], buffer: Any
    ) -> None:
        """Store the masks that the step led to, and move on to those of any new episodes."""
        masks = self._read(infos)
        if masks is not None:
            if not isinstance(buffer, Replay):
                raise ValueError(
                    f"The environment gives action masks, which {type(buffer).__name__} cannot "
                    "store. Leave out replay_buffer_class, or pass use_masks=False."
                )
            buffer.mask_newest(masks)
        if True in dones.tolist():
            starts = env.unwrapped.reset_infos
            masks = self._read([starts[i] if done else infos[i] for i, done in enumerate(dones)])
        self._enter(observations, masks)

    def for_prediction(self, observations: Any, count: int, given: Any) -> np.ndarray | None:
        """The masks that a caller gave, checked, or else the remembered ones."""
        if given is None:
            if not self.remembered:
                return None
            anything = [1] * self.n_actions
            given = [self.remembered.get(state, anything) for state in _names(observations)]
        masks = checked_masks(given, count, self.n_actions)
        if not masks.any(axis=1).all():
            raise NoLegalAction
        return masks

    def _read(self, infos: list[dict]) -> np.ndarray | None:
        masks = None
        for row, info in enumerate(infos):
            if (mask := info.get("action_mask")) is not None:
                masks = np.ones((len(infos), self.n_actions), np.int8) if masks is None else masks
                masks[row] = checked_masks(mask, 1, self.n_actions)
        return masks

    def _enter(self, observations: Any, masks: np.ndarray | None) -> None:
        self.current = masks
        if self._remembers and masks is not None:
            self.remembered.update(zip(_names(observations), masks.tolist(), strict=True))


def _names(states: Any) -> list[str]:
    """States as text, since a saved model keeps them as the keys of a JSON object."""
    return [str(int(state)) for state in np.ravel(states).tolist()]
