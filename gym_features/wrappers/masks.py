"""Which actions are legal, from `info["action_mask"]` or an `action_masks()` method.

Whatever form it came in, a mask leaves here as a row of int8, with 1 for each legal choice. The
choices of a MultiDiscrete or MultiBinary space lie end to end, as in sb3-contrib.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from gym_features.wrappers.stack import action_space_of, is_vector, method_of

KEY = "action_mask"
_INT8, _BOOL = np.dtype(np.int8), np.dtype(bool)


class MaskFormat:
    """The masks of one action space.

    Attributes:
        sizes: How many choices each part of an action has. Actions that are not finite have none.
        width: Their sum, which is the length of a mask.
    """

    def __init__(self, space: spaces.Space) -> None:
        self.space, self.sizes = space, []
        self._first: Any = np.ravel(getattr(space, "start", 0))
        if isinstance(space, spaces.Discrete):
            self.sizes = [int(space.n)]
        elif isinstance(space, spaces.MultiDiscrete):
            self.sizes = space.nvec.ravel().tolist()
        elif isinstance(space, spaces.MultiBinary):
            self.sizes = [2] * int(np.prod(space.shape))
        self.width = sum(self.sizes)
        self._shape = (self.width,)
        self._anything = np.ones(self.width, _INT8)

    def row(self, mask: Any) -> np.ndarray:
        """One mask. It may be the array that was given."""
        if type(mask) is np.ndarray and mask.shape == self._shape and mask.flags.carray:
            if mask.dtype is _INT8:
                return mask
            if mask.dtype is _BOOL:
                return mask.view(_INT8)
        return self._checked(_joined(mask), 1)[0]

    def rows(self, masks: Any, count: int) -> np.ndarray:
        """A new array of `count` masks, from one for each or one for all. None allows anything."""
        if (
            type(masks) is np.ndarray
            and masks.ndim == 2
            and len(masks) == count
            and masks.dtype.kind != "O"
        ):
            if masks.shape[1] == self.width and masks.dtype in (_INT8, _BOOL):
                return masks.astype(_BOOL, "C").view(_INT8)
            return self._checked(masks, count)
        if np.iterable(masks) and len(list(masks)) == count and not self._is_one(masks):
            return self._each(masks)
        return np.tile(self.row(masks), (count, 1))

    def allows(self, masks: np.ndarray, actions: Any) -> Any:
        """Whether a `row` allows each of a batch of `actions`."""
        starts = np.cumsum([0, *self.sizes[:-1]]) - self._first
        return masks[..., np.reshape(actions, (-1, len(starts))).astype(int) + starts].all(axis=-1)

    def permits(self, mask: np.ndarray, action: Any) -> bool:
        """Whether a `row` allows one action. A non-action is left to the environment."""
        if type(self.space) is spaces.Discrete:
            place = int(action) - int(self.space.start)
            return not 0 <= place < self.width or bool(mask[place])
        return action not in self.space or bool(self.allows(mask, action)[0])

    def sample(self, mask: np.ndarray, rng: np.random.Generator) -> Any:
        """A uniformly random action among those that a `row` allows."""
        parts = [
            np.flatnonzero(part) for part in np.split(mask, np.cumsum(self.sizes[:-1], 0, int))
        ]
        if not all(map(len, parts)):
            raise ValueError("The action mask allows no action, though the episode goes on.")
        action = self._first + [part[rng.integers(len(part))] for part in parts]
        return action.astype(self.space.dtype).reshape(self.space.shape)[()]

    def _each(self, masks: Any) -> np.ndarray:
        return np.array([self._anything if mask is None else self.row(mask) for mask in masks])

    def _is_one(self, masks: Any) -> bool:
        """Whether a sequence is a single mask: of numbers, or Gymnasium's tuple of parts."""
        first = masks[0] if len(masks) else None
        return np.isscalar(first) or (type(masks) is tuple and _joined(masks).size == self.width)

    def _checked(self, masks: np.ndarray, count: int) -> np.ndarray:
        if isinstance(self.space, spaces.MultiBinary) and 2 * masks.size == count * self.width:
            # Gymnasium's form gives the value that each bit must take, or 2 for either.
            masks = np.stack([masks != 1, masks != 0], axis=-1)
        legal = masks.astype(bool).view(_INT8) if masks.dtype.kind in "biuf" else None
        if legal is None or legal.size != count * self.width or np.count_nonzero(legal != masks):
            raise ValueError(
                f"An action mask for {self.space} has {self.width} entries, 1 for a legal choice "
                f"and 0 for the rest, but got shape {masks.shape[count > 1 :]}: {masks}."
            )
        return np.ascontiguousarray(legal.reshape(count, self.width))


class MaskReader(MaskFormat):
    """Reads the masks of one environment, or of a vector. An action must pass both sources.

    Attributes:
        method: The `action_masks()` of the environment or of its members, or None.
    """

    def __init__(self, env: Any) -> None:
        super().__init__(action_space_of(env))
        self.count = env.num_envs if is_vector(env) else 1
        self.method = method_of(env, "action_masks") if self.width else None

    def read(self, info: dict[str, Any]) -> np.ndarray | None:
        """The mask of a single environment that has just given `info`, or None if it has none."""
        mask = info.get(KEY)
        mask = self.row(mask) if mask is not None and self.width else None
        if self.method is None or (offered := self.method()) is None:
            return mask
        return self.row(offered) if mask is None else self.row(offered) & mask

    def read_all(self, info: Any) -> np.ndarray | None:
        """A new row for each member of a vector that has just given `info`, or None."""
        masks = self.in_info(info)
        if self.method is None:
            return masks
        offered = self.rows(self.method(), self.count)
        return offered if masks is None else offered & masks

    def in_info(self, info: Any) -> np.ndarray | None:
        """The rows in a vector's info of columns, or in its list of infos."""
        if not self.width:
            return None
        if not isinstance(info, dict):
            given: Any = [each.get(KEY) if each else None for each in info]
            return self._each(given) if any(g is not None for g in given) else None
        if (given := info.get(KEY)) is None:
            return None
        masks = self.rows(given, self.count)
        reported = info.get(f"_{KEY}")
        if reported is not None and b"\0" in reported.tobytes():
            masks[~reported] = 1
        return masks


def _joined(mask: Any) -> np.ndarray:
    """One mask as an array. Gymnasium gives a tuple with an array for each part of an action."""
    if isinstance(mask, tuple | list) and len(mask) and np.iterable(mask[0]):
        return np.concatenate([_joined(part).ravel() for part in mask])
    return np.asarray(mask)
