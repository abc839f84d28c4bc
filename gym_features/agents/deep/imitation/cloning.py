"""Behavioural cloning: supervised learning of an expert's actions.

loss = the mean over labelled rows of -log policy(action | observation)
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch

from gym_features import checks, storage
from gym_features.agents.deep.imitation import mask_search
from gym_features.agents.deep.imitation.architecture import checked_architecture
from gym_features.agents.deep.imitation.backprop import minimize, perceptron
from gym_features.agents.deep.imitation.cloned_policy import ClonedPolicy
from gym_features.agents.deep.imitation.lesson import Lesson
from gym_features.agents.deep.imitation.mask_search import MaskSearch
from gym_features.agents.deep.imitation.supervised import Batches, Labelled, hold_out, mean_loss
from gym_features.agents.deep.keywords import naming_unknown
from gym_features.agents.demonstrations.data import (
    Demonstrations,
    as_demonstrations,
    checked_starts,
    starts_of,
)
from gym_features.agents.demonstrations.experts import Expert, Teacher
from gym_features.agents.demonstrations.rollouts import Rollout, Scene, Steps
from gym_features.agents.playing.mask_memory import MaskMemory
from gym_features.agents.playing.pacing import check_callback, progress_shown, wants_stop
from gym_features.agents.registry import Registered
from gym_features.coders.checked_layout import CheckedLayout
from gym_features.wrappers.interface import Interface

DEFAULT_EPOCHS = 20
FEWEST_DEFAULT_UPDATES = 1000
_COUNTS = "expert_queries", "num_timesteps"
_LOSSES = "training_loss", "validation_loss", "reconstruction_loss"
_CHECKS: dict[str, Callable[[str, Any], float]] = {
    "learning_rate": checks.positive,
    "batch_size": checks.whole_number,
    "updates": checks.whole_number,
    "validation_fraction": partial(checks.number, low=0, high=0.9),
    "sequence_length": checks.whole_number,
    "seed": partial(checks.whole_number, low=0),
}


@naming_unknown
@dataclass(eq=False, repr=False)
class BehaviorCloning(Registered, name="bc"):
    """Learns a policy from demonstrations, by maximizing the likelihood of their actions.

    Args:
        env: A single or vector environment. `fit` takes only its spaces from it.
        expert: For `learn` and `search_mask`: a function of the raw observation, anything
            with `predict`, or a `StateExpert`. Left out, it is the environment's own.
        head: "categorical" (the default for discrete actions), "gaussian" (for a Box), "mixture",
            "autoregressive" or "latent".
        history: How many of the latest observations the network sees.
        lstm: True, or a number of units, puts an LSTM between the hidden layers and the head.
        input_masks: Train with random inputs hidden, so that `search_mask` can choose among them.
        net_arch: The widths of the hidden layers.
        learning_rate: Adam's first step size. It falls to zero over each training.
        updates: Gradient steps for each training. The default is 20 epochs, and at least 1,000.
        validation_fraction: The share of new rows, by whole episodes, that is held out for the
            first half of a training.
        action_bins: Into how many values a categorical or autoregressive head cuts a range.
        components: How many Gaussians a mixture has.
        min_std: The least deviation of a Gaussian, as a share of half the action's range.
        sequence_length: Through how many steps the LSTM's gradient is followed.
        standardize: Standardize Box inputs. The default is to do so unless they are coded.

    Attributes:
        training_loss: The mean negative log-likelihood of an action after the latest training.
        validation_loss: That of the held-out rows before they joined it, or None without any.
        expert_queries: How many labels this agent has asked the expert for.
        n_labels: How many labelled rows it holds.
    """

    env: Any
    expert: Expert = None
    _: KW_ONLY
    head: str | None = None
    history: int = 1
    lstm: bool | int = False
    input_masks: bool = False
    net_arch: Sequence[int] = (64, 64)
    learning_rate: float = 3e-3
    batch_size: int = 256
    updates: int | None = None
    validation_fraction: float = 0.1
    action_bins: int = 21
    components: int = 5
    min_std: float = 0.1
    sequence_length: int = 64
    standardize: bool | None = None
    seed: int | None = None

    family = "imitation"
    needs_menu = False
    usual_settings: ClassVar = {"steps": 20_000}
    _AGGREGATES = False  # whether `fit` keeps the earlier rows
    _PROGRESS: ClassVar[tuple[str, ...]] = (*_LOSSES, *_COUNTS)  # saved as they are

    def __post_init__(self) -> None:
        if isinstance(self.env, Interface):  # from `load`
            self.interface, self.env = self.env, None
        else:
            self.interface = Interface.of(self.env)
            if self.expert is not None:
                Teacher(self.expert, self.env)  # refuses one that does not fit
        self.observation_space = self.interface.observation_space
        self.action_space, self.coder = self.interface.action_space, self.interface.coder
        # `predict` draws from its own stream, so that using the agent changes nothing it learns.
        self._rng, self._predict_rng = np.random.default_rng(self.seed).spawn(2)

        actions = CheckedLayout(self.action_space, "action")
        shape = checked_architecture(vars(self), actions, is_coded=self.coder is not None)
        vars(self).update(vars(shape))
        with self._seeded_torch():
            self.policy = ClonedPolicy(
                CheckedLayout(self.observation_space, "observation"), actions, shape
            )
        self.training_loss: float | None = None
        self.validation_loss: float | None = None
        self.expert_queries = self.num_timesteps = 0
        self.reconstruction_loss: float | None = None
        self.is_learning = False
        self._mask_memory = MaskMemory(self.observation_space, self.action_space)
        self._lesson: Lesson | None = None
        self._episode_log = np.empty((0, 2))
        self._data: Labelled | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if "policy" in vars(self) and name in ("seed", *vars(self.policy.shape)):
            raise ValueError(f"{name} cannot change once the agent is made. Make another.")
        if name in _CHECKS and not (value is None and name in ("updates", "seed")):
            value = _CHECKS[name](name, value)
        super().__setattr__(name, value)

    def fit(
        self, observations: Any = None, actions: Any = None, episode_starts: Any = None
    ) -> Self:
        """Train on these demonstrations. They replace earlier ones; in DAgger they join them.

        Args:
            observations: An array with a row for each step. Or, alone: `Demonstrations`,
                `imitation`'s trajectories or transitions, or Minari's episodes. Left out, the
                agent trains on the labels that it holds.
            actions: The expert's action in each row.
            episode_starts: True in the first row of each episode. Memory needs it.
        """
        if observations is not None or self._data is None:
            shown = as_demonstrations(observations, actions, episode_starts)
            points = self._points(shown.observations)
            labels = self.policy.actions.checked(shown.actions)
            episodes = self._episode_numbers(shown.episode_starts, len(points))
            if not self._AGGREGATES:
                self._data = None
            self._add(points.copy(), labels.copy(), episodes + self._next_episode())
        self._lesson, back_to_trained = None, self._checkpoint()
        try:
            with self.interface.learning():
                self._train()
        except BaseException:
            back_to_trained()
            raise
        return self

    def learn(
        self,
        total_timesteps: int,
        callback: Callable[[Self], Any] | None = None,
        progress_bar: bool = False,
    ) -> Self:
        """Record the expert for `total_timesteps`, add that to the agent's rows, and train.

        It goes on from where the last call stopped, unless the environment has been used since.
        `callback` gets the agent after each training, and stops the run by returning False.
        """
        total = checks.whole_number("total_timesteps", total_timesteps)
        check_callback(callback)
        lesson, self._lesson = self._lesson, None
        if lesson is None or not lesson.can_go_on(self.env, self.expert):
            seed, first = self._draw_seed(), self._next_episode()
            lesson = Lesson(self._own_env(), self.expert, self.policy, seed, first)
        back_to_trained = self._checkpoint()
        if lesson.unfinished:  # that round goes on, as if it had not been trained on
            back_to_round, self._data = lesson.unfinished
            back_to_round()
        rollout, begun = lesson.rollout, lesson.rollout.count

        def drive(scene: Scene, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            if scene.masks is not None and len(members):
                self._mask_memory.note(scene.points[members], scene.masks[members])
            return self._drive(lesson, members)

        self.is_learning = True
        try:
            with self.interface.learning(), progress_shown(progress_bar, total, "Learning") as show:
                for steps, is_whole in self._rounds(total, rollout.size):
                    done = rollout.count - begun
                    self._keep(rollout.run(drive, steps=steps, exact=done + steps == total), lesson)
                    self.interface.follow_statistics()
                    lesson.unfinished = None if is_whole else (self._checkpoint(), self._data)
                    self._train(show, done, rollout.count - begun)
                    back_to_trained = self._checkpoint()
                    if wants_stop(callback, self):
                        break
        except BaseException:
            back_to_trained()
            if rollout.has_steps:  # labels can be costly
                self._keep(rollout.take(), lesson)
            raise
        finally:
            self.is_learning = False
        lesson.pause()
        self._lesson = lesson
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
        policy, points = self.policy, self._points(observations)
        if len(points) == 0:
            raise ValueError("There are no observations to pretrain on.")
        episodes = self._episode_numbers(episode_starts, len(points))
        if updates is None:
            updates = self._updates(len(points))
        updates = checks.whole_number("updates", updates)
        self._lesson = None
        policy.calibrate_inputs(points)
        with self._seeded_torch():
            decoder = perceptron(*reversed(self.net_arch), policy.n_inputs)
        unlabelled = Labelled(points, points[:, :0], episodes, np.zeros(len(points), bool))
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
        if not self.input_masks or self.training_loss is None:
            raise ValueError("search_mask needs an agent that was trained with input_masks=True.")
        if env is not None:
            self.interface.check(env)
        env = self._own_env() if env is None else env
        episodes = checks.whole_number("episodes", episodes)
        candidates = checks.whole_number("candidates", candidates, low=4)
        start, asked, self._lesson = partial(Rollout, env, self._draw_seed()), 0, None
        if queries is None:
            score = mask_search.by_return(self.policy, start, episodes)
        else:
            queries = checks.whole_number("queries", queries)
            answers = mask_search.ask_where_masks_disagree(
                self.policy, start(), self.expert, queries, self._rng
            )
            asked = int(answers.held_out.sum())
            score = mask_search.by_loss(self.policy, self._batches(answers))
        self.expert_queries += asked
        found = mask_search.search(score, len(self.policy.mask), candidates, self._rng)
        self.policy.mask = found.mask.copy()
        return replace(found, names=mask_search.input_names(env), queries=asked)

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
        points = self._points(observation, is_batch)
        starts = None
        if episode_start is not None and state is not None:
            starts = np.asarray(episode_start, bool).ravel()
            if len(starts) not in (1, len(points)):
                raise ValueError(f"episode_start needs one flag for each of {len(points)} rows.")
        legal = self._mask_memory.masks_for(points, len(points), action_masks)
        if self.training_loss is None:
            held = f"`fit()` trains it on its {self.n_labels:,} labels"
            cure = held if self.n_labels else "use `fit` or `learn`"
            raise ValueError(f"The agent has not been trained: {cure}.")
        rng = None if deterministic else self._predict_rng
        actions, state = self.policy.act(points, state, starts, rng, legal)
        return (done.batch(actions) if is_batch else done.member(actions[0])), state

    @property
    def holds_episode(self) -> bool:
        """Whether the next `learn` would carry an episode on."""
        return self._lesson is not None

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

    @property
    def demonstrations(self) -> Demonstrations:
        """The labels that the agent holds."""
        if (data := self._data) is None:
            raise ValueError("The agent holds no labels yet: use `fit` or `learn`.")
        starts = starts_of(data.episodes)
        return Demonstrations(
            self.policy.observations.batch(data.observations.copy()),
            self.policy.actions.batch(data.actions.copy()),
            None if starts.all() else starts,
        )

    def wrap(self, env: Any) -> Any:
        """A raw environment, single or vector, coded as this agent's was."""
        return self.interface.wrap(env)

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments that are in force, as JSON data."""
        return checks.plain({f.name: getattr(self, f.name) for f in fields(self) if f.kw_only})

    def save(self, path: storage.PathLike) -> None:
        """Write the agent and its labels as arrays and JSON. The expert is not saved."""
        header = {
            "agent": type(self).__name__,
            "name": self.agent_name,
            **self.interface.settings(),
            "settings": self.settings(),
            "progress": {name: getattr(self, name) for name in self._PROGRESS},
            "streams": [rng.bit_generator.state for rng in (self._rng, self._predict_rng)],
        }
        arrays = self.policy.arrays() | {"episode_log": self._episode_log}
        if self._mask_memory.has_masks:
            arrays["seen_masks"] = self._mask_memory.seen
        if self._data is not None:
            arrays |= {f"labelled.{name}": array for name, array in self._data._asdict().items()}
        storage.write_agent(path, header, arrays)

    @classmethod
    def load(cls, path: storage.PathLike, env: Any = None, expert: Expert = None) -> Self:
        """Read a saved agent. To go on learning, give it an environment, and its expert again."""
        header, arrays = storage.read_agent(path)
        if header.get("agent") != cls.__name__:
            raise ValueError(
                f"{path} holds {header.get('agent')}, not {cls.__name__}. Use gf.load(path)."
            )
        with storage.reading(path):
            agent = cls(Interface.from_settings(header), expert, **header["settings"])
            vars(agent).update({name: header["progress"][name] for name in cls._PROGRESS})
            for rng, state in zip((agent._rng, agent._predict_rng), header["streams"], strict=True):
                rng.bit_generator.state = state
            agent.policy.restore(arrays)
            agent._episode_log = arrays["episode_log"].reshape(-1, 2)
            agent._mask_memory.seen[...] = arrays.get("seen_masks", 0)
            if "labelled.episodes" in arrays:
                columns = (arrays[f"labelled.{name}"] for name in Labelled._fields)
                agent._data = Labelled(*columns).checked_for(agent.policy)
        if env is not None:
            agent.env, agent.interface = env, agent.interface.moved_to(env)
        return agent

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts new episodes, as a loaded agent does."""
        return vars(self) | {"_lesson": None, "is_learning": False}

    def _rounds(self, total: int, members: int) -> Iterator[tuple[int, bool]]:
        """The steps of each round, and whether it is whole. A clone's one round never is."""
        yield total, False

    def _drive(self, lesson: Lesson, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return lesson.teacher.drive(lesson.rollout, members)

    def _keep(self, steps: Steps, lesson: Lesson) -> None:
        self.expert_queries += len(steps.labels)
        self.num_timesteps += len(steps.labels)
        self._episode_log = np.concatenate([self._episode_log, steps.finished])
        self._add(steps.observations, steps.labels, steps.episodes + lesson.first_episode)

    def _add(self, observations: np.ndarray, actions: np.ndarray, episodes: np.ndarray) -> None:
        added = Labelled(observations, actions, episodes, np.ones(len(episodes), bool))
        self._data = added if self._data is None else self._data.joined(added)

    def _next_episode(self) -> int:
        return 0 if self._data is None else int(self._data.episodes[-1]) + 1

    def _checkpoint(self) -> Callable[[], None]:
        """A function that takes back any training from now on. The labels stay."""
        weights = {name: array.copy() for name, array in self.policy.arrays().items()}
        progress = {name: getattr(self, name) for name in self._PROGRESS if name not in _COUNTS}
        stream = self._rng.bit_generator.state

        def go_back() -> None:
            self.policy.restore(weights)
            vars(self).update(progress)
            self._rng.bit_generator.state = stream

        return go_back

    def _train(
        self, show: Callable[[int], None] | None = None, start: int = 0, end: int = 0
    ) -> None:
        """Train on all rows, while moving a progress bar from `start` to `end`."""
        policy, data = self.policy, self._data
        assert data is not None
        # Only rows that the network has never seen can test it.
        held_out, updates = data.held_out.copy(), self._updates(len(data.episodes))
        held_out[data.held_out] = hold_out(
            data.episodes[data.held_out], self.validation_fraction, self._rng
        )
        whole = data._replace(held_out=np.zeros_like(held_out))

        def losses() -> Iterator[float]:
            batches = self._batches(data._replace(held_out=held_out))
            source, self.validation_loss = batches.losses(self._rng), None
            for update in range(updates):
                if update == updates // 2 and held_out.any():
                    self.validation_loss = mean_loss(policy, batches.validation())
                    source = self._batches(whole).losses(self._rng)
                if show is not None and (updates - update) % 50 == 1:
                    show(start + (end - start) * (update + 1) // updates)
                yield next(source)

        # A pretrained encoder keeps the scales that it was trained with.
        if self.reconstruction_loss is None:
            policy.calibrate_inputs(data.observations)
        policy.calibrate_actions(data.actions)
        with policy.threads():
            self.training_loss = minimize([policy], losses(), updates, self.learning_rate)
        self._data = whole

    def _updates(self, rows: int) -> int:
        return self.updates or max(FEWEST_DEFAULT_UPDATES, DEFAULT_EPOCHS * rows // self.batch_size)

    def _batches(self, data: Labelled) -> Batches:
        return Batches(self.policy, data, self.batch_size, self.sequence_length)

    def _own_env(self) -> Any:
        if self.env is None:
            raise ValueError("This agent has no environment. Give it one: load(path, env=env).")
        return self.env

    def _draw_seed(self) -> int:
        return int(self._rng.integers(2**31))

    @contextmanager
    def _seeded_torch(self) -> Iterator[None]:
        """Layers draw their first weights from torch's global generator, so borrow it."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self._draw_seed())
            yield

    def _points(self, observations: Any, is_batch: bool = True) -> np.ndarray:
        seen = self.policy.observations
        try:
            return seen.checked(observations) if is_batch else seen.checked_one(observations)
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
