"""Running a policy's layers over labelled rows: at random, or an episode at a time for an LSTM."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gym_features.agents.imitation.labelled import Labelled, spans
from gym_features.agents.imitation.policy import ClonedPolicy


class Batch(NamedTuple):
    """What the head is given for some rows, and how its gradient gets back to the encoder."""

    rows: np.ndarray
    outputs: np.ndarray
    back: Callable[[np.ndarray], np.ndarray] = np.asarray


class Batches:
    """Batches of about `size` rows. An LSTM's gradient is followed for `sequence_length` steps."""

    def __init__(
        self, policy: ClonedPolicy, data: Labelled, size: int, sequence_length: int
    ) -> None:
        self._policy, self._observations = policy, data.observations
        self._firsts, self._lengths = spans(data.episodes)
        self._size, self._steps = size, int(min(sequence_length, self._lengths.max()))
        together = size // min(sequence_length, self._lengths.mean())
        self._together = int(np.clip(together, 1, len(self._firsts)))
        self._lags = np.arange(policy.shape.history)[::-1]
        rows = self._together * self._steps if policy.shape.lstm else min(size, len(data.episodes))
        self.encoder = policy.encoder(rows)

    def shuffled(self, chosen: np.ndarray, rng: np.random.Generator) -> Iterator[Batch]:
        """Epochs of the `chosen` rows, without end."""
        while self._policy.shape.lstm:
            yield from self._sequences(chosen, rng.permutation(len(self._firsts)))
        for rows in epochs(np.flatnonzero(chosen), self._size, rng):
            yield Batch(rows, self.encoder.outputs(self.frames(rows)))

    def in_order(self, chosen: np.ndarray) -> Iterator[Batch]:
        """Each chosen row once."""
        if self._policy.shape.lstm:
            yield from self._sequences(chosen, np.arange(len(self._firsts)))
            return
        rows = np.flatnonzero(chosen)
        for part in np.split(rows, range(self._size, len(rows), self._size)):
            yield Batch(part, self.encoder.outputs(self.frames(part)))

    def frames(self, rows: np.ndarray) -> np.ndarray:
        """The history at each of `rows`. Before an episode's start, its first frame repeats."""
        window = rows[:, None]
        if len(self._lags) > 1:
            firsts = self._firsts[np.searchsorted(self._firsts, window, side="right") - 1]
            window = np.maximum(window - self._lags, firsts)
        return self._observations.take(window, axis=0)

    def _sequences(self, chosen: np.ndarray, episodes: np.ndarray) -> Iterator[Batch]:
        episodes = episodes[np.logical_or.reduceat(chosen, self._firsts)[episodes]]
        for group in np.split(episodes, range(self._together, len(episodes), self._together)):
            yield from self._unrolled(
                group[np.argsort(-self._lengths[group], kind="stable")], chosen
            )

    def _unrolled(self, episodes: np.ndarray, chosen: np.ndarray) -> Iterator[Batch]:
        """Truncated backpropagation through episodes that are sorted longest first."""
        top, memory = self._policy.top, None
        assert top is not None
        firsts, lengths = self._firsts[episodes], self._lengths[episodes]
        for start in range(0, lengths[0], self._steps):
            alive = int(np.count_nonzero(lengths > start))
            times = np.arange(start, min(start + self._steps, lengths[0]))[:, None]
            rows = (firsts[:alive] + np.minimum(times, lengths[:alive] - 1)).ravel()
            counted = np.flatnonzero((times < lengths[:alive]).ravel() & chosen[rows])
            encoded = self.encoder.outputs(self.frames(rows)).reshape(len(times), alive, -1)
            outputs, back, memory = top.unroll(encoded, counted, memory)
            if len(counted):
                yield Batch(rows[counted], outputs, back)


def epochs(rows: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Shuffled batches of `rows`, all of one size, without end."""
    size = min(size, len(rows))
    while True:
        yield from rng.permutation(rows)[: len(rows) // size * size].reshape(-1, size)
