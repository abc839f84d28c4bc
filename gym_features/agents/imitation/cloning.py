"""Behavioural cloning: supervised learning of an expert's actions.

loss = the mean over labelled rows of -log policy(action | observation)
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np

from gym_features import checks, storage
from gym_features.agents.demonstrations.data import Demonstrations, as_demonstrations
from gym_features.agents.demonstrations.experts import Expert, Teacher, no_labels
from gym_features.agents.demonstrations.rollouts import Rollout, Scene
from gym_features.agents.imitation import saving
from gym_features.agents.imitation.architecture import checked_architecture
from gym_features.agents.imitation.inputs import input_names
from gym_features.agents.imitation.judges import (
    FEWEST_CLONES,
    ByAnswers,
    ByReturn,
    Judge,
    Questions,
)
from gym_features.agents.imitation.labelled import NO_ROWS, Labelled, episode_numbers
from gym_features.agents.imitation.lesson import Lesson, Watcher
from gym_features.agents.imitation.mask_search import Clone, MaskSearch, search
from gym_features.agents.imitation.policy import ClonedPolicy, State
from gym_features.agents.imitation.suspects import suspects
from gym_features.agents.imitation.training import Losses, Plan, train, train_autoencoder
from gym_features.agents.keywords import naming_unknown
from gym_features.agents.playing.logs import Log, Logger
from gym_features.agents.playing.mask_memory import MaskMemory
from gym_features.agents.playing.pacing import Timer, check_callback, progress_shown, wants_stop
from gym_features.agents.playing.visits import Visits
from gym_features.agents.registry import Registered
from gym_features.coders.checked_layout import CheckedLayout
from gym_features.wrappers.interface import Interface

DEFAULT_EPOCHS = 20
FEWEST_DEFAULT_UPDATES = 1000
LEARNING_RATE, LINEAR_LEARNING_RATE = 3e-3, 3e-2
_COUNTS = "expert_queries", "num_timesteps"
_LOSSES = "training_loss", "validation_loss", "reconstruction_loss"


@naming_unknown
@dataclass(eq=False, repr=False)
class BehaviorCloning(Registered, name="bc"):
    """Learns a policy from demonstrations, by maximizing the likelihood of their actions.

    Args:
        env: A single or vector environment. `fit` takes only its spaces from it.
        expert: For `learn` and `search_mask`: a function of the raw observation, anything with
            `predict`, a `StateExpert` or a `Keyboard`. The default is the environment's own
            `expert_action()`. An expert abstains by answering None.
        head: "categorical" (the default for discrete actions), "gaussian" (for a Box), or with
            torch "mixture", "autoregressive" or "latent".
        history: How many of the latest observations the network sees.
        lstm: True, or a number of units, puts an LSTM before the head. It needs torch.
        drop_inputs: Inputs that the network never sees: positions in the flattened observation,
            keys of a Dict, or names from the environment's `observation_names`.
        input_masks: Has no effect, since `search_mask` needs no preparation.
        net_arch: The widths of the hidden layers. An empty list makes a linear clone.
        learning_rate: Adam's first step size, which falls to zero over each training. The default
            is 0.003, and 0.03 for a linear clone.
        batch_size: How many rows each gradient step takes.
        updates: Gradient steps for each training. The default is 20 epochs, and at least 1,000.
        validation_fraction: The share of new rows, by whole episodes, that is held out for the
            first half of a training.
        action_bins: Into how many values a categorical or autoregressive head cuts a range.
        components: How many Gaussians a mixture has.
        min_std: The least deviation of a Gaussian, as a share of half the action's range.
        sequence_length: Through how many steps the LSTM's gradient is followed.
        standardize: Give Box inputs a mean of 0 and a deviation of 1, clipped at ±10. The default
            is to do so unless they are coded.
        seed: The seed of the first weights, the batches and the environment.

    Attributes:
        training_loss: The mean negative log-likelihood of an action after the latest training.
        validation_loss: That of the held-out rows before they joined it, or None without any.
        expert_queries: How many times this agent has asked the expert.
    """

    env: Any
    expert: Expert = None
    _: KW_ONLY
    head: str | None = None
    history: int = 1
    lstm: bool | int = False
    drop_inputs: Sequence[int | str] = ()
    input_masks: bool = False
    net_arch: Sequence[int] = (64, 64)
    learning_rate: float | None = None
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
    PROGRESS: ClassVar[tuple[str, ...]] = (*_LOSSES, *_COUNTS)  # saved as they are
    # Settings that may change at any time.
    _CHECKS: ClassVar[dict[str, Callable[[str, Any], Any]]] = {
        "learning_rate": checks.positive,
        "batch_size": checks.whole_number,
        "updates": checks.whole_number,
        "validation_fraction": partial(checks.number, low=0, high=0.9),
        "sequence_length": checks.whole_number,
        "input_masks": checks.flag,
        "seed": partial(checks.whole_number, low=0),
    }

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
        self._rng, self._predict_rng = self.streams = np.random.default_rng(self.seed).spawn(2)

        observations = CheckedLayout(self.observation_space, "observation")
        actions = CheckedLayout(self.action_space, "action")
        shape = checked_architecture(vars(self), observations, actions)
        vars(self).update(vars(shape))
        self.policy = ClonedPolicy(observations, actions, shape, self._draw_seed())
        self.training_loss: float | None = None
        self.validation_loss: float | None = None
        self.expert_queries = self.num_timesteps = 0
        self.reconstruction_loss: float | None = None
        self.is_learning = False
        self.mask_memory = MaskMemory(self.observation_space, self.action_space)
        self.visits = Visits(self.interface)
        self._lesson: Lesson | None = None
        self.episode_log = np.empty((0, 2))
        self.labelled = NO_ROWS

    def __setattr__(self, name: str, value: Any) -> None:
        if "policy" in vars(self) and name in ("seed", *vars(self.policy.shape)):
            raise ValueError(f"{name} cannot change once the agent is made. Make another.")
        if name in self._CHECKS:
            is_optional = "None" in str(self.__dataclass_fields__[name].type)
            value = None if value is None and is_optional else self._CHECKS[name](name, value)
        super().__setattr__(name, value)

    def fit(
        self, observations: Any = None, actions: Any = None, episode_starts: Any = None
    ) -> Self:
        """Train on these demonstrations. They replace earlier ones; in DAgger they join them.

        Args:
            observations: An array with a row for each step. Or, alone: `Demonstrations`,
                `imitation`'s trajectories or transitions, or Minari's episodes. By default the
                agent trains on the labels that it holds.
            actions: The expert's action in each row.
            episode_starts: True in the first row of each episode. Memory needs it.
        """
        if observations is actions is episode_starts is None:
            self._check_labelled()
        else:
            shown = as_demonstrations(observations, actions, episode_starts)
            points = self._points(shown.observations)
            labels = self.policy.actions.checked(shown.actions)
            episodes = episode_numbers(shown.episode_starts, len(points), self.policy.remembers)
            if not self._AGGREGATES:
                self.labelled, self.visits = NO_ROWS, Visits(self.interface)
            self._add(points.copy(), labels, episodes + self.labelled.next_episode)
            if self.coder is None:
                self.visits.add(points)
        self._lesson = None
        with self.interface.learning():
            self._train()
        return self

    def learn(
        self,
        total_timesteps: int,
        callback: Callable[[Self], Any] | None = None,
        progress_bar: bool = False,
        *,
        callback_seconds: float | None = None,
        logger: Logger | storage.PathLike | None = None,
    ) -> Self:
        """Record the expert for `total_timesteps`, add that to the agent's rows, and train.

        It goes on from where the last call stopped, unless the environment has been used since.

        Args:
            total_timesteps: How many steps to take. With 0, it trains if it holds new labels.
            callback: Gets the agent after each training, and stops the run by returning False.
            progress_bar: Whether to show one.
            callback_seconds: Also call `callback` this often. The agent then has every label so
                far, and its network from before the round under way, which may be untrained.
            logger: A Stable-Baselines3 logger, or a folder for TensorBoard.
        """
        total = checks.whole_number("total_timesteps", total_timesteps, low=0)
        check_callback(callback)
        log = Log(logger, self, total, lambda: {"train/loss": self.training_loss})
        watcher = Watcher(partial(wants_stop, callback, self), Timer(callback_seconds))
        if total == 0:
            return self.fit() if self.labelled.held_out.any() else self
        lesson, self._lesson = self._lesson, None
        if lesson is None or not lesson.can_go_on(self.env, self.expert):
            lesson = self._new_lesson(self._own_env())
        back_to_trained = self._checkpoint()
        first, bar = self.num_timesteps, progress_shown(progress_bar, total, "Learning")

        def progress(done: int, share: float) -> None:
            show(done + int(share * (self.num_timesteps - first - done)))
            watcher.call_if_due()

        self.is_learning = True
        try:
            with self.interface.learning(), log, bar as show:
                for end, is_whole in self._rounds(first + total, lesson.rollout.size):
                    if lesson.unfinished:  # that round goes on, as if it had not been trained on
                        back_to_round, self.labelled = lesson.unfinished
                        back_to_round()
                    done = self.num_timesteps - first
                    self._record(lesson, end, end == first + total, watcher)
                    is_whole &= self.num_timesteps >= end
                    lesson.unfinished = None if is_whole else (self._checkpoint(), self.labelled)
                    if self.labelled.held_out.any():  # some labels are new
                        self._train(partial(progress, done))
                    back_to_trained = self._checkpoint()
                    show(self.num_timesteps - first)
                    log.write()
                    watcher.call()
                    if watcher.stops:
                        break
        except BaseException:
            back_to_trained()
            raise
        finally:
            self.is_learning = False
        lesson.pause()
        self._lesson = lesson
        if not self.n_labels:
            raise no_labels()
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
            observations: An array with a row for each step.
            episode_starts: True in the first row of each episode. Memory needs it.
            updates: How many gradient steps to take. The default is as for `fit`.
            corruption: The share of inputs that is blanked. To fill them in, the encoder must learn
                what they have in common, and not each one's noise (Vincent and others, 2008).
        """
        corruption = checks.number("corruption", corruption, 0, 0.9)
        if not self.net_arch:
            raise ValueError("A linear clone has no hidden layers to pretrain. Give net_arch.")
        if len(points := self._points(observations)) == 0:
            raise ValueError("There are no observations to pretrain on.")
        episodes = episode_numbers(episode_starts, len(points), self.policy.remembers)
        updates = self.updates if updates is None else checks.whole_number("updates", updates)
        blank = np.full((len(points), self.policy.actions.size), np.nan)
        data = Labelled.of(points, blank, episodes, self.policy.actions)
        plan = self._plan(len(points), updates)
        self._lesson = None
        self.reconstruction_loss = train_autoencoder(self.policy, data, plan, corruption, self._rng)
        return self

    def search_mask(
        self,
        env: Any = None,
        *,
        episodes: int = 1000,
        queries: int | None = None,
        candidates: int = 32,
    ) -> MaskSearch:
        """Find inputs that mislead the policy, and replace it by one that is trained without them.

        An input is dropped only if clones without it do better. If none is, the network stays.

        Args:
            env: Where to drive, if not in the agent's own environment. Some actions are random.
            episodes: The most episodes that a candidate is run for, to compare returns.
            queries: Instead of reading rewards, ask the expert this many times. The agent keeps
                the labels.
            candidates: The most sets of inputs to try without.
        """
        self._check_trained()
        self._check_labelled()  # a clone's file of format 1 has none
        if env is not None:
            self.interface.check(env)
        env = self._own_env() if env is None else env
        episodes = checks.whole_number("episodes", episodes, low=FEWEST_CLONES)
        candidates = checks.whole_number("candidates", candidates)
        policy, data, before, self._lesson = self.policy, self.labelled, self.expert_queries, None
        # A new clone has no earlier rounds to build on.
        plan = self._plan(self.n_labels, self.updates and self.updates * (1 + self._AGGREGATES))
        judge: Judge = ByReturn(env, episodes, self._draw_seed())
        if queries is not None:
            queries, lesson = checks.whole_number("queries", queries), self._new_lesson(env)
            questions = Questions(lesson, queries, self._rng)
            with self._keeping_labels(lesson):
                lesson.rollout.drive(questions.drive, steps=2**62, until=lambda: not questions.left)
            judge = ByAnswers(self.labelled, lesson.first_episode, plan)
        sets = suspects(policy, data, Rollout(env, self._draw_seed()), candidates, self._rng)
        own = Clone(policy, Losses(cast(float, self.training_loss), self.validation_loss))
        found, clone = search(own, data, plan, judge, sets, self._draw_seed())
        if clone is not own:
            policy.restore(clone.policy.arrays())
            vars(self).update(clone.losses._asdict(), reconstruction_loss=None)
        names = input_names(env, policy.observations)
        return replace(found, names=names, queries=self.expert_queries - before)

    def predict(
        self,
        observation: Any,
        state: State | None = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, State | None]:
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
        legal = self.mask_memory.masks_for(points, len(points), action_masks)
        self._check_trained()
        rng = None if deterministic else self._predict_rng
        actions, state = self.policy.act(points, state, starts, rng, legal)
        return (done.batch(actions) if is_batch else done.member(actions[0])), state

    def confidence(self, observations: Any) -> np.ndarray:
        """For a batch of first observations, the log-likelihood of each deterministic action."""
        self._check_trained()
        return self.policy.confidence(self._points(observations))

    @property
    def holds_episode(self) -> bool:
        """Whether the next `learn` would carry an episode on."""
        return self._lesson is not None

    @property
    def n_labels(self) -> int:
        """How many labelled rows the agent holds."""
        return self.labelled.n_labels

    @property
    def episode_returns(self) -> np.ndarray:
        """The return of each episode that ended during `learn`, whoever drove."""
        return self.episode_log[:, 0].copy()

    @property
    def episode_lengths(self) -> np.ndarray:
        """The length of each of those episodes."""
        return self.episode_log[:, 1].astype(int)

    @property
    def demonstrations(self) -> Demonstrations:
        """The labels that the agent holds. An episode is cut wherever a step has none."""
        self._check_labelled()
        return self.labelled.shown(self.policy.observations, self.policy.actions)

    def wrap(self, env: Any) -> Any:
        """A raw environment, single or vector, coded as this agent's was."""
        return self.interface.wrap(env)

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments that are in force, as JSON data."""
        return checks.plain({f.name: getattr(self, f.name) for f in fields(self) if f.kw_only})

    def save(self, path: storage.PathLike) -> None:
        """Write the agent and its labels as arrays and JSON. The expert is not saved."""
        saving.save(self, path)

    @classmethod
    def load(
        cls, path: storage.PathLike, env: Any = None, expert: Expert = None, **settings: Any
    ) -> Self:
        """Read a saved agent.

        Args:
            path: The file.
            env: The environment to go on learning in.
            expert: The expert to go on learning from.
            settings: Arguments of the constructor to change. They must keep the network's shape.
        """
        return saving.load(cls, path, env, expert, settings)

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts new episodes, as a loaded agent does."""
        return vars(self) | {"_lesson": None, "is_learning": False}

    def _rounds(self, goal: int, members: int) -> Iterator[tuple[int, bool]]:
        """The step at which each round ends, and whether it is whole. A clone's never is."""
        yield goal, False

    def _may_ask(self, lesson: Lesson) -> float:
        """How many more times the expert may be asked."""
        return np.inf

    def _drive(self, lesson: Lesson, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return lesson.teacher.drive(lesson.rollout, members)

    def _new_lesson(self, env: Any) -> Lesson:
        return Lesson(env, self.expert, self.policy, self._draw_seed(), self.labelled.next_episode)

    def _record(self, lesson: Lesson, end: int, exact: bool, watcher: Watcher) -> None:
        """Take steps until there have been `end`, or the expert may be asked no more."""
        rollout = lesson.rollout

        def drive(scene: Scene, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            self.visits.watch(scene.env, scene.points)
            if scene.masks is not None and len(members):
                self.mask_memory.note(scene.points[members], scene.masks[members])
            return self._drive(lesson, members)

        def pauses() -> bool:
            return watcher.timer.is_due or not self._may_ask(lesson)

        while self.num_timesteps < end and self._may_ask(lesson) and not watcher.stops:
            with self._keeping_labels(lesson):
                rollout.drive(drive, steps=end - self.num_timesteps, exact=exact, until=pauses)
            self.interface.follow_statistics()
            watcher.call_if_due()

    @contextmanager
    def _keeping_labels(self, lesson: Lesson) -> Iterator[None]:
        """Keep every label of the steps taken within, even if an error stops them."""
        rollout, teacher = lesson.rollout, lesson.teacher
        try:
            yield
        finally:
            rollout.keep_unused(teacher.latest)
            self.expert_queries, teacher.queries = self.expert_queries + teacher.queries, 0
            if rollout.has_steps:
                steps = rollout.take()
                self._add(steps.observations, steps.labels, steps.episodes + lesson.first_episode)
                if self.is_learning:
                    self.num_timesteps += len(steps.labels)
                    self.episode_log = np.concatenate([self.episode_log, steps.finished])

    def _add(self, observations: np.ndarray, labels: np.ndarray, episodes: np.ndarray) -> None:
        added = Labelled.of(observations, labels, episodes, self.policy.actions)
        self.labelled = self.labelled.joined(added)

    def _checkpoint(self) -> Callable[[], None]:
        """A function that takes back any training from now on. The labels stay."""
        weights = {name: array.copy() for name, array in self.policy.arrays().items()}
        progress = {name: getattr(self, name) for name in self.PROGRESS if name not in _COUNTS}
        stream = self._rng.bit_generator.state

        def go_back() -> None:
            self.policy.restore(weights)
            vars(self).update(progress)
            self._rng.bit_generator.state = stream

        return go_back

    def _train(self, show: Callable[[float], None] | None = None) -> None:
        """A copy is trained, so that the agent is whole at every moment."""
        data, plan = self.labelled, self._plan(self.n_labels, self.updates)
        draft = copy.copy(self.policy)
        # Pretrained layers keep the scales that they were trained with.
        rescales = self.reconstruction_loss is None
        losses = train(draft, data, plan, self._rng, show, rescales)
        self.policy.restore(draft.arrays())
        vars(self).update(losses._asdict())
        self.labelled = data._replace(held_out=np.zeros_like(data.held_out))

    def _plan(self, rows: int, updates: int | None) -> Plan:
        return Plan(
            updates or max(FEWEST_DEFAULT_UPDATES, DEFAULT_EPOCHS * rows // self.batch_size),
            self.learning_rate or (LEARNING_RATE if self.net_arch else LINEAR_LEARNING_RATE),
            self.batch_size,
            self.sequence_length,
            self.validation_fraction,
        )

    def _check_trained(self) -> None:
        if self.training_loss is None:
            held = f"`fit()` trains it on its {self.n_labels:,} labels"
            cure = held if self.n_labels else "use `fit` or `learn`"
            raise ValueError(f"The agent has not been trained: {cure}.")

    def _check_labelled(self) -> None:
        if not self.n_labels:
            raise ValueError("The agent holds no labels: give `fit` some, or use `learn`.")

    def _own_env(self) -> Any:
        if self.env is None:
            raise ValueError("This agent has no environment. Give it one: load(path, env=env).")
        return self.env

    def _draw_seed(self) -> int:
        return int(self._rng.integers(2**31))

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
