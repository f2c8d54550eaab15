"""Product quantizers: PQ (Jégou, Douze and Schmid, 2011), OPQ (Ge, He, Ke and Sun, 2013), and their
distance-encoded forms DPQ and DOPQ (Heo, Lin and Yoon, 2014)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from blockmatch.ann.arrays import best_rotation, centred, check_square, mean_of, squared_distances
from blockmatch.ann.kmeans import learn_centroids, nearest_centroids, squared_residuals
from blockmatch.ann.shortlist import Model, ShortlistIndex
from blockmatch.checks import check_choice, check_whole
from blockmatch.errors import SettingsError
from blockmatch.kernels.vectors.code_scans import table_scores


@dataclass(frozen=True, eq=False)
class Codebook:
    """The 256 codes of one subspace: 256 centroids, or 128 with an inner and an outer ring each."""

    centroids: np.ndarray
    cuts: np.ndarray | None = None  # the squared residual above which a point is in the outer ring
    spreads: np.ndarray | None = None  # what each code's residual adds to a squared distance

    def encode(self, vectors: np.ndarray) -> np.ndarray:
        nearest = nearest_centroids(vectors, self.centroids)
        if self.cuts is None:
            return nearest
        return 2 * nearest + (squared_residuals(vectors, self.centroids, nearest) > self.cuts[nearest])

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return self.centroids[codes if self.cuts is None else codes // 2]

    def table(self, queries: np.ndarray, symmetric: bool) -> np.ndarray:
        """Each query's estimated squared distance to each code."""
        if symmetric:
            own = self.encode(queries)
            table = self.table(self.decode(own), symmetric=False)
            return table if self.spreads is None else table + self.spreads[own, None]
        table = squared_distances(queries, self.centroids)
        return table if self.spreads is None else table.repeat(2, axis=1) + self.spreads


@dataclass(frozen=True, kw_only=True, eq=False)
class ProductModel(Model):
    """A code is one byte for each subspace."""

    rotation: np.ndarray | None
    codebooks: tuple[Codebook, ...]
    symmetric: bool

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """The vectors that the codes stand for."""
        turned = np.hstack(
            [book.decode(column) for book, column in zip(self.codebooks, codes.T, strict=True)]
        )
        return (turned if self.rotation is None else turned @ self.rotation.T) + self.centre

    def _parts(self, vectors: np.ndarray) -> list[tuple[Codebook, np.ndarray]]:
        vectors = centred(vectors, self.centre)
        if self.rotation is not None:
            vectors = vectors @ self.rotation
        return list(zip(self.codebooks, _subspaces(vectors, len(self.codebooks)), strict=True))

    def _code_layout(self) -> tuple[type, int]:
        return np.uint8, len(self.codebooks)

    def _encode(self, vectors: np.ndarray) -> np.ndarray:
        return np.column_stack([book.encode(part) for book, part in self._parts(vectors)])

    def _probes(self, queries: np.ndarray) -> np.ndarray:
        return np.stack([book.table(part, self.symmetric) for book, part in self._parts(queries)], axis=1)

    def _score(self, codes: np.ndarray, probe: np.ndarray, ranges: np.ndarray, scores: np.ndarray) -> None:
        table_scores(codes, probe, ranges, scores)


@dataclass(kw_only=True, eq=False)
class Pq(ShortlistIndex):
    """`symmetric` quantizes the query too (SDC); otherwise it is kept exact (ADC)."""

    subspaces: int | None = None
    symmetric: bool = False

    _CENTROIDS: ClassVar[int] = 256
    _ROTATION_ROUNDS: ClassVar[int] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("subspaces", self.subspaces, 1, 256)
        check_choice("symmetric", self.symmetric, (False, True))

    def _train(self, sample: np.ndarray, random: np.random.Generator) -> ProductModel:
        count = self.subspaces or min(8, sample.shape[1])
        if count > sample.shape[1]:
            raise SettingsError(f"{sample.shape[1]} dimensions cannot be cut into {count} subspaces")
        if self._ROTATION_ROUNDS:
            check_square(sample.shape[1])
        centre = mean_of(sample)
        sample = turned = centred(sample, centre)
        centroids = [learn_centroids(part, self._CENTROIDS, random) for part in _subspaces(sample, count)]
        rotation = None
        # Each step lowers the distortion, so the result is never worse than the PQ that it starts from.
        for _ in range(self._ROTATION_ROUNDS):
            decoded = [_refit(*pair) for pair in zip(centroids, _subspaces(turned, count), strict=True)]
            rotation = best_rotation(sample, np.hstack(decoded))
            turned = sample @ rotation
        books = tuple(
            self._codebook(*pair) for pair in zip(centroids, _subspaces(turned, count), strict=True)
        )
        return ProductModel(centre=centre, rotation=rotation, codebooks=books, symmetric=self.symmetric)

    def _codebook(self, centroids: np.ndarray, sample: np.ndarray) -> Codebook:
        return Codebook(centroids)


class Opq(Pq):
    _ROTATION_ROUNDS = 20


@dataclass(kw_only=True, eq=False)
class Dpq(Pq):
    """A ring adds its squared mean radius (`geometric`) or its mean squared radius (`statistical`)."""

    estimator: str = "geometric"

    _CENTROIDS: ClassVar[int] = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("estimator", self.estimator, ("geometric", "statistical"))

    def _codebook(self, centroids: np.ndarray, sample: np.ndarray) -> Codebook:
        nearest = nearest_centroids(sample, centroids)
        radii = np.sqrt(squared_residuals(sample, centroids, nearest), dtype=np.float64)
        cuts, spreads = np.full(len(centroids), np.inf, np.float32), np.zeros((len(centroids), 2), np.float32)
        for centroid in np.unique(nearest):
            own = np.sort(radii[nearest == centroid])
            rings = [own, own]
            if len(own) >= 4:
                rings = np.split(own, [_tightest_split(own)])
                cuts[centroid] = ((rings[0][-1] + rings[1][0]) / 2) ** 2
            geometric = self.estimator == "geometric"
            spreads[centroid] = [ring.mean() ** 2 if geometric else (ring**2).mean() for ring in rings]
        return Codebook(centroids, cuts, spreads.ravel())


class Dopq(Dpq):
    _ROTATION_ROUNDS = Opq._ROTATION_ROUNDS


def _subspaces(vectors: np.ndarray, count: int) -> list[np.ndarray]:
    return np.array_split(vectors, count, axis=1)


def _refit(centroids: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Move each used centroid, in place, to the mean of its points. Returns the quantized sample."""
    nearest = nearest_centroids(sample, centroids)
    sizes = np.bincount(nearest, minlength=len(centroids))
    used = sizes > 0
    sums = np.add.reduceat(sample[nearest.argsort(kind="stable")], (sizes.cumsum() - sizes)[used])
    centroids[used] = sums / sizes[used, None]
    return centroids[nearest]


def _tightest_split(radii: np.ndarray) -> int:
    """Where to cut sorted radii for the least variance within the rings, leaving each a quarter or more."""
    count, sums = len(radii), radii.cumsum()
    inner = np.arange(-(-count // 4), 3 * count // 4 + 1)
    explained = sums[inner - 1] ** 2 / inner + (sums[-1] - sums[inner - 1]) ** 2 / (count - inner)
    return int(inner[explained.argmax()])
