"""Padding and sub-pixel interpolation of reference frames."""

from typing import NamedTuple

import numpy as np

from blockmatch.kernels.dot import dot_bytes
from blockmatch.kernels.jit import lean_kernel
from blockmatch.kernels.simd import I8, I16, I32, Code, Memory, Value, vector_code

# HEVC's luma filters for a quarter, a half and three quarters of a pixel, from sample -3 to +4. Sum: 64.
TAPS = ((-1, 4, -10, 58, 17, -5, 1, 0), (-1, 4, -11, 40, 40, -11, 4, -1), (0, 1, -5, 17, 58, -10, 4, -1))
_TAPS = np.array(TAPS, np.int8).ravel()
_SPAN = 32


class Source(NamedTuple):
    """A padded reference with a plane per phase, laid out as in `Pair`."""

    planes: np.ndarray
    stride: int
    origin: int
    phase_length: int
    fraction_bits: int


@vector_code
def copy_span(code: Code, out: Memory, to: Value, source: Memory, at: Value) -> None:
    """Copy 16 samples."""
    out.store(to, source.load(at, 16))


@vector_code
def _fill_span(code: Code, out: Memory, to: Value, sample: Value) -> None:
    out.store(to, code.zeros(out.element, 16).like(sample))


@lean_kernel
def pad(
    frame: np.ndarray, width: int, height: int, margin: int, stride: int, rows: int, out: np.ndarray
) -> None:
    """Repeat the edge pixels. `margin` is a multiple of 16, and `out` has 16 samples to spare."""
    for row in range(rows):
        at, to = max(0, min(row - margin, height - 1)) * width, row * stride + margin
        for x in range(-margin, 0, 16):
            _fill_span(out, to + x, frame[at])
        for x in range(0, width - 15, 16):
            copy_span(out, to + x, frame, at + x)
        for x in range(width & -16, width):
            out[to + x] = frame[at + x]
        for x in range(width, stride - margin, 16):
            _fill_span(out, to + x, frame[at + width - 1])


@vector_code
def _filter_span(
    code: Code,
    planes: Memory,
    to: Value,
    at: Value,
    pitch: Value,
    taps: Memory,
    first_tap: Value,
    peak: Value,
) -> None:
    samples = [planes.load(at + pitch * (tap - 3), _SPAN) for tap in range(8)]
    if planes.element == I8:
        # Even and odd pixels are filtered apart, so that pairs of taps need no shuffle across lanes.
        halves = []
        for odd in (False, True):
            total = code.zeros(I16, _SPAN // 2).like(32)
            for tap in range(0, 8, 2):
                a, b = samples[tap].view(I16), samples[tap + 1].view(I16)
                pairs = (a >> 8) | (b & -256) if odd else (a & 255) | (b << 8)
                weights = taps.load(first_tap + tap, 2).pick([0, 1] * (_SPAN // 2))
                total += dot_bytes(pairs.view(I8), weights)
            halves.append(total.signed_shift(6).op("smax", 0).op("smin", peak))
        planes.store(to, halves[0] | (halves[1] << 8))
    else:
        total = code.zeros(I32, _SPAN).like(32)
        for tap in range(8):
            total += samples[tap].to(I32) * taps.load(first_tap + tap, 1).to(I32, True).pick([0] * _SPAN)
        planes.store(to, total.signed_shift(6).op("smax", 0).op("smin", peak).to(I16))


@lean_kernel
def interpolate(
    planes: np.ndarray, phase_length: int, stride: int, rows: int, subpel: int, peak: int
) -> None:
    """Fill every phase from the first, across and then down, rounding after each pass.

    The outermost four rows and columns of a filtered phase hold nothing useful.
    """
    for row in range(1, rows - 1):
        for across in range(1, subpel):
            first_tap = (across * 4 // subpel - 1) * 8
            for at in range(row * stride, (row + 1) * stride, _SPAN):
                _filter_span(planes, across * phase_length + at, at, 1, _TAPS, first_tap, peak)
        ready = row - 4  # its last tap has just been filtered across
        for phase in range(subpel, subpel * subpel if ready >= 4 else 0):
            first_tap, source = (phase // subpel * 4 // subpel - 1) * 8, phase % subpel * phase_length
            for at in range(ready * stride, (ready + 1) * stride, _SPAN):
                _filter_span(planes, phase * phase_length + at, source + at, stride, _TAPS, first_tap, peak)
