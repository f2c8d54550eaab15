"""The DCT energies of blocks, and of their changes along the motion, from which noise is estimated."""

import numpy as np

from blockmatch.kernels.core.floats import as_floats, over, store_totals
from blockmatch.kernels.core.jit import kernel, lean_kernel
from blockmatch.kernels.core.simd import Code, Memory, Value, join, vector_code
from blockmatch.kernels.picture.planes import Source
from blockmatch.kernels.render.merge import TAPS, Motion, moved, moved_rows
from blockmatch.kernels.render.shrinkage import BASIS, SIDE, dct

_FREQUENCY = np.add.outer(np.arange(SIDE), np.arange(SIDE))
BAND = np.digitize(_FREQUENCY, [3, 5, 7, 10])  # of each coefficient
BANDS = 5
BAND_SIZES = np.bincount(BAND.ravel()[1:])  # the mean is never counted

_BINS = 12  # of brightness
_FEWEST_BLOCKS = 16  # in a bin that counts
_QUIET_SHARE = 0.25
_DETAIL_WEIGHT = np.float32(0.0625)  # of a block's own energy beside its change's, in judging how quiet it is

# How much of the noise's variance each step's filter leaves in each coefficient.
_PASSED = np.array(
    [[np.square(np.convolve(row, taps)).sum() for row in BASIS] for taps in TAPS.astype(float)], np.float32
)


def _energies(rows: list[Value]) -> list[Value]:
    """A vector for each horizontal frequency."""
    block = join(dct(rows))
    return [each * each for each in dct([block.pick(range(x, SIDE**2, SIDE)) for x in range(SIDE)])]


@vector_code
def _measure_block(
    code: Code, out: Memory, current: Memory, here: Value, plane: Memory, there: Value,
    stride: Value, table: Memory, passed: Memory, across: Value, down: Value,
) -> None:  # fmt: skip
    rows = [as_floats(current.load(here + stride * y, SIDE)) for y in range(SIDE)]
    others = moved_rows(plane, there, stride, table, across, down, SIDE, SIDE)
    changes = [
        over(
            change, passed.load(down * SIDE, SIDE) * passed.load(across * SIDE + u, 1).pick([0] * SIDE) + 1.0
        )
        for u, change in enumerate(_energies([a - b for a, b in zip(rows, others, strict=True)]))
    ]
    kinds, sums = (_energies(rows), changes), []
    for half, kind, band in np.ndindex(2, 2, BANDS):
        wanted = (band == BAND) & (half == _FREQUENCY % 2) & (_FREQUENCY > 0)
        parts = [kinds[kind][u] * row.astype(float).tolist() for u, row in enumerate(wanted) if row.any()]
        sums.append(sum(parts[1:], parts[0]))
    store_totals(out, 0, sums)


@lean_kernel
def measure_blocks(
    current: Source, motion: Motion, width: int, height: int, xs: np.ndarray, ys: np.ndarray, out: np.ndarray
) -> None:
    """`out` is (blocks, 2, 2, BANDS): for each half of a DCT, the block's energies and its change's.

    The halves interlock like a chessboard's squares. A change's energy is scaled to one frame's noise.
    """
    for block in range(len(xs)):
        x, y = xs[block], ys[block]
        there, across, down = moved(motion, x, y, width, height)
        _measure_block(
            out[block], current.planes, current.origin + y * current.stride + x,
            motion.source.planes, there, current.stride, TAPS, _PASSED, across, down,
        )  # fmt: skip


@kernel
def ranking_keys(energies: np.ndarray) -> np.ndarray:
    """For each half, the bits of each block's weighted energy above its number. No two can tie."""
    keys = np.empty((2, len(energies)), np.int64)
    for block in range(len(energies)):
        for half in range(2):
            total = np.float32(0)
            for band in range(BANDS):
                total += _DETAIL_WEIGHT * energies[block, half, 0, band] + energies[block, half, 1, band]
            keys[half, block] = np.int64(np.float32(total).view(np.int32)) << 32 | block
    return keys


@kernel
def quiet_blocks(
    energies: np.ndarray, levels: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each bin of brightness: the level, number and (2, BANDS) mean energies of its quietest blocks.

    Each half is measured on those that come first in the other half's sorted keys, so luck has no part in it.
    """
    low, high, fullest, kept = levels[0], levels[0], 0, 0
    for level in levels:
        low, high = min(low, level), max(high, level)
    bins, counts = np.empty(len(levels), np.int64), np.zeros(_BINS, np.int64)
    for block in range(len(levels)):
        bins[block] = number = int((levels[block] - low) * ((_BINS - 0.01) / max(high - low, 1e-9)))
        counts[number] += 1
        fullest = max(fullest, counts[number])
    rows, quotas = np.empty(_BINS, np.int64), np.zeros(_BINS + 1, np.int64)
    for number in range(_BINS):
        rows[number] = _BINS  # whose quota is 0
        if counts[number] >= min(_FEWEST_BLOCKS, fullest):
            rows[number], quotas[kept] = kept, np.ceil(counts[number] * _QUIET_SHARE)
            kept += 1
    means, centres = np.zeros((kept, 2, BANDS)), np.zeros(kept)
    for half in range(2):
        taken = np.zeros(_BINS + 1, np.int64)
        for key in keys[1 - half]:
            block = key & 0xFFFFFFFF
            row = rows[bins[block]]
            if taken[row] < quotas[row]:
                taken[row] += 1
                centres[row] += levels[block] / (2 * quotas[row])
                for kind in range(2):
                    for band in range(BANDS):
                        means[row, kind, band] += energies[block, half, kind, band]
    for row, kind, band in np.ndindex(means.shape):
        means[row, kind, band] /= quotas[row] * BAND_SIZES[band]
    return centres, quotas[:kept], means
