"""The likeliest action of a clone, for each of its heads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gym_features.agents.imitation.cloning import BehaviorCloning
from gym_features.agents.imitation.policy import ClonedPolicy
from gym_features.exporting.codings import Features
from gym_features.exporting.graph import Array, concatenate, constant, required
from gym_features.exporting.networks import first_best, network, raw_inputs, relu

Mask = np.ndarray | None


def cloned_action(agent: BehaviorCloning, seen: Features | Array, legal: Mask) -> Array:
    """`seen` is a coder's features, or else the raw observation."""
    if agent.training_loss is None:
        raise ValueError("The agent has not been trained, so it has no policy. Use `fit` first.")
    policy, space = agent.policy, agent.policy.actions
    (first, bias), *later = policy.layers()
    # A dropped input is one whose weights are 0.
    inputs, layout = policy.inputs, policy.observations
    sizes = (layout.high - layout.low + 1)[inputs.listed].astype(int)
    kept = np.append(inputs.kept[inputs.numeric], inputs.kept[inputs.listed].repeat(sizes))
    outputs = network(_inputs(policy, seen), [(first * kept[:, None], bias), *later])
    if policy.top is not None and policy.shape.net_arch:
        outputs = relu(outputs)
    units = _HEADS[policy.shape.head](policy.head, outputs, legal).astype(float)
    action = units * constant(policy.action_scale, "action_scale")
    action = action + constant(policy.action_centre, "action_center")
    action = action.clip(constant(space.low, "least_action"), constant(space.high, "most_action"))
    if space.dtype == np.float32:
        return action.astype(np.float32)
    return np.rint(action) if policy.continuous and space.dtype.kind != "f" else action


def _inputs(policy: ClonedPolicy, seen: Features | Array) -> Features:
    inputs, layout = policy.inputs, policy.observations

    def scaled(numbers: Array) -> Array:
        numbers = numbers.astype(np.float32) if layout.dtype == np.float32 else numbers
        deviations = (numbers - constant(inputs.mean, "mean")) / constant(inputs.scale, "scale")
        return deviations.clip(-inputs.limit, inputs.limit)

    if isinstance(seen, Features):
        return seen if seen.values is None else Features(values=scaled(seen.values))
    if (layout.whole & ~layout.listed).any():  # an integer Box takes only what its dtype holds
        least, most = layout._rules["least"], layout._rules["most"]
        fits = (seen >= least) & (seen <= most) & ((seen == np.floor(seen)) | ~layout.whole)
        seen = required(seen, fits, 0.0)
    return raw_inputs(seen, layout, scaled)


def _categorical(head: Any, outputs: Array, legal: Mask) -> Array:
    logits = outputs.reshape(*head.padding.shape) + constant(head.barred(legal)[0], "barred")
    return head.units(first_best(logits))


def _autoregressive(head: Any, features: Array, legal: Mask) -> Array:
    arrays, barred, choices = head.arrays(), head.softmaxes.barred(legal)[0], []
    hidden = network(
        Features(values=features), [(arrays["context.weight"], arrays["context.bias"])]
    )
    for dimension, chosen in enumerate(np.split(arrays["chosen"], head.dimensions)):
        layer = arrays["weight"][dimension], arrays["bias"][dimension, 0] + barred[dimension]
        choice = first_best(network(Features(values=relu(hidden)), [layer]))
        hidden = hidden + constant(chosen, "chosen")[choice]
        choices.append(choice[None])
    return head.softmaxes.units(concatenate(choices))


def _mixture(head: Any, features: Array, _: Mask) -> Array:
    layer = head.arrays()["output.weight"], head.arrays()["output.bias"]
    components = network(Features(values=features), [layer]).reshape(head.components, -1)
    return components[:, 1 : 1 + head.dimensions][first_best(components[:, 0])]


def _latent(head: Any, features: Array, _: Mask) -> Array:
    arrays = head.arrays()
    names = [f"decoder.{place}" for place in range(0, len(head.decoder), 2)]
    (first, bias), *later = ((arrays[f"{n}.weight"].T, arrays[f"{n}.bias"]) for n in names)
    # The probes are fixed, so each one's share of the first layer is a row of biases.
    biases = bias + head.GAIN * arrays["probes"] @ first[len(features) :]
    actions = network(Features(values=features), [(first, biases), *later])
    scaled = actions / head.std.numpy()
    distances = np.square(scaled[:, None] - scaled).sum(2)
    return actions[first_best(np.exp(-0.5 * np.minimum(distances, 100)).sum(1))]


_HEADS: dict[str, Callable[[Any, Array, Mask], Array]] = {
    "gaussian": lambda head, outputs, legal: outputs,
    "categorical": _categorical,
    "autoregressive": _autoregressive,
    "mixture": _mixture,
    "latent": _latent,
}
