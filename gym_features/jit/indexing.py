"""Indexing an array by integers, in a fifth of the LLVM instructions that Numba writes for it."""

from typing import Any

from numba.core import cgutils, types

# The places of an array's fields.
COUNT, DATA, SHAPE, STRIDES = 2, 4, 5, 6


def is_simple(array: Any, index: Any) -> bool:
    """Whether `Place` can index an array of this type by an index of that one."""
    parts = index if isinstance(index, types.BaseTuple) else [index]
    is_whole = all(isinstance(part, types.Integer) for part in parts)
    return type(array) is types.Array and array.aligned and array.layout == "C" and is_whole


class Place:
    """What an index picks out of an array: an item, or with fewer integers a smaller array."""

    def __init__(self, context: Any, builder: Any, kinds: tuple[Any, Any], array: Any, index: Any):
        self.context, self.builder, self.array = context, builder, array
        self.kind, index_kind = kinds
        parts = [(index_kind, index)]
        if isinstance(index_kind, types.BaseTuple):
            parts = list(zip(index_kind, cgutils.unpack_tuple(builder, index), strict=True))
        self.pointer = builder.extract_value(array, DATA)
        for axis, part in enumerate(parts):
            self._move(axis, self._position(axis, *part))
        self.other_axes = range(len(parts), self.kind.ndim)

    def read(self, result: Any) -> Any:
        context, builder = self.context, self.builder
        if not self.other_axes:
            return context.unpack_value(builder, result, self.pointer)
        shape, strides = (
            [builder.extract_value(self.array, [field, axis]) for axis in self.other_axes]
            for field in (SHAPE, STRIDES)
        )
        return new_array(context, builder, result, self.pointer, shape, strides)

    def _position(self, axis: int, kind: Any, index: Any) -> Any:
        context, builder = self.context, self.builder
        index = context.cast(builder, index, kind, types.intp)
        length = builder.extract_value(self.array, [SHAPE, axis])
        if kind.signed and getattr(kind, "literal_value", -1) < 0:
            index = builder.select(
                cgutils.is_neg_int(builder, index), builder.add(index, length), index
            )
        if context.enable_boundscheck:
            with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, length)):
                context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
        return index

    def _move(self, axis: int, position: Any) -> None:
        builder, pointer = self.builder, self.pointer
        if axis < self.kind.ndim - 1:
            position = builder.mul(position, builder.extract_value(self.array, [STRIDES, axis]))
            pointer = builder.bitcast(pointer, cgutils.voidptr_t)
        self.pointer = builder.bitcast(builder.gep(pointer, [position]), self.pointer.type)


def new_array(
    context: Any, builder: Any, kind: Any, data: Any, shape: list[Any], strides: list[Any]
) -> Any:
    """An array that owns nothing."""
    word = context.get_value_type(types.intp)
    count = word(1)
    for length in shape:
        count = builder.mul(count, length)
    size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    array = context.get_value_type(kind)(None)
    for place, field in enumerate((count, word(size), data), COUNT):
        array = builder.insert_value(array, field, place)
    for axis, (length, stride) in enumerate(zip(shape, strides, strict=True)):
        array = builder.insert_value(array, length, [SHAPE, axis])
        array = builder.insert_value(array, stride, [STRIDES, axis])
    return array
