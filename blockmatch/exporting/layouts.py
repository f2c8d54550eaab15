"""Motion as plain CSV, FFmpeg's CSV, mv-extractor's arrays, `.flo` and KITTI's PNG."""

import io
import struct
from collections.abc import Sequence

import numpy as np

from blockmatch.search.field import MotionField

FFMPEG_HEADER = b"framenum,source,blockw,blockh,srcx,srcy,dstx,dsty,flags,motion_x,motion_y,motion_scale\n"
PLAIN_HEADER = b"frame,reference,x,y,dx,dy,confidence,outlier\n"
NO_VECTORS = np.empty((0, 10), np.int32)

_CONTINUOUS_SCALE = 1024  # steps per pixel
_FLO_MAGIC, _FLO_UNKNOWN = 202021.25, 1e10
_KITTI_STEPS, _KITTI_ZERO = 64, 32768


def vector_table(field: MotionField, reference_offsets: Sequence[int]) -> np.ndarray:
    """int32 (N, 10): source, w, h, src_x, src_y, dst_x, dst_y, motion_x, motion_y, motion_scale.

    Blocks come row by row of their corners, with a line for every match used. Masked blocks have none.
    """
    mix, scale = field.mix, _CONTINUOUS_SCALE if field.settings.deform else field.settings.subpel
    vectors = np.stack([field.vectors, *(mix.vectors if mix else ())], axis=2)
    references = np.stack([field.references, *(mix.references if mix else ())], axis=2)
    table = np.empty((*references.shape, 10), np.int32)
    table[..., 0] = np.asarray(reference_offsets)[references]
    sizes = field.block_sizes()[:, :, None, None]
    table[..., 1:3] = sizes
    table[..., 5:7] = field.grid.places()[:, :, None] + sizes // 2
    table[..., 7:9] = np.rint(vectors * scale)
    table[..., 9] = scale
    table[..., 3:5] = table[..., 5:7] + np.trunc(table[..., 7:9] / scale)  # as C divides
    is_used = np.ones(references.shape, bool)
    if mix:
        is_used[..., 1:] = np.moveaxis(mix.weights[1:], 0, -1) != 0
    if field.masked is not None:
        is_used[field.masked] = False
    return table[is_used & (sizes[..., 0] > 0)]


def plain_lines(field: MotionField, index: int, reference_frames: Sequence[int]) -> bytes:
    """A line for each block: how far it moves from the earlier of its two frames to the later."""
    references = np.asarray(reference_frames)[field.references]
    moves = field.known_vectors() * np.sign(references - index)[..., None]
    outliers = np.zeros(field.grid.shape) if field.outliers is None else field.outliers
    table = np.dstack([references, field.centres(), moves.round(4) + 0, field.confidence, outliers])
    line = b"%d," % index + b"%d,%.1f,%.1f,%.4f,%.4f,%.3f,%d\n"
    return (line * references.size % tuple(table.ravel().tolist())).replace(b"nan", b"")


def ffmpeg_lines(table: np.ndarray, index: int) -> bytes:
    line = b"%d," % (index + 1) + b"%d," * 7 + b"0x0,%d,%d,%d\n"
    return line * len(table) % tuple(table.ravel().tolist())


def npy_bytes(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def flo_bytes(flow: np.ndarray) -> bytes:
    stored = np.ascontiguousarray(np.fmin(flow, _FLO_UNKNOWN), "<f4")  # which replaces NaN
    return struct.pack("<fii", _FLO_MAGIC, flow.shape[1], flow.shape[0]) + stored.data


def kitti_samples(flow: np.ndarray) -> np.ndarray:
    """uint16 (H, W, 3): u, v and valid. NaN is marked invalid, as is flow of 512 pixels or more."""
    u, v = (np.rint(flow[..., axis] * _KITTI_STEPS) + _KITTI_ZERO for axis in (0, 1))
    valid = (np.minimum(u, v) >= 0) & (np.maximum(u, v) < 2 * _KITTI_ZERO)
    return np.stack(
        [*(np.where(valid, each, _KITTI_ZERO).astype(np.uint16) for each in (u, v)), valid], axis=-1
    )
