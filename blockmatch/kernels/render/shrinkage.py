"""Removing noise from one plane by shrinking the DCTs of 8x8 blocks, four pixels apart.

A row of blocks shares its transforms down the columns. Across, each lane holds one block.
"""

import math

import numpy as np

from blockmatch.kernels.core.floats import LANES, below, mul_add, only, over
from blockmatch.kernels.core.jit import kernel, lean_kernel
from blockmatch.kernels.core.simd import F32, Code, Memory, Value, Variable, vector_code
from blockmatch.kernels.picture.planes import copy_span
from blockmatch.kernels.render.merge import CELL, SPAN, Canvas

SIDE = 8
BASIS = [
    [math.cos((2 * x + 1) * u * math.pi / 16) * math.sqrt((2 if u else 1) / SIDE) for x in range(SIDE)]
    for u in range(SIDE)
]
WINDOW = [0.5, 0.75, 0.9, 1.0, 1.0, 0.9, 0.75, 0.5]
_TINY = 1e-30


def _dot(values: list[Value], factors: list[float]) -> Value:
    first, *others = (value * factor for value, factor in zip(values, factors, strict=False))
    return sum(others, first)


def dct(samples: list[Value], basis: list[list[float]] = BASIS) -> list[Value]:
    """Even rows of the basis are symmetric and odd ones antisymmetric, which halves the work."""
    if len(samples) == 1:
        return [samples[0] * basis[0][0]]
    mirrored = list(zip(samples[: len(samples) // 2], samples[::-1], strict=False))
    gaps = [a - b for a, b in mirrored]
    evens = dct([a + b for a, b in mirrored], basis[::2])
    return [each for even, row in zip(evens, basis[1::2], strict=True) for each in (even, _dot(gaps, row))]


def _inverse_dct(spectrum: list[Value], basis: list[list[float]] = BASIS) -> list[Value]:
    if len(spectrum) == 1:
        return [spectrum[0] * basis[0][0]]
    evens = _inverse_dct(spectrum[::2], basis[::2])
    halves = [(even, _dot(spectrum[1::2], [row[x] for row in basis[1::2]])) for x, even in enumerate(evens)]
    return [even + odd for even, odd in halves] + [even - odd for even, odd in halves[::-1]]


def _transposed(vectors: list[Value]) -> list[Value]:
    """Transpose four vectors within each four lanes, where CPUs shuffle cheaply."""

    def mix(a: Value, b: Value, pattern: tuple[int, ...]) -> Value:
        return a.pick((quad + lane for quad in range(0, LANES, 4) for lane in pattern), b)

    n, (a, b, c, d) = LANES, vectors
    woven = [
        (mix(a, b, (x, n + x, x + 1, n + x + 1)), mix(c, d, (x, n + x, x + 1, n + x + 1))) for x in (0, 2)
    ]
    return [mix(*pair, (x, x + 1, n + x, n + x + 1)) for pair in woven for x in (0, 2)]


_BLOCK_OF_LANE = [lane % 4 * 4 + lane // 4 for lane in range(LANES)]  # after `_transposed`


@vector_code
def _down_columns(code: Code, out: Memory, x: Value, plane: Memory, at: Value, pitch: Value) -> None:
    for row, value in enumerate(dct([plane.load(at + pitch * y, LANES) for y in range(SIDE)])):
        out.store(pitch * row + x, value)


def _spectra(columns: Memory, at: Value) -> list[Value]:
    """One row of the DCT of each block that starts in a span."""
    halves = ([columns.load(at + (half + x), LANES) for x in range(0, SPAN, LANES)] for half in (0, CELL))
    return dct([each for half in halves for each in _transposed(half)])


def _store_halves(halves: Memory, at: Value, pitch: Value, samples: list[Value]) -> None:
    """Blocks overlap, so their left halves go to one row, and their right halves to the next."""
    for start, half in ((at, samples[:CELL]), (at + pitch + CELL, samples[CELL:])):
        for number, value in enumerate(_transposed(half)):
            halves.store(start + number * LANES, value)


def _shrink_span(
    code: Code, halves: Memory, columns: Memory, pilot: Memory | None, x: Value, pitch: Value,
    noise: Memory, corner: Value, shape: Memory,
) -> None:  # fmt: skip
    """Eight pairs of rows of `halves` get the shrunk blocks, and a ninth their weights."""
    level = noise.load(corner, LANES).pick(_BLOCK_OF_LANE)
    kept = Variable(code.zeros(F32, LANES))
    with code.loop(SIDE, unroll=1) as row:
        spectra = _spectra(columns, pitch * row + x)
        guides = spectra if pilot is None else _spectra(pilot, pitch * row + x)
        for u, guide in enumerate(guides):
            variance, energy = level * shape.load(row * SIDE + u, 1).pick([0] * LANES), guide * guide
            if pilot is None:
                gain = only(below(variance, energy), level.like(1.0))
            else:
                gain = over(energy + _TINY, energy + _TINY + variance)
            spectra[u] *= gain
            kept.value += gain if pilot is None else gain * gain
        _store_halves(halves, pitch * row * 2 + x, pitch, _inverse_dct(spectra))
    weight = over(1.0, kept.value + 1e-3)
    _store_halves(halves, pitch * (2 * SIDE) + x, pitch, [weight * share for share in WINDOW])


@vector_code
def _threshold_span(
    code: Code, halves: Memory, columns: Memory, x: Value, pitch: Value, noise: Memory, corner: Value,
    shape: Memory,
) -> None:  # fmt: skip
    _shrink_span(code, halves, columns, None, x, pitch, noise, corner, shape)


_wiener_span = vector_code(_shrink_span)


@vector_code
def _up_columns(
    code: Code, out: Memory, to: Value, halves: Memory, carried: Memory, x: Value, pitch: Value
) -> None:
    """Finish the upper four rows with what the blocks above left in `carried`, and leave the lower four."""
    *pairs, (left, right) = (
        [halves.load(pitch * (2 * row + half) + x, LANES) for half in (0, 1)] for row in range(SIDE + 1)
    )
    rows, weight = _inverse_dct([a * left + b * right for a, b in pairs]), left + right
    weight_above = carried.load(pitch * CELL + x, LANES)
    for y in range(CELL):
        total = mul_add(rows[y], WINDOW[y], carried.load(pitch * y + x, LANES))
        out.store(to + pitch * y, over(total, weight * WINDOW[y] + weight_above * WINDOW[CELL + y]))
        carried.store(pitch * y + x, rows[CELL + y] * WINDOW[CELL + y])
    carried.store(pitch * CELL + x, weight)


@lean_kernel
def mirror_edges(canvas: Canvas, plane: np.ndarray) -> None:
    """Reflect the plane into the SIDE samples around it."""
    width, height, pitch, origin, _ = canvas
    for row in range(origin, origin + height * pitch, pitch):
        for n in range(SIDE):
            plane[row - 1 - n], plane[row + width + n] = plane[row + n], plane[row + width - 1 - n]
    for n in range(SIDE):
        for to, row in ((-1 - n, n), (height + n, height - 1 - n)):
            for x in range(-SIDE, width + SIDE, LANES):
                copy_span(plane, origin + to * pitch + x, plane, origin + row * pitch + x)


@kernel
def shrink_blocks(
    canvas: Canvas, plane: np.ndarray, noise: np.ndarray, shape: np.ndarray, has_pilot: bool, out: np.ndarray
) -> None:
    """A coefficient's variance is its block's `noise` times its own `shape`. The planes have mirrored edges.

    Without a pilot, blocks centred on the corners lose each coefficient whose square is below its variance.
    With one in `out`, blocks two pixels up and left of those are Wiener-filtered by the pilot's energies.
    """
    width, height, pitch, origin, map_pitch = canvas
    lead = CELL + 2 * has_pilot
    columns, pilot = np.zeros(SIDE * pitch, np.float32), np.zeros(SIDE * pitch, np.float32)
    halves, carried = np.zeros(2 * (SIDE + 1) * pitch, np.float32), np.zeros((CELL + 1) * pitch, np.float32)
    rows = -(-height // CELL)
    for row in range(-(-(height + lead) // CELL)):
        start, corners = origin + (row * CELL - lead) * pitch - lead, min(row, rows) * map_pitch
        for x in range(0, width + lead + SIDE, LANES):
            _down_columns(columns, x, plane, start + x, pitch)
            if has_pilot:
                _down_columns(pilot, x, out, start + x, pitch)
        for x in range(0, width + lead, SPAN):
            if has_pilot:
                _wiener_span(halves, columns, pilot, x, pitch, noise, corners + x // CELL, shape)
            else:
                _threshold_span(halves, columns, x, pitch, noise, corners + x // CELL, shape)
        for x in range(0, width + lead, LANES):
            _up_columns(out, start + x, halves, carried, x, pitch)
