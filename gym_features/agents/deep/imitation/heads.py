"""The heads that torch trains, on the features of the last hidden layer or of the LSTM."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gym_features.agents.imitation.heads import (
    LOG_ROOT_TWO_PI,
    CategoricalHead,
    GaussianHead,
    HeadSettings,
    choose,
)


class TorchHead(nn.Module):
    """A `Head` whose `forward` gives the loss. Learning leaves a gradient in its parameters."""

    def arrays(self) -> dict[str, np.ndarray]:
        return arrays_of(self)

    def targets(self, units: np.ndarray) -> np.ndarray:
        return units.astype(np.float32)

    def loss(
        self, outputs: np.ndarray, targets: np.ndarray, rng: np.random.Generator, learns: bool
    ) -> tuple[float, np.ndarray]:
        leaf = torch.from_numpy(outputs).requires_grad_()
        with torch.set_grad_enabled(learns):
            loss = self(leaf, torch.from_numpy(targets), rng)
        if learns:
            loss.backward()
        return loss.item(), np.zeros_like(outputs) if leaf.grad is None else leaf.grad.numpy()

    def act(
        self, features: np.ndarray, rng: np.random.Generator | None, legal: np.ndarray | None
    ) -> np.ndarray:
        raise NotImplementedError


class QuietLayer(nn.Module):
    """A linear layer whose weights start near zero. Few labels could not undo random ones."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(0.01 * torch.empty(inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.addmm(self.bias, inputs, self.weight)

    @torch.inference_mode()
    def output(self, inputs: np.ndarray) -> np.ndarray:
        return self.forward(torch.from_numpy(inputs)).numpy()


class LinearHead(TorchHead):
    """One of the default heads, with the layer that it needs above an LSTM."""

    def __init__(self, features: int, plain: CategoricalHead | GaussianHead) -> None:
        super().__init__()
        self.plain, self.layer = plain, QuietLayer(features, plain.n_outputs)

    def arrays(self) -> dict[str, np.ndarray]:
        return arrays_of(self.layer, f"{self.plain.layer_name}.") | self.plain.arrays()

    def targets(self, units: np.ndarray) -> np.ndarray:
        return self.plain.targets(units)

    @torch.enable_grad()
    def loss(
        self, outputs: np.ndarray, targets: np.ndarray, rng: np.random.Generator, learns: bool
    ) -> tuple[float, np.ndarray]:
        leaf = torch.from_numpy(outputs).requires_grad_()
        sums = self.layer(leaf)
        loss, gradient = self.plain.loss(sums.detach().numpy(), targets, rng, learns)
        if learns:
            sums.backward(torch.from_numpy(gradient))
        return loss, np.zeros_like(outputs) if leaf.grad is None else leaf.grad.numpy()

    def act(
        self, features: np.ndarray, rng: np.random.Generator | None, legal: np.ndarray | None
    ) -> np.ndarray:
        return self.plain.act(self.layer.output(features), rng, legal)


class AutoregressiveHead(TorchHead):
    """A softmax for each dimension, given those before it: p(a) = p(a1) p(a2 | a1) ...

    Each choice is added into one running hidden layer (as in NADE; Larochelle and Murray, 2011),
    so time and weights grow linearly with the dimensions, where a joint softmax's multiply.
    """

    def __init__(self, features: int, settings: HeadSettings) -> None:
        super().__init__()
        self.softmaxes = CategoricalHead(settings)
        self.dimensions, self.most = self.softmaxes.padding.shape
        width = max(features, 32)
        self.context = QuietLayer(features, width)
        self.chosen = nn.Parameter(0.1 * torch.randn(self.dimensions * self.most, width))
        self.weight = nn.Parameter(torch.randn(self.dimensions, width, self.most) / width)
        self.bias = nn.Parameter(torch.zeros(self.dimensions, 1, self.most))
        self.first_rows = torch.arange(self.dimensions)[:, None] * self.most

    def targets(self, units: np.ndarray) -> np.ndarray:
        return self.softmaxes.targets(units)

    def forward(self, features: Tensor, targets: Tensor, rng: np.random.Generator) -> Tensor:
        earlier = F.embedding((targets.T + self.first_rows)[:-1], self.chosen)
        hidden = torch.cat([self.context(features)[None], earlier]).cumsum(0).relu()
        logits = torch.baddbmm(self.bias, hidden, self.weight).transpose(0, 1)
        padded = (logits + torch.from_numpy(self.softmaxes.padding)).reshape(-1, self.most)
        return F.cross_entropy(padded, targets.reshape(-1)) * self.dimensions

    def act(
        self, features: np.ndarray, rng: np.random.Generator | None, legal: np.ndarray | None
    ) -> np.ndarray:
        chosen, weight, bias = (
            each.detach().numpy() for each in (self.chosen, self.weight, self.bias)
        )
        hidden, barred = self.context.output(features), self.softmaxes.barred(legal)
        choices = np.empty((len(features), self.dimensions), np.int64)
        for dimension in range(self.dimensions):
            logits = np.maximum(hidden, 0) @ weight[dimension] + bias[dimension]
            choices[:, dimension] = choose(logits + barred[:, dimension], rng)
            hidden += chosen[dimension * self.most + choices[:, dimension]]
        return self.softmaxes.units(choices)


class MixtureHead(TorchHead):
    """A mixture of Gaussians (Bishop, 1994). Its greedy action is the heaviest one's mean."""

    def __init__(self, features: int, settings: HeadSettings) -> None:
        super().__init__()
        self.components, self.dimensions = settings.components, len(settings.choices)
        self.min_std = settings.min_std
        self.output = QuietLayer(features, self.components * (1 + 2 * self.dimensions))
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

    def forward(self, features: Tensor, targets: Tensor, rng: np.random.Generator) -> Tensor:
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


class LatentHead(TorchHead):
    """A conditional variational autoencoder (Sohn, Lee and Yan, 2015).

    A normal latent variable stands for whatever the expert knew and the observation leaves out.
    The loss is the negative evidence lower bound, which is above the negative log-likelihood.
    """

    PROBES = 32
    # The decoder must jump from one mode to the other as the latent crosses a line. With the
    # latent magnified, small first weights already make that jump steep.
    GAIN = 8.0

    def __init__(self, features: int, settings: HeadSettings) -> None:
        super().__init__()
        self.latents = dimensions = len(settings.choices)
        width = max(features, 32)
        self.encoder = perceptron(features + dimensions, width, 2 * self.latents)
        self.decoder = perceptron(features + self.latents, width, width // 2, dimensions)
        self.std = torch.full((dimensions,), settings.min_std)
        self.probes: Tensor
        self.register_buffer("probes", torch.randn(self.PROBES, self.latents))

    def decode(self, features: Tensor, latent: Tensor) -> Tensor:
        return self.decoder(torch.cat([features, self.GAIN * latent], dim=-1))

    def forward(self, features: Tensor, targets: Tensor, rng: np.random.Generator) -> Tensor:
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


HEADS = {"mixture": MixtureHead, "autoregressive": AutoregressiveHead, "latent": LatentHead}


def arrays_of(module: nn.Module, prefix: str = "") -> dict[str, np.ndarray]:
    """Views of a module's weights, by name."""
    return {name: tensor.numpy() for name, tensor in module.state_dict(prefix=prefix).items()}


def perceptron(*widths: int) -> nn.Module:
    """Linear layers with ReLUs between them."""
    layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def surprise(values: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """The negative log-density of independent Gaussians along the last axis."""
    return (0.5 * ((values - mean) / std).square() + (std.log() + LOG_ROOT_TWO_PI)).sum(-1)


def normal_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
    return torch.from_numpy(rng.standard_normal(tuple(shape), dtype=np.float32))
