"""A bounded store of earlier frames, searched by their VLAD signatures."""

import functools
import math
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from blockmatch.ann.arrays import squared_norms
from blockmatch.ann.blas import serial_blas
from blockmatch.ann.vlad import Signer, train_signer
from blockmatch.search.stand_in import stand_in_picture

Item = TypeVar("Item")

_SMALL_PIXELS = 160 * 120  # every frame is described at about this size
_PATCH, _PATCH_STEP = 8, 4
_NOISE_LEVEL = 5  # in 8-bit levels; patches with less contrast than this count for little
_CROPS = 512


def descriptor_grid(luma: np.ndarray) -> np.ndarray:
    """(rows, cols, 64) float32: overlapping patches of the shrunken frame, less brightness and contrast."""
    import cv2

    # A whole factor takes OpenCV's quick path.
    factor = max(1, min(round(math.sqrt(luma.size / _SMALL_PIXELS)), min(luma.shape) // _PATCH))
    height, width = (extent // factor for extent in luma.shape)
    small = cv2.resize(
        luma[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA
    )
    small = np.pad(small, [(0, max(0, _PATCH - extent)) for extent in small.shape], "edge")
    patches = sliding_window_view(small, (_PATCH, _PATCH))[::_PATCH_STEP, ::_PATCH_STEP]
    rows = patches.astype(np.float32, order="C").reshape(-1, _PATCH**2)
    rows -= rows.mean(axis=1, keepdims=True)
    noise = _NOISE_LEVEL << max(0, int(small.max()).bit_length() - 8)  # 16-bit data seldom fill their range
    rows /= np.sqrt(squared_norms(rows) + (_PATCH * noise) ** 2)[:, None]
    return rows.reshape(*patches.shape[:2], -1)


@functools.lru_cache(maxsize=4)
def _trained_signer(seed: int) -> Signer:
    """Learnt from crops of a synthetic picture, never from the clip.

    A scene's residuals from its own words nearly cancel, which would leave its signatures all noise.
    """
    random, crops, grid = np.random.default_rng(seed), [], descriptor_grid(stand_in_picture())
    for _ in range(_CROPS):
        height, width = sizes = np.ceil(random.uniform(0.15, 0.6) * np.array(grid.shape[:2])).astype(int)
        top, left = random.integers(np.subtract(grid.shape[:2], sizes), endpoint=True)
        crops.append(grid[top : top + height, left : left + width].reshape(-1, _PATCH**2))
    return train_signer(crops, seed)


class _Entry(NamedTuple, Generic[Item]):
    item: Item
    code: np.ndarray
    change: float  # the squared distance to the frame that followed it


class SceneStore(Generic[Item]):
    """Keeps the frames that differ most from one another, so a long scene does not push out older ones."""

    def __init__(self, capacity: int, seed: int) -> None:
        self._signer = _trained_signer(seed)
        self._quantizer, self._capacity = self._signer.quantizer, capacity
        self._entries: list[_Entry[Item]] = []  # latest first, so that it wins ties

    @serial_blas()
    def sign(self, luma: np.ndarray) -> np.ndarray:
        return self._signer.sign(descriptor_grid(luma).reshape(-1, _PATCH**2))

    @serial_blas()
    def add(self, item: Item, signature: np.ndarray, next_signature: np.ndarray) -> None:
        """Add the latest frame. Room is made first, so it stays at least until the next one comes."""
        if len(self._entries) == self._capacity:
            del self._entries[self._least_needed()]
        codes = self._quantizer.encode(np.stack([signature, next_signature]))
        change = squared_norms(np.diff(self._quantizer.decode(codes), axis=0))[0]
        self._entries.insert(0, _Entry(item, codes[0], float(change)))

    @serial_blas()
    def most_like(self, signature: np.ndarray) -> Item:
        return self._entries[self._quantizer.shortlist(self._codes(), signature[None], 1)[0, 0]].item

    def _codes(self) -> np.ndarray:
        return np.stack([entry.code for entry in self._entries])

    def _least_needed(self) -> int:
        """Of the two most alike, the later, unless it ends a shot: scenes resume where they stopped."""
        points = self._quantizer.decode(self._codes())
        pairs = np.triu_indices(len(points), 1)
        distances = squared_norms(points[pairs[0]] - points[pairs[1]])
        later, earlier = (int(side[distances.argmin()]) for side in pairs)
        return earlier if self._entries[later].change > distances.min() else later
