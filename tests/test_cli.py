import importlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

import gym_features as gf
from gym_features.cli import main
from gym_features.cli.options import parse_assignments
from gym_features.experiments import runs

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, request):
    """Runs the command in this process, and gives its output, or the error that ended it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.formatwarning", None)
    if request.node.name != "test_the_main_job":  # drawing takes longer than these runs
        monkeypatch.setattr(runs, "save_pictures", lambda *_: [])

    def run(command, fails=False):
        monkeypatch.setattr(sys, "argv", ["gym-features", *command.split()])
        with pytest.raises(SystemExit) as ending:
            main()
        assert bool(ending.value.code) == fails, ending.value.code
        return str(ending.value.code) if fails else capsys.readouterr().out

    return run


def mean_return(output):
    return float(re.search(r"Mean return (\S+) \(95% interval", output)[1])


def test_the_main_job(run):
    output = run("train MountainCar-v0")
    assert "compiled path" in output
    assert mean_return(output) > -105
    assert "A random policy gets -200." in output
    assert re.search(r"tuned: +tilings=24", output)
    folder = Path("runs/MountainCar-v0-sarsa-seed0")
    for name in "curve", "values", "policy":
        assert Image.open(folder / f"{name}.png").format == "PNG"
    assert mean_return(run(f"evaluate {folder} --seed 10000")) == mean_return(output)
    run(f"record {folder}/agent.npz --max-steps 20")
    assert Image.open(folder / "agent.gif").n_frames > 10
    assert "--overwrite" in run(f"record {folder}", fails=True)


def test_flags_set_everything_and_match_the_python_call(run):
    run(
        "train MountainCar-v0 --agent SARSA --coder tiles --steps 2e3 --seed 4 --out here "
        "--set tiles=[3,5] --set learning-rate=0.3 --set epsilon=0.2 --set exploration.end=0"
    )
    settings = {"tiles": [3, 5], "learning_rate": 0.3, "exploration": {"epsilon": 0.2, "end": 0}}
    agent, saved = gf.train("MountainCar-v0", steps=2000, seed=4, **settings), gf.load("here")
    np.testing.assert_array_equal(saved.weights, agent.weights)
    assert (saved.coder.tiles, saved.exploration.steps) == ([3, 5], 2000)


def test_environment_arguments_are_kept_with_the_run(run):
    run("train FrozenLake-v1 --agent q-learning --steps 20000 --env-set is_slippery=no --out lake")
    assert mean_return(run("evaluate lake")) == 1
    with pytest.warns(UserWarning, match="latest versioned"):
        assert mean_return(run("evaluate lake --env FrozenLake")) == 1
    assert mean_return(run("evaluate lake --env-set is_slippery=on")) < 0.5


def test_an_earlier_run_is_never_overwritten_unasked(run):
    command = "train FrozenLake-v1 --agent q-learning --steps 100"
    run(command)
    run(command)
    first = Path("runs/FrozenLake-v1-q-learning-seed0")
    assert sorted(Path("runs").iterdir()) == [first, first.with_name(f"{first.name}-2")]
    assert "--overwrite" in run(f"{command} --seed 1 --out {first}", fails=True)
    assert gf.load(first).seed == 0
    run(f"{command} --seed 1 --out {first} --overwrite")
    assert gf.load(first).seed == 1


@pytest.mark.slow
def test_a_module_is_imported_only_when_the_user_names_it(run, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    trained = run("train greenhouse:Greenhouse-v0 --steps 10000 --episodes 10 --out house")
    idle = gf.evaluate(lambda _: 0, "Greenhouse-v0", episodes=10).mean
    assert mean_return(trained) > 0.6 * idle
    assert "--env greenhouse:Greenhouse-v0" in run("evaluate house", fails=True)
    again = run("evaluate house --episodes 10 --seed 10000 --env greenhouse:Greenhouse-v0")
    assert mean_return(again) == mean_return(trained)


def test_continuous_actions_are_discretized(run):
    assert "a menu of 3 actions" in run("train Pendulum-v1 --agent sarsa --steps 300 --out swing")
    assert json.loads(Path("swing/run.json").read_text())["recipe"]["action_levels"] == 3
    assert -2000 < mean_return(run("evaluate swing/agent.npz --episodes 2")) < 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train MountainCra-v0", "MountainCar"),
        ("train nowhere:Thing-v0", "nowhere"),
        ("train MountainCar-v0 --agent sarssa", "Did you mean 'sarsa'"),
        ("train MountainCar-v0 --coder none", "TileCoding"),
        ("train MountainCar-v0 --set gama=1", "Did you mean gamma="),
        ("train MountainCar-v0 --set gamma=high", "gamma must be"),
        ("train MountainCar-v0 --set gamma", "NAME=VALUE"),
        ("train MountainCar-v0 --set exploration=0.1", "EpsilonGreedy"),
        ("train MountainCar-v0 --set learning_rate=99", "diverged"),
        ("train MountainCar-v0 --steps 0", "steps"),
        ("train MountainCar-v0 --training-episodes 0", "episodes must be"),
        ("train MountainCar-v0 --set exploration=0.1 --set epsilon=0.1", "not both"),
        ("train MountainCar-v0 --env-set wind=3", "wind"),
        ("train FrozenLake-v1 --env-set map_name=9x9", "9x9"),
        ("train FrozenLake-v1 --env-set is_slippery=never", "is a flag"),
        ("train MountainCar-v0 --agent json:dumps", "gf.rules"),
        ("train MountainCar-v0 --history 0", "history"),
        ("train MountainCar-v0 --action-bounds 0 1", "for a Box"),
        ("train", "Name an environment"),
        ("train --resume missing", "no saved agent"),
        ("evaluate missing", "no saved agent"),
        (f"evaluate {__file__} --env Taxi-v4", "not an agent"),
        ("reproduce nothing", "Unknown reproduction"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing_behind(run, command, message):
    assert message in run(command, fails=True)
    assert not list(Path().glob("runs/*"))


def test_ctrl_c_keeps_what_was_learnt(tmp_path):
    gf.train("MountainCar-v0", "sarsa", steps=10)  # so that the command need not compile
    command = [sys.executable, "-m", "gym_features", "train", "MountainCar-v0", "--steps", "2e8"]
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A shell's background jobs inherit an ignored SIGINT.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    environment = {**os.environ, "FORCE_COLOR": "1", "TERM": "xterm"}
    with subprocess.Popen(command, **options, env=environment) as process:
        shown = b""
        while not re.search(rb"[1-9]%", shown):
            shown = shown[-200:] + os.read(process.stderr.fileno(), 200)
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=60)
    assert process.returncode == 130
    assert b"Traceback" not in errors
    steps = gf.load(next(tmp_path.glob("runs/*"))).num_timesteps
    assert f"Stopped after {steps:,} steps" in output.decode()
    assert steps > 0


OWN_MODULE = """
import gymnasium as gym
from gym_features.agents import QLearning

class Mine(QLearning):
    pass

class Endless(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(4)
    calls = 0

    def __init__(self, breaks_at=None):
        self.breaks_at = breaks_at

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        if Endless.calls == self.breaks_at:
            raise ValueError("the pump broke")
        Endless.calls += 1
        return 0, float(action % 2), False, False, {}

gym.register("Endless-v0", Endless)
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(OWN_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("own")
    del sys.modules["own"], gym.registry["Endless-v0"]


def test_an_endless_task_is_reported_per_step_and_every_step_is_accounted_for(run, own):
    command = "train own:Endless-v0 --agent own:Mine --no-tuned --steps 2000 --overwrite --out here"
    output = run(command)
    assert "Reward per step 1 (" in output
    assert 0.4 < float(re.search(r"A random policy gets (\S+)\.", output)[1]) < 0.6
    assert "took 1,200 more steps" in output
    assert own.Endless.calls == 3200
    assert "Reward per step" not in run(f"{command} --episodes 0")
    assert own.Endless.calls == 5200
    assert "Reward per step 1 (" in run("evaluate here --env own:Endless-v0 --import own")
    assert own.Endless.calls == 25_200


def test_an_error_in_the_environment_is_shown_and_the_agent_saved(run, own):
    command = "train own:Endless-v0 --agent own:Mine --no-tuned --env-set breaks_at=90 --out here"
    assert re.search(r"the pump broke\n  in .*own\.py, line \d+", run(command, fails=True))
    assert gf.load("here").num_timesteps == 90
    assert "train own:Endless-v0 --resume here" in run("train --resume here", fails=True)
    again = "train own:Endless-v0 --resume here --episodes 0 --env-set breaks_at=none"
    assert "for 10 more steps, from step 90" in run(f"{again} --steps 10 --tensorboard")
    assert (own.Endless.calls, len(list(Path("here/tensorboard").iterdir()))) == (100, 1)
    assert "add --steps" in run(again)


def test_assignments():
    parsed = parse_assignments(["a=1e-3", "b = [1, None]", "c=TRUE", "d=true_online", "e.f=8x8"])
    assert parsed == {"a": 0.001, "b": [1, None], "c": True, "d": "true_online", "e": {"f": "8x8"}}


def test_a_maze_that_changed_during_learning_is_evaluated_as_changed(run):
    run("train BlockingMaze-v0 --out here")
    assert mean_return(run("evaluate here --max-steps 16")) == 1
    assert mean_return(run("evaluate here --max-steps 15")) == 0
