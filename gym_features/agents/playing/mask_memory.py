"""What an agent that learnt with action masks does when it is asked with none.

A forbidden action is never trained, so its value means nothing and may well be the highest.
"""

import warnings
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_features.pickling import writable
from gym_features.wrappers.masks import MaskFormat

LEGAL, FORBIDDEN = np.int8(1), np.int8(2)
_MOST_NOTED = 4096
_CURE = (
    "Pass the environment's mask as action_masks=, or ones to allow every action. gf.evaluate and "
    "sb3-contrib's maskable evaluate_policy and MaskableEvalCallback pass it."
)


class MasksNeeded(ValueError):
    pass


def masks_needed() -> MasksNeeded:
    return MasksNeeded(
        "The agent learnt with action masks, and cannot tell from the observation which actions "
        f"are legal. {_CURE}"
    )


def warn_of_unknown_state() -> None:
    """This is no error, since a judge must be able to play an agent that has seen little."""
    warnings.warn(
        "The agent learnt with action masks, and knows nothing of this state, so its action may "
        f"be illegal. {_CURE}",
        stacklevel=4,
    )


class MaskMemory:
    """Stands in for a mask that never varied: in a Discrete state, or else anywhere.

    Attributes:
        seen: The bits LEGAL and FORBIDDEN for each choice, as it has been found. There is a row for
            each state of a Discrete space, and a last one for all observations together.
    """

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self.format = MaskFormat(action_space)
        self._states = observation_space if isinstance(observation_space, spaces.Discrete) else None
        rows = 1 if self._states is None else int(self._states.n) + 1
        self.seen = np.zeros((rows, self.format.width), np.int8)
        self._noted: set[tuple[int, bytes]] = set()

    @property
    def has_masks(self) -> bool:
        """Whether any action has been forbidden."""
        return max([0, *self.seen[-1].tolist()]) > 1

    def note(self, observations: Any, masks: np.ndarray) -> None:
        """Take in a batch of observations that are acted on, and a row of `masks` for each."""
        if len(masks) == 1:  # this is called at every step, and few steps bring news
            step = self._states is not None and np.asarray(observations).item(), masks.tobytes()
            if step in self._noted:
                return
            if len(self._noted) < _MOST_NOTED:
                self._noted.add(step)
        bits = np.where(masks, LEGAL, FORBIDDEN)
        self.seen[-1] |= np.bitwise_or.reduce(bits)
        if self._states is not None:
            np.bitwise_or.at(self.seen, self._rows(observations), bits)

    def masks_for(self, observations: Any, count: int, given: Any) -> np.ndarray | None:
        """The masks for `count` valid observations: those given, or else those known to hold."""
        if given is not None:
            masks = self.format.rows(given, count)
            parts = np.cumsum([0, *self.format.sizes[:-1]])
            if not masks.size or not np.logical_or.reduceat(masks, parts, axis=1).all():
                raise ValueError("action_masks allows no action. Mark at least one with 1.")
            return masks
        if not self.has_masks:
            return None
        seen = self.seen[[-1] * count if self._states is None else self._rows(observations)]
        if seen.max() > FORBIDDEN:
            raise masks_needed()
        if not seen.all():
            warn_of_unknown_state()
        return np.where(seen, seen, self.seen[-1]) & LEGAL

    def _rows(self, observations: Any) -> np.ndarray:
        assert self._states is not None
        return np.asarray(observations, np.int64).ravel() - self._states.start

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(writable(state))
