"""The rows that a clone learns from."""

from typing import Any, NamedTuple

import numpy as np

from gym_features.agents.demonstrations.data import Demonstrations, checked_starts, starts_of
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

    @property
    def n_labels(self) -> int:
        return int(self.answered.sum())

    @property
    def next_episode(self) -> int:
        """A number that no episode has yet."""
        return int(self.episodes[-1]) + 1 if len(self.episodes) else 0

    def shown(self, observations: CheckedLayout, actions: CheckedLayout) -> Demonstrations:
        """The rows that have a label, in the form of the two spaces."""
        starts = starts_of(self.episodes)
        steps = observations.batch(self.observations), actions.batch(self.actions)
        return Demonstrations(*steps, None if starts.all() else starts)[self.answered]

    def joined(self, other: "Labelled") -> "Labelled":
        """Both sets. An episode of this one may go on in `other`."""
        if len(self.episodes) == 0:
            return other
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


NO_ROWS = Labelled(*[np.zeros(0, bool)] * len(Labelled._fields))


def episode_numbers(episode_starts: Any, rows: int, needed: bool) -> np.ndarray:
    """Each row's episode. Without `episode_starts`, each row is one of its own."""
    if episode_starts is None:
        if needed:
            raise ValueError(
                "With history or an LSTM, the rows must be in order and say where episodes "
                "start. Give episode_starts=, or whole trajectories."
            )
        return np.arange(rows)
    if len(starts := checked_starts(episode_starts)) != rows:
        raise ValueError(f"There are {len(starts):,} episode_starts for {rows:,} observations.")
    return np.cumsum(starts)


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
