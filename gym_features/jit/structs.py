"""How kernels call the methods of a struct, and read and set its properties."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from numba.core import types
from numba.core.imputils import impl_ret_borrowed, lower_getattr, lower_setattr
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, type_callable

from gym_features.jit.kernels import KERNELS, kernel, methods_of

T = TypeVar("T")


@infer_getattr
class _Members(AttributeTemplate):
    """Tells Numba that a method or a property is a kernel, whose first argument is the struct."""

    key = types.BaseNamedTuple

    def generic_resolve(self, struct: Any, name: str) -> Any:
        member = methods_of(struct.instance_class).get(name)
        if isinstance(member, property):
            _lower_property(struct, name, member)
            return _unpacked(_typed(self.context, member.fget, (struct,), {})[1].return_type)
        return types.BoundFunction(_template(struct, member), struct) if member in KERNELS else None


@functools.cache
def _template(struct: Any, method: Callable[..., Any]) -> type:
    class Call(AbstractTemplate):
        key = (struct, method)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            _, signature = _typed(self.context, method, (struct, *arguments), keywords)
            return signature.replace(return_type=_unpacked(signature.return_type)).as_method()

    @lower_builtin(Call.key, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if len(arguments) < len(signature.args):  # Numba leaves out a receiver that has no fields
            arguments = [context.make_tuple(builder, struct, []), *arguments]
        return _build_call(context, builder, method, signature.args, arguments)

    return Call


@functools.cache
def _lower_property(struct: Any, name: str, member: property) -> None:
    @lower_getattr(struct, name)
    def read(context: Any, builder: Any, _: Any, value: Any) -> Any:
        return _build_call(context, builder, member.fget, (struct,), [value])

    @lower_setattr(struct, name)
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if member.fset is None:
            raise NotImplementedError(f"{name} cannot be set")
        return _build_call(context, builder, member.fset, signature.args, arguments)

    for accessor in filter(None, (member.fget, member.fset)):
        kernel(cast(Any, accessor))
    cpu_target.typing_context.refresh()
    cpu_target.target_context.refresh()


def _typed(context: Any, member: Any, kinds: tuple[Any, ...], keywords: Any) -> tuple[Any, Any]:
    function = context.resolve_value_type(member)
    return function, function.get_call_type(context, kinds, keywords)


def _build_call(context: Any, builder: Any, member: Any, kinds: Any, arguments: Any) -> Any:
    given = list(kinds)
    while isinstance(given[-1], types.Omitted):  # as it was typed, or it is compiled again
        given.pop()
    function, signature = _typed(context.typing_context, member, tuple(given), {})
    implementation = context.get_function(function, signature)
    context.add_linking_libs(getattr(implementation, "libs", ()))
    result, kind = implementation(builder, arguments), signature.return_type
    return result if _unpacked(kind) is kind else builder.extract_value(result, 0)


class _Packed(NamedTuple):
    """Without counting references, Numba lets a kernel return an array only inside a tuple."""

    array: Any


def _unpacked(kind: Any) -> Any:
    return kind[0] if getattr(kind, "instance_class", None) is _Packed else kind


def view(array: T) -> T:
    """For a struct's method or property to return: an array that it did not allocate."""
    return array


@type_callable(view)
def _type_view(_: Any) -> Any:
    return lambda array: types.BaseTuple.from_types([array], _Packed)


@lower_builtin(view, types.Any)
def _build_view(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    packed = context.make_tuple(builder, signature.return_type, arguments)
    return impl_ret_borrowed(context, builder, signature.return_type, packed)


def with_first(struct: T, value: int) -> T:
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
