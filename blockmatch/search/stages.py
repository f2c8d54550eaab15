"""The stages that every method shares: search each reference, keep the best, refine, make the field."""

import functools
import importlib
import operator
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from blockmatch.kernels.block.window import COST, NO_COST, split_matches
from blockmatch.methods import method_named
from blockmatch.search.confidence import confidence_of
from blockmatch.search.field import Mix, MotionField
from blockmatch.search.grid import Grid
from blockmatch.search.job import Context, Job, Work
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


def method_module(method: str) -> ModuleType:
    return _module(method_named(method).module)


def find_field(
    current: PreparedFrame, references: Sequence[PreparedFrame], settings: Settings, context: Context,
    previous: int | None = None,
) -> MotionField:  # fmt: skip
    """Match frames of one shape and depth, and keep each block's best reference.

    With direction `both`, the best of the first `previous` references is averaged with the best of the rest.
    """
    found = search_each(current, references[:previous], settings, context)
    field = best_field(found)
    if previous is not None:
        average_in(
            field, best_field(search_each(current, references[previous:], settings, context)), previous
        )
    if settings.mix > 1:
        from blockmatch.search.sparse import add_mix

        add_mix(field, [each.job for each in found])
    return field


def search_each(
    current: PreparedFrame, references: Sequence[PreparedFrame], settings: Settings, context: Context
) -> list[Found]:
    """Search the references in turn. A farther one is searched only for what beats the nearer ones."""
    grid, search = Grid.of(settings, current.luma.shape), method_module(settings.method).search
    found: list[Found] = []
    work, bounds = Work(), None
    for reference in references:
        job = Job(current, reference, settings, grid, context, work, bounds)
        if settings.radius == "auto" and method_named(settings.method).auto == "shared":
            job = in_shared_window(job)
        if settings.skip_still and not found:
            from blockmatch.search.still import moving_blocks

            job = job.with_bounds(np.where(moving_blocks(job), NO_COST, -1))
        found.append(Found(job, search(job)))
        work.radius = max(work.radius, job.radius)
        if len(found) < len(references):
            bounds = np.minimum(job.bounds, found[-1].matches[..., COST] - 1)
    return found


def best_field(found: Sequence[Found]) -> MotionField:
    """Keep each block's best match, and refine it. This uses up the first reference's matches."""
    (first, matches), jobs = found[0], [each.job for each in found]
    settings, grid, chosen = first.settings, first.grid, np.zeros(first.bounds.shape, np.int32)
    for number, (job, other) in enumerate(found[1:], 1):
        wins = other[..., COST] <= job.bounds
        matches[wins], chosen[wins] = other[wins], number
    if settings.subpel > 1 or settings.smoothness:
        refine_matches(jobs, matches, chosen, first.bounds >= 0)
    vectors, whole = np.empty((*chosen.shape, 2), np.float32), np.empty(chosen.shape, np.int64)
    split_matches(matches, settings.subpel, vectors, whole)
    costs = whole if first.cost.unit == 1 else whole / first.cost.unit
    variant, sources = (
        max(jobs, key=operator.attrgetter("high")).variant(),
        [job.reference.source() for job in jobs],
    )
    confidence = functools.partial(
        confidence_of, variant, sources, matches, chosen, settings, grid, first.unit_cost()
    )
    return MotionField(
        vectors, costs, chosen, settings, grid, first.current.bit_depth, confidence, None, first.work
    )


def average_in(field: MotionField, other: MotionField, first_reference: int) -> None:
    """Make `field` predict the mean of its match and the `other`'s, whose references follow its own."""
    halves = np.full((2, *field.grid.shape), 0.5, np.float32)
    field.mix = Mix(other.vectors[None], other.references[None] + first_reference, halves)
    field.work += other.work


def train_model(frame: PreparedFrame, settings: Settings) -> Any:
    """What the method learns from a frame, for `Context.model`; None if it learns nothing."""
    Grid.of(settings, frame.luma.shape)  # refuses a frame that is too small
    return method_module(settings.method).train(frame, settings) if is_trained(settings) else None


def is_trained(settings: Settings) -> bool:
    return hasattr(method_module(settings.method), "train")
