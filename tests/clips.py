"""Small pictures and clips for tests."""

from fractions import Fraction

import av
import numpy as np

from blockmatch.io.clip import open_clip

LOSSLESS_H264 = {"codec": "libx264", "options": {"qp": "0", "preset": "ultrafast"}}


def texture(height=72, width=100, seed=0):
    """A smooth random uint8 picture that wraps around at its edges."""
    noise = np.random.default_rng(seed).normal(size=(height, width))
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width))
    smooth = np.fft.ifft2(np.fft.fft2(noise) * np.exp(-40 * frequency**2)).real
    return np.interp(smooth, (smooth.min(), smooth.max()), (16, 235)).round().astype(np.uint8)


def moving_texture(count=5, height=72, width=100, step=(3, -2), seed=0):
    """A (count, height, width) stack whose content moves by `step` (right, down) in each frame."""
    picture = texture(height, width, seed)
    return np.stack([np.roll(picture, (index * step[1], index * step[0]), (0, 1)) for index in range(count)])


def video_frame(picture, pixel_format="yuv420p"):
    """A PyAV frame of a planar format, from luma alone (with neutral chroma) or a tuple of planes.

    An (H, W, 3) picture is converted from RGB, to any format.
    """
    planes = picture if isinstance(picture, tuple) else (picture,)
    if planes[0].ndim == 3:
        return av.VideoFrame.from_ndarray(picture, format="rgb24").reformat(format=pixel_format)
    frame = av.VideoFrame(planes[0].shape[1], planes[0].shape[0], pixel_format)
    bits = frame.format.components[0].bits
    dtype = np.dtype("u1" if bits == 8 else ">u2" if frame.format.is_big_endian else "<u2")
    for number, plane in enumerate(frame.planes):
        rows = np.frombuffer(plane, dtype).reshape(plane.height, -1)
        rows[:] = 0
        rows[:, : plane.width] = planes[number] if number < len(planes) else 1 << (bits - 1)
    return frame


def write_clip(
    path,
    pictures,
    *,
    codec=None,
    options=None,
    pixel_format="yuv420p",
    rate=25,
    times_ms=None,
    rotation=None,
    mirror=False,
    tags=None,
    container_options=None,
    audio_seconds=0,
):
    """Write pictures (see `video_frame`) to `path` and return it. Lossless unless `codec` is given.

    `rotation` is the display rotation in degrees counter-clockwise; `tags` are set on the encoder, as in
    {"color_range": 2}. Any audio comes first in the file.
    """
    if codec is None:
        codec = {".mkv": "ffv1", ".avi": "ffv1", ".y4m": "rawvideo", ".nut": "rawvideo"}.get(path.suffix)
    if codec is None:
        codec, options = LOSSLESS_H264["codec"], LOSSLESS_H264["options"] | (options or {})
    frames = [video_frame(picture, pixel_format) for picture in pictures]
    tick = Fraction(1, 1000) if times_ms else 1 / Fraction(rate)
    with av.open(f"file:{path}", "w", container_options=container_options or {}) as container:
        audio = container.add_stream("aac", rate=8000, layout="mono") if audio_seconds else None
        stream = container.add_stream(codec, rate=rate, options=options or {})
        settings = {"width": frames[0].width, "height": frames[0].height, "pix_fmt": pixel_format}
        for name, value in (settings | {"time_base": tick, "thread_count": 1} | (tags or {})).items():
            setattr(stream.codec_context, name, value)
        if rotation is not None or mirror:
            stream.set_display_rotation(rotation or 0, hflip=mirror)
        if audio:
            write_silence(container, audio, audio_seconds)
        for index, frame in enumerate(frames):
            frame.pts, frame.time_base = times_ms[index] if times_ms else index, tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def write_silence(container, stream, seconds):
    samples = np.zeros((1, int(seconds * stream.codec_context.sample_rate)), np.float32)
    frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout="mono")
    frame.sample_rate, frame.pts = stream.codec_context.sample_rate, 0
    container.mux(stream.encode(frame) + stream.encode(None))


def truncate(path, share=0.6):
    """Keep only the first part of a file."""
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * share)])
    return path


def read_clip(source, **options):
    """Return all of a clip's frames, and its problems."""
    with open_clip(source, **options) as clip:
        return list(clip), clip.problems


def read_lumas(source, **options):
    """Return the stacked luma of a clip that must have no problems."""
    frames, problems = read_clip(source, **options)
    assert problems == []
    return np.stack([frame.luma for frame in frames])
