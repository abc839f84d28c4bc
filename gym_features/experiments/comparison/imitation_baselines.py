"""The `imitation` library's BC and DAgger as contenders, with that library's defaults."""

import contextlib
import io
import itertools
import tempfile
from collections.abc import Callable, Iterator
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
from gym_features.agents.demonstrations.recording import record_demonstrations
from gym_features.checks import number, positive, whole_number


class ImitationBC:
    """Records the expert for the whole budget, then clones it."""

    def __init__(
        self,
        env: gym.Env,
        seed: int,
        expert: Any = None,
        epochs: int = 20,
        batch_size: int = 32,
        learning_rate: float = 1e-3,
        ent_weight: float = 1e-3,
        l2_weight: float = 0.0,
    ) -> None:
        self.env, self.seed, self.expert = env, seed, expert
        self.training = {
            "n_epochs": whole_number("epochs", epochs),
            "progress_bar": False,
            "log_rollouts_venv": None,
        }
        self.num_timesteps = 0
        self.scratch = tempfile.TemporaryDirectory()
        torch.manual_seed(seed)
        self.cloning = bc.BC(
            observation_space=env.observation_space,
            action_space=env.action_space,
            rng=np.random.default_rng(seed),
            batch_size=whole_number("batch_size", batch_size),
            optimizer_kwargs={"lr": positive("learning_rate", learning_rate)},
            ent_weight=number("ent_weight", ent_weight),
            l2_weight=number("l2_weight", l2_weight, 0),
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


class ImitationDAgger(ImitationBC):
    """`SimpleDAggerTrainer`, with the budget shared equally among its rounds."""

    def __init__(
        self,
        env: gym.Env,
        seed: int,
        expert: Any = None,
        rounds: int = 10,
        epochs: int = dagger.DAggerTrainer.DEFAULT_N_EPOCHS,
        batch_size: int = 32,
        learning_rate: float = 1e-3,
        ent_weight: float = 1e-3,
        l2_weight: float = 0.0,
    ) -> None:
        self.rounds = whole_number("rounds", rounds)
        super().__init__(
            env, seed, expert, epochs, batch_size, learning_rate, ent_weight, l2_weight
        )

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
