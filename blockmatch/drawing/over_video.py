"""Arrows drawn straight on a video frame's planes. Going to RGB and back would take as long as the search."""

import functools

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from blockmatch.drawing.contrast import is_graded
from blockmatch.drawing.moving import motion_on_screen, with_plain_motion
from blockmatch.io.frame import Colour, Frame
from blockmatch.io.read.ffmpeg.pixels import plane_view
from blockmatch.io.write.encoder import planar_frame
from blockmatch.io.write.picture_writers import as_watched, watchable_frame
from blockmatch.pictures.arrows import PALETTE, Palette, draw_arrows_on
from blockmatch.stream.step import Step

_LEAST_PIXELS = 640 * 360  # below, arrows are so close that at half the size their colour would tint all


def is_plain_video(frame: Frame) -> bool:
    """Whether its planes need only a change of depth, range or subsampling to go into H.264."""
    is_even = not any(side % 2 for side in frame.luma.shape)
    return is_even and frame.luma.size >= _LEAST_PIXELS and not frame.is_rgb and is_graded(frame)


def arrows_over_video(step: Step, scale: float | None) -> av.VideoFrame:
    """For a step whose frame `is_plain_video`."""
    frame, colour = step.matched[0], as_watched(step.matched[0].colour)
    video = watchable_frame(
        VideoReformatter(), planar_frame(frame.planes(), frame.bit_depth, frame.colour), colour
    )
    planes = list(zip(_planes_of(video), _palettes(colour), strict=True))
    draw_arrows_on(planes, with_plain_motion(motion_on_screen(step), step), scale)
    return video


@functools.cache
def _palettes(colour: Colour) -> list[Palette]:
    """The arrows' colours in Y, U and V. A shadow is too thin to show in the last two."""
    rgb = av.VideoFrame.from_ndarray(np.array([PALETTE], np.uint8), format="rgb24")
    converted = watchable_frame(VideoReformatter(), rgb, colour, "yuv444p")
    luma, *chroma = (plane.T.tolist() for plane in _planes_of(converted))
    return [luma, *(each[:-1] for each in chroma)]


def _planes_of(video: av.VideoFrame) -> list[np.ndarray]:
    return [plane_view(plane, np.dtype(np.uint8)) for plane in video.planes]
