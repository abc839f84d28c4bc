"""Behavioural cloning: supervised learning of an expert's actions."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from gym_features import checks
from gym_features.agents.deep.imitation import mask_search, supervised
from gym_features.agents.deep.imitation.backprop import minimize
from gym_features.agents.deep.imitation.clone import Clone
from gym_features.agents.deep.imitation.mask_search import MaskSearch
from gym_features.agents.deep.imitation.supervised import Batches, Labelled
from gym_features.agents.demonstrations.data import as_demonstrations, checked_starts
from gym_features.agents.demonstrations.experts import Teacher
from gym_features.agents.playing.pacing import check_callback, progress_shown, wants_stop
from gym_features.agents.playing.rollouts import EpisodeTally, Rollout, Steps, start_rollout
from gym_features.agents.registry import Registered

DEFAULT_EPOCHS = 20
FEWEST_DEFAULT_UPDATES = 1000


class BehaviorCloning(Clone, Registered, name="bc"):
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

    family = "imitation"
    needs_menu = False
    _AGGREGATES = False  # whether `fit` keeps the earlier rows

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
        with self.interface.learning():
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
        check_callback(callback)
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
            with (
                self.interface.learning(),
                progress_shown(progress_bar, total, "Learning") as show,
            ):
                done = 0
                for steps in self._rounds(rollout, teacher, total):
                    keep(steps)
                    self.interface.follow_statistics()
                    self._train(show, done, rollout.count)
                    done = rollout.count
                    if wants_stop(callback, self):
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
        if env is None:
            env = self.env
        else:
            self.interface.check(env)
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
