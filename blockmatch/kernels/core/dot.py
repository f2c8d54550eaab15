"""Integer dot steps: the only code that picks instructions by CPU. Every choice gives the same bytes."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from llvmlite import ir

from blockmatch.kernels.core.internals import has_feature
from blockmatch.kernels.core.simd import I16, I32, I64, Value, join

_FEATURE_FOR_BITS = {512: "avx512bw", 256: "avx2", 128: "ssse3"}  # AVX alone widens only floats
_X86_NAMES = {
    "pmaddwd": {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"},
    "pmaddubsw": {128: "ssse3.pmadd.ub.sw.128", 256: "avx2.pmadd.ub.sw", 512: "avx512.pmaddubs.w.512"},
    "psadbw": {128: "sse2.psad.bw", 256: "avx2.psad.bw", 512: "avx512.psad.bw.512"},
}


class Cpu(NamedTuple):
    x86_bits: int  # widest x86 integer register with SSSE3 or later; 0 selects the portable code
    has_byte_dot: bool  # VNNI, or Arm's dot product
    has_neon: bool = False


@functools.cache
def target_cpu() -> Cpu:
    """What numba compiles for."""
    if has_feature("aarch64", "neon"):
        return Cpu(0, has_feature("aarch64", "dotprod"), has_neon=True)
    bits = next((bits for bits, feature in _FEATURE_FOR_BITS.items() if has_feature("x86_64", feature)), 0)
    return Cpu(bits, has_feature("x86_64", "avx512vnni" if bits == 512 else "avxvnni"))


def _native(name: str, result: ir.IntType, a: Value, b: Value, portable: Callable[[], Value]) -> Value:
    bits = min(target_cpu().x86_bits, a.lanes * a.element.width)
    if bits < 128:
        return portable()
    returns, lanes = ir.VectorType(result, bits // result.width), bits // a.element.width
    parts = zip(a.split(lanes), b.split(lanes), strict=True)
    return join([x.call(f"llvm.x86.{_X86_NAMES[name][bits]}", y, returns=returns) for x, y in parts])


def _neon(name: str, a: Value, b: Value) -> Value:
    """`udot` or `sdot`, a register at a time. LLVM folds any later addition into the starting zeros."""
    lanes = min(16, a.lanes)
    zeros = a.wrap(ir.VectorType(I32, lanes // 4)(None))
    parts = zip(a.split(lanes), b.split(lanes), strict=True)
    return join(
        [zeros.call(f"llvm.aarch64.neon.{name}.v{zeros.lanes}i32.v{lanes}i8", x, y) for x, y in parts]
    )


def _sum_pairs(value: Value) -> Value:
    lanes = 128 // value.element.width
    if target_cpu().has_neon and value.lanes > lanes:  # LLVM would shuffle, then add
        parts, name = value.split(lanes), f"llvm.aarch64.neon.addp.v{lanes}i{value.element.width}"
        return join([a.call(name, b) for a, b in zip(parts[::2], parts[1::2], strict=True)])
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
    if target_cpu().has_neon:  # its products are signed on both sides, so pixels count from 128
        middle = pixels.like(-128)
        return total + _neon("sdot", pixels ^ middle, weights) - _neon("sdot", middle, weights)
    return total.call(f"llvm.x86.avx512.vpdpbusd.{total.lanes * 32}", pixels, weights)


def dot_unsigned_bytes(a: Value, b: Value) -> Value:
    """Partial sums of the products of eight or more uint8 lanes, in int32 lanes. Only where `has_neon`."""
    if target_cpu().has_byte_dot:
        return _neon("udot", a, b)
    parts, sums = (a.to(I16) * b.to(I16)).split(8), ir.VectorType(I32, 4)
    return join([part.call("llvm.aarch64.neon.uaddlp.v4i32.v8i16", returns=sums) for part in parts])


def sum_byte_gaps(a: Value, b: Value) -> Value:
    """Partial sums of |a - b| over eight or more uint8 lanes, in lanes of 32 or 64 bits.

    Each 64 bits of the result come from the same 64 bits of `a` and `b`.
    """
    cpu = target_cpu()
    if cpu.has_neon and cpu.has_byte_dot:
        return _neon("udot", a.gap(b), a.like(1))
    if cpu.has_neon:
        return _sum_pairs(_sum_pairs(a.gap(b).to(I16))).to(I32)
    return _native("psadbw", I64, a, b, lambda: _sum_pairs(_sum_pairs(_sum_pairs(a.gap(b).to(I16)))).to(I64))
