"""The one way kernels are compiled: serial, without the GIL, and cached on disk where possible.

numba's own cache watches only a function's file, ignores the bounds-check flag, and shares one index
between processes that may race on it. Here each compiled variant is its own file, named by a hash
of everything that shaped it, so stale or mismatched code cannot be loaded.
"""

import contextlib
import functools
import hashlib
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching
from numba.core.runtime import rtsys
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (blockmatch[\w.]*) import \(?\s*([\w, ]+)", re.MULTILINE)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@functools.cache
def _source_stamp(path: Path) -> str:
    """A hash of a module and of every module of this package that it imports, however indirectly."""
    source = path.read_bytes()
    stamps = [numba.__version__]
    for module, names in _IMPORT.findall(source):
        base = _ROOT.joinpath(*module.decode().split("."))
        files = [base, *(base / name for name in re.findall(r"\w+", names.decode()))]
        stamps += [_source_stamp(file) for stem in files if (file := stem.with_suffix(".py")).is_file()]
    return _digest(source + "".join(stamps).encode())


class _VariantFiles(caching.IndexDataCacheFile):
    def __init__(self, folder: str, name: str, stamp: str) -> None:
        super().__init__(folder, name, stamp)
        self._name, self._stamp = name, stamp

    def _file(self, key: Any) -> str:
        signature, target = key[:2]
        variant = repr((signature, target, numba.config.BOUNDSCHECK))
        return f"{self._name}.{self._stamp}.{_digest(variant.encode())}.nbc"

    def load(self, key: Any) -> Any:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            return self._load_data(self._file(key))

    def save(self, key: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk must not fail the search
            self._save_data(self._file(key), data)
            for file in Path(self._cache_path).glob(f"{self._name}.*.nbc"):
                if self._stamp not in file.name:
                    file.unlink()


class _QuickCache(caching.FunctionCache):
    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """numba would first import its whole compiler library, though cached code needs only the runtime."""
        rtsys.initialize(target_context)
        return self._load_overload(signature, target_context)


def _enable_cache(dispatcher: Any) -> None:
    function = dispatcher.py_func
    try:
        cache = _QuickCache(function)
    except RuntimeError:  # no writable folder: compile in each process
        return
    name = re.sub(r"-\d+", "", cache._impl.filename_base)  # without the line number, so edits replace
    cache._cache_file = _VariantFiles(
        cache.cache_path, name, _source_stamp(Path(function.__code__.co_filename))
    )
    dispatcher._cache = cache


def kernel(function: Function | None = None, **options: Any) -> Any:
    """Compile an entry point that Python calls. `options` go to `numba.njit`."""
    if function is None:
        return functools.partial(kernel, **options)
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    _enable_cache(dispatcher)
    return dispatcher


def lean_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing, and so pays for no reference counting on its arrays."""
    return cast(Function, kernel(function, _nrt=False))


def helper(function: Function) -> Function:
    """A function that only kernels call. It allocates nothing."""
    return cast(Function, register_jitable(_nrt=False, error_model="numpy", no_cfunc_wrapper=True)(function))


def inlined(function: Function) -> Function:
    """A `helper` that LLVM always inlines: for the innermost steps."""
    options = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, register_jitable(**options)(function))
