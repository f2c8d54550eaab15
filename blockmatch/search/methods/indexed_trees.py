"""M-trees and PM-trees over blocks, read where they lie.

Each tile of positions has a tree of its own, so a block visits only the trees that its window reaches.
"""

import functools
import math

import numpy as np

from blockmatch.ann import create
from blockmatch.ann.arrays import bytes_held, chunks
from blockmatch.ann.trees import MTree, Tree, TreeModel
from blockmatch.costs import COSTS, Cost
from blockmatch.errors import SettingsError
from blockmatch.kernels.block.window import COST
from blockmatch.kernels.core.clock import work_clock
from blockmatch.kernels.vectors.metric_tree import Windows
from blockmatch.search.job import Job
from blockmatch.search.methods.positions import Area, Queries, whole_area
from blockmatch.search.prepared import PreparedFrame, read_only_flat
from blockmatch.search.stand_in import training_blocks
from blockmatch.settings import Settings

DEFAULT_SHORTLIST = 4  # from each tree; more than one, so that the tie rule has a choice
_TRAINING_BLOCKS = 200
_WORK_PER_PART = 2**28  # turns of a distance's inner loop: a few tenths of a second
_DISTANCES_TO_BUILD = 50  # for each position, roughly


def takes(cost: Cost) -> bool:
    return cost.metric is not None


def train(frame: PreparedFrame, settings: Settings) -> TreeModel:
    index, block = create(settings.method, settings.seed, metric=COSTS[settings.cost].metric), settings.block
    assert isinstance(index, MTree)
    # TriGen compares every pair in one call, which cannot be interrupted.
    count = min(_TRAINING_BLOCKS, math.isqrt(4 * _distances_per_part(settings)))
    blocks = training_blocks(frame, settings, count)
    # TriGen repairs only what its sample shows, and a robust cost is least metric on a partly hidden block.
    half, clear = count // 2, block // 2 + 1
    blocks[:half, :, :clear] = blocks[-half:, :, :clear]
    return index.train(Windows(read_only_flat(blocks), np.arange(count) * block**2, block, block, block))


def bytes_per_position(method: str) -> int:
    return 100 if method == "pmtree" else 28


def _distances_per_part(settings: Settings) -> int:
    return _WORK_PER_PART // (COSTS[settings.cost].work_per_pixel(settings.block) * settings.block**2)


def _tiles(job: Job) -> list[Area]:
    side = min(64, math.isqrt(_distances_per_part(job.settings) // _DISTANCES_TO_BUILD))
    left, right, top, bottom = whole_area(job)
    return [
        Area(x, min(x + side, right), y, min(y + side, bottom))
        for y in range(top, bottom, side)
        for x in range(left, right, side)
    ]


def _build(job: Job, model: TreeModel) -> dict[Area, Tree]:
    reference, block = job.reference, job.settings.block
    samples, tiles = read_only_flat(reference.planes()), _tiles(job)

    def build(tile: Area) -> Tree:
        y, x = np.ogrid[tile.top : tile.bottom, tile.left : tile.right]
        starts = reference.origin + y * reference.stride + x
        return model.build(Windows(samples, starts.ravel(), reference.stride, block, block))

    return dict(zip(tiles, job.share_out(build, tiles), strict=True))


def improve(job: Job, model: TreeModel, matches: np.ndarray) -> None:
    if model.metric != job.cost.metric:
        raise SettingsError(f"the model was trained for another cost than {job.settings.cost}")
    queries = Queries.unsettled(job, matches)
    if not len(queries.blocks):
        return
    started = work_clock()
    trees = job.reference.derived(model, lambda: _build(job, model))
    job.work.build_seconds += work_clock() - started
    for tile, tree in trees.items():
        job.work.index_bytes += bytes_held(tree.balls) + tree.points.starts.nbytes
        near = queries.reaching(tile)
        slices = chunks(len(near.blocks), len(tree.points.starts), _distances_per_part(job.settings))
        search = functools.partial(_search_tree, job, tile, tree, matches)
        job.work.comparisons += sum(job.share_out(search, [near.some(rows) for rows in slices]))


def _search_tree(job: Job, tile: Area, tree: Tree, matches: np.ndarray, queries: Queries) -> int:
    settings, current = job.settings, job.current
    blocks = Windows(
        current.samples, queries.y * current.width + queries.x, current.width, settings.block, settings.block
    )
    count = min(settings.shortlist or DEFAULT_SHORTLIST, len(tree.points.starts))
    to_beat = np.minimum(matches[..., COST].flat[queries.blocks], job.bounds.flat[queries.blocks])
    limits = (to_beat + 0.5) / job.cost.unit  # a cost is a rounded distance
    _, ids, comparisons = tree.search(blocks, count, queries.allowed(tile), limits)
    return comparisons + queries.rerank(job, tile, ids, matches)
