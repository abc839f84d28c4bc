"""What a cloning agent is apart from its training: settings, `predict`, and the saved file."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces

from gym_features import checks, storage
from gym_features.agents.deep.imitation.architecture import checked_architecture
from gym_features.agents.deep.imitation.cloned_policy import ClonedPolicy
from gym_features.agents.deep.imitation.supervised import Labelled
from gym_features.agents.exploration import checked_masks
from gym_features.coders.rows import RowFormat
from gym_features.wrappers.interface import Interface


class Clone:
    """The base of `BehaviorCloning`, which describes the arguments and does the training."""

    # The attributes that a file holds as they are.
    _PROGRESS: tuple[str, ...] = (
        "training_loss",
        "validation_loss",
        "expert_queries",
        "num_timesteps",
        "reconstruction_loss",
    )

    def __init__(
        self,
        env: Any,
        expert: Any = None,
        *,
        head: str | None = None,
        history: int = 1,
        lstm: bool | int = False,
        input_masks: bool = False,
        net_arch: Sequence[int] = (64, 64),
        learning_rate: float = 3e-3,
        batch_size: int = 256,
        updates: int | None = None,
        validation_fraction: float = 0.1,
        action_bins: int = 21,
        components: int = 5,
        min_std: float = 0.1,
        sequence_length: int = 64,
        standardize: bool | None = None,
        seed: int | None = None,
    ) -> None:
        is_loading = isinstance(env, Interface)
        self.env, self.expert = None if is_loading else env, expert
        self.interface = env if is_loading else Interface.of(env)
        self.observation_space = self.interface.observation_space
        self.action_space, self.coder = self.interface.action_space, self.interface.coder
        self.learning_rate = checks.positive("learning_rate", learning_rate)
        self.batch_size = checks.whole_number("batch_size", batch_size)
        self.updates = None if updates is None else checks.whole_number("updates", updates)
        self.validation_fraction = checks.number("validation_fraction", validation_fraction, 0, 0.9)
        self.sequence_length = checks.whole_number("sequence_length", sequence_length)
        self.seed = None if seed is None else checks.whole_number("seed", seed, low=0)
        # `predict` draws from its own stream, so that using the agent changes nothing it learns.
        self._rng, self._predict_rng = np.random.default_rng(self.seed).spawn(2)

        actions = RowFormat(self.action_space, "action")
        shape = checked_architecture(
            actions,
            head=head,
            net_arch=net_arch,
            history=history,
            lstm=lstm,
            action_bins=action_bins,
            components=components,
            min_std=min_std,
            input_masks=input_masks,
            standardize=self.coder is None if standardize is None else standardize,
        )
        with self._seeded_torch():
            self.policy = ClonedPolicy(
                RowFormat(self.observation_space, "observation"), actions, shape
            )
        self.training_loss: float | None = None
        self.validation_loss: float | None = None
        self.expert_queries = self.num_timesteps = 0
        self.reconstruction_loss: float | None = None
        self.is_learning = False
        self._episode_log = np.empty((0, 2))
        self._data: Labelled | None = None

    @property
    def n_labels(self) -> int:
        return 0 if self._data is None else len(self._data.episodes)

    @property
    def episode_returns(self) -> np.ndarray:
        """The return of each episode that ended during `learn`, whoever drove."""
        return self._episode_log[:, 0].copy()

    @property
    def episode_lengths(self) -> np.ndarray:
        return self._episode_log[:, 1].astype(int)

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, tuple[np.ndarray, ...] | None]:
        """The action for one observation or a batch, and the `state` to pass in at the next step.

        Memory is cleared where `episode_start` is True, and everywhere if `state` is None.
        """
        seen, done = self.policy.observations, self.policy.actions
        is_batch = seen.is_batch(observation)
        rows = self._observation_rows(observation, is_batch)
        starts = None
        if episode_start is not None and state is not None:
            starts = np.asarray(episode_start, bool).ravel()
            if len(starts) not in (1, len(rows)):
                raise ValueError(f"episode_start needs one flag for each of {len(rows)} rows.")
        legal = None if action_masks is None else self._legal(action_masks, len(rows))
        rng = None if deterministic else self._predict_rng
        actions, state = self.policy.act(rows, state, starts, rng, legal)
        return (done.batch(actions) if is_batch else done.member(actions[0])), state

    def wrap(self, env: Any) -> Any:
        """A raw environment, single or vector, coded as this agent's was."""
        return self.interface.wrap(env)

    def save(self, path: storage.PathLike) -> None:
        """Write the agent as arrays and JSON. The expert is not saved."""
        header = {
            "agent": type(self).__name__,
            "name": self.agent_name,
            **self.interface.settings(),
            "settings": checks.plain(self._settings()),
            "progress": {name: getattr(self, name) for name in self._PROGRESS},
            "streams": [rng.bit_generator.state for rng in (self._rng, self._predict_rng)],
        }
        storage.write_agent(path, header, self._arrays())

    @classmethod
    def load(cls, path: storage.PathLike, env: Any = None, expert: Any = None) -> Self:
        """Read a saved agent. To go on learning, give it an environment, and its expert again."""
        header, arrays = storage.read_agent(path)
        if header.get("agent") != cls.__name__:
            raise ValueError(
                f"{path} holds {header.get('agent')}, not {cls.__name__}. Use gf.load(path)."
            )
        with storage.reading(path):
            agent = cls(Interface.from_settings(header), expert, **header["settings"])
            for name in cls._PROGRESS:
                setattr(agent, name, header["progress"][name])
            for rng, state in zip((agent._rng, agent._predict_rng), header["streams"], strict=True):
                rng.bit_generator.state = state
            agent._restore(arrays)
        if env is not None:
            agent.env, agent.interface = env, agent.interface.moved_to(env)
        return agent

    def _draw_seed(self) -> int:
        return int(self._rng.integers(2**31))

    @contextmanager
    def _seeded_torch(self) -> Iterator[None]:
        """Layers draw their first weights from torch's global generator, so borrow it."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self._draw_seed())
            yield

    def _observation_rows(self, observations: Any, is_batch: bool = True) -> np.ndarray:
        seen = self.policy.observations
        try:
            return seen.rows(observations) if is_batch else seen.row(observations)
        except ValueError as error:
            if self.coder is None:
                raise
            raise ValueError(
                f"{error} The agent takes coded observations: pass raw ones through "
                "agent.coder.encode."
            ) from None

    def _legal(self, action_masks: Any, rows: int) -> np.ndarray:
        if not isinstance(self.action_space, spaces.Discrete):
            raise ValueError(f"action_masks needs Discrete actions, not {self.action_space}.")
        legal = checked_masks(action_masks, rows, int(self.action_space.n))
        if not legal.any(axis=1).all():
            raise ValueError("action_masks leaves no legal action. Mark at least one with 1.")
        return legal

    def _settings(self) -> dict[str, Any]:
        names = (
            "learning_rate",
            "batch_size",
            "updates",
            "validation_fraction",
            "sequence_length",
            "seed",
        )
        return dataclasses.asdict(self.policy.shape) | {name: getattr(self, name) for name in names}

    def _arrays(self) -> dict[str, np.ndarray]:
        return self.policy.arrays() | {"episode_log": self._episode_log}

    def _restore(self, arrays: dict[str, np.ndarray]) -> None:
        for name, target in self.policy.arrays().items():
            if arrays[name].shape != target.shape or not np.isfinite(arrays[name]).all():
                raise ValueError(f"its array {name!r} does not fit its settings")
            target[...] = arrays[name]
        self._episode_log = arrays["episode_log"].reshape(-1, 2)
