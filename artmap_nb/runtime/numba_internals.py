"""Everything that uses Numba's private names, to make kernels compile and load sooner.

If a release of Numba lacks one of the names, importing this module fails, and `compiler` uses
plain `njit` instead. The results are the same.
"""

import contextlib
import functools
import gc
import pickle
import pkgutil
import sys
from types import CodeType, FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding
from numba import types
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.typing.templates import builtin_registry

from artmap_nb.runtime import cache, processor
from artmap_nb.runtime.fingerprint import fingerprint, source_digest

# These are used only while a kernel compiles, which would be too late to find one missing.
_NEEDED = {
    "numba.core.base:BaseContext": ("refresh", "subtarget"),
    "numba.core.codegen:JITCPUCodegen": (
        "_module_pass_manager",
        "_pass_builder",
        "magic_tuple",
        "set_env",
    ),
    "numba.core.codegen:JITCodeLibrary": ("_finalize_final_module", "has_dynamic_globals"),
    "numba.core.compiler:CompileResult": ("_find_referenced_environments", "_rebuild", "_reduce"),
    "numba.core.compiler_machinery:CompilerPass": ("name",),
    "numba.core.registry:CPUDispatcher": ("add_overload", "get_call_template"),
    "numba.core.runtime:rtsys": ("initialize",),
    "numba.core.serialize": ("dumps",),
    "numba.core.typing.templates:builtin_registry": ("globals",),
}
for _owner, _names in _NEEDED.items():
    for _name in _names:
        getattr(pkgutil.resolve_name(_owner), _name)

compiler_lock: contextlib.AbstractContextManager[None] = global_compiler_lock
# LLVM has a lock of its own, which any thread takes when it frees one of LLVM's objects.
llvm_lock: contextlib.AbstractContextManager[None] = binding.ffi.lib._lock

_VERSIONS = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__)
_SETTINGS = [
    getattr(numba.config, name)
    for name in ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "OPT")
]
_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled_kernel(function: FunctionType, from_c: bool) -> Any:
    """A function that Python or C calls, whose machine code is kept on disk."""
    options = _OPTIONS | {"nogil": True, "_nrt": True, "no_cfunc_wrapper": not from_c}
    dispatcher = _KernelDispatcher(function, targetoptions=options, pipeline_class=_KernelCompiler)
    dispatcher._cache = _KernelCache(function, options)
    return dispatcher


def compiled_part(function: FunctionType, inline: bool) -> Any:
    """A function that only kernels call, and that becomes machine code only inside them."""
    # A wrapper for Python would take as long to compile as a small function, and counting the
    # references to its arrays would take longer than running it.
    options = _OPTIONS | {"forceinline": inline, "_nrt": False, "no_cpython_wrapper": True}
    return _PartDispatcher(function, targetoptions=options, pipeline_class=_PartCompiler)


def let_kernels_call(function: FunctionType) -> None:
    """Leave `function` as it is for Python, and let kernels see a part in its place."""
    part = compiled_part(function, inline=False)
    # The type holds the part only weakly, so the function must hold it too.
    vars(function).update(_numba_type_=types.Dispatcher(part), part=part)


class _KernelDispatcher(CPUDispatcher):
    def compile(self, signature: Any) -> Any:
        """The compiler makes millions of objects, and searching them for garbage is slow."""
        with compiler_lock:
            collecting = gc.isenabled()
            gc.disable()
            try:
                return super().compile(signature)
            finally:
                if collecting:
                    gc.enable()

    def _compilation_chain_init_hook(self) -> None:
        """Numba would search every installed package for extensions, even to load stored code."""

    def add_overload(self, result: CompileResult) -> None:
        """Give the parts their environments, as loading stored code does. `print` needs one."""
        for environment in result._find_referenced_environments():
            result.library.codegen.set_env(environment.env_name, environment)
        super().add_overload(result)

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        """Compile one version for all constant arguments, where Numba compiles one for each."""
        keywords = {name: _without_constants(kind) for name, kind in dict(keywords).items()}
        return super().get_call_template(tuple(map(_without_constants, args)), keywords)


class _PartDispatcher(_KernelDispatcher):
    def add_overload(self, result: CompileResult) -> None:
        """Make the part known to kernels, but not to Python."""
        self.overloads[tuple(result.signature.args)] = result


def _without_constants(kind: types.Type) -> types.Type:
    if isinstance(kind, types.BaseTuple) and not isinstance(kind, types.Literal):
        members = [_without_constants(member) for member in kind.types]
        if members != list(kind.types):
            return types.BaseTuple.from_types(members, getattr(kind, "instance_class", None))
    if isinstance(kind, types.IntegerLiteral | types.BooleanLiteral):
        return kind.literal_type
    return kind


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        """Only tidy the code. Numba would optimise it fully here, and again once it is linked."""
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.add_refprune_pass()
        passes.run(module, self.codegen._pass_builder())
        for function in module.functions:
            # Optimising the code that unpacks Python's arguments would gain next to nothing.
            if function.name.startswith("_ZN7cpython"):
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")

    def _optimize_final_module(self) -> None:
        """Optimise once. The tidying has done the work of Numba's first round."""
        passes, builder = self.codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _PartLibrary(_KernelLibrary):
    """Numba would optimise a part and make machine code of it, and do both again in each caller."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Typing:
    """Numba's typing context, but it works out each operation on plain numbers only once."""

    def __init__(self, context: Any) -> None:
        self.context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self.context, name)

    def resolve_function_type(self, function: Any, args: Any, keywords: Any) -> Any:
        if keywords or not all(isinstance(kind, types.Number | types.Boolean) for kind in args):
            return self.context.resolve_function_type(function, args, keywords)
        return _resolved(self.context, function, tuple(args))


@functools.cache
def _resolved(context: Any, function: Any, args: tuple[types.Type, ...]) -> Any:
    return context.resolve_function_type(function, args, {})


class _KernelCompiler(Compiler):
    library = _KernelLibrary
    needless: tuple[str, ...] = ("inline_closure_likes",)  # Passes, unless functions are nested.

    def define_pipelines(self) -> Any:
        state = self.state
        state.typingctx = _Typing(state.typingctx)
        state.library = self.library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipelines = super().define_pipelines()
        if not any(isinstance(each, CodeType) for each in state.func_id.code.co_consts):
            for pipeline in pipelines:
                pipeline.passes = [
                    step for step in pipeline.passes if step[0].name() not in self.needless
                ]
        return pipelines


class _PartCompiler(_KernelCompiler):
    library = _PartLibrary
    # A part neither makes arrays nor counts references, so it needs no passes for those.
    needless = ("inline_closure_likes", "nopython_rewrites", "ir_legalization")

    def define_pipelines(self) -> Any:
        # Numba needs an entry point only to tell this function from others.
        self.state.targetctx = self.state.targetctx.subtarget(get_executable=lambda *_: object())
        return super().define_pipelines()


class _KernelCache(NullCache):
    """Stores one kernel, with a file for each signature, processor and version of its code."""

    def __init__(self, function: FunctionType, options: dict[str, Any]) -> None:
        self.function, self.options = function, options

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        content = cache.read(self.function, self._key(signature, context.codegen()))
        if content is None:
            return None
        # Numba would first load all that it needs to compile, which takes longer than importing
        # it. Finished code needs only the allocator, unless it computes hashes.
        if b"_numba_hashsecret" in content:
            context.refresh()
        rtsys.initialize(context)
        try:
            parts = pickle.loads(content)
        except (ImportError, AttributeError):  # The file names a class that has moved.
            return None
        return CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        if result.library.has_dynamic_globals:
            return
        *parts, environments = result._reduce()
        # Unpickling an environment imports its module, and Numba's own seldom hold anything.
        needed = [
            environment
            for environment in environments
            if environment.consts or not environment.globals["__name__"].startswith("numba.")
        ]
        content = serialize.dumps((*parts, tuple(needed)))
        cache.write(self.function, self._key(signature, result.codegen), content)

    def _key(self, signature: Any, codegen: Any) -> str:
        target = (_VERSIONS, _SETTINGS, codegen.magic_tuple(), processor.LANES, _vector_operators())
        arguments = getattr(signature, "args", signature)
        return fingerprint(self.function, self.options, arguments, target, overloads=_overloads_of)


def _vector_operators() -> str:
    """A digest of the code behind `+` and the like on vectors, which no kernel names."""
    return source_digest("artmap_nb.runtime.vectors")


def _overloads_of(function: FunctionType) -> list[object]:
    """What `numba.extending.overload` has registered to stand for `function` in kernels."""
    kinds = [kind for stub, kind in builtin_registry.globals if stub is function]
    return [getattr(each, "_overload_func", each) for kind in kinds for each in kind.templates]
