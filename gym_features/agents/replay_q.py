"""Q-learning from stored experience, for simulators whose steps are slow or costly.

Each step is stored. For each one, `replays` stored steps are learnt from again, in stretches:

    G <- R + gamma [(1 - lambda) max_a Q(S', a) + lambda G'] + a bonus if S' is rare
    Q(S, A) moves towards G - 0.6 [max_a Q(S, a) - Q(S, A)]

That is Peng's Q(lambda) with advantage learning, which replay/rehearsal.py works out. Q is a small
network: Q(S, A) = V(S) + an advantage for each dimension of A.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from gym_features.agents.exploration import EpsilonGreedy
from gym_features.agents.playing.pacing import progress_shown
from gym_features.agents.replay import experience, logs
from gym_features.agents.replay.critic import Critic, find_choose, new_units
from gym_features.agents.replay.experience import Experience, find_remember
from gym_features.agents.replay.heads import MAX_LEVELS, Actions, Levels
from gym_features.agents.replay.inputs import ENDLESS, Reading
from gym_features.agents.replay.network import AVERAGE, BATCH, LIVE, Shape, Weights
from gym_features.agents.replay.rehearsal import ROUND, Lesson, new_plan, rehearse
from gym_features.agents.replay.store import NO_SLOT, Seen
from gym_features.agents.rules import (
    ControlAgent,
    Derived,
    Diverged,
    Learner,
    Number,
    PerEpisode,
    State,
    Step,
    Stored,
    fixed,
    kernel,
    setting,
)
from gym_features.checks import number, whole_number
from gym_features.coders.base import check_feature_count
from gym_features.jit import Bound, bind
from gym_features.jit.addresses import call_at

# At first it acts at random. After n steps it still does so at least this many times in n.
_RANDOM_STEPS = 150
# The policy is an average of the weights, over at first 100 updates and then ever more.
_AVERAGING, _AVERAGING_HALVED_AT = 0.01, 3000
# A log supports an action that it takes at least this share as often as a random policy would.
# That is halved once there is a tenth as much new experience, so a short log soon lets go.
_CAUTION, _CAUTION_HALVED_AT = 0.15, 0.1
# While nothing has been found, an action is repeated this often, so as to get somewhere.
_PERSISTENCE = 0.7
_GAP, _FOCUS = 0.6, 0.4  # see `Lesson`
_FEWEST_ROUNDS = 300
_MAX_WEIGHTS = 2**26
# Examples of their types.
_SEEN = Seen(np.zeros(0, np.uint32), np.zeros(0), np.zeros(0, np.int8))
_STREAM = np.zeros(1, np.uint64)


@kernel
def replay_q(agent: Learner, t: Step) -> int:
    if t.number == 0:
        agent.newest = remember(agent, t.features, NO_SLOT)
    agent.critic.heads.split(t.action, agent.experience.store.complete(agent.newest, t.reward))
    agent.newest = remember(agent, t.next, agent.newest)
    agent.owed += agent.replays if agent.experience.is_measured() else 0
    if t.ended:
        return 0
    is_lost = agent.experience.is_lost() and agent.curiosity > 0
    if is_lost and len(t.next.legal) == 0 and agent.random() < _PERSISTENCE:
        return t.action
    return agent.next_action(t)


@kernel
def remember(agent: Learner, state: State, previous: int) -> int:
    arguments = agent.experience, agent.critic.inputs, seen(agent, state), previous, state.terminal
    return call_at(agent.remember_at, arguments)


@kernel
def choose(agent: Learner, state: State, plane: int, epsilon: float, noise: float) -> int:
    arguments = agent.critic, plane, seen(agent, state), epsilon, noise, agent.stream
    return call_at(agent.choose_at, arguments)


@kernel
def seen(agent: Learner, state: State) -> Seen:
    for index in range(len(state.point)):
        state.point[index] = min(max(state.point[index], -ENDLESS), ENDLESS)
    return Seen(state.rows, state.point if len(agent.scales) else state.values, state.legal)


class ReplayQ(ControlAgent, name="replay-q"):
    """Learns in few steps, by going over its experience many times.

    It takes a raw or a coded environment, with Box, Discrete, MultiDiscrete or MultiBinary actions,
    and needs no bounds on the observations and no scale of the rewards.

    Args:
        learning_rate: Adam's step size.
        trace_decay: Lambda. A low one suits noisy rewards, and a high one distant consequences.
        replays: How many stored steps it learns from for each new one. Time grows in proportion.
        epsilon: The share of actions that stay random, in one dimension.
        noise: The deviation added to a continuous action, as a share of half its range.
        curiosity: Scales the bonus for rare states, which fades once rewards tell states apart.
        levels: How many evenly spaced values a continuous action takes in each dimension.
        width: The units in each of the two hidden layers.
        buffer_size: The most states that it keeps. By default, a million or what fits in 512 MB.
    """

    learning_rate = 1e-3
    trace_decay: float = setting(0.5, number, 0, 1, compiled=False)
    replays: int = setting(128, whole_number, 1, 10**6)
    epsilon: float = setting(0.03, number, 0, 1)
    noise: float = setting(0.2, number, 0)
    curiosity: float = setting(1.0, number, 0)
    levels: int = setting(33, whole_number, 2, MAX_LEVELS, compiled=False, once=True)
    width: int = setting(64, whole_number, 16, 1024, compiled=False, once=True)
    buffer_size: int | None = setting(None, whole_number, 2 * ROUND, 2**31, once=True)
    final_learning_rate, learning_rate_steps = fixed(None), fixed(None)
    initial_value, exploration = fixed(0.0), fixed(EpsilonGreedy(0.0))

    family, needs, needs_menu = "replay", "nothing", False
    usual_settings: ClassVar[Mapping[str, Any]] = {}

    network = Stored(lambda agent: agent.shape.new_weights(agent.generator(0)))
    habits = Stored(lambda _: Weights(np.zeros((5, 0), np.float32), np.zeros(0, np.int64)), True)
    scales = Stored(lambda agent: agent.reading.new_scales())
    units = Stored(lambda _: new_units())
    experience = Stored(lambda agent: agent.new_experience(), grows=True)
    owed, fitted_at = Number(0), Number(0)
    newest = PerEpisode((), np.int64)  # the number of the episode's latest slot
    critic = Derived(lambda agent: agent.new_critic())
    choose_at = Derived(lambda agent: find_choose(agent.critic, 0, _SEEN, 0.0, 0.0, _STREAM))
    remember_at = Derived(
        lambda agent: find_remember(agent.experience, agent.critic.inputs, _SEEN, 0, False)
    )

    rule = staticmethod(replay_q)

    @staticmethod
    def act(agent: Learner, state: State) -> int:
        memory, heads = agent.experience, len(agent.critic.heads.spans)
        early = _RANDOM_STEPS / memory.store.tally[0].added if agent.critic.units[0].rounds else 1.0
        epsilon = max(early, agent.epsilon / heads)
        return choose(agent, state, LIVE, epsilon, agent.noise)

    @staticmethod
    def greedy(agent: Learner, state: State) -> int:
        return choose(agent, state, AVERAGE, 0.0, 0.0)

    @staticmethod
    def action_values(agent: Learner, state: State, values: np.ndarray) -> None:
        agent.greedy(state)
        agent.critic.value_levels(values)

    @staticmethod
    def state_value(agent: Learner, state: State) -> float:
        agent.greedy(state)
        return agent.critic.best_value()

    @staticmethod
    def has_room(agent: Learner, steps: int) -> bool:
        return agent.owed < ROUND and agent.experience.has_room(2 * steps)

    def fit(
        self,
        observations: Any,
        actions: Any = None,
        rewards: Any = None,
        next_observations: Any = None,
        terminated: Any = None,
        *,
        progress_bar: bool = False,
    ) -> Self:
        """Learn from a log: arrays with a row for each step, a Minari data set or `Demonstrations`.

        From then on it keeps to actions that its experience supports, and `learn` widens that.
        """
        given = observations, actions, rewards, next_observations, terminated
        log = logs.checked(self.interface.reader, self.actions, *given)
        self.experience = logs.added(
            log, self.experience, self.critic.inputs, self.interface.reader
        )
        if not self.interface.is_coded:
            self.visits.add(log.points)
        self.rebuild()
        if not self.habits.updates.size:
            self.habits = self.shape.new_weights(self.generator(1))
        self.fitted_at = self.num_timesteps
        rounds = max(len(log.rewards), _FEWEST_ROUNDS * ROUND // 128) * self.replays // ROUND
        with progress_shown(progress_bar, rounds, "Fitting") as show:
            for done in range(rounds):
                self.rehearse(0.0)
                show(done + 1)
        return self

    def q_values(self, observation: Any) -> np.ndarray:
        """Each action's value, or -inf where a log does not support it. It needs Discrete ones."""
        if not self.has_menu:
            raise ValueError(f"There is no list of the actions in {self.action_space} to value.")
        return super().q_values(observation)

    def value(self, observation: Any) -> Any:
        """The best action's value, for one observation or for each in a batch."""
        return self.state_values(observation)

    # The rest is for the machinery.

    @property
    def decoder(self) -> Levels | None:
        is_stock = type(self).decode_action is ReplayQ.decode_action
        return self.actions.decoder() if is_stock and not self.has_menu else None

    @property
    def keeps_points(self) -> bool:
        """The number of a state says nothing of it, so each of those is a feature instead."""
        is_number = self.coder.kind == "table" and self.observation_space.shape == ()
        return super().keeps_points and not is_number

    def set_up(self) -> None:
        self.actions = Actions(self.action_space, self.levels)
        self.reading = reading = Reading(self.coder, self.keeps_points)
        hidden = self.width, self.width
        self.shape = Shape(reading.inputs, reading.active, hidden, self.actions.outputs)
        cure = "Use fewer features or readings."
        check_feature_count(sum(self.shape.sizes), "The network", cure, _MAX_WEIGHTS)

    def generator(self, key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed or 0, key])

    def new_experience(self) -> Experience:
        sizes = self.mask_format.width, len(self.actions.heads.spans), self.buffer_size
        return experience.new(self.reading, *sizes, self.generator(2))

    def new_critic(self) -> Critic:
        network, habits = map(self.shape.network, (self.network, self.habits))
        heads, inputs = self.actions.heads, self.reading.over(self.shape.new_batch(), self.scales)
        blocked = np.zeros((BATCH, len(heads.advantages)), bool)
        return Critic(network, habits, inputs, heads, self.units, blocked)

    def rebuild_kernels(self) -> None:
        super().rebuild_kernels()
        self._round: Bound | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_round": None}

    def make_room(self) -> None:
        if self.owed >= ROUND:  # which comes often, and needs no kernel to be bound again
            while self.owed >= ROUND:
                self.rehearse(self.curiosity * self.experience.notes["bonus"][0])
                self.owed -= ROUND
            return
        self.experience = experience.with_room(
            self.experience, 2 * getattr(self.env, "num_envs", 1)
        )
        if self.experience.is_due():
            self.rebuild()
        super().make_room()

    def rehearse(self, bonus: float) -> None:
        """One round. Called from here, it is compiled once for every path and every task."""
        store, novelty, _ = self.experience
        since_fit = self.num_timesteps - self.fitted_at
        newer = since_fit / max(store.tally["added"][0] - since_fit, 1)
        self.units["caution"] = _CAUTION / (1 + newer / _CAUTION_HALVED_AT)
        averaging = _AVERAGING / (1 + store.size() / _AVERAGING_HALVED_AT)
        rates = self.gamma, self.trace_decay, self.learning_rate, averaging
        lesson = Lesson(*rates, float(bonus), _GAP, _FOCUS)
        if self._round is None:
            parts = self.learner.critic, store, novelty, new_plan(), self.learner.stream
            self._round = bind(rehearse, *parts, like=(lesson,))
        self._round(lesson)
        if not np.isfinite(self.units["spread"][0]):
            raise Diverged

    def rebuild(self) -> None:
        """Measure the scales and the bonus anew, from all the experience that there is."""
        was_lost, critic = self.experience.is_lost(), self.critic
        usual_reward = experience.measure(self.experience, critic.inputs)
        # The values of a search for novelty could dwarf those of what it has found.
        if not self.units["rounds"][0] or (was_lost and not self.experience.is_lost()):
            critic.start_values_at(usual_reward / max(1 - self.gamma, 0.01))

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        empty, shapes = self.experience, [each.shape for each in self.network]
        super().restore(arrays)
        experience.check(self.experience, empty, self.shape.inputs, self.actions.heads)
        if self.habits.parameters.size and [each.shape for each in self.habits] != shapes:
            raise ValueError("its networks differ in size")
        if not all(np.isfinite(each.parameters).all() for each in (self.network, self.habits)):
            raise ValueError("its weights are not finite")

    def encode_action(self, action: Any) -> int:
        return self.actions.encode(action)

    def decode_action(self, number: int) -> Any:
        return super().decode_action(number) if self.has_menu else self.actions.decode(int(number))
