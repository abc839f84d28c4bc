"""Real processes: the command line, local workers, and a Dask cluster on the loopback address."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import dask
import gymnasium as gym
import pandas as pd
import psutil
import pytest
from distributed import Client
from typer.testing import CliRunner

import gym_features as gf
from gym_features.cli import app
from gym_features.experiments.runner import run_on_cluster, run_on_cores

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends signals to process groups")

EXPERIMENT = """
envs = ["compare_toys:Echo-v0"]
seeds = 10
steps = 100
episodes = 2
[agents.mine]
agent = "compare_toys:Climber"
luck = 1
skill = [1, 2]
pause = {pause}
log = "{log}"
"""
COMPARE = ("gym_features", "compare", "experiment.toml", "--out", "out")


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits ignoring it


@pytest.fixture
def start():
    """Start `python -m ...` in a process group of its own, which is ended with the test."""
    started = []

    def run(*arguments, **options):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command = [sys.executable, "-m", *arguments]
        output |= {"start_new_session": True, "preexec_fn": heed_ctrl_c}
        started.append(subprocess.Popen(command, **output | options))
        return started[-1]

    yield run
    for process in started:
        with contextlib.suppress(ProcessLookupError), process:
            os.killpg(process.pid, signal.SIGKILL)


def write_experiment(pause):
    Path("experiment.toml").write_text(EXPERIMENT.format(pause=pause, log=Path("log").resolve()))


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def stored_count():
    return sum(len(file.read_text().splitlines()) for file in Path("out").glob("store/*/*.jsonl"))


def outcomes(folder):
    return pd.read_csv(Path(folder, "runs.csv"))[["phase", "seed", "skill", "final_return"]]


def assert_same_as_one_worker():
    write_experiment(pause=0)
    gf.compare("experiment.toml", "alone", workers=1)
    pd.testing.assert_frame_equal(outcomes("out"), outcomes("alone"), check_exact=True)


@pytest.mark.slow
def test_after_ctrl_c_and_a_kill_the_same_command_does_only_what_is_missing(start):
    write_experiment(pause=0.1)
    interrupted = start(*COMPARE, "--workers", "2")
    wait_for(lambda: stored_count() >= 2)
    os.killpg(interrupted.pid, signal.SIGINT)
    output, _ = interrupted.communicate()
    assert (interrupted.returncode, "Traceback" in output) == (130, False), output
    assert "the same command does the rest" in output

    before, killed = stored_count(), start(*COMPARE, "--workers", "2")
    wait_for(lambda: stored_count() > before)
    workers = [process.pid for process in psutil.Process(killed.pid).children()]
    killed.kill()
    assert len(workers) >= 2
    wait_for(lambda: all(map(has_ended, workers)))

    kept = stored_count()
    result = CliRunner().invoke(app, [*COMPARE[1:], "--workers", "1"])
    assert f"Made {30 - kept} of the experiment's 30 runs" in result.output
    assert 0 < kept < stored_count() == 30
    assert_same_as_one_worker()


def test_workers_leave_ctrl_c_to_the_command():
    ((_, handler),) = run_on_cores(signal.getsignal, [signal.SIGINT], workers=2)
    assert handler == signal.SIG_IGN


@pytest.mark.slow
def test_a_run_that_kills_its_worker_is_recorded_and_the_rest_go_on(climb):
    result = climb([1, 2, 3], options={"workers": 2}, a={"trouble": "die", "every": 2}, b={})
    assert result["echo", "a"].statuses == {"ok": 2, "failed": 1}
    assert result["echo", "b"].statuses == {"ok": 3}
    assert [(row["seed"], "died" in row["error"]) for row in result.runs() if row["error"]] == [
        (2, True)
    ]


def test_real_agents_give_the_same_on_any_number_of_workers(monkeypatch):
    # Workers have not seen this registration.
    spec = gym.spec("MountainCar-v0")
    longer = gym.envs.registration.EnvSpec("LongCar-v0", spec.entry_point, max_episode_steps=400)
    monkeypatch.setitem(gym.registry, "LongCar-v0", longer)
    bounds = {"low": [[-1.2, -0.07]], "high": [[0.6, 0.07]]}
    agents = {"sarsa": {"learning_rate": 0.7, "initial_value": 0, **bounds}}
    experiment = {"envs": ["LongCar-v0"], "agents": agents, "seeds": 6, "steps": 20_000}
    one, two = (gf.compare(experiment, f"out{n}", workers=n)["LongCar-v0", "sarsa"] for n in (1, 2))
    assert one.returns == two.returns
    assert len(set(one.returns.values())) > 3


def test_the_commands_own_workers_give_the_same_as_one(start):
    text = 'envs = ["MountainCar-v0"]\nseeds = 6\ntraining_episodes = 60\nmeasure = "online"\n'
    Path("experiment.toml").write_text(text + "tuned = false\nagents.sarsa.learning_rate = 0.7")
    alone = gf.compare("experiment.toml", "alone", workers=1)["MountainCar-v0", "sarsa"].returns
    output, _ = start(*COMPARE, "--workers", "2").communicate()
    assert gf.report("out")["MountainCar-v0", "sarsa"].returns == alone, output
    assert len(set(alone.values())) > 3


@pytest.mark.slow
def test_a_cluster_with_no_shared_folder_survives_the_loss_of_a_worker(start, lab):
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    homes = [lab / name for name in ("scheduler", "first", "second")]
    for home in homes:
        home.mkdir()
    quiet = {"stdout": subprocess.DEVNULL}
    contact = str(lab / "scheduler.json")
    arguments = (*local, "--port", "0", "--scheduler-file", contact)
    start("distributed.cli.dask_scheduler", *arguments, cwd=homes[0], **quiet)
    with Client(scheduler_file=contact, timeout=120) as client:
        address = client.scheduler.address
        arguments = (address, *local, "--no-nanny", "--nthreads", "1", "--local-directory", ".")
        workers = [
            start("distributed.cli.dask_worker", *arguments, cwd=home, **quiet)
            for home in homes[1:]
        ]
        client.wait_for_workers(2, timeout=120)

    write_experiment(pause=0.1)
    command = start(*COMPARE, "--scheduler", address)

    def starts():
        """Each run's process, and the home of the copy of the user's module that it ran."""
        lines = [line.split(maxsplit=2) for line in Path("log").read_text().splitlines()]
        return [
            (int(pid), Path(file).resolve().relative_to(lab).parts[0]) for _, pid, file in lines
        ]

    wait_for(lambda: stored_count() and starts()[-1][1] == "first")
    workers[0].kill()
    output, _ = command.communicate()
    assert command.returncode == 0, output
    assert {home for _, home in starts()} == {"first", "second"}
    assert stored_count() == 30
    assert not list(homes[2].rglob("*.jsonl"))
    assert_same_as_one_worker()

    write_experiment(pause=1000)
    Path("log").write_text("")
    command = start(*COMPARE, "--scheduler", address)
    wait_for(starts)
    command.terminate()
    wait_for(lambda: has_ended(starts()[-1][0]))


def test_on_a_cluster_only_the_run_that_kills_its_worker_is_blamed():
    def job(seed):
        return os._exit(1) if seed == 42 else seed

    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with Client(processes=False, **options) as client:
        assert dict(run_on_cluster(job, [42, 43], client, "crew")) == {42: None, 43: 43}


def test_a_scheduler_that_does_not_answer_is_named(climb):
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ConnectionError, match="No Dask scheduler answers"):
            climb(options={"workers": None, "scheduler": address}, a={})


@pytest.mark.parametrize("address", ["", "127.0.0.1", "htp://127.0.0.1:8786"])
def test_a_mistyped_address_is_refused(climb, address):
    with pytest.raises(ValueError, match="tcp://"):
        climb(options={"workers": None, "scheduler": address}, a={})


def test_report_rebuilds_the_files_and_overrides_apply():
    write_experiment(pause=0)
    options = ["--workers", "1", "--seeds", "2", "--steps", "2e2"]
    first = CliRunner().invoke(app, ["compare", "experiment.toml", *options])
    assert "200 steps, 2 seeds" in first.output
    files = [Path("results/experiment", name) for name in ("runs.csv", "curves.csv", "report.html")]
    written = [file.read_bytes() for file in files]
    for file in files:
        file.unlink()
    second = CliRunner().invoke(app, ["report", "results/experiment"])
    assert first.stdout.endswith(second.stdout)
    assert [file.read_bytes() for file in files] == written


def test_the_command_line_loads_none_of_this_until_it_is_asked_for():
    script = "import sys, gym_features.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"joblib", "matplotlib", "torch", "distributed", "scipy.stats"} & set(loaded)
