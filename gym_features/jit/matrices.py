"""Products of small float32 matrices, on one core, with no copying and no threads to wake."""

import numpy as np

from gym_features.jit.kernels import kernel
from gym_features.jit.strips import WIDTH, load, plus, store, zeros

# A block of the product that just fits a processor's vector registers.
BLOCK_ROWS, BLOCK_COLUMNS = 4, WIDTH


@kernel
def multiply(
    left: np.ndarray, right: np.ndarray, product: np.ndarray, rows: int, biased: bool
) -> None:
    """Set the first `rows` of `product` to those of `left @ right`.

    If `biased`, `right` has one more row, which is added to each of them.

    `right` and `product` are in C order, and the shape of `product` is a whole number of blocks.
    """
    inner = left.shape[1]
    for column in range(0, product.shape[1], WIDTH):
        for row in range(0, rows, BLOCK_ROWS):
            first = second = third = fourth = load(right, inner, column) if biased else zeros()
            for index in range(inner):
                strip = load(right, index, column)
                first = plus(first, left[row, index], strip)
                second = plus(second, left[row + 1, index], strip)
                third = plus(third, left[row + 2, index], strip)
                fourth = plus(fourth, left[row + 3, index], strip)
            store(product, row, column, first)
            store(product, row + 1, column, second)
            store(product, row + 2, column, third)
            store(product, row + 3, column, fourth)


@kernel
def multiply_sparse(
    places: np.ndarray, values: np.ndarray, right: np.ndarray, product: np.ndarray, rows: int
) -> None:
    """As a biased `multiply`, where each row of the left is 0 but for `values` in `places`."""
    for row in range(rows):
        for column in range(0, product.shape[1], WIDTH):
            total = load(right, len(right) - 1, column)
            for index in range(places.shape[1]):
                total = plus(total, values[row, index], load(right, places[row, index], column))
            store(product, row, column, total)


@kernel
def add_sparse_transposed(
    places: np.ndarray, values: np.ndarray, right: np.ndarray, total: np.ndarray
) -> None:
    """Add `left.T @ right` to `total`, for such a sparse left."""
    for row in range(len(right)):
        for column in range(0, right.shape[1], WIDTH):
            strip = load(right, row, column)
            for index in range(places.shape[1]):
                place = places[row, index]
                added = plus(load(total, place, column), values[row, index], strip)
                store(total, place, column, added)


@kernel
def sum_rows(matrix: np.ndarray, result: np.ndarray, row: int) -> None:
    """Set that `row` of `result`."""
    for column in range(0, matrix.shape[1], WIDTH):
        total = zeros()
        for index in range(len(matrix)):
            total = plus(total, np.float32(1), load(matrix, index, column))
        store(result, row, column, total)


@kernel
def add_scaled(target: np.ndarray, source: np.ndarray, factor: np.float32) -> None:
    for index in range(len(target)):
        target[index] += factor * source[index]


@kernel
def dot(first: np.ndarray, second: np.ndarray) -> np.float32:
    total = np.float32(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return total
