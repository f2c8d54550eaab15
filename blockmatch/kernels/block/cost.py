"""SSD, SAD, SATD and ZNCC of a staged block against a block of a frame, for any size and sample width."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from llvmlite import ir

from blockmatch.costs import COSTS
from blockmatch.kernels.core.dot import dot_unsigned_bytes, dot_words, sum_byte_gaps, target_cpu
from blockmatch.kernels.core.simd import I8, I16, I32, I64, Code, Memory, Value, Variable, join, vector_code
from blockmatch.kernels.core.variant import NARROW_BITS, Variant

_MOMENTS_AT = 64 * 64  # after the largest block come its sum and its sum of squares, as int64
STAGED_LENGTH = _MOMENTS_AT + 8  # of int16 scratch

Term = Callable[[Variant, Value, Value], Value]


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
    as_bytes = variant.bits == 8 and variant.cost in (("sad", "ssd") if target_cpu().has_neon else ("sad",))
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


def _squared(variant: Variant, a: Value, b: Value) -> Value:
    if b.element == I8:
        gap = a.view(I8).gap(b)
        return dot_unsigned_bytes(gap, gap)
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


def _level(variant: Variant, a: Value, b: Value) -> Value:
    return dot_words(b, b.like(1)) if variant.bits <= NARROW_BITS else b.to(I32)


def _energy(variant: Variant, a: Value, b: Value) -> Value:
    return _squared(variant, b, b.like(0))


_TERMS = {"ssd": [_squared], "sad": [_absolute], "satd": [_hadamard], "zncc": [_level, _energy, _squared]}


def _totals(
    code: Code, variant: Variant, terms: Sequence[Term], pixels: Callable[[Value | int, int], list[Value]]
) -> list[Value]:
    """Each term's sum over a block. `pixels(band, chunk)` gives the two vectors that the terms take."""
    layout = _layout(variant)
    squares_overflow = variant.size**2 * (2**variant.bits - 1) ** 2 >= 2**32

    def band_sums(band: Value | int) -> Iterator[Value]:
        chunks = [pixels(band, chunk) for chunk in range(layout.chunks)]
        for term in terms:
            first, *others = (term(variant, *chunk) for chunk in chunks)
            summed = sum(others, first)
            yield summed.to(I64) if squares_overflow and term in (_squared, _energy) else summed

    totals = [Variable(each.like(0)) for each in band_sums(0)]

    def add(band: Value | int) -> None:
        for total, each in zip(totals, band_sums(band), strict=True):
            total.value += each

    _each_band(code, layout, add)
    return [total.value.reduce("add").to(I64) for total in totals]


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
    if variant.cost == "zncc":
        moments = _totals(
            code, variant, [_level, _energy], lambda *place: [staged.load(*layout.staged_at(*place))] * 2
        )
        staged.store(_MOMENTS_AT, join([each.splat(1) for each in moments]))


def _decorrelation(area: int, staged: Memory, level: Value, energy: Value, squared_gap: Value) -> Value:
    """1 less the correlation, from exact sums. A flat block matches only another flat one."""
    own_level, own_energy = (staged.load(_MOMENTS_AT + at, 4).view(I64).reduce("add") for at in (0, 4))
    own_spread, spread = own_energy * area - own_level * own_level, energy * area - level * level
    shared = ((own_energy + energy - squared_gap) >> 1) * area - own_level * level
    builder, double, unit = level.builder, ir.DoubleType(), COSTS["zncc"].unit
    top, left, right = (builder.sitofp(each.raw, double) for each in (shared, own_spread, spread))
    bottom = level.wrap(builder.fmul(left, right)).call("llvm.sqrt.f64").raw
    scaled = builder.fdiv(builder.fmul(top, double(unit)), bottom)
    cost = level.wrap(builder.fptosi(builder.fsub(double(unit + 0.5), scaled), I64))
    if_flat = (own_spread | spread).at_most(0).select(cost.like(0), cost.like(unit))
    return (own_spread.at_most(0) | spread.at_most(0)).select(if_flat, cost)


@vector_code
def block_cost(
    code: Code, variant: Variant, staged: Memory, frame: Memory, at: Value, stride: Value
) -> Value:
    """The cost of the staged block against the block at `at`. Reads up to 15 samples past each row."""
    layout = _layout(variant)

    def pixels(band: Value | int, chunk: int) -> list[Value]:
        return [
            staged.load(*layout.staged_at(band, chunk)),
            _load_chunk(layout, frame, at + stride * band * layout.rows, stride, chunk, True),
        ]

    totals = _totals(code, variant, _TERMS[variant.cost], pixels)
    if variant.cost == "zncc":
        return _decorrelation(variant.size**2, staged, *totals)
    return totals[0] >> 1 if variant.cost == "satd" else totals[0]
