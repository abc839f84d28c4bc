"""The labelled rows that a `ClonedPolicy` is trained on, and their batches."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gym_features.agents.deep.imitation.backprop import Backward, by_autograd
from gym_features.agents.deep.imitation.cloned_policy import ClonedPolicy
from gym_features.agents.demonstrations.data import starts_of
from gym_features.coders.checked_layout import CHUNK


class Batch(NamedTuple):
    """What the head is given for some rows, the way back from it, and the actions shown there."""

    features: np.ndarray
    backward: Backward
    targets: np.ndarray


class Labelled(NamedTuple):
    """Labelled rows, sorted by episode. Frames are stacked for each batch, never stored so.

    `held_out` flags the rows that have been kept from training so far.
    """

    observations: np.ndarray
    actions: np.ndarray
    episodes: np.ndarray
    held_out: np.ndarray

    def joined(self, other: "Labelled") -> "Labelled":
        """Both sets. An episode of this one may go on in `other`."""
        order = np.argsort(np.concatenate([self.episodes, other.episodes]), kind="stable")
        return Labelled(*(np.concatenate(pair)[order] for pair in zip(self, other, strict=True)))

    def checked_for(self, policy: ClonedPolicy) -> "Labelled":
        """Raise ValueError unless these rows, read from a file, are in the policy's spaces."""
        seen, done, rows = policy.observations, policy.actions, len(self.episodes)
        shapes = [(rows, seen.size), (rows, done.size), (rows,), (rows,)]
        if [array.shape for array in self] != shapes or self.held_out.dtype != bool:
            raise ValueError("its labelled rows do not fit together")
        seen.checked(seen.batch(self.observations))
        done.checked(done.batch(self.actions))
        return self


def hold_out(episodes: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Flag `fraction` of the rows, by whole episodes, since neighbouring steps are near copies."""
    firsts, lengths = _spans(episodes)
    order = rng.permutation(len(firsts))
    before = np.cumsum(lengths[order]) - lengths[order]
    taken = np.empty_like(lengths)
    taken[order] = np.clip(int(fraction * len(episodes)) - before, 0, lengths[order])
    return np.arange(len(episodes)) >= np.repeat(firsts + lengths - taken, lengths)


def random_masks(count: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Masks of every density, so that one that hides almost nothing is as familiar as any."""
    return rng.random((count, width)) < np.sqrt(rng.random((count, 1)))


class Batches:
    """Runs a policy over labelled rows: at random, or an episode at a time for an LSTM."""

    def __init__(
        self, policy: ClonedPolicy, data: Labelled, size: int, sequence_length: int
    ) -> None:
        self._policy, self._data = policy, data
        self._size, self._sequence_length = size, sequence_length
        self._firsts, self._lengths = _spans(data.episodes)
        self._lags = np.arange(policy.shape.history)[::-1]
        self._rows_in_chunk = max(1, CHUNK // (len(self._lags) * policy.observations.size))

    def training(self, rng: np.random.Generator) -> Iterator[Batch]:
        """Shuffled batches of the rows that are not held out, without end."""
        policy, chosen = self._policy, ~self._data.held_out
        if policy.lstm is not None:
            while True:
                yield from self._sequences(chosen, self._size, rng)
        for rows, size in self._shuffled(np.flatnonzero(chosen), rng):
            inputs = self._inputs(rows, self._masks(len(rows), rng))
            targets = policy.targets(self._data.actions[rows])
            for start in range(0, len(rows), size):
                part = slice(start, start + size)
                yield Batch(*policy.encoder.features(inputs[part]), targets[part])

    def validation(self) -> Iterator[Batch]:
        """Each held-out row once."""
        policy, size = self._policy, min(self._rows_in_chunk, 4096)
        if policy.lstm is not None:
            yield from self._sequences(self._data.held_out, size, None)
            return
        held_out = np.flatnonzero(self._data.held_out)
        for start in range(0, len(held_out), size):
            rows = held_out[start : start + size]
            targets = policy.targets(self._data.actions[rows])
            yield Batch(*policy.encoder.features(self._inputs(rows)), targets)

    def losses(self, rng: np.random.Generator) -> Iterator[float]:
        """The loss of each training batch, with its gradient left in the policy's parameters."""
        for features, backward, targets in self.training(rng):
            loss, gradient = self._policy.head.learn(features, targets, rng)
            backward(gradient)
            yield loss

    def reconstruction_losses(
        self, decoder: nn.Module, corruption: float, rng: np.random.Generator
    ) -> Iterator[float]:
        """The same for the policy's encoder and `decoder`, with a share of the inputs blanked."""
        policy = self._policy
        for rows, size in self._shuffled(np.arange(len(self._data.episodes)), rng):
            prepared = self._inputs(rows)
            for start in range(0, len(rows), size):
                inputs = prepared[start : start + size]
                dense = inputs if isinstance(inputs, np.ndarray) else inputs.toarray()
                kept = rng.random(dense.shape, np.float32) >= corruption
                features, backward = policy.encoder.features(dense * kept / (1 - corruption))
                loss_of = partial(_reconstruction_loss, decoder, dense, policy.n_numbers)
                loss, gradient = by_autograd(loss_of, features)
                backward(gradient)
                yield loss

    def _shuffled(
        self, rows: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, int]]:
        """Epochs without end, as runs of a whole number of batches, and the size of a batch."""
        size = min(self._size, len(rows))
        run = size * int(np.clip(self._rows_in_chunk // size, 1, 64))
        while True:
            epoch = rng.permutation(rows)[: len(rows) // size * size]
            for start in range(0, len(epoch), run):
                yield epoch[start : start + run], size

    def _inputs(self, rows: np.ndarray, masks: np.ndarray | None = None) -> Any:
        """The policy's inputs at `rows`. Before an episode's start, its first frame repeats."""
        window = rows[:, None]
        if len(self._lags) > 1:
            firsts = self._firsts[np.searchsorted(self._firsts, window, side="right") - 1]
            window = np.maximum(window - self._lags, firsts)
        return self._policy.inputs(self._data.observations[window], masks)

    def _masks(self, count: int, rng: np.random.Generator | None) -> np.ndarray | None:
        if rng is None or not self._policy.shape.input_masks:
            return None
        return random_masks(count, self._policy.observations.size, rng)

    def _sequences(
        self, chosen: np.ndarray, size: int, rng: np.random.Generator | None
    ) -> Iterator[Batch]:
        episodes = np.flatnonzero(np.logical_or.reduceat(chosen, self._firsts))
        episodes = episodes if rng is None else rng.permutation(episodes)
        together = max(1, int(size // min(self._sequence_length, self._lengths.mean())))
        for start in range(0, len(episodes), together):
            group = episodes[start : start + together]
            group = group[np.argsort(-self._lengths[group], kind="stable")]
            yield from self._unrolled(group, chosen, self._masks(len(group), rng))

    def _unrolled(
        self, episodes: np.ndarray, chosen: np.ndarray, masks: np.ndarray | None
    ) -> Iterator[Batch]:
        """Truncated backpropagation through episodes that are sorted longest first."""
        policy, memory = self._policy, None
        assert policy.lstm is not None
        firsts, lengths = self._firsts[episodes], self._lengths[episodes]
        for start in range(0, lengths[0], self._sequence_length):
            alive = int(np.count_nonzero(lengths > start))
            times = np.arange(start, min(start + self._sequence_length, lengths[0]))[:, None]
            rows = (firsts[:alive] + np.minimum(times, lengths[:alive] - 1)).ravel()
            shown = None if masks is None else np.tile(masks[:alive], (len(times), 1))
            frames, backward = policy.encoder.features(self._inputs(rows, shown))
            encoded = torch.from_numpy(frames).requires_grad_()
            memory = memory and tuple(part[:, :alive].detach() for part in memory)
            features, memory = policy.lstm(encoded.view(len(times), alive, -1), memory)
            counted = np.flatnonzero((times < lengths[:alive]).ravel() & chosen[rows])
            if len(counted):
                kept = features.flatten(0, 1).index_select(0, torch.from_numpy(counted))
                yield Batch(
                    kept.detach().numpy(),
                    partial(_back_through_lstm, kept, encoded, backward),
                    policy.targets(self._data.actions[rows[counted]]),
                )


@torch.no_grad()
def mean_loss(policy: ClonedPolicy, batches: Iterable[Batch]) -> float | None:
    """The head's loss for each row, or None if there are no rows."""
    rng = np.random.default_rng(0)
    total, rows = 0.0, 0
    with policy.threads():
        for features, _, targets in batches:
            loss = policy.head.loss(torch.from_numpy(features), torch.from_numpy(targets), rng)
            total, rows = total + loss.item() * len(targets), rows + len(targets)
    return total / rows if rows else None


def _reconstruction_loss(
    decoder: nn.Module, inputs: np.ndarray, n_numbers: int, features: Tensor
) -> Tensor:
    """Squared error for the numbers, and cross-entropy for the one-hot choices after them."""
    decoded, wanted = decoder(features), torch.from_numpy(inputs)
    errors = (decoded[:, :n_numbers] - wanted[:, :n_numbers]).square()
    chosen = wanted[:, n_numbers:]
    surprises = -decoded[:, n_numbers:].log_softmax(1) * chosen
    return (errors.sum() + surprises.sum()) / (errors.numel() + chosen.sum())


def _back_through_lstm(
    kept: Tensor, encoded: Any, backward: Backward, gradient: np.ndarray
) -> None:
    kept.backward(torch.from_numpy(gradient))
    backward(encoded.grad.numpy())


def _spans(episodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's first row and length."""
    firsts = np.flatnonzero(starts_of(episodes))
    return firsts, np.diff(firsts, append=len(episodes))
