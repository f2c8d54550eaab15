"""Binary sketches compared by Hamming distance: what all share, and those built on principal axes."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from blockmatch.ann.arrays import (
    best_rotation,
    centred,
    mean_of,
    principal_axes,
    random_rotation,
    squared_norms,
)
from blockmatch.ann.shortlist import Model, ShortlistIndex
from blockmatch.checks import check_choice, check_whole
from blockmatch.errors import SettingsError
from blockmatch.kernels.vectors.code_scans import hamming_scores, restore_levels

DEFAULT_BITS = 128
MAX_BITS = 1024


class Features(Protocol):
    """Maps centred vectors to one number per bit."""

    def __call__(self, vectors: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Linear:
    matrix: np.ndarray

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.matrix


def split_levels(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's unit shape, and its (level, gain): its length along and across the all-ones direction."""
    shapes = vectors.astype(np.float32)
    means = shapes.mean(axis=1)
    shapes -= means[:, None]
    gains = np.sqrt(squared_norms(shapes))
    shapes /= np.where(gains > 0, gains, 1)[:, None]
    return shapes, np.column_stack([means * np.float32(shapes.shape[1] ** 0.5), gains])


@dataclass(frozen=True, kw_only=True, eq=False)
class SketchModel(Model):
    """A bit is set where its feature reaches its threshold. A code is the bits, in 64-bit words.

    With `normalize`, the bits describe the vector's shape, and a last word holds its level and gain.
    """

    features: Features
    thresholds: np.ndarray
    spherical: bool
    normalize: bool

    @property
    def _words(self) -> int:
        return -(-len(self.thresholds) // 64)

    def _code_layout(self) -> tuple[type, int]:
        return np.uint64, self._words + self.normalize

    def _encode(self, vectors: np.ndarray) -> np.ndarray:
        codes = np.zeros((len(vectors), self._words + self.normalize), np.uint64)
        if self.normalize:
            vectors, codes.view(np.float32)[:, -2:] = split_levels(vectors)
        packed = np.packbits(self.features(centred(vectors, self.centre)) >= self.thresholds, axis=1)
        codes.view(np.uint8)[:, : packed.shape[1]] = packed
        return codes

    def _probes(self, queries: np.ndarray) -> np.ndarray:
        return self._encode(queries)

    def _score(self, codes: np.ndarray, probe: np.ndarray, ranges: np.ndarray, scores: np.ndarray) -> None:
        hamming_scores(codes.ravel(), probe, self._words, self.spherical, ranges, scores)
        if self.normalize:
            levels, own = codes.view(np.float32), probe.view(np.float32)
            restore_levels(levels, own, len(self.thresholds), self.spherical, ranges, scores)


@dataclass(kw_only=True, eq=False)
class Sketch(ShortlistIndex):
    """Set `normalize` for image blocks: their brightness would otherwise decide nearly every bit."""

    bits: int | None = None
    normalize: bool = False

    _SPHERICAL: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("bits", self.bits, 1, MAX_BITS)
        check_choice("normalize", self.normalize, (False, True))

    def _train(self, sample: np.ndarray, random: np.random.Generator) -> SketchModel:
        if self.normalize:
            sample, _ = split_levels(sample)
        centre = mean_of(sample)
        features, thresholds = self._learn(centred(sample, centre), random)
        return SketchModel(
            centre=centre,
            features=features,
            thresholds=thresholds.astype(np.float32),
            spherical=self._SPHERICAL,
            normalize=bool(self.normalize),
        )

    def _bits_within(self, most: int) -> int:
        if self.bits is not None and self.bits > most:
            raise SettingsError(f"these vectors allow this sketch at most {most} bits, not {self.bits}")
        return self.bits or min(most, DEFAULT_BITS)

    @abstractmethod
    def _learn(self, sample: np.ndarray, random: np.random.Generator) -> tuple[Features, np.ndarray]:
        """The features and their thresholds, from a centred sample."""


def balanced(features: Features, sample: np.ndarray) -> tuple[Features, np.ndarray]:
    """Thresholds that set each bit for half the sample: the "_50" of the sketches' names."""
    return features, np.median(features(sample), axis=0)


class Pca(Sketch):
    """PCA_50: the leading principal components, turned at random so that all bits carry a like share."""

    def _learn(self, sample: np.ndarray, random: np.random.Generator) -> tuple[Features, np.ndarray]:
        bits = self._bits_within(sample.shape[1])
        matrix = principal_axes(sample)[:, :bits] @ random_rotation(bits, random)
        return balanced(Linear(matrix.astype(np.float32)), sample)


class Itq(Sketch):
    """Iterative quantization (Gong and Lazebnik, 2011): principal components, turned to suit their signs."""

    def _learn(self, sample: np.ndarray, random: np.random.Generator) -> tuple[Features, np.ndarray]:
        bits = self._bits_within(sample.shape[1])
        axes = principal_axes(sample)[:, :bits].astype(np.float32)
        rotation = itq_rotation(sample @ axes, random_rotation(bits, random).astype(np.float32))
        return Linear(axes @ rotation), np.zeros(bits)


def itq_rotation(components: np.ndarray, rotation: np.ndarray, rounds: int = 50) -> np.ndarray:
    for _ in range(rounds):
        rotation = best_rotation(components, np.copysign(np.float32(1), components @ rotation))
    return rotation
