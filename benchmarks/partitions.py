"""Blocks from 64 pixels down to 8, by `predictive` at quarter pixels, against fixed blocks and x264.

Each clip gives a pair of frames from each of its stretches, and gets the one `rate` that spends the other
side's bits. The vectors of x264 (preset medium, QP 10, one reference, no B-frames or weights) are scored with
our filters and predictor on the source frames, and both sides count only the blocks that it predicts. Its
shapes cost it one bit a macroblock.
"""

import io
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import av
import numpy as np

import blockmatch as bm
from benchmarks.clips import TUNED_ON, every_clip, stretches
from benchmarks.measure import Row, at_least, at_most, cpu_ms, row
from blockmatch.exporting.layouts import vector_table
from blockmatch.kernels.search.bits import median_predictor, third_neighbour
from blockmatch.motion.quality import bits_per_pixel, psnr_of_error

Point = tuple[float, float]  # bits and PSNR

_CELL, _MACROBLOCK, _LARGEST = 8, 16, 64
_SPLIT = {"block": _LARGEST, "min_block": _CELL}
_MOST_PIXELS = 10**7  # of a clip's frames, against x264
_RATES = [0, *(1.5**power for power in range(-4, 28))]


def _fields(pairs: Sequence[np.ndarray], **settings: Any) -> list[bm.MotionField]:
    return [bm.estimate(b, a, method="predictive", subpel=4, threads=1, **settings) for a, b in pairs]


def _psnr(errors: Sequence[np.ndarray]) -> float:
    return psnr_of_error(float(np.mean(np.concatenate(errors) ** 2, dtype=float)), 8)


def _errors(pair: np.ndarray, field: bm.MotionField) -> np.ndarray:
    return pair[1].astype(np.int32) - bm.compensate(pair[0], field)


def _point(pairs: Sequence[np.ndarray], **settings: Any) -> Point:
    fields = _fields(pairs, **settings)
    errors = [_errors(pair, field).ravel() for pair, field in zip(pairs, fields, strict=True)]
    return sum(map(bits_per_pixel, fields)), _psnr(errors)


def _at_bits(point_at: Callable[[float], Point], bits: float) -> tuple[float, float]:
    """The rate that spends `bits`, and its PSNR. If even rate 0 spends fewer, that one counts."""
    point_at, low, high = cache(point_at), 0, len(_RATES) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if point_at(_RATES[middle])[0] > bits else (low, middle)
    spent, psnrs = zip(point_at(_RATES[high]), point_at(_RATES[low]), strict=True)
    return float(np.interp(bits, spent, (_RATES[high], _RATES[low]))), float(np.interp(bits, spent, psnrs))


def _x264_table(pair: np.ndarray) -> np.ndarray:
    """Rows of x, y, width and height in cells, and dx and dy in quarter pixels."""
    options = {"qp": "10", "x264-params": "ref=1:bframes=0:weightp=0:scenecut=0:threads=1"}
    with av.open(buffer := io.BytesIO(), "w", format="h264") as container:
        stream = container.add_stream("libx264", 25, options)
        stream.height, stream.width = pair[0].shape
        for luma in pair:
            planes = np.vstack([luma, np.full((len(luma) // 2, luma.shape[1]), 128, np.uint8)])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())
    with av.open(io.BytesIO(buffer.getvalue()), "r", format="h264") as coded:
        coded.streams.video[0].codec_context.options = {"flags2": "+export_mvs"}
        found = list(coded.decode(video=0))[1].side_data.get("MOTION_VECTORS")
        if found is None:
            return np.empty((0, 6), int)
        vectors = found.to_ndarray()
        return _in_cells(*(vectors[name] for name in ("w", "h", "dst_x", "dst_y", "motion_x", "motion_y")))


def _in_cells(*columns: np.ndarray) -> np.ndarray:
    width, height, x, y, dx, dy = (column.astype(int) for column in columns)
    return np.column_stack(
        [np.column_stack([x - width // 2, y - height // 2, width, height]) // _CELL, dx, dy]
    )


def _spread(table: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's vector, and whether it has one. The rest repeat the one before, saving x264 bits."""
    steps, is_known = np.zeros((*shape, 2), int), np.zeros(shape, bool)
    for x, y, width, height, dx, dy in table.tolist():
        steps[y : y + height, x : x + width], is_known[y : y + height, x : x + width] = (dx, dy), True
    before = np.maximum.accumulate(is_known * np.arange(shape[1]), axis=1)
    return np.take_along_axis(steps, before[..., None], axis=1), is_known


def _bits(table: np.ndarray, steps: np.ndarray, counted: np.ndarray, root: int) -> float:
    """Of the blocks that touch a `counted` cell, each with its share of the splits that lead to it."""
    total = 0.0
    for x, y, width, height, *vector in table.tolist():
        if counted[y : y + height, x : x + width].any():
            third = third_neighbour(y, x, width, root, counted.shape[1])
            for axis, step in enumerate(vector):
                total += 2 * abs(step - int(median_predictor(steps, y, x, third, axis))).bit_length() + 1
            total += sum(width * height / side**2 for side in (2, 4, 8) if width <= side <= root)
    return total


def _over_x264(pairs: Sequence[np.ndarray]) -> float:
    height, width = (side // _MACROBLOCK * _MACROBLOCK for side in pairs[0][0].shape)
    pairs = [
        pair[:, :height, :width] for pair in pairs[:: math.ceil(len(pairs) * height * width / _MOST_PIXELS)]
    ]
    bits, errors, predicted = 0.0, [], []
    for pair, field in zip(pairs, _fields(pairs, block=_CELL), strict=True):
        steps, cells = _spread(table := _x264_table(pair), field.grid.shape)
        pixels = cells.repeat(_CELL, axis=0).repeat(_CELL, axis=1)
        bits += _bits(table, steps, cells, _MACROBLOCK // _CELL)
        errors.append(_errors(pair, replace(field, vectors=steps / 4))[pixels])
        predicted.append((cells, pixels))

    def ours(rate: float) -> Point:
        spent, left = 0.0, []
        for pair, field, (cells, pixels) in zip(
            pairs, _fields(pairs, rate=rate, **_SPLIT), predicted, strict=True
        ):
            table = _in_cells(*vector_table(field, [-1]).T[[1, 2, 5, 6, 7, 8]])
            spent += _bits(table, (4 * field.vectors).astype(int), cells, _LARGEST // _CELL)
            left.append(_errors(pair, field)[pixels])
        return spent, _psnr(left)

    return _at_bits(ours, bits)[1] - _psnr(errors)


def _clip_row(name: str, pairs: Sequence[np.ndarray]) -> Row:
    bits, psnr = _point(pairs, block=16)
    rate, split_psnr = _at_bits(lambda rate: _point(pairs, rate=rate, **_SPLIT), bits)
    fixed_ms, split_ms = cpu_ms(
        partial(_fields, pairs, block=_CELL), partial(_fields, pairs, rate=rate, **_SPLIT)
    )
    return {
        "clip": name,
        "tuned on": "yes" if name in TUNED_ON else "",
        "rate": rate,
        "dB over 16x16": split_psnr - psnr,
        "ms": split_ms / len(pairs),
        "time over 8x8": split_ms / fixed_ms,
        "dB over x264": _over_x264(pairs),
    }


def run(data: Path) -> list[Row]:
    clips = []
    for name in every_clip(data):
        clips.append(
            _clip_row(name, [each[len(each) // 2 - 1 :][:2] for each in stretches(data, name).values()])
        )
        stretches.cache_clear()
    gains, times, leads = (
        [each[key] for each in clips] for key in ("dB over 16x16", "time over 8x8", "dB over x264")
    )
    others = [each["dB over 16x16"] for each in clips if not each["tuned on"]]
    return [
        at_least("over fixed 16x16 at the same bits, mean", np.mean(gains), "dB", 2),
        row("the same, median", np.median(gains), "dB"),
        row("the same, worst clip", min(gains), "dB"),
        row("the same, mean of the clips not tuned on", np.mean(others), "dB"),
        at_most("time over one fixed 8x8 search, geometric mean", np.exp(np.log(times).mean()), "x", 2),
        row("the same, worst clip", max(times), "x"),
        at_least("over x264 at the same bits, worst clip", min(leads), "dB", 0),
        row("the same, mean", np.mean(leads), "dB"),
        *clips,
    ]
