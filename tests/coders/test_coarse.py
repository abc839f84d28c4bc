import ast
import itertools
import re
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gym_features.coders import CoarseCoder
from gym_features.jit import bind

shapes = st.sampled_from(["ellipse", "rectangle"])


def distances(coder, points):
    """From each point to each field, where 1 is its edge. The coder is on the unit cube."""
    gaps = (points[:, None] - coder.centers) / coder.radius
    return np.linalg.norm(gaps, 2 if coder.shape == "ellipse" else np.inf, axis=2)


def probes(rng, size):
    corners = np.array(list(itertools.product([0.0, 0.5, 1.0], repeat=size)))
    return np.vstack([corners, rng.random((1500, size)), rng.random((500, size)).round(1)])


def suggested_radius(error):
    return ast.literal_eval(re.search(r"radius=(.*), or more", str(error.value))[1])


@given(st.integers(0, 2**32), st.integers(1, 6), st.integers(1, 400), shapes)
def test_matches_testing_every_field(seed, size, fields, shape):
    coder = CoarseCoder(np.zeros(size), np.ones(size), fields, shape=shape, seed=seed)
    points = np.random.default_rng(seed).random((200, size))
    np.testing.assert_array_equal(coder.encode(points), distances(coder, points) <= 1)


@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(1, 100), shapes, st.booleans())
def test_the_radius_in_a_refusal_leaves_no_gap(seed, size, fields, shape, own_layout):
    rng = np.random.default_rng(seed)
    layout = {"centers": rng.random((min(fields, 25), size))} if own_layout else {"fields": fields}
    cube = (np.zeros(size), np.ones(size))
    with pytest.raises(ValueError, match="gaps") as error:
        CoarseCoder(*cube, radius=rng.uniform(1, 2, size) / 1000, shape=shape, **layout)
    coder = CoarseCoder(*cube, radius=suggested_radius(error), shape=shape, **layout)
    points = probes(rng, size)
    assert distances(coder, points).min(axis=1).max() <= 1 + 1e-5
    assert coder.encode(points).any(axis=1).all()


def test_a_pinhole_gap_is_found():
    centers = [
        [0.25, 0.25],
        [0.25, 0.75],
        [0.75, 0.25],
        [0.75, 0.75],
        [0, 0],
        [0, 1],
        [1, 0],
        [1, 1],
    ]
    needed = np.hypot(0.25, 0.25)
    CoarseCoder([0, 0], [1, 1], centers=centers, radius=needed)
    with pytest.raises(ValueError, match="gaps") as error:
        CoarseCoder([0, 0], [1, 1], centers=centers, radius=needed - 1e-4)
    assert needed <= suggested_radius(error) <= 1.011 * needed


@pytest.mark.parametrize("seed", range(5))
def test_the_default_radius_of_a_users_layout_is_near_the_least(seed):
    coder = CoarseCoder([0, 0], [1, 1], centers=np.random.default_rng(seed).random((60, 2)))
    grid = np.array(list(itertools.product(np.linspace(0, 1, 150), repeat=2)))
    assert 0.95 < distances(coder, grid).min(axis=1).max() <= 1


def test_rectangles_that_only_touch_cover():
    centers = np.array(list(itertools.product(np.arange(0.05, 1, 0.1), repeat=2)))
    coder = CoarseCoder([0, 0], [1, 1], centers=centers, radius=0.05, shape="rectangle")
    seams = np.array(list(itertools.product(np.linspace(0, 1, 11), repeat=2)))
    active = coder.encode(seams).astype(bool)
    assert active.any(axis=1).all()
    assert distances(coder, seams)[active].max() < 1 + 1e-9


def test_each_field_may_have_its_own_size():
    coder = CoarseCoder(0, 10, centers=[5, 1], radius=[[0.5], [0.1]])
    assert coder.encode([0.5, 2.5, 99]).tolist() == [[1, 1], [1, 0], [1, 0]]


@pytest.mark.filterwarnings("ignore:To cover")
@given(st.integers(0, 2**32), st.integers(7, 24), st.integers(1, 3000), st.booleans())
def test_ellipses_in_many_dimensions_match_testing_every_field(seed, size, fields, own_layout):
    rng, settings = np.random.default_rng(seed), {"fields": fields, "seed": seed}
    if own_layout:  # the first field covers all, and the rest have any size and place
        centers, radius = rng.uniform(-0.2, 1.2, (2, fields, size))
        centers[0], radius[0] = 0.5, 5
        settings = {"centers": centers, "radius": radius + 1}
    coder = CoarseCoder(np.zeros(size), np.ones(size), **settings)
    # Half lie on the cuts between slabs, the cube's faces included.
    points = np.vstack([rng.random((20, size)), rng.integers(33, size=(20, size)) / 32])
    np.testing.assert_array_equal(coder.encode(points), distances(coder, points) <= 1)


@pytest.mark.parametrize(
    ("size", "share"), [(2, 0.002), (4, 0.005), (6, 0.03), (10, 0.02), (13, 0.1)]
)
def test_few_of_many_fields_are_tested(size, share):
    coder = CoarseCoder(np.zeros(size), np.ones(size), fields=20_000)
    points, near = np.random.default_rng(0).random((20, size)), coder.scratch()[0]
    for point, inside in zip(points, distances(coder, points) <= 1, strict=True):
        tested = near[: bind(fields_near, coder.kernel.lookup, point, near)()]
        assert set(np.flatnonzero(inside)) <= set(tested)
        assert len(tested) < share * 20_000


def fields_near(lookup, point, near):
    return lookup.near(point, near)


def test_fields_too_large_to_tell_states_apart_are_pointed_out():
    with pytest.warns(UserWarning, match="20 dimensions.*groups="):
        CoarseCoder(np.zeros(20), np.ones(20))
    with warnings.catch_warnings(action="error"):
        for size in (1, 4, 8):
            CoarseCoder(np.zeros(size), np.ones(size))


def test_the_step_size_constant_is_the_mean_number_active():
    coder = CoarseCoder([0, 0], [1, 1], fields=200, radius=0.15)
    active = coder.encode(np.random.default_rng(0).random((20_000, 2))).sum(axis=1)
    assert coder.mean_squared_length == pytest.approx(active.mean(), rel=0.02)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fields": 0}, "fields"),
        ({"fields": 10**9}, "limit"),
        ({"radius": 0}, "radius"),
        ({"radius": [0.5] * 3}, "radius"),
        ({"shape": "elipse"}, "Did you mean 'ellipse'"),
        ({"centers": [[0.5]]}, "centers"),
        ({"centers": [[0.5, 0.5]], "fields": 2}, "centers"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        CoarseCoder([0, 0], [1, 1], **settings)
