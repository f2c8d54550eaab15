"""Where patches of one thumbnail fit another best, by trying every place near them."""

import numpy as np

from blockmatch.kernels.core.dot import sum_byte_gaps
from blockmatch.kernels.core.jit import kernel
from blockmatch.kernels.core.simd import I8, I64, Code, Memory, Value, Variable, vector_code

WORD = 8  # samples
RUN = 32  # places across that are tried together
_LANES = 8
_PLACE_BITS = 24


def _word_gaps(a: Value, b: Value) -> Value:
    """The sum of each word's differences, which may be split between the halves of its lane."""
    sums = sum_byte_gaps(a, b).view(I64)
    while sums.lanes > _LANES:
        sums = sums.pick(range(0, sums.lanes, 2)) + sums.pick(range(1, sums.lanes, 2))
    return sums


@vector_code
def _best_place(
    code: Code, patch: Memory, offsets: Memory, count: Value, words: Memory, corner: Value, pitch: Value,
    rows: Value, runs: Value,
) -> Value:  # fmt: skip
    """The least cost, above the bits of its place in `words`."""
    zeros = code.zeros(I64, _LANES)
    best, lanes = Variable(zeros - 1), zeros.like(list(range(_LANES)))
    with code.loop(rows) as row, code.loop(runs) as run:
        at, totals = corner + row * pitch + run * RUN, [Variable(zeros) for _ in range(RUN // _LANES)]
        with code.loop(count, unroll=2) as number:
            own, start = patch.item(number).splat(_LANES).view(I8), at + offsets.item(number)
            for part, total in enumerate(totals):
                total.value += _word_gaps(words.load(start + part * _LANES, _LANES).view(I8), own)
        keys = (
            (each.value + (each.value >> 32) & 0xFFFFFFFF) << _PLACE_BITS | lanes + (at + part * _LANES)
            for part, each in enumerate(totals)
        )
        for key in keys:
            best.value = best.value.op("umin", key)
    return best.value.reduce("umin")


@kernel
def best_places(
    patches: np.ndarray, corners: np.ndarray, picture: np.ndarray, step: int, across: int, down: int
) -> np.ndarray:
    """(n, 3): the x and y of each patch's best move, and its mean absolute difference there.

    `patches` are bytes, whole WORDs wide, and lie on every `step`th sample. Each starts at its corner's x and
    y in `picture`, which wraps round. It moves by up to `down`, and from `-across` to `across - 1`, which is
    whole RUNs. Of equal places the topmost wins, and then the leftmost.
    """
    packed = patches.view(np.uint64)
    (height, width), (count, rows, cols) = picture.shape, packed.shape
    right = bottom = 0
    for number in range(count):  # numba's `max` of an array is slow to compile
        right, bottom = max(right, corners[number, 0]), max(bottom, corners[number, 1])
    pitch = right + 2 * across + cols * WORD * step
    words = np.empty((bottom + 2 * down + rows * step, pitch), np.uint64)
    line = np.empty(pitch + WORD * step, np.uint8)
    for y in range(len(words)):
        out = words[y]
        if y >= height:
            for x in range(pitch):
                out[x] = words[y - height, x]
            continue
        source, at = picture[(y - down) % height], -across % width
        for x in range(len(line)):
            line[x], at = source[at], at + 1 if at + 1 < width else 0
        out[:] = 0
        for byte in range(WORD):
            part = line[byte * step :]
            for x in range(pitch):
                out[x] |= np.uint64(part[x]) << np.uint64(8 * byte)
    offsets, places = np.empty((rows, cols), np.int64), np.empty((count, 3))
    for row in range(rows):
        for col in range(cols):
            offsets[row, col] = step * (row * pitch + col * WORD)
    for number in range(count):
        corner = corners[number, 1] * pitch + corners[number, 0]
        key = _best_place(
            packed[number], offsets, offsets.size, words, corner, pitch, 2 * down + 1, 2 * across // RUN
        )
        y, x = divmod(key % 2**_PLACE_BITS - corner, pitch)
        places[number, 0], places[number, 1] = x - across, y - down
        places[number, 2] = (key >> _PLACE_BITS) / (offsets.size * WORD)
    return places
