"""A stored run stands in only for the same run."""

import importlib
import sqlite3
import subprocess
import sys
import types
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest
from gymnasium.envs.registration import EnvSpec, WrapperSpec

import gym_features as gf

PAYING = """
import gymnasium as gym
class Grid(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)
    def __init__(self, **arguments):
        self.arguments = arguments
    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {{}}
    def step(self, action):
        {}
        return 0, float(pay), True, False, {{}}
"""
EXPERIMENT = {"envs": ["Own-v0"], "agents": ["random"], "seeds": 1, "steps": 1, "episodes": 1}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    importlib.invalidate_caches()


@pytest.fixture
def pay(monkeypatch):
    """What a run earns and how many were made, as if in a new process unless `restart` is off."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in [name for name in sys.modules if name.startswith("own")]:
            del sys.modules[name]

    def run(entry_point="own.envs:Grid", restart=True, workers=1, **registration):
        if restart:
            forget()
        monkeypatch.setitem(gym.registry, "Own-v0", EnvSpec("Own-v0", entry_point, **registration))
        result = gf.compare(EXPERIMENT, "out", workers=workers)
        assert gf.report("out").runs() == result.runs()
        return result["Own-v0", "random"].returns[0], result.executed

    yield run
    forget()


@pytest.mark.parametrize(
    ("step", "file", "text"),
    [
        ("pay = 3", "own/envs/grid.py", PAYING.format("pay = 3")),
        ("pay = rules.pay()", "own/rules.py", "def pay(): return 3"),
        ("from ..rules import pay", "own/rules.py", "pay = 3"),
        ("from own_late import pay", "own_late.py", "pay = 3"),
        ("pay = __import__('own_' + 'late').pay", "own_late.py", "pay = 3"),
        ("pay = rules.PAY", "pay.txt", "3"),
        ("with open('data/' + 'level.txt') as file: pay = file.read()", "data/level.txt", "3"),
    ],
    ids=["re-exported", "helper", "relative", "late", "by name", "read on import", "read in a run"],
)
def test_any_file_that_a_run_depends_on_is_a_setting(pay, step, file, text):
    write(
        {
            "own/__init__.py": "",
            "own/envs/__init__.py": "from own.envs.grid import Grid",
            "own/envs/grid.py": "from own import rules" + PAYING.format(step),
            "own/rules.py": "import pathlib\nPAY = pathlib.Path('pay.txt').read_text()",
            "pay.txt": "0",
        }
    )
    write({file: text})
    assert [pay(), pay()] == [(3, 1), (3, 0)]
    write({file: text.replace("3", "9"), "own/unrelated.py": ""})
    assert pay() == (9, 1)
    write({file: text})
    assert pay() == (3, 0)


@pytest.mark.parametrize("listing", ["glob.glob('data/*.txt')", "os.listdir(b'data')"])
def test_a_folders_names_are_a_setting(pay, listing):
    write({"own.py": "import glob, os" + PAYING.format(f"pay = len({listing})"), "data/a.txt": ""})
    assert [pay("own:Grid"), pay("own:Grid")] == [(1, 1), (1, 0)]
    write({"data/b.txt": ""})
    assert pay("own:Grid") == (2, 1)


@pytest.mark.parametrize("name", ["'data.db'", "'file:data.db?mode=ro', uri=True"])
def test_a_database_is_a_setting(pay, name):
    query = "pay, = base.execute('pragma user_version').fetchone(); base.close()"
    write({"own.py": "import sqlite3" + PAYING.format(f"base = sqlite3.connect({name}); {query}")})
    for number in (3, 9):
        with closing(sqlite3.connect("data.db")) as base:
            base.execute(f"pragma user_version = {number}")
        assert [pay("own:Grid"), pay("own:Grid")] == [(number, 1), (number, 0)]


def test_a_notebooks_class_and_what_it_refers_to_are_settings(pay, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", notebook := types.ModuleType("__main__"))

    def after(cell):
        exec(cell, vars(notebook))
        return pay("__main__:Grid")

    grid = PAYING.format("pay = bonus() + GOAL")
    assert after(grid + "GOAL = 1\ndef bonus(): return 0") == (1, 1)
    assert after("\n\nunrelated = 5" + grid) == (1, 0)
    assert after("GOAL = 2") == (2, 1)
    assert after("def bonus(): return 10") == (12, 1)
    assert after(grid.replace("+", "*")) == (20, 1)
    monkeypatch.setenv("OWN_BONUS", "3")
    assert after("import os\ndef bonus(): return int(os.environ['OWN_BONUS'])") == (6, 1)
    monkeypatch.setenv("OWN_BONUS", "4")
    assert after("") == (8, 1)
    assert after("def bonus():\n    _ = 1\n    return _") == (2, 1)
    monkeypatch.setenv("_", "the shell's latest command")
    assert after("") == (2, 0)


def test_the_whole_registration_is_a_setting(pay):
    write({"own.py": PAYING.format("pay = self.arguments['prices'].price.sum()")})

    def prices(middle):  # which a printed DataFrame leaves out
        return {"prices": pd.DataFrame({"price": [0] * 500 + [middle] + [0] * 500})}

    assert [pay("own:Grid", kwargs=prices(n)) for n in (3, 3, 9)] == [(3, 1), (3, 0), (9, 1)]
    clip = WrapperSpec("ClipReward", "gymnasium.wrappers:ClipReward", {"max_reward": 5})
    assert pay("own:Grid", kwargs=prices(9), additional_wrappers=(clip,)) == (5, 1)


def test_what_cannot_be_recorded_is_run_again(pay):
    write(
        {
            "own.py": "import threading\nLOCK = threading.Lock()"
            + PAYING.format("with LOCK: pay = 1")
        }
    )
    with pytest.warns(UserWarning, match="holds a lock"):
        assert [pay("own:Grid"), pay("own:Grid")] == [(1, 1), (1, 1)]


def test_code_that_was_edited_after_its_import_is_refused(pay):
    write({"own.py": PAYING.format("pay = 1")})
    pay("own:Grid")
    write({"own.py": PAYING.format("pay = 2")})
    with pytest.raises(ValueError, match="changed since it was imported"):
        pay("own:Grid", restart=False)


def test_a_module_is_not_taken_for_its_namesake_beside_another_experiment():
    source = "import compare_toys\ndef make(env, seed): return compare_toys.Climber(0, 0, {})"
    text = 'envs = ["compare_toys:Echo-v0"]\nseeds = 1\nsteps = 100\n[agents."compare_twin:make"]'
    for folder, skill in (("first", 1), ("second", 2)):
        write({f"{folder}/compare_twin.py": source.format(skill), f"{folder}/e.toml": text})
    assert gf.compare("first/e.toml", "one", workers=1).runs()[0]["final_return"] == 1
    with pytest.raises(ValueError, match=r"imported from \S*first\S*, not from \S*second"):
        gf.compare("second/e.toml", "two", workers=1)


SCRIPT = """
import functools
import gymnasium as gym
import gym_features as gf
import own
from gym_features.agents import QLearning
from gym_features.experiments.comparison.reporting import page

page.write_page = lambda *_: None
own.PAY = 3

@functools.cache
def two():
    return 2

class Doubled(gym.RewardWrapper):
    factor = functools.cached_property(lambda self: two())

    def reward(self, reward):
        return self.factor * reward

class Mine(QLearning):
    KINDS = {"a", "set", "of", "words"}

doubling = gym.envs.registration.WrapperSpec("Doubled", "__main__:Doubled", {})
gym.register("Own-v0", "own:Grid", additional_wrappers=(doubling,))
experiment = {"envs": ["Own-v0"], "agents": [Mine], "seeds": 2, "steps": 5, "tuned": False}
result = gf.compare(experiment | {"measure": "online"}, "out", workers=2)
print(result["Own-v0", "Mine"].returns, result.executed)
"""


def test_workers_get_what_a_script_defines_and_sets_and_another_process_knows_it_again(
    monkeypatch,
):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    write({"own.py": "PAY = 0" + PAYING.format("pay = PAY"), "script.py": SCRIPT})
    printed = [subprocess.check_output([sys.executable, "script.py"], text=True) for _ in "12"]
    assert printed == ["{0: 6.0, 1: 6.0} 2\n", "{0: 6.0, 1: 6.0} 0\n"]
