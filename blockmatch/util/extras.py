"""Imports of optional dependencies."""

import importlib
from types import ModuleType

from blockmatch.errors import MissingExtraError


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, or say how to install the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'{module} is not installed; in the blockmatch checkout, run: pip install ".[{extra}]"'
        ) from error
