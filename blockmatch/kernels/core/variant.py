"""The compile-time constants of a kernel, carried in the type of an argument.

numba compiles and caches one variant per argument type, so kernels stay plain module-level functions.

What numba makes of their Python code is over half of the work, and is the same for every block size. So that
code sees a variant of no size, and calls functions that are filled in for each size before LLVM optimises it.
"""

import functools
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import NativeValue, models, register_model, unbox

from blockmatch.kernels.core.internals import cgutils, completing_callees, define_attribute, define_builtin

Emit = Callable[[Any, Any, Any, Any], Any]  # of a context, a builder, a call's signature and its arguments

NARROW_BITS = 12  # up to here, squared differences of a row fit the 32-bit multiply-add


@dataclass(frozen=True)
class Variant:
    size: int  # of a block, in pixels
    cost: str
    bits: int  # 8, NARROW_BITS or 16: an upper limit on the samples
    fraction_bits: int  # vectors count in steps of 1 / 2**fraction_bits pixels
    stride: int = 1  # between projected positions; only the projection is compiled for it

    @functools.cached_property
    def _numba_type_(self) -> "VariantType":
        return VariantType(self)


@functools.cache
def variant_for(size: int, cost: str, bits: int, subpel: int = 1, stride: int = 1) -> Variant:
    """`bits` is 8 exactly when samples are stored as bytes."""
    widest = next(limit for limit in (8, NARROW_BITS, 16) if bits <= limit)
    return Variant(size, cost, widest, subpel.bit_length() - 1, stride)


class VariantType(types.Dummy):
    def __init__(self, variant: Variant) -> None:
        self.constant = Variant(*astuple(variant))
        super().__init__(repr(variant))


register_model(VariantType)(models.OpaqueModel)


@unbox(VariantType)
def _unbox_variant(variant: VariantType, python_object: Any, unboxing: Any) -> Any:
    return NativeValue(unboxing.context.get_dummy_value())


_I64 = ir.IntType(64)
_LEFT_OPEN: dict[str, tuple[Emit, Any]] = {}


def _is_unsized(kind: Any) -> bool:
    return isinstance(kind, VariantType) and not kind.constant.size


def once_sized(emit: Emit) -> Emit:
    """Put off `emit`, which gives an int64, if it takes a variant of no size."""

    def call_or_emit(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        if not any(map(_is_unsized, call.args)):
            return emit(context, builder, call, arguments)
        name = f"unsized.{id(emit)}.{context.mangler('', call.args)}"
        _LEFT_OPEN[name] = emit, call
        kind = ir.FunctionType(_I64, [each.type for each in arguments])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return call_or_emit


def _fill_in(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
    """Define all that `once_sized` has left open in the functions called so far."""
    with completing_callees(context) as (module, missing):
        for name in filter(_LEFT_OPEN.__contains__, missing):
            emit, late = _LEFT_OPEN[name]
            function = ir.Function(
                module, ir.FunctionType(_I64, map(context.get_value_type, late.args)), name
            )
            function.attributes.add("alwaysinline")
            sized = late.replace(
                args=tuple(call.args[0] if _is_unsized(each) else each for each in late.args)
            )
            inside = ir.IRBuilder(function.append_basic_block())
            inside.ret(emit(context, inside, sized, function.args))
    return context.get_dummy_value()


def _type_unsized(arguments: Any) -> Any:
    (variant,) = arguments
    return VariantType(replace(variant.constant, size=0, stride=0))(variant)


_FORWARDING = {
    "_unsized": define_builtin(_type_unsized, lambda context, builder, call, arguments: arguments[0]),
    "_fill_in": define_builtin(lambda arguments: types.none(*arguments), _fill_in),
}


def through_unsized(body: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that hands its first argument on to the helper `body` without the size."""
    variant, *others = body.__code__.co_varnames[: body.__code__.co_argcount]
    names: dict[str, Any] = _FORWARDING | {"__name__": body.__module__, "_body": body}
    rest = ", ".join(others)
    exec(
        f"def {body.__name__}({variant}, {rest}):\n"
        f"    result = _body(_unsized({variant}), {rest}); _fill_in({variant}); return result",
        names,
    )
    return cast(Callable[..., Any], names[body.__name__])


def _expose(name: str, when: Callable[[Emit], Emit]) -> None:
    def emit(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        return _I64(getattr(call.args[0].constant, name))

    define_attribute(VariantType, name, when(emit))


_expose("size", once_sized)
_expose("stride", once_sized)
_expose("fraction_bits", lambda emit: emit)
