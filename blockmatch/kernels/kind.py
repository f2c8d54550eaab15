"""The compile-time constants of a kernel, carried in the type of an argument.

numba compiles and caches one variant per argument type, so kernels stay plain module-level functions.
"""

import functools
from dataclasses import dataclass, fields
from typing import Any

from numba import types
from numba.extending import NativeValue, models, overload_attribute, register_model, unbox

NARROW_BITS = 12  # up to here, squared differences of a row fit the 32-bit multiply-add


@dataclass(frozen=True)
class Kind:
    size: int  # of a block, in pixels
    cost: str
    bits: int  # 8, NARROW_BITS or 16: an upper limit on the samples
    fraction_bits: int  # vectors count in steps of 1 / 2**fraction_bits pixels

    @functools.cached_property
    def _numba_type_(self) -> "KindType":
        return KindType(self)


@functools.cache
def kind_for(size: int, cost: str, bits: int, subpel: int = 1) -> Kind:
    """`bits` is 8 exactly when samples are stored as bytes."""
    ceiling = next(limit for limit in (8, NARROW_BITS, 16) if bits <= limit)
    return Kind(size, cost, ceiling, subpel.bit_length() - 1)


class KindType(types.Dummy):
    def __init__(self, kind: Kind) -> None:
        self.constant = Kind(*(getattr(kind, field.name) for field in fields(kind)))
        super().__init__(repr(kind))


register_model(KindType)(models.OpaqueModel)


@unbox(KindType)
def _unbox_kind(kind: KindType, python_object: Any, unboxing: Any) -> Any:
    return NativeValue(unboxing.context.get_dummy_value())


def _expose(name: str) -> None:
    @overload_attribute(KindType, name, inline="always")
    def constant(kind):  # type: ignore[no-untyped-def]  # numba compares this signature with the lambda's
        value = getattr(kind.constant, name)
        return lambda kind: value


_expose("size")
_expose("fraction_bits")
