"""Padding and sub-pixel interpolation of reference frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.core.dot import dot_bytes
from blockmatch.kernels.core.jit import lean_kernel
from blockmatch.kernels.core.simd import I8, I16, I32, Code, Memory, Value, join, vector_code
from blockmatch.kernels.core.variant import Variant

# HEVC's luma filters for a quarter, a half and three quarters of a pixel, from sample -3 to +4. Sum: 64.
TAPS = ((-1, 4, -10, 58, 17, -5, 1, 0), (-1, 4, -11, 40, 40, -11, 4, -1), (0, 1, -5, 17, 58, -10, 4, -1))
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


def _filtered_bytes(samples: list[Value], filters: Sequence[Sequence[int]]) -> list[Value]:
    """Shuffles stay inside each 16 bytes, where CPUs do them cheaply; packing undoes their order."""
    halves = [[lane + half + i for lane in range(0, _SPAN, 16) for i in range(8)] for half in (0, 8)]
    paired = [
        [
            a.pick((place for i in half for place in (i, i + _SPAN)), b)
            for a, b in zip(samples[::2], samples[1::2], strict=True)
        ]
        for half in halves
    ]
    results = []
    for taps in filters:
        parts = []
        for pairs in paired:
            products = [
                dot_bytes(pair, pair.like(list(taps[2 * n : 2 * n + 2]) * (_SPAN // 2)))
                for n, pair in enumerate(pairs)
            ]
            parts.append((sum(products[1:], products[0]) + 32).signed_shift(6))
        in_order = join(parts).pick(np.argsort(halves[0] + halves[1]).tolist())
        results.append(in_order.op("smax", 0).op("smin", 255).to(I8))
    return results


def _filtered_words(samples: list[Value], filters: Sequence[Sequence[int]], peak: Value) -> list[Value]:
    wide = [sample.to(I32) for sample in samples]
    totals = [
        sum((sample * tap for sample, tap in zip(wide, taps, strict=True)), wide[0].like(32))
        for taps in filters
    ]
    return [total.signed_shift(6).op("smax", 0).op("smin", peak).to(I16) for total in totals]


@vector_code
def _filter_span(
    code: Code, variant: Variant, planes: Memory, at: Value, pitch: Value, apart: Value, peak: Value
) -> None:
    """Filter along `pitch` for every fraction; each result lies `apart` from the one before."""
    samples = [planes.load(at + pitch * (tap - 3), _SPAN) for tap in range(8)]
    filters = TAPS if variant.fraction_bits == 2 else TAPS[1:2]
    results = (
        _filtered_bytes(samples, filters) if variant.bits == 8 else _filtered_words(samples, filters, peak)
    )
    for fraction, result in enumerate(results, 1):
        planes.store(at + apart * fraction, result)


@lean_kernel
def interpolate(
    variant: Variant, planes: np.ndarray, phase_length: int, stride: int, rows: int, peak: int
) -> None:
    """Fill every phase from the first, across and then down, rounding after each pass.

    The outermost four rows and columns of a filtered phase hold nothing useful.
    """
    subpel = 1 << variant.fraction_bits
    for row in range(1, rows - 1):
        for at in range(row * stride, (row + 1) * stride, _SPAN):
            _filter_span(variant, planes, at, 1, phase_length, peak)
        ready = row - 4  # its last tap has just been filtered across
        for across in range(subpel if ready >= 4 else 0):
            first = across * phase_length + ready * stride
            for at in range(first, first + stride, _SPAN):
                _filter_span(variant, planes, at, stride, subpel * phase_length, peak)
