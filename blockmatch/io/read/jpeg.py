"""What a JPEG file's markers say, without decoding it."""

from collections.abc import Iterator

_START_OF_SCAN = 0xDA
_START_OF_FRAME = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def _segments(data: bytes) -> Iterator[tuple[int, int]]:
    """Yield the marker and position of each header segment. An embedded thumbnail's are stepped over."""
    position = 2
    while data.startswith(b"\xff\xd8") and data.startswith(b"\xff", position) and position + 1 < len(data):
        marker = data[position + 1]
        yield marker, position
        if marker == _START_OF_SCAN:
            return
        position += 2 + int.from_bytes(data[position + 2 : position + 4], "big")


def jpeg_shape(data: bytes) -> tuple[int, int] | None:
    """Return the height and width, or None if this is no JPEG."""
    for marker, at in _segments(data):
        if marker in _START_OF_FRAME:
            return int.from_bytes(data[at + 5 : at + 7], "big"), int.from_bytes(data[at + 7 : at + 9], "big")
    return None


def is_unfinished_jpeg(data: bytes) -> bool:
    """Whether the end marker is missing, in which case FFmpeg makes up the rest in silence."""
    return any(marker == _START_OF_SCAN and data.find(b"\xff\xd9", at) < 0 for marker, at in _segments(data))
