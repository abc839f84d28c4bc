"""Behavioural cloning: supervised learning of an expert's actions."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from gymnasium import spaces

from gym_features import checks, storage
from gym_features.agents.deep import mask_search, supervised
from gym_features.agents.deep.architecture import checked_architecture
from gym_features.agents.deep.backprop import minimize
from gym_features.agents.deep.cloned_policy import ClonedPolicy
from gym_features.agents.deep.mask_search import MaskSearch
from gym_features.agents.deep.supervised import Batches, Labelled
from gym_features.agents.demonstrations import as_demonstrations, checked_starts
from gym_features.agents.experts import Teacher
from gym_features.agents.exploration import checked_masks
from gym_features.agents.interface import Interface, action_levels_of
from gym_features.agents.pacing import progress_shown
from gym_features.agents.rollouts import EpisodeTally, Rollout, Steps, checked_env, start_rollout
from gym_features.agents.rows import RowFormat
from gym_features.coders import coder_from_settings
from gym_features.coders.layout import describe_space, space_from_description
from gym_features.wrappers.stack import (
    action_space_of,
    check_same_coding,
    find_coder,
    observation_space_of,
)

DEFAULT_EPOCHS = 20
FEWEST_DEFAULT_UPDATES = 1000


class _Spaces(NamedTuple):
    """All that an agent must know of an environment, which a saved file also holds."""

    observations: Any
    actions: Any
    coder: Any
    action_levels: Any

    @classmethod
    def of(cls, env: Any) -> "_Spaces":
        return cls(
            observation_space_of(checked_env(env)),
            action_space_of(env),
            find_coder(env),
            action_levels_of(env),
        )


class BehaviorCloning:
    """Learns a policy from demonstrations, by maximizing the likelihood of their actions.

    Args:
        env: A single or vector environment. `fit` takes only its spaces from it.
        expert: For `learn` and `search_mask`: a function of the observation, anything with
            `predict`, or a `StateExpert`. Left out, it is the environment's `expert_action()`.
        head: "categorical" (the default for discrete actions), "gaussian" (for a Box), "mixture",
            "autoregressive" or "latent".
        history: How many of the latest observations the network sees.
        lstm: True, or a number of units, puts an LSTM between the hidden layers and the head.
        input_masks: Train with random inputs hidden, so that `search_mask` can choose among them.
        net_arch: The widths of the hidden layers.
        learning_rate: Adam's first step size. It falls to zero over each training.
        updates: Gradient steps for each training. The default is 20 epochs, and at least 1,000.
        validation_fraction: The share of rows that is held out, by whole episodes.
        action_bins: Into how many values a categorical or autoregressive head cuts a range.
        components: How many Gaussians a mixture has.
        min_std: The least deviation of a Gaussian, as a share of half the action's range.
        sequence_length: Through how many steps the LSTM's gradient is followed.
        standardize: Standardize Box inputs. The default is to do so unless they are coded.

    Attributes:
        training_loss, validation_loss: The mean negative log-likelihood of an action after the
            latest training. The second is None if no rows were held out.
        expert_queries: How many labels this agent has asked the expert for.
        n_labels: How many labelled rows it holds, the held-out ones included.
    """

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
        self.env, self.expert = None if isinstance(env, _Spaces) else env, expert
        described = env if isinstance(env, _Spaces) else _Spaces.of(env)
        self.observation_space, self.action_space, self.coder, levels = described
        self.interface = Interface(self.coder, self.action_space, levels)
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

    def fit(self, observations: Any, actions: Any = None, episode_starts: Any = None) -> Self:
        """Train on these demonstrations. They replace earlier ones; in DAgger they join them.

        Args:
            observations: An array with a row for each step. Or, alone: `Demonstrations`,
                `imitation`'s trajectories or transitions, or a Minari data set.
            actions: The expert's action in each row.
            episode_starts: True in the first row of each episode. Memory needs it.
        """
        shown = as_demonstrations(observations, actions, episode_starts)
        rows = self._observation_rows(shown.observations)
        labels = self.policy.actions.rows(shown.actions)
        episodes = self._episode_numbers(shown.episode_starts, len(rows))
        if not self._AGGREGATES:
            self._data = None
        self._add(rows.copy(), labels.copy(), episodes + self._next_episode())
        self._train()
        return self

    def learn(
        self,
        total_timesteps: int,
        callback: Callable[[Self], Any] | None = None,
        progress_bar: bool = False,
    ) -> Self:
        """Record the expert for `total_timesteps`, add that to the agent's rows, and train.

        `callback` gets the agent after each training, and stops the run by returning False.
        """
        total = checks.whole_number("total_timesteps", total_timesteps)
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function of the agent, not {callback!r}.")
        rollout = self._rollout(self.env)
        teacher = Teacher(self.expert, rollout)
        first_episode, tally = self._next_episode(), EpisodeTally()

        def keep(steps: Steps) -> None:
            self.expert_queries += len(steps.labels)
            self.num_timesteps += len(steps.labels)
            self._episode_log = np.concatenate([self._episode_log, tally.finished(steps)])
            self._add(steps.observations, steps.labels, steps.episodes + first_episode)

        self.is_learning = True
        try:
            with progress_shown(progress_bar, total, "Learning") as show:
                done = 0
                for steps in self._rounds(rollout, teacher, total):
                    keep(steps)
                    self._train(show, done, rollout.count)
                    done = rollout.count
                    verdict = None if callback is None else callback(self)
                    if isinstance(verdict, bool | np.bool_) and not verdict:
                        break
        finally:
            self.is_learning = False
            # Labels can be costly, so those of an interrupted round are kept.
            if rollout.has_steps:
                keep(rollout.take())
        return self

    def pretrain(
        self,
        observations: Any,
        episode_starts: Any = None,
        *,
        updates: int | None = None,
        corruption: float = 0.5,
    ) -> Self:
        """Initialize the hidden layers as the encoder of an autoencoder, from observations alone.

        It helps where observations are wide and labels are few. Sets `reconstruction_loss`.

        Args:
            corruption: The share of inputs that is blanked. To fill them in, the encoder must learn
                what they have in common, and not each one's noise (Vincent and others, 2008).
        """
        corruption = checks.number("corruption", corruption, 0, 0.9)
        policy, rows = self.policy, self._observation_rows(observations)
        if len(rows) == 0:
            raise ValueError("There are no observations to pretrain on.")
        episodes = self._episode_numbers(episode_starts, len(rows))
        updates = (
            self._updates(len(rows)) if updates is None else checks.whole_number("updates", updates)
        )
        policy.calibrate_inputs(rows)
        with self._seeded_torch():
            decoder = policy.new_decoder()
        unlabelled = Labelled(rows, rows[:, :0], episodes, np.zeros(len(rows), bool))
        losses = self._batches(unlabelled).reconstruction_losses(decoder, corruption, self._rng)
        modules = policy.encoder, decoder
        with policy.threads():
            self.reconstruction_loss = minimize(modules, losses, updates, self.learning_rate)
        return self

    def search_mask(
        self,
        env: Any = None,
        *,
        episodes: int = 100,
        queries: int | None = None,
        candidates: int = 32,
    ) -> MaskSearch:
        """Find the inputs that mislead the policy, and hide them from now on.

        Args:
            env: Where to drive, if not in the agent's own environment. A vector one is quicker.
            episodes: For how many episodes each mask is run, to compare their returns.
            queries: Instead of reading rewards, ask the expert for at most this many labels.
            candidates: All masks are tried if there are no more than this. Otherwise the search
                tries this many in each of a few generations.
        """
        if not self.policy.shape.input_masks or self.training_loss is None:
            raise ValueError("search_mask needs an agent that was trained with input_masks=True.")
        env = self.env if env is None else self._check_env(env)
        episodes = checks.whole_number("episodes", episodes)
        candidates = checks.whole_number("candidates", candidates, low=4)
        seed, asked = self._draw_seed(), 0
        if queries is None:
            score = mask_search.by_return(self.policy, lambda: self._rollout(env, seed), episodes)
        else:
            labelled = mask_search.ask_where_masks_disagree(
                self.policy,
                self._rollout(env, seed),
                self.expert,
                checks.whole_number("queries", queries),
                self._rng,
            )
            asked = int(labelled.held_out.sum())
            score = mask_search.by_loss(self.policy, self._batches(labelled))
        self.expert_queries += asked
        found = mask_search.search(score, len(self.policy.mask), candidates, self._rng)
        self.policy.mask = found.mask.copy()
        if self._data is not None:
            batches = self._batches(self._data).validation()
            self.validation_loss = supervised.mean_loss(self.policy, batches)
        return dataclasses.replace(found, names=mask_search.input_names(env), queries=asked)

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
            "observation_space": describe_space(self.observation_space),
            "action_space": describe_space(self.action_space),
            "coder": self.coder and self.coder.settings(),
            "action_levels": self.interface.action_levels,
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
            described = _Spaces(
                space_from_description(header["observation_space"]),
                space_from_description(header["action_space"]),
                header["coder"] and coder_from_settings(header["coder"]),
                header["action_levels"],
            )
            agent = cls(described, expert, **header["settings"])
            for name in cls._PROGRESS:
                setattr(agent, name, header["progress"][name])
            for rng, state in zip((agent._rng, agent._predict_rng), header["streams"], strict=True):
                rng.bit_generator.state = state
            agent._restore(arrays)
        agent.env = None if env is None else agent._check_env(env)
        return agent

    _AGGREGATES = False
    _PROGRESS: tuple[str, ...] = (
        "training_loss",
        "validation_loss",
        "expert_queries",
        "num_timesteps",
        "reconstruction_loss",
    )

    def _rounds(self, rollout: Rollout, teacher: Teacher, total: int) -> Iterator[Steps]:
        yield rollout.run(teacher.drive, steps=total)

    def _add(self, observations: np.ndarray, actions: np.ndarray, episodes: np.ndarray) -> None:
        held_out = supervised.hold_out(episodes, self.validation_fraction, self._rng)
        added = Labelled(observations, actions, episodes, held_out)
        self._data = added if self._data is None else self._data.joined(added)

    def _next_episode(self) -> int:
        return 0 if self._data is None else int(self._data.episodes[-1]) + 1

    def _train(
        self, show: Callable[[int], None] | None = None, start: int = 0, end: int = 0
    ) -> None:
        """Train on all rows, while moving a progress bar from `start` to `end`."""
        policy, data = self.policy, self._data
        assert data is not None
        # A pretrained encoder keeps the scales that it was trained with.
        if self.reconstruction_loss is None:
            policy.calibrate_inputs(data.observations)
        policy.calibrate_actions(data.actions)
        batches = self._batches(data)
        updates = self._updates(int(np.count_nonzero(~data.held_out)))

        def losses() -> Iterator[float]:
            for update, loss in enumerate(batches.losses(self._rng), 1):
                if show is not None and (updates - update) % 50 == 0:
                    show(start + (end - start) * update // updates)
                yield loss

        with policy.threads():
            self.training_loss = minimize([policy], losses(), updates, self.learning_rate)
        self.validation_loss = supervised.mean_loss(policy, batches.validation())

    def _updates(self, rows: int) -> int:
        return self.updates or max(FEWEST_DEFAULT_UPDATES, DEFAULT_EPOCHS * rows // self.batch_size)

    def _batches(self, data: Labelled) -> Batches:
        return Batches(self.policy, data, self.batch_size, self.sequence_length)

    def _rollout(self, env: Any, seed: int | None = None) -> Rollout:
        if env is None:
            raise ValueError("This agent has no environment. Give it one: load(path, env=env).")
        return start_rollout(env, self._draw_seed() if seed is None else seed)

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

    def _episode_numbers(self, episode_starts: Any, rows: int) -> np.ndarray:
        if episode_starts is None:
            if self.policy.remembers:
                raise ValueError(
                    "With history or an LSTM, the rows must be in order and say where episodes "
                    "start. Give episode_starts=, or whole trajectories."
                )
            return np.arange(rows)
        if len(starts := checked_starts(episode_starts)) != rows:
            raise ValueError(f"There are {len(starts):,} episode_starts for {rows:,} observations.")
        return np.cumsum(starts)

    def _legal(self, action_masks: Any, rows: int) -> np.ndarray:
        if not isinstance(self.action_space, spaces.Discrete):
            raise ValueError(f"action_masks needs Discrete actions, not {self.action_space}.")
        legal = checked_masks(action_masks, rows, int(self.action_space.n))
        if not legal.any(axis=1).all():
            raise ValueError("action_masks leaves no legal action. Mark at least one with 1.")
        return legal

    def _check_env(self, env: Any) -> Any:
        observation_space, action_space, coder, _ = _Spaces.of(env)
        check_same_coding(self.coder, coder)
        ours, theirs = self.policy.observations, RowFormat(observation_space, "observation")
        same_choices = (
            ours.width == theirs.width and (ours.high == theirs.high)[ours.categorical].all()
        )
        if action_space != self.action_space or not same_choices:
            raise ValueError(
                f"The agent observes {self.observation_space} and acts in {self.action_space}, but "
                f"the environment has {observation_space} and {action_space}. Give one like the "
                "environment it was trained on."
            )
        return env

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
