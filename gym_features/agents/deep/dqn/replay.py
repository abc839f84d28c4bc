"""SB3's replay buffers, extended with n-step returns, action masks and priorities together."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from gym_features import checks
from gym_features.agents.deep.dqn.sum_tree import SumTree
from gym_features.agents.replay.logs import Log
from gym_features.coders.layout import Layout
from gym_features.jit import bind, enlarged, kernel
from gym_features.jit.randomness import below, new_stream
from gym_features.pickling import Rebinding

# Added to every error, so that no transition becomes impossible to draw.
PRIORITY_FLOOR = 1e-6
_LARGE_BUFFER_BYTES = 1e9
_MARKS = "shown", "strayed"
_COLUMNS = "observations", "actions", "rewards", "dones", "timeouts", "next_masks", *_MARKS
_STORED = *_COLUMNS, "next_observations"


class Batch(NamedTuple):
    """Transitions as arrays, a row for each. The `next_` fields are from after the last step."""

    observations: Any
    next_observations: Any
    actions: np.ndarray
    returns: np.ndarray
    terminated: np.ndarray
    discounts: np.ndarray
    masks: np.ndarray  # the actions that are known to have been legal
    next_masks: np.ndarray
    weights: np.ndarray
    shown: np.ndarray
    slots: np.ndarray


class Replay(Rebinding, ReplayBuffer):
    """A first-in first-out buffer that draws uniformly, or by priority if `alpha` is given.

    By priority (Schaul et al., 2016), transition i is drawn with probability P(i) in proportion to
    (|error| + 1e-6) ** alpha. Its weight is P(i) ** -beta, divided by the largest in the batch.
    A new transition gets the highest priority seen so far.

    A *slot* numbers a transition: position in the buffer * n_envs + environment.

    Attributes:
        shown: Which transitions are demonstrations.
        strayed: Those whose action has been found poor. No return from before them goes past them.
    """

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        *args: Any,
        n_steps: int = 1,
        gamma: float = 0.99,
        alpha: float | None = None,
        **kwargs: Any,
    ) -> None:
        _warn_if_dense_and_large(buffer_size, observation_space)
        super().__init__(buffer_size, _compact(observation_space), action_space, *args, **kwargs)
        if self.optimize_memory_usage:
            raise ValueError("This buffer stores both observations: drop optimize_memory_usage.")
        self.n_steps = checks.whole_number("n_steps", n_steps)
        self.gamma = checks.number("gamma", gamma, 0, 1)
        self.alpha = None if alpha is None else checks.number("alpha", alpha, 0, 1)
        self.beta = 1.0
        # Without a stream of its own, the buffer draws just what SB3's would.
        self.stream: np.ndarray | None = None
        self.next_masks = np.ones((self.buffer_size, self.n_envs, action_space.n), np.int8)
        self.actions = self.actions.astype(np.int64, copy=False)
        self.shown, self.strayed = (np.zeros(self.dones.shape, bool) for _ in _MARKS)
        self.priorities = None if alpha is None else SumTree(self.buffer_size * self.n_envs)
        self._highest_priority = 1.0
        self._unranked = 0
        self._bind()

    def _bind(self) -> None:
        slots, table = np.zeros(1, np.int64), np.zeros((1, 1), np.float32)
        self._draw_uniformly = bind(_draw_uniformly, like=(np.zeros(1, np.uint64), 0, slots))
        steps = self.rewards, self.dones, self.timeouts, self.strayed, self.actions, self.next_masks
        like = 0, slots, 0.0, table, slots, table, self.next_masks
        self._follow = bind(_follow, *steps, like=like)

    def __getstate__(self) -> dict[str, Any]:
        filled = {name: _each(vars(self)[name], lambda a: a[: self.size()]) for name in _STORED}
        return super().__getstate__() | filled

    def __setstate__(self, state: dict[str, Any]) -> None:
        lacking = {name: np.zeros((0, state["n_envs"]), bool) for name in _MARKS}  # in format 1
        state, whole = lacking | state, functools.partial(enlarged, length=state["buffer_size"])
        super().__setstate__(state | {name: _each(state[name], whole) for name in _STORED})
        self.next_masks[self.size() :] = 1

    def add(self, *transition: Any, **named: Any) -> None:
        if self.full:
            self._clear(self.pos)
        super().add(*transition, **named)
        self._unranked += 1

    def add_ordinary(self, seen: np.ndarray, reached: Any, action: int, reward: float) -> None:
        """As `add`, but quicker, for a step of the only environment that ends no episode."""
        at = self.pos
        if self.full:
            self._clear(at)
        self.observations[at], self.next_observations[at] = seen, reached
        self.actions[at, 0, 0], self.rewards[at, 0] = action, reward
        self.pos = (at + 1) % self.buffer_size
        self.full |= self.pos == 0
        self._unranked += 1

    def add_shown(self, log: Log, layout: Layout) -> None:
        """Store demonstrations, an equal part for each environment. The last may start over."""
        count, room = len(log.rewards), self.buffer_size * self.n_envs
        if count > room:
            raise ValueError(
                f"There are {count:,} steps to learn from, and the model keeps {room:,}. Make it "
                f"with buffer_size={count + self.n_envs} or more."
            )
        self.cut_episodes()
        ends = ~np.roll(log.continues, -1)
        for rows in np.resize(np.arange(count), (self.n_envs, -(-count // self.n_envs))).T:
            seen, reached = layout.batch(log.points[rows]), layout.batch(log.next_points[rows])
            infos = [{"TimeLimit.truncated": not end} for end in log.terminated[rows]]
            self.add(seen, reached, log.levels[rows], log.rewards[rows], ends[rows], infos)
            self.shown[self.pos - 1] = True
        self.cut_episodes()

    def mask_newest(self, masks: np.ndarray) -> None:
        """Say which actions are legal after the step just added: a row for each environment."""
        self.next_masks[self.pos - 1] = masks

    def retract_newest(self, env: int) -> None:
        """End an episode one step sooner, as if by a time-out. That step then fills both places."""
        if self.size() > 1 and not self.dones[self.pos - 2, env]:
            self.dones[self.pos - 2, env] = self.timeouts[self.pos - 2, env] = 1
            for name in _STORED:
                for array, _ in _pairs(vars(self)[name], vars(self)[name]):
                    array[self.pos - 1, env] = array[self.pos - 2, env]

    def take_over(self, other: Any) -> None:
        """Fill this empty buffer from any of SB3's, with as many of the newest steps as fit."""
        # A lean buffer shares observations between steps, so its oldest step is half overwritten.
        lean = other.optimize_memory_usage
        order = np.arange(other.pos - other.size() + (lean and other.full), other.pos)
        order = order[-self.buffer_size :]
        count, later = len(order), other.observations if lean else other.next_observations
        held = vars(other)
        copies = [(vars(self)[name], held[name], order) for name in _COLUMNS if name in held]
        copies.append((self.next_observations, later, (order + lean) % other.buffer_size))
        for target, source, rows in copies:
            for ours, theirs in _pairs(target, source):
                if ours.shape[1:] != theirs.shape[1:]:
                    raise ValueError(
                        f"The buffer is of {other.observation_space} and {other.action_space}. "
                        "Give one from an environment like the model's."
                    )
                ours[:count] = theirs[rows]
        self.pos, self.full = count % self.buffer_size, count == self.buffer_size
        self._unranked = count
        # SB3's buffers do not mark where `learn` began again, but the observations jump there.
        for reached, seen in _pairs(self.next_observations, self.observations):
            jumps = np.any(reached[:count][:-1] != seen[1:count], axis=tuple(range(2, seen.ndim)))
            cuts = np.nonzero(jumps & (self.dones[:count][:-1] == 0))
            self.dones[cuts] = self.timeouts[cuts] = 1
        self.cut_episodes()

    def reset(self) -> None:
        super().reset()
        self._clear(slice(None))
        self._highest_priority, self._unranked = 1.0, 0
        if self.priorities is not None:
            self.priorities = SumTree(self.priorities.size)

    def cut_episodes(self) -> None:
        """End the running episodes as if by a time-out, so that no return reaches past a reset."""
        if self.size():
            running = self.dones[self.pos - 1] == 0
            self.dones[self.pos - 1, running] = self.timeouts[self.pos - 1, running] = 1

    def draw(self, batch_size: int, env: VecNormalize | None = None) -> Batch:
        """Like `sample`, but as arrays, and with masks, weights and slots."""
        slots, weights = self._choose_slots(batch_size)
        rewards = np.zeros((batch_size, self.n_steps), np.float32)
        last, ends = np.empty(batch_size, np.int64), np.empty((2, batch_size), np.float32)
        masks = np.empty((2, batch_size, self.next_masks.shape[2]), np.int8)
        newest = (self.pos - 1) % self.buffer_size
        self._follow(newest, slots, self.gamma, rewards, last, ends, masks)
        return Batch(
            observations=self._normalize_obs(_take(self.observations, slots), env),
            next_observations=self._normalize_obs(_take(self.next_observations, last), env),
            actions=self.actions.take(slots),
            returns=self._normalize_reward(rewards, env).dot(_powers(self.gamma, self.n_steps)),
            terminated=ends[0],
            discounts=ends[1],
            masks=masks[0],
            next_masks=masks[1],
            weights=weights,
            shown=self.shown.take(slots),
            slots=slots,
        )

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> Any:
        batch = self.draw(batch_size, env)
        is_dict = isinstance(batch.observations, dict)
        return (DictReplayBufferSamples if is_dict else ReplayBufferSamples)(
            observations=_each(batch.observations, self.to_torch),
            actions=self.to_torch(batch.actions[:, None]),
            next_observations=_each(batch.next_observations, self.to_torch),
            dones=self.to_torch(batch.terminated[:, None]),
            rewards=self.to_torch(batch.returns[:, None]),
            discounts=self.to_torch(batch.discounts[:, None]),
        )

    def update_priorities(self, slots: np.ndarray, errors: np.ndarray) -> None:
        """Rank the transitions in `slots` by their new TD errors."""
        if self.priorities is None:
            raise ValueError("This buffer draws uniformly: give it `alpha` to use priorities.")
        if not self.full and np.max(slots) >= self.pos * self.n_envs:
            raise ValueError(f"Slot {np.max(slots)} is empty: give the slots of a drawn batch.")
        self._rank_new_transitions(self.priorities)
        priorities = (np.abs(errors, dtype=np.float64) + PRIORITY_FLOOR) ** self.alpha
        self.priorities.assign(slots, priorities)
        self._highest_priority = max(self._highest_priority, priorities.max())

    def _clear(self, at: int | slice) -> None:
        """What `add` or `add_ordinary` may not overwrite."""
        self.next_masks[at] = 1
        self.dones[at] = self.timeouts[at] = self.shown[at] = self.strayed[at] = 0

    def _choose_slots(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        if self.size() == 0:
            raise ValueError("There is nothing to draw: add a transition first.")
        if self.priorities is not None:
            if self.stream is None:
                self.stream = new_stream(np.random.SeedSequence(np.random.randint(2**31)))  # noqa: NPY002
            self._rank_new_transitions(self.priorities)
            slots, priorities = self.priorities.draw(count, self.stream)
            return slots, np.divide(priorities.min(), priorities, dtype=np.float32) ** self.beta
        if self.stream is None:
            positions = np.random.randint(self.size(), size=count, dtype=np.int64)  # noqa: NPY002
            slots = positions * self.n_envs + np.random.randint(self.n_envs, size=count)  # noqa: NPY002
        else:
            slots = np.empty(count, np.int64)
            self._draw_uniformly(self.stream, self.size() * self.n_envs, slots)
        return slots, np.ones(count, np.float32)

    def _rank_new_transitions(self, priorities: SumTree) -> None:
        """Enter all that was added since the last draw in one call, which keeps `add` quick."""
        if self._unranked:
            first = self.pos - min(self._unranked, self.buffer_size)
            slots = np.arange(first * self.n_envs, self.pos * self.n_envs) % priorities.size
            priorities.assign(slots, np.full(len(slots), self._highest_priority))
            self._unranked = 0


class DictReplay(Replay, DictReplayBuffer):  # type: ignore[misc]
    """`Replay` for Dict observations."""


def draw_batch(buffer: ReplayBuffer, size: int, gamma: float, env: VecNormalize | None) -> Batch:
    """A batch from any SB3 buffer. Only a `Replay` has masks, weights and slots to give."""
    if isinstance(buffer, Replay):
        return buffer.draw(size, env)
    samples = buffer.sample(size, env=env)

    def column(tensor: Any, dtype: type = np.float32) -> np.ndarray:
        return np.ascontiguousarray(tensor.cpu().numpy().reshape(size), dtype)

    discounts = samples.discounts
    masks = np.ones((size, buffer.action_space.n), np.int8)  # type: ignore[attr-defined]
    return Batch(
        observations=samples.observations,
        actions=column(samples.actions, np.int64),
        returns=column(samples.rewards),
        next_observations=samples.next_observations,
        terminated=column(samples.dones),
        discounts=np.full(size, gamma, np.float32) if discounts is None else column(discounts),
        masks=masks,
        next_masks=masks,
        weights=np.ones(size, np.float32),
        shown=np.zeros(size, bool),
        slots=np.zeros(0, np.int64),
    )


@functools.lru_cache(1)
def _powers(gamma: float, count: int) -> np.ndarray:
    return gamma ** np.arange(count, dtype=np.float32)


def _each(stored: Any, function: Callable[[np.ndarray], Any]) -> Any:
    return {k: function(v) for k, v in stored.items()} if type(stored) is dict else function(stored)


def _take(stored: Any, slots: np.ndarray) -> Any:
    return _each(stored, lambda array: array.reshape(-1, *array.shape[2:]).take(slots, axis=0))


def _pairs(ours: Any, theirs: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    return (
        [(ours[key], theirs[key]) for key in ours] if isinstance(ours, dict) else [(ours, theirs)]
    )


def _compact(space: spaces.Space) -> spaces.Space:
    """Indices take four bytes each, whatever the environment emits."""
    if isinstance(space, spaces.MultiDiscrete) and np.abs([space.start, space.nvec]).max() < 2**30:
        return spaces.MultiDiscrete(space.nvec, np.int32, start=space.start)
    return space


def _warn_if_dense_and_large(buffer_size: int, space: spaces.Space) -> None:
    if isinstance(space, spaces.MultiBinary):
        features = spaces.flatdim(space)
        if (size := 2 * buffer_size * features) > _LARGE_BUFFER_BYTES:
            warnings.warn(
                f"{buffer_size:,} transitions of {features:,} dense features will take "
                f"{size / 1e9:.1f} GB. Indices take a few bytes each: use TileCoding without "
                "dense=True, or StateAggregation. Or lower buffer_size.",
                stacklevel=2,
            )


@kernel
def _draw_uniformly(stream: np.ndarray, filled: int, slots: np.ndarray) -> None:
    for i in range(len(slots)):
        slots[i] = below(stream, filled)


@kernel
def _follow(
    stored_rewards: np.ndarray,
    dones: np.ndarray,
    timeouts: np.ndarray,
    strayed: np.ndarray,
    actions: np.ndarray,
    stored_masks: np.ndarray,
    newest: int,
    slots: np.ndarray,
    gamma: float,
    rewards: np.ndarray,
    last: np.ndarray,
    ends: np.ndarray,
    masks: np.ndarray,
) -> None:
    """Follow each slot for n steps, or to the end of its episode or of what has been stored.

    `ends` gets the terminations and the discounts, and `masks` those at the start and at the end.
    """
    capacity, n_envs = dones.shape
    n_steps = rewards.shape[1]
    for i in range(len(slots)):
        position, env = divmod(slots[i], n_envs) if n_envs > 1 else (slots[i], 0)
        # A state's mask is kept by the step that led to it. Failing that, its action was legal.
        has_mask = position not in (0, newest + 1) and not dones[position - 1, env]
        for action in range(masks.shape[2]):
            is_taken = action == actions[position, env, 0]
            masks[0, i, action] = is_taken | (has_mask & stored_masks[position - 1, env, action])
        discount = 1.0
        for step in range(n_steps):
            rewards[i, step] = stored_rewards[position, env]
            discount *= gamma
            following = position + 1 if position + 1 < capacity else 0
            if dones[position, env] or position == newest or step == n_steps - 1:
                break
            if strayed[following, env]:
                break
            position = following
        last[i] = position * n_envs + env
        ends[0, i], ends[1, i] = dones[position, env] * (1 - timeouts[position, env]), discount
        for action in range(masks.shape[2]):
            masks[1, i, action] = stored_masks[position, env, action]
