"""DQN's learning rule. It moves Q(s[t], a[t]) towards this target, under the Huber loss:

r[t] + ... + gamma^(n-1) r[t+n-1] + gamma^n Q_target(s[t+n], best legal action)
- action_gap [max_a Q(s[t], a) - Q(s[t], a[t])]
"""

from functools import partial
from typing import Any

import numpy as np

from gym_features.agents.deep.dqn.q_functions import TARGET
from gym_features.agents.deep.dqn.replay import Replay, draw_batch
from gym_features.agents.deep.dqn.td_loss import Lesson, td_loss

# Scales and the usual TD error are measured again after so many updates.
_MEASURING_INTERVAL, _MEASURED_STATES, _ERROR_RATE = 32, 512, 0.3
_POOR = 2.0  # an action is poor if it falls short of the best by so many usual TD errors
_SCALED_DELTA = 3.0
# The preference for demonstrated actions, and the updates after `fit` that halve it.
_IMITATION, _IMITATION_HALVED_AT = 0.1, 300


def replay(model: Any, buffer: Any, gradient_steps: int, batch_size: int) -> float:
    """Learn from so many batches. Gives their mean loss."""
    q, total_loss = model._q_function(training=True), 0.0
    draw = partial(draw_batch, buffer, gamma=model.gamma, env=model._vec_normalize_env)
    for _ in range(gradient_steps):
        # Until a target has differed from 0, a scaled network has no units to learn in.
        unit, is_ready = (1.0, True) if q.head is None else q.head.unit()
        is_due = model._n_updates % _MEASURING_INTERVAL == 0 or not is_ready
        if is_due and q.scaling is not None and model.coder is None:
            q.scaling.follow(np.asarray(draw(_MEASURED_STATES).observations), not is_ready)

        batch = draw(batch_size)
        next_values = q.values(batch.next_observations, TARGET)
        ranking = q.values(batch.next_observations) if model.double else next_values
        values = q.values_to_train(batch.observations)
        outcome = td_loss(batch, values, next_values, ranking, _lesson(model, unit))
        if is_ready:
            q.descend(outcome.gradient, model.max_grad_norm)

        if is_due:
            error = abs(outcome.errors).mean().item()
            model._usual_error += _ERROR_RATE * (error - model._usual_error)
        if is_due and q.head is not None:
            q.head.follow(outcome.targets, [model.q_net.q_net[-2], model.q_net_target.q_net[-2]])
        if model.prioritized:
            buffer.update_priorities(batch.slots, outcome.errors)
        if model.cut_returns and isinstance(buffer, Replay):
            buffer.strayed.put(batch.slots, outcome.shortfalls > _POOR * model._usual_error)
        total_loss += outcome.loss
        model._n_updates += 1
    q.write_weights()
    return total_loss / max(gradient_steps, 1)


def _lesson(model: Any, unit: float) -> Lesson:
    delta = model.huber_delta or (1.0 if model._q.head is None else _SCALED_DELTA * unit)
    imitation = 0.0
    if model._fitted_at is not None:
        since = max(model._n_updates - model._fitted_at, 0)
        imitation = _IMITATION / (1 + since / _IMITATION_HALVED_AT)
    return Lesson(float(delta), unit, float(model.action_gap), imitation)
