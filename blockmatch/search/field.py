"""The result of a search."""

import weakref
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from blockmatch.errors import InputError
from blockmatch.pictures.screen_motion import ScreenMotion
from blockmatch.search.confidence import TRUSTED
from blockmatch.search.grid import Grid
from blockmatch.search.job import Work
from blockmatch.settings import Settings


@dataclass(frozen=True, eq=False)
class Mix:
    """The further matches of a prediction that mixes k of them, and the weights of all k."""

    vectors: np.ndarray  # (k - 1, rows, cols, 2) float32
    references: np.ndarray  # (k - 1, rows, cols) int32
    weights: np.ndarray  # (k, rows, cols) float32; the first is for the field's own vector


@dataclass(eq=False, repr=False)
class MotionField:
    """One vector per block: `current[y, x] ≈ reference[y + dy, x + dx]`."""

    vectors: np.ndarray  # (rows, cols, 2) float32: dx and dy in pixels
    costs: np.ndarray  # (rows, cols), without any penalty: int64, or float64 for zncc, fractional and dtw
    references: np.ndarray  # (rows, cols) int32: an index into the list of references
    settings: Settings
    grid: Grid
    bit_depth: int
    confidence_source: np.ndarray | Callable[[], np.ndarray]
    mix: Mix | None = None
    work: Work = field(default_factory=Work)
    masked: np.ndarray | None = None  # (rows, cols) bool: not searched, so their zero vectors mean nothing
    outliers: np.ndarray | None = None  # (rows, cols) bool, under `deform`: filled in from their neighbours
    sizes: np.ndarray | None = (
        None  # (rows, cols) int32, under `min_block`: the side of the block over each cell
    )

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.grid.frame_shape

    @property
    def radius(self) -> int | None:
        """The radius that was searched, in pixels. None if the field was loaded."""
        return self.work.radius if self.work.comparisons else None

    @property
    def confidence(self) -> np.ndarray:
        """(rows, cols) float32 from 0 to 1: low on flat, ambiguous or unmatched blocks."""
        if callable(source := self.confidence_source):
            source = self.confidence_source = source()
        return source

    @property
    def comparisons_per_block(self) -> float:
        return self.work.comparisons / self.costs.size

    def centres(self) -> np.ndarray:
        """(rows, cols, 2) float32: x and y of the middle of each matched block, pixel centres being whole."""
        return self.grid.centres()

    def block_sizes(self) -> np.ndarray:
        """(rows, cols) int: a block's side at its top left cell, and 0 at any others that it covers."""
        if self.sizes is None:
            return np.full(self.grid.shape, self.grid.block)
        return np.where((self.grid.places() % self.sizes[..., None]).any(axis=-1), 0, self.sizes)

    def known_vectors(self) -> np.ndarray:
        """`vectors`, with NaN for masked blocks."""
        return self.vectors if self.masked is None else np.where(self.masked[..., None], np.nan, self.vectors)

    def on_screen(self, reference_offsets: Sequence[int] | None = None) -> ScreenMotion:
        """`reference_offsets` count frames from this one to each reference: by default, neighbours."""
        settings, trusted = self.settings, self.confidence >= TRUSTED
        vectors = self.vectors
        if self.masked is not None:
            vectors, trusted = np.where(self.masked[..., None], np.nan, vectors), trusted & ~self.masked
        geometry = self.centres(), self.grid.spacing, self.frame_shape
        if settings.fixed_frame is not None:
            return ScreenMotion(-vectors, trusted, *geometry, "px")
        if reference_offsets is None:
            offsets = (self.references + 1) * (1 if settings.direction == "next" else -1)
        else:
            offsets = np.asarray(reference_offsets)[self.references]
        if settings.long_term:  # a match with a frame from long ago says nothing of present motion
            trusted &= abs(offsets) <= settings.refs
        return ScreenMotion(vectors / offsets[..., None].astype(np.float32), trusted, *geometry, "px/frame")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"confidence_source": self.confidence}

    def _repr_png_(self) -> bytes:
        from blockmatch.pictures.blocks import notebook_png

        return notebook_png(checked_field(self)[0].on_screen())

    def __repr__(self) -> str:
        (rows, cols), (height, width) = self.costs.shape, self.frame_shape
        return f"<MotionField: {rows} rows of {cols} blocks over {width}x{height}, by {self.settings.method}>"


_handed_out: deque[tuple[weakref.ref[MotionField], weakref.ref[Any] | None]] = deque()


def hand_out(motion: MotionField, holder: object = None) -> None:
    """Note a field on its way to a user, so that one that is kept soon holds only its own data.

    Confidence takes longer than a fast search, so it waits, with the references, until it is asked for or
    the field proves to outlive the next two. A `holder` that lives on keeps those frames anyway.
    """
    _handed_out.append((weakref.ref(motion), None if holder is None else weakref.ref(holder)))
    if len(_handed_out) > 2:
        older, its_holder = _handed_out.popleft()
        if (kept := older()) is not None and not (its_holder and its_holder()):
            kept.confidence_source = kept.confidence


def check_sizes(sizes: np.ndarray, settings: Settings) -> None:
    """Refuse (..., rows, cols) sizes unless they are a quadtree of the settings' blocks."""
    (rows, cols), is_right = sizes.shape[-2:], np.zeros(sizes.shape, bool)
    for halvings in range((settings.block // settings.finest).bit_length()):
        span, has_size = 1 << halvings, sizes == settings.finest << halvings
        at_corner = has_size[..., np.arange(rows) & -span, :][..., np.arange(cols) & -span]
        is_right |= has_size if np.array_equal(has_size, at_corner) else False
    if not is_right.all():
        raise InputError(
            f"sizes must be a quadtree of blocks from {settings.block} to {settings.finest} pixels"
        )


def checked_field(motion: MotionField) -> tuple[MotionField, int, int]:
    """Make a field that a user may have edited safe for kernels.

    Returns it in the usual types, with how many references and sub-pixel steps it needs.
    """
    if not isinstance(motion, MotionField):
        raise InputError(f"expected a MotionField, not {type(motion).__name__}")
    grid = motion.grid.shape

    def checked(name: str, array: np.ndarray, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        array = np.asarray(array)
        if array.shape != shape or array.dtype.kind not in "uif" or not np.isfinite(array).all():
            raise InputError(f"the field's {name} must be finite numbers of shape {shape}")
        return np.require(array, dtype, ["C", "A", "W"])

    vectors = [checked("vectors", motion.vectors, (*grid, 2), np.float32)]
    references = [checked("references", motion.references, grid, np.int32)]
    if (mix := motion.mix) is not None:
        further = len(mix.vectors)
        vectors.append(checked("mixed vectors", mix.vectors, (further, *grid, 2), np.float32))
        references.append(checked("mixed references", mix.references, (further, *grid), np.int32))
        mix = Mix(
            vectors[1], references[1], checked("weights", mix.weights, (further + 1, *grid), np.float32)
        )
    if motion.sizes is not None:
        check_sizes(checked("sizes", motion.sizes, grid, np.int32), motion.settings)
    if min(each.min(initial=0) for each in references) < 0:
        raise InputError("the field's references must not be negative")
    subpel = next((n for n in (1, 2) if all((np.rint(each * n) == each * n).all() for each in vectors)), 4)
    count = 1 + max(int(each.max(initial=0)) for each in references)
    return replace(motion, vectors=vectors[0], references=references[0], mix=mix), count, subpel
