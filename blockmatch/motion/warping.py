"""Moving a picture by a flow or a camera."""

import numpy as np
from numpy.typing import ArrayLike

from blockmatch.checks import check_number
from blockmatch.errors import InputError
from blockmatch.kernels.core.floats import LANES
from blockmatch.kernels.flow.warp import BORDER, warp_padded
from blockmatch.motion.camera import Camera
from blockmatch.util.buffers import aligned_empty
from blockmatch.util.luma import as_picture, check_bit_depth

_KERNEL_TYPES = (np.uint8, np.uint16, np.float32)
_NO_FLOW = np.empty(0, np.float32)


def warp(
    frame: ArrayLike, motion: ArrayLike | Camera, *, fill: float | None = None, bit_depth: int | None = None
) -> np.ndarray:
    """Move the later of two frames back so that it looks like the earlier. The shape and type stay.

    Args:
        frame: Grey (H, W) or colour (H, W, C), of any real type.
        motion: The (H, W, 2) flow from the earlier frame to this one, or the `Camera` between them.
        fill: The value of pixels that come from outside the frame, or whose motion is NaN. By default
            the edge repeats.
        bit_depth: The bits in use in uint16 samples, which the result then keeps to.

    Example:
        >>> first = np.random.default_rng(0).integers(0, 256, (64, 96), np.uint8)
        >>> second = np.roll(first, 3, axis=1)
        >>> bm.psnr(bm.warp(second, bm.flow(first, second))[:, :80], first[:, :80]) > 40
        True
    """
    samples = np.asarray(frame)
    shape = as_picture(samples[..., :1] if samples.ndim == 3 else samples).shape
    check_bit_depth(bit_depth)
    if fill is not None and not (samples.dtype.kind == "f" and fill != fill):
        check_number("fill", fill, *_limits(samples.dtype, bit_depth))
    if isinstance(motion, Camera):
        moves, (rows, cols) = motion.matrix, motion.frame_shape
    else:
        moves = checked_flow(motion)
        rows, cols = moves.shape[:2]
    if (rows, cols) != shape:
        raise InputError(f"the motion is for {cols}x{rows} frames, not {shape[1]}x{shape[0]}")
    if fill is None and not np.isfinite(moves).all():
        raise InputError("some of the motion is unknown (NaN), so give a fill for those pixels")
    if samples.ndim == 2:
        return warp_plane(samples, moves, bit_depth=bit_depth, fill=fill)
    warped = np.empty(samples.shape, samples.dtype)
    for channel in range(samples.shape[2]):
        warped[..., channel] = warp_plane(samples[..., channel], moves, bit_depth=bit_depth, fill=fill)
    return warped


def checked_flow(flow: ArrayLike) -> np.ndarray:
    array = np.asarray(flow)
    if array.ndim != 3 or array.shape[2] != 2 or array.dtype.kind not in "uif" or not array.size:
        found = f"shape {array.shape}" if array.ndim else type(flow).__name__
        raise InputError(f"a flow must be numbers of shape (H, W, 2), not {found}")
    return array.astype(np.float32, copy=False)


def warp_plane(
    plane: np.ndarray, motion: np.ndarray, frame_shape: tuple[int, ...] | None = None, *,
    bit_depth: int | None = None, fill: float | None = None,
) -> np.ndarray:  # fmt: skip
    """Each pixel of the result comes from the place in the 2-D `plane` that `motion` takes it to.

    `motion` is a (2, 3) matrix or an (H, W, 2) flow, in the pixels of a frame of `frame_shape`. That is the
    luma's shape if the plane is subsampled chroma.
    """
    lowest, highest = _limits(plane.dtype, bit_depth)
    if plane.dtype not in _KERNEL_TYPES:
        # Without its offset, a plane of small differences between large numbers survives float32.
        exact = plane.astype(np.float64)
        offset = np.trunc(np.nan_to_num(np.fmin.reduce(exact, axis=None), neginf=0) / 2**16) * 2**16
        filler = None if fill is None else fill - offset
        exact[:] = warp_plane((exact - offset).astype(np.float32), motion, frame_shape, fill=filler)
        exact += offset
        return (exact if plane.dtype.kind == "f" else np.rint(exact).clip(lowest, highest)).astype(
            plane.dtype
        )
    height, width = plane.shape
    down, across = subsampling(plane.shape, frame_shape or plane.shape)
    if motion.ndim == 3:
        moves, flow = np.zeros((2, 3)), motion
        if (down, across) != (1, 1):
            flow = motion[::down, ::across] / np.array([across, down], np.float32)
        flow = np.require(flow, np.float32, ["C", "A", "W"]).reshape(-1)
    else:
        to_frame = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
        moves, flow = (motion - np.eye(2, 3)) @ to_frame / [[across], [down]], _NO_FLOW
    out, (us, vs) = aligned_empty(plane.size + LANES, plane.dtype), np.zeros((2, width + LANES), np.float32)
    fills = fill is not None
    warp_padded(
        padded(plane), width, height, moves, flow, float(highest), fills, float(fill or 0), us, vs, out
    )
    return out[: plane.size].reshape(plane.shape)


def subsampling(plane_shape: tuple[int, ...], frame_shape: tuple[int, ...]) -> tuple[int, int]:
    """How many of the frame's pixels, down and across, one sample of the plane covers."""
    down, across = (
        next(step for step in (1, 2, 4) if -(-whole // step) == side)
        for side, whole in zip(plane_shape, frame_shape, strict=True)
    )
    return down, across


def padded(plane: np.ndarray) -> np.ndarray:
    """A flat copy as the kernels read it."""
    height, width = plane.shape
    flat = aligned_empty((height + 2 * BORDER) * (width + 2 * BORDER + LANES) + LANES, plane.dtype)
    rows = flat[:-LANES].reshape(height + 2 * BORDER, -1)
    inner = rows[BORDER:-BORDER]
    inner[:, BORDER : BORDER + width] = plane
    inner[:, :BORDER], inner[:, BORDER + width :] = plane[:, :1], plane[:, -1:]
    rows[:BORDER], rows[-BORDER:] = inner[0], inner[-1]
    return flat


def _limits(dtype: np.dtype, bit_depth: int | None) -> tuple[float, float]:
    if dtype.kind in "fb":
        return (0, 1) if dtype.kind == "b" else (-np.inf, np.inf)
    highest = np.iinfo(dtype).max
    return np.iinfo(dtype).min, min(highest, 2**bit_depth - 1) if bit_depth else highest
