"""What every coder promises, on every kind of space."""

import json
import pickle

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given, settings
from strategies import codings

from gym_features.coders import TileCoder, coder_from_settings
from gym_features.wrappers.coding import CODINGS

SCALING = [coding.coder_class for kind, coding in CODINGS.items() if kind != "one-hot"]


@settings(max_examples=150)
@given(codings)
def test_codes_lie_in_the_space_and_agree_however_they_are_made(coding):
    kind, space, arguments = coding
    coder = CODINGS[kind].coder_class(space=space, **arguments)
    space.seed(0)
    observations = [space.sample() for _ in range(6)]
    singles = [coder.encode(observation) for observation in observations]
    assert all(code in coder.output_space for code in singles)
    assert coder.features(observations[0]).shape == (coder.n_features,)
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
    with pytest.raises(ValueError, match="holds batches"):
        TileCoder(space=spaces.Tuple([spaces.Discrete(2)])).encode([(np.zeros(3),)] * 2)
    with pytest.raises(ValueError, match=r"keys \['b'\]"):
        TileCoder(space=spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(2))).encode({"a": 1})
