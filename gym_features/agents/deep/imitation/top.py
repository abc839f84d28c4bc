"""What torch adds to a clone's compiled layers: an optional LSTM, and the head above it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from gym_features.agents.deep.imitation.heads import HEADS, LinearHead, TorchHead, arrays_of
from gym_features.agents.imitation.architecture import Architecture
from gym_features.agents.imitation.encoder import MAX_GRADIENT_NORM
from gym_features.agents.imitation.heads import PLAIN_HEADS, HeadSettings

# Threads pay only above this many weights. Below it, on a busy machine, they cost a great deal.
SMALL_NETWORK = 2**19
BETAS, EPSILON = (0.9, 0.999), 1e-8

Memory = tuple[Tensor, ...] | None


class Top:
    """All parameters are views of one tensor, so that a step of Adam takes only a few calls."""

    def __init__(self, shape: Architecture, settings: HeadSettings, seed: int) -> None:
        # Layers draw their first weights from torch's global generator, so borrow it.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self._lstm = nn.LSTM(shape.width, shape.lstm) if shape.lstm else None
            features = shape.lstm or shape.width
            self.head: TorchHead = (
                LinearHead(features, PLAIN_HEADS[shape.head](settings))
                if shape.head in PLAIN_HEADS
                else HEADS[shape.head](features, settings)
            )
        parameters = [*self.head.parameters(), *(self._lstm.parameters() if self._lstm else ())]
        self._weights = nn.utils.parameters_to_vector(parameters).detach()
        nn.utils.vector_to_parameters(self._weights, parameters)
        self._gradient = torch.zeros_like(self._weights)
        parts = self._gradient.split([parameter.numel() for parameter in parameters])
        for parameter, part in zip(parameters, parts, strict=True):
            parameter.grad = part.view_as(parameter)
        if self._lstm:  # forget gates start open, so that an early gradient reaches far back
            self.lstm_arrays()["lstm.bias_hh_l0"][shape.lstm : 2 * shape.lstm] = 1

    def lstm_arrays(self) -> dict[str, np.ndarray]:
        return arrays_of(self._lstm, "lstm.") if self._lstm else {}

    @contextmanager
    def threads(self) -> Iterator[None]:
        """Keep a small network to one thread."""
        before = torch.get_num_threads()
        if limits := before > 1 and len(self._weights) < SMALL_NETWORK:
            torch.set_num_threads(1)
        try:
            yield
        finally:
            if limits:
                torch.set_num_threads(before)

    def optimizer(self) -> Callable[[float], float]:
        """A new Adam, as a function of the step size. It gives the gradient's length."""
        gradient, steps = self._gradient.zero_(), 0
        mean, square = torch.zeros_like(gradient), torch.zeros_like(gradient)

        def step(size: float) -> float:
            nonlocal steps
            steps, norm = steps + 1, float(gradient.norm())
            # The offset keeps an idle weight's moments from becoming subnormal, which is slow.
            gradient.mul_(MAX_GRADIENT_NORM / max(norm, MAX_GRADIENT_NORM)).add_(1e-15)
            mean.lerp_(gradient, 1 - BETAS[0])
            square.lerp_(gradient.square_(), 1 - BETAS[1])
            deviation = (square / (1 - BETAS[1] ** steps)).sqrt_().add_(EPSILON)
            self._weights.addcdiv_(mean, deviation, value=-size / (1 - BETAS[0] ** steps))
            gradient.zero_()
            return norm

        return step

    @torch.inference_mode()
    def remember(self, *arrays: np.ndarray) -> list[np.ndarray]:
        """The LSTM's two vectors after one step, from its inputs and those before."""
        assert self._lstm is not None
        # One step through nn.LSTM itself costs several times as much.
        inputs, *memory = map(torch.from_numpy, arrays)
        return [
            part.numpy() for part in torch.lstm_cell(inputs, memory, *self._lstm.all_weights[0])
        ]

    @torch.enable_grad()
    def unroll(
        self, inputs: np.ndarray, counted: np.ndarray, memory: Memory
    ) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray], Memory]:
        """Run the LSTM over `inputs`, by (step, episode), from the first episodes of `memory`.

        Gives the `counted` ones of its flattened outputs, what takes a gradient at those back to
        the inputs, and the memory after them.
        """
        assert self._lstm is not None
        leaf = torch.from_numpy(inputs).requires_grad_()
        memory = memory and tuple(part[:, : inputs.shape[1]].detach() for part in memory)
        outputs, memory = self._lstm(leaf, memory)
        kept = outputs.flatten(0, 1).index_select(0, torch.from_numpy(counted))

        def back(gradient: np.ndarray) -> np.ndarray:
            kept.backward(torch.from_numpy(gradient))
            assert leaf.grad is not None
            return leaf.grad.flatten(0, 1).numpy()

        return kept.detach().numpy(), back, memory
