"""Building a prediction from blocks of a padded reference."""

from typing import NamedTuple

import numpy as np

from blockmatch.kernels.block.window import phase_address, prefetch
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import F32, I32, Code, Memory, Value, vector_code
from blockmatch.kernels.picture.planes import Source, copy_span

SPAN = 8
_FILTER_REACH = 3


class Axis(NamedTuple):
    """How the blocks lie along one axis of the picture."""

    starts: np.ndarray  # each block's first sample, and then the picture's extent
    windows: np.ndarray  # float32, flat (block, pitch): the weight of each sample from the block's start
    pitch: int  # a multiple of SPAN
    length: int  # of the longest block
    scale: float  # turns a vector into samples of this picture


@inlined
def _moved(source: Source, axis: Axis, block: int, shift: float) -> int:
    """A block's start in the reference, in sub-pixel steps. Far outside, every place reads the same."""
    steps = 1 << source.fraction_bits
    lowest, highest = -axis.length - _FILTER_REACH, axis.starts[-1] + _FILTER_REACH
    start = axis.starts[block] * steps + np.rint(shift * axis.scale * steps)
    return int(max(lowest * steps, min(start, highest * steps)))


@inlined
def _address(source: Source, down: Axis, across: Axis, vectors: np.ndarray, row: int, col: int) -> int:
    x, y = _moved(source, across, col, vectors[row, col, 0]), _moved(source, down, row, vectors[row, col, 1])
    return source.origin + phase_address(source.fraction_bits, source.phase_length, source.stride, x, y)


@lean_kernel
def copy_blocks(source: Source, down: Axis, across: Axis, vectors: np.ndarray, out: np.ndarray) -> None:
    """Fill the flat picture `out` with blocks that do not overlap."""
    width = across.starts[-1]
    for row in range(vectors.shape[0]):
        top, rows = down.starts[row], down.starts[row + 1] - down.starts[row]
        for col in range(vectors.shape[1]):
            at, left = _address(source, down, across, vectors, row, col), across.starts[col]
            to, length = top * width + left, across.starts[col + 1] - left
            # A span may run into the next blocks, which are written later, but not off the row.
            spanned = min(length + 15, width - left) & -16
            for x in range(0, spanned, 16):
                for y in range(rows):
                    copy_span(out, to + y * width + x, source.planes, at + y * source.stride + x)
            for x in range(spanned, length):
                for y in range(rows):
                    out[to + y * width + x] = source.planes[at + y * source.stride + x]
            for ahead in range(0, length * rows, 64):  # this block's share of the next row of blocks
                prefetch(out, (top + rows) * width + left * rows + ahead)


@vector_code
def _add_span(
    code: Code,
    sums: Memory,
    to: Value,
    planes: Memory,
    at: Value,
    windows: Memory,
    place: Value,
    weight: Value,
) -> None:
    samples = planes.load(at, SPAN).to(I32).to(F32)
    sums.store(to, sums.load(to, SPAN) + samples * (windows.load(place, SPAN) * weight))


@lean_kernel
def add_blocks(
    source: Source,
    down: Axis,
    across: Axis,
    vectors: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    pitch: int,
) -> None:
    """Add weighted, windowed blocks to the flat float32 picture `sums`, whose rows have a block to spare."""
    for row in range(vectors.shape[0]):
        top = down.starts[row]
        for col in range(vectors.shape[1]):
            if weights[row, col] != 0:
                at, to = _address(source, down, across, vectors, row, col), top * pitch + across.starts[col]
                for x in range(0, across.length, SPAN):
                    for y in range(min(down.length, down.starts[-1] - top)):
                        weight = weights[row, col] * down.windows[np.uint64(row * down.pitch + y)]
                        _add_span(
                            sums, to + y * pitch + x, source.planes, at + y * source.stride + x,
                            across.windows, col * across.pitch + x, weight,
                        )  # fmt: skip


@lean_kernel
def round_sums(sums: np.ndarray, peak: int, out: np.ndarray) -> None:
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            out[y, x] = np.int32(min(max(sums[y, x] + np.float32(0.5), np.float32(0)), np.float32(peak)))
