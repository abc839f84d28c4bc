"""SB3's replay buffers, extended with n-step returns, action masks and priorities together."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from gym_features import checks
from gym_features.agents.deep.dqn.sum_tree import SumTree
from gym_features.jit import bind, kernel
from gym_features.jit.randomness import below, new_stream
from gym_features.pickling import Rebinding

# Added to every error, so that no transition becomes impossible to draw.
PRIORITY_FLOOR = 1e-6
_LARGE_BUFFER_BYTES = 1e9
_COLUMNS = "observations", "actions", "rewards", "dones", "timeouts", "next_masks"


class Batch(NamedTuple):
    """Transitions as arrays, a row for each. The `next_` fields are from after the last step."""

    observations: Any
    actions: np.ndarray
    returns: np.ndarray
    next_observations: Any
    terminated: np.ndarray
    discounts: np.ndarray
    next_masks: np.ndarray
    weights: np.ndarray
    slots: np.ndarray


class Replay(Rebinding, ReplayBuffer):
    """A first-in first-out buffer that draws uniformly, or by priority if `alpha` is given.

    By priority (Schaul et al., 2016), transition i is drawn with probability P(i) in proportion to
    (|error| + 1e-6) ** alpha. Its weight is P(i) ** -beta, divided by the largest in the batch.
    A new transition gets the highest priority seen so far.

    A *slot* numbers a transition: position in the buffer * n_envs + environment.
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
        self.priorities = None if alpha is None else SumTree(self.buffer_size * self.n_envs)
        self._highest_priority = 1.0
        self._unranked = 0
        self._bind()

    def _bind(self) -> None:
        slots, numbers = np.zeros(1, np.int64), np.zeros(1, np.float32)
        self._draw_uniformly = bind(_draw_uniformly, like=(np.zeros(1, np.uint64), 0, slots))
        self._follow = bind(
            _follow,
            self.rewards,
            self.dones,
            self.timeouts,
            like=(0, slots, 0.0, np.zeros((1, 1), np.float32), slots, numbers, numbers),
        )

    def add(self, *transition: Any, **named: Any) -> None:
        # SB3 may leave the time-out of the old step in place, which `cut_episodes` may have set.
        self.next_masks[self.pos], self.timeouts[self.pos] = 1, 0
        super().add(*transition, **named)
        self._unranked += 1

    def mask_newest(self, masks: np.ndarray) -> None:
        """Say which actions are legal after the step just added: a row for each environment."""
        self.next_masks[self.pos - 1] = masks

    def retract_newest(self, env: int) -> None:
        """End an episode one step sooner, as if by a time-out. That step then fills both places."""
        if self.size() > 1 and not self.dones[self.pos - 2, env]:
            self.dones[self.pos - 2, env] = self.timeouts[self.pos - 2, env] = 1
            for name in (*_COLUMNS, "next_observations"):
                for array, _ in _pairs(vars(self)[name], vars(self)[name]):
                    array[self.pos - 1, env] = array[self.pos - 2, env]

    def take_over(self, other: Any) -> None:
        """Fill this empty buffer from any of SB3's that has its size, oldest transition first."""
        # A lean buffer shares observations between steps, so its oldest step is half overwritten.
        lean = other.optimize_memory_usage
        order = np.arange(other.pos - other.size() + (lean and other.full), other.pos)
        count, later = len(order), other.observations if lean else other.next_observations
        held = vars(other)
        copies = [(vars(self)[name], held[name], order) for name in _COLUMNS if name in held]
        copies.append((self.next_observations, later, (order + lean) % self.buffer_size))
        for target, source, rows in copies:
            for ours, theirs in _pairs(target, source):
                if ours.shape != theirs.shape:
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
        last = np.empty(batch_size, np.int64)
        terminated, discounts = np.empty((2, batch_size), np.float32)
        newest = (self.pos - 1) % self.buffer_size
        self._follow(newest, slots, self.gamma, rewards, last, terminated, discounts)
        powers = self.gamma ** np.arange(self.n_steps, dtype=np.float32)
        return Batch(
            observations=self._normalize_obs(_take(self.observations, slots), env),
            actions=self.actions.take(slots).astype(np.int64, copy=False),
            returns=self._normalize_reward(rewards, env) @ powers,
            next_observations=self._normalize_obs(_take(self.next_observations, last), env),
            terminated=terminated,
            discounts=discounts,
            next_masks=_take(self.next_masks, last),
            weights=weights,
            slots=slots,
        )

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> Any:
        batch = self.draw(batch_size, env)
        is_dict = isinstance(batch.observations, dict)
        return (DictReplayBufferSamples if is_dict else ReplayBufferSamples)(
            observations=self._tensors(batch.observations),
            actions=self._tensors(batch.actions[:, None]),
            next_observations=self._tensors(batch.next_observations),
            dones=self._tensors(batch.terminated[:, None]),
            rewards=self._tensors(batch.returns[:, None]),
            discounts=self._tensors(batch.discounts[:, None]),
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

    def _tensors(self, arrays: Any) -> Any:
        if isinstance(arrays, dict):
            return {key: self.to_torch(array) for key, array in arrays.items()}
        return self.to_torch(arrays)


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
    return Batch(
        observations=samples.observations,
        actions=column(samples.actions, np.int64),
        returns=column(samples.rewards),
        next_observations=samples.next_observations,
        terminated=column(samples.dones),
        discounts=np.full(size, gamma, np.float32) if discounts is None else column(discounts),
        next_masks=np.ones((size, buffer.action_space.n), np.int8),  # type: ignore[attr-defined]
        weights=np.ones(size, np.float32),
        slots=np.zeros(0, np.int64),
    )


def _take(stored: Any, slots: np.ndarray) -> Any:
    if isinstance(stored, dict):
        return {key: _take(array, slots) for key, array in stored.items()}
    return stored.reshape(-1, *stored.shape[2:]).take(slots, axis=0)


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
    newest: int,
    slots: np.ndarray,
    gamma: float,
    rewards: np.ndarray,
    last: np.ndarray,
    terminated: np.ndarray,
    discounts: np.ndarray,
) -> None:
    """Follow each slot for n steps, or to the end of its episode or of what has been stored."""
    capacity, n_envs = dones.shape
    n_steps = rewards.shape[1]
    for i in range(len(slots)):
        position, env = divmod(slots[i], n_envs)
        discount = 1.0
        for step in range(n_steps):
            rewards[i, step] = stored_rewards[position, env]
            discount *= gamma
            if dones[position, env] or position == newest or step == n_steps - 1:
                break
            position = position + 1 if position + 1 < capacity else 0
        last[i] = position * n_envs + env
        terminated[i] = dones[position, env] * (1 - timeouts[position, env])
        discounts[i] = discount
