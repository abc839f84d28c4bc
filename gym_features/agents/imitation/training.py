"""Training a policy on labelled rows, and its hidden layers on rows with no labels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gym_features.agents.imitation.batches import Batches, epochs
from gym_features.agents.imitation.encoder import Encoder, first_weights
from gym_features.agents.imitation.inputs import standardize
from gym_features.agents.imitation.labelled import Labelled, hold_out
from gym_features.agents.imitation.policy import ClonedPolicy
from gym_features.agents.replay.network import LIVE


class Plan(NamedTuple):
    """The settings of one training. `BehaviorCloning` describes them."""

    updates: int
    learning_rate: float
    batch_size: int
    sequence_length: int
    validation_fraction: float


class Losses(NamedTuple):
    training_loss: float
    validation_loss: float | None


def train(
    policy: ClonedPolicy,
    data: Labelled,
    plan: Plan,
    rng: np.random.Generator,
    show: Callable[[float], None] | None = None,
    rescales: bool = True,
) -> Losses:
    """Fit all labels. Some that the policy has never seen test it first, half way through.

    Args:
        show: Is told now and then what share is done.
        rescales: Whether to standardize the inputs anew.
    """
    held_out, validation_loss = data.held_out.copy(), None
    held_out[data.held_out] = hold_out(data.episodes[held_out], plan.validation_fraction, rng)
    labels = slice(None) if data.answered.all() else data.answered
    if rescales and policy.shape.standardize:
        standardize(policy.inputs, policy.observations, data.observations[labels])
    policy.calibrate_actions(data.actions[labels])
    head, top, targets = policy.head, policy.top, policy.targets(data.actions)
    batches = Batches(policy, data, plan.batch_size, plan.sequence_length)
    source = batches.shuffled(data.answered & ~held_out, rng)
    step_top = top.optimizer() if top else None

    def update(number: int, step_size: float) -> tuple[float, float]:
        nonlocal source, validation_loss
        if number == plan.updates // 2 and held_out.any():
            sums = (
                len(rows) * head.loss(outputs, targets[rows], rng, False)[0]
                for rows, outputs, _ in batches.in_order(held_out)
            )
            validation_loss = sum(sums) / int(held_out.sum())
            source = batches.shuffled(data.answered, rng)
        if show and (plan.updates - number) % 50 == 1:
            show((number + 1) / plan.updates)
        rows, outputs, back = next(source)
        loss, gradient = head.loss(outputs, targets.take(rows, axis=0), rng, True)
        norm = batches.encoder.descend(back(gradient), step_size)
        return loss, norm + (step_top(step_size) if step_top else 0)

    with policy.threads():
        return Losses(_minimize(update, plan), validation_loss)


def train_autoencoder(
    policy: ClonedPolicy, data: Labelled, plan: Plan, corruption: float, rng: np.random.Generator
) -> float:
    """Train the hidden layers, under their mirror image, to fill in blanked inputs.

    The loss is the squared error of the numbers, and the cross-entropy of the choices.
    """
    inputs, hidden = policy.inputs, policy.shape.net_arch
    if policy.shape.standardize:
        standardize(inputs, policy.observations, data.observations)
    size, numbers = (
        min(plan.batch_size, len(data.episodes)),
        policy.shape.history * len(inputs.numeric),
    )
    shape = policy.network._replace(hidden=hidden + hidden[-2::-1], outputs=inputs.size, batch=size)
    weights = first_weights(shape, rng)
    encoder, frames = Encoder(shape, weights, inputs, False), Batches(policy, data, 1, 1).frames
    source = epochs(np.arange(len(data.episodes)), size, rng)
    values, choices = encoder.batch.values[:size], encoder.batch.rows[:size, numbers:]

    def update(_: int, step_size: float) -> tuple[float, float]:
        encoder.write(frames(next(source)))
        wanted = np.zeros((size, inputs.size), np.float32)
        wanted[:, :numbers] = values[:, :numbers]
        if choices.size:
            np.put_along_axis(wanted, choices, values[:, numbers:], axis=1)
        values[...] *= (rng.random(values.shape, np.float32) >= corruption) / (1 - corruption)
        gradient = encoder.forward(size)
        errors, logits = gradient[:, :numbers], gradient[:, numbers:]
        errors -= wanted[:, :numbers]
        loss, chosen = np.square(errors).sum(), wanted[:, numbers:]
        errors *= 2
        if choices.size:
            logits -= logits.max(axis=1, keepdims=True)
            logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
            loss -= (logits * chosen).sum()
            logits[...] = np.exp(logits) * chosen.sum(axis=1, keepdims=True) - chosen
        count = errors.size + choices.size
        return float(loss) / count, encoder.descend(gradient / count, step_size)

    loss = _minimize(update, plan)
    for layer, trained in zip(
        policy.layers()[: len(hidden)], shape.layers(weights, LIVE), strict=False
    ):
        layer[0][...], layer[1][...] = trained
    return loss


def _minimize(update: Callable[[int, float], tuple[float, float]], plan: Plan) -> float:
    """Updates whose step size falls linearly to zero. Returns the last tenth's mean loss.

    An update gives its loss, and the length of its gradient.
    """
    late, first_late = 0.0, int(0.9 * plan.updates)
    # Divergence is reported below, in one message.
    with np.errstate(over="ignore", invalid="ignore"):
        for number in range(plan.updates):
            loss, norm = update(number, plan.learning_rate * (1 - number / plan.updates))
            if not abs(loss) + norm < np.inf:
                raise FloatingPointError(
                    f"Training diverged at update {number}. "
                    f"Lower learning_rate={plan.learning_rate:g}."
                )
            late += loss * (number >= first_late)
    return late / (plan.updates - first_late)
