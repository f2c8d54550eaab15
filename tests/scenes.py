"""Small scenes with known motion."""

import json
from pathlib import Path

import numpy as np
from scipy import ndimage

from tests.clips import texture

SAMPLE = Path(__file__).parents[1] / "samples" / "sample.mp4"
SAMPLE_TRUTH = json.loads(SAMPLE.with_name("sample_motion.json").read_text())["frames"]


def as_bytes(picture):
    return np.clip(np.rint(picture), 0, 255).astype(np.uint8)


def shifted(picture, right, down):
    """Moved by any fraction of a pixel, wrapping around."""
    return as_bytes(np.fft.ifft2(ndimage.fourier_shift(np.fft.fft2(picture), (down, right))).real)


def noisy(frames, sigma, seed=0):
    return as_bytes(frames + np.random.default_rng(seed).normal(0, sigma, np.shape(frames)))


def scene(count=2, pan=(0, 0), side=0, step=(0, 0), corner=(80, 48), ground=None):
    """Frames of 256x192: ground that moves by `pan`, under a square that moves by `step` (right, down)."""
    ground = texture(192, 256) if ground is None else ground
    frames = np.stack([shifted(ground, index * pan[0], index * pan[1]) for index in range(count)])
    for index, frame in enumerate(frames if side else ()):
        left, top = corner[0] + index * step[0], corner[1] + index * step[1]
        frame[top : top + side, left : left + side] = texture(side, side, seed=9)
    return frames


def ball(x, y, size):
    ys, xs = np.indices((192, 256))
    return np.hypot(xs - x, ys - y) < size / 2


def flight(size, step, pan=(0, 0), count=3):
    """A bright ball that sets out from (90, 80), over dark ground."""
    frames = scene(count, pan) // 4 + 30
    for number, frame in enumerate(frames):
        frame[ball(90 + number * step[0], 80 + number * step[1], size)] = 230
    return frames


def two_shots(height=72, width=100):
    """Five frames of one moving texture, then five of another."""
    return np.stack([np.roll(texture(height, width, index // 5), index * 2, 1) for index in range(10)])


def view(picture, shift=0j, degrees=0, zoom=1, side=256):
    """The middle of a picture as floats, turned clockwise, enlarged, and then moved by right + 1j * down."""
    ys, xs = np.indices((side, side)) - (side - 1) / 2
    places = (xs + 1j * ys - shift) / (zoom * np.exp(1j * np.radians(degrees))) + (len(picture) - 1) / 2 * (
        1 + 1j
    )
    return ndimage.map_coordinates(picture.astype(float), [places.imag, places.real], mode="mirror")


def cells(shift=0j, count=300, radius=3, seed=0, side=256):
    """Round spots up to 1 high, scattered over four times the frame's area, and moved as for `view`."""
    rng = np.random.default_rng(seed)
    xs, ys = rng.uniform(-side / 2, 1.5 * side, (2, count)) + np.array([[shift.real], [shift.imag]])
    across, down = (np.exp(-0.5 * ((np.arange(side)[:, None] - each) / radius) ** 2) for each in (xs, ys))
    return down * rng.uniform(0.5, 1, count) @ across.T


def photons(means, seed=0):
    return np.random.default_rng(seed).poisson(np.maximum(means, 0)).astype(np.uint16)
