"""The one way kernels are compiled: serial, without the GIL, and cached on disk where possible."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from blockmatch.kernels.core.internals import ALLOCATES_NOTHING, QuickCompiler, enable_cache
from blockmatch.kernels.core.stamp import Source, source_stamp

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": QuickCompiler}
INLINED = _OPTIONS | ALLOCATES_NOTHING | {"forceinline": True}


def kernel(function: Function | None = None, **options: Any) -> Any:
    """Compile an entry point that Python calls. `options` go to `numba.njit`."""
    if function is None:
        return functools.partial(kernel, **options)
    dispatcher = numba.njit(nogil=True, **_OPTIONS, **options)(function)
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
