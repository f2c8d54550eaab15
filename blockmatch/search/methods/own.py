"""A user's own search: a function that gives the vectors. Their costs are computed here."""

import dataclasses
import traceback
from pathlib import Path

import numpy as np

from blockmatch.errors import MethodError, SettingsError
from blockmatch.kernels.block.window import COST, NO_COST
from blockmatch.methods import OwnMethod
from blockmatch.search.job import Job
from blockmatch.search.methods.positions import Queries, whole_area
from blockmatch.search.prepared import read_only


def search(job: Job) -> np.ndarray:
    vectors = _checked(_call(job), job) * (job.bounds >= 0)[..., None]
    # A block further outside the frame than this reads the same repeated edge.
    area, (x, y) = whole_area(job), (job.grid.corners() + vectors).reshape(-1, 2).T
    x, y = x.clip(area.left, area.right - 1), y.clip(area.top, area.bottom - 1)
    matches = job.zero_matches()
    matches[..., COST] = NO_COST
    every_block = Queries.of(job, np.arange(len(x)))
    job.work.comparisons += every_block.rerank(
        job, area, ((y - area.top) * area.width + x - area.left)[:, None], matches
    )
    return matches


def _call(job: Job) -> np.ndarray:
    method = job.settings.method
    if not isinstance(method, OwnMethod):
        raise SettingsError(f"{method} is only a name here, and is not imported; give the function itself")
    settings = dataclasses.replace(job.settings, radius=job.radius)
    try:
        return np.asarray(
            method.function(read_only(job.current.luma), read_only(job.reference.luma), settings)
        )
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)[1:2]
        place = "".join(f" at line {each.lineno} of {Path(each.filename).name}" for each in frames)
        cause = " ".join(str(error).split())
        raise MethodError(f"{method} raised {type(error).__name__}{place}: {cause}") from error


def _checked(vectors: np.ndarray, job: Job) -> np.ndarray:
    """In whole pixels."""
    method, wanted, radius = job.settings.method, (*job.grid.shape, 2), job.radius
    if vectors.shape != wanted or vectors.dtype.kind not in "uif":
        found = f"{vectors.dtype} of shape {vectors.shape}" if vectors.ndim else repr(vectors.item())[:40]
        raise MethodError(f"{method} must return numbers of shape {wanted}, not {found}")
    if not np.isfinite(vectors).all():
        raise MethodError(f"{method} returned a vector that is NaN or infinite")
    whole = np.rint(vectors.astype(np.float64))
    if (longest := np.abs(whole).max()) > radius and radius < max(job.grid.frame_shape):
        raise MethodError(f"{method} returned an offset of {longest:g} pixels, beyond the radius of {radius}")
    return whole.clip(-job.radius, job.radius).astype(np.int64)
