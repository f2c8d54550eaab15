"""Denoising a clip: each frame is merged with those around it in its shot, and then filtered."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple, Unpack

import numpy as np

from blockmatch.checks import check_number
from blockmatch.io.clip import Reading, Source
from blockmatch.io.frame import Frame
from blockmatch.kernels.render.merge import Motion
from blockmatch.kernels.render.trails import BLOCK
from blockmatch.render.channels import with_channels
from blockmatch.render.layers import Layer, channels_from, layers_of, levels_per_unit
from blockmatch.render.merging import brightness_of, denoised, subsampled
from blockmatch.render.noise import Noise, estimate_noise
from blockmatch.render.stage import Job, Neighbourhood, Stage, neighbourhoods
from blockmatch.render.trails import Link, Linker, Match, follow, guide_of
from blockmatch.render.video import Video
from blockmatch.search.prepared import PreparedFrame

REACH = 4  # frames on each side


def denoise(
    source: Source | Video,
    sigma: float | None = None,
    *,
    threads: int | None = None,
    **reading: Unpack[Reading],
) -> Video:
    """Remove noise, by merging each frame with up to four on either side and filtering what remains.

    Args:
        source: Anything that `predict` reads, or another `Video`.
        sigma: The noise's standard deviation in the source's own units: levels of 0 to 255 for 8-bit video,
            0 to 1023 for 10-bit, and the stored values for an array or a stack. By default it is estimated
            for each frame and channel, by brightness and by frequency.
        threads: How many frames are worked on at once. The result is the same.

    Example:
        >>> noisy = np.random.default_rng(0).normal(100, 10, (5, 64, 96)).astype(np.uint8)
        >>> float(np.std(list(bm.denoise(noisy)))) < 2
        True
    """
    return Video(source, Denoise(sigma), threads, **reading)


class _Prepared(NamedTuple):
    """As little of a frame as its neighbours need."""

    layers: list[Layer]
    guide: PreparedFrame
    link: Link | None  # with the frame before, unless this one starts a shot


class _Neighbour(NamedTuple):
    layers: list[Layer]
    match: Match
    is_repeat: bool  # of a nearer frame, noise and all


class Denoise(Stage):
    bytes_per_pixel = 64

    def __init__(self, sigma: float | None) -> None:
        check_number("sigma", sigma, 0, math.inf)
        self._sigma = sigma

    def run(self, frames: Iterator[Frame], job: Job) -> Iterator[Frame]:
        (first,), waiting = job.opening(1), deque[Frame]()
        check_number("sigma", self._sigma, 0, ((1 << first.bit_depth) - 1) / levels_per_unit(first))
        windows = neighbourhoods(_prepared(frames, waiting), REACH, REACH)
        total, count = 0.0, 0
        for frame, sigma in job.map(self._finish, ((waiting.popleft(), around) for around in windows)):
            total, count = total + sigma, count + 1
            yield frame
        if self._sigma is None:
            job.summary.append(f"Estimated noise: sigma {total / count:.3g} on average")

    def _finish(self, item: tuple[Frame, Neighbourhood[_Prepared]]) -> tuple[Frame, float]:
        """The new frame, and the typical sigma of its brightness in the source's units."""
        frame, around = item
        neighbours, channels, sigmas = _neighbours(around), list[np.ndarray](), []
        for number, (layer, own) in enumerate(
            zip(around.current.layers, (frame, *frame.extras), strict=False)
        ):
            planes, noises = zip(*self._denoised_layer(layer, number, neighbours, frame.mask), strict=True)
            channels += channels_from(planes, layer, own)
            sigmas.append(math.sqrt(noises[0].typical_variance) / layer.gain)
        channels += [alpha.luma for alpha in frame.extras[len(sigmas) - 1 :]]
        return with_channels(frame, channels), sigmas[0]

    def _denoised_layer(
        self, layer: Layer, number: int, neighbours: list[_Neighbour], mask: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, Noise]]:
        luma = layer.planes[0]
        luma_brightness = brightness_of(luma)
        for plane, *others in zip(
            layer.planes, *(each.layers[number].planes for each in neighbours), strict=True
        ):
            down, across = (
                round(luma.canvas.height / plane.canvas.height),
                round(luma.canvas.width / plane.canvas.width),
            )
            brightness = luma_brightness
            if plane.canvas != luma.canvas:
                brightness = subsampled(brightness, plane.canvas, (down, across))
            motions = [
                Motion(other.source, each.match.vectors, BLOCK // down, BLOCK // across)
                for other, each in zip(others, neighbours, strict=True)
            ]
            fresh = [motion for motion, each in zip(motions, neighbours, strict=True) if not each.is_repeat]
            if self._sigma is None:
                # The best match may be a repeat that coding has altered, so go by the second best.
                noise = estimate_noise(
                    plane, (fresh or motions)[:2][-1] if motions else None, brightness, mask
                )
            else:
                noise = Noise.white(self._sigma * layer.gain)
            yield denoised(plane, fresh, noise, brightness), noise


def _prepared(frames: Iterator[Frame], waiting: deque[Frame]) -> Iterator[_Prepared]:
    """The frames themselves go to `waiting`."""
    linker = Linker()
    for frame in frames:
        waiting.append(frame)
        guide = guide_of(PreparedFrame(frame.luma, frame.bit_depth, BLOCK))
        yield _Prepared(layers_of(frame), guide, linker.link(guide))


def _neighbours(around: Neighbourhood[_Prepared]) -> list[_Neighbour]:
    """The frames on each side as far as a cut, best matched first."""
    current, before, after = around
    found: list[_Neighbour] = []
    for side, holders, is_ahead in ((before, (current, *before), False), (after, after, True)):
        match = None
        for other, (_, _, step) in zip(side, holders, strict=False):
            if step is None:
                break
            onward = step.forth if is_ahead else step.back
            match = onward if match is None else follow(current.guide, match, onward)
            found.append(_Neighbour(other.layers, match, step.is_repeat))
    return sorted(found, key=lambda each: each.match.cost)
