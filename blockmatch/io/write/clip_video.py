"""Writing a clip's frames as video, with their tags, times and sound."""

import contextlib
import dataclasses
import struct
import sys
from collections.abc import Sequence

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from blockmatch.errors import OutputError
from blockmatch.io.frame import LIMITED_RANGE, ArrayPicture, Colour, Frame
from blockmatch.io.read.reader import Recording
from blockmatch.io.write.clip_writer import ClipWriter, Saving
from blockmatch.io.write.encoder import (
    LOSSLESS,
    MP4,
    Encoder,
    Encoding,
    Stamp,
    can_hold_sound,
    planar_frame,
    rgb_frame,
)
from blockmatch.io.write.output_sets import Target
from blockmatch.io.write.picture_writers import watchable_frame, with_even_sides
from blockmatch.io.write.safe_write import as_output_error
from blockmatch.io.write.sound import Sound
from blockmatch.util.luma import as_luma

LOSSY = (".mp4", ".mov")
_DEFAULT_QUALITY = 70


class VideoWriter(ClipWriter):
    """With no target, Y4M goes to standard output."""

    def __init__(self, target: Target | None, suffix: str, saving: Saving) -> None:
        super().__init__(saving, [target.path] if target else [])
        first, self._suffix = saving.first, suffix
        self.keeps_times = self.keeps_hdr = suffix != ".y4m"
        if first.extras and not saving.is_colour:
            raise saving.refusal(suffix, "write .tif, .npy or a folder")
        if first.form and first.form.mapping and not saving.has_given_depth:
            raise saving.refusal(suffix, "write .tif or .npy, or give --bit-depth to turn them into levels")
        if first.bit_depth > 12 and suffix in LOSSY:
            raise saving.refusal(
                suffix, "write .mkv, .tif or .npy, or give --bit-depth if they use 12 bits or fewer"
            )
        if target is None and sys.stdout.isatty():
            raise OutputError("standard output is a terminal; pipe the video into a program, or name a file")
        self._encoding = LOSSLESS.get(suffix) or _lossy_encoding(suffix, saving)
        if self._encoding.codec not in av.codecs_available:
            raise OutputError(f"this build of PyAV has no {self._encoding.codec} encoder; write .mkv instead")
        self._output, self._reformatter = target and target.file(), VideoReformatter()
        self._picture(first)  # refuses the depths and sizes that the file cannot have
        self.notes.clear()

    def _open(self, opened: contextlib.ExitStack) -> None:
        saving, sound = self._saving, None
        if not self._output:
            opened.enter_context(as_output_error("standard output"))
        path = opened.enter_context(self._output).path if self._output else sys.stdout.buffer
        if saving.recording and (found := opened.enter_context(Sound(saving.recording, self.notes))).tracks:
            if saving.is_slowed:
                self._note("the sound is dropped, since the speed has changed")
            elif not can_hold_sound(self._encoding, saving.rate):
                self._note("the sound is dropped, since this output cannot hold it; .mp4 can")
            else:
                sound = found
        has_display = saving.recording and saving.recording.mastering_display
        if has_display and self.keeps_hdr and self._encoding.codec != "libx265":
            self._note("HDR's mastering display is not recorded; only .mp4 and .mov keep it")
        if saving.first.field_order and self._suffix in LOSSY:
            self._note("the frames are not marked as interlaced; .mkv and .y4m keep that")
        self._encoder = opened.enter_context(Encoder(path, self._encoding, saving.rate, sound))

    def _write(self, frame: Frame) -> None:
        picture, colour = self._picture(frame)
        if (picture.height, picture.width) != frame.luma.shape:
            self._note(
                f"the frames are padded to {picture.width}x{picture.height}, since players need even sides"
            )
        self._encoder.write(picture, Stamp.of(frame)._replace(colour=colour))

    def _picture(self, frame: Frame) -> tuple[av.VideoFrame, Colour]:
        depth, colour, rgb = frame.bit_depth, frame.colour, _rgb_planes(frame)
        if rgb and len(frame.extras) in (1, 3):
            self._note("the alpha channel is dropped; .tif, .npy and folders keep it")
        if self._suffix in LOSSY:
            return self._lossy_picture(rgb or frame.planes(), bool(rgb), depth, colour)
        if rgb and self._suffix == ".mkv":
            colour = dataclasses.replace(colour, matrix=0)
            return rgb_frame(rgb, depth, colour), colour
        if rgb:
            self._note("RGB is rounded to YUV 4:4:4; .mkv keeps it exactly")
            picture = ArrayPicture(np.stack(rgb).transpose(1, 2, 0), depth)
            return planar_frame(
                (as_luma(picture.samples, depth)[0], *picture.chroma()), depth, colour
            ), colour
        return planar_frame(frame.planes(), depth, colour), colour

    def _lossy_picture(
        self, planes: Sequence[np.ndarray], is_rgb: bool, depth: int, colour: Colour
    ) -> tuple[av.VideoFrame, Colour]:
        """Luma and chroma stay as they are. Grey and RGB become 4:2:0, which every player takes."""
        if depth % 2:
            planes, depth = [plane << 1 for plane in planes], depth + 1
        if is_rgb:
            colour = dataclasses.replace(colour, range=LIMITED_RANGE)
            rgb = rgb_frame(list(map(with_even_sides, planes)), depth, Colour(matrix=0))
            return watchable_frame(
                self._reformatter, rgb, colour, "yuv420p" + f"{depth}le" * (depth > 8)
            ), colour
        luma, *chroma = planes
        if not chroma or chroma[0].shape != luma.shape:
            rows, luma = len(luma), with_even_sides(luma)
            neutral = np.full_like(luma[::2, ::2], 1 << (depth - 1))
            chroma = [np.pad(each, ((0, rows % 2 * (len(each) == rows)), (0, 0)), "edge") for each in chroma]
            chroma = chroma or [neutral, neutral]
        return planar_frame((luma, *chroma), depth, colour), colour


def _rgb_planes(frame: Frame) -> list[np.ndarray]:
    """Empty unless the frame is stored as red, green and blue."""
    if isinstance(frame.picture, ArrayPicture) and frame.is_rgb:
        return list(np.moveaxis(frame.picture.samples, 2, 0))
    planes = [extra.luma for extra in frame.extras]
    if frame.form and planes:
        planes.insert(frame.form.channel, frame.luma)
    return planes[:3]


def _lossy_encoding(suffix: str, saving: Saving) -> Encoding:
    """H.264 at 8 bits. Above that HEVC, as few players take such H.264."""
    crf = 1 + (100 - (saving.quality or _DEFAULT_QUALITY)) / 2
    encoding = MP4._replace(container=suffix[1:], options={**MP4.options, "crf": f"{crf:g}"})
    if saving.first.bit_depth == 8:
        return encoding
    # Threads are fixed, because the encoded bytes depend on them. Few frames are held: at 1080p each takes
    # over 10 MB.
    parameters = ["log-level=none:info=0:bframes=0:pools=4:frame-threads=1:rc-lookahead=3"]
    parameters += _hdr_parameters(saving.recording)
    options = {"preset": "superfast", "crf": f"{crf:g}", "x265-params": ":".join(parameters)}
    return encoding._replace(codec="libx265", options=options)


def _hdr_parameters(recording: Recording | None) -> list[str]:
    parameters = []
    if recording and len(recording.mastering_display) >= 88:
        *terms, has_primaries, has_luminance = struct.unpack_from("22i", recording.mastering_display)
        if has_primaries and has_luminance and all(terms[1::2]):
            *places, dimmest, brightest = (
                over / under for over, under in zip(terms[::2], terms[1::2], strict=True)
            )
            display = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})".format(
                *(round(each * 50000) for each in places)
            )
            parameters.append(
                f"master-display={display}L({round(brightest * 10000)},{round(dimmest * 10000)})"
            )
    if recording and len(recording.light_level) >= 8:
        parameters.append("max-cll={},{}".format(*struct.unpack_from("2I", recording.light_level)))
    return parameters
