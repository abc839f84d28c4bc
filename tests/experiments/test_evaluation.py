import gymnasium as gym
import numpy as np
import pytest
from PIL import Image
from scipy import stats
from toys import Script, tiled_car

import gym_features as gf
from gym_features.agents import QLearning, Sarsa
from gym_features.agents.playing.policies import RandomPolicy


def pump(observation):
    return 2 if observation[1] > 0 else 0


def test_equals_a_loop_written_by_hand():
    env, returns = gym.make("MountainCar-v0"), []
    for seed in (5, None, None, None):
        (observation, _), ended = env.reset(seed=seed), False
        returns.append(0)
        while not ended:
            observation, reward, *endings, _ = env.step(pump(observation))
            returns[-1], ended = returns[-1] + reward, any(endings)
    result = gf.evaluate(pump, "MountainCar-v0", episodes=4, seed=5)
    assert result.returns.tolist() == returns
    assert result.interval == pytest.approx(stats.ttest_1samp(returns, 0).confidence_interval())


@pytest.mark.parametrize("deterministic", [True, False])
@pytest.mark.parametrize(
    ("kind", "make"), [(Sarsa, tiled_car), (QLearning, lambda: gym.make("Taxi-v4"))]
)
def test_both_paths_give_the_same_episodes(kind, make, deterministic):
    agent = kind(make(), seed=0).learn(60_000)
    fast, slow, other = (
        gf.evaluate(agent, make(), 10, seed, deterministic=deterministic, compiled=compiled)
        for seed, compiled in ((3, True), (3, False), (4, True))
    )
    for name in ("returns", "lengths", "terminated"):
        np.testing.assert_array_equal(getattr(fast, name), getattr(slow, name))
    assert (fast.returns != other.returns).any()


@pytest.mark.parametrize("compiled", [True, False])
def test_an_endless_episode_is_cut_off(compiled):
    result = gf.evaluate(QLearning(gym.make("CliffWalking-v1")), episodes=1, compiled=compiled)
    assert (result.lengths.tolist(), result.terminated.tolist()) == ([10_000], [False])


def test_masks_and_memory_are_passed_on():
    class Counter:
        def predict(self, observation, state, episode_start, deterministic, action_masks):
            assert episode_start[0] == (state is None)
            state = (state or 0) + 1
            return np.array(np.flatnonzero(action_masks)[state % 2]), state

    env = Script([(0, 0.0, False, False)], mask=[1, 0, 1])
    gf.evaluate(Counter(), env, episodes=2, max_steps=3)
    assert env.actions == [2, 0, 2, 2, 0, 2]


def test_the_wrong_environment_is_refused():
    with pytest.raises(ValueError, match="made for"):
        gf.evaluate(Sarsa(tiled_car()), "Acrobot-v1")
    with pytest.raises(ValueError, match="differs in space"):
        gf.evaluate(QLearning(gym.make("FrozenLake-v1")), "FrozenLake8x8-v1")


def test_a_recording_shows_the_evaluated_episode(tmp_path):
    returns = gf.record(pump, "MountainCar-v0", tmp_path / "car.gif", seed=2, max_steps=30)
    assert returns == [-30]
    with Image.open(tmp_path / "car.gif") as gif:
        assert gif.size == (600, 400)
        assert 20 < gif.n_frames <= 31


@pytest.mark.parametrize("compiled", [True, False])
def test_a_budget_of_steps_keeps_the_first_episodes(compiled):
    agent = QLearning(gym.make("FrozenLake-v1"), seed=0)
    rules = {"deterministic": False, "compiled": compiled}
    lengths = gf.evaluate(agent, episodes=100, **rules).lengths
    kept = gf.evaluate(agent, episodes=10**7, total_steps=300, **rules).lengths
    assert kept.tolist() == lengths[: len(kept)].tolist()
    assert kept[:-1].sum() < 300 <= kept.sum()


def test_a_task_with_no_end_is_reported_by_the_step():
    result = gf.evaluate(lambda _: 0, Script([(0, 0.5, False, False)]), total_steps=60)
    assert (result.lengths.tolist(), result.reward_per_step) == ([30, 30], 0.5)
    assert repr(result).endswith("cut off at 30 steps: 0.5 a step")


class Paying(gym.Env):
    """Actions pay 0, 1 and 10, in an array, and the last is illegal."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, np.array([[0, 1, 10][action]]), 1, 0, {}

    def action_masks(self):
        return [True, True, False]


def test_masks_from_the_method_are_obeyed_or_else_reported():
    agent = QLearning(Paying())
    agent.weights[:] = [0, 1, 10]
    assert gf.evaluate(agent, episodes=3).mean == 1
    assert set(gf.evaluate(RandomPolicy(Paying(), 0), Paying(), episodes=30).returns) == {0, 1}
    assert repr(gf.evaluate(lambda _: 2, Paying(), episodes=3)).endswith("3 illegal actions")
