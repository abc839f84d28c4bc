"""`DQN.fit`: demonstrations go into the replay buffer, and are rehearsed before any step."""

from typing import Any

from stable_baselines3.common.utils import update_learning_rate

from gym_features.agents.deep.dqn import updating
from gym_features.agents.deep.dqn.replay import Replay
from gym_features.agents.playing.pacing import progress_shown
from gym_features.agents.replay import logs
from gym_features.agents.replay.heads import Actions
from gym_features.coders import LinearCoder

# Each step is drawn so often, and a short log counts as so many steps.
_PASSES, _FEWEST_STEPS = 128, 2400
_ROUND = 4  # updates between renewals of the target network
_CHECKED_AT_ONCE = 512


def store(model: Any, buffer: Replay, *columns: Any) -> int:
    """Put the steps into the buffer, or none if any is bad. Gives their number."""
    reader = LinearCoder(model.observation_space, infinite=True)
    log = logs.checked(reader, Actions(model.action_space, 2), *columns)
    for points in (log.points, log.next_points[~log.terminated]):
        for start in range(0, len(points), _CHECKED_AT_ONCE):
            model.q_values(reader.layout.batch(points[start : start + _CHECKED_AT_ONCE]))
    buffer.add_shown(log, reader.layout)
    if model.coder is None:  # a code does not say which reading it came from
        model.visits.add(log.points)
    return len(log.rewards)


def rehearse(model: Any, buffer: Replay, steps: int, progress_bar: bool) -> None:
    """Learn from the buffer alone, going once through the learning rate's schedule."""
    rounds = -(-max(steps, _FEWEST_STEPS) * _PASSES // (model.batch_size * _ROUND))
    model._fitted_at = model._n_updates + rounds * _ROUND
    with progress_shown(progress_bar, rounds, "Fitting") as show:
        for done in range(rounds):
            update_learning_rate(model.policy.optimizer, model.lr_schedule(1 - done / rounds))
            updating.replay(model, buffer, _ROUND, model.batch_size)
            model._q.update_target(model.tau)
            show(done + 1)
