"""Running exported policies, and holding them to `gf.controller`."""

import ctypes
import subprocess
import uuid

import numpy as np
import onnx
import onnxruntime

import gym_features as gf
from gym_features.coders.layout import Layout

STRICT = ("-pedantic", "-Wall", "-Wextra", "-Werror")
C99 = ("cc", "-std=c99", *STRICT)


def compiled(source, width, command=C99):
    """The C policy as a function of a batch."""
    library = source.with_name(f"{uuid.uuid4().hex}.so")
    subprocess.run([*command, "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
    policy = ctypes.CDLL(str(library)).policy
    policy.argtypes, policy.restype = [ctypes.c_void_p] * 2, None

    def run(points):
        points = np.array(points, float, order="C")
        actions = np.full((len(points), width + 1), 123.0)
        for point, action in zip(points, actions, strict=True):
            policy(point.ctypes.data, action.ctypes.data)
        assert (actions[:, -1] == 123).all()
        return actions[:, :-1]

    return run


def session(path):
    """The ONNX policy as a function of a batch."""
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnxruntime.InferenceSession(path, options)
    return lambda points: model.run(["action"], {"observation": np.array(points, float)})[0]


def readings(space, count=2000, extremes=(1e30, np.inf)):
    """Points in and around the space, on a fine grid of edges and next to it, and broken ones."""
    layout, rng = Layout(space), np.random.default_rng(0)
    low = np.where(np.isfinite(layout.low), layout.low, np.minimum(layout.high, 3) - 6)
    high = np.where(np.isfinite(layout.high), layout.high, low + 6)
    shape = count // 4, layout.size
    edges = low + (high - low) * rng.integers(0, 65, shape) / 64
    around = low + (high - low) * rng.uniform(-0.3, 1.3, shape)
    points = np.vstack([edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf), around])
    choices = rng.integers(low.astype(int), high.astype(int) + 1, points.shape)
    points = np.where(layout.listed, choices, points)
    odd = [np.nan, -1, 0.5, -0.0, 1000, *extremes, *np.negative(extremes)]
    broken = np.repeat(points[:1], len(odd) * layout.size, axis=0)
    for row, point in enumerate(broken):
        point[row % layout.size] = odd[row // layout.size]
    return np.vstack([points, broken])


def unflattened(space, numbers):
    """An observation made of doubles, whatever the space's dtype."""
    if hasattr(space, "keys"):
        return {key: unflattened(part, numbers) for key, part in space.items()}
    if space.shape is None:
        return tuple(unflattened(part, numbers) for part in space)
    return np.array([next(numbers) for _ in range(np.prod(space.shape, dtype=int))]).reshape(
        space.shape
    )


def controlled(agent, space, points):
    """The controller's actions, with NaN where it refuses the reading."""
    control, actions = gf.controller(agent), []
    for point in points:
        try:
            actions.append(np.ravel(control(unflattened(space, iter(point)))))
        except ValueError:
            actions.append(np.nan)
    return np.array(np.broadcast_arrays(*actions), float)


def both_formats(agent, folder, width):
    source, model = (gf.export(agent, folder / name) for name in ("policy.c", "policy.onnx"))
    return compiled(source, width), session(model)


def assert_exported(agent, space, folder, points=None, near_ties=0, tolerance=0):
    """Both formats give the controller's actions, of which there are several.

    A network's sums round differently, so `near_ties` of its actions may be others.
    """
    points = readings(space) if points is None else points
    expected = controlled(agent, space, points)
    answered = expected[~np.isnan(expected[:, 0])]
    assert len(np.unique(answered, axis=0)) > 1
    assert len(answered) > 0.8 * len(points)
    for run in both_formats(agent, folder, expected.shape[1]):
        actions = run(points)
        assert actions.shape == expected.shape
        np.testing.assert_array_equal(np.isnan(actions), np.isnan(expected))
        agrees = np.isclose(actions, expected, 0, tolerance, equal_nan=True).all(axis=1)
        assert (~agrees).sum() <= near_ties, points[~agrees]
