"""A picture between two frames, in layers: bars that stay put, things that leap, and what flows."""

from collections.abc import Callable

import numpy as np

from blockmatch.motion.flow import Seeds
from blockmatch.motion.tweening.bars import fade_bars, find_bars
from blockmatch.motion.tweening.following import KeyFrame, Tweens, match_blocks
from blockmatch.motion.tweening.leaps import find_leaps, lay_leaps, without_leaps
from blockmatch.motion.warping import subsampling

# Gives the planes at a moment from 0, the first frame, to 1. Any thread may call it.
Tweening = Callable[[float], list[np.ndarray]]


def tweening(first: KeyFrame, second: KeyFrame, seeds: Seeds) -> Tweening:
    lumas = first.prepared.luma, second.prepared.luma
    bars = find_bars(lumas, first.span, seeds.vectors)
    if not any(map(any, bars)):
        return _with_leaps(first, second, seeds)
    steps = map(max, zip(*(subsampling(each.shape, lumas[0].shape) for each in first.arrays), strict=True))
    viewport = [
        (before + -before % step, length - after - (length - after) % step if after else length)
        for (before, after), length, step in zip(bars, lumas[0].shape, steps, strict=True)
    ]

    def window(plane: np.ndarray) -> tuple[slice, ...]:
        ends = zip(viewport, subsampling(plane.shape, lumas[0].shape), strict=True)
        return tuple(slice(start // step, -(-stop // step)) for (start, stop), step in ends)

    # What passes under a bar then leaves the frame, and comes from the one frame that shows it.
    parts = [each.with_arrays([one[window(one)].copy() for one in each.arrays]) for each in (first, second)]
    blocks = (slice(*(round(each / seeds.spacing) for each in ends)) for ends in viewport)
    inner = _with_leaps(parts[0], parts[1], seeds._replace(vectors=seeds.vectors[*blocks].copy()))

    def at(phase: float) -> list[np.ndarray]:
        nearer, farther = (second, first) if phase > 0.5 else (first, second)
        planes = [each.luma.copy() for each in nearer.planes]
        for plane, other, part in zip(planes, farther.planes, inner(phase), strict=True):
            plane[window(plane)] = part
            fade_bars(plane, other.luma, window(plane), min(phase, 1 - phase), first.span)
        return planes

    return at


def _with_leaps(first: KeyFrame, second: KeyFrame, seeds: Seeds) -> Tweening:
    tweens, arrays = Tweens(first, second, seeds), [first.arrays, second.arrays]
    if not (leaps := find_leaps([each[0] for each in arrays], *tweens.ground())):
        return tweens.at
    bare = [each.with_arrays(without_leaps(leaps, arrays, n)) for n, each in enumerate((first, second))]
    tweens = Tweens(bare[0], bare[1], match_blocks(*bare)[0])

    def at(phase: float) -> list[np.ndarray]:
        planes = tweens.at(phase)
        lay_leaps(leaps, [each[-len(planes) :] for each in arrays], phase, planes)
        return planes

    return at
