"""SSD, SAD and SATD of a staged block against a block of a frame, for any size and sample width."""

from collections.abc import Callable
from typing import NamedTuple

from blockmatch.kernels.core.dot import dot_words, sum_byte_gaps, target_cpu
from blockmatch.kernels.core.simd import I8, I16, I32, I64, Code, Memory, Value, Variable, join, vector_code
from blockmatch.kernels.core.variant import NARROW_BITS, Variant

STAGED_LENGTH = 64 * 64  # int16 scratch for the largest block


class Layout(NamedTuple):
    """A block cut into bands of `rows` rows, and each band into chunks `lanes` wide: one vector a chunk."""

    size: int
    lanes: int
    rows: int
    as_bytes: bool

    @property
    def chunks(self) -> int:
        return -(-self.size // self.lanes)

    def staged_at(self, band: Value | int, chunk: int) -> tuple[Value | int, int]:
        length = self.lanes * self.rows // (2 if self.as_bytes else 1)
        return (band * self.chunks + chunk) * length, length


def _layout(variant: Variant) -> Layout:
    as_bytes = variant.cost == "sad" and variant.bits == 8
    lanes = min(16, 1 << (variant.size - 1).bit_length())
    register = max(256, target_cpu().x86_bits) // (8 if as_bytes else 16)
    rows = 4 if variant.cost == "satd" else register // lanes
    return Layout(variant.size, lanes, min(rows, variant.size & -variant.size), as_bytes)


def _load_chunk(
    layout: Layout, frame: Memory, at: Value, stride: Value, chunk: int, may_overrun: bool
) -> Value:
    """Lanes past the block's edge are zero. A padded frame `may_overrun`, which makes for plain loads."""
    width = min(layout.lanes, layout.size - chunk * layout.lanes)
    rows = [
        frame.load(at + stride * row + chunk * layout.lanes, layout.lanes if may_overrun else width)
        for row in range(layout.rows)
    ]
    pixels = join([row.pick(min(lane, row.lanes - 1) for lane in range(layout.lanes)) for row in rows])
    if width < layout.lanes:
        pixels &= [-(lane % layout.lanes < width) for lane in range(pixels.lanes)]
    return pixels if layout.as_bytes else pixels.to(I16)


def _each_band(code: Code, layout: Layout, visit: Callable[[Value | int], None]) -> None:
    bands = layout.size // layout.rows
    if layout.size <= 16:
        for band in range(bands):
            visit(band)
    else:
        with code.loop(bands) as counter:
            visit(counter)


@vector_code
def stage_block(
    code: Code, variant: Variant, staged: Memory, frame: Memory, at: Value, stride: Value
) -> None:
    """Copy a block into the layout that `block_cost` reads, once for all its candidates."""
    layout = _layout(variant)

    def copy(band: Value | int) -> None:
        for chunk in range(layout.chunks):
            pixels = _load_chunk(layout, frame, at + stride * band * layout.rows, stride, chunk, False)
            staged.store(layout.staged_at(band, chunk)[0], pixels)

    _each_band(code, layout, copy)


def _squared(variant: Variant, a: Value, b: Value) -> Value:
    if variant.bits <= NARROW_BITS:
        return dot_words(a - b, a - b)
    gap = a.gap(b).to(I32)
    squares = (gap * gap).view(I64)
    return (squares & 0xFFFFFFFF) + (squares >> 32)


def _absolute(variant: Variant, a: Value, b: Value) -> Value:
    if variant.bits == 8:
        return sum_byte_gaps(a.view(I8), b) if b.lanes >= 8 else a.view(I8).gap(b).to(I32)
    return dot_words(a.gap(b), a.like(1)) if variant.bits <= NARROW_BITS else a.gap(b).to(I32)


def _hadamard(variant: Variant, a: Value, b: Value) -> Value:
    """Half the absolute sum of each 4x4 Hadamard transform, spread over the lanes."""
    difference = a - b if variant.bits == 8 else a.to(I32) - b.to(I32)
    r0, r1, r2, r3 = difference.split(a.lanes // 4)
    s0, s1, s2, s3 = r0 + r1, r0 - r1, r2 + r3, r2 - r3
    total = None
    for row in (s0 + s2, s0 - s2, s1 + s3, s1 - s3):
        lanes = range(row.lanes)
        mixed = abs(row.pick(lane ^ 1 for lane in lanes) + row * [1 - 2 * (lane & 1) for lane in lanes])
        # The last butterfly is free: |p + q| + |p - q| = 2 max(|p|, |q|).
        larger = mixed.op("smax", mixed.pick(lane ^ 2 for lane in lanes))
        total = larger if total is None else total + larger
    assert total is not None
    return total.to(I32)


_TERMS = {"ssd": _squared, "sad": _absolute, "satd": _hadamard}


@vector_code
def block_cost(
    code: Code, variant: Variant, staged: Memory, frame: Memory, at: Value, stride: Value
) -> Value:
    """The cost of the staged block against the block at `at`. Reads up to 15 samples past each row."""
    layout = _layout(variant)
    overflows = variant.cost == "ssd" and variant.size**2 * (2**variant.bits - 1) ** 2 >= 2**32

    def band_cost(band: Value | int) -> Value:
        terms = [
            _TERMS[variant.cost](
                variant,
                staged.load(*layout.staged_at(band, chunk)),
                _load_chunk(layout, frame, at + stride * band * layout.rows, stride, chunk, True),
            )
            for chunk in range(layout.chunks)
        ]
        summed = sum(terms[1:], terms[0])
        return summed.to(I64) if overflows else summed

    total = Variable(band_cost(0).like(0))

    def add(band: Value | int) -> None:
        total.value += band_cost(band)

    _each_band(code, layout, add)
    cost = total.value.reduce("add").to(I64)
    return cost >> 1 if variant.cost == "satd" else cost
