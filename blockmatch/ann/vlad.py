"""Compact signatures of sets of descriptors: VLAD, PCA and a product quantizer (Jégou et al., 2010)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from blockmatch.ann.arrays import mean_of, one_thread, principal_axes, random_rotation, sample_rows
from blockmatch.ann.kmeans import learn_centroids, nearest_centroids
from blockmatch.ann.quantizers import Pq, ProductModel

WORDS = 16
DIMENSIONS = 128
CODE_BYTES = 32
_WORD_SAMPLE = 200 * WORDS


def aggregate(descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
    """VLAD: for each word, the signed roots of its descriptors' summed residuals. Its length is 1, or 0."""
    owned = (nearest_centroids(descriptors, words) == np.arange(len(words))[:, None]).astype(np.float32)
    sums = (owned @ descriptors - owned.sum(axis=1, keepdims=True) * words).ravel()
    roots = np.copysign(np.sqrt(np.abs(sums)), sums)  # so that one repeated pattern does not drown the rest
    return roots / (np.linalg.norm(roots) or 1)


@dataclass(frozen=True, eq=False)
class Signer:
    """Turns a set of float32 descriptors into a signature, which `quantizer` encodes and ranks by ADC."""

    words: np.ndarray
    centre: np.ndarray
    axes: np.ndarray  # the leading principal axes, turned at random to even out their variances
    quantizer: ProductModel

    def sign(self, descriptors: np.ndarray) -> np.ndarray:
        return (aggregate(descriptors, self.words) - self.centre) @ self.axes


def train_signer(sets: Sequence[np.ndarray], seed: int) -> Signer:
    """Learn every stage from a few hundred typical sets of descriptors."""
    random = np.random.default_rng(seed)
    sample = np.concatenate([sample_rows(each, -(-_WORD_SAMPLE // len(sets)), random) for each in sets])
    with one_thread():
        words = learn_centroids(sample, WORDS, random)
        aggregates = np.stack([aggregate(each, words) for each in sets])
        centre = mean_of(aggregates)
        leading = principal_axes(aggregates - centre)[:, :DIMENSIONS]
        axes = (leading @ random_rotation(leading.shape[1], random)).astype(np.float32)
        quantizer = Pq(seed=seed, subspaces=CODE_BYTES).train((aggregates - centre) @ axes)
    assert isinstance(quantizer, ProductModel)
    return Signer(words, centre, axes, quantizer)
