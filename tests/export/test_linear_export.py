"""Exported linear agents and tables give exactly the controller's actions."""

import gymnasium as gym
import numpy as np
import pytest
from exported import STRICT, assert_exported, both_formats, compiled, controlled, readings
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from toys import Sampler

import gym_features as gf
from gym_features.agents import ActorCritic, CertaintyEquivalence, DoubleQLearning, QLearning, Sarsa

pytestmark = [pytest.mark.plain, pytest.mark.filterwarnings("ignore:Dimension")]

PLANE = Box(np.array([-1.2, -0.07]), np.array([0.6, 0.07]), dtype=float)
OPEN = Box(np.array([-np.inf, 1, -np.inf, 0]), np.array([np.inf, np.inf, 2, 7]), dtype=float)
MIXED = Dict(gear=Discrete(4, start=-1), pose=Tuple([Box(-1, 2, (1, 2)), MultiBinary(2)]))
FINITE = Tuple([Discrete(3, start=5), MultiDiscrete([4, 2]), MultiBinary(1)])
CODINGS = {
    "tiles": (PLANE, gf.TileCoding, {}),
    "tiles of every range": (OPEN, gf.TileCoding, {"periodic": [3], "tilings": 5}),
    "ragged groups": (MIXED, gf.TileCoding, {"groups": [[0, 1, 2], [3], [4, 1]]}),
    "hashed": (OPEN, gf.TileCoding, {"tiles": 2**31, "hash_size": 1001, "periodic": [3]}),
    "one dense tiling": (PLANE, gf.TileCoding, {"tilings": 1, "dense": True}),
    "bins": (OPEN, gf.StateAggregation, {"bins": [8, 1, 5, 16]}),
    "edges": (PLANE, gf.StateAggregation, {"edges": [[-0.3, 0.15, 0.2], [0.0]]}),
    "one-hot": (FINITE, gf.OneHot, {}),
    "ellipses": (PLANE, gf.CoarseCoding, {"fields": 60}),
    "touching": (PLANE, gf.CoarseCoding, {"fields": 16, "radius": 1 / 8, "shape": "rectangle"}),
    "radial": (PLANE, gf.RadialBasis, {"width": [0.02, 0.1]}),
    "normalized radial": (MIXED, gf.RadialBasis, {"centers": 2, "normalize": True}),
    "fourier": (OPEN, gf.FourierBasis, {"order": 2, "coupling": 2}),
    "polynomial": (PLANE, gf.PolynomialBasis, {}),
}


def scrambled(agent, *tables):
    rng = np.random.default_rng(1)
    for table in tables or [agent.weights]:
        table[...] = rng.normal(size=table.shape)
        table -= table.mean(axis=0)
    return agent


@pytest.mark.parametrize(
    "name",  # other tests compile the tiles' kernels anyway
    [
        pytest.param(n, marks=[pytest.mark.compiled] * (c[1] is gf.TileCoding))
        for n, c in CODINGS.items()
    ],
)
def test_each_coding(name, tmp_path):
    space, coding, settings = CODINGS[name]
    agent = Sarsa(coding(Sampler(space, Discrete(3, start=-1)), **settings), initial_value=0.1)
    points = readings(space, extremes=(1e30, 1e308, np.inf))
    assert_exported(scrambled(agent), space, tmp_path, points)


@pytest.mark.parametrize("space", [Discrete(300, start=-7), FINITE], ids=["Discrete", "Tuple"])
def test_tables(space, tmp_path):
    assert_exported(scrambled(QLearning(Sampler(space))), space, tmp_path)


def test_a_users_own_feature_vectors(tmp_path):
    assert_exported(scrambled(Sarsa(Sampler(OPEN), features="linear")), OPEN, tmp_path)


@pytest.mark.compiled
def test_values_that_tie_or_differ_only_by_rounding(tmp_path):
    agent = Sarsa(gf.TileCoding(Sampler(PLANE)))
    agent.weights = np.random.default_rng(0).choice([0.1, 0.2, 0.3], agent.weights.shape)
    points = readings(PLANE)
    values = np.sort(agent.q_values(agent.coder.encode(points[:2000])))
    gaps = values[:, -1] - values[:, -2]
    assert (gaps == 0).sum() > 100
    assert ((gaps > 0) & (gaps < 1e-12)).sum() > 50
    assert_exported(agent, PLANE, tmp_path, points)


def test_weights_too_small_to_move_the_initial_value_leave_a_tie(tmp_path):
    agent = scrambled(Sarsa(gf.CoarseCoding(Sampler(PLANE), fields=60), initial_value=100))
    agent.weights *= 5e-15
    assert_exported(agent, PLANE, tmp_path)


def test_a_table_of_one_state(tmp_path):
    agent = QLearning(Sampler(Discrete(1)))
    agent.weights = [[0, 1, 1]]
    for run in both_formats(agent, tmp_path, 1):
        np.testing.assert_array_equal(run([[0], [1]]), [[1], [np.nan]])


def test_agents_that_act_by_other_tables(tmp_path):
    double = DoubleQLearning(gf.TileCoding(Sampler(PLANE)))
    assert_exported(scrambled(double, double.a, double.b), PLANE, tmp_path)
    actor = ActorCritic(gf.TileCoding(Sampler(PLANE)))
    assert_exported(scrambled(actor, actor.v, actor.preferences), PLANE, tmp_path)


@pytest.mark.filterwarnings("ignore:The agent learnt with action masks")
def test_a_planner_keeps_to_the_masks_that_it_met(tmp_path):
    env = gym.make("Taxi-v4")
    agent = CertaintyEquivalence(env, gamma=0.5, planning_steps=1, seed=0).learn(300)
    assert_exported(agent, env.observation_space, tmp_path, np.arange(-1, 501)[:, None])
    met = np.flatnonzero(agent.player.core.blocked.any(axis=1))
    agent.weights[met] = agent.player.core.blocked[met]  # now an illegal action looks best
    for run in both_formats(agent, tmp_path, 1):
        actions = run(met[:, None]).astype(int).ravel()
        assert all(env.unwrapped.action_mask(s)[a] for s, a in zip(met, actions, strict=True))


@pytest.mark.compiled
def test_a_loaded_agent_brings_its_statistics_and_its_levels(tmp_path):
    raw = Sampler(PLANE, Box(np.float32([-2, 0]), np.float32([2, 0.7])))
    env = gf.DiscreteActions(gym.wrappers.NormalizeObservation(raw), levels=[5, 4])
    env = gf.TileCoding(env, low=-2, high=2)
    for seed in range(20):
        env.reset(seed=seed)
    scrambled(Sarsa(env)).save(tmp_path / "agent.npz")
    assert_exported(gf.load(tmp_path / "agent.npz"), PLANE, tmp_path)


@pytest.mark.compiled
def test_only_the_coded_keys_are_read(tmp_path):
    space = Dict(a=PLANE, b=Discrete(9), c=Discrete(3), note=gym.spaces.Text(5))
    agent = scrambled(Sarsa(gf.TileCoding(Sampler(space), keys=["c", "a"])))
    assert_exported(agent, Dict(a=PLANE, c=Discrete(3)), tmp_path)
    assert "observation[2]: ['c'] a whole number from 0 to 2" in (tmp_path / "policy.c").read_text()


@pytest.mark.parametrize(
    "command",
    [("c++", "-x", "c++", "-O2", *STRICT), ("cc", "-O3", "-march=native", *STRICT)],
    ids=["C++", "optimized"],
)
def test_other_ways_to_compile_change_no_action(command, tmp_path):
    agent = Sarsa(gf.PolynomialBasis(Sampler(PLANE), order=1))
    # The values differ in their last bit, which any other rounding would change.
    agent.weights = [[0.3], [0.7], [-0.9], [0.6]] * (1 + 2.0**-52 * np.eye(4, 3, -1))
    points = readings(PLANE)
    actions = compiled(gf.export(agent, tmp_path / "policy.c"), 1, command)(points)
    np.testing.assert_array_equal(actions, controlled(agent, PLANE, points))
    assert len(np.unique(actions)) > 2


@pytest.mark.compiled
def test_size_follows_what_was_learnt(tmp_path):
    agent = Sarsa(gf.TileCoding(Sampler(PLANE), hash_size=2**15), initial_value=0.1)
    visited = np.unique(agent.coder.indices(readings(PLANE)[:30]))
    agent.weights[visited] = np.random.default_rng(0).normal(size=(len(visited), 3))
    assert_exported(agent, PLANE, tmp_path)
    assert (tmp_path / "policy.onnx").stat().st_size < agent.weights.nbytes / 10
    table = scrambled(QLearning(Sampler(Discrete(500))))
    assert "uint8_t best_actions[500]" in gf.export(table, tmp_path / "table.c").read_text()


def test_large_working_arrays_are_kept_off_the_stack(tmp_path):
    agent = scrambled(Sarsa(gf.RadialBasis(Sampler(PLANE), centers=90)))
    assert_exported(agent, PLANE, tmp_path, readings(PLANE, 16)[:16])
    assert "    static double distances[8100];" in (tmp_path / "policy.c").read_text()
