"""Averaging a plane with its neighbours in time, each moved block by block and trusted where it agrees.

Trust is judged on the 8x8 pixels around each corner of a lattice of 4x4 cells, and blended between corners.
A map has a value for each corner.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.core.floats import LANES, as_floats, blend, clamped, mul_add, over
from blockmatch.kernels.core.jit import inlined, kernel, lean_kernel
from blockmatch.kernels.core.simd import Code, Memory, Value, join, vector_code
from blockmatch.kernels.picture.planes import Source
from blockmatch.util.buffers import aligned_empty

CELL = 4
SPAN = CELL * LANES  # the pixels of a vector of cells
STEPS = 16  # of a vector, to a pixel
_BORDER = 8  # of a canvas
_RING = 32  # rows of differences: two rows of blocks
_OUTSIDE = 24  # the farthest that a block starts outside a padded plane

_SHARPNESS = -0.7  # of Keys's cubic. At -0.5 it keeps ramps, but dulls fine detail more.
_distances = np.abs(np.arange(STEPS)[:, None] / STEPS - np.arange(-1, 3))
TAPS = np.where(
    _distances <= 1,
    ((_SHARPNESS + 2) * _distances - (_SHARPNESS + 3)) * _distances**2 + 1,
    _SHARPNESS * (_distances - 1) * (_distances - 2) ** 2,
).astype(np.float32)


class Canvas(NamedTuple):
    """How a plane lies in flat float32 arrays, with room around it for whole spans."""

    width: int
    height: int
    pitch: int
    origin: int
    map_pitch: int

    @classmethod
    def of(cls, height: int, width: int) -> "Canvas":
        pitch = -(-(width + _BORDER) // SPAN) * SPAN + 3 * LANES
        return cls(width, height, pitch, _BORDER * pitch + LANES, pitch // CELL)

    def new_plane(self) -> np.ndarray:
        plane = aligned_empty((self.height + 2 * _BORDER + 1) * self.pitch, np.float32)
        plane.fill(0)
        return plane

    @property
    def map_shape(self) -> tuple[int, int]:
        return -(-self.height // CELL) + 1, self.map_pitch

    def new_map(self, value: float) -> np.ndarray:
        return np.full(self.map_shape, value, np.float32)

    def picture(self, plane: np.ndarray) -> np.ndarray:
        """A view of the rows, which run on past the width."""
        return plane[self.origin :][: self.height * self.pitch].reshape(self.height, self.pitch)


class Plane(NamedTuple):
    source: Source
    canvas: Canvas


class Motion(NamedTuple):
    """A neighbour, and where each block of the current plane lies in it."""

    source: Source
    vectors: np.ndarray  # (rows, cols, 2) float32, for blocks of LANES luma pixels
    block_height: int  # in this plane's samples
    block_width: int


class Doubt(NamedTuple):
    """Trust is 1 / (1 + d²). d is what exceeds `allowance` in the weighted errors, as shares of the noise."""

    fine: float  # weighs the mean square of the differences
    coarse: float  # weighs the mean square of their cells' means
    allowance: float


@inlined
def moved(motion: Motion, x: int, y: int, width: int, height: int) -> tuple[int, int, int]:
    """Where (x, y) lies in the neighbour by its block's vector, and the STEPS beyond, across and down."""
    row = min(y // motion.block_height, motion.vectors.shape[0] - 1)
    col = min(x // motion.block_width, motion.vectors.shape[1] - 1)
    dx = round(motion.vectors[row, col, 0] * (motion.block_width * STEPS / LANES))
    dy = round(motion.vectors[row, col, 1] * (motion.block_height * STEPS / LANES))
    x = max(-_OUTSIDE, min(x + dx // STEPS, width))
    y = max(-_OUTSIDE, min(y + dy // STEPS, height))
    return motion.source.origin + y * motion.source.stride + x, dx % STEPS, dy % STEPS


def _filtered(taps: list[Value], samples: list[Value]) -> Value:
    a, b, c, d = (sample * tap for sample, tap in zip(samples, taps, strict=True))
    return (a + b) + (c + d)


def moved_rows(
    plane: Memory, at: Value, stride: Value, table: Memory, across: Value, down: Value, rows: int, lanes: int
) -> Iterator[Value]:
    """The rows of a block that lies `across` and `down` STEPS beyond `at`. `table` is TAPS."""
    sideways, upright = (
        [table.load(step * 4 + tap, 1).pick([0] * lanes) for tap in range(4)] for step in (across, down)
    )
    lines = []
    for row in range(-1, rows + 2):
        start = at + stride * row
        lines.append(_filtered(sideways, [as_floats(plane.load(start + x, lanes)) for x in range(-1, 3)]))
        if len(lines) >= 4:
            yield _filtered(upright, lines[-4:])


@vector_code
def _subtract_block(
    code: Code, ring: Memory, to: Value, pitch: Value, current: Memory, here: Value,
    plane: Memory, there: Value, stride: Value, table: Memory, across: Value, down: Value,
) -> None:  # fmt: skip
    """Store half a block of the neighbour less the current plane."""
    for row, line in enumerate(moved_rows(plane, there, stride, table, across, down, LANES // 2, LANES)):
        ring.store(to + pitch * row, line - as_floats(current.load(here + stride * row, LANES)))


def cell_sums(columns: Value) -> Value:
    """Add up each four lanes."""
    for _ in range(2):
        columns = columns.pick(range(0, columns.lanes, 2)) + columns.pick(range(1, columns.lanes, 2))
    return columns


@vector_code
def _cell_errors(
    code: Code, errors: Memory, to: Value, ring: Memory, at: Value, pitch: Value, fine: Value, coarse: Value
) -> None:
    """A quarter of the weighted error of each cell in a span."""
    sums, squares = [], []
    for x in range(0, SPAN, LANES):
        a, b, c, d = (ring.load(at + pitch * row + x, LANES) for row in range(CELL))
        sums.append((a + b) + (c + d))
        squares.append((a * a + b * b) + (c * c + d * d))
    total = cell_sums(join(sums))
    errors.store(to, cell_sums(join(squares)) * (fine * (1 / 64)) + total * total * (coarse * (1 / 1024)))


@vector_code
def _corner_trust(
    code: Code, trust: Memory, totals: Memory, squares: Memory, noise: Memory, at: Value,
    errors: Memory, upper: Value, lower: Value, allowance: Value,
) -> None:  # fmt: skip
    a, b, c, d = (errors.load(row + x, LANES) for row in (upper, lower) for x in (0, 1))
    doubt = clamped(over((a + b) + (c + d), noise.load(at, LANES)) - allowance, 0.0, 1e4)
    weight = over(1.0, doubt * doubt + 1.0)
    trust.store(at, weight)
    totals.store(at, totals.load(at, LANES) + weight)
    squares.store(at, squares.load(at, LANES) + weight * weight)


def _between_corners(corners: Memory, at: Value, pitch: Value) -> list[Value]:
    """A map's values on the four rows of four cells, whose first corner is `at`."""
    shares = [(pixel + 0.5) / CELL for pixel in range(CELL)]
    cells = [pixel // CELL for pixel in range(LANES)]
    upper, lower = (
        blend(corners.load(row, CELL).pick(cells), corners.load(row + 1, CELL).pick(cells), shares * 4)
        for row in (at, at + pitch)
    )
    return [blend(upper, lower, share) for share in shares]


@vector_code
def _add_cells(
    code: Code, sums: Memory, to: Value, ring: Memory, at: Value, pitch: Value,
    trust: Memory, corner: Value, map_pitch: Value,
) -> None:  # fmt: skip
    for row, weight in enumerate(_between_corners(trust, corner, map_pitch)):
        place = to + pitch * row
        sums.store(place, mul_add(ring.load(at + pitch * row, LANES), weight, sums.load(place, LANES)))


@kernel
def add_neighbour(
    canvas: Canvas, current: Source, motion: Motion, doubt: Doubt, noise: np.ndarray,
    totals: np.ndarray, squares: np.ndarray, sums: np.ndarray,
) -> None:  # fmt: skip
    """Add trust times the neighbour's difference to `sums`, trust to `totals` and its square to `squares`.

    `noise` is a map of variances.
    """
    width, height, pitch, origin, map_pitch = canvas
    rows, cols = -(-height // CELL), -(-width // CELL)
    ring, errors = np.zeros((_RING + CELL) * pitch, np.float32), np.zeros(2 * (map_pitch + 1), np.float32)
    trust = np.zeros_like(totals)
    for row in range(rows + 1):
        top = row * CELL
        if row < rows and top % motion.block_height == 0:
            for x in range(0, cols * CELL, motion.block_width):
                there, across, down = moved(motion, x, top, width, height)
                for y in range(0, motion.block_height, LANES // 2):
                    _subtract_block(
                        ring, (top + y) % _RING * pitch + x, pitch,
                        current.planes, current.origin + (top + y) * current.stride + x,
                        motion.source.planes, there + y * current.stride, current.stride, TAPS, across, down,
                    )  # fmt: skip
        upper, lower = max(row - 1, 0) % 2 * (map_pitch + 1), min(row, rows - 1) % 2 * (map_pitch + 1)
        if row < rows:
            for col in range(0, cols, LANES):
                at = top % _RING * pitch + col * CELL
                _cell_errors(errors, lower + 1 + col, ring, at, pitch, doubt.fine, doubt.coarse)
            errors[lower], errors[lower + cols + 1] = errors[lower + 1], errors[lower + cols]
        for col in range(0, cols + 1, LANES):
            at = row * map_pitch + col
            _corner_trust(
                trust, totals, squares, noise, at, errors, upper + col, lower + col, doubt.allowance
            )
        for x in range(0, width if row else 0, LANES):
            to, at = origin + (top - CELL) * pitch + x, (top - CELL) % _RING * pitch + x
            _add_cells(sums, to, ring, at, pitch, trust, (row - 1) * map_pitch + x // CELL, map_pitch)


@vector_code
def _finish_cells(
    code: Code, sums: Memory, to: Value, pitch: Value, current: Memory, here: Value, stride: Value,
    totals: Memory, corner: Value, map_pitch: Value,
) -> None:  # fmt: skip
    for row, total in enumerate(_between_corners(totals, corner, map_pitch)):
        change = over(sums.load(to + pitch * row, LANES), total)
        sums.store(to + pitch * row, as_floats(current.load(here + stride * row, LANES)) + change)


@lean_kernel
def finish_merging(canvas: Canvas, current: Source, totals: np.ndarray, sums: np.ndarray) -> None:
    """Turn `sums` into the weighted mean. `totals` includes the current plane's own weight."""
    for y in range(0, canvas.height, CELL):
        for x in range(0, canvas.width, LANES):
            _finish_cells(
                sums, canvas.origin + y * canvas.pitch + x, canvas.pitch,
                current.planes, current.origin + y * current.stride + x, current.stride,
                totals, (y * canvas.map_pitch + x) // CELL, canvas.map_pitch,
            )  # fmt: skip


@vector_code
def _mean_span(code: Code, out: Memory, to: Value, plane: Memory, at: Value, stride: Value) -> None:
    first, *others = (
        as_floats(plane.load(at + stride * y + x, SPAN)) for y in range(-CELL, CELL) for x in (-CELL, 0)
    )
    out.store(to, cell_sums(sum(others, first)) * (1 / 64))


@lean_kernel
def corner_means(canvas: Canvas, source: Source, out: np.ndarray) -> None:
    width, height, _, _, map_pitch = canvas
    for row in range(-(-height // CELL) + 1):
        for x in range(0, width + CELL, SPAN):
            at = source.origin + row * CELL * source.stride + x
            _mean_span(out, row * map_pitch + x // CELL, source.planes, at, source.stride)


@vector_code
def _add_corners(
    code: Code, plane: Memory, to: Value, pitch: Value, corners: Memory, corner: Value, map_pitch: Value
) -> None:
    for row, change in enumerate(_between_corners(corners, corner, map_pitch)):
        plane.store(to + pitch * row, plane.load(to + pitch * row, LANES) + change)


@lean_kernel
def add_map(canvas: Canvas, corners: np.ndarray, plane: np.ndarray) -> None:
    width, height, pitch, origin, map_pitch = canvas
    for y in range(0, height, CELL):
        for x in range(0, width, LANES):
            _add_corners(
                plane, origin + y * pitch + x, pitch, corners, (y * map_pitch + x) // CELL, map_pitch
            )
