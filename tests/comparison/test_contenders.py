import json
import re
import shlex
import time
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
import yaml
from numba.core import event
from typer.testing import CliRunner

import gym_features as gf
from gym_features.agents import Sarsa
from gym_features.cli import app
from gym_features.experiments import zoo
from gym_features.experiments.comparison.measures import Stopwatch
from gym_features.experiments.comparison.plan import schedule
from gym_features.experiments.recipes import recipe_for

QUICK = {"seeds": 1, "episodes": 2, "checkpoints": 3, "checkpoint_episodes": 1}
BOLD = {"learning_rate": 0.7}  # learns something in a short run


def stored(result, agent):
    key = result[result.plan.tasks[0].name, agent].chosen.key
    files = sorted((result.folder / "store" / key).iterdir())
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


@pytest.mark.parametrize(
    ("env", "agent", "steps"),
    [("MountainCar-v0", "sarsa", 40_000), ("BlockingMaze-v0", "dyna-q", 4000)],
)
def test_a_run_is_what_train_and_evaluate_give(env, agent, steps):
    experiment = {"envs": [env], "agents": {agent: BOLD}, "seeds": 3, "steps": steps}
    result = gf.compare(experiment | {"max_episode_steps": 180}, "out", workers=1)
    run = stored(result, agent)[-1]
    recipe = recipe_for(env, agent, steps=steps, settings=BOLD)
    final_seed, *seeds = np.random.SeedSequence(2, spawn_key=(0xE7A1,)).generate_state(10) >> 1
    returns = []

    def play(learner, episodes, seed):
        return gf.evaluate(learner, recipe.judging_env(learner), episodes, seed, max_steps=180).mean

    def look(learner):
        if seeds:
            returns.append(play(learner, 5, seeds.pop(0)))

    recipe.make_agent(2).learn(steps, look, callback_interval=steps // 10)
    returns.append(play(gf.train(env, agent, steps=steps, seed=2, **BOLD), 50, final_seed))
    assert run["returns"] == returns
    assert len(set(returns)) > 1
    assert run["seconds"] == sorted(run["seconds"])


def test_a_subclass_ties_with_its_base_and_the_report_says_what_was_tuned():
    class Same(Sarsa):
        pass

    agents = {"base": {"agent": "sarsa", **BOLD}, "same": {"agent": Same, **BOLD}}
    experiment = {"envs": ["MountainCar-v0"], "agents": agents, "seeds": 5, "steps": 30_000}
    result = gf.compare(experiment, "out", workers=1)
    assert result["MountainCar-v0", "same"].difference.verdict == "same"
    assert result["MountainCar-v0", "same"].mean.mean > -200
    assert re.search(r"same:\n  given: learning_rate = 0.7\n  tuned: .*tilings", str(result))
    assert "final_learning_rate" not in result["MountainCar-v0", "same"].chosen.parameters


def test_a_winner_is_handed_to_train():
    agents = {"sarsa": {"learning_rate": [0.1, 0.7], "exploration": {"epsilon": 0.01}}}
    experiment = {"envs": ["MountainCar-v0"], "agents": agents, "seeds": 1, "tuned": False}
    experiment |= {"training_episodes": 120, "measure": "online"}
    winner = gf.compare(experiment, "out", workers=1)["MountainCar-v0", "sarsa"]
    assert gf.train(**winner.train_arguments).episode_returns.mean() == winner.returns[0] > -200
    (command,) = re.findall(r"gym-features (train .*)", str(gf.report("out")))
    CliRunner().invoke(app, [*shlex.split(command), "--out", "run", "--episodes", "1"])
    assert gf.load("run").episode_returns.mean() == winner.returns[0]


@pytest.mark.plain
def test_every_contender_obeys_a_method_that_gives_masks():
    ramp = {"id": "compare_toys:Ramp-v0", "arguments": {"actions": 3, "legal": [0, 1, 0]}}
    experiment = {"envs": {"ramp": ramp}, "agents": ["q-learning", "random"], "steps": 40, **QUICK}
    experiment |= {"tuned": False, "episodes": 1}
    for measure, expected in (("greedy", 4), ("online", 4 * 10.5)):
        rows = gf.compare(experiment | {"measure": measure}, "out", workers=1).runs()
        assert [row["final_return"] for row in rows] == [expected] * 2
        blind = experiment | {"measure": measure, "agents": ["compare_toys:Plodder"]}
        assert "actions that the masks forbid" in str(gf.compare(blind, "out", workers=1))


@pytest.mark.parametrize("algorithm", zoo.ALGORITHMS)
def test_our_settings_are_the_zoos_own_for_every_task(algorithm):
    class Names:
        def __getattr__(self, name):
            return name

    path = distribution("rl_zoo3").locate_file(f"rl_zoo3/hyperparams/{algorithm}.yml")
    published = yaml.safe_load(Path(path).read_text())
    published.pop("atari", None)
    for task, theirs in published.items():
        wanted = {}
        for name, value in theirs.items():
            is_code = name.endswith("_kwargs") or (name == "normalize" and isinstance(value, str))
            if name != "frame_stack" and not (name == "env_wrapper" and isinstance(value, list)):
                wanted[name] = eval(value, {"nn": Names()}) if is_code else value
        assert zoo.zoo_settings(algorithm, task) == (task, wanted.pop("n_timesteps"), wanted)
    assert zoo.zoo_settings("ppo", "Hopper-v5").task == "Hopper-v4"


def test_on_other_tasks_sb3_gets_settings_that_fit_the_budget(monkeypatch):
    from stable_baselines3.dqn import dqn

    copies = []
    monkeypatch.setattr(dqn, "polyak_update", lambda *_: copies.append(1))
    agents = {"sb3-dqn": {"train_freq": 50}}
    experiment = {"envs": ["FrozenLake-v1"], "agents": agents, "steps": 200, **QUICK}
    assert "scaled to the budget: learning_rate" in str(gf.compare(experiment, "out", workers=1))
    assert len(copies) >= 20


def test_a_run_does_not_depend_on_what_ran_before_it():
    def finals(out, seeds, tilings):
        agents = {"sarsa": {"tilings": tilings, **BOLD}}
        experiment = {"envs": ["MountainCar-v0"], "agents": agents, "steps": 30_000}
        rows = gf.compare(experiment | {"seeds": seeds}, out, workers=1).runs()
        return {(row["tilings"], row["seed"]): row["final_return"] for row in rows}

    forwards = finals("forwards", [0, 1], [8, 16])
    assert forwards == finals("backwards", [1, 0], [16, 8])
    assert len(set(forwards.values())) > 3


def test_weights_that_diverge_are_recorded():
    agents = {"sarsa": {"learning_rate": 50}, "random": {}}
    experiment = {"envs": ["MountainCar-v0"], "agents": agents, "steps": 20_000, **QUICK}
    result = gf.compare(experiment, "out", workers=1)
    assert result["MountainCar-v0", "sarsa"].statuses == {"diverged": 1}
    assert result["MountainCar-v0", "random"].returns == {0: -200}


def test_the_clock_stands_still_for_compilation():
    def work():
        began = time.process_time()
        while time.process_time() == began:
            pass

    watch = Stopwatch()
    with event.install_listener("numba:compiler_lock", watch):
        watch.resume()
        work()
        with event.trigger_event("numba:compiler_lock"):
            before = watch.cpu
            with event.trigger_event("numba:compiler_lock"):
                work()
            work()
            watch.pause()
    assert watch.cpu == before > 0


@pytest.mark.parametrize(
    ("steps", "checkpoints", "expected"),
    [(100, 4, [25, 50, 75, 100]), (10, 3, [3, 6, 10]), (2, 10, [1, 2]), (7, 1, [7])],
)
def test_checkpoints_end_on_the_budget(steps, checkpoints, expected):
    assert schedule(steps, checkpoints) == expected


def test_sb3_gets_the_zoos_settings_and_learns_from_no_more_than_the_budget(monkeypatch):
    from stable_baselines3 import PPO

    updates, train = [], PPO.train
    monkeypatch.setattr(
        PPO, "train", lambda self: (updates.append(self.num_timesteps), train(self))
    )
    agents = {"sb3-ppo": {"n_epochs": 1}}
    for steps, expected in ((512, [256, 512]), (511, [256])):  # 8 environments, 32 steps each
        updates.clear()
        experiment = {"envs": ["CartPole-v1"], "agents": agents, "steps": steps, **QUICK}
        (run,) = stored(gf.compare(experiment, "out", workers=1), "sb3-ppo")
        assert updates == expected
        assert run["steps"] == [168, 336, steps]
    used = run["settings"]["agent_settings"]
    assert (used["n_envs"], used["gamma"], used["n_epochs"]) == (8, 0.98, 1)
    assert "stable_baselines3" in run["versions"]
    assert "from the RL Zoo (CartPole-v1, 100,000 steps): n_envs = 8" in str(gf.report("out"))


def test_evaluation_along_the_way_changes_nothing_that_sb3_learns():
    agents = {"sb3-a2c": {"normalize": True}, "sb3-dqn": {"learning_starts": 0, "batch_size": 4}}
    agents["sb3-dqn"] |= {"gradient_steps": 4, "train_freq": 32}
    experiment = {"envs": ["CartPole-v1"], "agents": agents, "steps": 200, **QUICK, "episodes": 5}
    often, once = (gf.compare(experiment | {"checkpoints": n}, "out", workers=1) for n in (5, 1))
    for agent in agents:
        assert stored(often, agent)[0]["final_return"] == stored(once, agent)[0]["final_return"] > 0


@pytest.mark.filterwarnings("ignore:Dimensions")
@pytest.mark.parametrize(
    ("env", "agents"),
    [
        ("Blackjack-v1", {"sb3-ppo": {}, "sb3-dqn": {}, "dqn": {}}),
        ("Pendulum-v1", {"sb3-dqn": {"coder": "tiles", "tilings": 2}, "sb3-a2c": {"n_envs": 4}}),
        ("Pendulum-v1", {"sb3-sac": {"learning_starts": 55, "batch_size": 4}}),
        ("CartPole-v1", {"stable_baselines3:A2C": {"policy": "MlpPolicy", "device": "cpu"}}),
    ],
)
def test_deep_contenders_run_on_awkward_spaces(env, agents):
    experiment = {"envs": [env], "agents": agents, "steps": 60, "max_episode_steps": 20, **QUICK}
    result = gf.compare(experiment, "out", workers=1)
    assert [stored(result, agent)[0]["steps"] for agent in agents] == [[20, 40, 60]] * len(agents)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"gama": 0.9}, "Did you mean 'gamma'"), ({"gamma": "0.9"}, "must be a finite number")],
)
def test_sb3s_settings_are_checked_first(settings, message):
    experiment = {"envs": ["CartPole-v1"], "agents": {"sb3-ppo": settings}, "steps": 9, **QUICK}
    with pytest.raises(ValueError, match=message):
        gf.compare(experiment, "out")


def test_cloning_and_dagger_copy_a_saved_expert_whose_content_is_a_setting():
    expert = gf.train("MountainCar-v0", "sarsa", steps=200_000)
    expert.save("expert.npz")
    copying = {"expert": "expert.npz", "updates": 100}
    agents = {"bc": copying, "dagger": copying | {"steps_per_round": 300}}
    experiment = {"envs": ["MountainCar-v0"], "agents": agents, "steps": 900, **QUICK}
    result = gf.compare(experiment, "out", workers=1)
    assert [stored(result, agent)[0]["steps"] for agent in agents] == [[900], [300, 600, 900]]
    assert all(row["final_return"] > -200 for row in result.runs())
    with pytest.raises(ValueError, match="Nothing was run"):
        gf.compare(experiment | {"agents": {"bc": copying | {"coder": "aggregation"}}}, "other")
    expert.weights = np.zeros_like(expert.weights)
    expert.save("expert.npz")
    again = gf.compare(experiment | {"agents": {"bc": copying}}, "out", workers=1)
    assert again["MountainCar-v0", "bc"].returns == {0: -200}


def test_cloning_with_no_expert_is_refused_before_anything_runs():
    with pytest.raises(ValueError, match="There is no expert"):
        gf.compare({"envs": ["MountainCar-v0"], "agents": ["bc"], "steps": 9, **QUICK}, "out")


@pytest.mark.plain
def test_a_task_with_no_end_is_restarted_for_every_contender_but_not_online(monkeypatch):
    from compare_toys import Ramp

    reset, lengths = Ramp.reset, []

    def noting(self, *, seed=None, options=None):
        lengths.append(-1 - getattr(self, "left", -1))
        return reset(self, seed=seed)

    def restarts(agent, measure):
        lengths.clear()
        envs = {"ramp": {"id": "compare_toys:Ramp-v0", "arguments": {"length": -1}}}
        experiment = {"envs": envs, "agents": [agent], "steps": 950, "measure": measure, **QUICK}
        gf.compare(experiment | {"max_episode_steps": 1, "tuned": False}, "out", workers=1)
        return [length for length in lengths if length > 1]

    monkeypatch.setattr(Ramp, "reset", noting)
    for agent in ("sarsa", "compare_toys:Plodder"):
        assert restarts(agent, "greedy") == [501, 200, 200]
    assert restarts("sarsa", "online") == []
