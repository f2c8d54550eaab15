"""Denoising a clip: each frame is merged with those around it in its shot, and then filtered."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Unpack

import numpy as np

from blockmatch.checks import check_number
from blockmatch.io.clip import Reading, Source
from blockmatch.io.frame import Frame
from blockmatch.kernels.picture.compensate import round_sums
from blockmatch.kernels.render.merge import Canvas, Motion
from blockmatch.kernels.render.trails import BLOCK
from blockmatch.render.channels import channels_of, with_channels
from blockmatch.render.merging import brightness_of, denoised, subsampled
from blockmatch.render.noise import Noise, estimate_noise
from blockmatch.render.stage import Job, Neighbourhood, Stage, neighbourhoods
from blockmatch.render.trails import Link, Match, follow, guide_of, link
from blockmatch.render.video import Video
from blockmatch.search.prepared import PreparedFrame

REACH = 4  # frames on each side

# Brightness and two colour differences. It is orthonormal, so independent noise keeps its strength.
_OPPONENT = (np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])).astype(np.float32)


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
        threads: At most this many work at once. The result is the same.

    Example:
        >>> noisy = np.random.default_rng(0).normal(100, 10, (5, 64, 96)).astype(np.uint8)
        >>> float(np.std(list(bm.denoise(noisy)))) < 2
        True
    """
    return Video(source, Denoise(sigma), threads, **reading)


class _Prepared(NamedTuple):
    frame: Frame
    layers: list[list[PreparedFrame]]  # the planes of each of `_layers_of(frame)`, brightness first
    guide: PreparedFrame


class _Linked(NamedTuple):
    prepared: _Prepared
    link: Link | None  # with the frame before, unless this one starts a shot


class _Neighbour(NamedTuple):
    prepared: _Prepared
    match: Match
    is_repeat: bool  # of a nearer frame, noise and all


class Denoise(Stage):
    bytes_per_pixel = 80

    def __init__(self, sigma: float | None) -> None:
        check_number("sigma", sigma, 0, math.inf)
        self._sigma = sigma

    def run(self, frames: Iterator[Frame], job: Job) -> Iterator[Frame]:
        (first,) = job.opening(1)
        check_number("sigma", self._sigma, 0, _peak(first) / _levels_per_unit(first))
        linked = job.map(_linked, neighbourhoods(map(_prepared, frames), before=1))
        total, count = 0.0, 0
        for frame, variance in job.map(self._finish, neighbourhoods(linked, REACH, REACH)):
            total, count = total + variance, count + 1
            yield frame
        if self._sigma is None:
            sigma = math.sqrt(total / count) / _levels_per_unit(first)
            job.summary.append(f"Estimated noise: sigma {sigma:.3g} on average")

    def _finish(self, around: Neighbourhood[_Linked]) -> tuple[Frame, float]:
        """The new frame, and the typical variance of its first plane's noise."""
        current, neighbours = around.current.prepared, _neighbours(around)
        frame, channels, noises = current.frame, list[np.ndarray](), list[Noise]()
        for number, layer in enumerate(_layers_of(frame)):
            planes, found = zip(*self._denoised_layer(current, neighbours, number), strict=True)
            channels += _as_stored(planes, layer)
            noises += found
        alpha = [extra.luma for extra in frame.extras[len(current.layers) - 1 :]]
        return with_channels(frame, channels + alpha), noises[0].typical_variance

    def _denoised_layer(
        self, current: _Prepared, neighbours: list[_Neighbour], layer: int
    ) -> Iterator[tuple[np.ndarray, Noise]]:
        frame, planes = _layers_of(current.frame)[layer], current.layers[layer]
        luma_brightness = brightness_of(planes[0])
        for number, plane in enumerate(planes):
            shrinks = [
                round(whole / part) for whole, part in zip(frame.luma.shape, plane.luma.shape, strict=True)
            ]
            brightness = subsampled(luma_brightness, Canvas.of(*plane.luma.shape), shrinks)
            block = [BLOCK // shrink for shrink in shrinks]
            motions = [
                Motion(each.prepared.layers[layer][number].source(), each.match.vectors, *block)
                for each in neighbours
            ]
            fresh = [motion for motion, each in zip(motions, neighbours, strict=True) if not each.is_repeat]
            if self._sigma is None:
                # The best match may be a repeat that coding has altered, so go by the second best.
                witness = (fresh or motions)[:2][-1] if motions else None
                noise = estimate_noise(plane, witness, brightness, current.frame.mask)
            else:
                is_thrice_grey = frame.is_rgb and not any(each.luma.any() for each in planes[1:])
                noise = Noise.white(
                    self._sigma * _levels_per_unit(frame) * math.sqrt(3 if is_thrice_grey else 1)
                )
            yield denoised(plane, fresh, noise, brightness), noise


def _peak(frame: Frame) -> int:
    return (1 << frame.bit_depth) - 1


def _levels_per_unit(frame: Frame) -> float:
    return frame.form.mapping.scale if frame.form and frame.form.mapping else 1


def _layers_of(frame: Frame) -> tuple[Frame, ...]:
    """The frame and a stack's other channels. What comes with colour is alpha, which is left alone."""
    return (frame,) if frame.form is None or "S" in frame.form.axes else (frame, *frame.extras)


def _mixed(planes: Sequence[np.ndarray], matrix: np.ndarray) -> list[np.ndarray]:
    return [planes[0] * a + planes[1] * b + planes[2] * c for a, b, c in matrix]


def _as_stored(planes: Sequence[np.ndarray], layer: Frame) -> list[np.ndarray]:
    channels = [np.empty_like(each) for each in ([layer.luma] * 3 if layer.is_rgb else layer.planes())]
    for plane, out in zip(_mixed(planes, _OPPONENT.T) if layer.is_rgb else planes, channels, strict=True):
        round_sums(plane, _peak(layer), out)
    return channels


def _prepared(frame: Frame) -> _Prepared:
    def planes_of(layer: Frame) -> list[PreparedFrame]:
        planes = _mixed(channels_of(layer), _OPPONENT) if layer.is_rgb else layer.planes()
        return [PreparedFrame(plane, layer.bit_depth, BLOCK) for plane in planes]

    layers = list(map(planes_of, _layers_of(frame)))
    luma = PreparedFrame(frame.luma, frame.bit_depth, BLOCK) if frame.is_rgb else layers[0][0]
    return _Prepared(frame, layers, guide_of(luma))


def _linked(around: Neighbourhood[_Prepared]) -> _Linked:
    current, before, _ = around
    return _Linked(current, link(before[0].guide, current.guide) if before else None)


def _neighbours(around: Neighbourhood[_Linked]) -> list[_Neighbour]:
    """The frames on each side as far as a cut, best matched first."""
    current, before, after = around
    found: list[_Neighbour] = []
    for side, holders, is_ahead in ((before, (current, *before), False), (after, after, True)):
        match = None
        for other, (_, step) in zip(side, holders, strict=False):
            if step is None:
                break
            onward = step.forth if is_ahead else step.back
            match = onward if match is None else follow(current.prepared.guide, match, onward)
            found.append(_Neighbour(other.prepared, match, step.is_repeat))
    return sorted(found, key=lambda each: each.match.cost)
