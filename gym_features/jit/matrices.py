"""Products of small float32 matrices, on one core, with no copying and no threads to wake."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

from gym_features.jit.kernels import kernel

# A block of the product that just fits a processor's vector registers.
BLOCK_ROWS, BLOCK_COLUMNS = 4, 16
_BLOCK_PLACE = types.intp, types.intp, types.boolean


@kernel
def multiply(
    left: np.ndarray, right: np.ndarray, product: np.ndarray, rows: int, biased: bool
) -> None:
    """Set the first `rows` of `product` to those of `left @ right`.

    If `biased`, `right` has one more row, which is added to each of them.

    `right` and `product` are in C order, and the shape of `product` is a whole number of blocks.
    """
    for column in range(0, product.shape[1], BLOCK_COLUMNS):
        for row in range(0, rows, BLOCK_ROWS):
            _multiply_block(left, right, product, row, column, biased)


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


def _multiply_block(
    left: np.ndarray, right: np.ndarray, product: np.ndarray, row: int, column: int, biased: bool
) -> None:
    rows, columns = slice(row, row + BLOCK_ROWS), slice(column, column + BLOCK_COLUMNS)
    bias = right[left.shape[1], columns] if biased else 0
    product[rows, columns] = left[rows] @ right[: left.shape[1], columns] + bias


@type_callable(_multiply_block)
def _type_block(_: Any) -> Any:
    return lambda left, right, product, row, column, biased: types.void(
        left, right, product, *_BLOCK_PLACE
    )


@lower_builtin(_multiply_block, types.Array, types.Array, types.Array, *_BLOCK_PLACE)
def _build_block(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Written out by hand, since LLVM will not keep a block in registers for a Python loop."""
    kinds, (row, column, biased) = signature.args[:3], arguments[3:]
    arrays = [
        context.make_array(kind)(context, builder, value)
        for kind, value in zip(kinds, arguments, strict=False)
    ]
    vector = ir.VectorType(ir.FloatType(), BLOCK_COLUMNS)
    first_everywhere = ir.VectorType(ir.IntType(32), BLOCK_COLUMNS)(None)

    def address(which: int, *indices: Any) -> Any:
        found = cgutils.get_item_pointer(context, builder, kinds[which], arrays[which], indices)
        return builder.bitcast(found, vector.as_pointer()) if which else found

    rows = [builder.add(row, row.type(offset)) for offset in range(BLOCK_ROWS)]
    totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
    inner = builder.extract_value(arrays[0].shape, 1)
    with builder.if_then(biased):
        for total in totals:
            builder.store(builder.load(address(1, inner, column), align=4), total)
    with cgutils.for_range(builder, inner) as loop:
        strip = builder.load(address(1, loop.index, column), align=4)
        for each, total in zip(rows, totals, strict=True):
            number = builder.load(address(0, each, loop.index))
            factor = builder.insert_element(vector(None), number, ir.IntType(32)(0))
            factor = builder.shuffle_vector(factor, factor, first_everywhere)
            term = builder.fmul(factor, strip, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
    for each, total in zip(rows, totals, strict=True):
        builder.store(builder.load(total), address(2, each, column), align=4)
    return context.get_dummy_value()
