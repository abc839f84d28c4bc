"""What all coders share: encoding one observation or a batch, and their settings as data."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import plain
from gym_features.coders.layout import BadObservation, Layout
from gym_features.coders.spaces import describe_space
from gym_features.jit import bind, compiled, optional_method

# The type of a feature's number. Being unsigned spares Numba's test for a negative index.
ROW = np.uint32
MAX_FEATURES = 2**25
# The most numbers that a coder may need to describe its own fields.
MAX_FIELD_NUMBERS = 2**24


class ByKind(Mapping[str, Any]):
    """Classes by their coder's kind. Of two with one kind, the later definition counts.

    Kinds are read at the next look-up, since cloudpickle fills a class in after making it.
    """

    def __init__(self, kind_of: Callable[[Mapping[str, Any]], str | None]) -> None:
        self.classes: list[type] = []
        self._kind_of = kind_of

    def add(self, new: type) -> None:
        self.classes.append(new)
        vars(self).pop("_known", None)

    @cached_property
    def _known(self) -> dict[str, type]:
        return {kind: each for each in self.classes if (kind := self._kind_of(vars(each)))}

    def __getitem__(self, kind: str) -> Any:
        return self._known[kind]

    def __iter__(self) -> Iterator[str]:
        return iter(self._known)

    def __len__(self) -> int:
        return len(self._known)


CODERS = ByKind(lambda members: members.get("kind"))


class Coder:
    """Turns observations into features.

    A subclass supplies `kernel`, a struct with the method `activate(point, rows, values)`. That
    writes the numbers of the active features to `rows` in rising order, and returns how many there
    are. `values` arrives full of ones, so only a coder with graded features writes to it.

    Attributes:
        n_features: The length of the feature vector.
        max_active: The most features that one observation activates.
        input_space: The space of raw observations.
        output_space: The space of what `encode` returns.
        step_scales: Each feature's share of an agent's step size, or None for all of it.
    """

    kind: ClassVar[str]
    # Whether every observation activates exactly `max_active` features, each of value 1.
    evenly_active: bool = False
    step_scales: np.ndarray | None = None

    def __init_subclass__(cls) -> None:
        CODERS.add(cls)

    def __init__(
        self,
        layout: Layout,
        kernel: Any,
        output_space: Any,
        max_active: int,
        arguments: dict[str, Any],
    ) -> None:
        self.layout = layout
        self.kernel = kernel
        self.input_space = layout.space
        self.output_space = output_space
        self.max_active = int(max_active)
        self.arguments = arguments
        self._emitter: Any
        if isinstance(output_space, spaces.Discrete | spaces.MultiDiscrete):
            sizes = np.ravel(getattr(output_space, "nvec" if output_space.shape else "n"))
            self.n_features = int(sizes.sum())
            self._emitter = _Indices(np.cumsum(sizes) - sizes, *self.scratch())
            self._width = len(sizes)
        else:
            self.n_features = self._width = int(output_space.shape[0])
            self._emitter = _Vector(*self.scratch())
        self._blank = np.zeros if isinstance(self._emitter, _Vector) else np.empty
        self._dtype = output_space.dtype
        self._emits_scalar = output_space.shape == ()
        self._point_shape = layout.flat_shape
        self._point_encoders: dict[np.dtype, Any] = {}
        self._batch_encoders: dict[np.dtype, Any] = {}

    def encode(self, observation: Any, allow_batch: bool = True) -> Any:
        """What the wrapper emits for one observation, or for each along any leading axes."""
        if not (
            type(observation) is np.ndarray
            and observation.shape == self._point_shape
            and (encoder := self._point_encoders.get(observation.dtype))
        ):
            layout = self.layout
            observation = (
                layout.flat(observation, True) if allow_batch else layout.point(observation)
            )
            if observation.ndim == 2:
                return self.encode_points(observation)
            if observation.ndim > 2:
                codes = self.encode_points(observation.reshape(-1, layout.size))
                return codes.reshape(observation.shape[:-1] + codes.shape[1:])
            encoder = self._encoder(self._point_encoders, _encode_point, observation)
        code = self._blank(self._width, self._dtype)
        try:
            encoder(observation, code)
        except BadObservation:
            raise self.layout.explain(observation) from None
        return code[0] if self._emits_scalar else code

    def encode_points(self, points: np.ndarray) -> np.ndarray:
        """The codes of a batch that `layout.points` has flattened."""
        if points.shape[1:] != (self.layout.size,):
            raise ValueError(f"Expected rows of {self.layout.size} numbers, not {points.shape}.")
        codes = self._blank((len(points), self._width), self._dtype)
        try:
            self._encoder(self._batch_encoders, _encode_points, points)(points, codes)
        except BadObservation:
            raise self.layout.explain(points) from None
        return codes[:, 0] if self._emits_scalar else codes

    def indices(self, observation: Any) -> np.ndarray:
        """The places of the active features in the feature vector, and so among the weights.

        If the number of active features varies, a batch gives an object array of such arrays.
        """
        codes = self.encode(observation)
        if isinstance(self._emitter, _Indices):
            return self._places(codes)
        if self.evenly_active or codes.ndim == 1:
            count = self.max_active if self.evenly_active else -1
            return np.nonzero(codes)[-1].reshape(*codes.shape[:-1], count)
        each = map(np.flatnonzero, codes.reshape(-1, self.n_features))
        return np.fromiter(each, object).reshape(codes.shape[:-1])

    def features(self, observation: Any) -> np.ndarray:
        """The whole feature vector of one observation, or of each in a batch, as floats."""
        return self.expand(self.encode(observation))

    def expand(self, codes: Any) -> np.ndarray:
        """The feature vectors that codes stand for."""
        if isinstance(self._emitter, _Vector):
            return np.asarray(codes, float)
        places = self._places(codes)
        vectors = np.zeros((*places.shape[:-1], self.n_features))
        np.put_along_axis(vectors, places, 1, axis=-1)
        return vectors

    def _places(self, codes: Any) -> np.ndarray:
        return (
            np.asarray(codes)[..., None] if self._emits_scalar else codes
        ) + self._emitter.starts

    @cached_property
    def mean_squared_length(self) -> float:
        """The feature vector's mean squared length, by which agents divide their step size.

        Each feature counts by its entry in `step_scales`.
        """
        return float(self.max_active)

    def settings(self) -> dict[str, Any]:
        """JSON data from which `coder_from_settings` rebuilds this coder, defaults filled in."""
        return {
            "kind": self.kind,
            "space": describe_space(self.input_space),
            **plain(self.arguments),
        }

    def scratch(self) -> tuple[np.ndarray, np.ndarray]:
        """Fresh `rows` and `values` for `kernel.activate`."""
        return np.zeros(self.max_active, ROW), np.ones(self.max_active)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Coder) and self.settings() == other.settings())

    def __hash__(self) -> int:
        return hash((self.kind, self.n_features))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.n_features:,} features)"

    def _measured_squared_length(self, points: np.ndarray) -> float:
        return bind(_total_squared_length, self.kernel, points, *self.scratch())() / len(points)

    def _encoder(self, known: dict, function: Any, points: np.ndarray) -> Any:
        if points.dtype not in known:
            # A strided example makes the kernel accept arrays of any layout.
            strided = np.zeros((4,) * points.ndim, points.dtype)[..., ::2]
            like = (strided, np.zeros((1,) * points.ndim, self._dtype))
            known[points.dtype] = bind(function, self.kernel, self._emitter, like=like)
        return known[points.dtype]


@optional_method
def active_count(self: Any, count: int) -> int:
    """`count`, which `activate` returned. Loops unroll for a coder that gives a constant."""
    return count


@optional_method
def is_binary(self: Any) -> bool:
    """A coder that never writes to `values` says so, and its agents do not read them."""
    return False


def check_feature_count(count: float, what: str, cure: str, limit: int = MAX_FEATURES) -> None:
    """Refuse a coding that would be too large to store."""
    if count > limit:
        size = f"{count:,.0f}" if count < 1e15 else f"{min(count, 1e300):.2g}"
        raise ValueError(f"{what} would need {size} numbers, over the limit of {limit:,}. {cure}")


@compiled
class _Indices(NamedTuple):
    """Emits one index for each block of features, counted from that block's start."""

    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray

    def emit(self, count: int, code: np.ndarray) -> None:
        for block in range(count):
            code[block] = self.rows[block] - self.starts[block]


@compiled
class _Vector(NamedTuple):
    """Emits the whole feature vector."""

    rows: np.ndarray
    values: np.ndarray

    def emit(self, count: int, code: np.ndarray) -> None:
        for active in range(count):
            code[self.rows[active]] = self.values[active]


def _encode_point(coder: Any, emitter: Any, point: np.ndarray, code: np.ndarray) -> None:
    emitter.emit(coder.activate(point, emitter.rows, emitter.values), code)


def _encode_points(coder: Any, emitter: Any, points: np.ndarray, codes: np.ndarray) -> None:
    for row in range(len(points)):
        emitter.emit(coder.activate(points[row], emitter.rows, emitter.values), codes[row])


def _total_squared_length(
    coder: Any, points: np.ndarray, rows: np.ndarray, values: np.ndarray
) -> float:
    total = 0.0
    for row in range(len(points)):
        for active in range(coder.activate(points[row], rows, values)):
            total += values[active] ** 2
    return total
