"""All that reaches past numba's public interface: the module to review when numba's version changes.

numba's own cache watches only a function's file, ignores the bounds-check flag, trusts what it reads, and
shares one index between processes that may race on it. Here each compiled variant is its own file, named by a
hash of everything that shaped it and sealed with a digest, so stale or damaged code cannot be loaded.

numba also optimises every function and makes machine code of it, then again inside each of its callers. Here
that happens once, to the whole kernel.
"""

import contextlib
import gc
import hashlib
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from types import CodeType, SimpleNamespace
from typing import Any, ClassVar

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core import caching, cgutils, codegen, compiler, event
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import lower_builtin, models, register_model

__all__ = ["cgutils", "leading_zeros", "trailing_zeros"]  # passed on as they are

ALLOCATES_NOTHING: dict[str, Any] = {"_nrt": False}  # the option that turns reference counting off
COMPILING, COMPILING_OR_LOADING = "numba:compile", "numba:compiler_lock"

_SEAL_BYTES = 32
# These serve arrays made on the heap, closures, objects, `literally` and `inline="always"`.
_RARE_PASSES = {
    "with_lifting", "inline_closure_likes", "inline_inlinables", "find_literally", "literal_unroll",
    "LiteralPropagation", "inline_overloads", "nopython_rewrites", "nopython_supported_feature_validation",
    "ir_legalization", "annotate_types", "dump_parfor_diagnostics",
}  # fmt: skip
_FEATURE_PROBE = """
define internal void @special(ptr %to) "target-features"="{features}" {{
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


class _WholeTuple(models.TupleModel):
    """Is passed as one value. numba would take it apart and rebuild it at every call."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    get_return_type = get_argument_type
    from_argument = as_return = from_return = as_argument


@register_model(types.NamedTuple)
def _tuple_model(manager: Any, kind: Any) -> Any:
    is_ours = kind.instance_class.__module__.startswith("blockmatch.kernels.")
    return (_WholeTuple if is_ours else models.TupleModel)(manager, kind)


class _RememberedTyping:
    """A typing context that resolves each call and attribute once, and not on every turn of inference."""

    _known: ClassVar[dict[Any, Any]] = {}

    def __init__(self, context: Any, flags: Any) -> None:
        self._context, self._inherited = context, (flags.nrt, repr(flags.fastmath))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_getattr(self, owner: Any, name: str) -> Any:
        if (owner, name) not in self._known:
            self._known[owner, name] = self._context.resolve_getattr(owner, name)
        return self._known[owner, name]

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        key = function, tuple(arguments), tuple(dict(keywords).items()), self._inherited
        chosen = getattr(function, "_impl_keys", {})  # by argument types alone, so other flags overwrite it
        if key not in self._known:
            call = self._context.resolve_function_type(function, arguments, keywords)
            self._known[key] = call, {call.args: chosen[call.args]} if call and call.args in chosen else {}
        call, choice = self._known[key]
        chosen.update(choice)
        return call


class _Library(codegen.JITCodeLibrary):
    """One function's code. A helper, which has no wrapper for Python, stays LLVM code for kernels to link."""

    _is_helper = False

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None) if self._is_helper else self._codegen

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        own = [each for each in self.get_defined_functions() if each.linkage == llvm.Linkage.external]
        wrappers = [each for each in own if each.name.startswith("_ZN7cpython")]
        self._is_helper = not wrappers
        if self._is_helper:
            passes, builder = llvm.create_new_module_pass_manager(), self._codegen._pass_builder(opt=0)
            passes.add_always_inliner_pass()
            passes.add_sroa_pass()
            passes.add_instruction_combine_pass()
            passes.add_simplify_cfg_pass()
        else:
            passes, builder = self._codegen._module_pass_manager()
            for function in own:  # or the wrapper would hold a second copy of the kernel
                function.add_function_attribute("noinline")
            wrappers[0].add_function_attribute("optnone")
        passes.run(self._final_module, builder)

    def _finalize_final_module(self) -> None:
        if self._is_helper:
            self._finalized = True
        else:
            super()._finalize_final_module()


class QuickCompiler(compiler.Compiler):
    """The `pipeline_class` of kernels and helpers."""

    def compile_extra(self, function: Any) -> Any:
        state, generator = self.state, self.state.targetctx.codegen()
        state.typingctx = _RememberedTyping(state.typingctx, state.flags)
        with contextlib.ExitStack() as stack:
            # This covers what the function calls of numba's own. The compiler's lock keeps all else out.
            stack.callback(setattr, generator, "_library_class", generator._library_class)
            generator._library_class = _Library
            if gc.isenabled():  # the compiler makes millions of objects, and keeps most
                stack.callback(gc.enable)
                gc.disable()
            return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        has_closures = any(isinstance(each, CodeType) for each in self.state.func_id.code.co_consts)
        if not (self.state.flags.nrt or has_closures):
            pipeline.passes = [each for each in pipeline.passes if each[0].name() not in _RARE_PASSES]
        return [pipeline]


def listen(activity: str, started: Callable[[], None], ended: Callable[[], None]) -> Callable[[], None]:
    """Have the thread that starts or ends `COMPILING` or `COMPILING_OR_LOADING` say so.

    Returns the function that stops this.
    """

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            started()

        def on_end(self, _: Any) -> None:
            ended()

    event.register(activity, listener := Listener())
    return lambda: event.unregister(activity, listener)


def has_feature(architecture: str, feature: str) -> bool:
    """Whether the CPU that numba compiles for has this feature, listed or implied by the CPU's name.

    LLVM has no call for that, but it inlines a function only into one that has all its features.
    """
    generator = cpu_target.target_context.codegen()
    machine, features = generator._tm, f"{generator._tm_features},+{feature}".lstrip(",")
    if not machine.triple.replace("arm64", "aarch64").startswith(architecture):
        return False
    module = llvm.parse_assembly(_FEATURE_PROBE.format(features=features))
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
