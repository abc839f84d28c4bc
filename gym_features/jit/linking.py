"""Having LLVM work on each kernel only once for each entry point.

Numba optimizes and emits each function with all that it calls, so that the innermost kernels would
be worked on once for each level of calls above them.
"""

import gc
from typing import Any

from numba.core import errors
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack


class Library(JITCodeLibrary):
    """The LLVM code of one function. Only an entry point's becomes machine code.

    A callee's stays as it was written, and is optimized within each entry point. But `long_loops`
    are optimized apart, and join an entry point after that has been optimized.
    """

    is_apart = False

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        flags = ConfigStack.top_or_none()
        self.is_entry = not (flags and flags.no_cpython_wrapper)

    def finalize(self) -> None:
        if self.is_entry or self.is_apart:
            self._join(self._final_module, apart=False)
            self._optimize_final_module()
            self._join(self._final_module, apart=True)
        if self.is_entry:
            self._finalize_final_module()
        self._finalized = True

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _get_module_for_linking(self) -> Any:
        """For a function that Numba compiles in its own way, which expects all the callees too."""
        module = super()._get_module_for_linking().clone()
        for apart in (False, True):
            self._join(module, apart)
        return module

    def _join(self, module: Any, apart: bool) -> None:
        # Callers come first, since only what is called already is taken from a callee's module.
        for library in reversed(_callees(self, {})):
            if getattr(library, "is_apart", False) == apart:
                if reloading := getattr(library, "_reload_init", None):  # Numba 0.61 has none
                    self._reload_init.update(reloading)
                module.link_in(JITCodeLibrary._get_module_for_linking(library), preserve=True)


def _callees(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    for each in library._linking_libraries:
        if each not in found:
            if isinstance(each, Library) and not (each.is_entry or each.is_apart):
                _callees(each, found)
            found[each] = None
    return found


class _NoColors:
    def __getattr__(self, style: str) -> Any:
        return str


def compile_lazily(compiler: Any, signature: tuple[Any, ...]) -> CompileResult:
    """Compile an entry point, and emit machine code for nothing else."""
    codegen = cpu_target.target_context.codegen()
    set_environment = codegen.set_env

    def set_if_emitted(name: str, environment: Any) -> None:
        if codegen._engine.get_global_value_address(name):
            set_environment(name, environment)

    codegen._library_class, codegen.set_env = Library, set_if_emitted
    # Collecting garbage, and coloring the errors that Numba catches itself, take 15% of the time.
    collects, colors = gc.isenabled(), errors.termcolor()
    gc.disable()
    errors._termcolor_inst = _NoColors()
    try:
        compiler.compile(signature)
        result = compiler.overloads[signature]
        # A function's environment holds the Python objects that it needs, as for `print`.
        for environment in result._find_referenced_environments():
            set_if_emitted(environment.env_name, environment)
        return result
    finally:
        del codegen._library_class, codegen.set_env
        errors._termcolor_inst = colors
        if collects:
            gc.enable()
