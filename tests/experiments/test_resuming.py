"""Checkpoints, and going on from them."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import gym_features as gf
from gym_features.agents import EpsilonGreedy, QLearning
from gym_features.experiments import runs, training

FIXTURES = Path(__file__).parents[1] / "fixtures"
pytestmark = pytest.mark.plain


class Corridor(gym.Env):
    """Six cells, with a cost for each step to the last. It breaks down once, if told when."""

    observation_space, action_space = spaces.Discrete(6), spaces.Discrete(2)

    def __init__(self, breaks_at=None, at_step=lambda steps: None):
        self.breaks_at, self.at_step, self.steps = breaks_at, at_step, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(3))
        return self.cell, {}

    def step(self, action):
        self.at_step(self.steps)
        if self.steps == self.breaks_at:
            raise RuntimeError("the simulator broke")
        self.steps += 1
        self.cell = max(self.cell + 2 * int(action) - 1, 0)
        return self.cell, -1.0, self.cell == 5, False, {}


def corridor(**arguments):
    return gym.wrappers.TimeLimit(Corridor(**arguments), 30)


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr(runs, "save_pictures", lambda *_: [])


@pytest.fixture
def often(monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0.0)


def learnt(agent):
    if hasattr(agent, "q_values"):
        return agent.q_values(np.arange(6))
    return (agent.confidence if agent.controls else agent.value)(np.arange(6))


def costly(*values):
    return pytest.param(*values, marks=[pytest.mark.slow, pytest.mark.compiled])


@gf.rules.control("resumed-rule")
def OwnRule(agent, t):
    error = t.reward + agent.q.best_value(t.next) - agent.q.value(t.features, t.action)
    agent.q.add(t.features, t.action, agent.step_size * error)


AGENTS = [
    (OwnRule, {}),
    ("sarsa", {}),
    ("lstd", {"policy": lambda cell: 1}),
    ("dyna-q", {"planning_steps": 2}),
    ("certainty-equivalence", {"planning_steps": 2}),
    costly("replay-q", {}),
    costly("dqn", {"learning_starts": 50, "train_freq": 10}),
    costly("bc", {"expert": lambda cell: 1, "updates": 20}),
    costly("dagger", {"expert": lambda cell: 1, "updates": 20, "steps_per_round": 100}),
]


@pytest.mark.parametrize(("name", "settings"), AGENTS)
def test_a_broken_run_goes_on_to_its_budget_and_beyond(tmp_path, name, settings):
    with pytest.raises(RuntimeError) as stop:
        gf.train(corridor(breaks_at=250), name, steps=400, out=tmp_path, tuned=False, **settings)
    before = list(stop.value.agent.episode_returns)
    code = {key: value for key, value in settings.items() if callable(value)}

    agent = gf.train(env := corridor(), resume=tmp_path, **code)
    # A clone has the label of the step that broke.
    assert (agent.num_timesteps, env.unwrapped.steps) == (400, 150 - ("expert" in settings))
    assert list(agent.episode_returns)[: len(before)] == before != list(agent.episode_returns)

    longer = gf.train(env := corridor(), resume=tmp_path, steps=100, **code)
    assert env.unwrapped.steps == 100
    assert runs.saved_recipe(tmp_path).steps == 500
    assert gf.load(tmp_path).num_timesteps == agent.num_timesteps + 100
    assert name == "certainty-equivalence" or (learnt(longer) != learnt(agent)).any()
    kept = {
        "replay-q": lambda: (longer.experience.store.slots["reward"] == -1).sum(),
        "dqn": lambda: longer.replay_buffer.size(),
        "bc": lambda: longer.n_labels,
        "dagger": lambda: longer.n_labels,
    }
    assert name not in kept or kept[name]() == longer.num_timesteps


@pytest.mark.parametrize(("name", "settings"), AGENTS)
def test_checkpoints_come_in_mid_run_and_change_nothing(tmp_path, monkeypatch, name, settings):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0.005)
    found = []

    def slow_in_the_end(steps):
        time.sleep(0.02 * (steps < 10))
        if steps == 9:
            found.append(gf.load(tmp_path).num_timesteps)

    given = {"steps": 300, "tuned": False, **settings}
    watched = gf.train(corridor(at_step=slow_in_the_end), name, out=tmp_path, **given)
    alone = gf.train(corridor(), name, **given)
    assert 5 <= found[0] <= 10
    np.testing.assert_array_equal(learnt(watched), learnt(alone))
    np.testing.assert_array_equal(watched.episode_returns, alone.episode_returns)


@pytest.mark.compiled
def test_a_compiled_run_is_saved_on_the_way(tmp_path, monkeypatch, often):
    saved, save = [], QLearning.save
    monkeypatch.setattr(QLearning, "save", lambda a, p: (saved.append(a.num_timesteps), save(a, p)))
    agent = gf.train("FrozenLake-v1", "q-learning", steps=100_000, out=tmp_path)
    assert agent.compiled
    assert set(saved) > {0, 100_000}
    alone = gf.train("FrozenLake-v1", "q-learning", steps=100_000)
    np.testing.assert_array_equal(agent.weights, alone.weights)


def test_a_stop_between_any_two_writes_leaves_a_run_that_goes_on(tmp_path, monkeypatch, often):
    run, copies, rename = tmp_path / "run", [], Path.replace
    gf.train(corridor(), "sarsa", steps=20, tuned=False, out=run)

    def copying(path, target):
        copies.append(shutil.copytree(run, tmp_path / str(len(copies))))
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copying)
        gf.train(corridor(), "q-learning", steps=5, tuned=False, out=run, overwrite=True)
    # The run that is overwritten goes just before the new one's first files come.
    whole = [copy for copy in copies if runs.holds_run(copy)]
    assert len(whole) == len(copies) - 2 > 4
    ends = {
        (a.agent_name, a.num_timesteps) for a in (gf.train(corridor(), resume=c) for c in whole)
    }
    assert ends == {("sarsa", 20), ("q-learning", 5)}
    assert not [draft for copy in whole for draft in copy.glob(".*")]


KILLED = """
import time, gym_features as gf, test_resuming
from gym_features.experiments import training
training.CHECKPOINT_SECONDS = 0.05
env = test_resuming.corridor(at_step=lambda steps: time.sleep(0.01 if steps < 200 else 60))
gf.train(env, "q-learning", steps=400, tuned=False, learning_rate=1, out="run")
"""


@pytest.mark.slow
def test_a_killed_process_leaves_a_run_that_goes_on(tmp_path):
    run, paths = tmp_path / "run", [str(Path(__file__).parent), *sys.path]
    variables = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": os.pathsep.join(paths)}
    with subprocess.Popen([sys.executable, "-c", KILLED], cwd=tmp_path, env=variables) as process:
        try:
            while not (runs.holds_run(run) and gf.load(run).num_timesteps > 20):
                assert process.poll() is None
                time.sleep(0.1)
            with pytest.raises(FileExistsError, match="Another run"):
                gf.train(corridor(), resume=run)
        finally:
            process.kill()
    done = gf.load(run).num_timesteps
    agent = gf.train(env := corridor(), resume=run)
    assert (agent.num_timesteps, env.unwrapped.steps) == (400, 400 - done)
    assert agent.predict(np.arange(5), deterministic=True)[0].all()


def test_decays_are_stretched_as_if_the_run_had_been_planned_longer(tmp_path):
    decays = {"learning_rate": 0.4, "final_learning_rate": 0, "epsilon": 0.5}
    decays["exploration"] = {"end": 0, "fraction": 0.5}
    first = gf.train(corridor(), "sarsa", steps=100, tuned=False, out=tmp_path, **decays)
    assert first.current_learning_rate == 0
    agent = gf.train(corridor(), resume=tmp_path, steps=300, **decays)
    assert (agent.learning_rate, agent.learning_rate_steps) == (0.4, 400)
    assert agent.exploration == EpsilonGreedy(0.5, end=0, steps=200)


def test_a_rate_that_ran_out_early_is_revived_and_a_new_one_is_obeyed(tmp_path):
    rate = {"learning_rate": 0.4, "final_learning_rate": 0, "learning_rate_steps": 10}
    gf.train(corridor(), "sarsa", steps=50, tuned=False, out=tmp_path, **rate)
    assert gf.train(corridor(), resume=tmp_path, steps=50).learning_rate_steps == 100
    agent = gf.train(corridor(), resume=tmp_path, steps=10, learning_rate=0.05, epsilon=0.3)
    assert (agent.current_learning_rate, agent.exploration) == (0.05, EpsilonGreedy(0.3))
    assert "final_learning_rate" not in runs.saved_recipe(tmp_path).agent_settings


def test_a_budget_in_episodes_is_resumed_in_episodes(tmp_path):
    with pytest.raises(RuntimeError):
        gf.train(corridor(breaks_at=40), "sarsa", episodes=9, tuned=False, out=tmp_path)
    assert gf.train(corridor(), resume=tmp_path).num_episodes == 9
    assert gf.train(corridor(), resume=tmp_path, episodes=2).num_episodes == 11


def test_a_run_of_format_1_goes_on_into_another_folder(tmp_path):
    old = gf.load(FIXTURES / "run-1")
    agent = gf.train(resume=FIXTURES / "run-1", steps=300, out=tmp_path)
    assert (agent.num_timesteps, agent.env.unwrapped.spec.kwargs["is_slippery"]) == (3300, False)
    assert (agent.weights != old.weights).any()
    np.testing.assert_array_equal(agent.episode_returns[: old.num_episodes], old.episode_returns)


@pytest.mark.slow
@pytest.mark.compiled
def test_a_dqn_run_of_format_1_goes_on_without_its_buffer(tmp_path):
    run = json.loads((FIXTURES / "run-1" / "run.json").read_text())
    old = gf.load(shutil.copy(FIXTURES / "dqn-1.zip", tmp_path / "agent.zip"))
    run["recipe"] |= {"env": "MountainCar-v0", "agent": "dqn", "coder": "tiles"}
    run["recipe"] |= {"steps": old.num_timesteps, "env_arguments": {}, "agent_settings": {}}
    (tmp_path / "run.json").write_text(json.dumps(run))
    agent, seen = gf.train(resume=tmp_path, steps=640), old.coder.encode([-0.5, 0.0])
    assert agent.num_timesteps == old.num_timesteps + 640
    assert (agent.q_values(seen) != old.q_values(seen)).all()


@pytest.mark.slow
@pytest.mark.compiled
def test_dqn_obeys_or_refuses_a_changed_setting(tmp_path):
    first = gf.train(corridor(), "dqn", steps=96, buffer_size=50, tuned=False, out=tmp_path)
    newest = np.roll(first.replay_buffer.observations.ravel(), -first.replay_buffer.pos)
    for size in 80, 20:
        buffer = gf.train(corridor(), resume=tmp_path, buffer_size=size).replay_buffer
        assert buffer.buffer_size == size
        assert buffer.observations[: buffer.size()].ravel().tolist() == newest[-size:].tolist()
    steady = gf.train(corridor(), resume=tmp_path, learning_rate=0.1)
    assert "final_learning_rate" in first.found_defaults.keys() - steady.found_defaults.keys()
    with pytest.raises(ValueError, match="only in a new model"):
        gf.train(corridor(), resume=tmp_path, policy="MlpPolicy")


def test_a_maze_changes_on_time_across_a_resume(tmp_path):
    given = {"env_arguments": {"change_step": 50}, "tuned": False, "out": tmp_path}
    gf.train("BlockingMaze-v0", "q-learning", steps=30, **given)
    assert not gf.train(resume=tmp_path, steps=19).env.unwrapped.changed
    assert gf.train(resume=tmp_path, steps=1).env.unwrapped.changed


def test_an_endless_task_keeps_its_restarts(tmp_path):
    endless = {"policy": [1.0, 0.0], "tuned": False}
    gf.train(Corridor(), "linear-td", steps=510, out=tmp_path, **endless)
    assert gf.train(Corridor(), resume=tmp_path, steps=210).episode_lengths.tolist() == [501, 200]
    assert gf.plot_learning(gf.load(tmp_path)).axes[0].lines[0].get_ydata().tolist() == [-1, -1]


def test_a_run_that_diverges_or_fails_at_once_leaves_the_earlier_one(tmp_path):
    gf.train(corridor(), "sarsa", steps=20, tuned=False, out=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(gf.Diverged):
        gf.train(corridor(), resume=tmp_path, steps=500, learning_rate=99)
    with pytest.raises(RuntimeError):
        gf.train(corridor(breaks_at=0), "sarsa", tuned=False, out=tmp_path, overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_full_disk_at_a_checkpoint_does_not_end_the_run(tmp_path, often):
    class Cramped(QLearning):
        def save(self, path):
            if 0 < self.num_timesteps < 20:
                raise OSError("No space left on device")
            super().save(path)

    with pytest.warns(UserWarning, match="No space left"):
        gf.train(corridor(), Cramped, steps=20, tuned=False, out=tmp_path)
    assert type(agent := gf.train(corridor(), resume=tmp_path, steps=5)) is Cramped
    assert agent.num_timesteps == 25


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"env": "Taxi-v4"}, "environment is FrozenLake-v1"),
        ({"agent": "sarsa"}, "agent is q-learning"),
        ({"coder": "tiles"}, "coder is none"),
        ({"seed": 3}, "seed is 0"),
        ({"history": 2}, "only in a new run"),
        ({"gama": 0.9}, "Did you mean gamma"),
        ({"resume": FIXTURES / "tiles-1.npz"}, "not a run"),
    ],
)
def test_what_cannot_change_is_refused(tmp_path, given, message):
    with pytest.raises(ValueError, match=message):
        gf.train(**{"resume": FIXTURES / "run-1", "out": tmp_path / "new", **given})
    assert not list(tmp_path.iterdir())


def test_a_run_brings_no_code_of_its_own(tmp_path):
    gf.train(corridor(), "sarsa", steps=5, tuned=False, out=tmp_path)
    with pytest.raises(ValueError, match="made in Python"):
        gf.train(resume=tmp_path)
    run = json.loads((tmp_path / "run.json").read_text())
    run["recipe"] |= {"env": "nowhere:Thing-v0", "agent": "nowhere:Agent", "coder": "nowhere:Coder"}
    (tmp_path / "run.json").write_text(json.dumps(run | {"env_is_object": False}))
    with pytest.raises(ValueError, match="train nowhere:Thing-v0 --resume"):
        gf.train(resume=tmp_path)
    assert gf.train(corridor(), resume=tmp_path, steps=1).num_timesteps == 6
