"""The network that cloning trains: inputs, hidden layers, an optional LSTM, and a head."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import nn

from gym_features.agents.deep.arithmetic import one_thread
from gym_features.agents.deep.imitation.architecture import MAX_WEIGHTS, Architecture
from gym_features.agents.deep.imitation.backprop import Encoder
from gym_features.agents.deep.imitation.heads import HEADS
from gym_features.agents.demonstrations.rollouts import Scene
from gym_features.coders.checked_layout import CHUNK, CheckedLayout
from gym_features.jit import Bound, bind

# An input that hardly varied in the demonstrations would otherwise swamp the rest when it moves.
MAX_DEVIATIONS = 10.0
# Threads pay only above this many weights; the libraries start none below this many products.
SMALL_NETWORK, SMALL_PRODUCT = 2**19, 2**16


class ClonedPolicy(nn.Module):
    """Maps the latest observations to a distribution over actions."""

    def __init__(
        self, observations: CheckedLayout, actions: CheckedLayout, shape: Architecture
    ) -> None:
        super().__init__()
        self.observations, self.actions, self.shape = observations, actions, shape
        self.continuous = bool(actions.continuous.all())
        self._numeric = np.flatnonzero(~observations.categorical)
        self._listed = np.flatnonzero(observations.categorical)
        low, high = observations.low[self._listed], observations.high[self._listed]
        sizes = np.tile(np.minimum(high - low + 1, MAX_WEIGHTS), shape.history).astype(np.int64)
        self.n_numbers = len(self._numeric) * shape.history + shape.input_masks * observations.size
        self.n_inputs = self.n_numbers + int(sizes.sum())
        # Choices are one-hot, after the numbers. This is the input that each one's 0 would set.
        starts = self.n_numbers + np.cumsum(sizes) - sizes
        self._zero_inputs = starts - np.tile(low, shape.history).astype(np.int64)
        settings = shape.head_settings(actions)
        shape.check_size(self.n_inputs, settings)

        self.encoder = Encoder(self.n_inputs, self.n_numbers + len(sizes), shape.net_arch)
        self.lstm = nn.LSTM(shape.net_arch[-1], shape.lstm) if shape.lstm else None
        if self.lstm is not None:
            # Forget gates start open, so that an early gradient reaches far back.
            nn.init.ones_(self.lstm.bias_hh_l0[shape.lstm : 2 * shape.lstm])  # type: ignore[index]
        self.head = HEADS[shape.head](settings)

        self._n_weights = sum(weights.numel() for weights in self.parameters())
        if len(self._listed):  # the first layer is then sparse, and takes no threads
            self._n_weights -= self.encoder.layers[0].weight.numel()

        self.input_mean = np.zeros(len(self._numeric))
        self.input_scale = np.ones(len(self._numeric))
        self.action_centre = np.zeros(actions.size) if self.continuous else actions.low.copy()
        self.action_scale = np.ones(actions.size)
        self.mask = np.ones(observations.size, bool)

    def arrays(self) -> dict[str, np.ndarray]:
        """Views of everything that has been learnt, by name."""
        names = ("input_mean", "input_scale", "action_centre", "action_scale", "mask")
        weights = {name: tensor.numpy() for name, tensor in self.state_dict().items()}
        return weights | {name: getattr(self, name) for name in names}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Copy in what `arrays` once gave."""
        for name, target in self.arrays().items():
            if arrays[name].shape != target.shape or not np.isfinite(arrays[name]).all():
                raise ValueError(f"its array {name!r} does not fit its settings")
            target[...] = arrays[name]

    def threads(self, rows: float = np.inf) -> AbstractContextManager[None]:
        """A context with the right number of threads for batches of `rows`."""
        is_small = self._n_weights < SMALL_NETWORK
        return (
            one_thread() if is_small and rows * self._n_weights > SMALL_PRODUCT else nullcontext()
        )

    def calibrate_inputs(self, rows: np.ndarray) -> None:
        """Give each Box input a mean of 0 and a deviation of 1 on `rows`."""
        if not self.shape.standardize:
            return
        pieces = np.array_split(rows, 1 + rows.size // CHUNK)
        mean = rows.mean(axis=0, dtype=np.float64)
        deviation = np.sqrt(sum(np.square(piece - mean).sum(0) for piece in pieces) / len(rows))
        continuous = self.observations.continuous
        varies = continuous & (deviation > 1e-6 * np.abs(mean))
        self.input_mean = np.where(continuous, mean, 0)[self._numeric]
        self.input_scale = np.where(varies, deviation, 1)[self._numeric]

    def calibrate_actions(self, rows: np.ndarray) -> None:
        """Map a Box's bounds to -1 and 1; where it has none, the extremes of `rows`."""
        if self.continuous:
            low = np.where(np.isfinite(self.actions.low), self.actions.low, rows.min(axis=0))
            high = np.where(np.isfinite(self.actions.high), self.actions.high, rows.max(axis=0))
            self.action_centre = (low + high) / 2
            self.action_scale = np.where(high > low, (high - low) / 2, 1)

    def inputs(self, frames: np.ndarray, masks: np.ndarray | None = None) -> Any:
        """The encoder's inputs for `frames`, of shape (batch, history, columns).

        They are under `masks`, one for each row, or else `mask`. Choices make the matrix sparse.
        """
        count, has_choices = len(frames), len(self._listed) > 0
        if masks is None and self.shape.input_masks:
            masks = self.mask[None].repeat(count, axis=0)
        numbers = frames[..., self._numeric] if has_choices else frames
        if self.shape.standardize:
            numbers = self._standardized(numbers)
        if masks is not None:
            shown = (numbers * masks[:, None, self._numeric]).reshape(count, -1)
            numbers = np.concatenate([shown, masks], axis=1)
        numbers = numbers.astype(np.float32).reshape(count, self.n_numbers)
        if not has_choices:
            return numbers

        values = np.ones((count, self.n_numbers + len(self._zero_inputs)), np.float32)
        columns = np.empty(values.shape, np.int32)
        values[:, : self.n_numbers], columns[:, : self.n_numbers] = numbers, range(self.n_numbers)
        if masks is not None:
            values[:, self.n_numbers :] = np.tile(masks[:, self._listed], self.shape.history)
        choices = frames[..., self._listed].reshape(count, -1)
        columns[:, self.n_numbers :] = choices + self._zero_inputs
        row_starts = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
        return csr_array((values.ravel(), columns.ravel(), row_starts), (count, self.n_inputs))

    def targets(self, rows: np.ndarray) -> np.ndarray:
        """Rows of actions as the head's loss takes them."""
        return self.head.targets((rows - self.action_centre) / self.action_scale)

    def act(
        self,
        rows: np.ndarray,
        state: tuple[np.ndarray, ...] | None,
        starts: np.ndarray | None,
        rng: np.random.Generator | None = None,
        legal: np.ndarray | None = None,
        masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Rows of actions, and the next state: earlier frames, then the LSTM's two vectors."""
        if len(rows) == 0:
            raise ValueError("The batch holds no observations. Give at least one.")
        frames = rows[:, None]
        state = self._state(frames, state, starts) if self.remembers else None
        if state is not None:
            frames = np.concatenate([state[0], frames], axis=1)
            state = (frames[:, 1:], *state[1:])
        with self.threads(len(rows)):
            features, _ = self.encoder.features(self.inputs(frames, masks))
            if state is not None and self.lstm is not None:
                features, cell = _lstm_step(self.lstm, features, *state[1:])
                state = (state[0], features, cell)
            units = self.head.act(features, rng, legal)
        return self._actions(units), state

    @property
    def remembers(self) -> bool:
        return self.shape.history > 1 or self.shape.lstm > 0

    def _standardized(self, numbers: np.ndarray) -> np.ndarray:
        standardize, _ = _scaling_kernels()
        shape = len(numbers) * self.shape.history, len(self.input_mean)
        out = np.empty(shape, np.float32)
        standardize(
            numbers.astype(float, "C").reshape(shape), self.input_mean, self.input_scale, out
        )
        return out.reshape(numbers.shape)

    def _actions(self, units: np.ndarray) -> np.ndarray:
        """The inverse of `targets`, kept within the action space."""
        _, to_actions = _scaling_kernels()
        space, actions = self.actions, units.astype(float, "C")
        to_actions(actions, self.action_centre, self.action_scale, space.low, space.high)
        return (actions if space.dtype.kind == "f" else np.rint(actions)).astype(space.dtype)

    def _state(
        self, frames: np.ndarray, state: tuple[np.ndarray, ...] | None, starts: np.ndarray | None
    ) -> tuple[np.ndarray, ...]:
        """`state`, made afresh for each member that starts an episode."""
        blank = np.zeros((len(frames), self.shape.lstm), np.float32)
        vectors = [blank, blank] if self.shape.lstm else []
        fresh = (frames.repeat(self.shape.history - 1, axis=1), *vectors)
        if state is None:
            return fresh
        if [np.shape(part) for part in state] != [part.shape for part in fresh]:
            raise ValueError(
                "state does not fit these observations. Give what the last predict returned for "
                "the same batch, or None to start afresh."
            )
        if starts is None or not starts.any():
            return state
        return tuple(
            np.where(starts, new.T, old.T).T for new, old in zip(fresh, state, strict=True)
        )


@torch.inference_mode()
def _lstm_step(lstm: nn.LSTM, *arrays: np.ndarray) -> list[np.ndarray]:
    # One step through nn.LSTM itself costs several times as much.
    inputs, *memory = map(torch.from_numpy, arrays)
    return [part.numpy() for part in torch.lstm_cell(inputs, memory, *lstm.all_weights[0])]


def _standardize(frames: np.ndarray, mean: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(frames)):
        for column in range(len(mean)):
            deviations = (frames[row, column] - mean[column]) / scale[column]
            out[row, column] = min(max(deviations, -MAX_DEVIATIONS), MAX_DEVIATIONS)


def _to_actions(
    units: np.ndarray, centre: np.ndarray, scale: np.ndarray, low: np.ndarray, high: np.ndarray
) -> None:
    for row in range(len(units)):
        for column in range(len(centre)):
            action = units[row, column] * scale[column] + centre[column]
            units[row, column] = min(max(action, low[column]), high[column])


@cache
def _scaling_kernels() -> tuple[Bound, Bound]:
    """NumPy broadcasts slowly over rows of a few numbers."""
    rows, column = np.zeros((1, 1)), np.zeros(1)
    return (
        bind(_standardize, like=(rows, column, column, rows.astype(np.float32))),
        bind(_to_actions, like=(rows, *[column] * 4)),
    )


class Follower:
    """A policy that follows one environment, and keeps its own memory. It acts greedily."""

    def __init__(self, policy: ClonedPolicy, masks: np.ndarray | None = None) -> None:
        self._masks = masks
        self._policy = policy
        self._state: tuple[np.ndarray, ...] | None = None

    def actions(self, scene: Scene, copies: int = 1) -> np.ndarray:
        """An action for each member, or for each of some copies of it. Call it at every step."""
        rows, starts, legal = scene.points, scene.starts, scene.masks
        if copies > 1:
            rows, starts = np.tile(rows, (copies, 1)), np.tile(starts, copies)
            legal = None if legal is None else np.tile(legal, (copies, 1))
        actions, self._state = self._policy.act(rows, self._state, starts, None, legal, self._masks)
        return actions
