"""Synthetic particle images with a known flow."""

from collections.abc import Callable

import numpy as np

Flow = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray | float, np.ndarray | float]]


def sinusoid(amplitude: float = 4, period: float = 256) -> Flow:
    return lambda x, y: (
        amplitude * np.sin(2 * np.pi * y / period),
        amplitude * np.sin(2 * np.pi * x / period),
    )


def uniform(dx: float, dy: float) -> Flow:
    return lambda x, y: (dx, dy)


def particle_pair(
    flow: Flow, shape: tuple[int, int] = (512, 512), *, diameter: float = 3, density: float = 0.04,
    noise: float = 2, exposure: float = 1, seed: int = 0,
) -> np.ndarray:  # fmt: skip
    """Two 8-bit frames. The particle at (x, y) in the first has moved by `flow(x, y)` in the second."""
    rng, beyond = np.random.default_rng(seed), 96
    height, width = (side + 2 * beyond for side in shape)
    x, y, depth = rng.random((3, round(density * height * width))) * [[width], [height], [1]]
    dx, dy = flow(x - beyond, y - beyond)
    around = np.arange(-int(diameter) - 1, int(diameter) + 3)

    def picture(x: np.ndarray, y: np.ndarray, gain: float) -> np.ndarray:
        cols, rows = x.astype(int)[:, None, None] + around, y.astype(int)[:, None, None] + around[:, None]
        spots = np.exp(-8 * ((cols - x[:, None, None]) ** 2 + (rows - y[:, None, None]) ** 2) / diameter**2)
        spots *= (60 + 140 * depth)[:, None, None]
        light = np.bincount((rows % height * width + cols % width).ravel(), spots.ravel(), height * width)
        seen = light.reshape(height, width)[beyond:-beyond, beyond:-beyond]
        return np.rint(10 + gain * seen + rng.normal(0, noise, shape)).clip(0, 255).astype(np.uint8)

    return np.stack([picture(x, y, 1), picture(x + dx, y + dy, exposure)])


def errors(vectors: np.ndarray, centres: np.ndarray, flow: Flow) -> np.ndarray:
    """The length of each vector's error."""
    dx, dy = flow(centres[..., 0], centres[..., 1])
    return np.hypot(vectors[..., 0] - dx, vectors[..., 1] - dy)
