"""ReplayQ as users meet it. Tasks share their spaces' types, since each new one is compiled."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Text

import gym_features as gf
from gym_features.agents import Demonstrations, ReplayQ
from gym_features.storage import read_agent, write_agent

slow = pytest.mark.slow


class Line(gym.Env):
    """Go left, stay or go right on a line. `pay(place)` gives the reward, and whether it ends."""

    action_space = Discrete(3)

    def __init__(self, pay, stride=1.0, bounds=(-np.inf, np.inf), wall=-np.inf, unit=1.0):
        self.observation_space = Box(*bounds, (1,), np.float64)
        self.pay, self.stride, self.wall, self.unit = pay, stride, wall, unit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0.0
        return np.zeros(1), {}

    def step(self, action):
        self.place = max(self.place + self.stride * (action - 1), self.wall)
        return np.array([self.unit * self.place]), *self.pay(self.place), False, {}


def line(limit, *arguments, **settings):
    env = gym.wrappers.TimeLimit(Line(*arguments, **settings), limit)
    return gym.wrappers.OrderEnforcing(env)


class Aim(gym.Env):
    """One step: each of four dials should be turned to the reading beside it."""

    observation_space = action_space = Box(-1, 1, (4,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted = self.np_random.uniform(-0.8, 0.8, 4).astype(np.float32)
        return self.wanted.copy(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.wanted.copy(), -float(((action - self.wanted) ** 2).sum()), True, False, {}


def parameters(agent):
    return agent.network.parameters


def mean_over_seeds(env, steps, seeds=3):
    agents = (ReplayQ(env, seed=seed).learn(steps) for seed in range(seeds))
    return np.mean([gf.evaluate(agent, env, 1).mean for agent in agents])


@slow
def test_a_box_that_understates_its_range_is_no_trap():
    env = line(40, lambda place: (-abs(place - 6), False), 0.5, (0, 1))
    best = -sum(np.arange(0, 6, 0.5))
    assert mean_over_seeds(env, 4000) >= 1.1 * best


@slow
def test_a_goal_far_beyond_random_play_is_reached():
    env = line(200, lambda place: (-abs(place - 30) / 30, False), 0.4, (-100, 100))
    best = -sum(np.arange(0, 29.9, 0.4)) / 30
    assert mean_over_seeds(env, 10_000) >= 1.2 * best


@pytest.mark.parametrize("prize", [1e-3, 1e6])
@slow
def test_a_sparse_goal_is_found_at_any_scale_of_reward(prize):
    env = line(200, lambda place: (prize * (place >= 40), place >= 40), wall=0)
    assert mean_over_seeds(env, 8000, seeds=1) == pytest.approx(prize)


def test_the_units_of_readings_and_rewards_change_nothing():
    def returns(unit, pay):
        env = line(30, lambda place: (-pay * abs(place - 3), False), unit=unit)
        return ReplayQ(env, seed=0).learn(900).episode_returns / pay

    usual = returns(1, 1)
    assert len(set(usual)) > 10
    np.testing.assert_array_equal(returns(2.0**-30, 2.0**40), usual)
    np.testing.assert_array_equal(returns(2.0**40, 2.0**-30), usual)


@slow
def test_each_dimension_of_an_action_is_learnt():
    agent = ReplayQ(Aim(), seed=0).learn(4000)
    readings = np.random.default_rng(1).uniform(-0.6, 0.6, (200, 4)).astype(np.float32)
    actions, _ = agent.predict(readings, deterministic=True)
    assert abs(actions - readings).mean() < 0.1
    np.testing.assert_array_equal(gf.controller(agent)(readings[5]), actions[5])
    with pytest.raises(ValueError, match="no list of the actions"):
        agent.q_values(readings[0])


@slow
def test_both_paths_give_one_run_whatever_a_callback_looks_at():
    def run(**how):
        return ReplayQ(gym.make("MountainCarContinuous-v0"), seed=3).learn(1500, **how)

    def look(agent):
        agent.predict([-0.5, 0.0])

    compiled, stepped = run(), run(compiled=False, callback=look, callback_interval=37)
    assert (compiled.compiled, stepped.compiled) == (True, False)
    np.testing.assert_array_equal(parameters(compiled), parameters(stepped))
    assert compiled.network.updates[0] > 1000


@slow
def test_it_learns_on_the_coding_that_it_is_given():
    env = gf.TileCoding(line(40, lambda place: (-abs(place - 6), False), 0.5, (-20, 20)), tiles=16)
    agent = ReplayQ(env, seed=0).learn(4000)
    assert agent.shape.inputs == env.coder.n_features
    assert gf.evaluate(agent, env, 1).mean >= -1.3 * sum(np.arange(0, 6, 0.5))


@slow
def test_the_members_of_a_vector_keep_their_episodes_apart():
    def member():
        return line(20, lambda place: (float(place >= 3), place >= 3), wall=0)

    agent = ReplayQ(gym.vector.SyncVectorEnv([member] * 5), gamma=0.5, epsilon=0, seed=0)
    values = agent.learn(5000).q_values([[0.0], [1.0], [2.0]])
    np.testing.assert_allclose(values[:, 2], [0.25, 0.5, 1], atol=0.06)


@slow
def test_its_memory_is_bounded_and_it_follows_what_is_new():
    env = line(10, lambda place: (float(place > 0), False))
    agent = ReplayQ(env, gamma=0.5, buffer_size=4096, replays=32, epsilon=0.2, seed=0).learn(5000)
    size = sum(each.nbytes for each in agent.experience.store)
    assert agent.predict([0.0], deterministic=True)[0] == 2
    env.unwrapped.pay = lambda place: (float(place < 0), False)
    assert agent.learn(8000).predict([0.0], deterministic=True)[0] == 0
    assert sum(each.nbytes for each in agent.experience.store) == size
    assert (agent.experience.novelty.counts.sum(axis=1) == 4096).all()


class Menu(gym.Env):
    """Two choices, each paying its number. The reading says which of them may be 2."""

    observation_space, action_space = Box(0, 1, (1,), np.float64), MultiDiscrete([3, 3])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return np.array([float(self.side)]), {}

    def action_masks(self):
        return np.array([1, 1, 1 - self.side, 1, 1, self.side], bool)

    def step(self, action):
        assert action[1 - self.side] < 2
        return np.zeros(1), float(action.sum()), True, False, {}


@slow
def test_masks_are_obeyed_in_each_dimension():
    agent = ReplayQ(Menu(), seed=0).learn(600)
    assert set(gf.evaluate(agent, Menu(), 20).returns) == {3}
    with pytest.raises(ValueError, match="action_masks="):
        agent.predict([0.0])
    with pytest.raises(ValueError, match="allows no action"):
        agent.predict([0.0], action_masks=[1, 1, 1, 0, 0, 0])


def chain_log(actions, steps=3000):
    """From 0 to 3 each step costs 1, and reaching 4 ends it. A wall stops steps to the left."""
    rng = np.random.default_rng(0)
    places, taken = rng.integers(4, size=steps), rng.choice(actions, steps)
    reached = np.maximum(places + taken - 1, 0)
    return places[:, None], taken, np.full(steps, -1.0), reached[:, None], reached == 4


def ends_at_4(place):
    return -1.0, place == 4


def chain():
    return line(20, ends_at_4, wall=0)


STATES = np.arange(4.0)[:, None]


@slow
def test_a_log_gives_the_optimal_values():
    agent = ReplayQ(chain(), gamma=0.9, trace_decay=0, seed=0).fit(*chain_log([0, 1, 2]))
    best = -(1 - 0.9 ** np.arange(4, 0, -1)) / 0.1
    staying = -1 + 0.9 * best
    values = agent.q_values(STATES)
    np.testing.assert_allclose(values[:, 2], best, atol=0.03)
    np.testing.assert_allclose(values[:, 1], best - (best - staying) / 0.4, atol=0.05)
    np.testing.assert_allclose(agent.value(STATES), best, atol=0.03)
    assert agent.num_timesteps == 0


@slow
def test_a_log_does_not_draw_it_to_an_action_that_it_lacks_but_learning_finds_it():
    observations, actions, _, reached, ends = chain_log([0, 1])
    # The rewards rise with the action, so a guess at the third would be the best.
    agent = ReplayQ(chain(), gamma=0.9, seed=0).fit(
        observations, actions, actions - 2, reached, ends
    )
    assert agent.predict(STATES, deterministic=True)[0].tolist() == [1, 1, 1, 1]
    assert np.isneginf(agent.q_values(STATES)[:, 2]).all()
    assert gf.evaluate(agent.learn(8000), chain(), 1).mean == -4


def test_whole_episodes_serve_as_a_log():
    steps = [np.arange(4.0)[:, None], np.full(4, 2), np.full(4, -1.0), np.arange(1.0, 5)[:, None]]
    episode = Demonstrations(
        *steps[:2],
        np.arange(4) == 0,
        rewards=steps[2],
        last_observations=steps[3][-1:],
        terminated=np.array([True]),
    )
    whole = ReplayQ(chain(), replays=8, seed=0).fit(episode)
    arrays = ReplayQ(chain(), replays=8, seed=0).fit(*steps, np.arange(4) == 3)
    np.testing.assert_array_equal(parameters(whole), parameters(arrays))
    assert whole.experience.store.size() == 5


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        (0, np.full((3000, 1), np.nan), "NaN"),
        (0, np.zeros((3000, 2)), "shape"),
        (1, np.full(3000, 3), r"not in Discrete\(3\)"),
        (1, ["left"] * 3000, "Each action must be"),
        (2, np.full(3000, np.inf), "rewards must be finite"),
        (2, np.zeros(2999), "3000, 3000, 2999"),
        (3, None, "next_observations"),
        (4, np.full(3000, 2), "True or False"),
    ],
)
def test_a_bad_log_is_refused_whole(column, value, cause):
    log, agent = list(chain_log([0, 1, 2])), ReplayQ(chain(), seed=0)
    log[column] = value
    with pytest.raises(ValueError, match=cause):
        agent.fit(*log)
    assert agent.experience.store.size() == 0


def test_a_log_too_long_to_keep_is_refused():
    with pytest.raises(ValueError, match="buffer_size=5"):
        ReplayQ(chain(), buffer_size=4096).fit(*chain_log([0, 1, 2]))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    agent = ReplayQ(chain(), seed=0).learn(700)
    agent.save(path := tmp_path_factory.mktemp("replay") / "agent.npz")
    return agent, path


def test_a_saved_or_pickled_agent_learns_on_as_the_original(saved):
    agent, path = saved
    copies = gf.load(path, chain()), pickle.loads(pickle.dumps(agent))
    before = parameters(agent).copy()
    for each in (agent, *copies):
        np.testing.assert_array_equal(parameters(each.learn(400)), parameters(agent))
    assert (parameters(agent) != before).any()


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("experience.store.levels", lambda levels: levels + 3),
        ("experience.store.values", lambda values: values[:-1]),
        ("experience.store.cells", lambda cells: cells[:, :1]),
        ("experience.novelty.counts", lambda counts: counts[:1]),
        ("network.parameters", lambda weights: weights * np.nan),
        ("habits.parameters", lambda _: np.zeros((5, 9), np.float32)),
    ],
)
def test_a_damaged_file_is_refused(saved, tmp_path, name, damage):
    header, arrays = read_agent(saved[1])
    write_agent(
        tmp_path / "bad.npz", header, {**arrays, f"own.{name}": damage(arrays[f"own.{name}"])}
    )
    with pytest.raises(ValueError, match="damaged"):
        gf.load(tmp_path / "bad.npz")


class Sonar(gym.ObservationWrapper):
    """Text, and a distance to 3 that is infinite from the left of the start."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = Dict(echo=env.observation_space, note=Text(5))

    def observation(self, place):
        return {"echo": np.where(place < 0, np.inf, 3 - place), "note": "ping"}


@slow
def test_text_is_left_out_and_an_infinite_reading_is_just_far():
    env = Sonar(line(10, lambda place: (-abs(place - 3), False)))
    agent = ReplayQ(env, seed=0).learn(2000)
    assert gf.evaluate(agent, env, 1).mean == -3
    assert agent.predict({"echo": np.array([np.inf]), "note": "a"}, deterministic=True)[0] == 2
