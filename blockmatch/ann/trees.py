"""The M-tree (Ciaccia, Patella and Zezula, 1997) and PM-tree (Skopal, Pokorný and Snášel, 2004), bulk-loaded.

They need only distances, so they also index windows of a picture where they lie:

    model = create("pmtree", metric="median").train(windows)
    distances, ids, comparisons = model.build(windows).search(queries, 1, allowed)
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from blockmatch.ann.arrays import chunks, sample_rows
from blockmatch.ann.checks import check_k, checked_ranges
from blockmatch.ann.index import Index
from blockmatch.ann.metrics import check_windows, distances_between, rows_as_windows, scratch_for, some_of
from blockmatch.ann.trigen import modified, trigen
from blockmatch.checks import check_choice, check_number, check_whole
from blockmatch.kernels.vectors.metric_tree import Balls, Modifier, Windows, tree_search
from blockmatch.kernels.vectors.neighbours import NOBODY
from blockmatch.methods import METRICS

_LEAF = 48
_FANOUT = 8
_TRIGEN_OBJECTS = 200
# These powers of the reported distances are true metrics, so the search is exact without TriGen.
_METRIC_POWERS = {"l2": 0.5, "sad": 1.0, "fractional": 1.0}


@dataclass(frozen=True, eq=False)
class TreeModel:
    """A metric and its modifier. It never changes, so threads may share it and it can be pickled."""

    metric: str
    modifier: Modifier
    pivots: int
    seed: int

    def build(self, points: Windows) -> "Tree":
        check_windows(points)
        return Tree(self, points, _bulk_load(self, points))

    def distances(self, points: Windows, ids: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Modified distances from some of the points to some others."""
        found, targets = np.empty((len(ids), len(others)), np.float32), some_of(points, others)
        for rows in chunks(len(ids), len(others)):
            true = distances_between(self.metric, some_of(points, ids[rows]), targets)
            found[rows] = modified(self.modifier, true)
        return found


@dataclass(frozen=True, eq=False)
class Tree:
    model: TreeModel
    points: Windows
    balls: Balls

    def search(
        self, queries: Windows, k: int = 1, allowed: ArrayLike | None = None, limits: ArrayLike = np.inf
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """True distances and ids, each (queries, k), and the number of distances computed.

        `allowed` is as in `Model.shortlist`, and `limits` are the greatest distances wanted, above 0.
        A query with too few such ids gets -1 at its limit.
        """
        check_windows(queries, like=self.points)
        count, size = len(queries.starts), len(self.points.starts)
        check_k(k, size)
        distances, ids = np.empty((count, k)), np.empty((count, k), np.int64)
        comparisons = tree_search(
            self.balls, METRICS.index(self.model.metric), self.model.modifier, self.points, queries,
            checked_ranges(allowed, count, size), np.full(count, limits, np.float64), scratch_for(queries),
            distances, ids,
        )  # fmt: skip
        ids[ids == NOBODY] = -1
        return distances, ids, comparisons


@dataclass(kw_only=True, eq=False)
class MTree(Index):
    """`tolerance` is TriGen's: the share of sampled triplets that may break the triangle inequality."""

    metric: str = "l2"
    tolerance: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("metric", self.metric, METRICS)
        check_number("tolerance", self.tolerance, 0, 1)

    def train(self, sample: Windows) -> TreeModel:
        """Find the modifier from typical windows. The index itself is left as it was."""
        check_windows(sample)
        if self.tolerance is None and self.metric in _METRIC_POWERS:
            modifier = Modifier(power=_METRIC_POWERS[self.metric])
        else:
            random = self._random()
            some = sample._replace(starts=sample_rows(sample.starts, _TRIGEN_OBJECTS, random))
            power = 2.0 if self.metric == "fractional" else 1.0  # L0.5 proper, the non-metric
            modifier = trigen(
                distances_between(self.metric, some, some), self.tolerance or 0, random, power=power
            )
        return TreeModel(self.metric, modifier, self._pivot_count(), self.seed)

    def _pivot_count(self) -> int:
        return 0

    def _build(self, vectors: np.ndarray) -> tuple[TreeModel, np.ndarray, Balls]:
        points = rows_as_windows(vectors)
        model = self.train(points)
        return model, points.starts, model.build(points).balls

    def _search(self, queries: np.ndarray, distances: np.ndarray, ids: np.ndarray) -> int:
        model, starts, balls = self._structure
        tree = Tree(model, Windows(self._samples, starts, self._step, 1, self.dimensions), balls)
        distances[:], ids[:], comparisons = tree.search(rows_as_windows(queries), ids.shape[1])
        return comparisons


@dataclass(kw_only=True, eq=False)
class PmTree(MTree):
    """An M-tree whose nodes also keep their range of distances to a few global `pivots`."""

    pivots: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("pivots", self.pivots, 1, 256)

    def _pivot_count(self) -> int:
        return self.pivots


def _bulk_load(model: TreeModel, points: Windows) -> Balls:
    """Split the points among sampled centres, again and again, until each group fits a leaf."""
    random = np.random.default_rng(model.seed)
    members = np.arange(len(points.starts))
    pivots = sample_rows(members, model.pivots, random)
    to_pivots = model.distances(points, members, pivots)
    to_centre = model.distances(points, members, members[:1])[:, 0]
    nodes, spans, rings = [], [], []
    groups = [(0, 0, len(members), 0.0)]  # centre, its run of members, its distance to the parent's centre
    for centre, start, stop, to_parent in groups:  # grows as it is walked, which keeps siblings adjacent
        ids = members[start:stop]
        spans.append((to_centre[start:stop].max(), to_parent))
        own = to_pivots[ids]
        rings.append((own.min(axis=0), own.max(axis=0)))
        if len(ids) <= _LEAF:
            nodes.append((centre, start, stop, 1))
            continue
        count = min(_FANOUT, 2 * len(ids) // _LEAF)
        chosen = random.choice(len(ids), count, replace=False)
        distances = model.distances(points, ids, ids[chosen])
        # Ties take turns, and each centre keeps itself, so that copies of one vector still divide.
        turn = (np.arange(len(ids))[:, None] + np.arange(count)) % count
        owner = np.where(distances == distances.min(axis=1, keepdims=True), turn, count).argmin(axis=1)
        owner[chosen] = np.arange(count)
        order = owner.argsort(kind="stable")
        edges = (start + np.searchsorted(owner[order], np.arange(count + 1))).tolist()
        nodes.append((centre, len(groups), len(groups) + count, 0))
        groups += zip(ids[chosen].tolist(), edges[:-1], edges[1:], to_centre[start + chosen], strict=True)
        members[start:stop], to_centre[start:stop] = ids[order], distances[order, owner[order]]
    return Balls(
        np.array(nodes),
        np.array(spans, np.float64),
        np.array(rings),
        members,
        to_centre,
        to_pivots[members],
        pivots,
    )
