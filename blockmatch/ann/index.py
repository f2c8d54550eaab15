"""What every index shares: validation, bookkeeping, and the shape of its answers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from blockmatch.ann.arrays import bytes_held, chunks, flat_view
from blockmatch.ann.checks import check_k, checked_vectors
from blockmatch.checks import check_whole
from blockmatch.errors import SettingsError
from blockmatch.util.memory import check_memory


@dataclass(kw_only=True, eq=False)
class Index(ABC):
    """An index's dataclass fields are its parameters.

    `comparisons` counts the full distances computed by the last search, over all its queries.
    """

    seed: int = 0

    def __post_init__(self) -> None:
        check_whole("seed", -1 if self.seed is None else self.seed, 0)
        self.comparisons = 0
        self._structure: Any = None

    def fit(self, vectors: ArrayLike) -> Self:
        """Index the rows of a 2-D array. It is read in place by later searches, so leave it unchanged."""
        vectors = checked_vectors(vectors, "vectors")
        self._structure = self._build(vectors)
        self.count, self.dimensions = vectors.shape
        self._samples, self._step = flat_view(vectors)
        return self

    def search(self, queries: ArrayLike, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Float32 distances and int64 row numbers, each (queries, k), nearest first.

        Distances are exact, and squared Euclidean unless the index was given another metric.
        """
        if self._structure is None:
            raise SettingsError("call fit before search")
        queries = checked_vectors(queries, "queries", self.dimensions)
        check_k(k, self.count)
        check_memory(20 * len(queries) * int(k), f"{k:,} neighbours of {len(queries):,} queries")
        distances, ids = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        self.comparisons = sum(
            self._search(np.array(queries[rows], np.float64, order="C"), distances[rows], ids[rows])
            for rows in chunks(*queries.shape)
        )
        return distances.astype(np.float32), ids

    @property
    def index_bytes(self) -> int:
        """The memory that the index adds to the vectors themselves."""
        return bytes_held(self._structure)

    @property
    def _vectors(self) -> np.ndarray:
        strides = (self._step * self._samples.itemsize, self._samples.itemsize)
        shape = (self.count, self.dimensions)
        return np.lib.stride_tricks.as_strided(self._samples, shape, strides, writeable=False)

    def _random(self) -> np.random.Generator:
        # A stream of its own: data drawn from default_rng(seed) must not coincide with a projection.
        return np.random.default_rng([self.seed, 0x616E6E])

    @abstractmethod
    def _build(self, vectors: np.ndarray) -> Any:
        """Everything that `_search` needs beside the vectors."""

    @abstractmethod
    def _search(self, queries: np.ndarray, distances: np.ndarray, ids: np.ndarray) -> int:
        """Fill in the answers, and return the number of full distances computed."""
