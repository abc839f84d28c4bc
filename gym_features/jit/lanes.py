"""Arithmetic on a block of numbers at once, where a loop is too short for LLVM to vectorize it.

Each function gives the same bits as its body, which is what runs as plain Python.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import lower_builtin, type_callable

from gym_features.jit.indexing import DATA

LANES = 8
_CELLS = types.intp, types.float64, types.uint32, types.uint32


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """Of float64, from the start of a line of the processor's cache, so that no block spans two."""
    spare = np.zeros(rows * columns + LANES)
    return np.ndarray((rows, columns), float, spare, -spare.ctypes.data % (8 * LANES))


def scale_block(numbers: np.ndarray, start: int, factor: float) -> None:
    """Multiply a block of float64 by `factor`."""
    numbers[start : start + LANES] *= factor


def add_cells(
    rows: np.ndarray,
    base: np.ndarray,
    offsets: np.ndarray,
    start: int,
    x: float,
    cells: int,
    stride: int,
) -> None:
    """For a block of uint32: `base` plus `stride` times the cell of `x + offset`, below 2^31.

    The cell past the last of `cells` is the first one.
    """
    block = slice(start, start + LANES)
    cell = (x + offsets[block]).astype(np.uint32)
    rows[block] = base[block] + np.where(cell < cells, cell, 0) * np.int64(stride).astype(np.uint32)


@type_callable(scale_block)
def _type_scale(_: Any) -> Any:
    return lambda numbers, start, factor: types.void(numbers, types.intp, types.float64)


@lower_builtin(scale_block, types.Array, types.intp, types.float64)
def _build_scale(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    numbers, start, factor = arguments
    block = _block(builder, numbers, start)
    scaled = builder.fmul(builder.load(block, align=8), _repeated(builder, factor))
    builder.store(scaled, block, align=8)
    return context.get_dummy_value()


@type_callable(add_cells)
def _type_cells(_: Any) -> Any:
    return lambda rows, base, offsets, start, x, cells, stride: types.void(
        rows, base, offsets, *_CELLS
    )


@lower_builtin(add_cells, types.Array, types.Array, types.Array, *_CELLS)
def _build_cells(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    rows, base, offsets = (_block(builder, array, arguments[3]) for array in arguments[:3])
    x, cells, stride = (_repeated(builder, number) for number in arguments[4:])
    cell = builder.fptosi(builder.fadd(x, builder.load(offsets, align=8)), cells.type)
    cell = builder.select(builder.icmp_signed("<", cell, cells), cell, cells.type(None))
    total = builder.add(builder.load(base, align=4), builder.mul(cell, stride))
    builder.store(total, rows, align=4)
    return context.get_dummy_value()


def _block(builder: Any, array: Any, start: Any) -> Any:
    data = builder.extract_value(array, DATA)
    vector = ir.VectorType(data.type.pointee, LANES)
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


def _repeated(builder: Any, number: Any) -> Any:
    index, vector = ir.IntType(32), ir.VectorType(number.type, LANES)
    first = builder.insert_element(vector(None), number, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, LANES)(None))
