import itertools

import numpy as np
import pytest
from gymnasium import spaces

from gym_features.coders import (
    AggregationCoder,
    FourierCoder,
    OneHotCoder,
    PolynomialCoder,
    RadialCoder,
    TableCoder,
    coder_from_settings,
)

BLACKJACK = spaces.Tuple([spaces.Discrete(32), spaces.Discrete(11), spaces.Discrete(2)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bins_of_a_tiny_range(dtype):
    coder = AggregationCoder(space=spaces.Box(0, 1e-8, (1,)), bins=4)
    assert coder.encode(np.linspace(0, 1e-8, 5, dtype=dtype)[:, None]).tolist() == [0, 1, 2, 3, 3]


def test_values_out_of_range_fall_in_the_end_bins():
    assert AggregationCoder(21, 24, bins=3).encode([19, 30]).tolist() == [0, 2]


def test_bins_of_any_shape():
    assert AggregationCoder(space=spaces.Box(0, 1, (2, 2)), bins=2).output_space == spaces.Discrete(
        16
    )
    assert AggregationCoder(space=spaces.Box(0, 1, ()), bins=2).encode(np.float32(0.7)) == 1


def test_a_thousand_states_make_fifty_groups_of_twenty():
    groups = AggregationCoder(space=spaces.Discrete(1000), bins=50).encode(np.arange(1000))
    np.testing.assert_array_equal(groups, np.arange(1000) // 20)


def test_edges_match_digitize():
    edges = [[-1.0, 0.0, 0.1, 0.5, 2.0], [], [0.3]]
    points = np.random.default_rng(0).normal(size=(500, 3)).round(1)
    cells = [np.digitize(column, inner) for column, inner in zip(points.T, edges, strict=True)]
    coder = AggregationCoder(space=spaces.Box(-np.inf, np.inf, (3,)), edges=edges)
    expected = np.ravel_multi_index(cells, (6, 1, 2))
    np.testing.assert_array_equal(coder.encode(points), expected)
    np.testing.assert_array_equal(coder.encode(points.astype(np.float32)), expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: AggregationCoder([0] * 20, [1] * 20, bins=10), r"1e\+20.*tile coding"),
        (lambda: AggregationCoder([0] * 999, [1] * 999, bins=10), "tile coding"),
        (lambda: AggregationCoder(0, 1, edges=[0.5, 0.2]), "rising"),
        (lambda: AggregationCoder(0, 1, bins=2, edges=[0.5]), "not both"),
        (lambda: OneHotCoder(spaces.Box(0, 1, (2,))), "TileCoding"),
        (lambda: TableCoder(spaces.MultiBinary(100)), "TileCoding"),
        (lambda: FourierCoder([0] * 20, [1] * 20, order=5, coupling=20), "order"),
        (lambda: RadialCoder([0] * 20, [1] * 20, centers=10), "fewer"),
        (lambda: RadialCoder(0, 1, width=0), "width"),
    ],
)
def test_refusals_name_the_cure(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_one_hot_counts_from_the_start_of_the_space():
    coder = OneHotCoder(spaces.Discrete(19, start=2))
    assert coder.encode([2, 20]).argmax(axis=1).tolist() == [0, 18]
    for outside in (1, 21, 2.5):
        with pytest.raises(ValueError, match="from 2 to 20"):
            coder.encode(outside)


def test_blackjack_as_one_hot_and_as_a_table():
    hands = list(itertools.product(range(32), range(11), range(2)))
    expected = [spaces.flatten(BLACKJACK, hand) for hand in hands]
    np.testing.assert_array_equal(OneHotCoder(BLACKJACK).encode(hands), expected)
    assert len(expected[0]) == 45
    assert TableCoder(BLACKJACK).encode(hands).tolist() == list(range(704))


@pytest.mark.parametrize("normalize", [False, True])
def test_radial_features_are_gaussians(normalize):
    rng = np.random.default_rng(0)
    high, width = np.array([2.0, 10.0]), np.array([0.2, 0.4])
    centers, points = rng.random((7, 2)) * high, rng.random((50, 2)) * high
    expected = np.exp(-(((points[:, None] - centers) / high / width) ** 2).sum(axis=2) / 2)
    expected /= expected.sum(axis=1, keepdims=True) if normalize else 1
    coder = RadialCoder([0, 0], high, centers, width, normalize=normalize)
    np.testing.assert_allclose(coder.encode(points), expected, atol=1e-6)


def test_narrow_normalized_bumps_still_add_up_to_one():
    coder = RadialCoder(0, 1, centers=3, width=1e-4, normalize=True)
    assert coder.encode(0.4).tolist() == [0, 1, 0]


@pytest.mark.parametrize("coupling", [1, 2, 3])
def test_fourier_features_are_cosines(coupling):
    vectors = np.array(list(itertools.product(range(5), repeat=3)))
    vectors = vectors[np.count_nonzero(vectors, axis=1) <= coupling]
    points = np.random.default_rng(0).uniform(-1, 3, (50, 3))
    coder = FourierCoder([-1] * 3, [3] * 3, order=4, coupling=coupling)
    expected = np.cos(np.pi * (points + 1) / 4 @ vectors.T)
    np.testing.assert_allclose(coder.encode(points), expected, atol=1e-6)
    np.testing.assert_array_equal(coder.coefficients, vectors)


def test_fourier_steps_shrink_with_frequency_but_not_in_format_1():
    coder = FourierCoder([0, 0], [1, 1], order=4)
    scales = dict(zip(map(tuple, coder.coefficients.tolist()), coder.step_scales, strict=True))
    assert (scales[0, 0], scales[0, 1], scales[2, 0], scales[3, 4]) == (1, 1, 0.5, 0.2)
    older = {name: value for name, value in coder.settings().items() if name != "step_scaling"}
    assert coder_from_settings(older).step_scales is None


def test_polynomial_features_are_products_of_powers():
    powers = np.array(list(itertools.product(range(4), repeat=2)))
    points = np.random.default_rng(0).uniform(-1, 3, (20_000, 2))
    expected = (((points[:, None] + 1) / 4) ** powers).prod(axis=2)
    coder = PolynomialCoder([-1, -1], [3, 3], order=3)
    np.testing.assert_allclose(coder.features(points), expected, atol=1e-6)
    assert coder.mean_squared_length == pytest.approx((expected**2).sum(axis=1).mean(), 0.02)
