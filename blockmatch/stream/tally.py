"""Totals over the frames of a clip."""

import math
from dataclasses import dataclass
from typing import Any

from blockmatch.motion.quality import psnr_of_error
from blockmatch.stream.step import Step


def gap_in_db(psnr: float, baseline_psnr: float) -> float:
    """How far below the baseline; two perfect predictions are level."""
    return 0.0 if psnr == baseline_psnr else baseline_psnr - psnr


def without_infinities(value: Any) -> Any:
    """JSON has no infinity, so a perfect prediction's PSNR becomes null."""
    if isinstance(value, dict):
        return {key: without_infinities(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [without_infinities(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass
class Tally:
    """One method's totals. The clip's PSNR is that of the mean squared error, as in FFmpeg."""

    method: str
    frames: int = 0
    perfect_frames: int = 0
    bit_depth: int = 0  # of the first frame; errors at other depths are scaled to it
    error: float = 0.0
    finite_psnr: float = 0.0
    seconds: float = 0.0
    comparisons: int = 0
    blocks: int = 0
    bits_per_pixel: float = 0.0

    def add_error(self, mse: float, bit_depth: int) -> None:
        self.bit_depth = self.bit_depth or bit_depth
        self.frames += 1
        self.error += mse * (((1 << self.bit_depth) - 1) / ((1 << bit_depth) - 1)) ** 2
        if mse:
            self.finite_psnr += psnr_of_error(mse, bit_depth)
        else:
            self.perfect_frames += 1

    def add(self, step: Step) -> None:
        self.add_error(step.mse, step.bit_depth)
        self.seconds += step.seconds
        self.comparisons += step.field.work.comparisons
        self.blocks += step.field.costs.size
        self.bits_per_pixel += step.vector_bits_per_pixel

    @property
    def psnr(self) -> float:
        return psnr_of_error(self.error / self.frames, self.bit_depth)

    def as_dict(self) -> dict[str, Any]:
        """Needs at least one frame."""
        imperfect = self.frames - self.perfect_frames
        return {
            "method": self.method,
            "psnr": self.psnr,
            "mean_psnr": self.finite_psnr / imperfect if imperfect else math.inf,
            "perfect_frames": self.perfect_frames,
            "mse": self.error / self.frames,
            "ms_per_frame": 1000 * self.seconds / self.frames,
            "comparisons_per_block": self.comparisons / (self.blocks or 1),
            "vector_bits_per_pixel": self.bits_per_pixel / self.frames,
        }
