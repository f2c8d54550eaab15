"""Reading frames that are already arrays: stacks, .npy files and iterables."""

import math
from collections.abc import Iterable, Iterator, Sized
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from blockmatch.errors import InputError, SettingsError
from blockmatch.io.frame import Frame, StoredFrame
from blockmatch.io.read.axes import ChoiceError, Layout, Selection, guess_axes
from blockmatch.io.read.reader import Reader, cause_of
from blockmatch.io.read.stack import Stack
from blockmatch.util.luma import check_frame_size


def is_array(source: object) -> bool:
    """Whether something has a shape and slicing, as NumPy, h5py, zarr and Dask arrays do."""
    return hasattr(source, "shape") and hasattr(source, "__getitem__")


def _layout_of(shape: tuple[int, ...], selection: Selection, may_be_picture: bool = False) -> Layout:
    axes = guess_axes(shape)
    expected = "a clip has shape (T, H, W) or (T, H, W, 3)"
    if len(shape) == 2 or (len(shape) == 3 and shape[2] in (3, 4) and shape[0] > 4 * shape[2]):
        if not may_be_picture:
            raise InputError(f"shape {shape} is a single picture; {expected}")
        axes = "YXS"[: len(shape)]
    if len(shape) < 2:
        raise InputError(f"{expected}, not {shape}")
    if 0 in shape:
        raise InputError(f"shape {shape} is empty")
    check_frame_size(shape[axes.index("Y")], shape[axes.index("X")])
    try:
        return Layout.choose(axes, shape, selection)
    except ChoiceError as error:
        raise ChoiceError(f"{expected}, but {shape} {error}") from error


class ArrayReader(Reader):
    """Anything with a shape and slicing, read a frame at a time."""

    takes_selection = True
    frame_count: int

    def __init__(self, stack: Any, selection: Selection) -> None:
        self._stack = stack
        self.layout = _layout_of(tuple(map(int, stack.shape)), selection)
        self.frame_count = self.layout.frame_count

    def frames(self, start: int, stop: int) -> Iterator[StoredFrame]:
        for index in self.wanted(start, min(stop, self.frame_count)):
            samples, *extras = (self._read(index, each) for each in (None, *self.layout.extras))
            yield StoredFrame(index, *self.times(index), samples, None, tuple(extras), self.layout.frame_axes)

    def _read(self, index: int, channel: int | None) -> np.ndarray:
        first, *rest = self.layout.on_channel(channel).key(index)
        # Some arrays can be indexed only along their first axis.
        is_plain = self.layout.axes.count("Q") == 1
        return np.asarray(self._stack[first])[*rest] if is_plain else self._stack[first, *rest]


class NpyReader(Stack):
    """A stack in a .npy file, read a frame at a time. Pickled objects are never loaded."""

    def __init__(self, path: Path, selection: Selection, may_be_picture: bool = False) -> None:
        super().__init__()
        self._path = path
        try:
            with path.open("rb") as file:
                old = np.lib.format.read_magic(file) == (1, 0)
                read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
                self._shape, self._fortran_order, self._dtype = read(file)
                self._offset = file.tell()
        except Exception as error:  # the header is Python source, and fails to parse in many ways
            raise InputError(f"not a .npy file that can be read ({cause_of(error)})") from error
        if self._dtype.kind not in "uifb":
            raise InputError(f"holds {self._dtype} values, not real numbers")
        self.layout = _layout_of(self._shape, selection, may_be_picture)
        self.stated_count = self.layout.frame_count
        frame_bytes = math.prod(self._shape) // self.stated_count * self._dtype.itemsize
        self.frame_count = min(self.stated_count, (path.stat().st_size - self._offset) // frame_bytes)
        if self.frame_count < (self.stated_count if self._fortran_order else 1):
            raise InputError("is cut short, and holds no whole frame")

    @property
    def frame_axes(self) -> str:
        return self.layout.frame_axes

    def read(self, index: int, channel: int | None = None) -> np.ndarray:
        order: Any = "F" if self._fortran_order else "C"
        shape = tuple(
            self.frame_count if at == self.layout.time_axis else size for at, size in enumerate(self._shape)
        )
        # Mapped afresh each time: the pages of one lasting map would pile up in memory.
        stack = np.memmap(self._path, self._dtype, "r", self._offset, shape, order)
        return stack[self.layout.on_channel(channel).key(index)]


class IterableReader(Reader):
    """Arrays or `Frame`s from any iterable. Frames keep their own numbers and times."""

    def __init__(self, items: Iterable[Any], bit_depth: int | None) -> None:
        self._items = items
        self._bit_depth = bit_depth
        self.frame_count = len(items) if isinstance(items, Sized) else None

    def frames(self, start: int, stop: int) -> Iterator[Frame | StoredFrame]:
        for index, item in enumerate(islice(self._items, start, stop), start):
            if not isinstance(item, Frame):
                yield StoredFrame(index, *self.times(index), item)
            elif self._bit_depth in (None, item.bit_depth):
                yield item
            else:
                raise SettingsError(
                    f"the samples have {item.bit_depth} bits, so the bit depth cannot be {self._bit_depth}"
                )
