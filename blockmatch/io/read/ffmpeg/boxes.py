"""Finding the parts of MP4, HEIF and Matroska headers that PyAV does not pass on."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple


class Box(NamedTuple):
    """A stretch of a file, without its header. A whole file is a box too."""

    file: BinaryIO
    kind: bytes
    start: int
    end: int
    is_matroska: bool = False

    @classmethod
    def whole(cls, file: BinaryIO, is_matroska: bool = False) -> "Box":
        return cls(file, b"", 0, file.seek(0, 2), is_matroska)

    def read(self, most: int = 1 << 20) -> bytes:
        self.file.seek(self.start)
        return self.file.read(max(0, min(self.end - self.start, most)))

    def after(self, count: int) -> "Box":
        """What follows the first `count` bytes, in a box that has fields before its children."""
        return self._replace(start=self.start + count)

    def children(self) -> Iterator["Box"]:
        """Stops at the first that makes no sense."""
        position = self.start
        while head := self._replace(start=position).read(16):
            kind, header, length = (_element_header if self.is_matroska else _box_header)(head)
            if length < 0 or header > len(head):
                return
            start, position = position + header, min(position + header + length, self.end)
            yield self._replace(kind=kind, start=start, end=position)

    def all(self, kind: bytes) -> Iterator["Box"]:
        return (child for child in self.children() if child.kind == kind)

    def find(self, *path: bytes) -> "Box":
        """The first box down this path, or else an empty one."""
        box = self
        for kind in path:
            box = next(box.all(kind), self._replace(end=self.start))
        return box

    def number(self, offset: int = 0, size: int = 8) -> int:
        return int.from_bytes(self.after(offset).read(size), "big")


def _box_header(head: bytes) -> tuple[bytes, int, int]:
    size, header = int.from_bytes(head[:4], "big"), 8
    if size == 1:
        size, header = int.from_bytes(head[8:16], "big"), 16
    return head[4:8], header, size - header


def _element_header(head: bytes) -> tuple[bytes, int, int]:
    # The leading zeros of the name and of the length give their widths.
    named = 9 - head[0].bit_length()
    width = 9 - int.from_bytes(head[named : named + 1], "big").bit_length()
    length = int.from_bytes(head[named : named + width], "big") & ((1 << 7 * width) - 1)
    return head[:named], named + width, length if named <= 4 and width <= 8 else -1
