import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize
from toys import Script, assert_same_run

import gym_features as gf
from gym_features.agents import LinearTD, QLearning, Sarsa

pytestmark = pytest.mark.plain
MEMBERS = [
    lambda: Script([(1, 1.0, False, False), (2, 1.0, False, True)], states=5, mask=[0, 1, 0]),
    lambda: Script(
        [(3, 1.0, False, False), (3, 0.0, False, False), (4, 5.0, True, False)], 5, [0, 1, 0]
    ),
]


@pytest.mark.parametrize("mode", [*AutoresetMode, "sb3"])
def test_each_member_learns_its_own_episodes_and_nothing_from_a_reset(mode):
    env = DummyVecEnv(MEMBERS) if mode == "sb3" else SyncVectorEnv(MEMBERS, autoreset_mode=mode)
    agent = QLearning(env, learning_rate=1, gamma=0.5, seed=0)
    agent.weights[2], agent.weights[4] = [99, 10, 99], 77
    agent.learn(60)
    assert agent.weights[1].tolist() == [0, 1 + 0.5 * 10, 0]
    assert agent.weights[2].tolist() == [99, 10, 99]
    assert agent.weights[3].tolist()[::2] == [0, 0]
    assert agent.weights[4].tolist() == [77] * 3
    assert set(zip(agent.episode_returns, agent.episode_lengths, strict=True)) == {(2, 2), (6, 3)}


def test_members_keep_their_traces_apart():
    members = [
        lambda: Script([(1, 0.0, False, False), (3, 0.0, False, False), (0, 0.0, True, False)]),
        lambda: Script([(2, 0.0, False, False), (0, 1.0, True, False)]),
    ]
    agent = LinearTD(
        SyncVectorEnv(members), trace="true_online", learning_rate=1, gamma=1, trace_decay=1
    ).learn(4)
    assert agent.weights.tolist() == [1, 0, 1, 0]


@pytest.mark.compiled
@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make_vec("MountainCar-v0", 16, wrappers=[gf.TileCoding]),
        lambda: gf.vector.TileCoding(gym.make_vec("MountainCar-v0", 16)),
    ],
)
def test_a_vector_learns_on_tile_features(make):
    agent = Sarsa(make(), seed=0).learn(80_000)
    assert agent.weights.shape == (648, 3)
    assert gf.evaluate(agent, "MountainCar-v0", episodes=20).mean > -190


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("coding", [gf.vector.TileCoding, gf.vector.FourierBasis])
def test_coding_in_the_kernel_equals_coding_in_the_wrapper(coding, mode):
    def run(outside):
        envs = gym.make_vec("gym_features/Pond-v0", 2, autoreset_mode=mode, max_episode_steps=4)
        agent = LinearTD(outside(coding(envs)), trace_decay=0.5, initial_value=1, seed=0)

        def follow_a_function(agent):
            agent.policy = lambda codes: int(codes.argmax()) % 2

        return agent.learn(24, follow_a_function, callback_interval=12)

    assert_same_run(run(lambda envs: envs), run(gym.vector.VectorWrapper))


@pytest.mark.compiled
def test_true_online_traces_are_stable_over_many_members():
    env = gf.vector.TileCoding(gym.make_vec("MountainCar-v0", 16))
    assert Sarsa(env, trace="true_online", seed=0).learn(60_000).episode_returns[-16:].mean() > -190


def test_one_member_learns_as_a_single_environment_would():
    script = [(1, 1.0, False, False), (1, -2.0, False, False), (0, 0.5, False, False)] * 3
    settings = {"trace_decay": 0.9, "learning_rate": 0.5, "trace": "true_online"}
    single = LinearTD(Script(script), **settings).learn(9)
    vector = LinearTD(SyncVectorEnv([lambda: Script(script)]), **settings).learn(9)
    np.testing.assert_allclose(vector.weights, single.weights)


def test_masks_at_a_reset_are_found_under_a_vector_wrapper():
    member = Script([(1, 0.0, True, False)], mask=[0, 1, 0])
    QLearning(VecMonitor(DummyVecEnv([lambda: member])), seed=0).learn(30)
    assert set(member.actions) == {1}


def test_evaluation_never_drops_a_vectors_wrappers():
    with pytest.raises(TypeError, match="played in one environment"):
        gf.evaluate(Sarsa(gf.vector.TileCoding(gym.make_vec("MountainCar-v0", 2))))


def test_features_are_found_in_other_processes():
    env = gym.make_vec("MountainCar-v0", 2, "async", wrappers=[gf.TileCoding])
    assert Sarsa(env).learn(20).weights.shape == (648, 3)
    env.close()


def test_a_vector_wrapper_that_alters_features_is_refused():
    with pytest.raises(ValueError, match="VecNormalize changes"):
        Sarsa(VecNormalize(DummyVecEnv([lambda: gf.FourierBasis(gym.make("MountainCar-v0"))])))


@pytest.mark.compiled
def test_masked_taxi_scores_the_same_under_both_judges():
    agent = QLearning(gym.make("Taxi-v4"), learning_rate=1, gamma=0.95, seed=0).learn(300_000)
    judge = DummyVecEnv([lambda: Monitor(gym.make("Taxi-v4"))])
    judge.seed(0)
    assert evaluate_policy(agent, judge, 300)[0] == pytest.approx(7.93, abs=0.45)
    assert gf.evaluate(agent, episodes=3000).mean == pytest.approx(7.93, abs=0.15)


@pytest.mark.parametrize(
    "wrapper",
    [gf.TileCoding, gf.CoarseCoding, gf.StateAggregation, gf.RadialBasis, gf.FourierBasis],
)
def test_sb3_accepts_the_wrappers_and_the_agents(wrapper):
    env = wrapper(gym.make("MountainCar-v0"))
    check_env(env)
    assert evaluate_policy(Sarsa(env), Monitor(env), 1)[0] == -200
