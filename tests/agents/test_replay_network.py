"""ReplayQ's parts, against NumPy and numbers that can be worked out."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st

from gym_features.agents.replay.heads import Actions
from gym_features.agents.replay.inputs import center_and_spread
from gym_features.agents.replay.network import AVERAGE, BATCH, LIVE, Adam, Network, Shape
from gym_features.jit import bind
from gym_features.jit.matrices import multiply

# These share their kernels with the tests that train.
pytestmark = pytest.mark.slow
MOMENTUM = 2


@given(st.integers(1, 5), st.integers(1, 70), st.integers(1, 4), st.integers(0, 99))
def test_products_are_numpys(rows, inner, columns, seed):
    rng = np.random.default_rng(seed)
    left = rng.normal(size=(4 * rows, inner)).astype(np.float32)
    right = rng.normal(size=(inner, 16 * columns)).astype(np.float32)
    product = np.zeros((4 * rows, 16 * columns), np.float32)
    bind(multiply, left, right, product, 4 * rows)()
    np.testing.assert_allclose(product, left @ right, atol=1e-4)


def naive_outputs(layers, inputs):
    def units(sums):
        outputs = sums * np.clip(sums / 3 + 0.5, 0, 1)
        outputs[:, -1] = 1
        return outputs

    sums = units(inputs @ layers[0]) @ layers[1]
    return units(sums / np.sqrt((sums**2).mean(axis=1, keepdims=True) + 1e-6)) @ layers[2]


def outputs_and_a_step(network: Network, batch, errors, outputs):
    found = network.forward(LIVE, batch, BATCH)
    for row in range(BATCH):
        for column in range(16):
            outputs[row, column] = found[row, column]
            network.errors()[row, column] = errors[row, column]
    network.descend(batch, Adam(0.01, 0.0, 0.25))


@pytest.mark.parametrize("active", [None, 3])
def test_the_network_has_the_outputs_and_the_gradient_of_a_naive_one(active):
    rng, shape = np.random.default_rng(0), Shape(200 if active else 5, active, (32, 16), 16)
    network, batch = shape.network(shape.new_weights(rng)), shape.new_batch()
    network.parameters[[LIVE, AVERAGE]] = rng.normal(0, 0.4, network.parameters.shape[1])
    batch.values[:, : active or 5] = rng.normal(size=(BATCH, active or 5))
    inputs = batch.values.astype(float)
    if active:
        batch.rows[:, :active] = rng.integers(50, size=(BATCH, active))
        inputs = np.zeros((BATCH, 201))
        np.add.at(inputs, (np.arange(BATCH)[:, None], batch.rows), batch.values)
    layers = [network.weights(LIVE, layer).astype(float) for layer in range(3)]
    errors, outputs = rng.normal(size=(BATCH, 16)), np.zeros((BATCH, 16))

    bind(outputs_and_a_step, network, batch, errors, outputs)()

    np.testing.assert_allclose(outputs, naive_outputs(layers, inputs), atol=1e-4)
    for layer, weights in enumerate(layers):
        direction, losses = rng.normal(size=weights.shape), []
        for step in (1e-7, -1e-7):
            moved = [each + step * direction if each is weights else each for each in layers]
            losses.append((errors * naive_outputs(moved, inputs)).sum())
        gradient = network.weights(MOMENTUM, layer) / 0.1
        slope = (losses[0] - losses[1]) / 2e-7
        assert (gradient * direction).sum() == pytest.approx(slope, rel=1e-3)
        # Adam's first step is the step size, against each gradient's sign.
        clear = abs(gradient) > 0.01
        change = network.weights(LIVE, layer) - weights
        np.testing.assert_allclose(change[clear], -0.01 * np.sign(gradient[clear]), atol=1e-5)
        average = network.weights(AVERAGE, layer)
        np.testing.assert_allclose(average, weights + 0.25 * change, atol=1e-6)
    if active:
        np.testing.assert_array_equal(network.weights(LIVE, 0)[50:200], layers[0][50:200])


SPACES = [
    Discrete(7, start=-2),
    MultiDiscrete([[2, 3], [9, 1]], start=[[0, 1], [-4, 5]]),
    MultiBinary(40),
    Box(-3, 9, (2,), np.int32),
]


@given(st.sampled_from(SPACES), st.integers(0, 999))
def test_a_finite_action_survives_as_a_number(space, seed):
    space.seed(seed)
    actions, action = Actions(space, 33), space.sample()
    back = actions.decode(actions.encode(action))
    assert space.contains(back[()])
    np.testing.assert_array_equal(back, action)


@given(st.integers(1, 38), st.integers(0, 999))
def test_a_continuous_action_goes_to_its_nearest_level(size, seed):
    space = Box(
        np.float32(-1e4), np.linspace(-1e3, 1e3, size, dtype=np.float32), (size,), seed=seed
    )
    actions, action = Actions(space, 33), space.sample()
    (levels,) = set(actions.heads.spans["count"].tolist())
    back = actions.decode(actions.encode(action))
    assert space.contains(back)
    assert levels % 2 == 1
    assert levels == 33 or (levels + 2) ** size > 2**62 >= levels**size
    assert (abs(back - action) <= (space.high - space.low) / (levels - 1) / 1.99).all()
    assert actions.outputs <= 1 + 5 * size


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (Box(-np.inf, 1, (2,)), "no bounds"),
        (Box(0, 1, (100_000,)), "38 continuous|100,000"),
        (Box(0, 1, (39,)), "38 continuous"),
        (MultiBinary(63), "too many actions"),
        (Discrete(10**6), "65,536 in one"),
        (Dict(a=Discrete(2)), "ActionWrapper"),
    ],
)
def test_actions_that_it_cannot_take_are_refused(space, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        Actions(space, 33)


def test_a_spread_is_a_deviation_that_ignores_outliers_and_keeps_a_rare_flag():
    readings = np.random.default_rng(0).normal(5, 2, 20_000)
    readings[:20] = 1e30
    assert center_and_spread(readings) == pytest.approx((5, 2), rel=0.03)
    center, spread = center_and_spread(np.eye(1000)[7])
    assert (center, 0.5 < spread < 1) == (0, True)
    assert center_and_spread(np.full(9, 3.0)) == (3, 0)
