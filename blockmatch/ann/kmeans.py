"""Centroids, learnt by Faiss, and the assignment of vectors to them."""

import numpy as np

from blockmatch.ann.arrays import chunks, one_thread, squared_norms
from blockmatch.util.extras import import_extra


def learn_centroids(sample: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """`count` centroids; a sample with fewer rows gives its rows, repeated."""
    faiss = import_extra("faiss", "ann")
    if len(sample) <= count:
        return np.resize(sample, (count, sample.shape[1]))
    seed = int(random.integers(2**31))
    kmeans = faiss.Kmeans(sample.shape[1], count, niter=15, seed=seed, min_points_per_centroid=1)
    with one_thread():  # again: Faiss may have loaded its own thread pools only now
        kmeans.train(np.ascontiguousarray(sample))
    return kmeans.centroids


def nearest_centroids(vectors: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    # A column of ones folds the centroids' norms into the product, which saves a pass over it.
    weights = np.column_stack([centroids, -0.5 * squared_norms(centroids)]).T
    extended = np.ones((len(vectors), len(weights)), np.float32)
    extended[:, :-1] = vectors
    nearest = np.empty(len(vectors), np.intp)
    for rows in chunks(len(vectors), len(centroids)):
        (extended[rows] @ weights).argmax(axis=1, out=nearest[rows])
    return nearest


def squared_residuals(vectors: np.ndarray, centroids: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    return squared_norms(vectors - centroids[nearest])
