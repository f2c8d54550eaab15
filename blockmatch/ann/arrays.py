"""Array steps that several indexes share."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from blockmatch.ann.blas import serial_blas
from blockmatch.errors import LimitError

_CHUNK_VALUES = 2**18  # a float32 chunk of this size stays in cache between passes
_MAX_SQUARE = 4096
_THREAD_LIMIT = threading.RLock()


def chunks(count: int, width: int, values: int = _CHUNK_VALUES) -> Iterator[slice]:
    """Slices that cover `count` rows, each holding about `values` values at `width` to a row."""
    rows = max(1, values // max(1, width))
    return (slice(start, min(count, start + rows)) for start in range(0, count, rows))


def flat_view(vectors: np.ndarray) -> tuple[np.ndarray, int]:
    """The samples as a read-only flat array, and the pitch between rows. Gaps between rows cost no copy."""
    if vectors.dtype.kind == "b" or vectors.dtype.char in "eg":  # types that numba lacks
        vectors = vectors.astype(np.float64 if vectors.dtype.char == "g" else np.float32)
    size, (row_stride, stride) = vectors.itemsize, vectors.strides
    if not (vectors.dtype.isnative and vectors.flags.aligned and stride == size and row_stride >= 0):
        vectors = np.array(vectors, vectors.dtype.newbyteorder("="), order="C")
    pitch = vectors.strides[0] // size
    length = (len(vectors) - 1) * pitch + vectors.shape[1]
    return np.lib.stride_tricks.as_strided(vectors, (length,), (size,), writeable=False), pitch


def centred(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """A float32 copy about `centre`. Products of centred vectors lose far less to rounding."""
    return np.ascontiguousarray(vectors - centre, np.float32)


def mean_of(vectors: np.ndarray) -> np.ndarray:
    return vectors.mean(axis=0, dtype=np.float64).astype(np.float32)


def sample_rows(vectors: np.ndarray, most: int, random: np.random.Generator) -> np.ndarray:
    return (
        vectors
        if len(vectors) <= most
        else vectors[np.sort(random.choice(len(vectors), most, replace=False))]
    )


def squared_norms(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", vectors, vectors)


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Between every row of `a` and every row of `b`, through one matrix product."""
    distances = a @ (-2 * b.T)
    distances += squared_norms(a)[:, None]
    distances += squared_norms(b)
    return np.maximum(distances, 0, out=distances)


def principal_axes(vectors: np.ndarray) -> np.ndarray:
    """The principal axes of centred vectors, as columns, widest first."""
    check_square(vectors.shape[1])
    wide = vectors.astype(np.float64)
    return np.linalg.eigh(wide.T @ wide).eigenvectors[:, ::-1]


def check_square(dimensions: int) -> None:
    if dimensions > _MAX_SQUARE:
        raise LimitError(f"this index rotates the vectors, and takes at most {_MAX_SQUARE:,} dimensions")


def random_rotation(size: int, random: np.random.Generator) -> np.ndarray:
    q, r = np.linalg.qr(random.standard_normal((size, size)))
    return q * np.sign(np.diag(r))


def best_rotation(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The orthogonal matrix R that brings `source @ R` nearest to `target`."""
    u, _, vt = np.linalg.svd((source.T @ target).astype(np.float64))
    return (u @ vt).astype(source.dtype)


def bytes_held(item: object) -> int:
    """The size of the arrays in `item`, through tuples and dataclasses."""
    if dataclasses.is_dataclass(item):
        item = tuple(vars(item).values())
    if isinstance(item, tuple):
        return sum(map(bytes_held, item))
    return item.nbytes if isinstance(item, np.ndarray) else 0


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Run BLAS and OpenMP serially: training amplifies any rounding that varies with the thread count."""
    # On Windows OpenMP's limit is process-wide, so overlapping callers would restore each other's values.
    with serial_blas(), _THREAD_LIMIT, threadpool_limits(1, user_api="openmp"):
        yield
