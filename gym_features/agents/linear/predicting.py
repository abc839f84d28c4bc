"""Using what was learnt: the values of observations, and the actions that they lead to."""

from typing import Any, NamedTuple

import numpy as np

from gym_features.agents.linear.approximator import Features, LinearFunction
from gym_features.agents.linear.choosing import Explorer, apply_mask, first_best
from gym_features.jit import compiled


@compiled
class Predictor(NamedTuple):
    function: LinearFunction
    blocked: np.ndarray
    explorer: Explorer
    clock: np.ndarray
    stream: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    action_values: np.ndarray

    def evaluate(self, coder: Any, point: np.ndarray, outputs: np.ndarray) -> None:
        count = coder.activate(point, self.rows, self.values)
        self.function.all_values(Features(self.rows[:count], self.values[:count]), outputs)

    def choose(self, coder: Any, point: np.ndarray, legal: np.ndarray, greedy: bool) -> int:
        """Given no mask, a table still avoids the actions that it saw masked in this state."""
        values = self.action_values
        self.evaluate(coder, point, values)
        apply_mask(values, legal)
        if len(self.blocked) and len(legal) == 0:
            for action in range(len(values)):
                if self.blocked[self.rows[0], action]:
                    values[action] = -np.inf
        if greedy:
            return first_best(values)
        return self.explorer.choose(values, self.clock[0].steps, self.stream)


def evaluate_points(
    predictor: Predictor, coder: Any, points: np.ndarray, outputs: np.ndarray
) -> None:
    for row in range(len(points)):
        predictor.evaluate(coder, points[row], outputs[row])


def choose_for_point(
    predictor: Predictor, coder: Any, point: np.ndarray, legal: np.ndarray, greedy: bool
) -> int:
    return predictor.choose(coder, point, legal, greedy)


def choose_for_points(
    predictor: Predictor,
    coder: Any,
    points: np.ndarray,
    legal: np.ndarray,
    greedy: bool,
    actions: np.ndarray,
) -> None:
    for row in range(len(points)):
        actions[row] = predictor.choose(coder, points[row], legal[row], greedy)


def play_world(
    predictor: Predictor,
    coder: Any,
    world: Any,
    greedy: bool,
    first_state: np.ndarray,
    scores: np.ndarray,
    steps: int,
) -> int:
    """Play up to `steps` more steps without learning. Gives how many of `scores` are finished."""
    finished = 0
    for _ in range(steps):
        score = scores[finished]
        if score.length == 0:
            if len(first_state):
                world.states[0] = first_state[0]
            world.reset()
        action = predictor.choose(coder, world.observation, world.legal, greedy)
        reward, terminated, truncated = world.step(action)
        score.total_reward += reward
        score.length += 1
        score.terminated = terminated
        finished += terminated or truncated
        if finished == len(scores):
            break
    return finished
