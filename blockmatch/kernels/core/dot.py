"""Integer dot steps: the only code that picks instructions by CPU. Every choice gives the same bytes."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from llvmlite import ir

from blockmatch.kernels.core.internals import has_x86_feature
from blockmatch.kernels.core.simd import I16, I32, I64, Value, join

_FEATURE_FOR_BITS = {512: "avx512bw", 256: "avx2", 128: "ssse3"}  # AVX alone widens only floats
_X86_NAMES = {
    "pmaddwd": {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"},
    "pmaddubsw": {128: "ssse3.pmadd.ub.sw.128", 256: "avx2.pmadd.ub.sw", 512: "avx512.pmaddubs.w.512"},
    "psadbw": {128: "sse2.psad.bw", 256: "avx2.psad.bw", 512: "avx512.psad.bw.512"},
}


class Cpu(NamedTuple):
    x86_bits: int  # widest x86 integer register with SSSE3 or later; 0 selects the portable code
    has_byte_dot: bool


@functools.cache
def target_cpu() -> Cpu:
    """What numba compiles for."""
    bits = next((bits for bits, feature in _FEATURE_FOR_BITS.items() if has_x86_feature(feature)), 0)
    return Cpu(bits, has_x86_feature("avx512vnni" if bits == 512 else "avxvnni"))


def _native(name: str, result: ir.IntType, a: Value, b: Value, portable: Callable[[], Value]) -> Value:
    bits = min(target_cpu().x86_bits, a.lanes * a.element.width)
    if bits < 128:
        return portable()
    returns, lanes = ir.VectorType(result, bits // result.width), bits // a.element.width
    parts = zip(a.split(lanes), b.split(lanes), strict=True)
    return join([x.call(f"llvm.x86.{_X86_NAMES[name][bits]}", y, returns=returns) for x, y in parts])


def _sum_pairs(value: Value) -> Value:
    return value.pick(range(0, value.lanes, 2)) + value.pick(range(1, value.lanes, 2))


def dot_words(a: Value, b: Value) -> Value:
    """Multiply int16 lanes and add neighbouring products into int32 lanes."""
    return _native("pmaddwd", I32, a, b, lambda: _sum_pairs(a.to(I32, True) * b.to(I32, True)))


def dot_bytes(pixels: Value, weights: Value) -> Value:
    """Multiply uint8 by int8 lanes and add neighbouring products, which must fit int16."""
    return _native(
        "pmaddubsw", I16, pixels, weights, lambda: _sum_pairs(pixels.to(I16) * weights.to(I16, True))
    )


def add_byte_dot(total: Value, pixels: Value, weights: Value) -> Value:
    """Add four uint8 x int8 products to each int32 lane. Only where `has_byte_dot`."""
    return total.call(f"llvm.x86.avx512.vpdpbusd.{total.lanes * 32}", pixels, weights)


def sum_byte_gaps(a: Value, b: Value) -> Value:
    """Sum |a - b| over each eight uint8 lanes into int64 lanes."""
    return _native("psadbw", I64, a, b, lambda: _sum_pairs(_sum_pairs(_sum_pairs(a.gap(b).to(I16)))).to(I64))
