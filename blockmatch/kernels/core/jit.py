"""The one way kernels are compiled: serial, without the GIL, and cached on disk where possible."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from blockmatch.kernels.core.internals import ALLOCATES_NOTHING, QuickCompiler, enable_cache
from blockmatch.kernels.core.stamp import Source, source_stamp
from blockmatch.kernels.core.variant import VariantType, through_unsized

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": QuickCompiler}
INLINED = _OPTIONS | ALLOCATES_NOTHING | {"forceinline": True}


@functools.cache
def _for_any_size(function: Callable[..., Any]) -> Callable[..., Any]:
    return through_unsized(register_jitable(**_OPTIONS, forceinline=True)(function))


class _KernelCompiler(QuickCompiler):
    def compile_extra(self, function: Any) -> Any:
        places = [place for place, kind in enumerate(self.state.args) if isinstance(kind, VariantType)]
        if places == [0] and not numba.config.BOUNDSCHECK:  # what is filled in cannot raise
            function = _for_any_size(function)
            self.state.typingctx.refresh()
        return super().compile_extra(function)


def kernel(function: Function | None = None, **options: Any) -> Any:
    """Compile an entry point that Python calls. `options` go to `numba.njit`."""
    if function is None:
        return functools.partial(kernel, **options)
    dispatcher = numba.njit(nogil=True, **_OPTIONS | {"pipeline_class": _KernelCompiler}, **options)(function)
    source = Source(function.__code__.co_filename, function.__globals__.get("__package__"))
    enable_cache(dispatcher, source_stamp(source))
    return dispatcher


def lean_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing, and so pays for no reference counting on its arrays."""
    return cast(Function, kernel(function, **ALLOCATES_NOTHING))


def helper(function: Function) -> Function:
    """A function that only kernels call. It allocates nothing."""
    return cast(Function, register_jitable(**INLINED | {"forceinline": False})(function))


def inlined(function: Function) -> Function:
    """A `helper` that LLVM always inlines: for the innermost steps."""
    return cast(Function, register_jitable(**INLINED)(function))
