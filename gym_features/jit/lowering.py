"""Numba's pipeline, made to write less LLVM code for kernels that hand large structs around."""

import functools
import inspect
from collections.abc import Sequence
from pathlib import Path
from types import CodeType
from typing import Any

from llvmlite import ir as llvm
from numba.core import compiler, ir, lowering, typed_passes, types, untyped_passes
from numba.core.analysis import must_use_alloca
from numba.core.compiler_machinery import register_pass
from numba.core.datamodel import default_manager, models

from gym_features.jit.cache import PACKAGE
from gym_features.jit.entering import add_wrapper
from gym_features.jit.indexing import Place, is_simple

_NUMBERS = {"i8", "i32", "i64", "float", "double"}


def is_ours(module: str) -> bool:
    return module.partition(".")[0] == "gym_features"


class _WholeStruct(models.TupleModel):
    """Is passed and returned as one value. Numba's way takes it apart and rebuilds it each time."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    get_return_type = get_argument_type
    from_argument = as_return = from_return = as_argument


def _model(manager: Any, kind: Any) -> Any:
    """Other structs keep Numba's way, which code in users' own caches expects."""
    whole = any(is_ours(base.__module__) for base in kind.instance_class.__mro__)
    return (_WholeStruct if whole else models.TupleModel)(manager, kind)


default_manager.register(types.NamedTuple, _model)


class _Lower(lowering.Lower):
    """Where no references are counted, a variable that is set once, at the start, needs no slot."""

    def init(self) -> None:
        super().init()
        self.library.is_apart = hasattr(self.func_ir.func_id.func, "long_loop_options")
        self.is_light = not (self.context.enable_nrt or self.func_ir.func_id.is_generator)
        if self.is_light:
            first, *later = self.blocks.values()
            names = _assigned([first])
            changing = {*_assigned(later), *(name for name in names if names.count(name) > 1)}
            self._singly_assigned_vars |= set(names) - changing - must_use_alloca(self.blocks)

    def lower_expr(self, result: Any, expression: Any) -> Any:
        if expression.op in ("getitem", "static_getitem"):
            index = expression.index_var if expression.op == "static_getitem" else expression.index
            if place := index and self._place(expression.value, index):
                kind = self.fndesc.calltypes[expression].return_type
                return self.context.cast(self.builder, place.read(kind), kind, result)
        return super().lower_expr(result, expression)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        kind = signature.args[0]
        is_number = isinstance(self.typeof(value.name), types.Number | types.Boolean)
        if is_number and (place := self._place(array, index)) and not place.other_axes:
            item = self._cast_var(value, kind.dtype)
            return self.context.pack_value(self.builder, kind.dtype, item, place.pointer)
        return super().lower_setitem(array, index, value, signature)

    def _place(self, array: Any, index: Any) -> Place | None:
        kinds = self.typeof(array.name), self.typeof(index.name)
        if not (self.is_light and is_simple(*kinds)):
            return None
        values = self.loadvar(array.name), self.loadvar(index.name)
        return Place(self.context, self.builder, kinds, *values)

    def post_lower(self) -> None:
        super().post_lower()
        if _is_in_package(self.func_ir.func_id.code):
            _keep_types_apart(self.function)
            if not self.library.is_apart:
                _keep_loops_short(self.function)

    def delvar(self, name: str) -> None:
        if not self.is_light:
            super().delvar(name)

    def create_cpython_wrapper(self, release_gil: bool = False) -> None:
        if self.is_light:
            add_wrapper(self)
        else:
            super().create_cpython_wrapper(release_gil)


def _keep_types_apart(function: Any) -> None:
    """Tell LLVM that writing a number leaves those of other types alone, so it need not read again.

    So our kernels must never see the same memory as arrays of two types.
    """
    describe, start = function.module.add_metadata, llvm.IntType(64)(0)

    @functools.cache
    def tag(number: str) -> Any:
        kind = describe([number, describe(["gym_features"]), start])
        return describe([kind, kind, start])

    for block in function.blocks:
        for step in block.instructions:
            if step.opname in ("load", "store"):
                number = str(step.type if step.opname == "load" else step.operands[0].type)
                if number in _NUMBERS and _is_in_array(step.operands[-1]):
                    step.set_metadata("tbaa", tag(number))


def _keep_loops_short(function: Any) -> None:
    """Have LLVM unroll only loops of a constant count. The others make too few turns to gain."""
    describe, passed = function.module.add_metadata, set()
    advice = describe(["llvm.loop.unroll.runtime.disable"])
    for block in function.blocks:
        passed.add(block)
        jump = block.terminator
        if jump and jump.opname == "br" and not passed.isdisjoint(jump.operands):
            loop = describe([f"{function.name} {block.name}"])
            loop.operands = loop, advice  # LLVM knows a loop's node by its first operand
            jump.set_metadata("llvm.loop", loop)


def _is_in_array(pointer: Any) -> bool:
    while isinstance(pointer, llvm.GEPInstr):
        pointer = pointer.pointer
    return not isinstance(pointer, llvm.AllocaInstr)


def _is_in_package(code: CodeType) -> bool:
    return Path(code.co_filename).is_relative_to(PACKAGE)


def _assigned(blocks: Sequence[Any]) -> list[str]:
    return [each.target.name for block in blocks for each in block.find_insts(ir.Assign)]


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "gym_features_lowering"
    lowering_class = _Lower


# These serve closures, array expressions and reference counts, and take a tenth of the time.
_NEEDLESS = (
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    typed_passes.NopythonRewrites,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
)


class Pipeline(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        code = self.state.func_id.code
        is_plain = _is_in_package(code) and not self.state.flags.nrt
        is_plain &= not any(map(inspect.iscode, code.co_consts))
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, title)
            for step, title in pipeline.passes
            if not (is_plain and step in _NEEDLESS)
        ]
        pipeline.finalize()
        return [pipeline]
