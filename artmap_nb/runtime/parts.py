"""Compiling the parts of kernels only as far as LLVM's code.

Numba optimises each function and makes machine code of it, and does both again in every caller. A
part is never called from Python, so only the kernel's turn is of use.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class PartCompiler(Compiler):
    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _PartLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        # Numba needs an entry point only to tell this function from others.
        state.targetctx = state.targetctx.subtarget(get_executable=lambda *_: object())
        return super().define_pipelines()


class _PartLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
