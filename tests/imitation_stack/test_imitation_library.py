"""With the real `imitation`, on the versions that it pins."""

import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from imitation.algorithms import bc, dagger
from imitation.data import rollout, serialize, types
from imitation.data.wrappers import RolloutInfoWrapper
from imitation.util import logger
from imitation_cases import Counter, count_in_threes, counters, driving
from stable_baselines3.common.env_util import make_vec_env

import gym_features as gf
from gym_features.agents import (
    BehaviorCloning,
    DAgger,
    Demonstrations,
    ExpertPolicy,
    StateExpert,
    record_demonstrations,
)

QUIET = {"log_rollouts_venv": None, "progress_bar": False}


def their_cloner(env, folder, **settings):
    torch.manual_seed(0)
    return bc.BC(
        observation_space=env.observation_space,
        action_space=env.action_space,
        rng=np.random.default_rng(0),
        optimizer_kwargs={"lr": 1e-2},
        custom_logger=logger.configure(str(folder), []),
        **settings,
    )


def test_trajectories_go_both_ways_and_through_its_files(tmp_path):
    shown = record_demonstrations(driving("ObstacleDriving"), steps=40, seed=0)
    trajectories = shown.to_imitation()
    assert all(isinstance(each, types.TrajectoryWithRew) for each in trajectories)
    assert [each.terminal for each in trajectories] == [True, True, False]
    serialize.save(tmp_path, trajectories)
    for source in (trajectories, serialize.load(tmp_path)):
        back = Demonstrations.from_imitation(source)
        for name, array in vars(shown).items():
            assert np.array_equal(getattr(back, name), array), name
        assert (
            BehaviorCloning(driving("ObstacleDriving"), history=2, updates=1).fit(source).n_labels
            == 40
        )


def test_dict_observations_go_both_ways():
    last = {"a": np.array([[9.0]])}
    shown = Demonstrations({"a": np.array([[1.0], [2.0]])}, [0, 1], [True, False], None, last)
    (trajectory,) = shown.to_imitation()
    assert trajectory.obs.get("a").tolist() == [[1], [2], [9]]
    assert Demonstrations.from_imitation(trajectory).observations["a"].tolist() == [[1], [2]]


@pytest.mark.parametrize("expert", [None, count_in_threes])
def test_its_rollouts_of_our_expert_train_our_clone(expert):
    venv = make_vec_env(lambda: RolloutInfoWrapper(Counter()), 2)
    enough = rollout.make_min_episodes(4)
    shown = rollout.rollout(
        ExpertPolicy(venv, expert), venv, enough, np.random.default_rng(0), unwrap=False
    )
    assert all(each.acts.tolist() == [0, 1, 2, 0, 1] for each in shown)
    for data in (shown, rollout.flatten_trajectories(shown)):
        agent = BehaviorCloning(Counter(), seed=0).fit(data)
        assert gf.evaluate(agent, Counter(), episodes=1).mean == 4


def test_its_cloning_solves_a_tile_coded_task(tmp_path):
    env = gf.TileCoding(gym.make("MountainCar-v0"))
    expert = StateExpert(lambda car: 2 * int(car.state[1] > 0))
    shown = record_demonstrations(env, expert, episodes=20, seed=0)
    cloner = their_cloner(env, tmp_path, demonstrations=shown.to_imitation())
    cloner.train(n_batches=150, **QUIET)
    assert gf.evaluate(cloner.policy, env, episodes=5).mean > -140


def test_its_dagger_keeps_the_lane_with_the_scripted_expert(tmp_path):
    venv = make_vec_env(lambda: driving("LaneKeeping"), 3, seed=0)
    cloner = their_cloner(venv, tmp_path)
    trainer = dagger.SimpleDAggerTrainer(
        venv=venv,
        scratch_dir=tmp_path / "rounds",
        expert_policy=ExpertPolicy(venv),
        beta_schedule=lambda number: float(number == 0),
        bc_trainer=cloner,
        rng=np.random.default_rng(0),
        custom_logger=cloner.logger,
    )
    trainer.train(1800, bc_train_kwargs={"n_batches": 150, **QUIET})
    assert gf.evaluate(trainer.policy, driving("LaneKeeping"), episodes=3).mean == pytest.approx(30)


def test_its_cloning_copies_the_previous_action(tmp_path):
    env = gf.PreviousAction(driving("CausalDriving", light="off"))
    shown = record_demonstrations(env, episodes=10, seed=0)
    cloner = their_cloner(env, tmp_path, demonstrations=shown.to_imitation())
    cloner.train(n_batches=150, **QUIET)
    unsure = np.array([[0.5, 0, 1, 0], [0.5, 0, 0, 1]], np.float32)
    assert cloner.policy.predict(unsure, deterministic=True)[0].tolist() == [0, 1]


def test_our_agents_run_on_the_older_vector_environments(tmp_path):
    shown = record_demonstrations(counters([2, 3]), episodes=3)
    assert shown.actions.tolist() == [0, 1, 0, 1, 2, 0, 1]
    assert shown.last_observations.tolist() == [[2, 2], [3, 3], [2, 2]]
    agent = DAgger(counters([4, 5]), steps_per_round=50, lstm=8, updates=100, seed=0).learn(150)
    agent.save(tmp_path / "agent.npz")
    assert gf.evaluate(gf.load(tmp_path / "agent.npz"), Counter(), episodes=1).mean == 4


def test_the_manuals_sample_runs():
    page = (Path(__file__).parents[2] / "docs" / "imitation.md").read_text()
    (sample,) = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    exec(sample, names := {})
    assert names["trainer"].round_num == 1


def test_dqn_says_that_it_needs_a_newer_sb3():
    with pytest.raises(ImportError, match="pip install -U stable-baselines3"):
        gf.agents.DQN("CodedPolicy", Counter())


def test_an_expert_policy_needs_the_vec_env():
    with pytest.raises(TypeError, match="make_vec_env"):
        ExpertPolicy(Counter())


@pytest.mark.parametrize(("limit", "terminated"), [(3, False), (9, True)])
def test_its_time_outs_are_not_taken_for_terminal_states(limit, terminated):
    venv = make_vec_env(lambda: RolloutInfoWrapper(gym.wrappers.TimeLimit(Counter(), limit)))
    enough = rollout.make_min_episodes(1)
    (trajectory,) = rollout.rollout(
        ExpertPolicy(venv), venv, enough, np.random.default_rng(0), exclude_infos=False
    )
    assert trajectory.terminal
    assert Demonstrations.from_imitation(trajectory).terminated.tolist() == [terminated]
