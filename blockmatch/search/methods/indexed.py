"""Any nearest-neighbour index as a block search: it shortlists positions, and the real cost decides."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from blockmatch.ann.shortlist import Model
from blockmatch.ann.trees import TreeModel
from blockmatch.costs import COSTS
from blockmatch.errors import SettingsError
from blockmatch.search.job import Job
from blockmatch.search.methods import full, indexed_codes, indexed_trees, predictive
from blockmatch.search.prepared import PreparedFrame
from blockmatch.settings import Settings

_TREES = ("mtree", "pmtree")


@dataclass(frozen=True, eq=False)
class BlockModel:
    """What an index learnt from a frame. It never changes, so threads may share it and it can be pickled."""

    method: str
    block: int
    learnt: Model | TreeModel | None  # `flat` learns nothing


def _family(settings: Settings) -> ModuleType:
    return indexed_trees if settings.method in _TREES else indexed_codes


def _check_settings(settings: Settings) -> None:
    method = settings.method
    costs = [name for name, cost in COSTS.items() if method == "flat" or _family(settings).takes(cost)]
    if settings.cost not in costs:
        raise SettingsError(
            f"{method} takes the costs {', '.join(costs)}, not {settings.cost}; try the full method"
        )


def train(frame: PreparedFrame, settings: Settings) -> BlockModel:
    _check_settings(settings)
    return BlockModel(
        settings.method,
        settings.block,
        None if settings.method == "flat" else _family(settings).train(frame, settings),
    )


def index_bytes(settings: Settings, pixels: int) -> int:
    return 0 if settings.method == "flat" else pixels * _family(settings).bytes_per_position(settings.method)


def search(job: Job) -> np.ndarray:
    settings, model = job.settings, job.context.model
    _check_settings(settings)
    if not isinstance(model, BlockModel):
        raise SettingsError(f"the model must come from blockmatch.train, not be a {type(model).__name__}")
    if (model.method, model.block) != (settings.method, settings.block):
        raise SettingsError(
            f"the model was trained for {model.method} with block {model.block}, "
            f"not {settings.method} with block {settings.block}"
        )
    if model.learnt is None:
        return full.search(job)
    if settings.is_assisted:
        matches = predictive.search(job)
    else:
        matches = job.still_matches()
        job.work.comparisons += job.bounds.size
    if isinstance(model.learnt, TreeModel):
        indexed_trees.improve(job, model.learnt, matches)
    else:
        indexed_codes.improve(job, model.learnt, matches)
    if settings.is_assisted:
        predictive.polish(job, matches)
    return matches
