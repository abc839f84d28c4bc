"""The agent's step: encode, update, choose. Both learning paths call these same kernels."""

from typing import Any, NamedTuple

import numpy as np

from gym_features.agents.linear.lanes import IDLE, Lanes
from gym_features.agents.linear.learner import Learner, Situation, Step
from gym_features.coders.base import active_count
from gym_features.jit import compiled, head, kernel, optional_method


class NeedsRoom(Exception):
    """Raised before a step changes anything: enlarge the arrays, and call again."""


class BadReward(ValueError):
    def __init__(self, *_: object) -> None:
        super().__init__(
            "The environment gave a reward that is NaN or infinite: it must be a number."
        )


@optional_method
def has_room(self: Any, steps: int) -> bool:
    """Whether a rule that stores what it sees can take `steps` more."""
    return True


@compiled
class Stepper(NamedTuple):
    rule: Any
    learner: Learner
    lanes: Lanes
    log: np.ndarray  # each finished episode

    def check_room(self) -> None:
        """Raise NeedsRoom unless every lane can take one more step."""
        lanes = self.lanes
        count = len(lanes.episodes)
        fits = self.learner.clock[0].episodes + count <= len(self.log) and has_room(
            self.rule, count
        )
        for lane in range(count):
            traced = lanes.episodes[lane].count
            fits &= traced == 0 or traced + lanes.rows.shape[2] <= lanes.trace_indices.shape[1]
        if not fits:
            raise NeedsRoom

    def begin(self, coder: Any, lane: int, point: np.ndarray, legal: np.ndarray) -> int:
        """Start an episode, and choose its first action."""
        episode = self.lanes.episodes[lane]
        self.lanes.traces(lane).clear()
        episode.length, episode.total_reward = 0, 0.0
        situation = self.meet(coder, lane, point, legal, False)
        episode.action = self.rule.act(self.learner, situation)
        return episode.action

    def advance(
        self,
        coder: Any,
        lane: int,
        point: np.ndarray,
        legal: np.ndarray,
        reward: float,
        terminated: bool,
        truncated: bool,
        next_action: int,
    ) -> int:
        """Learn from the outcome of the lane's action. Gives the next one, or IDLE at the end."""
        if not np.isfinite(reward):
            raise BadReward
        lanes, clock = self.lanes, self.learner.clock[0]
        episode = lanes.episodes[lane]
        clock.scale = max(clock.scale, abs(reward))
        features = lanes.features(lane, episode.side, active_count(coder, episode.active))
        situation = self.meet(coder, lane, point, legal, terminated)
        traces = lanes.traces(lane)
        step = Step(features, episode.action, reward, situation, terminated, next_action, traces)
        episode.action = self.rule.learn(self.learner, step)
        clock.steps += 1
        episode.length += 1
        episode.total_reward += reward
        if terminated or truncated:
            entry = self.log[clock.episodes]
            entry.total_reward, entry.length = episode.total_reward, episode.length
            clock.episodes += 1
            episode.action = IDLE
        return episode.action

    def meet(
        self, coder: Any, lane: int, point: np.ndarray, legal: np.ndarray, terminal: bool
    ) -> Situation:
        """Make `point` the lane's current state."""
        lanes, blocked = self.lanes, self.learner.blocked
        episode = lanes.episodes[lane]
        side, actions = (episode.side + 1) & 1, len(self.learner.actions)
        count = masked = 0
        if not terminal:
            count = coder.activate(point, lanes.rows[lane, side], lanes.values[lane, side])
            masked = actions if len(legal) else 0
        if masked and len(blocked):
            remembered = blocked[lanes.rows[lane, side, 0]]
            for action in range(actions):
                remembered[action] = legal[action] == 0
        episode.side, episode.active = side, count
        return Situation(
            lanes.features(lane, side, count),
            head(legal, masked),
            head(lanes.action_values[lane], actions),
        )


# The entry points, for `bind`.


def run_world(stepper: Stepper, coder: Any, world: Any, steps: int, episodes: int) -> None:
    """The compiled path: learn until the clock shows `steps` steps or `episodes` episodes."""
    clock, action = stepper.learner.clock[0], stepper.lanes.episodes[0].action
    point, legal = world.observation, world.legal
    while clock.steps < steps and clock.episodes < episodes:
        stepper.check_room()
        if action == IDLE:
            world.reset()
            action = stepper.begin(coder, 0, point, legal)
        reward, terminated, truncated = world.step(action)
        action = stepper.advance(coder, 0, point, legal, reward, terminated, truncated, -1)


def step_one(
    stepper: Stepper,
    coder: Any,
    point: np.ndarray,
    observation: np.ndarray,
    legal: np.ndarray,
    reward: float,
    terminated: bool,
    truncated: bool,
) -> int:
    """The Gym path: take in what `reset` or `step` gave.

    `observation` is empty if it is in `point` already. Copying it here is quicker than in NumPy.
    """
    stepper.check_room()
    for index in range(len(observation)):
        point[index] = observation[index]
    return _take_in(stepper, coder, 0, point, legal, reward, terminated, truncated)


def step_lanes(
    stepper: Stepper,
    coder: Any,
    chosen: np.ndarray,
    points: np.ndarray,
    legal: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> None:
    """The Gym path for the chosen members of a vector environment."""
    stepper.check_room()
    for lane in range(len(chosen)):
        if chosen[lane]:
            outcome = (rewards[lane], terminated[lane], truncated[lane])
            # True online traces correct for how far a value has moved since it was the target.
            # Counting what the other lanes moved it by would feed back, and diverge.
            episode = stepper.lanes.episodes[lane]
            episode.old_value += _traced_value(stepper, lane)
            _take_in(stepper, coder, lane, points[lane], legal[lane], *outcome)
            episode.old_value -= _traced_value(stepper, lane)


@kernel
def _traced_value(stepper: Stepper, lane: int) -> float:
    """The value that the lane will update next, or 0 if it has no traces."""
    episode, function = stepper.lanes.episodes[lane], stepper.learner.function
    if episode.count == 0 or episode.action == IDLE:
        return 0.0
    features = stepper.lanes.features(lane, episode.side, episode.active)
    return function.value(features, min(episode.action, len(function.outputs) - 1))


@kernel
def _take_in(
    stepper: Stepper,
    coder: Any,
    lane: int,
    point: np.ndarray,
    legal: np.ndarray,
    reward: float,
    terminated: bool,
    truncated: bool,
) -> int:
    if stepper.lanes.episodes[lane].action == IDLE:
        return stepper.begin(coder, lane, point, legal)
    return stepper.advance(coder, lane, point, legal, reward, terminated, truncated, -1)


def step_transition(
    stepper: Stepper,
    coder: Any,
    point: np.ndarray,
    next_point: np.ndarray,
    next_legal: np.ndarray,
    continues: bool,
    action: int,
    reward: float,
    terminated: bool,
    truncated: bool,
    next_action: int,
) -> int:
    """The user's own loop: learn from a whole transition, with the action that they took."""
    stepper.check_room()
    episode = stepper.lanes.episodes[0]
    if episode.action == IDLE or not continues:
        stepper.begin(coder, 0, point, next_legal[:0])
    episode.action = action
    outcome = (reward, terminated, truncated, next_action)
    return stepper.advance(coder, 0, next_point, next_legal, *outcome)
