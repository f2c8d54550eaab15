"""Reading frames that are already arrays: stacks, .npy files and iterables."""

from collections.abc import Iterable, Iterator, Sized
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from blockmatch.errors import InputError, SettingsError
from blockmatch.io.frame import Frame
from blockmatch.io.reader import Reader, cause_of
from blockmatch.luma import check_frame_size


def _check_stack_shape(shape: tuple[int, ...]) -> None:
    if len(shape) == 2 or (len(shape) == 3 and shape[2] in (3, 4) and shape[0] > 4 * shape[2]):
        raise InputError(f"shape {shape} is a single picture; a clip has shape (T, H, W) or (T, H, W, 3)")
    if len(shape) != 3 and not (len(shape) == 4 and shape[3] in (1, 3, 4)):
        raise InputError(f"a clip has shape (T, H, W) or (T, H, W, 3), not {shape}")
    if 0 in shape:
        raise InputError(f"shape {shape} is empty")
    check_frame_size(*shape[1:3])


class StackReader(Reader):
    """A (T, H, W) or (T, H, W, C) array."""

    def __init__(self, stack: np.ndarray, bit_depth: int | None) -> None:
        _check_stack_shape(stack.shape)
        self._stack = stack
        self._bit_depth = bit_depth
        self.frame_count = len(stack)

    def frames(self, start: int, stop: int) -> Iterator[Frame]:
        for index, array in enumerate(self._stack[start:stop], start):
            yield Frame.from_array(array, index, *self.times(index), self._bit_depth)


class NpyReader(Reader):
    """A stack in a .npy file, read a frame at a time. Pickled objects are never loaded."""

    def __init__(self, path: Path, bit_depth: int | None) -> None:
        self._path = path
        self._bit_depth = bit_depth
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
        _check_stack_shape(self._shape)
        self._frame_bytes = int(np.prod(self._shape[1:])) * self._dtype.itemsize
        self._whole = min(self._shape[0], (path.stat().st_size - self._offset) // self._frame_bytes)
        if self._whole < (self._shape[0] if self._fortran_order else 1):
            raise InputError("is cut short, and holds no whole frame")
        self.frame_count = self._whole
        self._problems: list[str] = []

    def frames(self, start: int, stop: int) -> Iterator[Frame]:
        order: Any = "F" if self._fortran_order else "C"
        shape = (self._whole, *self._shape[1:])
        for index in range(start, min(stop, self._whole)):
            # Mapped afresh each time: the pages of one lasting map would pile up in memory.
            stack = np.memmap(self._path, self._dtype, "r", self._offset, shape, order)
            yield Frame.from_array(stack[index], index, *self.times(index), self._bit_depth)
        if self._whole < min(stop, total := self._shape[0]):
            self._problems.append(f"is cut short: {total - self._whole} of its {total} frames are missing")

    def problems(self) -> list[str]:
        return self._problems


class IterableReader(Reader):
    """Arrays or `Frame`s from any iterable. Frames keep their own numbers and times."""

    def __init__(self, items: Iterable[Any], bit_depth: int | None) -> None:
        self._items = items
        self._bit_depth = bit_depth
        self.frame_count = len(items) if isinstance(items, Sized) else None

    def frames(self, start: int, stop: int) -> Iterator[Frame]:
        for index, item in enumerate(islice(self._items, start, stop), start):
            if not isinstance(item, Frame):
                yield Frame.from_array(item, index, *self.times(index), self._bit_depth)
            elif self._bit_depth in (None, item.bit_depth):
                yield item
            else:
                raise SettingsError(
                    f"the samples have {item.bit_depth} bits, so the bit depth cannot be {self._bit_depth}"
                )
