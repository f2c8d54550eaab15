"""The stages that every method shares: search each reference, keep the best, refine, make the field."""

import functools
import importlib
import operator
from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from blockmatch.costs import COSTS
from blockmatch.errors import SettingsError
from blockmatch.kernels.block.window import COST, NO_COST, split_matches
from blockmatch.kernels.search.given import score_vectors
from blockmatch.search.confidence import confidence_of
from blockmatch.search.exposure import has_exposure_changed
from blockmatch.search.field import Mix, MotionField
from blockmatch.search.grid import Grid
from blockmatch.search.job import Context, Job, Work
from blockmatch.search.masking import masked_blocks, stilled, without_hot_pixels
from blockmatch.search.prepared import PreparedFrame
from blockmatch.search.radius import in_shared_window
from blockmatch.search.refine import refine_matches
from blockmatch.settings import Settings


class Found(NamedTuple):
    """One reference's whole-pixel vectors and costs, as its job's `search` returns them."""

    job: Job
    matches: np.ndarray


@functools.cache
def _module(name: str) -> ModuleType:
    return importlib.import_module(f"blockmatch.search.methods.{name}")


def method_module(settings: Settings) -> ModuleType:
    return _module(settings.traits.module)


def find_field(
    current: PreparedFrame, references: Sequence[PreparedFrame], settings: Settings, context: Context,
    previous: int | None = None,
) -> MotionField:  # fmt: skip
    """Match frames of one shape and depth, and keep each block's best reference.

    With direction `both`, the best of the first `previous` references is averaged with the best of the rest.
    """
    if settings.is_priced and any(frame.mask is not None for frame in (current, *references)):
        raise SettingsError("rate and min_block cannot be combined with a mask, or with NaN samples")
    if not (settings.any_exposure or settings.deform):
        return _field_of(current, references, settings, context, previous)
    frames, searched = without_hot_pixels([current, *references]) or [current, *references], settings
    is_watched = settings.any_exposure and not COSTS[settings.cost].is_normalised
    if is_watched and any(has_exposure_changed(frames[0], each, context) for each in frames[1:]):
        searched = replace(settings, cost="zncc", any_exposure=False)
    field = _field_of(frames[0], frames[1:], searched, context, previous)
    if settings.deform or (searched is settings and frames[0] is current):
        return field
    return _scored_anew(field, current, references[:previous], settings, context)


def _field_of(
    current: PreparedFrame, references: Sequence[PreparedFrame], settings: Settings, context: Context,
    previous: int | None,
) -> MotionField:  # fmt: skip
    found = search_each(current, references[:previous], settings, context)
    field = best_field(found, settings)
    if previous is not None:
        others = search_each(current, references[previous:], settings, context)
        average_in(field, best_field(others, settings), previous)
    if settings.mix > 1:
        from blockmatch.search.sparse import add_mix

        add_mix(field, [each.job for each in found])
    return field


def search_each(
    current: PreparedFrame, references: Sequence[PreparedFrame], settings: Settings, context: Context
) -> list[Found]:
    """Search the references in turn. A farther one is searched only for what beats the nearer ones."""
    settings = settings.unpriced
    grid, search = Grid.of(settings, current.luma.shape), method_module(settings).search
    found: list[Found] = []
    work, masked = Work(), masked_blocks(grid, [current, *references])
    bounds = None if masked is None else np.where(masked, -1, NO_COST)
    for reference in references:
        job = Job(current, reference, settings, grid, context, work, bounds)
        if masked is not None and not job.cost.is_normalised:
            job = job.with_frames(stilled(current, reference, grid, masked), reference)
        if settings.radius == "auto" and settings.traits.auto == "shared":
            job = in_shared_window(job)
        if settings.skip_still and not found:
            from blockmatch.search.still import moving_blocks

            job = job.with_bounds(np.where(moving_blocks(job), job.bounds, -1))
        job.masked = masked
        found.append(Found(job, search(job)))
        work.radius = max(work.radius, job.radius)
        if len(found) < len(references):
            bounds = np.minimum(job.bounds, found[-1].matches[..., COST] - 1)
    return found


def best_field(found: Sequence[Found], settings: Settings) -> MotionField:
    """Keep each block's best match, and refine it. This uses up the first reference's matches."""
    (first, matches), jobs = found[0], [each.job for each in found]
    grid, chosen = first.grid, np.zeros(shape := first.bounds.shape, np.int32)
    for number, (job, other) in enumerate(found[1:], 1):
        wins = other[..., COST] <= job.bounds
        matches[wins], chosen[wins] = other[wins], number
    sizes = None
    if settings.is_priced:
        from blockmatch.search.partition import partitioned

        matches, chosen, sizes = partitioned(jobs, settings, matches, chosen)
    judged, outliers = chosen, None
    if (masked := first.masked) is not None:
        matches[masked], judged = 0, np.where(masked, -1, chosen)
    if settings.deform:
        from blockmatch.search.deform import deform

        vectors, outliers = deform(first, matches)
        whole, judged = matches[..., COST], np.where(outliers, -1, judged)
    else:
        if (settings.subpel > 1 or settings.smoothness) and not settings.is_priced:
            refine_matches(jobs, matches, chosen, first.bounds >= 0)
        vectors, whole = np.empty((*shape, 2), np.float32), np.empty(shape, np.int64)
        split_matches(matches, settings.subpel, vectors, whole)
    costs = first.cost.in_units(whole)
    variant = (max(jobs, key=operator.attrgetter("high")) if len(jobs) > 1 else first).variant()
    sources = [job.reference.source() for job in jobs]
    confidence = functools.partial(
        confidence_of, variant, sources, matches, judged, settings, grid, first.reference.mask
    )
    return MotionField(
        vectors, costs, chosen, settings, grid, first.current.bit_depth, confidence, None, first.work,
        masked, outliers, sizes if settings.is_split else None,
    )  # fmt: skip


def _scored_anew(
    field: MotionField, current: PreparedFrame, references: Sequence[PreparedFrame], settings: Settings,
    context: Context,
) -> MotionField:  # fmt: skip
    """The field with the costs of these frames and `settings`, which were not those searched."""
    steps, whole = (
        np.rint(field.vectors * settings.subpel).astype(np.int64),
        np.zeros(field.grid.shape, np.int64),
    )
    for number, reference in enumerate(references):
        job, blocks = (
            Job(current, reference, settings, field.grid, context, field.work),
            field.references == number,
        )
        if field.masked is not None:
            blocks &= ~field.masked
        score_vectors(job.variant(settings.subpel), job.pair(settings.subpel), blocks, steps, whole)
    return replace(field, settings=settings, costs=COSTS[settings.cost].in_units(whole))


def average_in(field: MotionField, other: MotionField, first_reference: int) -> None:
    """Make `field` predict the mean of its match and the `other`'s, whose references follow its own."""
    halves = np.full((2, *field.grid.shape), 0.5, np.float32)
    field.mix = Mix(other.vectors[None], other.references[None] + first_reference, halves)
    field.work += other.work


def train_model(frame: PreparedFrame, settings: Settings) -> Any:
    """What the method learns from a frame, for `Context.model`; None if it learns nothing."""
    if not is_trained(settings):
        return None
    Grid.of(settings, frame.luma.shape)  # refuses a frame that is too small
    return method_module(settings).train(frame, settings.unpriced)


def is_trained(settings: Settings) -> bool:
    return "train" in vars(method_module(settings))
