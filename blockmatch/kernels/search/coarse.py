"""The coarse pyramid levels: byte pictures of a quarter and a sixteenth the size, searched exhaustively."""

import numpy as np

from blockmatch.kernels.block.window import Window, nearest_inside
from blockmatch.kernels.core.dot import dot_bytes, dot_words
from blockmatch.kernels.core.jit import helper, inlined, lean_kernel
from blockmatch.kernels.core.simd import (
    I8,
    I16,
    I32,
    Code,
    Memory,
    Value,
    Variable,
    join,
    stack_array,
    vector_code,
)

SHRINK = 4
COARSE_BLOCK = 16  # every block is represented by the 16x16 pixels around its centre
COARSEST_BLOCK = SHRINK * COARSE_BLOCK
_SHRUNK_LENGTH = COARSE_BLOCK**2
_MOST_ROWS = 256  # of a strip, whose rows are numbered in a byte


def _shrunk(frame: Memory, at: Value, stride: Value, shift: Value, lanes: int) -> Value:
    """The means of a row of 4x4 cells, brought down to 8 bits."""
    rows = [frame.load(at + stride * row, SHRINK * lanes) for row in range(SHRINK)]
    if frame.element == I8:
        parts = [dot_bytes(row, row.like(1)) for row in rows]
    else:
        narrowed = [row >> shift for row in rows]
        parts = [(row.view(I32) + (row.view(I32) >> 16)).to(I16) for row in narrowed]
    columns = sum(parts[1:], parts[0])
    return (dot_words(columns, columns.like(1)) >> 4).op("smin", 255).to(I8)


@vector_code
def _shrink_span(
    code: Code, out: Memory, to: Value, frame: Memory, at: Value, stride: Value, shift: Value
) -> None:
    out.store(to, _shrunk(frame, at, stride, shift, 16))


@lean_kernel
def shrink(padded: np.ndarray, stride: int, rows: int, shift: int, levels: np.ndarray) -> None:
    """Fill in one level after the other. `stride` is a multiple of 64, and `levels` has 64 bytes to spare."""
    for row in range(rows // SHRINK):
        for x in range(0, stride, 64):
            _shrink_span(
                levels, (row * stride + x) // SHRINK, padded, row * SHRINK * stride + x, stride, shift
            )
    stride, rows = stride // SHRINK, rows // SHRINK
    for row in range(rows // SHRINK):
        for x in range(0, stride, 64):  # a span that runs into the next row is written over
            _shrink_span(
                levels,
                rows * stride + (row * stride + x) // SHRINK,
                levels,
                row * SHRINK * stride + x,
                stride,
                0,
            )


@vector_code
def _best_of_strip(
    code: Code, frame: Memory, at: Value, width: Value, shift: Value,
    coarse: Memory, first: Value, stride: Value, rows: Value, cols: Value,
) -> Value:  # fmt: skip
    """Saturated SAD << 16 | row << 8 | column of the best among up to 32 columns of positions."""
    side = COARSE_BLOCK // SHRINK
    block = join([_shrunk(frame, at + width * (SHRINK * row), width, shift, side) for row in range(side)])
    none = code.zeros(I8, 32)
    lowest, lowest_row = Variable(none.like(-1)), Variable(none)
    with code.loop(rows) as row:
        sums = []
        for y in range(side):
            total = none
            for x in range(side):
                pixels = coarse.load(first + stride * (row + y) + x, 32)
                total = total.op("uadd.sat", pixels.gap(block.pick([y * side + x] * 32)))
            sums.append(total)
        total = sums[0].op("uadd.sat", sums[1]).op("uadd.sat", sums[2].op("uadd.sat", sums[3]))
        lowest_row.value = lowest.value.at_most(total).select(lowest_row.value, none.like(row))
        lowest.value = lowest.value.op("umin", total)
    column = code.zeros(I32, 32).like(list(range(32)))
    keys = (lowest.value.to(I32) << 16) | (lowest_row.value.to(I32) << 8) | column
    return column.at_most(cols - 1).select(keys, keys.like(-1)).reduce("umin")


@helper
def _best_position(
    frame: np.ndarray, at: int, width: int, shift: int, level: np.ndarray, centre: int, stride: int,
    left: int, right: int, top: int, bottom: int,
) -> tuple[int, int]:  # fmt: skip
    """Where in `level`, counted from `centre`, the 16x16 samples of `frame` fit best once they are shrunk."""
    lowest, dx, dy = 2**32, 0, 0
    for row in range(top, bottom + 1, _MOST_ROWS):
        for col in range(left, max(right, left + 1), 32):  # a last strip of one column is not worth its time
            rows, first = min(bottom - row + 1, _MOST_ROWS), centre + row * stride + col
            key = _best_of_strip(frame, at, width, shift, level, first, stride, rows, right - col + 1)
            if key < lowest:
                lowest, dx, dy = key, col + (key & 255), row + (key >> 8 & 255)
    return dx, dy


@inlined
def _corner(window: Window, side: int) -> tuple[int, int]:
    """Of the square of `side` pixels around the block, inside the frame and on the cells of its level."""
    pair, inset, cell = window.pair, (window.variant.size - side) // 2, side // SHRINK
    x, y = max(0, min(window.x + inset, pair.width - side)), max(0, min(window.y + inset, pair.height - side))
    return x & -cell, y & -cell


@inlined
def coarse_vector(
    window: Window, levels: np.ndarray, shift: int, dx: int, dy: int, reach: int
) -> tuple[int, int]:
    """The best vector within `reach` pixels of (dx, dy), in a frame of COARSE_BLOCK or more."""
    pair, (x, y) = window.pair, _corner(window, COARSE_BLOCK)
    dx, dy = nearest_inside(window, dx, dy)
    left, right = -(-max(window.left, dx - reach) // SHRINK), min(window.right, dx + reach) // SHRINK
    top, bottom = -(-max(window.top, dy - reach) // SHRINK), min(window.bottom, dy + reach) // SHRINK
    stride, margin = pair.stride // SHRINK, pair.origin // (pair.stride + 1)
    centre, at = (y + margin) // SHRINK * stride + (x + margin) // SHRINK, y * pair.width + x
    dx, dy = _best_position(
        pair.current, at, pair.width, shift, levels, centre, stride, left, right, top, bottom
    )
    return dx * SHRINK, dy * SHRINK


@inlined
def coarsest_vector(window: Window, levels: np.ndarray, shift: int) -> tuple[int, int]:
    """The best vector anywhere in a frame of COARSEST_BLOCK or more, for the block's surroundings."""
    pair, (x, y), cell = window.pair, _corner(window, COARSEST_BLOCK), SHRINK**2
    shrunk = stack_array(_SHRUNK_LENGTH, np.uint8)
    for row in range(COARSE_BLOCK):
        _shrink_span(
            shrunk, row * COARSE_BLOCK, pair.current, (y + row * SHRINK) * pair.width + x, pair.width, shift
        )
    stride, margin = pair.stride // cell, pair.origin // (pair.stride + 1)
    finer = (pair.height + 2 * margin) // SHRINK * (pair.stride // SHRINK)
    dx, dy = _best_position(
        shrunk, 0, COARSE_BLOCK, 0, levels, finer + margin // cell * (stride + 1), stride,
        0, (pair.width - COARSEST_BLOCK) // cell, 0, (pair.height - COARSEST_BLOCK) // cell,
    )  # fmt: skip
    return dx * cell - x, dy * cell - y
