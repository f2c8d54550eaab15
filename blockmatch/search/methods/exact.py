"""Exhaustive search, pruned by a lower bound: it returns exactly what `full` does.

Cut a block into 4x4 parts. The differences of the parts' sums bound SAD from below, and their squares,
divided by a part's area, bound SSD. So do the lowest frequencies of those sums, which regroup far better.
"""

import functools
import math

import numpy as np

from blockmatch.kernels.pruned.projection import TILE, Projection
from blockmatch.kernels.pruned.scan import Rule
from blockmatch.kernels.pruned.sums import SUMS_ACROSS, project_sums, rotate_sums
from blockmatch.search.job import Job
from blockmatch.search.methods import full, predictive
from blockmatch.search.methods.projected import (
    IN_PLACE,
    Projector,
    is_worth_regrouping,
    may_regroup,
    padded_weights,
    project_all,
    regrouping_bytes,
    sample_range,
    scan,
    tile_grid,
    tiled_projection,
)
from blockmatch.settings import Settings
from blockmatch.util.buffers import aligned_empty

_WIDEST_SUM = 2**13  # sixteen squared differences of such sums fit 32 bits
_FREQUENCIES = sorted(np.ndindex(SUMS_ACROSS, SUMS_ACROSS), key=lambda each: math.hypot(*each))[:6]
_DCT_UNIT = 64
_PIXELS_PER_COMPARISON = 500  # past this rate, scanning the sums in place is quicker than the regrouped index


@functools.cache
def _dct() -> tuple[np.ndarray, float]:
    """Rounded DCT weights (frequency, 16 sums), and the most that they stretch a vector."""
    waves = np.cos(np.outer(range(SUMS_ACROSS), np.arange(0.5, SUMS_ACROSS)) * np.pi / SUMS_ACROSS)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    weights = np.rint([np.outer(waves[y], waves[x]).ravel() * _DCT_UNIT for y, x in _FREQUENCIES])
    return weights.astype(np.int16), float(np.linalg.norm(weights, 2)) * 1.0001


@functools.cache
def _pixel_weights(block: int, as_frequencies: bool) -> np.ndarray:
    masks = np.arange(block) // (block // SUMS_ACROSS) == np.arange(SUMS_ACROSS)[:, None]
    parts = np.einsum("iy,jx->ijyx", masks, masks).reshape(-1, block, block)
    return padded_weights(np.tensordot(_dct()[0], parts, 1) if as_frequencies else parts)


def _sums(job: Job, centre: int, factor: float) -> Projector:
    reference, block, (rows, cols, lead) = job.reference, job.settings.block, tile_grid(job)
    side = block // SUMS_ACROSS
    pitch = (cols * TILE + 2 * side + 15) & -16 | 16

    def create() -> Projection:
        offsets = np.array([(y * pitch + x) * side for y in range(SUMS_ACROSS) for x in (0, 2)])
        words, weights = (
            aligned_empty((rows * TILE + 3 * side) * pitch, np.int32),
            _pixel_weights(block, False),
        )
        return Projection(
            words, offsets, TILE * pitch, TILE, pitch, rows, cols, lead, weights, centre, factor, IN_PLACE
        )

    def fill(sums: Projection, groups: np.ndarray) -> None:
        scratch = np.empty(pitch + 2 * side + 32, np.int32)
        project_sums(
            job.variant(), reference.planes(), reference.stride, reference.origin, sums, groups, scratch
        )

    return Projector(("sums", centre, factor), create, fill)


def _frequencies(job: Job, centre: int, factor: float) -> Projector:
    def create() -> Projection:
        weights = _pixel_weights(job.settings.block, True)
        rotated = tiled_projection(*tile_grid(job), len(_FREQUENCIES), weights, centre, factor / _DCT_UNIT)
        sums = project_all(job, _sums(job, centre, factor))
        rotate_sums(sums, _dct()[0].view(np.int32).ravel(), 1 / _DCT_UNIT, rotated)
        return rotated

    return Projector(("frequencies", centre, factor), create)


def index_bytes(settings: Settings, pixels: int) -> int:
    return regrouping_bytes(len(_FREQUENCIES), pixels) if may_regroup(settings, pixels) else 5 * pixels


def search(job: Job) -> np.ndarray:
    if not job.cost.has_bound:
        return full.search(job)
    centre, width = sample_range(job)
    area = (job.settings.block // SUMS_ACROSS) ** 2
    factor = 0.5 ** max(0, (area * width // _WIDEST_SUM).bit_length())
    gain = area ** (job.cost.power - 1) * factor**job.cost.power
    slack = 1e-6 if factor == 1 else 4.1  # rounding moves each of the 16 differences by at most 1
    matches = predictive.search(job)
    if job.cost.is_euclidean and is_worth_regrouping(job, matches):
        # This finishes most blocks. It leaves those that its looser bound prunes badly, and ties at cost 0.
        job = job.with_bounds(job.bounds.copy())
        rule = Rule(
            1.0,
            gain * (_dct()[1] / _DCT_UNIT) ** 2,
            slack + math.sqrt(len(_FREQUENCIES)) + 0.1,
            patience=1 + job.current.luma.size // _PIXELS_PER_COMPARISON,
        )
        scan(job, matches, rule, _frequencies(job, centre, factor), is_regrouped=True)
    scan(job, matches, Rule(1.0, gain, slack, seeks_ties=True), _sums(job, centre, factor))
    return matches
