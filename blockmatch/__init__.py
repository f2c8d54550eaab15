"""Video block matching: SRS-12, exact search and the classic searches, scored by PSNR."""

import importlib
from typing import TYPE_CHECKING, Any

from blockmatch import ann
from blockmatch.errors import (
    BlockmatchError,
    ClusterError,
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
    from blockmatch.drawing.clips import overlay
    from blockmatch.drawing.styles import draw
    from blockmatch.exporting.clips import export
    from blockmatch.motion.camera import Camera, camera_motion
    from blockmatch.motion.dense_flow import flow
    from blockmatch.motion.estimation import compensate, estimate, psnr, ssim, train
    from blockmatch.report.residual import ResidualCoder
    from blockmatch.search.field import MotionField
    from blockmatch.stream.motion_file import load
    from blockmatch.stream.run import predict
    from blockmatch.stream.step import Step
    from blockmatch.sweeping.plan import sweep

# Loaded on first use: numba alone takes longer to import than `--help` may take to print.
_HOMES = {
    "Camera": "motion.camera",
    "camera_motion": "motion.camera",
    "compensate": "arrays",
    "draw": "drawing",
    "estimate": "arrays",
    "export": "exporting",
    "flow": "dense_flow",
    "load": "io.motion_file",
    "MotionField": "search.field",
    "overlay": "overlaying",
    "predict": "pipeline",
    "psnr": "arrays",
    "ResidualCoder": "report.residual",
    "ssim": "arrays",
    "Step": "step",
    "sweep": "report.sweep",
    "train": "arrays",
}

__all__ = [
    "PRESETS",
    "BlockmatchError",
    "Camera",
    "ClusterError",
    "DamageWarning",
    "InputError",
    "LimitError",
    "MissingExtraError",
    "MotionField",
    "OutputError",
    "ResidualCoder",
    "Settings",
    "SettingsError",
    "Step",
    "__version__",
    "ann",
    "camera_motion",
    "compensate",
    "draw",
    "estimate",
    "export",
    "flow",
    "load",
    "overlay",
    "predict",
    "psnr",
    "ssim",
    "sweep",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'blockmatch' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"blockmatch.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
