"""Users' compiled code, as it is written in a script or a notebook."""

import re
import subprocess
import sys
import tracemalloc
from pathlib import Path
from typing import NamedTuple

import cloudpickle
import numba
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import gym_features as gf
from gym_features.jit import bind

HELPER = """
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

def first_env():
    env = gf.CompiledEnv(Wage(), {"steps": int}, Discrete(1), Discrete(1))
    env.reset(seed=0)
    return env

def first_reward():
    return first_env().step(0)[1]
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


def test_an_edit_takes_effect_at_the_next_step():
    notebook = {"__name__": "notebook"}
    exec(START + HELPER + CLASSES + "env = first_env()", notebook)
    for cell, reward in [
        ("", 11),
        ("RATE = 2.0", 12),
        ("config.BONUS[0] = 20", 22),
        (HELPER.replace("*", "+"), 23),
        # As IPython's autoreload does it.
        ("pay.__code__ = (lambda steps: -RATE).__code__", 18),
        ("config.BONUS = np.zeros(100_000)", -2),
        ("config.BONUS[0] = 5", 3),
        (START + HELPER, 11),
    ]:
        exec(cell + "\nenv.state.steps = 0", notebook)
        assert notebook["env"].step(0)[1] == reward, cell


def call(function, x):
    return function(x)


def test_closures_recursion_and_jitted_helpers_follow_edits():
    scale = 1

    def factorial(n):
        return 1 if n < 2 else n * factorial(n - 1)

    @numba.njit
    def scaled(x, shift=100):
        return x * scale + shift

    bound = bind(call, lambda n: scaled(factorial(n)), like=(0,))
    assert bound(4) == 124
    scale = 2
    assert bound(4) == cloudpickle.loads(cloudpickle.dumps(bound))(4) == 148


@pytest.mark.slow  # only these run without Numba's own checks of every index
def test_indices_are_checked_unless_the_class_opts_out():
    def make(**options):
        @gf.compiled(**options)
        class Lookup(NamedTuple):
            table: np.ndarray

            def at(self, index):
                return element(self.table, index)

        return bind(look_up, Lookup(np.arange(4)[:2]), like=(0,))

    with pytest.raises(IndexError, match="to see the line"):
        make()(2)
    assert make(boundscheck=False)(2) == 2


def element(array, index):
    return array[index]


def look_up(struct, index):
    return struct.at(index)


def doubled(values):
    return values * 2


class Allocates(NamedTuple):
    def reset(self, state, rng):
        return 1, 0.5

    def step(self, state, action, rng):
        return doubled(np.array([[1.0, action]])), 0.0, False


def started(dynamics):
    env = gf.CompiledEnv(dynamics, {"x": float}, Box(0, 9, (1, 2)), Discrete(4))
    return env, env.reset(seed=0)[0]


def test_arrays_may_be_made_and_are_freed():
    env, first = started(Allocates())
    assert (first.tolist(), env.step(3)[0].tolist()) == ([[1, 0.5]], [[2, 6]])
    tracemalloc.start()
    for _ in range(2000):
        env.step(3)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 2000 * 8


def labelled(x):
    return x + "a"


class AddsText(Allocates):
    def step(self, state, action, rng):
        return labelled(action), 0.0, False


class ForgetsTheEnd(Allocates):
    def step(self, state, action, rng):
        return (0, 0), 0.0


@pytest.mark.parametrize(
    ("dynamics", "line", "cause"),
    [
        (AddsText(), 'return x + "a"', r"add\(int64"),
        (ForgetsTheEnd(), "def step(self, state, action, rng):", "expected 3, got 2"),
    ],
)
def test_a_failure_to_compile_is_short_and_names_the_line(dynamics, line, cause):
    with pytest.raises(TypeError, match=cause) as caught:
        started(dynamics)
    _, place, source, *rest = str(caught.value).splitlines()
    assert __file__ in place and source.strip() == line and len(rest) == 2
    assert (
        Path(__file__).read_text("utf-8").splitlines()[int(place.split()[-1]) - 1].strip() == line
    )


def test_a_field_that_cannot_be_compiled_is_named():
    class Holds(NamedTuple):
        prices: dict

    with pytest.raises(TypeError, match=r"Holds\.prices is \{\}"):
        bind(look_up, Holds({}), 0)


SCRIPT = """
import joblib

if __name__ == "__main__":
    experiment = {"envs": ["Gambler-v0"], "seeds": 1, "steps": 50, "agents": ["q-learning"]}
    experiment |= {"measure": "online", "tuned": False}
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
    assert result.stdout.splitlines()[-2:] == ["ok", "[11.0]"], result.stderr


def test_setting_a_constant_is_explained():
    class Settings(NamedTuple):
        rate: float

    def halve(settings):
        settings.rate *= 0.5

    with pytest.raises(TypeError, match="rate cannot be set in compiled code"):
        bind(halve, Settings(1.0))
