"""Validation of what callers pass to an index. The kernels behind it check nothing."""

import numpy as np
from numpy.typing import ArrayLike

from blockmatch.ann.arrays import chunks
from blockmatch.checks import check_whole
from blockmatch.errors import InputError, LimitError, SettingsError

MAX_VECTORS = 2**31 - 1
MAX_DIMENSIONS = 2**16
MAX_MAGNITUDE = 1e14  # squared distances, also projected ones, then fit a float32


def check_k(k: int, count: int) -> None:
    check_whole("k", 0 if k is None else k, 1)
    if k > count:
        raise SettingsError(f"k = {k:,} is more than the {count:,} vectors there are")


def checked_vectors(array: ArrayLike, role: str, dimensions: int | None = None) -> np.ndarray:
    """`array` as finite rows of numbers, uncopied. Given `dimensions`, one bare row or none will do."""
    try:
        vectors = np.asarray(array)
    except ValueError as error:
        raise InputError(f"the {role} must all have the same length") from error
    if vectors.dtype.kind not in "buif":
        raise InputError(f"the {role} must be real numbers, not {vectors.dtype}")
    if dimensions is not None and vectors.ndim == 1:
        vectors = vectors[None]
    if vectors.ndim != 2 or (dimensions is None and vectors.size == 0):
        raise InputError(
            f"the {role} must be a 2-D array with a vector in each row, not shape {vectors.shape}"
        )
    if dimensions not in (None, vectors.shape[1]):
        raise InputError(
            f"the {role} have {vectors.shape[1]} dimensions, but the indexed vectors have {dimensions}"
        )
    if len(vectors) > MAX_VECTORS or vectors.shape[1] > MAX_DIMENSIONS:
        raise LimitError(
            f"the {role} have shape {vectors.shape}; the limit is {MAX_VECTORS:,} by {MAX_DIMENSIONS:,}"
        )
    if vectors.dtype.kind == "f" or vectors.itemsize == 8:
        for rows in chunks(*vectors.shape):
            _check_values(vectors[rows], role, rows.start)
    return vectors


def _check_values(chunk: np.ndarray, role: str, first: int) -> None:
    if float(chunk.min()) >= -MAX_MAGNITUDE and float(chunk.max()) <= MAX_MAGNITUDE:
        return
    finite = np.isfinite(chunk).all(axis=1)
    if not finite.all():
        raise InputError(f"the {role} hold NaN or infinity, first in row {first + finite.argmin()}")
    raise LimitError(f"the {role} hold values beyond ±{MAX_MAGNITUDE:g}; scale them down")


def checked_ranges(allowed: ArrayLike | None, queries: int, count: int) -> np.ndarray:
    """Each query's allowed ids, as (queries, ranges, 2) of [start, stop). None allows all `count`."""
    if allowed is None:
        return np.tile(np.array([0, count], np.int64), (queries, 1, 1))
    ranges = np.asarray(allowed)
    if ranges.dtype.kind not in "iu" or ranges.ndim != 3 or ranges.shape[::2] != (queries, 2):
        raise InputError(f"allowed must be integers of shape ({queries}, ranges, 2), not {ranges.shape}")
    ranges = np.array(ranges, np.int64, order="C")
    edges = ranges.reshape(queries, 2 * ranges.shape[1])
    if (np.diff(edges, prepend=0, append=count) < 0).any():
        raise InputError(f"each query's allowed ranges must rise from 0 to {count} without overlapping")
    return ranges
