"""The pictures are read back from their figures, and held to the agent and to where it went."""

import copy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from toys import Sampler, tiled_car

import gym_features as gf
from gym_features import agents
from gym_features.agents import LinearTD, QLearning, Sarsa
from gym_features.experiments import slices

pytestmark = pytest.mark.plain


class Band(gym.Env):
    """Draws x from [20, 40] of the declared [0, 100], and any further readings from [0, 10]."""

    observation_names, action_names = ("$x$ in $", "y", "z"), ("off", "on")
    action_space = spaces.Discrete(2)

    def __init__(self, size=2):
        self.observation_space = spaces.Box(0, np.float32([100, 10, 10][:size]))
        self.observation_names = self.observation_names[:size]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        self.point = self.np_random.uniform([20, 0, 0], [40, 10, 10])[: len(self.observation_names)]
        return np.float32(self.point), float(action), self.np_random.random() < 0.1, False, {}


def tiled(env):
    return gf.TileCoding(env, tilings=1, tiles=4)


@pytest.fixture(autouse=True)
def few_pixels(monkeypatch):
    monkeypatch.setattr(slices, "_TICKS", {1: 21, 2: 11})


def hatched(figure, *points):
    paths = [each.get_path() for each in figure.axes[0].patches if isinstance(each, PathPatch)]
    return [any(path.contains_point(point) for path in paths) for point in points]


def pixels(figure, panel=0):
    return figure.axes[panel].images[0].get_array()


def lattice(*ends):
    return np.stack(np.meshgrid(*(np.linspace(0, end, 11) for end in ends)), -1)


def in_own_loop(env):
    agent, (observation, _) = Sarsa(env, seed=0), env.reset(seed=0)
    for _ in range(300):
        reached = env.step(0)[0]
        agent.update(observation, 0, 1.0, reached)
        observation = reached
    return agent


def costly(make, name):
    return pytest.param(make, id=name, marks=[pytest.mark.slow, pytest.mark.compiled])


@pytest.mark.parametrize(
    "make",
    [
        lambda: Sarsa(tiled(Band()), seed=0).learn(300),
        lambda: LinearTD(tiled(Band()), seed=0).learn(300),
        lambda: agents.DynaQ(gf.StateAggregation(Band(), bins=2), planning_steps=1).learn(300),
        lambda: Sarsa(gym.vector.SyncVectorEnv([lambda: tiled(Band())] * 2), seed=0).learn(400),
        lambda: Sarsa(gym.wrappers.RecordEpisodeStatistics(tiled(Band())), seed=0).learn(300),
        lambda: in_own_loop(tiled(Band())),
        costly(lambda: agents.ReplayQ(Band(), seed=0).learn(300), "replay-q"),
        costly(lambda: agents.DQN(env=tiled(Band()), seed=0).learn(300), "dqn"),
        costly(lambda: agents.DAgger(Band(), lambda _: 1, updates=5, seed=0).learn(300), "dagger"),
    ],
)
def test_every_agent_knows_where_it_went_also_once_loaded(tmp_path, make):
    agent = make()
    agent.save(path := tmp_path / agent.file_name)
    for plot, each in (gf.plot_values, agent), (gf.plot_policy, gf.load(path)):
        figure = plot(each)
        assert hatched(figure, (30, 5), (10, 5), (50, 5), (90, 1)) == [False, True, True, True]
        assert figure.axes[0].get_xlabel() == "$x$ in $"


def test_a_plane_shows_the_values_and_the_actions_of_the_controller(tmp_path):
    agent = Sarsa(tiled(Band()), seed=0).learn(50)
    agent.weights = np.random.default_rng(0).normal(size=agent.weights.shape)
    points, control = lattice(100, 10), gf.controller(agent)
    values = agent.weights[agent.coder.indices(points)].sum(axis=-2).max(axis=-1)
    np.testing.assert_allclose(pixels(gf.plot_values(agent, tmp_path / "v.svg")), values)
    assert b"<svg" in (tmp_path / "v.svg").read_bytes()
    ax = (figure := Figure()).add_subplot()
    assert gf.plot_policy(agent, ax=ax) is figure
    assert pixels(figure).tolist() == [list(map(control, row)) for row in points]
    assert [text.get_text() for text in ax.get_legend().texts][:2] == ["off", "on"]


def test_a_slice_holds_the_other_dimensions_and_is_shaded_by_them():
    agent = Sarsa(tiled(Band(3)), seed=0).learn(400)
    agent.weights = np.random.default_rng(0).normal(size=agent.weights.shape)
    near, far = (gf.plot_values(agent, dims=("z", 1), at=[x, 0, 0]) for x in (30, 80))
    assert hatched(near, (5, 5)) + hatched(far, (5, 5)) == [False, True]
    points = np.dstack([np.full((11, 11), 80), lattice(10, 10)[..., ::-1]])
    codes = agent.coder.encode(points.reshape(-1, 3))
    np.testing.assert_allclose(pixels(far).ravel(), agent.q_values(codes).max(axis=1))
    line = gf.plot_values(agent, dims=0).axes[0].lines[0]
    assert (line.get_xdata()[[0, -1]].tolist(), len(line.get_ydata())) == ([0, 100], 21)


@pytest.mark.skipif(not hasattr(gym.wrappers, "FrameStackObservation"), reason="Gymnasium 1.0")
def test_axes_are_in_raw_readings_under_a_normalizer_and_a_stack_of_frames():
    env = gym.wrappers.FrameStackObservation(gym.wrappers.NormalizeObservation(Band(1)), 2)
    agent = Sarsa(gf.TileCoding(env, tilings=1, tiles=8, low=-2, high=2), seed=0).learn(400)
    agent.weights = np.random.default_rng(0).normal(size=agent.weights.shape)
    figure, control = gf.plot_policy(agent), gf.controller(agent)
    x, actions = figure.axes[0].collections[0].get_offsets().T
    assert 10 < x[0] < 20 < 40 < x[-1] < 50
    assert actions.tolist() == [control([each], episode_start=True) for each in x]


def test_each_number_of_a_real_action_gets_a_panel():
    actions = spaces.Box(np.float32([-2, 10]), np.float32([2, 20]))
    env = gf.DiscreteActions(Sampler(spaces.MultiDiscrete([3, 2]), actions))
    agent = QLearning(env, seed=0).learn(50)
    figure, control = gf.plot_policy(agent), gf.controller(agent)
    wanted = np.array([[control([x, y]) for x in range(3)] for y in range(2)])
    np.testing.assert_array_equal(np.dstack([pixels(figure, 0), pixels(figure, 1)]), wanted)
    np.testing.assert_array_equal(pixels(gf.plot_policy(agent, action=1)), wanted[..., 1])


@pytest.mark.parametrize(
    ("task", "shape", "moves", "floor"),
    [
        ("FrozenLake-v1", (4, 4), [(-1, 0), (0, 1), (1, 0), (0, -1)], 11),
        ("CliffWalking-v1", (4, 12), [(0, -1), (1, 0), (0, 1), (-1, 0)], 37),
        ("gym_features/DynaMaze-v0", (6, 9), [(0, -1), (1, 0), (0, 1), (-1, 0)], 46),
    ],
)
def test_a_loaded_agent_is_drawn_on_its_map(tmp_path, task, shape, moves, floor):
    met, env = set(), gym.make(task)
    env = gym.wrappers.TransformReward(env, lambda reward: (met.add(cell()), reward)[1])

    def cell():
        return int(env.unwrapped.state.cell if "Maze" in task else env.unwrapped.s)

    QLearning(env, seed=0).learn(25).save(tmp_path / "agent.npz")
    agent = gf.load(tmp_path / "agent.npz")
    agent.weights = np.random.default_rng(0).normal(size=agent.weights.shape)
    values = pixels(gf.plot_values(agent))
    assert (values.shape, values.count()) == (shape, floor)
    assert np.all(values == agent.weights.max(axis=1).reshape(shape))

    figure = gf.plot_policy(agent)
    arrows = figure.axes[0].collections[0]
    cells = (arrows.Y * shape[1] + arrows.X).astype(int)
    wanted = np.array(moves)[agent.weights[cells].argmax(axis=1)]
    np.testing.assert_array_equal(np.c_[arrows.U, arrows.V], wanted)
    assert figure.axes[0].yaxis_inverted()
    met.add(int(env.unwrapped.initial_state_distrib.argmax()))
    assert hatched(figure, *arrows.XY) == [each not in met for each in cells]


@pytest.mark.compiled
def test_a_long_run_notes_the_same_few_points_on_both_paths():
    fast, slow = (Sarsa(tiled_car(), seed=0).learn(60_000, compiled=each) for each in (True, False))
    np.testing.assert_array_equal(fast.visits.points, slow.visits.points)
    np.testing.assert_array_equal(copy.deepcopy(fast).visits.points, fast.visits.points)
    noted = fast.learn(540_000).visits.notebook.tally["count"][0]
    assert len(fast.visits.points) <= 2**14 < noted < 100_000


def test_a_file_with_no_record_says_so():
    figure = gf.plot_values(gf.load(Path(__file__).parents[1] / "fixtures" / "tiles-1.npz"))
    assert not figure.axes[0].patches
    assert "no record of where training went" in figure.axes[0].texts[0].get_text()


def test_learning_is_drawn_by_episodes_or_else_by_steps():
    agent = QLearning(Sampler(spaces.Discrete(2)), seed=0).learn(15)
    steps, returns = gf.plot_learning(agent).axes[0].lines[0].get_data()
    assert (list(steps), list(returns)) == ([5, 10, 15], agent.episode_returns.tolist())
    agent = QLearning(gym.make("CliffWalking-v1"), seed=0).learn(1)
    assert gf.plot_learning(agent).axes[0].lines[0].get_ydata() == [agent.total_reward]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"dims": 2}, "from 0 to 1"),
        ({"dims": (0, 0)}, "one dimension or two"),
        ({"dims": "speed"}, "speed"),
        ({"at": [1, 2, 3]}, "2 numbers"),
        ({"action": 1}, "action"),
    ],
)
def test_a_mistake_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        gf.plot_policy(Sarsa(tiled(Band())), **given)
    with pytest.raises(TypeError, match="need an agent"):
        gf.plot_values(lambda _: 0)
