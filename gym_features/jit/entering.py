"""The way from Python into a kernel.

Numba converts each array of each struct by a call, and checks it. `bind` has vouched for the types,
so here a struct is read in place, and LLVM drops the reads of what the kernel does not use.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.callwrapper import PyCallWrapper

from gym_features.jit.indexing import new_array
from gym_features.jit.linking import Library

_WORD = ir.IntType(8 * tuple.__itemsize__)
# Places in an object, in words. Those in an array are part of NumPy's binary interface.
_ITEMS = tuple.__basicsize__ // tuple.__itemsize__
_DATA, _SHAPE, _STRIDES = (object.__basicsize__ // tuple.__itemsize__ + n for n in (0, 2, 3))


def add_wrapper(lower: Any) -> None:
    """Give the function that is being lowered, which counts no references, its way in."""
    context, module = lower.context, lower.context.create_module("wrapper")
    function = context.declare_function(module, lower.fndesc)
    _Wrapper(context, module, function, lower.fndesc, lower.env, lower.call_helper, False).build()
    lower.library.add_ir_module(module)
    if isinstance(lower.library, Library):  # so nothing else calls it, and it can be inlined
        lower.library.get_function(function.name).linkage = "internal"


class _Wrapper(PyCallWrapper):
    def build_wrapper(self, api: Any, builder: Any, closure: Any, given: Any, _: Any) -> None:
        self.api, self.builder = api, builder
        kinds, convention = self.fndesc.argtypes, self.context.call_conv
        slots = [api.alloca_obj() for _ in kinds]
        unpacked = api.unpack_tuple(given, self.fndesc.qualname, len(kinds), len(kinds), *slots)
        self._leave_if(cgutils.is_null(builder, unpacked))
        environment = self.get_env(api, builder)
        arguments = [
            (self._converted if isinstance(kind, types.Array) else self._read)(
                kind, builder.load(slot)
            )
            for kind, slot in zip(kinds, slots, strict=True)
        ]
        self._leave_if(api.c_api_error())
        status, result = convention.call_function(
            builder, self.func, self.fndesc.restype, kinds, arguments
        )
        with builder.if_then(status.is_ok, likely=True):
            with builder.if_then(status.is_none):
                api.return_none()
            builder.ret(api.from_native_return(self._simplified_return_type(), result, environment))
        convention.raise_error(builder, api, status)
        builder.ret(api.get_null_object())

    def _read(self, kind: Any, source: Any) -> Any:
        context, builder = self.context, self.builder
        if isinstance(kind, types.BaseTuple):
            items = (self._pointer(source, _ITEMS + place) for place in range(len(kind)))
            return context.make_tuple(builder, kind, list(map(self._read, kind, items)))
        if isinstance(kind, types.Array):
            return self._array(kind, source)
        if kind == types.float64:
            return self.api.float_as_double(source)
        if kind == types.int64:
            return self.api.long_as_longlong(source)
        return self._converted(kind, source)

    def _array(self, kind: Any, source: Any) -> Any:
        context, builder = self.context, self.builder
        shape, strides = (
            [self._word(self._pointer(source, place), axis) for axis in range(kind.ndim)]
            for place in (_SHAPE, _STRIDES)
        )
        data = self._word(source, _DATA, context.get_data_type(kind.dtype).as_pointer())
        return new_array(context, builder, kind, data, shape, strides)

    def _converted(self, kind: Any, source: Any) -> Any:
        native = self.api.to_native_value(kind, source)
        self._leave_if(native.is_error)
        return native.value

    def _word(self, source: Any, place: int, kind: Any = _WORD) -> Any:
        words = self.builder.bitcast(source, kind.as_pointer())
        return self.builder.load(self.builder.gep(words, [_WORD(place)], inbounds=True))

    def _pointer(self, source: Any, place: int) -> Any:
        return self._word(source, place, self.api.pyobj)

    def _leave_if(self, failed: Any) -> None:
        with cgutils.if_unlikely(self.builder, failed):
            self.builder.ret(self.api.get_null_object())
