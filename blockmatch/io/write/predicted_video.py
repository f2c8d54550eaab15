"""Writing the predicted frames as a video."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from blockmatch.errors import SettingsError
from blockmatch.io.clip import Clip
from blockmatch.io.frame import Frame
from blockmatch.io.write.encoder import LOSSLESS, Encoder, Stamp, planar_frame
from blockmatch.io.write.output_sets import SegmentFiles, target_for
from blockmatch.io.write.picture_writers import PictureWriter, rgb_to_watch
from blockmatch.io.write.run_record import RunIdentity
from blockmatch.io.write.safe_write import PathLike

_FOR_WATCHING = (".mp4", ".mov", ".gif", ".png")


class PredictedVideo(contextlib.ExitStack):
    """A context manager. Construction fails if `path` cannot be written, so do it before the work.

    `.y4m` and `.mkv` keep every sample, and take a file per segment. Other extensions are for watching.
    `run` lets the PNGs of several ranges add up.
    """

    def __init__(
        self, path: PathLike, clip: Clip, *, overwrite: bool = False, run: RunIdentity | None = None
    ) -> None:
        super().__init__()
        target = target_for(path, overwrite, clip.paths)._replace(run=run)
        self._suffix, self._rate = target.path.suffix.lower(), clip.rate
        if self._suffix not in (*LOSSLESS, *_FOR_WATCHING):
            raise SettingsError(
                f"cannot write video to {target.path}; end it in {' or '.join(LOSSLESS)} (lossless), "
                f"or in {', '.join(_FOR_WATCHING)}"
            )
        self._output = SegmentFiles(target) if self._suffix in LOSSLESS else PictureWriter(target, clip.rate)
        self._segment = contextlib.ExitStack()
        self._layout: tuple[int, int, str] | None = None

    def __enter__(self) -> "PredictedVideo":
        self.enter_context(self._output)
        self.enter_context(self._segment)
        return self

    @property
    def paths(self) -> list[Path]:
        return self._output.paths

    def write(self, frame: Frame, planes: Sequence[np.ndarray] | None = None) -> None:
        """Add a prediction that is laid out like `frame.planes()`, or else the frame itself."""
        if isinstance(self._output, PictureWriter):
            self._output.write(rgb_to_watch(frame, planes, self._output.is_h264), Stamp.of(frame))
            return
        picture = planar_frame(planes or frame.planes(), frame.bit_depth, frame.colour)
        if (layout := (picture.width, picture.height, picture.format.name)) != self._layout:
            self._segment.close()
            encoder = Encoder(self._output.add(), LOSSLESS[self._suffix], self._rate)
            self._encoder, self._layout = self._segment.enter_context(encoder), layout
        self._encoder.write(picture, Stamp.of(frame))
