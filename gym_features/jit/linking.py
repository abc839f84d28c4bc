"""Sparing LLVM the work of making machine code for kernels that are only ever inlined.

Numba optimizes and emits each function with all that it calls, so that the innermost kernels would
be worked on once for each level of calls above them.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack


class _Library(JITCodeLibrary):
    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        flags = ConfigStack.top_or_none()
        self.is_inlined = bool(flags and flags.forceinline and flags.no_cpython_wrapper)
        self.is_entry = bool(flags and not flags.no_cpython_wrapper)

    def _optimize_final_module(self) -> None:
        if not self.is_inlined:
            super()._optimize_final_module()
        if self.is_entry:  # its callees came unoptimized, and one round leaves them slower
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self.is_inlined:
            self._finalized = True
        else:
            super()._finalize_final_module()


def compile_lazily(compiler: Any, signature: tuple[Any, ...]) -> CompileResult:
    """Compile an entry point, and emit machine code for nothing that it inlines."""
    codegen = cpu_target.target_context.codegen()
    set_environment = codegen.set_env

    def set_if_emitted(name: str, environment: Any) -> None:
        if codegen._engine.get_global_value_address(name):
            set_environment(name, environment)

    codegen._library_class, codegen.set_env = _Library, set_if_emitted
    try:
        compiler.compile(signature)
        result = compiler.overloads[signature]
        # A function's environment holds the Python objects that it needs, as for `print`.
        for environment in result._find_referenced_environments():
            set_if_emitted(environment.env_name, environment)
        return result
    finally:
        del codegen._library_class, codegen.set_env
