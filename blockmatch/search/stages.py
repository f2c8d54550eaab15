"""The stages that every method shares: search each reference, keep the best, refine, make the field."""

import functools
import importlib
import operator
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from blockmatch.errors import InputError, LimitError
from blockmatch.kernels.block.window import COST, COST_UNITS, NO_COST, split_matches
from blockmatch.methods import METHODS
from blockmatch.search.confidence import confidence_of
from blockmatch.search.field import Mix, MotionField
from blockmatch.search.job import Context, Job, Work
from blockmatch.search.prepared import PreparedFrame
from blockmatch.search.refine import refine_matches
from blockmatch.settings import Settings

MAX_SIDE = 2**15


@functools.cache
def method_module(method: str) -> ModuleType:
    return importlib.import_module(f"blockmatch.search.{METHODS[method].module}")


def check_shape(settings: Settings, height: int, width: int) -> None:
    if min(height, width) < settings.block:
        raise InputError(f"a {width}x{height} frame is too small for blocks of {settings.block} pixels")
    if max(height, width) > MAX_SIDE:
        raise LimitError(f"a {width}x{height} frame is too long; the limit is {MAX_SIDE} pixels a side")


def find_field(
    current: PreparedFrame,
    references: Sequence[PreparedFrame],
    settings: Settings,
    context: Context,
    previous: int | None = None,
) -> MotionField:
    """Match frames of one checked shape and depth.

    With direction `both`, the first `previous` references are averaged with the rest.
    """
    work = Work()
    matches, chosen, jobs = _best_matches(current, references[:previous], settings, context, work)
    vectors, costs = _vectors_and_costs(matches, settings)
    shape, widest = current.luma.shape, max(jobs, key=operator.attrgetter("high"))
    sources = [job.reference.source() for job in jobs]
    confidence = functools.partial(
        confidence_of, widest.variant(), sources, matches, chosen, settings, shape, jobs[0].unit_cost()
    )
    field = MotionField(vectors, costs, chosen, settings, shape, current.bit_depth, confidence, None, work)
    if previous is not None:
        further, further_chosen, _ = _best_matches(current, references[previous:], settings, context, work)
        halves = np.full((2, *chosen.shape), 0.5, np.float32)
        field.mix = Mix(
            _vectors_and_costs(further, settings)[0][None], further_chosen[None] + previous, halves
        )
    if settings.mix > 1:
        from blockmatch.search.sparse import add_mix

        add_mix(field, jobs)
    return field


def _best_matches(
    current: PreparedFrame,
    references: Sequence[PreparedFrame],
    settings: Settings,
    context: Context,
    work: Work,
) -> tuple[np.ndarray, np.ndarray, list[Job]]:
    grid, search = settings.grid(current.height, current.width), method_module(settings.method).search
    first = Job(current, references[0], settings, _no_bounds(grid), context, work)
    if settings.skip_still:
        from blockmatch.search.still import moving_blocks

        first.bounds = np.where(moving_blocks(first), NO_COST, -1)
    matches, chosen, jobs = search(first), np.zeros(grid, np.int32), [first]
    for number, reference in enumerate(references[1:], 1):
        bounds = np.minimum(first.bounds, matches[..., COST] - 1)  # a farther reference must do better
        jobs.append(Job(current, reference, settings, bounds, context, work))
        found = search(jobs[-1])
        wins = found[..., COST] <= bounds
        matches[wins], chosen[wins] = found[wins], number
    if settings.subpel > 1 or settings.smoothness:
        refine_matches(jobs, matches, chosen, first.bounds >= 0)
    return matches, chosen, jobs


@functools.lru_cache(maxsize=4)
def _no_bounds(grid: tuple[int, int]) -> np.ndarray:
    return np.full(grid, NO_COST)


def train_model(frame: PreparedFrame, settings: Settings) -> Any:
    """What the method learns from a frame, for `Context.model`; None if it learns nothing."""
    return method_module(settings.method).train(frame, settings) if is_trained(settings) else None


def is_trained(settings: Settings) -> bool:
    return hasattr(method_module(settings.method), "train")


def _vectors_and_costs(matches: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    rows, cols, _ = matches.shape
    vectors, costs = np.empty((rows, cols, 2), np.float32), np.empty((rows, cols), np.int64)
    split_matches(matches, settings.subpel, vectors, costs)
    return vectors, costs / COST_UNITS[settings.cost] if settings.cost in COST_UNITS else costs
