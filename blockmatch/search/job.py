"""What a search method is handed: one frame, one reference, and the means to share out and count its work."""

import operator
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from blockmatch.costs import COSTS
from blockmatch.kernels.block.window import NO_COST, Pair
from blockmatch.kernels.core.variant import NARROW_BITS, Variant, variant_for
from blockmatch.kernels.search.full import scan_plainly
from blockmatch.search.grid import Grid
from blockmatch.search.prepared import PreparedFrame
from blockmatch.settings import Settings
from blockmatch.util.memory import usable_cores

Part = TypeVar("Part")

_PIXELS_PER_PART = 10**9  # compared by a plain scan in some tens of milliseconds
_ROBUST_COST_EFFORT = 100


@dataclass
class Work:
    """What the search of one frame took."""

    comparisons: int = 0  # full block costs computed
    build_seconds: float = 0.0  # CPU time of the calling thread spent on indexes
    index_bytes: int = 0
    out_of_budget: int = 0  # blocks on which SRS spent its budget before its stopping rule held
    radius: int = 0  # of the widest window searched

    def __add__(self, other: "Work") -> "Work":
        total = Work(*map(operator.add, vars(self).values(), vars(other).values()))
        total.radius = max(self.radius, other.radius)
        return total


class Context(NamedTuple):
    """What a search needs besides frames and settings. None of it but the model affects the result."""

    threads: int | None = 1  # None for as many as the settings allow
    model: Any = None
    cancelled: threading.Event | None = None


class Start(NamedTuple):
    """The predictive matches that choosing the radius left. They count only for a method that uses them."""

    matches: np.ndarray
    comparisons: int


def unbounded(grid: Grid) -> np.ndarray:
    bounds = np.empty(grid.shape, np.int64)
    bounds.fill(NO_COST)  # np.full takes three times as long
    return bounds


class Job:
    """A method's `search(job)` returns int64 matches (rows, cols, 3) of dx, dy and cost, in whole pixels.

    `bounds` holds the highest cost that could still matter to each block; a method may use it to
    prune. A block whose bound is negative needs only the zero vector and its cost.
    """

    def __init__(
        self, current: PreparedFrame, reference: PreparedFrame, settings: Settings, grid: Grid,
        context: Context, work: Work, bounds: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        self.current, self.reference, self.settings, self.grid = current, reference, settings, grid
        self.context, self.work, self.cost = context, work, COSTS[settings.cost]
        self.bounds = unbounded(grid) if bounds is None else bounds
        self.radius = settings.reach(*grid.frame_shape)
        self.start: Start | None = None
        self.masked: np.ndarray | None = None  # the blocks whose bound is negative because of a mask
        (low, high), (other_low, other_high) = current.extremes(), reference.extremes()
        self.low, self.high = min(low, other_low), max(high, other_high)
        self._pairs: dict[int, Pair] = {}

    def but(self, **changes: Any) -> "Job":
        """A copy with other attributes, and with no start unless one is given."""
        job = object.__new__(Job)
        job.__dict__ = self.__dict__ | {"start": None} | changes
        return job

    def with_bounds(self, bounds: np.ndarray) -> "Job":
        return self.but(bounds=bounds)

    def with_frames(self, current: PreparedFrame, reference: PreparedFrame) -> "Job":
        job = Job(current, reference, self.settings, self.grid, self.context, self.work, self.bounds)
        job.radius = self.radius
        return job

    def without_pedestal(self) -> "Job":
        """The same whole-pixel costs, from samples that start near 0 and so survive narrowing to bytes."""
        if self.high < 256:
            return self
        pedestal = self.low - self.low % (1 << max(0, (self.high - self.low).bit_length() - 2))
        if max(8, (self.high - pedestal).bit_length()) >= self.high.bit_length():
            return self

        def lowered(frame: PreparedFrame) -> PreparedFrame:
            return frame.derived(("lowered", pedestal), lambda: frame.with_luma(frame.luma - pedestal))

        return self.with_frames(lowered(self.current), lowered(self.reference))

    def with_radius(self, radius: int) -> "Job":
        return self.but(radius=radius, _pairs={})

    @property
    def candidates(self) -> int:
        return self.grid.candidates(self.radius)

    @property
    def extra_bits(self) -> int:
        """How many bits beyond 8 the two frames' samples use."""
        return max(0, self.high.bit_length() - 8)

    def variant(self, subpel: int = 1) -> Variant:
        bits = self.current.bit_depth
        if bits == 16 and self.high.bit_length() <= NARROW_BITS:
            bits = NARROW_BITS
        return variant_for(self.settings.block, self.settings.cost, bits, subpel)

    def pair(self, subpel: int = 1) -> Pair:
        if (pair := self._pairs.get(subpel)) is None:
            reference = self.reference
            width, height = reference.width, reference.height
            pair = self._pairs[subpel] = Pair(
                self.current.samples, reference.planes(subpel), width, height, reference.stride,
                reference.origin, reference.phase_length, self.grid.spacing, self.radius,
            )  # fmt: skip
        return pair

    def zero_matches(self) -> np.ndarray:
        return np.zeros((*self.bounds.shape, 3), np.int64)

    def still_matches(self) -> np.ndarray:
        """The zero vector and its cost, for every block."""
        matches, nothing = self.zero_matches(), np.zeros(self.bounds.shape, bool)
        scan_plainly(self.variant(), self.pair(), nothing, matches, 0, nothing.size)
        return matches

    def share_out(self, run: Callable[[Part], Any], parts: Sequence[Part]) -> list[Any]:
        """Run independent parts on the context's threads. Between parts, an interruption takes effect."""

        def run_unless_cancelled(part: Part) -> Any:
            if self.context.cancelled is not None and self.context.cancelled.is_set():
                raise CancelledError
            return run(part)

        threads = min(self.context.threads or self.settings.threads or usable_cores(), len(parts))
        if threads <= 1:
            return [run_unless_cancelled(part) for part in parts]
        with ThreadPoolExecutor(threads) as pool:  # one per call, so none outlives a fork
            return list(pool.map(run_unless_cancelled, parts))

    def scan_in_parts(self, scan: Callable[[int, int], int], candidates: int | None = None) -> None:
        """Run `scan(first_block, end_block)`, which returns its comparisons, over all blocks.

        `candidates` is about the most that a block compares, if that is not its whole window.
        """
        settings, blocks = self.settings, self.bounds.size
        effort = (candidates or self.candidates) * max(256, settings.block**2)
        effort *= _ROBUST_COST_EFFORT if self.cost.is_robust else 1
        part = max(1, _PIXELS_PER_PART // effort)
        counts = self.share_out(lambda first: scan(first, min(first + part, blocks)), range(0, blocks, part))
        self.work.comparisons += sum(counts)
