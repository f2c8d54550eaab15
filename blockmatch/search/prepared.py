"""A frame with everything that searches derive from it, each thing built once however often it is used."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from blockmatch.kernels.core.variant import variant_for
from blockmatch.kernels.picture.planes import Source, interpolate, pad
from blockmatch.kernels.search.coarse import SHRINK, shrink
from blockmatch.search.tones import Tones
from blockmatch.util.buffers import aligned_empty

Derived = TypeVar("Derived")

_SPARE = 64  # samples after the last row, for vector loads that run over


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.setflags(write=False)
    return view


def read_only_flat(array: np.ndarray) -> np.ndarray:
    """Kernels always get inputs read-only, or numba would compile a variant for each kind."""
    flat = array.ravel()
    flat.setflags(write=False)
    return flat


class PreparedFrame:
    """`luma` is as `as_luma` returns it. The margin suits blocks up to `block` pixels wide."""

    def __init__(self, luma: np.ndarray, bit_depth: int, block: int, mask: np.ndarray | None = None) -> None:
        self.luma, self.bit_depth, self.block, self.mask = luma, bit_depth, block, mask
        self.height, self.width = luma.shape
        self.samples = read_only_flat(luma)
        self.margin = max(32, (block + 27) & -16)
        # An odd number of cache lines a row spreads a block's rows over the cache.
        self.stride = (self.width + 2 * self.margin + 63) & -64 | 64
        self.rows = self.height + 2 * self.margin
        self.origin = self.margin * (self.stride + 1)
        self.phase_length = (self.rows | 1) * self.stride
        self._derived: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def with_luma(self, luma: np.ndarray) -> "PreparedFrame":
        return PreparedFrame(luma, self.bit_depth, self.block, self.mask)

    def derived(self, key: Hashable, build: Callable[[], Derived]) -> Derived:
        """What `build` returns, made on the first request for `key`. Safe from several threads."""
        with self._lock:
            if key not in self._derived:
                self._derived[key] = build()
            return self._derived[key]

    def planes(self, subpel: int = 1) -> np.ndarray:
        """The padded frame, flat, followed by its other sub-pixel phases."""
        known = self._derived.get(subpel)
        return self.derived(subpel, lambda: self._build_planes(subpel)) if known is None else known

    def source(self, subpel: int = 1) -> Source:
        return Source(
            self.planes(subpel), self.stride, self.origin, self.phase_length, subpel.bit_length() - 1
        )

    def _build_planes(self, subpel: int) -> np.ndarray:
        allocate = np.empty if subpel == 1 else aligned_empty  # only the filter's wide loads gain from it
        planes = allocate(subpel**2 * self.phase_length + _SPARE, self.luma.dtype)
        pad(self.samples, self.width, self.height, self.margin, self.stride, self.rows, planes)
        if subpel > 1:
            variant = variant_for(
                16, "ssd", 8 * planes.itemsize, subpel
            )  # only the depth and the steps matter
            interpolate(variant, planes, self.phase_length, self.stride, self.rows, self.peak())
        return planes

    def coarse(self, shift: int) -> np.ndarray:
        """The padded frame at a quarter and then a sixteenth of the size, shifted down into bytes."""

        def build() -> np.ndarray:
            level = np.empty(self.rows * self.stride // (SHRINK**2 - 1) + _SPARE, np.uint8)
            shrink(self.planes(), self.stride, self.rows, shift, level)
            return level

        return self.derived(("coarse", shift), build)

    def tones(self) -> Tones:
        return self.derived("tones", lambda: Tones(self.luma, self.mask))

    def peak(self) -> int:
        """What predictions are clipped to. At 16 bits it follows the data, which may be unlabelled 10-bit."""
        return (1 << (self.bit_depth if self.bit_depth < 16 else max(8, self.extremes()[1].bit_length()))) - 1

    def extremes(self) -> tuple[int, int]:
        """Limits on the samples: measured for 16-bit storage, which data seldom fill."""
        if self.bit_depth == 8:
            return 0, 255
        return self.derived("extremes", lambda: (int(self.luma.min()), int(self.luma.max())))
