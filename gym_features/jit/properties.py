"""Properties of structs, which kernels can read and set, and copies with one field changed."""

import functools
from typing import Any, TypeVar

from numba.core import types
from numba.core.imputils import impl_ret_borrowed, lower_getattr, lower_setattr
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, type_callable

from gym_features.jit.kernels import kernel
from gym_features.jit.views import given_type, given_value

S = TypeVar("S")


@infer_getattr
class _StructProperties(AttributeTemplate):
    """Tells Numba that `struct.name` is the kernel `getter(struct)`."""

    key = types.BaseNamedTuple

    def generic_resolve(self, struct: Any, name: str) -> Any:
        member = getattr(struct.instance_class, name, None)
        if not isinstance(member, property):
            return None
        _lower(struct, name, member)
        return given_type(_typed(self.context, member.fget, (struct,))[1])


@functools.cache
def _lower(struct: Any, name: str, member: property) -> None:
    def call(context: Any, builder: Any, accessor: Any, kinds: Any, arguments: Any) -> Any:
        function, signature = _typed(context.typing_context, accessor, kinds)
        implementation = context.get_function(function, signature)
        context.add_linking_libs(getattr(implementation, "libs", ()))
        return given_value(builder, signature, implementation(builder, arguments))

    @lower_getattr(struct, name)
    def read(context: Any, builder: Any, _: Any, value: Any) -> Any:
        return call(context, builder, member.fget, (struct,), [value])

    @lower_setattr(struct, name)
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if member.fset is None:
            raise NotImplementedError(f"{name} cannot be set")
        return call(context, builder, member.fset, signature.args, arguments)

    cpu_target.target_context.refresh()


def _typed(context: Any, accessor: Any, kinds: tuple[Any, ...]) -> tuple[Any, Any]:
    accessor = kernel(accessor)
    context.refresh()
    function = context.resolve_value_type(accessor)
    return function, function.get_call_type(context, kinds, {})


def with_first(struct: S, value: int) -> S:
    """`struct` with `value` in its first field, which holds an integer."""
    fields: Any = struct
    return fields._make((value, *fields[1:]))


@type_callable(with_first)
def _type_with_first(_: Any) -> Any:
    return lambda struct, value: struct(struct, types.int64)


@lower_builtin(with_first, types.BaseNamedTuple, types.int64)
def _build_with_first(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    changed = builder.insert_value(*arguments, 0)
    return impl_ret_borrowed(context, builder, signature.return_type, changed)
