"""The float32 vector operations that flow and camera motion need beyond `simd`."""

from typing import Any

from blockmatch.kernels.core.simd import F32, I32, Code, Memory, Value

LANES = 16


def as_floats(samples: Value) -> Value:
    return samples if samples.element == F32 else samples.to(I32).to(F32)


def mul_add(a: Value, b: Any, c: Any) -> Value:
    """Never fused into one rounding: CPUs without that instruction would give other results."""
    return a * b + c


def blend(a: Value, b: Value, share: Any) -> Value:
    return mul_add(b - a, share, a)


def over(numerator: Any, denominator: Value) -> Value:
    return denominator.wrap(denominator.builder.fdiv(denominator.like(numerator).raw, denominator.raw))


def root(value: Value) -> Value:
    return value.call(f"llvm.sqrt.v{value.lanes}f32")


def magnitude(value: Value) -> Value:
    return value.call(f"llvm.fabs.v{value.lanes}f32")


def floor(value: Value) -> Value:
    return value.call(f"llvm.floor.v{value.lanes}f32")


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


def store_totals(sums: Memory, at: int, parts: list[Value]) -> None:
    """Store the sum of each vector of 8 or 16 lanes. Whole fours are written, so leave room."""

    def pair_up(a: Value, b: Value) -> Value:
        return a.pick([0, 2, 8, 10, 4, 6, 12, 14], b) + a.pick([1, 3, 9, 11, 5, 7, 13, 15], b)

    eights = [sum(others, first) for first, *others in (part.split(8) for part in parts)]
    for start in range(0, len(parts), 4):
        a, b, c, d = (eights[min(start + number, len(parts) - 1)] for number in range(4))
        low, high = pair_up(pair_up(a, b), pair_up(c, d)).split(4)
        sums.store(at + start, low + high)
