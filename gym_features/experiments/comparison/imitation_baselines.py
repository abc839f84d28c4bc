"""The `imitation` library's BC and DAgger as contenders, with that library's defaults."""

import contextlib
import io
import itertools
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import gymnasium as gym
import numpy as np
import torch
from imitation.algorithms import bc, dagger
from imitation.data import rollout
from imitation.util.logger import HierarchicalLogger
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv

from gym_features.agents.deep.imitation.expert_policy import ExpertPolicy
from gym_features.agents.demonstrations.experts import Expert
from gym_features.agents.demonstrations.recording import record_demonstrations
from gym_features.checks import number, positive, whole_number


@dataclass(eq=False)
class ImitationBC:
    """Records the expert for the whole budget, then clones it."""

    env: gym.Env
    seed: int
    expert: Expert = None
    epochs: int = 20
    batch_size: int = 32
    learning_rate: float = 1e-3
    ent_weight: float = 1e-3
    l2_weight: float = 0.0

    def __post_init__(self) -> None:
        self.training = {
            "n_epochs": whole_number("epochs", self.epochs),
            "progress_bar": False,
            "log_rollouts_venv": None,
        }
        self.num_timesteps = 0
        self.scratch = tempfile.TemporaryDirectory()
        torch.manual_seed(self.seed)
        self.cloning = bc.BC(
            observation_space=self.env.observation_space,
            action_space=self.env.action_space,
            rng=np.random.default_rng(self.seed),
            batch_size=whole_number("batch_size", self.batch_size),
            optimizer_kwargs={"lr": positive("learning_rate", self.learning_rate)},
            ent_weight=number("ent_weight", self.ent_weight),
            l2_weight=number("l2_weight", self.l2_weight, 0),
            device="cpu",
            custom_logger=HierarchicalLogger(Logger(self.scratch.name, []), []),
        )

    def learn(self, steps: int, callback: Callable[[Self], Any]) -> None:
        # Saving demonstrations draws a progress bar for each episode.
        with self.scratch, contextlib.redirect_stderr(io.StringIO()):
            for self.num_timesteps in self._rounds(steps):  # noqa: B020
                callback(self)

    def predict(self, observation: Any, **options: Any) -> Any:
        return self.cloning.policy.predict(observation, **options)

    def close(self) -> None:
        self.scratch.cleanup()

    def _rounds(self, steps: int) -> Iterator[int]:
        shown = record_demonstrations(
            self.env, self.expert, steps=steps, seed=self.seed, partial=False
        )
        self.cloning.set_demonstrations(rollout.flatten_trajectories(shown.to_imitation()))
        self.cloning.train(**self.training)
        yield steps


@dataclass(eq=False)
class ImitationDAgger(ImitationBC):
    """`SimpleDAggerTrainer`, with the budget shared equally among its rounds."""

    epochs: int = dagger.DAggerTrainer.DEFAULT_N_EPOCHS
    rounds: int = 10

    def __post_init__(self) -> None:
        self.rounds = whole_number("rounds", self.rounds)
        super().__post_init__()

    def _rounds(self, steps: int) -> Iterator[int]:
        env = _CutOff(self.env)
        venv = DummyVecEnv([lambda: env])
        venv.seed(self.seed)
        trainer = dagger.SimpleDAggerTrainer(
            venv=venv,
            scratch_dir=self.scratch.name,
            expert_policy=ExpertPolicy(venv, self.expert),
            rng=self.cloning.rng,
            bc_trainer=self.cloning,
            custom_logger=self.cloning.logger,
        )
        rounds = max(min(self.rounds, steps // self.cloning.batch_size), 1)
        for done, until in itertools.pairwise(steps * i // rounds for i in range(rounds + 1)):
            env.steps_left = until - done
            trainer.train(
                1,
                rollout_round_min_episodes=1,
                rollout_round_min_timesteps=until - done,
                bc_train_kwargs=self.training,
            )
            yield until


class _CutOff(gym.Wrapper):
    """Truncates when a round's steps are spent, since `imitation` finishes every episode."""

    steps_left = 0

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.steps_left -= 1
        return observation, reward, terminated, truncated or self.steps_left <= 0, info
