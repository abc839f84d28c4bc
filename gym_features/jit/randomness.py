"""Random numbers in kernels: NumPy's own generators for environments, a light one for agents."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

from gym_features.jit.kernels import kernel

# 2^64 over the golden ratio: its multiples spread evenly over all 64-bit numbers.
GOLDEN_STEP = np.uint64(0x9E3779B97F4A7C15)
# Plain Python cannot make a Generator from an address.
_generators: dict[int, np.random.Generator] = {}
_GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")


def address_of(generator: np.random.Generator) -> int:
    """A handle for `generator_at`, good while `generator` lives. Never store it in a struct.

    Handing a Generator itself to a kernel costs 10 µs a call.
    """
    address: Any = generator.bit_generator.ctypes.bit_generator
    if numba.config.DISABLE_JIT:
        _generators[address.value] = generator
    return address.value


def generator_at(address: int) -> np.random.Generator:
    """In a kernel: the Generator behind `address_of(generator)`, sharing its state."""
    return _generators[address]


@type_callable(generator_at)
def _type_generator_at(_: Any) -> Any:
    return lambda address: _GENERATOR(types.intp)


@lower_builtin(generator_at, types.intp)
def _build_generator_at(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    # The first members of `bitgen_t` in NumPy's C API.
    members = ("state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double")
    source = builder.inttoptr(arguments[0], context.get_value_type(types.uintp).as_pointer())
    bits_type = types.NumPyRandomBitGeneratorType("bit_generator")
    bits = cgutils.create_struct_proxy(bits_type)(context, builder)
    for position, member in enumerate(members):
        setattr(bits, member, builder.load(builder.gep(source, [ir.IntType(32)(position)])))
    generator = cgutils.create_struct_proxy(_GENERATOR)(context, builder)
    generator.bit_generator = bits._getvalue()
    return generator._getvalue()


def new_stream(seed: np.random.SeedSequence) -> np.ndarray:
    """The whole state of a SplitMix64 stream (Steele, Lea and Flood, 2014): one integer."""
    return seed.generate_state(1, np.uint64)


@kernel
def scramble(bits: np.uint64) -> np.uint64:
    """SplitMix64's one-to-one mix, in which every input bit reaches every output bit."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def uniform(stream: np.ndarray) -> float:
    """The stream's next number in [0, 1)."""
    stream[0] += GOLDEN_STEP
    return float(np.int64(scramble(stream[0]) >> np.uint64(11))) * 2.0**-53


@kernel
def below(stream: np.ndarray, count: int) -> int:
    """A uniform choice from `range(count)`."""
    return int(uniform(stream) * count)


@kernel
def standard_normal(stream: np.ndarray) -> float:
    """A normal deviate by the Box-Muller transform."""
    return np.sqrt(-2.0 * np.log(1.0 - uniform(stream))) * np.cos(2.0 * np.pi * uniform(stream))
