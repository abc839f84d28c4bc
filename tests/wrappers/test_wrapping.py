"""Gymnasium's wrappers around ours, and what an agent remembers of them."""

import warnings
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from toys import Sampler, assert_same_run

import gym_features as gf
from gym_features.agents import Sarsa, record_demonstrations


def car():
    return gym.make("MountainCar-v0")


def coded(env):
    return gf.TileCoding(env, low=-3, high=3)


@pytest.fixture(scope="module")
def normalized():
    return Sarsa(coded(wrappers.NormalizeObservation(car())), seed=0).learn(20_000)


def test_normalizing_statistics_are_saved_and_put_back(normalized, tmp_path):
    expected = gf.evaluate(normalized, episodes=5).returns
    assert expected.mean() > -200
    normalized.save(tmp_path / "agent")
    agent = gf.load(tmp_path / "agent")
    for env in (
        "MountainCar-v0",
        wrappers.NormalizeObservation(car()),
        coded(wrappers.NormalizeObservation(car())),
    ):
        np.testing.assert_array_equal(gf.evaluate(agent, env, episodes=5).returns, expected)
    by_hand = gf.evaluate(gf.controller(agent), car(), episodes=5)
    np.testing.assert_array_equal(by_hand.returns, expected)


def test_evaluating_leaves_all_statistics_as_they_were(normalized):
    other = wrappers.NormalizeObservation(car())
    other.reset(seed=0), other.step(0)
    for env in (normalized.env.env, other, wrappers.NormalizeObservation(car())):
        before = env.obs_rms.count, env.obs_rms.mean.tolist()
        gf.evaluate(normalized, env, episodes=1)
        assert (env.obs_rms.count, env.obs_rms.mean.tolist()) == before
        assert env.update_running_mean


def test_an_environment_that_was_used_takes_the_statistics_at_a_load(normalized, tmp_path):
    normalized.save(tmp_path / "agent")
    env = coded(wrappers.NormalizeObservation(car()))
    env.reset(seed=0)
    gf.load(tmp_path / "agent", env).save(tmp_path / "again")
    restored = gf.load(tmp_path / "again").wrap(car()).env.obs_rms
    assert restored.mean.tolist() == normalized.env.env.obs_rms.mean.tolist()


def test_statistics_that_have_seen_nothing_are_not_handed_on():
    agent = Sarsa(coded(wrappers.NormalizeObservation(car())))
    agent.set_env(coded(wrappers.NormalizeObservation(car())))
    assert agent.learn(50).env.env.obs_rms.count > 50


def test_an_expert_must_have_its_statistics(normalized):
    with pytest.raises(ValueError, match=r"expert\.wrap"):
        record_demonstrations(wrappers.NormalizeObservation(car()), normalized, steps=5)
    shown = record_demonstrations(normalized.wrap(car()), normalized, episodes=1, seed=0)
    assert shown.rewards.sum() == gf.evaluate(normalized, episodes=1, seed=0).mean


def test_a_controller_refuses_wrappers_that_it_would_skip():
    rescaled = wrappers.RescaleAction(gym.make("Pendulum-v1"), np.float32(0), np.float32(1))
    agent = Sarsa(gf.TileCoding(gf.DiscreteActions(rescaled)))
    with pytest.raises(ValueError, match="RescaleAction"):
        gf.controller(agent)
    with pytest.raises(ValueError, match="RescaleAction, which this environment lacks"):
        agent.wrap(gym.make("Pendulum-v1"))
    with pytest.raises(ValueError, match="StateAggregation"):
        gf.controller(Sarsa(gf.OneHot(gf.StateAggregation(car()))))


def normalizing_members(mode, *outside):
    # NormalizeReward has attributes of the same names.
    inside = [lambda env: wrappers.NormalizeObservation(env, 1e-3), wrappers.NormalizeReward]
    return closing(gym.make_vec("MountainCar-v0", 2, mode, wrappers=[*inside, *outside]))


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_each_member_of_a_vector_gets_the_statistics(normalized, mode):
    single = normalized.wrap(car())
    expected = [single.reset(seed=seed)[0] for seed in (7, 8)]
    with normalizing_members(mode) as envs:
        np.testing.assert_array_equal(normalized.wrap(envs).reset(seed=7)[0], expected)
        assert {each.count for each in envs.get_attr("obs_rms")} == {single.env.obs_rms.count}
        assert all(envs.get_attr("update_running_mean"))  # of the rewards


def test_statistics_are_saved_from_other_processes_even_after_they_end(tmp_path):
    def saved(mode):
        with normalizing_members(mode, coded) as envs:
            agent = Sarsa(envs, seed=0).learn(100)
            agent.set_env(envs)
            agent.learn(500, lambda _: agent.save(tmp_path / "midway"), callback_interval=300)
        agent.save(tmp_path / "final")
        found = [gf.load(tmp_path / name).wrap(car()).env for name in ("midway", "final")]
        return [(each.obs_rms.count, *each.obs_rms.mean, each.epsilon) for each in found]

    midway, final = saved("async")
    assert [midway, final] == saved("sync")
    assert 200 < midway[0] < 300 < final[0]


def test_statistics_outlive_a_failed_worker(tmp_path):
    class Failing(gym.Wrapper):
        steps = 0

        def step(self, action):
            self.steps += 1
            if self.steps > 250:
                raise RuntimeError("simulator lost")
            return self.env.step(action)

    with warnings.catch_warnings(action="ignore"):
        envs = normalizing_members("async", Failing, coded).thing
        agent = Sarsa(envs, seed=0)
        with pytest.raises(RuntimeError, match="simulator lost"):
            agent.learn(1000, lambda _: None, callback_interval=100)
        agent.save(tmp_path / "agent")
        envs.close(terminate=True)
    assert gf.load(tmp_path / "agent").wrap(car()).env.obs_rms.count >= 200


def test_an_agent_without_its_statistics_must_be_given_them():
    def twice():
        return wrappers.NormalizeObservation(wrappers.NormalizeObservation(car()))

    agent, env = Sarsa(coded(twice())), twice()
    assert gf.evaluate(agent, env, episodes=1).mean == -200  # untrained, it has none to lose
    agent.learn(10), env.reset()
    with pytest.raises(ValueError, match="does not hold the statistics"):
        gf.evaluate(agent, env)
    with pytest.raises(ValueError, match="does not hold the statistics"):
        record_demonstrations(env, agent, steps=1)
    env.update_running_mean = env.env.update_running_mean = False
    assert gf.evaluate(agent, env, episodes=1).mean == -200
    count = agent.env.env.obs_rms.count
    gf.evaluate(agent, episodes=1)
    assert agent.env.env.obs_rms.count == count


def test_an_agents_own_normalizer_runs_on_but_is_not_judged_by():
    env = coded(wrappers.NormalizeObservation(car()))
    agent = Sarsa(env, seed=0).learn(20_000)
    before = gf.evaluate(agent, episodes=3).returns
    assert len(record_demonstrations(agent.wrap(env), agent, steps=9).actions) == 9
    env.env.obs_rms.mean += 5
    agent.set_env(env)
    assert env.env.update_running_mean
    np.testing.assert_array_equal(gf.evaluate(agent, episodes=3).returns, before)


def test_a_wrappers_vector_form_counts_as_itself():
    arguments = {"func": lambda action: 2 - action, "action_space": spaces.Discrete(3)}
    envs = gym.make_vec("MountainCar-v0", 2, "sync", wrappers=[coded])
    envs = wrappers.vector.VectorizeTransformAction(envs, wrappers.TransformAction, **arguments)
    single = wrappers.TransformAction(car(), **arguments)
    assert gf.evaluate(Sarsa(envs), single, episodes=1).mean == -200


@pytest.mark.plain
def test_linear_features_may_be_made_from_a_coding():
    env = wrappers.TransformObservation(gf.FourierBasis(car()), lambda x: x / 2, None)
    agent = Sarsa(env, features="linear")
    assert gf.evaluate(agent, episodes=1).mean == -200
    assert len(record_demonstrations(env, agent, steps=3).actions) == 3


def test_an_agent_keeps_its_statistics_when_its_environment_is_used_again():
    env = coded(wrappers.NormalizeObservation(car()))

    def kept(agent):
        return agent.wrap(car()).env.obs_rms.count

    first = Sarsa(env, seed=0).learn(100)
    count = env.env.obs_rms.count
    second = Sarsa(env, seed=1).learn(100)
    assert kept(first) == count < kept(second) == env.env.obs_rms.count
    assert kept(first.learn(100)) == env.env.obs_rms.count > kept(second)
    second.update(env.reset()[0], 0, -1, env.step(0)[0])
    assert kept(second) == env.env.obs_rms.count > kept(first)


@pytest.mark.plain
def test_an_agent_with_no_coding_needs_its_wrappers_too():
    def lake():
        return gym.make("FrozenLake-v1")

    mirrored = Sarsa(wrappers.TransformObservation(lake(), lambda cell: 15 - cell, None))
    with pytest.raises(ValueError, match="TransformObservation, which this environment lacks"):
        gf.evaluate(mirrored, lake())
    with pytest.raises(ValueError, match="TransformObservation, which this environment lacks"):
        record_demonstrations(lake(), mirrored, steps=1)
    turned = Sarsa(wrappers.TransformAction(lake(), lambda action: 3 - action, None))
    with pytest.raises(ValueError, match="TransformAction, which this environment lacks"):
        gf.evaluate(turned, lake())
    assert gf.evaluate(turned, episodes=1).lengths > 0
    assert gf.evaluate(lambda cell: turned.predict(cell)[0], lake(), episodes=1).lengths > 0


class Flipped(gym.Wrapper):
    def step(self, action):
        observation, *rest = self.env.step(action)
        observation[1] *= -1
        return observation, *rest


class Logging(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.rewards = []

    def step(self, action):
        outcome = self.env.step(action)
        self.rewards.append(outcome[1])
        return outcome


def test_a_plain_wrapper_is_judged_by_what_it_does(tmp_path):
    Sarsa(gf.TileCoding(Flipped(car())), seed=0).learn(20_000).save(tmp_path / "flipped")
    agent = gf.load(tmp_path / "flipped")
    with pytest.raises(ValueError, match="Flipped, which a controller cannot repeat"):
        gf.controller(agent)
    for env in (car(), gf.TileCoding(car())):
        with pytest.raises(ValueError, match="Flipped, which this environment lacks"):
            gf.evaluate(agent, env)
    assert gf.evaluate(agent, Flipped(car()), episodes=3).mean > -200

    agent.set_env(gf.TileCoding(car()))
    with pytest.raises(ValueError, match="Flipped"):
        gf.controller(agent)
    assert gf.controller(agent.learn(1))([0, 0]) in range(3)  # it has moved on to this task

    logged = Logging(car())
    agent = Sarsa(Logging(gf.TileCoding(logged)), seed=0).learn(20_000)
    expected = gf.evaluate(agent, car(), episodes=3).returns
    assert expected.mean() > -200
    np.testing.assert_array_equal(gf.evaluate(gf.controller(agent), car(), 3).returns, expected)
    assert len(logged.rewards) == 20_000


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_the_wrappers_of_members_are_judged_wherever_they_run(mode):
    inside = [wrappers.RecordEpisodeStatistics, gf.PreviousAction, coded, gf.DiscreteActions]
    with closing(gym.make_vec("Pendulum-v1", 2, mode, wrappers=inside)) as envs:
        agent = Sarsa(envs)
    with pytest.raises(ValueError, match="under PreviousAction, which"):
        gf.controller(agent)
    assert len(agent.wrap(gf.PreviousAction(gym.make("Pendulum-v1"))).env.actions) == 3


@pytest.mark.parametrize("normalize", [False, True])
def test_stacked_frames_are_repeated(normalize, tmp_path):
    env = wrappers.FrameStackObservation(car(), 2)
    env = coded(wrappers.NormalizeObservation(env)) if normalize else gf.TileCoding(env)
    agent = Sarsa(env, seed=0).learn(1000)
    agent.weights[:] = np.random.default_rng(0).normal(size=agent.weights.shape)
    agent.save(tmp_path / "agent")
    agent = gf.load(tmp_path / "agent")
    control, raw, env = gf.controller(agent), car(), agent.wrap(car())
    for seed in (0, 1):
        reading, seen = raw.reset(seed=seed)[0], env.reset(seed=seed)[0]
        for step in range(40):
            action = agent.predict(seen, deterministic=True)[0]
            assert control(reading.tolist(), episode_start=step == 0) == action
            reading, seen = raw.step(step % 3)[0], env.step(step % 3)[0]
    assert gf.evaluate(agent, "MountainCar-v0", 1).mean == gf.evaluate(agent, env, 1).mean


@pytest.mark.plain
def test_a_stacked_reading_of_one_number_may_change_its_form():
    agent = Sarsa(gf.TileCoding(wrappers.FrameStackObservation(Sampler(spaces.Box(0, 9)), 2)))
    agent.weights[agent.coder.indices([[3], [7]]), 2] = 1
    control = gf.controller(agent)
    assert [control(np.array([3.0])), control(7.0)] == [0, 2]


def test_a_misshapen_state_is_reported_as_it_was_given():
    with pytest.raises(ValueError, match=r"shape \(\), but got shape \(2,\)"):
        gf.coders.TableCoder(spaces.Discrete(3)).layout.point((1, 1))


def test_a_menu_keeps_its_own_bounds_within_wider_ones():
    narrow = gym.Wrapper(gym.make("Pendulum-v1"))
    narrow.action_space = spaces.Box(-1, 1, (1,))
    agent = Sarsa(gf.TileCoding(gf.DiscreteActions(narrow)))
    assert agent.wrap(gym.make("Pendulum-v1")).env.actions.ravel().tolist() == [-1, 0, 1]
    with pytest.raises(ValueError, match="The agent acts in"):
        Sarsa(gf.TileCoding(gf.DiscreteActions(gym.make("Pendulum-v1")))).wrap(narrow)


def test_observations_of_another_meaning_are_refused(normalized):
    doubled = wrappers.TransformObservation(car(), lambda x: 2 * x, None)
    with pytest.raises(ValueError, match="TransformObservation, which this environment lacks"):
        Sarsa(coded(doubled)).wrap(car())
    with pytest.raises(ValueError, match="a controller cannot repeat"):
        gf.controller(Sarsa(coded(doubled)))
    with pytest.raises(ValueError, match="needs one such wrapper"):
        normalized.set_env(coded(car()))
    with pytest.raises(ValueError, match="NormalizeObservation, which this environment lacks"):
        gf.evaluate(normalized, coded(car()))
    with pytest.raises(ValueError, match="were not normalized"):
        Sarsa(coded(car())).wrap(wrappers.NormalizeObservation(car()))
    assert Sarsa(coded(wrappers.FlattenObservation(car()))).wrap(car()).coder.n_features


@pytest.mark.plain
def test_a_loaded_controller_turns_readings_into_real_actions(tmp_path):
    agent = Sarsa(gf.TileCoding(gf.DiscreteActions(gym.make("Pendulum-v1"), 5)))
    agent.weights[:] = [0, 0, 0, 2, 1]
    agent.save(tmp_path / "agent")
    control = gf.controller(gf.load(tmp_path / "agent"))
    assert control([1, 0, 0]).tolist() == [1.0]
    assert control([1, 0, 0], action_mask=[1, 1, 1, 0, 1]).tolist() == [2.0]


def test_a_vector_takes_the_same_menu_as_one_environment():
    agent = Sarsa(gf.TileCoding(gf.DiscreteActions(gym.make("Pendulum-v1"))))
    envs, env = agent.wrap(gym.make_vec("Pendulum-v1", 2)), agent.env
    envs.reset(seed=0), env.reset(seed=1)
    assert envs.step([0, 2])[1][1] == env.step(2)[1]
    assert Sarsa(envs).interface.action_levels == 3
    with pytest.raises(ValueError, match="from 0 to 2"):
        envs.step([0, -1])


@pytest.mark.plain
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_list_of_infos_changes_nothing_on_either_side(mode):
    def run(inside=lambda envs: envs, outside=lambda envs: envs):
        settings = {"vector_kwargs": {"autoreset_mode": mode}, "max_episode_steps": 7}
        envs = gym.make_vec("Taxi-v4", 3, "sync", **settings)
        return Sarsa(outside(gf.vector.StateAggregation(inside(envs))), seed=0).learn(300)

    assert_same_run(run(), run(inside=wrappers.vector.DictInfoToList))
    assert_same_run(run(), run(outside=wrappers.vector.DictInfoToList))


def test_the_wrapper_that_spoils_the_features_is_the_one_named():
    class Repeated(gym.Wrapper):
        observation_space = spaces.MultiDiscrete([81] * 16)

    with pytest.raises(ValueError, match="Repeated changes"):
        Sarsa(wrappers.RecordEpisodeStatistics(Repeated(gf.TileCoding(car()))))


def test_bounds_can_be_given_by_key():
    space = spaces.Dict(
        pressure=spaces.Box(-np.inf, np.inf, (1,)), flows=spaces.Box(0, np.inf, (2,))
    )
    high = {"pressure": 2e5, "flows": [1, 2]}
    coder = gf.TileCoding(Sampler(space), low={"pressure": 1e5}, high=high).coder
    order = list(space).index("pressure")
    assert np.roll(coder.ranges.low, -2 * order).tolist() == [1e5, 0, 0]
    assert np.roll(coder.ranges.high, -2 * order).tolist() == [2e5, 1, 2]
    with pytest.warns(UserWarning, match="unbounded"):
        gf.TileCoding(Sampler(space), low={"pressure": 1e5}, high={"pressure": 2e5})
    with pytest.raises(ValueError, match="Did you mean 'flows'"):
        gf.TileCoding(Sampler(space), low={"flow": 0})
    with pytest.raises(ValueError, match="Under 'flows'"):
        coder.encode({"pressure": 1.0, "flows": [0, 0, 0]})


def test_a_released_file_keeps_its_statistics_and_its_menu():
    """Like the files of test_formats.py, it is never written again."""
    control = gf.controller(gf.load(Path(__file__).parents[1] / "fixtures" / "wrapped-1.npz"))
    assert [
        control(reading).item() for reading in [[1, 0, 0], [0, -1, 3], [-1, 0, -5], [0, 1, 1]]
    ] == [0.0, 0.0, 2.0, 1.0]
