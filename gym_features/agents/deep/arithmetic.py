"""What DQN and cloning both compute without torch, whose calls cost a small network most."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from gym_features.jit import Bound, bind, long_loops

# Moments below this become zero: arithmetic on subnormal floats is many times slower.
_NEGLIGIBLE = np.float32(1e-30)


@long_loops
def adam_rows(
    rows: np.ndarray,
    gradients: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    scale: float,
    step: float,
    learning_rate: float,
    beta1: float,
    beta2: float,
    eps: float,
) -> None:
    """Adam's update number `step` of some `rows`, against `scale` times their `gradients`."""
    single, correction = np.float32, np.sqrt(1 - beta2**step)
    rate, eps = learning_rate * correction / (1 - beta1**step), eps * correction
    for i, row in enumerate(rows):
        for j in range(weights.shape[1]):
            gradient = single(scale) * gradients[i, j]
            mean = single(beta1) * means[row, j] + single(1 - beta1) * gradient
            square = single(beta2) * squares[row, j] + single(1 - beta2) * gradient * gradient
            means[row, j] = mean if abs(mean) > _NEGLIGIBLE else single(0)
            squares[row, j] = square if square > _NEGLIGIBLE else single(0)
            weights[row, j] -= single(rate) * mean / (np.sqrt(square) + single(eps))


def relu_layer(inputs: Any, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """max(0, inputs @ weight + bias), for a batch of inputs."""
    activate, _ = _relu_kernels()
    totals = np.ascontiguousarray(inputs.dot(weight), np.float32)
    activate(totals, np.ascontiguousarray(bias, np.float32))
    return totals


def through_relu(gradient: np.ndarray, activations: np.ndarray) -> np.ndarray:
    """The gradient beneath a ReLU, from that at its `activations`, which it may overwrite."""
    _, gate = _relu_kernels()
    gradient = np.ascontiguousarray(gradient, np.float32).reshape(activations.shape)
    gate(gradient, activations)
    return gradient


@long_loops
def _activate(totals: np.ndarray, bias: np.ndarray) -> None:
    for row in range(len(totals)):
        for unit in range(len(bias)):
            total = totals[row, unit] + bias[unit]
            totals[row, unit] = np.float32(0) if total < 0 else total


@long_loops
def _gate(gradient: np.ndarray, activations: np.ndarray) -> None:
    for row in range(len(gradient)):
        for unit in range(gradient.shape[1]):
            gradient[row, unit] *= np.float32(activations[row, unit] > 0)


@cache
def _relu_kernels() -> tuple[Bound, Bound]:
    """A bias and ReLU in place, and its derivative. In NumPy they take as long as the product."""
    matrix = np.zeros((1, 1), np.float32)
    return bind(_activate, like=(matrix, matrix[0])), bind(_gate, like=(matrix, matrix))


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep NumPy and torch to one thread each.

    Threads cannot speed up a small network, and on a busy machine their waiting for one another
    makes it tens of times slower.
    """
    # threadpoolctl's own `limit` takes 10 µs, which a call of `predict` would notice.
    pools = [(pool, pool.get_num_threads()) for pool in (torch, *_blas())]
    before = [(pool, threads) for pool, threads in pools if threads != 1]
    for pool, _ in before:
        pool.set_num_threads(1)
    try:
        yield
    finally:
        for pool, threads in before:
            pool.set_num_threads(threads)


@cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers
