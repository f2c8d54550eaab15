"""SRS over plain vectors (Sun, Wang, Qin, Zhang and Lin, 2014)."""

from dataclasses import dataclass, fields
from typing import ClassVar, NamedTuple

import numpy as np

from blockmatch.ann.arrays import centred, chunks, mean_of, principal_axes, sample_rows
from blockmatch.ann.index import Index
from blockmatch.kernels.vectors.srs_vectors import LEAF, LEVELS, KdTree, srs_search
from blockmatch.srs_plan import plan_srs
from blockmatch.util.memory import check_memory


class Projection(NamedTuple):
    centre: np.ndarray
    matrix: np.ndarray  # (dimensions, m)

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        projected = np.empty((len(vectors), self.matrix.shape[1]), np.float32)
        for rows in chunks(*vectors.shape):
            np.matmul(centred(vectors[rows], self.centre), self.matrix, out=projected[rows])
        return projected


@dataclass(kw_only=True, eq=False)
class Srs2(Index):
    """Stops early, with no limit on the work. See `plan_srs` for the parameters."""

    c: float | None = None
    probability: float | None = None
    dims: int | None = None

    _VARIANT: ClassVar[str] = "srs2"

    def __post_init__(self) -> None:
        super().__post_init__()
        settings = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "seed"}
        self.plan = plan_srs(self._VARIANT, **settings)

    @property
    def projection(self) -> Projection:
        return self._structure[0]

    def _build(self, vectors: np.ndarray) -> tuple[Projection, KdTree]:
        check_memory(16 * sum(vectors.shape) * self.plan.dims, f"a projection to {self.plan.dims} dimensions")
        random = self._random()
        matrix = random.standard_normal((vectors.shape[1], self.plan.dims))
        sample = sample_rows(vectors, 1000, random)
        centre = mean_of(sample)
        # Turning the projected space changes no distance in it, and makes the tree's boxes tighter.
        matrix = matrix @ principal_axes(centred(sample, centre) @ matrix)
        projection = Projection(centre, matrix.astype(np.float32))
        return projection, _build_tree(projection.apply(vectors))

    def _search(self, queries: np.ndarray, distances: np.ndarray, ids: np.ndarray) -> int:
        projection, tree = self._structure
        budget = min(self.count, self.plan.points(self.count) + ids.shape[1] - 1)
        projected = projection.apply(queries)
        return srs_search(
            tree, self._samples, self._step, queries, projected, self.plan.theta, budget, distances, ids
        )


@dataclass(kw_only=True, eq=False)
class Srs1(Srs2):
    """Spends its whole budget."""

    budget: float | None = None
    max_points: int | None = None

    _VARIANT: ClassVar[str] = "srs1"


@dataclass(kw_only=True, eq=False)
class Srs12(Srs1):
    """Stops early or at the end of its budget. With `c_prime` it is SRS-12+."""

    c_prime: float | None = None

    _VARIANT: ClassVar[str] = "srs12"


def _build_tree(projected: np.ndarray) -> KdTree:
    count, dims = projected.shape
    leaves = -(-count // LEAF)
    boxes = np.empty((2 * leaves - 1, 2, dims), np.float32)
    ids, leaf_nodes = np.arange(count, dtype=np.int32), np.empty(leaves, np.int64)
    columns = np.zeros((dims, leaves * LEAF), np.float32)
    columns[:, :count] = projected.T
    pending = [(0, 0, leaves)]
    while pending:
        node, first, last = pending.pop()
        span = slice(first * LEAF, min(count, last * LEAF))
        points = columns[:, span]
        boxes[node] = least, greatest = points.min(axis=1), points.max(axis=1)
        if last - first == 1:
            leaf_nodes[first] = node
            continue
        middle = (first + last) // 2
        order = points[(greatest - least).argmax()].argpartition((middle - first) * LEAF)
        columns[:, span], ids[span] = points.take(order, axis=1), ids[span][order]
        pending += [(node + 1, first, middle), (node + 2 * (middle - first), middle, last)]
    high, low = np.empty((leaves, dims, LEAF), np.uint16), np.empty((leaves, dims, LEAF), np.uint8)
    by_leaf = columns.reshape(dims, leaves, LEAF).swapaxes(0, 1)
    for rows in chunks(leaves, dims * LEAF):
        least, greatest = boxes[leaf_nodes[rows], :, :, None].astype(np.float64).swapaxes(0, 1)
        share = (by_leaf[rows] - least) / np.where(greatest > least, greatest - least, 1)
        high[rows], low[rows] = np.divmod(np.rint(share.clip(0, 1) * LEVELS).astype(np.uint32), 256)
    return KdTree(boxes, high, low, ids)
