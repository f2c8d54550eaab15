"""Pairs of frames whose flow is known: Middlebury's, and layers cut from clips and moved."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.clips import path_of
from blockmatch.io.clip import open_clip

_HEIGHT, _WIDTH, _MARGIN = 432, 576, 96
_UNKNOWN_FLOW = 1e9


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    flow: np.ndarray  # NaN where unknown
    hidden: np.ndarray | None = None


def middlebury(data: Path) -> list[Pair]:
    pairs = []
    for folder in sorted((data / "flow").iterdir()):
        first, second = (
            cv2.cvtColor(np.asarray(cv2.imread(str(folder / f"frame{number}.png"))), cv2.COLOR_BGR2GRAY)
            for number in (10, 11)
        )
        flow = np.asarray(cv2.readOpticalFlow(str(folder / "flow10.flo")))
        pairs.append(Pair(first, second, np.where(abs(flow) < _UNKNOWN_FLOW, flow, np.nan)))
    return pairs


def layered(data: Path, names: list[str], seed: int) -> list[Pair]:
    """Each clip's first frame behind four shapes cut from the others, at three speeds and with noise."""
    random, pictures = np.random.default_rng(seed), []
    for name in names:
        with open_clip(path_of(data, name)) as clip:
            frame = next(iter(clip))
        luma = frame.luma.astype(np.float32) / 2 ** (frame.bit_depth - 8)
        size = _WIDTH + 2 * _MARGIN, _HEIGHT + 2 * _MARGIN
        pictures.append(cv2.resize(luma, size, interpolation=cv2.INTER_AREA))
    return [
        _moved_layers([ground, *(pictures[n][::-1] for n in random.choice(len(names), 4))], speed, random)
        for ground in pictures
        for speed in (1.5, 4, 12)
    ]


def _moved_layers(pictures: list[np.ndarray], speed: float, random: np.random.Generator) -> Pair:
    size, inside = pictures[0].shape[::-1], np.s_[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    places = np.dstack([*np.indices(pictures[0].shape, np.float32)[::-1]])
    corners = np.array([(0, 0), (size[0], 0), size, (0, size[1])], np.float32)
    frames, flow = np.zeros((2, *pictures[0].shape), np.float32), np.zeros_like(places)
    layers = np.zeros(frames.shape, np.uint8)
    for number, picture in enumerate(pictures):
        shape = np.full(picture.shape, number == 0, np.float32)
        turns = np.sort(random.uniform(0, 2 * np.pi, 12))
        outline = random.uniform(40, 100) * random.uniform(0.7, 1.3, 12) * np.exp(1j * turns)
        outline += complex(*random.uniform(_MARGIN, np.subtract(size, _MARGIN)))
        cv2.fillPoly(shape, [np.column_stack([outline.real, outline.imag]).astype(np.int32)], 1)
        moves = random.normal(0, speed, 2) + random.normal(0, speed / 2, (4, 2))
        matrix = cv2.getPerspectiveTransform(corners, (corners + moves).astype(np.float32))
        flow[shape > 0] = (cv2.perspectiveTransform(places, matrix) - places)[shape > 0]
        shape[:] = cv2.GaussianBlur(shape, (0, 0), 0.6)
        moved = [
            cv2.warpPerspective(each, matrix, size, flags=cv2.INTER_LANCZOS4) for each in (picture, shape)
        ]
        for turn, (samples, cover) in enumerate([[picture, shape], moved]):
            frames[turn] += (samples - frames[turn]) * cover
            layers[turn, cover > 0.5] = number
    frames[1] *= random.uniform(0.97, 1.03)
    frames += random.normal(0, random.uniform(0.5, 2), frames.shape)
    first, second = (np.rint(frame[inside]).clip(0, 255).astype(np.uint8) for frame in frames)
    x, y = np.moveaxis((places + flow)[inside] - _MARGIN, 2, 0)
    met = cv2.remap(layers[1][inside], x, y, cv2.INTER_NEAREST, borderValue=255)
    return Pair(first, second, flow[inside], met != layers[0][inside])
