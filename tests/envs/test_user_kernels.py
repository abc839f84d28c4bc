"""Dynamics that are defined in a script or a notebook."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

HELPER = """
@gf.kernel
def pay(steps):
    return steps * RATE
"""
CLASSES = """
@gf.compiled
class Wage(NamedTuple):
    def reset(self, state, rng):
        return 0

    def step(self, state, action, rng):
        state.steps += 1
        return 0, pay(state.steps) + config.BONUS[0], False

def first_reward():
    env = gf.CompiledEnv(Wage(), {"steps": int}, Discrete(1), Discrete(1))
    env.reset(seed=0)
    return env.step(0)[1]
"""
START = """
from types import ModuleType
from typing import NamedTuple
import numpy as np
from gymnasium.spaces import Discrete
import gym_features as gf
RATE, config = 1.0, ModuleType("config")
config.BONUS = np.array([10.0])
"""


def test_an_edit_is_either_run_or_refused():
    notebook = {"__name__": "notebook"}

    def reward_after(cell):
        exec(cell, notebook)
        return notebook["first_reward"]()

    assert reward_after(START + HELPER + CLASSES) == 11
    assert reward_after("steps, RATE = 7, 1\n" + HELPER) == 11  # `step` does the same
    for edit, undo, message in [
        ("config.BONUS[0] = 20", "config.BONUS[0] = 10", "config.BONUS has changed since Wage"),
        (HELPER.replace("*", "+"), HELPER, "pay has changed since Wage"),
        # As IPython's autoreload does it.
        (
            "old, Wage.reset.__code__ = Wage.reset.__code__, (lambda a, b, c: 1).__code__",
            "Wage.reset.__code__ = old",
            "reset has changed since Wage",
        ),
    ]:
        with pytest.raises(RuntimeError, match=message):
            reward_after(edit)
        assert reward_after(undo) == 11
    with pytest.raises(RuntimeError, match="RATE has changed since pay"):
        reward_after("RATE = 2.0" + CLASSES)
    assert reward_after(HELPER + CLASSES) == 12


SCRIPT = """
import joblib

if __name__ == "__main__":
    experiment = {"envs": ["Gambler-v0"], "seeds": 2, "steps": 50, "agents": ["q-learning"]}
    print(*(run["status"] for run in gf.compare(experiment, "out", workers=2).runs()))
    print(joblib.Parallel(2)([joblib.delayed(first_reward)()]))
"""


@pytest.mark.slow
def test_workers_can_run_what_a_script_defines(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "own-environment.md").read_text("utf-8")
    gambler = re.search(r"```python(.*?)\nenv = ", page, re.DOTALL)[1]
    (tmp_path / "script.py").write_text(gambler + START + HELPER + CLASSES + SCRIPT)
    command = [sys.executable, "script.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.splitlines()[-2:] == ["ok ok", "[11.0]"], result.stderr
