"""Sparing Numba's compiler the work that it would repeat.

Left alone, Numba optimises each function and makes machine code of it, and then does both again in each
caller, so the work grows with the depth of the calls. Here a subroutine stays as LLVM's intermediate code
until it is linked into a kernel, and it is translated once for each list of argument types.
Passes for features that no kernel uses are left out.
"""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from numba import njit, types
from numba.core import codegen, compiler, event, targetconfig
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

from .kernel_cache import KernelCache


class _Inherited(compiler.Flags):  # type: ignore[misc]
    """The options that callees see. There are two of these, so each is equal to itself alone."""

    __hash__, __eq__ = object.__hash__, object.__eq__


@cache
def _inherited(counts_references: bool) -> _Inherited:
    flags = _Inherited()
    flags.nrt, flags.error_model = counts_references, "numpy"
    return flags


class _Options(compiler.Flags):  # type: ignore[misc]
    """Numba compiles `min`, `np.empty` and the like again for each copy of the options that differs."""

    def copy(self) -> _Inherited:
        return _inherited(self.nrt)


#: Numba's passes for what no kernel has: contexts, closures, array expressions and loops to unroll.
_NEEDLESS = {
    *("WithLifting", "InlineClosureLikes", "MakeFunctionToJitFunction", "RewriteSemanticConstants"),
    *("FindLiterallyCalls", "LiteralUnroll", "LiteralPropagationSubPipelinePass"),
    *("DeadBranchPrune", "InlineOverloads", "NopythonRewrites"),
}


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    """Numba's pipeline, less what kernels do not need. Callees inherit only whether they count references."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        given, self.state.flags = self.state.flags, _Options()
        self.state.flags._values.update(given._values)

    def define_pipelines(self) -> list[Any]:
        # Legalisation adds the deletion of each variable, which matters only where references are counted.
        needless = _NEEDLESS if self.state.flags.nrt else {*_NEEDLESS, "IRLegalization"}
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.passes = [each for each in passes.passes if each[0].__name__ not in needless]
        passes.finalize()
        return [passes]


def dispatcher(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    compiled = njit(pipeline_class=KernelCompiler, **options)(function)
    compiled._cache = KernelCache(function)
    return compiled


def watch(kind: str, stopwatch: AbstractContextManager[None], listeners: list[Callable[[], None]]) -> None:
    """Run the stopwatch during each of Numba's events of this kind, and tell the listeners of its start."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            stopwatch.__enter__()
            for listener in list(listeners):
                listener()

        def on_end(self, _: object) -> None:
            stopwatch.__exit__(None, None, None)

    event.register(kind, Listener())


class _IntermediateCode(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        """The kernel that links this code optimises it."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


def register_subroutine(function: Callable[..., Any], allocates: bool, is_inlined: bool = False) -> None:
    """Let kernels call this function. It allocates only if its caller may."""

    @cache
    def translated(arguments: tuple[Any, ...], counts_references: bool) -> Any:
        flags, context = _Options(), cpu_target.target_context
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.forceinline, flags.error_model = counts_references, is_inlined, "numpy"
        library = _IntermediateCode(context.codegen(), function.__name__)
        contexts = cpu_target.typing_context, context
        return KernelCompiler(*contexts, library, arguments, None, flags, {}).compile_extra(function)

    def for_caller(arguments: tuple[Any, ...]) -> Any:
        caller = targetconfig.ConfigStack().top()
        return translated(tuple(map(types.unliteral, arguments)), allocates and caller.nrt)

    def typed(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        parameters = inspect.signature(function)
        given = parameters.bind(*arguments, **keywords).arguments
        kinds = (given.get(name, types.Omitted(p.default)) for name, p in parameters.parameters.items())
        return for_caller(tuple(kinds)).signature.replace(pysig=parameters)

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = for_caller(signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)

    _register(function, typed, call)


def register_intrinsic(function: Callable[..., Any], typer: Callable[..., Any]) -> None:
    """Let kernels call this function. `typer` gives its signature, and what emits its code."""

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return typer(None, *signature.args)[1](context, builder, signature, values)

    _register(function, lambda arguments, _: typer(None, *map(types.unliteral, arguments))[0], call)


def _register(function: Callable[..., Any], typed: Callable[..., Any], call: Callable[..., Any]) -> None:
    class Typing(templates.AbstractTemplate):  # type: ignore[misc]
        key, generic = function, staticmethod(typed)

    templates.infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(call)
