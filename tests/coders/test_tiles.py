import subprocess
import sys

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from gym_features.coders import TileCoder


def naive_indices(x, low, high, tiles, offsets, periodic=(), groups=None):
    indices = []
    for group in groups or [range(len(x))]:
        for shift in offsets:
            index = 0
            for d in group:
                unit = (x[d] - low[d]) / (high[d] - low[d])
                if d in periodic:
                    index = index * tiles[d] + int(unit % 1 * tiles[d] + shift[d]) % tiles[d]
                else:
                    cell = int(min(max(unit, 0), 1) * tiles[d] + shift[d])
                    index = index * (tiles[d] + 1) + cell
            indices.append(index)
    return indices


def test_the_worked_example():
    coder = TileCoder([0, 0], [1, 1], tiles=1, offsets=[[0.75, 0.75], [0.25, 0.25]])
    features = coder.features([0.1, 0.5])
    assert np.flatnonzero(features).tolist() == [1, 4]
    assert features @ [0, 1.5, 1.1, 0.2, 0.5, -0.3, 1.3, -0.7] == 2.0


@given(st.integers(0, 2**32), st.integers(1, 4), st.sampled_from([1, 3, 8, 16, 19]), st.booleans())
def test_matches_a_naive_coder(seed, size, tilings, grouped):
    rng = np.random.default_rng(seed)
    low = rng.normal(size=size)
    high = low + rng.uniform(0.1, 5, size)
    tiles, offsets = rng.integers(1, 7, size), rng.random((tilings, size))
    periodic = np.flatnonzero(rng.random(size) < 0.4).tolist()
    groups = [rng.permutation(size)[:2].tolist(), [0]] if grouped else None
    coder = TileCoder(low, high, tiles=tiles, offsets=offsets, periodic=periodic, groups=groups)
    points = rng.uniform(low - 1, high + 1, (30, size))
    expected = [naive_indices(x, low, high, tiles, offsets, periodic, groups) for x in points]
    assert coder.encode(points).tolist() == expected


def test_default_offsets_are_asymmetric():
    offsets = [(t / 8, 3 * t / 8 % 1) for t in range(8)]
    points = np.random.default_rng(0).random((200, 2))
    expected = [naive_indices(x, [0, 0], [1, 1], [8, 8], offsets) for x in points]
    assert TileCoder([0, 0], [1, 1]).encode(points).tolist() == expected


def test_three_tilings_are_shifted_along_both_dimensions():
    line = np.column_stack([np.zeros(300), np.linspace(0, 0.999, 300)])
    codes = TileCoder([0, 0], [1, 1], tilings=3, tiles=4).encode(line)
    assert len(np.unique(codes, axis=0)) == 12


@pytest.mark.parametrize("corner", [(0, 0), (0, 1), (1, 0), (1, 1), (np.inf, -np.inf)])
@pytest.mark.parametrize("offsets", [None, [[np.nextafter(1, 0)] * 2, [-1e-20, 0]]])
def test_bounds_lie_inside_the_space(corner, offsets):
    coder = TileCoder([0, 0], [1, 1], offsets=offsets)
    assert coder.encode(corner) in coder.output_space


def test_a_periodic_dimension_wraps():
    coder = TileCoder([0], [1], periodic=[0])
    assert coder.encode([0.1]).tolist() == coder.encode([1.1]).tolist()
    assert (coder.encode([0.999]) == coder.encode([0.001])).sum() == 7


@pytest.mark.parametrize(
    ("low", "high"), [(-np.inf, np.inf), (2, np.inf), (-np.inf, 2), (-3e38, 3e38)]
)
def test_an_unbounded_dimension_keeps_its_order(low, high):
    coder = TileCoder(space=spaces.Box(low, high, ()))
    totals = coder.encode(np.sinh(np.linspace(-8, 8, 4001))).sum(axis=1)
    assert (np.diff(totals) >= 0).all()
    assert len(set(totals)) >= 64


def test_huge_bounds_count_as_infinite_also_when_they_are_given():
    assert TileCoder(-3e38, 3e38) == TileCoder(-np.inf, np.inf)


def test_discrete_is_an_ordered_range():
    offsets = np.arange(50) / 50
    codes = TileCoder(space=spaces.Discrete(1000), tiles=5, offsets=offsets).encode(np.arange(1000))
    expected = (np.arange(1000)[:, None] + 4 * np.arange(50)) // 200
    np.testing.assert_array_equal(codes, expected)


@pytest.mark.parametrize(("size", "slots"), [(2, 81), (4, 625), (6, 4096), (7, 2187), (20, 4096)])
def test_default_tilings_stay_small(size, slots):
    assert TileCoder(np.zeros(size), np.ones(size)).output_space.nvec.tolist() == [slots] * 8


def test_hashing_starts_by_itself_and_holds_no_state():
    make = "TileCoder(np.zeros(20), np.ones(20), tiles=10)"
    coder, points = eval(make), np.random.default_rng(0).random((50, 20))
    assert coder.n_features == 2**20
    backwards = coder.encode(points[::-1])[::-1]
    program = (
        "import numpy as np; from gym_features.coders import TileCoder; "
        f"print({make}.encode(np.random.default_rng(0).random((50, 20))).tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.strip() == str(backwards.tolist())


def test_hashing_keeps_tiles_together_and_spreads_them():
    points = np.random.default_rng(0).random((20_000, 3))
    whole = TileCoder([0] * 3, [1] * 3, tilings=1, tiles=12).encode(points)[:, 0]
    hashed = TileCoder([0] * 3, [1] * 3, tilings=1, tiles=12, hash_size=4096).encode(points)[:, 0]
    tiles = len(set(whole))
    assert len(set(zip(whole, hashed, strict=True))) == tiles
    assert len(set(hashed)) == pytest.approx(4096 * (1 - np.exp(-tiles / 4096)), rel=0.04)


def test_dense_output_is_the_flattened_indices():
    sparse, dense = (TileCoder([0, 0], [1, 1], dense=dense) for dense in (False, True))
    flattened = spaces.flatten(sparse.output_space, sparse.encode([0.3, 0.8]))
    np.testing.assert_array_equal(dense.encode([0.3, 0.8]), flattened)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tilings": 0}, "tilings"),
        ({"tilings": 10**9}, "fewer tilings"),
        ({"tiles": 2.5}, "tiles"),
        ({"tiles": [4, 4, 4]}, "tiles has 3 entries"),
        ({"high": [1, -1]}, "dimension 1"),
        ({"high": [1, np.nan]}, "dimension 1"),
        ({"groups": [[0, 2]]}, "groups"),
        ({"groups": [[0, 0]]}, "twice"),
        ({"groups": []}, "groups"),
        ({"periodic": [0], "high": [np.inf, 1]}, "periodic"),
        ({"offsets": [[0.5]]}, "offsets"),
        ({"hash_size": 3}, "hash_size"),
        ({"dense": "no"}, "dense"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        TileCoder(**{"low": [0, 0], "high": [1, 1], **settings})
