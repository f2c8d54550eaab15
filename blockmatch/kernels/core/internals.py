"""All that reaches past numba's public interface: the module to review when numba's version changes.

numba's own cache watches only a function's file, ignores the bounds-check flag, trusts what it reads, and
shares one index between processes that may race on it. Here each compiled variant is its own file, named by a
hash of everything that shaped it and sealed with a digest, so stale or damaged code cannot be loaded.
"""

import contextlib
import hashlib
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core import caching, cgutils, event
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import lower_builtin

__all__ = ["cgutils", "leading_zeros", "trailing_zeros"]  # passed on as they are

ALLOCATES_NOTHING: dict[str, Any] = {"_nrt": False}  # the option that turns reference counting off
COMPILING, COMPILING_OR_LOADING = "numba:compile", "numba:compiler_lock"

_SEAL_BYTES = 32
_FEATURE_PROBE = """
define internal void @special(ptr %to) "target-cpu"="x86-64" "target-features"="+{feature}" {{
  store volatile i8 0, ptr %to
  ret void
}}
define void @ordinary(ptr %to) {{
  call void @special(ptr %to)
  ret void
}}
"""


def _short_hash(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _seal(file: Path, content: bytes) -> bytes:
    return hashlib.sha256(file.name.encode() + content).digest()


class _VariantFiles(caching.IndexDataCacheFile):
    def __init__(self, folder: str, name: str, stamp: str) -> None:
        super().__init__(folder, name, stamp)
        self._folder, self._name, self._stamp = Path(folder), name, stamp

    def _file(self, key: Any) -> Path:
        signature, target = key[:2]
        variant = _short_hash(signature, target, numba.config.BOUNDSCHECK)
        return self._folder / f"{self._name}.{self._stamp}.{variant}.nbc"

    def load(self, key: Any) -> Any:
        """None has the kernel compiled, and saved anew."""
        file = self._file(key)
        try:
            sealed = file.read_bytes()
        except OSError:
            return None
        seal, content = sealed[:_SEAL_BYTES], sealed[_SEAL_BYTES:]
        return pickle.loads(content) if seal == _seal(file, content) else None

    def save(self, key: Any, data: Any) -> None:
        file, content = self._file(key), self._dump(data)
        with contextlib.suppress(OSError):  # a full disk must not fail the search
            with self._open_for_write(file) as stream:
                stream.write(_seal(file, content) + content)
            for other in self._folder.glob(f"{self._name}.*.nbc"):
                if self._stamp not in other.name:
                    other.unlink()


class _QuickCache(caching.FunctionCache):
    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """numba would first import its whole compiler library, though cached code needs only the runtime."""
        rtsys.initialize(target_context)
        return self._load_overload(signature, target_context)


def enable_cache(dispatcher: Any, source_stamp: str) -> None:
    """Keep a jitted function's code on disk for as long as `source_stamp` stays the same."""
    try:
        cache = _QuickCache(dispatcher.py_func)
    except RuntimeError:  # no writable folder: compile in each process
        return
    name = re.sub(r"-\d+", "", cache._impl.filename_base)  # without the line number, so edits replace
    cache._cache_file = _VariantFiles(cache.cache_path, name, _short_hash(source_stamp, numba.__version__))
    dispatcher._cache = cache


def listen(activity: str, started: Callable[[], None], ended: Callable[[], None] = lambda: None) -> None:
    """Have the thread that starts or ends `COMPILING` or `COMPILING_OR_LOADING` say so."""

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            started()

        def on_end(self, _: Any) -> None:
            ended()

    event.register(activity, Listener())


def has_x86_feature(feature: str) -> bool:
    """Whether the CPU that numba compiles for has this feature, listed or implied by the CPU's name.

    LLVM has no call for that, but it inlines a function only into one that has all its features.
    """
    machine = cpu_target.target_context.codegen()._tm
    if not machine.triple.startswith("x86_64"):
        return False
    module = llvm.parse_assembly(_FEATURE_PROBE.format(feature=feature))
    module.triple = machine.triple
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    return [function.name for function in module.functions] == ["ordinary"]


def define_builtin(typer: Callable[[Any], Any], emit: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels that takes any arguments, and is replaced by the instructions that `emit` adds.

    `typer` gives the signature for the arguments' types, or None to have them offered as literals.
    """

    def stub(*arguments: Any) -> Any:
        raise TypeError("vector code can only be called from a kernel")

    class Typing(AbstractTemplate):
        key = stub

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return typer(arguments)

    infer_global(stub, types.Function(Typing))
    lower_builtin(stub, types.VarArg(types.Any))(emit)
    return stub
