"""The compile-time constants of a kernel, carried in the type of an argument.

numba compiles and caches one variant per argument type, so kernels stay plain module-level functions.
"""

import functools
from dataclasses import dataclass, fields
from typing import Any

from numba import types
from numba.extending import NativeValue, models, overload_attribute, register_model, unbox

from blockmatch.kernels.core.jit import INLINED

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
        self.constant = Variant(*(getattr(variant, field.name) for field in fields(variant)))
        super().__init__(repr(variant))


register_model(VariantType)(models.OpaqueModel)


@unbox(VariantType)
def _unbox_variant(variant: VariantType, python_object: Any, unboxing: Any) -> Any:
    return NativeValue(unboxing.context.get_dummy_value())


def _expose(name: str) -> None:
    @overload_attribute(VariantType, name, jit_options=INLINED)
    def constant(variant):  # type: ignore[no-untyped-def]  # numba compares this signature with the lambda's
        value = getattr(variant.constant, name)
        return lambda variant: value


_expose("size")
_expose("fraction_bits")
_expose("stride")
