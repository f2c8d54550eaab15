"""All that reaches past numba's public interface: the module to review when numba's version changes.

numba's own cache watches only a function's file, ignores the bounds-check flag, trusts what it reads, and
shares one index between processes that may race on it. Here each compiled variant is its own file, named by a
hash of everything that shaped it and sealed with a digest, so stale or damaged code cannot be loaded.

numba also optimises every function and makes machine code of it, then again inside each of its callers. Here
that happens once, to the whole kernel, and `_SHORT_CUTS` stand in for other work that is wasted here.
"""

import contextlib
import functools
import gc
import hashlib
import pickle
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import (
    caching,
    cgutils,
    codegen,
    compiler,
    event,
    lowering,
    postproc,
    targetconfig,
    transforms,
)
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import lower_builtin, lower_getattr, models, register_model

__all__ = ["cgutils", "leading_zeros", "trailing_zeros"]  # passed on as they are

ALLOCATES_NOTHING: dict[str, Any] = {"_nrt": False}  # the option that turns reference counting off
COMPILING, COMPILING_OR_LOADING = "numba:compile", "numba:compiler_lock"
FILLING_CACHE = "blockmatch:cache"  # from missing a kernel to having it; gives its name and signature

_SEAL_BYTES = 32
_PAUSE = 0.01  # seconds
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


class KernelPendingError(Exception):
    """From a listener to FILLING_CACHE: another process is compiling this kernel, so look again soon."""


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
        if (data := self._read(file)) is None:
            event.start_event(FILLING_CACHE, (file.name, key[0]))
            if (data := self._read(file)) is not None:  # another process has just saved it
                event.end_event(FILLING_CACHE, (file.name, key[0]))
        return data

    def _read(self, file: Path) -> Any:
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
        event.end_event(FILLING_CACHE, (file.name, key[0]))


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
    dispatcher._cache, dispatcher.compile = cache, functools.partial(_compile_or_await, dispatcher.compile)


def _compile_or_await(compile_or_load: Callable[[Any], Any], signature: Any) -> Any:
    """It waits outside the compiler's lock, so that other threads can compile their kernels."""
    while True:
        with contextlib.suppress(KernelPendingError):
            return compile_or_load(signature)
        time.sleep(_PAUSE)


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


def define_attribute(owner: type, name: str, emit: Callable[..., Any]) -> None:
    """An int64 attribute, which `emit` replaces as it would a builtin of one argument."""

    def read(context: Any, builder: Any, kind: Any, raw: Any) -> Any:
        return emit(context, builder, types.int64(kind), [raw])

    members = {"key": owner, f"resolve_{name}": lambda *_: types.int64}
    infer_getattr(type("Typing", (AttributeTemplate,), members))
    lower_getattr(owner, name)(read)


def _extreme(name: str) -> Callable[..., Any]:
    """`min` or `max` of integers, in place. numba would compile a function for each mix of types."""

    def emit(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        operation = f"llvm.{'s' if call.return_type.signed else 'u'}{name}"
        choose = builder.module.declare_intrinsic(operation, [kind], ir.FunctionType(kind, [kind, kind]))
        return functools.reduce(lambda *both: builder.call(choose, both), arguments)

    return define_builtin(lambda _: None, emit)


_EXTREMES = {min: _extreme("min"), max: _extreme("max")}
_TYPING = cpu_target.typing_context
_type_call_afresh, _tidy_up_fully = types.BaseFunction.get_call_type, postproc.PostProcessor.run


@functools.cache
def _typed_call(function: Any, context: Any, arguments: Any, keywords: Any, inherited: Any) -> Any:
    """A call's signature, and what implements it."""
    if function.typing_key in _EXTREMES and len(arguments) > 1:
        kind = context.unify_types(*map(types.unliteral, arguments))
        if isinstance(kind, types.Integer):
            return kind(*[kind] * len(arguments)), _EXTREMES[function.typing_key]
    # numba compiles a callee again for each set of flags among its callers, so show only those it inherits.
    flags = compiler.Flags()
    flags.nrt, fastmath, flags.error_model = inherited
    flags.fastmath, flags.forceinline = set(fastmath), True
    with targetconfig.ConfigStack().enter(flags):
        call = _type_call_afresh(function, context, arguments, dict(keywords))
    return call, function.get_impl_key(call)


def _type_call_once(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
    """numba would resolve each call on every turn of inference, and again to emit it."""
    flags = targetconfig.ConfigStack().top()
    inherited = flags.nrt, frozenset(flags.fastmath.flags), flags.error_model
    call, choice = _typed_call(function, context, tuple(arguments), tuple(dict(keywords).items()), inherited)
    function._impl_keys[call.args] = choice  # by argument types alone, so other flags overwrite it
    return call


def _tidy_up(processor: Any, emit_dels: bool = False, extend_lifetimes: bool = False) -> None:
    """numba would work out the variables' lifetimes after every pass, though few passes read them."""
    function = processor.func_ir
    if emit_dels or function.is_generator:
        _tidy_up_fully(processor, emit_dels, extend_lifetimes)
    else:
        function.blocks = transforms.canonicalize_cfg(function.blocks)
        function.variable_lifetime, function.generator_info = postproc.VariableLifetime(function.blocks), None


def _plain_slot(lower: Any, name: str, kind: Any, datamodel: Any = None) -> Any:
    """numba would also have LLVM measure the type, for a debugger."""
    return cgutils.alloca_once(lower.builder, kind)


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
            # Kernels for other block sizes have other code under these names.
            for function in self.get_defined_functions():
                if "Variant" in function.name and function.linkage != llvm.Linkage.external:
                    function.linkage = llvm.Linkage.internal
            wrappers[0].add_function_attribute("optnone")
        passes.run(self._final_module, builder)

    def _finalize_final_module(self) -> None:
        if self._is_helper:
            self._finalized = True
        else:
            super()._finalize_final_module()


_SHORT_CUTS = [
    (types.BaseFunction, "get_call_type", _type_call_once),
    (_TYPING, "resolve_getattr", functools.cache(_TYPING.resolve_getattr)),
    (postproc.PostProcessor, "run", _tidy_up),
    (lowering.Lower, "alloca_lltype", _plain_slot),
    (lowering.Lower, "create_cfunc_wrapper", lambda _: None),
    (llvm.ffi.lib._lock, "_cblist", []),  # these would time every call to LLVM
]


class QuickCompiler(compiler.Compiler):
    """The `pipeline_class` of kernels and helpers."""

    def compile_extra(self, function: Any) -> Any:
        with contextlib.ExitStack() as stack:
            # This covers what the function calls of numba's own. The compiler's lock keeps all else out.
            for owner, name, quicker in [
                (self.state.targetctx.codegen(), "_library_class", _Library),
                *_SHORT_CUTS,
            ]:
                stack.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, quicker)
            if gc.isenabled():  # the compiler makes millions of objects, and keeps most
                stack.callback(gc.enable)
                gc.disable()
            return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline._ENFORCING = False  # it would analyse the function anew after most passes
        has_closures = any(isinstance(each, CodeType) for each in self.state.func_id.code.co_consts)
        if not (self.state.flags.nrt or has_closures):
            pipeline.passes = [each for each in pipeline.passes if each[0].name() not in _RARE_PASSES]
        return [pipeline]


@contextlib.contextmanager
def completing_callees(context: Any) -> Iterator[tuple[Any, list[str]]]:
    """Gives a module, and the names in the functions called so far, which it may define."""
    caller, library = context.active_code_library, context.codegen().create_library("completion")
    module = library.create_ir_module("completion")
    called = [callee._final_module for callee in caller._linking_libraries]
    yield module, [function.name for each in called for function in each.functions]
    library.add_ir_module(module)
    caller.add_linking_library(library)


def listen(activity: str, started: Callable[[Any], None], ended: Callable[[Any], None]) -> Callable[[], None]:
    """Have the thread that starts or ends an activity say so. Returns the function that stops this."""

    class Listener(event.Listener):
        def on_start(self, happening: Any) -> None:
            started(happening.data)

        def on_end(self, happening: Any) -> None:
            ended(happening.data)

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
