"""joblib parts arrays that were one, and gives its workers the large ones as read-only maps."""

import copy
import io
import pickle

import gymnasium as gym
import joblib
import numpy as np
import pytest
from deep.dqn_cases import car, weights

import gym_features as gf
from gym_features.agents import DQN, DynaQ, PrioritizedSweeping


def through_a_file(original):
    joblib.dump(original, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


def as_a_worker_gets_it(original):
    class Freezing(pickle.Pickler):
        def reducer_override(self, value):
            is_large = type(value) is np.ndarray and value.nbytes > 20_000
            return (read_only, (pickle.dumps(value),)) if is_large else NotImplemented

    Freezing(file := io.BytesIO()).dump(original)
    return pickle.loads(file.getvalue())


def read_only(pickled):
    array = pickle.loads(pickled)
    array.flags.writeable = False
    return array


journeys = pytest.mark.parametrize("send", [through_a_file, as_a_worker_gets_it])


@journeys
@pytest.mark.plain
@pytest.mark.parametrize("kind", [DynaQ, PrioritizedSweeping])
def test_a_planning_agent_carries_on_alike(kind, send):
    agent = kind(gym.make("Taxi-v4"), seed=0).learn(200)
    np.testing.assert_array_equal(send(agent).learn(50).weights, agent.learn(50).weights)


@journeys
@pytest.mark.parametrize("prioritized", [False, True])
def test_dqn_carries_on_alike(prioritized, send):
    model = DQN("CodedPolicy", car(tiles=60), prioritized=prioritized, seed=0).learn(600)
    sent, copied = (weights(move(model).learn(700)) for move in (send, copy.deepcopy))
    np.testing.assert_array_equal(sent, copied)


@journeys
def test_a_batched_environment_carries_on_alike(send):
    def drive(envs):
        return [envs.step(envs.expert_action())[0] for _ in range(5)]

    envs = gym.make_vec("gym_features/LaneKeeping-v0", 2000)
    envs.reset(seed=0)
    np.testing.assert_array_equal(drive(send(envs)), drive(envs))


def test_a_copy_from_a_callback_is_not_learning():
    copies = []
    gf.agents.Sarsa(car()).learn(1000, lambda agent: copies.append(copy.deepcopy(agent)))
    copies[0].set_env(car())
    assert copies[0].learn(10).num_timesteps == 1010


def test_a_copy_of_dqn_from_a_callback_learns_on():
    copies = []
    DQN(env=car()).learn(1, lambda scope, _: copies.append(copy.deepcopy(scope["self"])))
    assert not copies[0].is_learning
    assert copies[0].learn(32).num_timesteps == 32
