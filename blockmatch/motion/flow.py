"""Dense flow grown from block matches, from a coarse level of a pyramid down to single pixels.

At each level small patches settle on sub-pixel vectors and vote for each pixel's flow, which is then
refined. The block matches carry what a pyramid loses: small things that move far.
"""

import itertools
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.core.floats import LANES
from blockmatch.kernels.flow.patches import (
    SIDE,
    Views,
    agreeing_vectors,
    common_vector,
    match_patches,
    spread_patches,
)
from blockmatch.kernels.flow.pyramid import (
    MARGIN,
    Shape,
    double_flow,
    fill_picture,
    halve_picture,
    interleave,
)
from blockmatch.kernels.flow.variational import RING_LINES, RING_ROWS, refine_flow
from blockmatch.search.field import MotionField
from blockmatch.search.prepared import read_only_flat
from blockmatch.util.buffers import aligned_empty
from blockmatch.util.memory import check_memory


class Effort(NamedTuple):
    passes: int  # over the patches
    stride: int  # between patches
    warps: int
    sweeps: int  # for each warp
    smoothness: float
    slope_floor: float  # coarser levels have less noise
    brightness: float


class Seeds(NamedTuple):
    """Block vectors to try, which are NaN where there is none."""

    vectors: np.ndarray = np.full((1, 1, 2), np.nan, np.float32)
    spacing: float = 1

    @classmethod
    def of(cls, field: MotionField) -> "Seeds":
        vectors = np.empty_like(field.vectors)
        agreeing_vectors(field.vectors, vectors)
        return cls(vectors, field.grid.spacing)


_EFFORTS = (  # finest level first
    Effort(0, 0, 1, 3, 0.5, 3.0, 0.2),
    Effort(1, 4, 2, 3, 1.0, 3.0, 0.2),
    Effort(2, 3, 2, 4, 1.0, 3.0, 0.2),
)
_SMALL_LEVEL = 128 * 128  # pixels; so few get the most effort
_SHORTEST_SIDE = 12
_FAINT, _VANISHING = 5, 0.25  # a contrast; and what halving leaves of a period of 3.5 pixels, or less
_SEEDED_LEVELS = 3  # above these, a patch covers many blocks
_NO_TRUST = np.empty(0, np.float32)
FLOW_BYTES_PER_PIXEL = 32
NO_SEEDS = Seeds()


def flow_from_field(field: MotionField, current: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """(H, W, 2) float32: how far each pixel of the luma `current` goes to its place in `reference`.

    The flow stays within the field's radius.
    """
    return grow_flow(current, reference, field.settings.reach(*current.shape), Seeds.of(field))


def grow_flow(first: np.ndarray, second: np.ndarray, reach: int, seeds: Seeds = NO_SEEDS) -> np.ndarray:
    """The flow between two lumas of one shape."""
    levels, coarser = pyramid(first, second, FLOW_BYTES_PER_PIXEL), None
    while levels:
        views, level = levels.pop(), len(levels)
        width, height, _ = views.shape
        is_small = width * height <= _SMALL_LEVEL or min(first.shape) < 2 * _SHORTEST_SIDE
        effort = _EFFORTS[-1 if is_small else min(level, len(_EFFORTS) - 1)]
        begin_level(views, level, coarser, seeds, effort)
        refine(views, effort)
        coarser = views
    return flow_array(views, reach)


def begin_level(views: Views, level: int, coarser: Views | None, seeds: Seeds, effort: Effort) -> None:
    """Take over the coarser level's flow, and let patches vote on it."""
    if coarser is None:
        views.u[:], views.v[:] = (each / 2**level for each in common_vector(seeds.vectors))
    else:
        double_flow(coarser.shape, coarser.u, views.shape, views.u)
        double_flow(coarser.shape, coarser.v, views.shape, views.v)
    if not effort.passes:
        return
    offered, spacing = (each / 2**level for each in (seeds if level < _SEEDED_LEVELS else NO_SEEDS))
    rows, cols = (max(0, -(-(side - SIDE) // effort.stride)) + 1 for side in views.shape[1::-1])
    patches = np.empty((rows, cols, 2), np.float32)
    for number in range(effort.passes):
        match_patches(views, effort.stride, offered, spacing, number > 0, patches)
    spread_patches(views, effort.stride, patches, aligned_empty(len(views.u), np.float32))


def refine(views: Views, effort: Effort, trust: np.ndarray = _NO_TRUST) -> None:
    ring = aligned_empty(RING_ROWS * RING_LINES * views.shape.pitch + MARGIN, np.float32)
    for _ in range(effort.warps):
        refine_flow(
            views, effort.smoothness, effort.brightness, effort.slope_floor, effort.sweeps, trust, ring
        )


def flow_array(views: Views, reach: float) -> np.ndarray:
    width, height, _ = views.shape
    flow = aligned_empty(2 * width * height, np.float32)
    interleave(views.shape, views.u, views.v, float(reach), flow)
    return flow.reshape(height, width, 2)


def empty_planes(shape: Shape, count: int) -> np.ndarray:
    return aligned_empty(count * shape.pitch * (shape.height + 2 * MARGIN), np.float32).reshape(count, -1)


def empty_views(height: int, width: int) -> Views:
    shape = Shape(width, height, -(-width // (2 * LANES)) * 2 * LANES + 2 * MARGIN)
    return Views(shape, *empty_planes(shape, 4))


def pyramid(first: np.ndarray, second: np.ndarray, bytes_per_pixel: int) -> list[Views]:
    """Both lumas at each level, finest first, stretched to span 0 to 255. The flows are yet to be filled."""
    (height, width), (darkest, span) = first.shape, _range(first, second)
    pixels = (height + 2 * MARGIN) * (width + 2 * MARGIN)
    check_memory(pixels * bytes_per_pixel, f"the flow of {width}x{height} frames")
    levels = [views := empty_views(height, width)]
    for luma, plane in ((first, views.first), (second, views.second)):
        fill_picture(views.shape, read_only_flat(luma), darkest, 255 / span, plane)
    while min(levels[-1].shape[:2]) >= 2 * _SHORTEST_SIDE:
        levels.append(halved(levels[-1]))
    return _unaliased(levels)


def _unaliased(levels: list[Views]) -> list[Views]:
    """Without the levels that hold only the aliases of a repeating pattern, which move another way."""
    if _contrast(levels[-1]) < _FAINT:
        for level, (finer, coarser) in enumerate(itertools.pairwise(map(_contrast, levels[1:])), 1):
            if coarser < _VANISHING * finer:
                return levels[:level]
    return levels


def _contrast(views: Views) -> float:
    return float(inner_plane(views.shape, views.first).std())


def inner_plane(shape: Shape, plane: np.ndarray) -> np.ndarray:
    """A view of its last axis as rows and columns, without the margin."""
    rows = plane.reshape(*plane.shape[:-1], -1, shape.pitch)
    return rows[..., MARGIN : MARGIN + shape.height, MARGIN : MARGIN + shape.width]


def halved(views: Views) -> Views:
    half = empty_views((views.shape.height + 1) // 2, (views.shape.width + 1) // 2)
    halve_picture(views.shape, views.first, half.shape, half.first)
    halve_picture(views.shape, views.second, half.shape, half.second)
    return half


def _range(*lumas: np.ndarray) -> tuple[float, float]:
    """The darkest sample and the span of nearly all, so that neither depth nor a hot pixel sets the scale."""
    gap = int(lumas[0].size ** 0.5) // 48 | 1
    samples = np.sort(np.concatenate([luma[::gap, ::gap].ravel() for luma in lumas]), kind="stable")
    darkest, brightest = float(samples[len(samples) // 1000]), float(samples[-1 - len(samples) // 1000])
    whole = max(int(luma.max()) for luma in lumas) - min(int(luma.min()) for luma in lumas)
    return darkest, max(brightest - darkest, whole / 64, 1)
