"""SRS over blocks: a Gaussian projection of the positions, searched with the published stopping rule."""

import functools
import math
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.block.window import COST, NO_COST
from blockmatch.kernels.pruned.projection import RUN, Projection, project_groups
from blockmatch.kernels.pruned.scan import Rule
from blockmatch.search.job import Job
from blockmatch.search.methods import predictive
from blockmatch.search.methods.projected import (
    Projector,
    is_worth_regrouping,
    may_regroup,
    padded_weights,
    regrouping_bytes,
    sample_range,
    scan,
    scan_on_lattice,
    strided,
    tile_grid,
    tiled_projection,
)
from blockmatch.settings import Settings

_NEIGHBOUR_CORRELATION = 0.95  # of pixels in natural pictures
_LONGEST_DISTANCE = 65000  # squared, it fits uint32


class Gaussian(NamedTuple):
    """`weights` (dims, size, size) are `scale` times a standard Gaussian matrix, rotated and rounded."""

    weights: np.ndarray
    scale: float
    norm: float  # the most that the weights can stretch a vector


def _paired(weights: np.ndarray, width: int) -> np.ndarray:
    """Pad with zeros to whole pairs of dimensions, and to a row length that `width` divides."""
    return np.pad(weights, ((0, len(weights) % 2), (0, 0), (0, -weights.shape[2] % width)))


def _fits_16_bits(weights: np.ndarray) -> bool:
    """Whether bytes times these weights can be summed over two columns and RUN rows without overflow."""
    for part in (weights.clip(0, None), -weights.clip(None, 0)):
        columns = np.add.reduceat(part, range(0, part.shape[2], 2), axis=2)
        if np.add.reduceat(columns, range(0, part.shape[1], RUN), axis=1).max() > 127:
            return False
    return True


@functools.lru_cache(maxsize=32)
def draw_gaussian(seed: int, dims: int, block: int) -> Gaussian:
    matrix = np.random.default_rng(seed).standard_normal((dims, block, block))
    # Rotating the projected space keeps every distance. On its principal axes, boxes are far tighter.
    along = _NEIGHBOUR_CORRELATION ** abs(np.arange(block) - np.arange(block)[:, None])
    covariance = np.tensordot(matrix, along @ matrix @ along, ((1, 2), (1, 2)))
    rotated = np.tensordot(np.linalg.eigh(covariance).eigenvectors.T[::-1], matrix, 1)
    rotated *= np.sign(rotated[:, :1, :1])  # the sign of an eigenvector varies between libraries
    scale = 32.0
    while not _fits_16_bits(weights := np.rint(rotated * scale).astype(np.int16)):
        scale *= 0.95
    return Gaussian(weights, scale, math.ceil(np.linalg.norm(weights.reshape(dims, -1).astype(float), 2)))


def coordinate_factor(gaussian: Gaussian, width: int) -> float:
    """The finest scale at which no projected distance overflows, for samples within a range of `width`."""
    return _LONGEST_DISTANCE / (gaussian.norm * gaussian.weights.shape[1] * width)


@functools.lru_cache(maxsize=32)
def _kernel_weights(
    seed: int, dims: int, block: int, as_bytes: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights as `project_query` and as `project_groups` read them, and the latter's biases."""
    weights, per_word = draw_gaussian(seed, dims, block).weights, 4 if as_bytes else 2
    whole = _paired(weights, per_word).astype(np.int8 if as_bytes else np.int16)
    words = whole.view(np.int32).reshape(len(whole) // 2, 2, block, -1).transpose(0, 3, 2, 1).ravel()
    biases = whole.astype(np.int64).sum(axis=(1, 2)) * (-128 if as_bytes else 0)
    return padded_weights(_paired(weights, 1)), words, biases


def projector(job: Job, dims: int, centre: int, factor: float) -> Projector:
    reference, settings, stride = job.reference, job.settings, job.settings.srs_stride
    weights, words, biases = _kernel_weights(settings.seed, dims, settings.block, reference.bit_depth == 8)

    def fill(projection: Projection, groups: np.ndarray) -> None:
        planes = job.pair().reference
        project_groups(
            strided(job, stride),
            planes,
            reference.stride,
            reference.origin,
            projection,
            words,
            biases,
            groups,
        )

    key = ("srs", settings.seed, dims, centre, factor, stride)
    return Projector(
        key, lambda: tiled_projection(*tile_grid(job, stride), dims, weights, centre, factor, stride), fill
    )


def index_bytes(settings: Settings, pixels: int) -> int:
    dims, positions = settings.srs_plan().dims, pixels // settings.srs_stride**2
    return regrouping_bytes(dims, positions) if may_regroup(settings, pixels) else positions * (2 * dims + 3)


def search(job: Job) -> np.ndarray:
    job = job.but(settings=job.settings.sized_for(*job.grid.frame_shape), start=job.start)
    settings, plan, is_assisted = job.settings, job.settings.srs_plan(), job.settings.is_assisted
    gaussian = draw_gaussian(settings.seed, plan.dims, settings.block)
    centre, width = sample_range(job)
    factor = coordinate_factor(gaussian, width)
    stride, projecting = settings.srs_stride, projector(job, plan.dims, centre, factor)
    candidates = job.grid.candidates(job.radius, stride)
    budget = plan.points(candidates)
    needs_ranking = stride > 1 or not is_assisted or budget < candidates
    rule = Rule(
        plan.theta,
        gain=(gaussian.scale * factor) ** 2,
        slack=math.sqrt(plan.dims),  # rounding moves each coordinate's difference by at most 1
        budget=budget if needs_ranking else 0,
        is_ordered=not is_assisted,
        polishes=is_assisted,
    )
    matches = predictive.search(job) if is_assisted else unscored_matches(job)
    if stride > 1:
        scan_on_lattice(job, matches, rule, projecting, stride)
        predictive.pass_on(job, matches)
        return matches
    scan(job, matches, rule, projecting, is_worth_regrouping(job, matches))
    if is_assisted:
        predictive.polish(job, matches)
    return matches


def unscored_matches(job: Job) -> np.ndarray:
    """Matches that any candidate beats; blocks that will not be searched hold the zero vector instead."""
    skipped = job.bounds < 0
    matches = job.still_matches() if skipped.any() else job.zero_matches()
    matches[~skipped, COST] = NO_COST
    return matches
