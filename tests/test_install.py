"""Start-up, and the cache of compiled kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gym_features

ENCODE = "from gym_features.coders import AggregationCoder as A; print(A(0, 4, {}).encode({}))"


@pytest.fixture
def start(tmp_path):
    """Starts a program on a copy of the package that has compiled nothing yet."""
    source = Path(gym_features.__file__).parent
    shutil.copytree(source, tmp_path / source.name, ignore=shutil.ignore_patterns("__pycache__"))

    def start(program, **variables):
        environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | variables
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, "-c", program], cwd=tmp_path, env=environment, **pipes
        )

    return start


def test_import_is_light():
    heavy = {"torch", "matplotlib", "pygame", "stable_baselines3", "scipy.sparse", "scipy.special"}
    program = f"import sys, gym_features.agents; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_without_torch_the_install_line_is_given():
    program = "import sys; sys.modules['torch'] = None; from gym_features.agents import DQN"
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert 'pip install "gym-features[sb3]"' in errors


@pytest.mark.slow
def test_kernels_are_cached_but_never_stale_or_damaged(start, tmp_path):
    program = ENCODE.format(4, 1.5)
    output, errors = start(program).communicate()
    assert (output, "compiling" in errors) == ("1\n", True)
    assert start(program).communicate() == ("1\n", "")
    (file,) = tmp_path.rglob("*.kernel")
    whole = file.read_bytes()
    for damaged in (b"", whole[:2000] + bytes(500) + whole[2500:]):
        file.write_bytes(damaged)
        assert start(program).communicate()[0] == "1\n"
    assert start(program).communicate() == ("1\n", "")
    callee = tmp_path / "gym_features/coders/scaling.py"
    callee.write_text(callee.read_text().replace("np.float64(point[index])", "point[index] + 2.0"))
    assert start(program).communicate()[0] == "3\n"


@pytest.mark.slow
def test_processes_that_start_at_once_share_a_cold_cache(start):
    points = ["1.5", "__import__('numpy').float32(2.5)", "1.5"]
    for _ in ("cold", "warm"):
        processes = [start(ENCODE.format(4, point)) for point in points]
        assert [process.communicate()[0] for process in processes] == ["1\n", "2\n", "1\n"]


@pytest.mark.slow
def test_an_install_that_cannot_be_written_to_works(start, tmp_path):
    # Permissions do not bind root, but nobody can make a folder where a file is.
    for folder in [path.parent for path in tmp_path.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    nowhere = str(tmp_path / "gym_features/__pycache__")
    assert (
        start(ENCODE.format(4, 1.5), HOME=nowhere, XDG_CACHE_HOME=nowhere).communicate()[0] == "1\n"
    )


@pytest.mark.slow
def test_users_code_is_cached_by_what_it_reaches(start):
    program = "from gym_features.jit import bind; K = {}; print(bind(lambda x: x * K, 3)())"
    full_disk = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (100, 100)); "
    programs = [full_disk + program.format(2), *map(program.format, (2, 2, 5))]
    # On a full disk, Python itself would leave cut-off bytecode behind.
    results = [start(each, PYTHONDONTWRITEBYTECODE="1").communicate() for each in programs]
    assert [int(output) for output, _ in results] == [6, 6, 6, 15]
    assert ["compiling" in errors for _, errors in results] == [True, True, False, True]


OWN = """
from typing import NamedTuple
import gymnasium as gym, gym_features as gf, prizes

@gf.compiled
class Till(NamedTuple):
    def reset(self, state, rng):
        return 0
    def step(self, state, action, rng):
        return 0, prizes.pay(), True

@gf.rules.control()
def Sums(agent, t):
    agent.q.add(t.features, t.action, prizes.SHARE * t.reward)

one = gym.spaces.Discrete(1)
env = gf.CompiledEnv(Till(), state={"spare": int}, observation_space=one, action_space=one)
agent = Sums(env).learn(3)
print(agent.compiled, agent.weights.item())
"""


@pytest.mark.slow
def test_an_own_rule_and_environment_are_cached_until_what_they_import_is_edited(start, tmp_path):
    def run(pay, share):
        (tmp_path / "prizes.py").write_text(f"SHARE = {share}\ndef pay(): return {pay}")
        output, errors = start(OWN, PYTHONDONTWRITEBYTECODE="1").communicate()
        return output.strip(), "compiling" in errors

    assert run(1.0, 2) == ("True 6.0", True)
    assert run(1.0, 2) == ("True 6.0", False)
    assert run(5.0, 2) == ("True 30.0", True)
    assert run(5.0, 3) == ("True 45.0", True)


PLAIN = """
import gymnasium as gym, numpy as np, gym_features as gf
from gym_features import coders

points = np.random.default_rng(0).random((5, 2), np.float32)
for coder in [
    coders.TileCoder([0, 0], 1, hash_size=64),
    coders.CoarseCoder([0, 0], 1, 30),
    coders.FourierCoder([0, 0], 1),
    coders.PolynomialCoder([0, 0], 1),
    coders.RadialCoder([0, 0], 1, 3),
    coders.AggregationCoder([0, 0], 1),
    gf.rules.coder("cells", n_features=9)(lambda x: (x[1] * 9 // 1, 4)).coder_class(
        space=gym.spaces.Box(0, 1, (2,))
    ),
]:
    print(coder.features(points).tolist())
print(coders.CoarseCoder([0] * 6, 1, 70).encode([0.3] * 6))
env = gym.make("gym_features/Pond-v0")
print(env.reset(seed=0)[0].tolist(), [env.step(1)[:3] for _ in range(5)])
"""


@pytest.mark.slow
def test_without_the_compiler_the_numbers_are_the_same():
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", PLAIN]
    outputs = [
        subprocess.check_output(command, env=os.environ | {"NUMBA_DISABLE_JIT": flag}, text=True)
        for flag in "10"
    ]
    assert outputs[0] == outputs[1]
