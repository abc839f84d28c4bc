"""Cloning and DAgger beside the `imitation` library: one network, batch size, data and budget.

Needs the extra `imitation`. Usage: python benchmarks/imitation_race.py
"""

import tempfile
import time

import datasets
import gymnasium as gym
import numpy as np
import torch
from harness import duration, per_call, show
from imitation.algorithms import bc, dagger
from imitation.data import rollout
from imitation.util import logger
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.policies import ActorCriticPolicy

import gym_features as gf
from gym_features.agents import BehaviorCloning, DAgger, ExpertPolicy, record_demonstrations

SEEDS = range(3)
LEARNING_RATE = 3e-3
UPDATES = 1000
ROUNDS, ROUND_STEPS, ROUND_UPDATES = 4, 1500, 250
QUIET = {"log_rollouts_venv": None, "progress_bar": False, "log_interval": 10**9}


def make(task, **arguments):
    return gym.make(f"gym_features/{task}-v0", **arguments)


def their_cloner(env, batch_size, folder, seed, transitions=None):
    torch.manual_seed(seed)
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    policy = ActorCriticPolicy(
        **spaces,
        lr_schedule=lambda _: LEARNING_RATE,
        net_arch={"pi": [64, 64], "vf": []},
        activation_fn=torch.nn.ReLU,
    )
    return bc.BC(
        **spaces,
        policy=policy,
        demonstrations=transitions,
        batch_size=batch_size,
        optimizer_kwargs={"lr": LEARNING_RATE},
        rng=np.random.default_rng(seed),
        custom_logger=logger.configure(folder, []),
    )


def cloning_race(task, batch_size, **arguments):
    def prepare(seed, folder):
        env = make(task, **arguments)
        shown = record_demonstrations(env, episodes=30, seed=seed)
        transitions = rollout.flatten_trajectories(shown.to_imitation())

        def ours():
            settings = {"batch_size": batch_size, "updates": UPDATES, "validation_fraction": 0}
            return BehaviorCloning(env, seed=seed, **settings).fit(shown)

        def theirs():
            cloner = their_cloner(env, batch_size, folder, seed, transitions)
            cloner.train(n_batches=UPDATES, **QUIET)
            return cloner.policy

        return ours, theirs

    return race(f"cloning, {task}, batch {batch_size}", prepare, make(task, **arguments))


def dagger_race(members, batch_size):
    # Episodes of one length give both sides exactly the same number of labels in each round.
    def make_lane():
        return make("LaneKeeping", ends_off_road=False)

    def prepare(seed, folder):
        def ours():
            env = make_lane() if members == 1 else gym.vector.SyncVectorEnv([make_lane] * members)
            settings = {
                "batch_size": batch_size,
                "updates": ROUND_UPDATES,
                "validation_fraction": 0,
            }
            agent = DAgger(env, steps_per_round=ROUND_STEPS, seed=seed, **settings)
            return agent.learn(ROUNDS * ROUND_STEPS)

        def theirs():
            venv = make_vec_env(make_lane, members, seed)
            cloner = their_cloner(venv, batch_size, folder, seed)
            trainer = dagger.SimpleDAggerTrainer(
                venv=venv,
                scratch_dir=f"{folder}/rounds",
                expert_policy=ExpertPolicy(venv),
                beta_schedule=lambda number: float(number == 0),
                bc_trainer=cloner,
                rng=np.random.default_rng(seed),
                custom_logger=cloner.logger,
            )
            trainer.train(
                ROUNDS * ROUND_STEPS,
                rollout_round_min_timesteps=ROUND_STEPS,
                bc_train_kwargs={"n_batches": ROUND_UPDATES, **QUIET},
            )
            assert trainer.round_num == ROUNDS
            return trainer.policy

        return ours, theirs

    name = f"DAgger, LaneKeeping x {members}, batch {batch_size}"
    return race(name, prepare, make("LaneKeeping"))


def race(name, prepare, env):
    results = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            results.append([timed_and_judged(train, env, seed) for train in prepare(seed, folder)])
    ours, theirs = np.median(results, axis=0)[:, 0]
    returns = (f"{mean:.1f}" for mean in np.mean(results, axis=0)[:, 1])
    return name, duration(ours), duration(theirs), f"{theirs / ours:.1f}x", *returns


def timed_and_judged(train, env, seed):
    began = time.process_time()
    policy = train()
    seconds = time.process_time() - began
    return seconds, gf.evaluate(policy, env, episodes=20, seed=10_000 + seed).mean


def prediction_race(rows):
    env = make("LaneKeeping")
    observations = np.zeros((rows, 3) if rows > 1 else 3, np.float32)
    with tempfile.TemporaryDirectory() as folder:
        policies = (
            BehaviorCloning(env, updates=1).learn(10),
            their_cloner(env, 32, folder, 0).policy,
        )
    ours, theirs = (
        per_call(lambda policy=policy: policy.predict(observations, deterministic=True))
        for policy in policies
    )
    return (
        f"predict, batch {rows}",
        duration(ours),
        duration(theirs),
        f"{theirs / ours:.1f}x",
        "",
        "",
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    datasets.disable_progress_bars()
    rows = [
        cloning_race("CausalDriving", 32, light="off"),
        cloning_race("CausalDriving", 256, light="off"),
        cloning_race("LaneKeeping", 256),
        dagger_race(1, 32),
        dagger_race(5, 256),
        prediction_race(1),
        prediction_race(1024),
    ]
    headings = ("Work", "Ours", "imitation", "Ratio", "Our return", "Its return")
    show("CPU time (median) and mean return of 3 seeds", headings, rows)
