"""The network that cloning trains: inputs, hidden layers, an optional LSTM, and a head."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from gym_features.agents.demonstrations.rollouts import Scene
from gym_features.agents.imitation.architecture import Architecture
from gym_features.agents.imitation.encoder import Encoder, first_weights
from gym_features.agents.imitation.heads import PLAIN_HEADS, Head
from gym_features.agents.imitation.inputs import inputs_for
from gym_features.agents.replay.network import LIVE, Shape
from gym_features.coders.checked_layout import CheckedLayout
from gym_features.jit import bind
from gym_features.lazy import import_optional

if TYPE_CHECKING:
    from gym_features.agents.deep.imitation.top import Top

# What a policy remembers of each episode: earlier frames, and then the LSTM's two vectors.
State = tuple[np.ndarray, ...]
_ACTING_ROWS = 64


class ClonedPolicy:
    """Maps the latest observations to a distribution over actions.

    Attributes:
        network: The compiled layers. They end in the head's outputs, unless there is a `top`.
        top: What needs torch, if anything does: the LSTM and the head.
    """

    head: Head

    def __init__(
        self, observations: CheckedLayout, actions: CheckedLayout, shape: Architecture, seed: int
    ) -> None:
        self.observations, self.actions, self.shape = observations, actions, shape
        self.continuous = bool(actions.continuous.all())
        self.remembers = shape.history > 1 or shape.lstm > 0
        self.inputs = inputs_for(observations, shape.history, shape.standardize)
        self.inputs.kept[list(shape.drop_inputs)] = False
        settings = shape.head_settings(actions)
        shape.check_size(self.inputs.size, settings)

        self.top: Top | None = None
        self._layer_names = [f"encoder.{depth}" for depth in range(len(shape.net_arch) + 1)]
        if shape.needs_torch:
            purpose = "An LSTM" if shape.lstm else f"head={shape.head!r}"
            module = import_optional("gym_features.agents.deep.imitation.top", purpose)
            top = self.top = module.Top(shape, settings, seed)
            self.head, hidden, outputs = top.head, shape.net_arch[:-1], shape.width
        else:
            head = self.head = PLAIN_HEADS[shape.head](settings)
            hidden, outputs = shape.net_arch, head.n_outputs
            self._layer_names[-1] = f"head.{head.layer_name}"
        active = shape.history * observations.size if len(self.inputs.listed) else None
        self.network = Shape(self.inputs.size, active, hidden, outputs, plain=True)
        self.weights = first_weights(self.network, np.random.default_rng(seed))
        if self.top is None:  # few labels could not undo random outputs
            self.layers()[-1][0][...] *= 0.01
        self._encoder = self.encoder(_ACTING_ROWS)

        self.action_centre = np.zeros(actions.size) if self.continuous else actions.low.copy()
        self.action_scale = np.ones(actions.size)
        scaling = self.action_centre, self.action_scale, actions.low, actions.high
        self._to_actions = bind(_to_actions, *scaling, like=(np.zeros((1, 1)),))

    def __reduce__(self) -> tuple[Any, ...]:
        """A compiled network holds addresses, so a copy is built anew. It has no Adam's moments."""
        return ClonedPolicy, (self.observations, self.actions, self.shape, 0), self.arrays()

    def __setstate__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.restore(arrays)

    def untrained(self, seed: int) -> "ClonedPolicy":
        """A new policy like this one, on the same inputs."""
        policy = ClonedPolicy(self.observations, self.actions, self.shape, seed)
        policy.inputs.kept[:] = self.inputs.kept
        return policy

    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of each compiled layer's weights, with a row for each input, and its biases."""
        return self.network.layers(self.weights, LIVE)

    def encoder(self, rows: int) -> Encoder:
        """What runs and trains the compiled layers, on that many rows at a time."""
        rectified = self.top is not None and len(self.shape.net_arch) > 0
        return Encoder(self.network._replace(batch=rows), self.weights, self.inputs, rectified)

    def arrays(self) -> dict[str, np.ndarray]:
        """Views of everything that has been learnt, by name."""
        arrays = {
            "input_mean": self.inputs.mean,
            "input_scale": self.inputs.scale,
            "mask": self.inputs.kept,
            "action_centre": self.action_centre,
            "action_scale": self.action_scale,
        }
        for name, (weight, bias) in zip(self._layer_names, self.layers(), strict=False):
            arrays |= {f"{name}.weight": weight, f"{name}.bias": bias}
        arrays |= {f"head.{name}": array for name, array in self.head.arrays().items()}
        return arrays | (self.top.lstm_arrays() if self.top else {})

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Copy in what `arrays` once gave."""
        for name, target in self.arrays().items():
            if arrays[name].shape != target.shape or not np.isfinite(arrays[name]).all():
                raise ValueError(f"its array {name!r} does not fit its settings")
            target[...] = arrays[name]

    def calibrate_actions(self, rows: np.ndarray) -> None:
        """Map a Box's bounds to -1 and 1; where it has none, the extremes of `rows`."""
        if self.continuous:
            low = np.where(np.isfinite(self.actions.low), self.actions.low, rows.min(axis=0))
            high = np.where(np.isfinite(self.actions.high), self.actions.high, rows.max(axis=0))
            self.action_centre[:] = (low + high) / 2
            self.action_scale[:] = np.where(high > low, (high - low) / 2, 1)

    def targets(self, rows: np.ndarray) -> np.ndarray:
        """Rows of actions as the head's loss takes them."""
        return self.head.targets((rows - self.action_centre) / self.action_scale)

    def to_actions(self, units: np.ndarray) -> np.ndarray:
        """Rows of the head's units as rows of actions, kept within the action space."""
        actions, dtype = units.astype(float, "C"), self.actions.dtype
        self._to_actions(actions)
        return (actions if dtype.kind == "f" else np.rint(actions)).astype(dtype)

    def random_actions(self, scene: Scene, rng: np.random.Generator) -> np.ndarray:
        """A legal action for each member."""
        if self.continuous:
            return self.to_actions(rng.uniform(-1, 1, (scene.size, self.actions.size)))
        return scene.legal_actions(rng)

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Between rows of actions: the mean difference in units, or the share of other choices."""
        if self.continuous:
            return (np.abs(np.subtract(first, second, dtype=float)) / self.action_scale).mean(-1)
        return (first != second).mean(-1)

    def act(
        self,
        rows: np.ndarray,
        state: State | None,
        starts: np.ndarray | None,
        rng: np.random.Generator | None = None,
        legal: np.ndarray | None = None,
    ) -> tuple[np.ndarray, State | None]:
        """Rows of actions, and the next state."""
        with self.threads():
            outputs, state = self._outputs(rows, state, starts)
            return self.to_actions(self.head.act(outputs, rng, legal)), state

    def confidence(self, rows: np.ndarray) -> np.ndarray:
        """The log-likelihood of the likeliest action, with no memory."""
        head, rng = self.head, np.random.default_rng(0)
        with self.threads():
            outputs, _ = self._outputs(rows, None, None)
            pairs = zip(
                outputs[:, None], head.targets(head.act(outputs, None, None))[:, None], strict=True
            )
            return np.array([-head.loss(output, target, rng, False)[0] for output, target in pairs])

    def threads(self) -> AbstractContextManager[None]:
        """A context in which torch, if it is used, has the right number of threads."""
        return self.top.threads() if self.top else nullcontext()

    def _outputs(
        self, rows: np.ndarray, state: State | None, starts: np.ndarray | None
    ) -> tuple[np.ndarray, State | None]:
        if len(rows) == 0:
            raise ValueError("The batch holds no observations. Give at least one.")
        if not self.remembers:
            return self._encoder.outputs(rows[:, None]), None
        earlier, *vectors = self._state(rows[:, None], state, starts)
        frames = np.concatenate([earlier, rows[:, None]], axis=1)
        outputs = self._encoder.outputs(frames)
        if self.top and vectors:
            outputs, _ = vectors = self.top.remember(outputs, *vectors)
        return outputs, (frames[:, 1:], *vectors)

    def _state(self, frames: np.ndarray, state: State | None, starts: np.ndarray | None) -> State:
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


def _to_actions(
    centre: np.ndarray, scale: np.ndarray, low: np.ndarray, high: np.ndarray, units: np.ndarray
) -> None:
    """A kernel, since NumPy broadcasts slowly over rows of a few numbers."""
    for row in range(len(units)):
        for column in range(len(centre)):
            action = units[row, column] * scale[column] + centre[column]
            units[row, column] = min(max(action, low[column]), high[column])


class Follower:
    """A policy that follows one environment, and keeps its own memory. It acts greedily."""

    def __init__(self, policy: ClonedPolicy) -> None:
        self.policy = policy
        self._state: State | None = None

    def actions(self, scene: Scene) -> np.ndarray:
        """An action for each member. If the policy remembers, call this at every step."""
        rows, legal = scene.points, scene.masks
        actions, self._state = self.policy.act(rows, self._state, scene.starts, None, legal)
        return actions
