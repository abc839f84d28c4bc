"""Output heads: each turns a network's features into a distribution over actions.

Heads work in *units*: a discrete choice counts from 0, and a continuous one runs from -1 to 1.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gym_features.agents.deep.imitation.backprop import Linear, Viewed, by_autograd, perceptron

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class HeadSettings(NamedTuple):
    """`choices` has the number of values of each action dimension, or of its bins."""

    features: int
    choices: tuple[int, ...]
    continuous: bool
    components: int
    min_std: float


class Head(Viewed):
    def targets(self, units: np.ndarray) -> np.ndarray:
        """Actions in the form that the losses take."""
        return units.astype(np.float32)

    def loss(self, features: Tensor, targets: Tensor, rng: np.random.Generator) -> Tensor:
        """The mean negative log-likelihood of the actions, in nats."""
        raise NotImplementedError

    def learn(
        self, features: np.ndarray, targets: np.ndarray, rng: np.random.Generator
    ) -> tuple[float, np.ndarray]:
        """`loss`, and its gradient at the features. The head's own is left in its parameters."""
        return by_autograd(lambda leaf: self.loss(leaf, torch.from_numpy(targets), rng), features)

    def act(
        self, features: np.ndarray, rng: np.random.Generator | None, legal: np.ndarray | None
    ) -> np.ndarray:
        """Sampled actions; without `rng`, the likeliest. `legal` has rows of action masks."""
        raise NotImplementedError


class ChoiceHead(Head):
    """A head that picks one of a few values for each dimension. A range is cut into even bins."""

    def __init__(self, settings: HeadSettings) -> None:
        super().__init__()
        self.dimensions, self.most = len(settings.choices), max(settings.choices)
        self.bin_width = 2 / (self.most - 1) if settings.continuous else None
        # Dimensions with fewer values than others are padded with impossible ones.
        exists = np.arange(self.most) < np.array(settings.choices)[:, None]
        self.padding = np.where(exists, 0, -np.inf).astype(np.float32)

    def targets(self, units: np.ndarray) -> np.ndarray:
        if self.bin_width is not None:
            units = np.rint((np.clip(units, -1, 1) + 1) / self.bin_width)
        return units.astype(np.int64)

    def cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        padded = (logits + torch.from_numpy(self.padding)).reshape(-1, self.most)
        return F.cross_entropy(padded, targets.reshape(-1)) * self.dimensions

    def barred(self, legal: np.ndarray | None) -> np.ndarray:
        """What to add to the logits, by (row, dimension, value): minus infinity where illegal."""
        if legal is None:
            return self.padding[None]
        barred = np.tile(self.padding, (len(legal), 1, 1))
        barred[:, self.padding == 0] = np.where(legal, 0, -np.inf)
        return barred

    def units(self, choices: np.ndarray) -> np.ndarray:
        return choices if self.bin_width is None else choices * self.bin_width - 1


class CategoricalHead(ChoiceHead):
    """A softmax for each dimension, independent of the others."""

    def __init__(self, settings: HeadSettings) -> None:
        super().__init__(settings)
        self.logits = quiet_layer(settings.features, self.dimensions * self.most)

    def loss(self, features: Tensor, targets: Tensor, rng: np.random.Generator) -> Tensor:
        logits = self.logits(features).view(-1, self.dimensions, self.most)
        return self.cross_entropy(logits, targets)

    def learn(
        self, features: np.ndarray, targets: np.ndarray, rng: np.random.Generator
    ) -> tuple[float, np.ndarray]:
        # With the choices along the first axis, each reduction runs over long rows.
        logits = self._logits(features).reshape(-1, self.most).T.copy()
        logits -= logits.max(axis=0)
        errors = np.exp(logits)
        totals = errors.sum(axis=0)
        chosen = targets.ravel(), np.arange(targets.size)
        loss = (np.log(totals) - logits[chosen]).sum() / len(features)
        errors /= totals
        errors[chosen] -= 1
        gradient = errors.T.reshape(len(features), -1) / np.float32(len(features))
        self.logits.learn(features, gradient)
        return float(loss), self.logits.input_gradient(gradient)

    def act(
        self, features: np.ndarray, rng: np.random.Generator | None, legal: np.ndarray | None
    ) -> np.ndarray:
        return self.units(choose(self._logits(features, legal), rng))

    def _logits(self, features: np.ndarray, legal: np.ndarray | None = None) -> np.ndarray:
        return self.logits.output(features).reshape(-1, *self.padding.shape) + self.barred(legal)


class AutoregressiveHead(ChoiceHead):
    """A softmax for each dimension, given those before it: p(a) = p(a1) p(a2 | a1) ...

    Each choice is added into one running hidden layer (as in NADE; Larochelle and Murray, 2011),
    so time and weights grow linearly with the dimensions, where a joint softmax's multiply.
    """

    def __init__(self, settings: HeadSettings) -> None:
        super().__init__(settings)
        width = max(settings.features, 32)
        self.context = quiet_layer(settings.features, width)
        self.chosen = nn.Parameter(0.1 * torch.randn(self.dimensions * self.most, width))
        self.weight = nn.Parameter(torch.randn(self.dimensions, width, self.most) / width)
        self.bias = nn.Parameter(torch.zeros(self.dimensions, 1, self.most))
        self.first_rows = torch.arange(self.dimensions)[:, None] * self.most

    def loss(self, features: Tensor, targets: Tensor, rng: np.random.Generator) -> Tensor:
        earlier = F.embedding((targets.T + self.first_rows)[:-1], self.chosen)
        hidden = torch.cat([self.context(features)[None], earlier]).cumsum(0).relu()
        logits = torch.baddbmm(self.bias, hidden, self.weight)
        return self.cross_entropy(logits.transpose(0, 1), targets)

    def act(
        self, features: np.ndarray, rng: np.random.Generator | None, legal: np.ndarray | None
    ) -> np.ndarray:
        chosen, weight, bias = self.values
        hidden, barred = self.context.output(features), self.barred(legal)
        choices = np.empty((len(features), self.dimensions), np.int64)
        for dimension in range(self.dimensions):
            logits = np.maximum(hidden, 0) @ weight[dimension] + bias[dimension]
            choices[:, dimension] = choose(logits + barred[:, dimension], rng)
            hidden += chosen[dimension * self.most + choices[:, dimension]]
        return self.units(choices)


class GaussianHead(Head):
    """One Gaussian with a learnt, constant spread. Its mean is the least-squares fit."""

    def __init__(self, settings: HeadSettings) -> None:
        super().__init__()
        self.mean = quiet_layer(settings.features, len(settings.choices))
        self.log_spread = nn.Parameter(torch.full((len(settings.choices),), -1.0))
        self.min_std = settings.min_std

    def loss(self, features: Tensor, targets: Tensor, rng: np.random.Generator) -> Tensor:
        return surprise(targets, self.mean(features), self.log_spread.exp() + self.min_std).mean()

    def learn(
        self, features: np.ndarray, targets: np.ndarray, rng: np.random.Generator
    ) -> tuple[float, np.ndarray]:
        spread = np.exp(self.values[0])
        std = spread + self.min_std
        errors = (self.mean.output(features) - targets) / std
        squared = np.square(errors).sum(axis=0) / len(features)
        self.gradients[0][...] = (1 - squared) * spread / std
        gradient = errors / (std * len(features))
        self.mean.learn(features, gradient)
        loss = (0.5 * squared + np.log(std) + _LOG_ROOT_TWO_PI).sum()
        return float(loss), self.mean.input_gradient(gradient)

    def act(
        self, features: np.ndarray, rng: np.random.Generator | None, legal: np.ndarray | None
    ) -> np.ndarray:
        mean = self.mean.output(features)
        return mean if rng is None else rng.normal(mean, np.exp(self.values[0]) + self.min_std)


class MixtureHead(Head):
    """A mixture of Gaussians (Bishop, 1994). Its greedy action is the heaviest one's mean."""

    def __init__(self, settings: HeadSettings) -> None:
        super().__init__()
        self.components, self.dimensions = settings.components, len(settings.choices)
        self.min_std = settings.min_std
        self.output = quiet_layer(settings.features, self.components * (1 + 2 * self.dimensions))
        with torch.no_grad():
            # Components that start apart settle on different modes.
            bias = self.output.bias.view(self.components, -1)
            centres = (2 * torch.arange(self.components) + 1) / self.components - 1
            bias[:, 1 : 1 + self.dimensions] = centres[:, None]

    def mixture(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each component's logit, mean and deviation."""
        output = self.output(features).view(len(features), self.components, -1)
        logits, mean, spread = output.split([1, self.dimensions, self.dimensions], dim=2)
        return logits.squeeze(2), mean, F.softplus(spread) + self.min_std

    def loss(self, features: Tensor, targets: Tensor, rng: np.random.Generator) -> Tensor:
        logits, mean, std = self.mixture(features)
        joint = logits.log_softmax(1) - surprise(targets[:, None], mean, std)
        return -joint.logsumexp(1).mean()

    def act(
        self, features: np.ndarray, rng: np.random.Generator | None, legal: np.ndarray | None
    ) -> np.ndarray:
        with torch.inference_mode():
            logits, mean, std = (part.numpy() for part in self.mixture(torch.from_numpy(features)))
        picked = np.arange(len(logits)), choose(logits, rng)
        return mean[picked] if rng is None else rng.normal(mean[picked], std[picked])


class LatentHead(Head):
    """A conditional variational autoencoder (Sohn, Lee and Yan, 2015).

    A normal latent variable stands for whatever the expert knew and the observation leaves out.
    The loss is the negative evidence lower bound, which is above the negative log-likelihood.
    """

    PROBES = 32
    # The decoder must jump from one mode to the other as the latent crosses a line. With the
    # latent magnified, small first weights already make that jump steep.
    GAIN = 8.0

    def __init__(self, settings: HeadSettings) -> None:
        super().__init__()
        self.latents = dimensions = len(settings.choices)
        width = max(settings.features, 32)
        self.encoder = perceptron(settings.features + dimensions, width, 2 * self.latents)
        self.decoder = perceptron(settings.features + self.latents, width, width // 2, dimensions)
        self.std = torch.full((dimensions,), settings.min_std)
        self.probes: Tensor
        self.register_buffer("probes", torch.randn(self.PROBES, self.latents))

    def decode(self, features: Tensor, latent: Tensor) -> Tensor:
        return self.decoder(torch.cat([features, self.GAIN * latent], dim=-1))

    def loss(self, features: Tensor, targets: Tensor, rng: np.random.Generator) -> Tensor:
        mean, log_std = self.encoder(torch.cat([features, targets], dim=1)).chunk(2, dim=1)
        std = log_std.exp()
        latent = mean + std * normal_noise(rng, mean.shape)
        divergence = (0.5 * (mean.square() + std.square() - 1) - log_std).sum(1)
        return (surprise(targets, self.decode(features, latent), self.std) + divergence).mean()

    def act(
        self, features: np.ndarray, rng: np.random.Generator | None, legal: np.ndarray | None
    ) -> np.ndarray:
        return self._act(torch.from_numpy(features), rng)

    @torch.inference_mode()
    def _act(self, features: Tensor, rng: np.random.Generator | None) -> np.ndarray:
        if rng is not None:
            latent = normal_noise(rng, (len(features), self.latents))
            return rng.normal(self.decode(features, latent).numpy(), self.std.numpy())
        # The latent's mean often decodes to the gap between two modes. So decode a fixed sample of
        # latents, and take the action around which the others crowd.
        probes = self.probes.expand(len(features), -1, -1)
        actions = self.decode(features[:, None].expand(-1, self.PROBES, -1), probes)
        scaled = actions / self.std
        distances = torch.cdist(scaled, scaled).square()
        densest = (-0.5 * distances.clamp(max=100)).exp().sum(2).argmax(1)
        return actions[torch.arange(len(features)), densest].numpy()


HEADS: dict[str, type[Head]] = {
    "categorical": CategoricalHead,
    "gaussian": GaussianHead,
    "mixture": MixtureHead,
    "autoregressive": AutoregressiveHead,
    "latent": LatentHead,
}


def quiet_layer(inputs: int, outputs: int) -> Linear:
    """A layer whose weights start near zero. Few labels could not undo random ones."""
    layer = Linear(inputs, outputs)
    layer.weight.detach().mul_(0.01)
    return layer


def choose(logits: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    """A draw from the softmax over the last axis, by Gumbel noise; without `rng`, its mode."""
    return (logits if rng is None else logits + rng.gumbel(size=logits.shape)).argmax(-1)


def surprise(values: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """The negative log-density of independent Gaussians along the last axis."""
    return (0.5 * ((values - mean) / std).square() + (std.log() + _LOG_ROOT_TWO_PI)).sum(-1)


def normal_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
    return torch.from_numpy(rng.standard_normal(tuple(shape), dtype=np.float32))
