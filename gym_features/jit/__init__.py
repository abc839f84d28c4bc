"""How kernels are written, compiled and called. Only this folder touches Numba's internals.

A *kernel* is a function that Numba compiles. A *struct* is a NamedTuple of numbers, arrays,
functions and other structs, whose methods are kernels. Structs with the same methods are
interchangeable, and `bind` compiles one piece of machine code for each combination in use.
"""

from gym_features.jit.arrays import (
    Record,
    copy_into,
    enlarged,
    fixed_length,
    head,
    records,
    tail,
    trailing_zeros,
)
from gym_features.jit.binding import Bound, bind
from gym_features.jit.kernels import (
    allocating_kernel,
    compiled,
    kernel,
    long_loops,
    optional_method,
)
from gym_features.jit.lowering import is_ours
from gym_features.jit.structs import view, with_first

__all__ = [
    "Bound",
    "Record",
    "allocating_kernel",
    "bind",
    "compiled",
    "copy_into",
    "enlarged",
    "fixed_length",
    "head",
    "is_ours",
    "kernel",
    "long_loops",
    "optional_method",
    "records",
    "tail",
    "trailing_zeros",
    "view",
    "with_first",
]
