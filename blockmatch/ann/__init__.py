"""Nearest-neighbour indexes over plain vectors: `create(name).fit(vectors).search(queries, k)`."""

import dataclasses
import importlib
from typing import TYPE_CHECKING, Any

from blockmatch.errors import SettingsError
from blockmatch.methods import INDEX_NAMES, INDEXES, METRICS

if TYPE_CHECKING:
    from blockmatch.ann.index import Index

__all__ = ["INDEX_NAMES", "METRICS", "create", "parameters_of"]


def create(name: str, seed: int = 0, **parameters: Any) -> "Index":
    """An unfitted index. `parameters_of(name)` lists what it takes; None means a parameter's default."""
    parameters = {key: value for key, value in parameters.items() if value is not None}
    known = parameters_of(name)
    for key in parameters:
        if key not in known:
            raise SettingsError(f"{name} has no parameter {key!r}; it takes {', '.join(known)}")
    return _index_class(name)(seed=seed, **parameters)


def parameters_of(name: str) -> tuple[str, ...]:
    """The keywords that `create` accepts for this index, beside `seed`."""
    return tuple(field.name for field in dataclasses.fields(_index_class(name)) if field.name != "seed")


def _index_class(name: str) -> "type[Index]":
    if name not in INDEX_NAMES:
        raise SettingsError(f"there is no index {name!r}; choose from {', '.join(INDEX_NAMES)}")
    module, attribute = INDEXES[name]
    return getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
