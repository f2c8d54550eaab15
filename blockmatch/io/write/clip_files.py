"""Choosing how to write a clip's frames, and the ways that keep them as arrays."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

import imagecodecs
import numpy as np

from blockmatch.checks import check_whole
from blockmatch.errors import SettingsError
from blockmatch.io.frame import Frame
from blockmatch.io.write.clip_video import LOSSY, VideoWriter
from blockmatch.io.write.clip_writer import ClipWriter, Saving
from blockmatch.io.write.encoder import LOSSLESS
from blockmatch.io.write.frame_arrays import array_of, pixels_of
from blockmatch.io.write.output_sets import FrameFiles, Target, target_for
from blockmatch.io.write.safe_write import PathLike
from blockmatch.io.write.stack_files import NpyFile, TiffStack, tiff_bytes

_TIFF = (".tif", ".tiff")


def writer_for(path: PathLike, saving: Saving, overwrite: bool, inputs: Sequence[Path]) -> ClipWriter:
    check_whole("quality", saving.quality, 1, 100)
    is_pipe = isinstance(path, str | os.PathLike) and os.fspath(path) == "-"
    target = None if is_pipe else target_for(path, overwrite, inputs)
    suffix = ".y4m" if target is None else "" if target.is_folder else target.path.suffix.lower()
    if suffix not in ("", ".png", ".npy", *_TIFF, *LOSSY, *LOSSLESS):
        raise SettingsError(
            f"{path} must end in .mp4, .mov, .mkv, .y4m, .tif, .npy or .png, or name a folder"
        )
    if saving.quality is not None and suffix not in LOSSY:
        raise SettingsError("quality applies only to .mp4 and .mov; the other outputs are lossless")
    if target is None or suffix in (*LOSSY, *LOSSLESS):
        return VideoWriter(target, suffix, saving)
    return (
        _FolderWriter(target, suffix, saving)
        if suffix in ("", ".png")
        else _StackWriter(target, suffix, saving)
    )


class _StackWriter(ClipWriter):
    def __init__(self, target: Target, suffix: str, saving: Saving) -> None:
        super().__init__(saving, [target.path])
        self._output, self._is_tiff = target.file(), suffix in _TIFF

    def _open(self, opened: contextlib.ExitStack) -> None:
        path, saving, first = opened.enter_context(self._output).path, self._saving, self._saving.first
        if not self._is_tiff:
            self._npy = opened.enter_context(contextlib.closing(NpyFile(path)))
            return
        is_as_stored = first.is_rgb or len(first.planes()) == 1
        is_mapped = first.form and first.form.mapping
        depth = first.bit_depth if is_as_stored and not is_mapped and 8 < first.bit_depth < 16 else None
        is_ome = self.paths[0].stem.lower().endswith(".ome")
        stack = TiffStack(
            path,
            pixels_of(first),
            saving.is_colour,
            saving.frame_count,
            float(1 / saving.rate),
            depth,
            saving.pixel_size,
            is_ome,
        )
        self._tiff, self.keeps_times = opened.enter_context(contextlib.closing(stack)), stack.is_ome

    def _write(self, frame: Frame) -> None:
        if self._is_tiff:
            self._tiff.write(pixels_of(frame), frame.time)
        else:
            self._npy.write(array_of(frame))


class _FolderWriter(ClipWriter):
    """A PNG for each frame, or a TIFF file where PNG cannot hold the samples."""

    def __init__(self, target: Target, suffix: str, saving: Saving) -> None:
        pixels = pixels_of(saving.first)
        self._is_png = pixels.dtype in (np.uint8, np.uint16) and (saving.is_colour or pixels.shape[2] == 1)
        if suffix and not self._is_png:
            raise saving.refusal(".png", "write .tif, .npy or a folder")
        self._files = FrameFiles(target, ".png" if self._is_png else ".tif")
        super().__init__(saving, self._files.paths)

    def _open(self, opened: contextlib.ExitStack) -> None:
        opened.enter_context(self._files)

    def _write(self, frame: Frame) -> None:
        pixels, is_colour = pixels_of(frame), self._saving.is_colour
        data = (
            imagecodecs.png_encode(np.ascontiguousarray(pixels), level=1)
            if self._is_png
            else tiff_bytes(pixels, is_colour)
        )
        self._files.write(frame.index, bytes(data))
