"""The index that SRS and exact search share: a frame's projected positions and their boxes."""

import functools
import math
import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from blockmatch.kernels.block.window import COST
from blockmatch.kernels.core.clock import work_clock
from blockmatch.kernels.core.variant import Variant, variant_for
from blockmatch.kernels.pruned.boxes import PAIR_LENGTH, box_groups, parents
from blockmatch.kernels.pruned.lattice import phases_of, scan_lattice
from blockmatch.kernels.pruned.projection import CELLS, TILE, Projection
from blockmatch.kernels.pruned.regroup import CHUNK, list_records, regroup
from blockmatch.kernels.pruned.scan import Rule, mark_groups, scan_pruned
from blockmatch.search.job import Job
from blockmatch.settings import USUAL_RADIUS, Settings
from blockmatch.util.buffers import aligned_empty

IN_PLACE = np.empty(0, np.uint32)  # the `places` of a projection that is not regrouped

_GROUPS_PER_PART = 64
# PSNR hangs on the costly blocks, so they get the effort: costly for their frame, or by any standard.
_MEANS_PER_PHASE, _UNITS_PER_PHASE = 3.0, 300
_MOST_USUAL_PHASES = 2  # for a block of the mean cost; in pure noise every block is costly
_phases = functools.cache(phases_of)
# Regrouping pays where windows are this large, and each position falls in this many of them.
_WIDE_WINDOW, _MANY_WINDOWS = 200_000, 600


class Projector(NamedTuple):
    """One way to project a job's reference. `key` tells it from the others."""

    key: Hashable
    create: Callable[[], Projection]
    fill: Callable[[Projection, np.ndarray], None] | None = None  # for listed (row, col) groups, if lazy


def tile_grid(job: Job, stride: int = 1) -> tuple[int, int, int]:
    """Rows and columns of tiles over the positions that overlap the frame, and the projection's `lead`."""
    lead = (job.grid.block - 1) // stride if stride > 1 else -(-(job.grid.block - 1) // TILE) * TILE
    height, width = job.grid.frame_shape
    return ((height - 1) // stride + lead) // TILE + 1, ((width - 1) // stride + lead) // TILE + 1, lead


def tiled_projection(
    rows: int,
    cols: int,
    lead: int,
    dims: int,
    weights: np.ndarray,
    centre: int,
    factor: float,
    stride: int = 1,
) -> Projection:
    """An empty projection that keeps each tile's words together."""
    offsets = np.arange(0, (dims + 1) // 2 * CELLS, CELLS)
    tile = len(offsets) * CELLS
    words = aligned_empty(rows * cols * tile, np.int32)
    return Projection(
        words, offsets, cols * tile, tile, TILE, rows, cols, lead, weights, centre, factor, IN_PLACE, stride
    )


def sample_range(job: Job) -> tuple[int, int]:
    """A centre and a width that hold both frames' samples, coarse enough to stay the same along a clip."""
    width = 256
    while (low := job.low - job.low % (width // 2)) + width <= job.high:
        width *= 2
    return low + width // 2, width


def padded_weights(weights: np.ndarray) -> np.ndarray:
    """(dims, size, size) weights as `Projection` wants them."""
    return np.pad(weights.astype(np.int16), ((0, 0), (0, 0), (0, -weights.shape[2] % 16))).ravel()


def _record_length(dims: int) -> int:
    return -(-((dims + 1) // 2 + 1) // CHUNK) * CHUNK


def regrouping_bytes(dims: int, pixels: int) -> int:
    """The most that regrouping holds at once: two projections, two sets of records, places and bins."""
    return pixels * (8 * ((dims + 1) // 2) + 8 * _record_length(dims) + 6)


def may_regroup(settings: Settings, pixels: int) -> bool:
    radius = USUAL_RADIUS if settings.radius == "auto" else settings.reach(pixels, 1)
    return min(pixels, (2 * radius + 1) ** 2) >= _WIDE_WINDOW


def is_worth_regrouping(job: Job, matches: np.ndarray) -> bool:
    if min(job.current.luma.size, (2 * job.radius + 1) ** 2) < _WIDE_WINDOW:
        return False
    windows = int(np.count_nonzero((matches[..., COST] > 0) & (job.bounds >= 0)))
    return windows * job.candidates >= _MANY_WINDOWS * job.current.luma.size


class _Index:
    """A projection with its boxes, each group built when a block first needs it."""

    def __init__(self, projection: Projection) -> None:
        self.projection = projection
        rows, cols = _parent_grid(projection.tile_rows, projection.tile_cols)
        nodes = rows * cols + math.prod(_parent_grid(rows, cols))
        self.boxes = aligned_empty(nodes * len(projection.pair_offsets) * PAIR_LENGTH, np.int32)
        self.is_built = np.zeros((rows, cols), bool)
        self._lock = threading.Lock()

    def build(self, job: Job, needed: Any, fill: Callable[[Projection, np.ndarray], None] | None) -> None:
        def build_part(groups: np.ndarray) -> None:
            if fill:
                fill(self.projection, groups)
            box_groups(self.projection, groups, self.boxes)

        with self._lock:
            job.share_out(build_part, _in_parts(needed & ~self.is_built))
            self.is_built |= needed


def _parent_grid(rows: int, cols: int) -> tuple[int, int]:
    """The grid of groups over a grid of tiles, or of regions over groups."""
    return parents(rows), parents(cols)


def _in_parts(flags: np.ndarray) -> list[np.ndarray]:
    groups = np.array(flags.nonzero(), order="F").T
    return [groups[first : first + _GROUPS_PER_PART] for first in range(0, len(groups), _GROUPS_PER_PART)]


def project_all(job: Job, projector: Projector) -> Projection:
    projection = projector.create()
    if fill := projector.fill:
        everything = np.ones(_parent_grid(projection.tile_rows, projection.tile_cols), bool)
        job.share_out(lambda groups: fill(projection, groups), _in_parts(everything))
    return projection


def _regrouped(job: Job, projector: Projector) -> Projection:
    source = project_all(job, projector)
    outside = (job.grid.block - 1) // source.stride
    height, width = ((extent - 1) // source.stride + 1 + outside for extent in job.grid.frame_shape)
    count, dims = height * width, 2 * len(source.pair_offsets)
    records, rows = aligned_empty(count * _record_length(dims), np.int32), -(-count // (TILE * CELLS))
    list_records(source, source.lead - outside, width, height, records)
    regrouped = tiled_projection(
        rows, TILE, source.lead, dims, source.weights, source.centre, source.factor, source.stride
    )
    regrouped = regrouped._replace(places=aligned_empty(rows * TILE * CELLS, np.uint32))
    regroup(records, aligned_empty(len(records), np.int32), aligned_empty(count, np.uint16), regrouped)
    return regrouped


def _index_of(job: Job, projector: Projector, is_regrouped: bool, needed: np.ndarray | None) -> _Index:
    """The reference keeps it for later frames. Only the `needed` groups are built, if those are known."""
    started = work_clock()
    index = job.reference.derived(
        (projector.key, is_regrouped),
        lambda: _Index(_regrouped(job, projector) if is_regrouped else projector.create()),
    )
    is_whole = is_regrouped or needed is None
    index.build(job, True if is_whole else needed, None if is_regrouped else projector.fill)
    job.work.build_seconds += work_clock() - started
    job.work.index_bytes += (
        index.projection.words.nbytes + index.projection.places.nbytes + index.boxes.nbytes
    )
    return index


def _scan_in_parts(
    job: Job, rule: Rule, scan_part: Callable[[np.ndarray, int, int], tuple[int, int]]
) -> None:
    spent: list[int] = []

    def scan_with_keys(first: int, end: int) -> int:
        comparisons, blocks = scan_part(np.empty(rule.keys_length(), np.int64), first, end)
        spent.append(blocks)
        return comparisons

    job.scan_in_parts(
        scan_with_keys, (rule.budget or rule.patience or job.candidates // 4) + job.candidates // 64
    )
    job.work.out_of_budget += sum(spent)


def scan(job: Job, matches: np.ndarray, rule: Rule, projector: Projector, is_regrouped: bool = False) -> None:
    """Improve `matches` in place, through an index of every position."""
    variant, pair, bounds = job.variant(), job.pair(), job.bounds
    rows, cols, lead = tile_grid(job)
    needed = np.zeros(_parent_grid(rows, cols), bool)
    if mark_groups(job.settings.block, pair, lead, rule, bounds, matches, needed):
        index = _index_of(job, projector, is_regrouped, needed)
        arguments = variant, pair, index.projection, index.boxes, rule
        _scan_in_parts(
            job, rule, lambda keys, *blocks: scan_pruned(*arguments, keys, bounds, matches, *blocks)
        )


def scan_on_lattice(job: Job, matches: np.ndarray, rule: Rule, projector: Projector, stride: int) -> None:
    """The same through an index of every `stride`-th position."""
    if total := int(matches[..., COST].sum()):
        index = _index_of(job, projector, is_worth_regrouping(job, matches), None)
        arguments = job.variant(), job.pair(), index.projection, index.boxes, rule
        mean = total / job.bounds.size
        per_phase = min(
            _MEANS_PER_PHASE * mean,
            _UNITS_PER_PHASE * job.cost.of_level(2.0 ** job.without_pedestal().extra_bits, job.grid.block),
        )
        effort = _phases(stride), job.settings.settled_share * mean, max(per_phase, mean / _MOST_USUAL_PHASES)
        _scan_in_parts(
            job,
            rule,
            lambda keys, *blocks: scan_lattice(*arguments, keys, *effort, job.bounds, matches, *blocks),
        )


def strided(job: Job, stride: int) -> Variant:
    return variant_for(job.grid.block, job.settings.cost, job.variant().bits, 1, stride)
