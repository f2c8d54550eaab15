"""Where a frame's blocks lie."""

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

    @classmethod
    def of(cls, settings: Settings, frame_shape: tuple[int, ...]) -> "Grid":
        """The grid that `settings` lay over frames of shape (H, W)."""
        (height, width), block = frame_shape, settings.finest
        if min(height, width) < block:
            raise InputError(f"a {width}x{height} frame is too small for blocks of {block} pixels")
        check_sides(height, width)
        return cls((height, width), block, block - settings.overlap)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns of blocks."""
        return -(-self.frame_shape[0] // self.spacing), -(-self.frame_shape[1] // self.spacing)

    @property
    def overlap(self) -> int:
        return self.block - self.spacing

    def candidates(self, radius: int, stride: int = 1) -> int:
        """The most distinct candidates that a block has in one reference, at every `stride`-th position."""
        down, across = (
            -(-min(2 * radius + 1, extent + self.block - 1) // stride) for extent in self.frame_shape
        )
        return down * across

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


def check_sides(height: int, width: int) -> None:
    if max(height, width) > MAX_SIDE:
        raise LimitError(f"a {width}x{height} frame is too long; the limit is {MAX_SIDE} pixels a side")
