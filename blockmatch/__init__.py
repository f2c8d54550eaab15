"""Video block matching: SRS-12, exact search and the classic searches, scored by PSNR."""

import importlib
from typing import TYPE_CHECKING, Any

from blockmatch.errors import (
    BlockmatchError,
    DamageWarning,
    InputError,
    LimitError,
    MissingExtraError,
    OutputError,
    SettingsError,
)
from blockmatch.settings import PRESETS, Settings
from blockmatch.version import __version__

if TYPE_CHECKING:
    from blockmatch import ann
    from blockmatch.arrays import compensate, estimate, psnr, ssim, train
    from blockmatch.pipeline import predict
    from blockmatch.search.field import MotionField
    from blockmatch.step import Step

# Loaded on first use: numba alone takes longer to import than `--help` may take to print.
_HOMES = {
    "MotionField": "search.field",
    "Step": "step",
    "compensate": "arrays",
    "estimate": "arrays",
    "predict": "pipeline",
    "psnr": "arrays",
    "ssim": "arrays",
    "train": "arrays",
    "flow": "dense_flow",
    "camera_motion": "motion.camera",
    "Camera": "motion.camera",
    "draw": "drawing",
    "export": "exporting",
    "load": "io.motion_file",
    "sweep": "report.sweep",
}

__all__ = [
    "PRESETS",
    "BlockmatchError",
    "DamageWarning",
    "InputError",
    "LimitError",
    "MissingExtraError",
    "MotionField",
    "OutputError",
    "Settings",
    "SettingsError",
    "Step",
    "__version__",
    "ann",
    "compensate",
    "estimate",
    "predict",
    "psnr",
    "ssim",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'blockmatch' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"blockmatch.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
