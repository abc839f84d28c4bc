"""The rows that a clone learns from."""

from typing import NamedTuple

import numpy as np

from gym_features.agents.demonstrations.data import starts_of
from gym_features.agents.demonstrations.rollouts import answered
from gym_features.coders.checked_layout import CheckedLayout


class Labelled(NamedTuple):
    """Steps, sorted by episode. Frames are stacked for each batch, never stored so.

    Attributes:
        held_out: Which labels have been kept from training so far.
        answered: Which rows have a label. The others are only what a policy with memory recalls.
    """

    observations: np.ndarray
    actions: np.ndarray
    episodes: np.ndarray
    held_out: np.ndarray
    answered: np.ndarray

    @classmethod
    def of(
        cls, points: np.ndarray, labels: np.ndarray, episodes: np.ndarray, actions: CheckedLayout
    ) -> "Labelled":
        """New rows. A label may be blank."""
        given = answered(labels)
        filled = np.where(given[:, None], labels, np.clip(0, actions.low, actions.high))
        return cls(points, filled.astype(actions.dtype), episodes, given, given)

    def joined(self, other: "Labelled") -> "Labelled":
        """Both sets. An episode of this one may go on in `other`."""
        order = np.argsort(np.concatenate([self.episodes, other.episodes]), kind="stable")
        return Labelled(*(np.concatenate(pair)[order] for pair in zip(self, other, strict=True)))

    def checked(self, observations: CheckedLayout, actions: CheckedLayout) -> "Labelled":
        """Raise ValueError unless these rows, read from a file, are in the two spaces."""
        rows = len(self.episodes)
        shapes = [(rows, observations.size), (rows, actions.size), *[(rows,)] * 3]
        has_flags = self.held_out.dtype == self.answered.dtype == bool
        if [array.shape for array in self] != shapes or not has_flags:
            raise ValueError("its labelled rows do not fit together")
        observations.checked(observations.batch(self.observations))
        actions.checked(actions.batch(self.actions))
        return self


def hold_out(episodes: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Flag `fraction` of the rows, by whole episodes, since neighbouring steps are near copies."""
    firsts, lengths = spans(episodes)
    order = rng.permutation(len(firsts))
    before = np.cumsum(lengths[order]) - lengths[order]
    taken = np.empty_like(lengths)
    taken[order] = np.clip(int(fraction * len(episodes)) - before, 0, lengths[order])
    return np.arange(len(episodes)) >= np.repeat(firsts + lengths - taken, lengths)


def spans(episodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's first row and length."""
    firsts = np.flatnonzero(starts_of(episodes))
    return firsts, np.diff(firsts, append=len(episodes))
