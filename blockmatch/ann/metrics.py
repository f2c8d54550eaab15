"""Distances under a named metric, between vectors held as rows or as windows of a picture."""

import numpy as np

from blockmatch.ann.arrays import flat_view
from blockmatch.errors import InputError
from blockmatch.kernels.block.robust import scratch_size
from blockmatch.kernels.vectors.metric_tree import Windows, window_distances
from blockmatch.methods import METRICS


def rows_as_windows(vectors: np.ndarray) -> Windows:
    samples, pitch = flat_view(vectors)
    return Windows(samples, np.arange(len(vectors)) * pitch, pitch, 1, vectors.shape[1])


def some_of(windows: Windows, ids: np.ndarray) -> Windows:
    return windows._replace(starts=windows.starts[ids])


def check_windows(windows: Windows, like: Windows | None = None) -> None:
    """Refuse windows that reach outside their samples, or differ in shape from those of `like`."""
    samples, starts, stride, height, width = windows
    if samples.ndim != 1 or starts.ndim != 1 or not len(starts) or min(height, width, stride + 1) < 1:
        raise InputError("windows need flat samples, at least one start and a positive size")
    if starts.min() < 0 or starts.max() + (height - 1) * stride + width > len(samples):
        raise InputError("some windows reach outside their samples")
    if like is not None and (height, width) != (like.height, like.width):
        raise InputError(f"windows of {width}x{height} cannot be compared with {like.width}x{like.height}")


def scratch_for(windows: Windows) -> np.ndarray:
    return np.empty(scratch_size(windows.height, windows.width))


def distances_between(metric: str, a: Windows, b: Windows) -> np.ndarray:
    """Every distance from a window of `a` to one of `b`. Those of `l2` are squared."""
    distances = np.empty((len(a.starts), len(b.starts)))
    window_distances(METRICS.index(metric), a, b, scratch_for(a), distances)
    return distances
