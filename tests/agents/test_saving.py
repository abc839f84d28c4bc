import json
import signal
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import codings
from toys import Sampler, Script, assert_same_run, tiled_car

import gym_features as gf
from gym_features.agents import Boltzmann, LinearTD, QLearning, Sarsa
from gym_features.wrappers.coding import CODINGS


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "car.npz"
    Sarsa(tiled_car(tilings=2, tiles=3), seed=0).learn(1000).save(path)
    return path


@pytest.mark.filterwarnings("ignore::gym_features.wrappers.coding.UnboundedWarning")
@settings(max_examples=60)
@given(codings)
def test_any_coding_round_trips_and_learns_on(tmp_path_factory, coding):
    kind, space, arguments = coding
    env = gym.Wrapper(CODINGS[kind](Sampler(space), **arguments))
    exploration = Boltzmann(2, end=0.1, steps=50)
    agent = Sarsa(env, exploration=exploration, initial_value=1).learn(20)
    path = tmp_path_factory.getbasetemp() / "agent"
    agent.save(path)
    loaded = Sarsa.load(path)
    loaded.set_env(gym.Wrapper(loaded.wrap(Sampler(space))))
    assert_same_run(agent.learn(20), loaded.learn(20))


def test_a_new_process_gets_the_same_values(saved):
    program = (
        "import sys, gym_features as gf; agent = gf.load(sys.argv[1]); "
        "print(agent.q_values(agent.coder.encode([-0.5, 0.01])).tolist())"
    )
    agent = Sarsa(tiled_car(tilings=2, tiles=3), seed=0).learn(1000)
    printed = subprocess.check_output([sys.executable, "-c", program, saved], text=True)
    assert json.loads(printed) == agent.q_values(agent.coder.encode([-0.5, 0.01])).tolist()


@pytest.mark.parametrize("name", ["final_learning_rate", "learning_rate_steps"])
def test_an_agent_whose_decay_was_switched_off_loads(name, tmp_path):
    agent = Sarsa(tiled_car(), final_learning_rate=0, learning_rate_steps=10)
    setattr(agent, name, None)
    agent.save(tmp_path / "agent.npz")
    assert gf.load(tmp_path / "agent.npz").final_learning_rate is None


def test_a_coding_on_a_coding_is_put_back():
    def binned():
        return gf.StateAggregation(gym.make("MountainCar-v0"))

    agent = Sarsa(gf.OneHot(binned()))
    assert agent.wrap(binned()).coder == agent.coder


def test_a_table_remembers_its_masks(tmp_path):
    agent = QLearning(Script([(0, -1.0, True, False)], mask=[0, 1, 0])).learn(5)
    agent.save(tmp_path / "agent.npz")
    assert gf.load(tmp_path / "agent.npz").predict(0, deterministic=True)[0] == 1


@pytest.mark.plain
def test_a_policy_function_is_given_again(tmp_path):
    path, script = tmp_path / "agent.npz", [(1, 1.0, True, False)]
    LinearTD(Script(script), policy=lambda _: 2).save(path)
    with pytest.raises(ValueError, match="policy="):
        LinearTD.load(path, Script(script)).learn(1)
    assert LinearTD.load(path, Script(script), policy=lambda _: 2).learn(2).env.actions == [2, 2]


def test_discrete_actions_come_along(tmp_path):
    env = gf.TileCoding(gf.DiscreteActions(gym.make("Pendulum-v1"), levels=5))
    Sarsa(env).save(tmp_path / "agent.npz")
    assert gf.load(tmp_path / "agent.npz").wrap(gym.make("Pendulum-v1")).action_space.n == 5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tiled_car(tilings=2, tiles=3, low=[-1, -0.07]), "differs in low"),
        (lambda: gf.StateAggregation(gym.make("MountainCar-v0")), "AggregationCoder"),
        (lambda: gym.make("MountainCar-v0"), r"agent\.wrap"),
    ],
)
def test_a_differently_coded_environment_is_refused(saved, make, message):
    with pytest.raises(ValueError, match=message):
        Sarsa.load(saved, env=make())


def test_another_kind_of_agent_is_named(saved):
    with pytest.raises(ValueError, match="holds a Sarsa"):
        QLearning.load(saved)


@settings(max_examples=300)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_damage_is_refused_or_harmless(saved, place, flip):
    data = bytearray(saved.read_bytes())
    at = int(place * len(data))
    data[at] ^= flip
    damaged = saved.with_name("damaged.npz")
    damaged.write_bytes(data if flip else data[:at])
    try:
        agent = gf.load(damaged)
    except ValueError as error:
        assert "damaged" in str(error)
    else:
        assert_same_run(agent, gf.load(saved))


def rewritten(saved, path, header=None, **arrays):
    with np.load(saved) as archive:
        text = json.dumps(json.loads(archive["header"].tobytes()) | (header or {}))
        np.savez(path, **{**archive, "header": np.frombuffer(text.encode(), np.uint8), **arrays})
    return path


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": np.zeros((3, 3))}, "wrong shape"),
        ({"weights": np.full((32, 3), np.nan)}, "not finite"),
        ({"weights": np.array([print], object)}, "damaged"),
        ({"header": {"version": 99}}, "newer"),
        ({"header": {"format": "other"}}, "not an agent"),
        ({"header": {"name": "os.system"}}, "no agent named"),
        ({"header": {"settings": {"gamma": 7}}}, "gamma"),
    ],
)
def test_foreign_contents_are_refused(saved, tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        gf.load(rewritten(saved, tmp_path / "foreign.npz", **changes))


def test_a_kill_during_a_save_leaves_the_earlier_file_whole(saved, tmp_path):
    path = tmp_path / "agent.npz"
    path.write_bytes(saved.read_bytes())
    program = (
        "import os, signal, sys, gym_features as gf; agent = gf.load(sys.argv[1]); "
        "agent.weights += 1; os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL); "
        "agent.save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == saved.read_bytes()


def test_a_rate_given_at_load_outlives_a_finished_decay(tmp_path):
    lake = gym.make("FrozenLake-v1")
    agent = QLearning(lake, final_learning_rate=0, learning_rate_steps=10, seed=0)
    agent.learn(10).save(tmp_path / "agent")
    loaded = QLearning.load(tmp_path / "agent", learning_rate=0.5)
    loaded.update(14, 2, 1.0, 15, terminated=True)
    assert loaded.q_values(14)[2] == 0.5
