"""Where a frame's blocks lie."""

import functools
from typing import NamedTuple

import numpy as np

from blockmatch.errors import InputError, LimitError
from blockmatch.settings import Settings

MAX_SIDE = 2**15


class Grid(NamedTuple):
    """Square blocks, `spacing` pixels apart. One that would stick out is matched flush with the edge."""

    frame_shape: tuple[int, int]
    block: int
    spacing: int

    @staticmethod
    def of(settings: Settings, frame_shape: tuple[int, ...]) -> "Grid":
        """The grid that `settings` lay over frames of shape (H, W)."""
        return _checked_grid(tuple(frame_shape), settings.finest, settings.overlap)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns of blocks."""
        return -(-self.frame_shape[0] // self.spacing), -(-self.frame_shape[1] // self.spacing)

    @property
    def overlap(self) -> int:
        return self.block - self.spacing

    def candidates(self, radius: int, stride: int = 1) -> int:
        """The most distinct candidates that a block has in one reference, at every `stride`-th position."""
        (height, width), side, beyond = self.frame_shape, 2 * radius + 1, self.block - 1
        return -(-min(side, height + beyond) // stride) * -(-min(side, width + beyond) // stride)

    def places(self) -> np.ndarray:
        """(rows, cols, 2) int64: x and y of the first pixel that each block predicts."""
        rows, cols = np.indices(self.shape) * self.spacing
        return np.stack([cols, rows], axis=-1)

    def corners(self) -> np.ndarray:
        """(rows, cols, 2) int64: x and y of each block's top left pixel, as it is matched."""
        return np.minimum(self.places(), np.subtract(self.frame_shape[::-1], self.block))

    def starts(self) -> tuple[np.ndarray, np.ndarray]:
        """The x of each column's `corners`, and the y of each row's."""
        height, width = self.frame_shape
        xs, ys = (np.arange(0, side, self.spacing).clip(max=side - self.block) for side in (width, height))
        return xs, ys

    def centres(self) -> np.ndarray:
        """(rows, cols, 2) float32: x and y of the middle of each matched block, pixel centres being whole."""
        return self.corners().astype(np.float32) + np.float32((self.block - 1) / 2)


@functools.lru_cache(maxsize=64)
def _checked_grid(frame_shape: tuple[int, ...], block: int, overlap: int) -> Grid:
    height, width = map(int, frame_shape)
    if min(height, width) < block:
        raise InputError(f"a {width}x{height} frame is too small for blocks of {block} pixels")
    check_sides(height, width)
    return Grid((height, width), block, block - overlap)


def check_sides(height: int, width: int) -> None:
    if max(height, width) > MAX_SIDE:
        raise LimitError(f"a {width}x{height} frame is too long; the limit is {MAX_SIDE} pixels a side")
