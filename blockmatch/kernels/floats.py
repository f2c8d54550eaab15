"""The float32 vector operations that dense flow needs beyond `simd`."""

from typing import Any

from blockmatch.kernels.simd import F32, Code, Value

LANES = 16


def _intrinsic(name: str, value: Value, *others: Any) -> Value:
    return value.call(f"llvm.{name}.v{value.lanes}f32", *others)


def fused(a: Value, b: Any, c: Any) -> Value:
    """a * b + c, in one instruction where the CPU has it."""
    return _intrinsic("fmuladd", a, b, c)


def blend(a: Value, b: Value, share: Any) -> Value:
    return fused(b - a, share, a)


def over(numerator: Any, denominator: Value) -> Value:
    return denominator.wrap(denominator.builder.fdiv(denominator.like(numerator).raw, denominator.raw))


def root(value: Value) -> Value:
    return _intrinsic("sqrt", value)


def below(a: Value, b: Any) -> Value:
    """a < b, as one bit per lane."""
    return a.wrap(a.builder.fcmp_ordered("<", a.raw, a.like(b).raw))


def clamped(value: Value, lowest: Any, highest: Any) -> Value:
    """Not-a-number becomes `lowest`, so the result is always safe to index with."""
    raised = below(value.like(lowest), value).select(value, value.like(lowest))
    return below(raised, highest).select(raised, value.like(highest))


def only(where: Value, value: Value) -> Value:
    return where.select(value, value.like(0.0))


def columns(code: Code, first: Value) -> Value:
    """The x of each lane of a span."""
    return code.zeros(F32, LANES).like([float(lane) for lane in range(LANES)]) + first
