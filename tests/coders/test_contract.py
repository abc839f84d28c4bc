"""What every coder promises, on every kind of space."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given, settings
from strategies import codings

from gym_features.coders import TileCoder, coder_from_settings
from gym_features.wrappers.coding import CODINGS

SCALING = [
    CODINGS[kind].coder_class
    for kind in ("tiles", "coarse", "aggregation", "radial", "fourier", "polynomial")
]


@settings(max_examples=150)
@given(codings)
def test_codes_lie_in_the_space_and_agree_however_they_are_made(coding):
    kind, space, arguments = coding
    coder = CODINGS[kind].coder_class(space=space, **arguments)
    space.seed(0)
    observations = [space.sample() for _ in range(6)]
    singles = [coder.encode(observation) for observation in observations]
    assert all(code in coder.output_space for code in singles)
    features = coder.features(observations)
    assert (features.shape, features.dtype) == ((6, coder.n_features), float)
    for observation, indices, row in zip(
        observations, coder.indices(observations), features, strict=True
    ):
        assert indices.tolist() == coder.indices(observation).tolist() == row.nonzero()[0].tolist()
    assert coder.mean_squared_length > 0

    batch = concatenate(space, observations, create_empty_array(space, 6))
    rebuilt = coder_from_settings(json.loads(json.dumps(coder.settings())))
    assert rebuilt == coder
    for each in (coder, rebuilt, pickle.loads(pickle.dumps(coder))):
        np.testing.assert_array_equal(each.encode(batch), singles)


@pytest.mark.parametrize("kind", SCALING)
def test_bad_observations_are_explained(kind):
    coder = kind([0, 0], [1, 1])
    with pytest.raises(ValueError, match="Dimension 1 of the observation is NaN"):
        coder.encode(np.array([0.5, np.nan]))
    with pytest.raises(ValueError, match="Dimension 0 of observation 2 is NaN"):
        coder.encode(np.array([[0, 0], [0, 0], [np.nan, 0]]))
    with pytest.raises(ValueError, match=r"\(2,\).*\(3,\)"):
        coder.encode(np.zeros(3))
    with pytest.raises(TypeError, match="numbers"):
        coder.encode(["a", "b"])
    assert len(coder.encode(np.zeros((0, 2)))) == 0


def test_any_array_layout_and_type_gives_the_same_codes():
    coder = TileCoder([0, 0], [9, 9])
    points = np.random.default_rng(0).integers(0, 10, (20, 2))
    expected = coder.encode(points.tolist())
    frozen = points.astype(float)
    frozen.flags.writeable = False
    spread = np.repeat(points.astype(np.float32), 3, axis=1)[:, ::3]
    for form in (
        frozen,
        spread,
        np.asfortranarray(frozen),
        points.astype(">f8"),
        points.astype("f2"),
    ):
        np.testing.assert_array_equal(coder.encode(form), expected)
        np.testing.assert_array_equal(coder.encode(form[3]), expected[3])


def test_spaces_that_cannot_be_coded_are_refused():
    with pytest.raises(TypeError, match="Text space"):
        TileCoder(space=spaces.Dict(words=spaces.Text(5)))
    with pytest.raises(ValueError, match="100,800 dimensions"):
        TileCoder(space=spaces.Box(0, 255, (210, 160, 3), np.uint8))
    with pytest.raises(ValueError, match=r"keys \['b'\]"):
        TileCoder(space=spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(2))).encode({"a": 1})


def test_features_count_without_overflow_and_indices_find_their_weights():
    coder = TileCoder(0, 1, tilings=2, tiles=1, offsets=[0, 0.5])
    features = coder.features(np.full(1000, 0.75))
    assert np.diag(features.T @ features).tolist() == [1000, 0, 0, 1000]
    assert (coder.encode(0.75).tolist(), coder.indices(0.75).tolist()) == ([0, 1], [0, 3])


@pytest.mark.parametrize("kind", SCALING)
def test_a_meshgrid_keeps_its_axes(kind):
    coder = kind([0, 0], [1, 1])
    grid = np.stack(np.meshgrid([0.1, 0.5, 0.9], [0.2, 0.7]), axis=-1)
    for method in (coder.encode, coder.features, coder.indices):
        np.testing.assert_array_equal(method(grid)[1, 2], method(np.array([0.9, 0.7])))


def test_observations_are_taken_in_the_forms_that_people_write():
    coder = TileCoder(space=spaces.Box(0, 1, (1,)))
    expected = coder.encode(np.array([0.5]))
    for form in (0.5, np.float32(0.5), np.array(0.5), [0.5], (0.5,), [[0.5]]):
        np.testing.assert_array_equal(coder.encode(form, allow_batch=False), expected)

    coder = TileCoder(space=spaces.Dict(a=spaces.Box(0, 1, (2,)), b=spaces.Discrete(3)))
    steps = [{"a": np.array([0.1, 0.9]), "b": 2}, {"a": np.array([0.6, 0.3]), "b": 0}]
    expected = coder.encode(np.array([[0.1, 0.9, 2], [0.6, 0.3, 0]]))
    for form in (steps, pd.Series(steps, [7, 3]), pd.DataFrame(steps)):
        np.testing.assert_array_equal(coder.encode(form), expected)
