"""Reading OpenEXR, PFM and Radiance pictures as the floats that they hold."""

import re
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from blockmatch.errors import InputError
from blockmatch.io.frame import StoredFrame
from blockmatch.io.read.ffmpeg.container import DECODER_LIMIT, HEADERS_ONLY, choose_stream, open_container
from blockmatch.io.read.ffmpeg.pixels import plane_view
from blockmatch.io.read.reader import Reader, cause_of


class FloatImageReader(Reader):
    frame_count = 1

    def __init__(self, path: Path) -> None:
        self._path = path

    def frames(self, start: int, stop: int) -> Iterator[StoredFrame]:
        if start > 0:
            return
        with open_container(self._path, HEADERS_ONLY) as container:
            stream = choose_stream(container, None)
            stream.codec_context.options = dict(DECODER_LIMIT)
            try:
                decoded = next(container.decode(stream))
            except (av.FFmpegError, StopIteration) as error:
                raise InputError(f"the picture cannot be decoded ({cause_of(error)})") from error
            samples = _samples_of(decoded)
        yield StoredFrame(0, *self.times(0), samples)


def _samples_of(decoded: av.VideoFrame) -> np.ndarray:
    name = decoded.format.name
    if not (parts := re.fullmatch(r"(gray|ya|gbra?p)(f?)(16|32)([lb])e", name)):
        raise InputError(f"its pixel format, {name}, is not supported")
    model, is_float, bits, order = parts.groups()
    dtype = np.dtype(f"{'<' if order == 'l' else '>'}{is_float or 'u'}{int(bits) // 8}")
    if model == "ya":
        return plane_view(decoded.planes[0], np.dtype([("grey", dtype), ("alpha", dtype)]))["grey"].copy()
    if model == "gray":
        return plane_view(decoded.planes[0], dtype).copy()
    return np.stack([plane_view(decoded.planes[number], dtype) for number in (2, 0, 1)]).transpose(1, 2, 0)
