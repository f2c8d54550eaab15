"""What `blockmatch predict` reports: a row per frame, and one summary of the clip."""

from collections.abc import Sequence
from typing import Any

from blockmatch.motion.quality import psnr_of_error, structural_similarity
from blockmatch.pipeline import Run
from blockmatch.report.tally import Tally, gap_in_db
from blockmatch.step import Step
from blockmatch.version import __version__


class Summary:
    """Totals for a run's method, its baseline if it has one, and no motion."""

    def __init__(self, run: Run, with_ssim: bool = False) -> None:
        self._run, self._with_ssim = run, with_ssim
        self._tallies = [*(Tally(settings.method) for settings in run.compared), Tally("none")]
        self._ssim_totals = [0.0] * len(self._tallies)
        self._cuts: list[int] = []

    def measure(self, steps: Sequence[Step]) -> list[float]:
        """The heavy part of `add`, for a worker thread. Returns each result's SSIM, if wanted."""
        first = steps[0]
        first.still_mse, first.cut  # noqa: B018
        if not self._with_ssim:
            return []
        still = structural_similarity(first.frame, first.references[0].luma, first.source.bit_depth)
        return [*(step.ssim for step in steps), still]

    def add(self, steps: Sequence[Step], ssims: Sequence[float]) -> None:
        for tally, step in zip(self._tallies, steps, strict=False):
            tally.add(step)
        self._tallies[-1].add_error(steps[0].still_mse, steps[0].source.bit_depth)
        for number, value in enumerate(ssims):
            self._ssim_totals[number] += value
        if steps[0].cut:
            self._cuts.append(steps[0].index)

    @property
    def frames(self) -> int:
        return self._tallies[-1].frames

    def as_dict(self) -> dict[str, Any]:
        run, settings = self._run, self._run.compared[0]
        results = [tally.as_dict() for tally in self._tallies] if self.frames else []
        for result, ssim, training in zip(
            results, self._ssim_totals, [*run.training_seconds, 0], strict=False
        ):
            result["ms_per_frame"] += 1000 * training / self.frames
            if len(run.compared) > 1:
                result["gap"] = gap_in_db(result["psnr"], results[1]["psnr"])
            if self._with_ssim:
                result["ssim"] = ssim / self.frames
        size = run.segments[0]._asdict() if run.segments else {}
        summary = {
            "input": {
                "name": run.clip.name,
                "frames": run.frames_read,
                **size,
                "segments": [segment._asdict() for segment in run.segments],
                "problems": list(run.clip.problems),
            },
            "settings": settings.as_dict(),
            "kind": "forecast" if settings.forecast else "prediction",
            "predicted_frames": self.frames,
            "results": results,
            "cuts": self._cuts,
            "version": __version__,
        }
        if settings.is_srs and size:
            plan, candidates = settings.srs_plan(), settings.candidates(size["height"], size["width"])
            summary["srs"] = {
                "c": plan.c,
                "c_prime": plan.c_prime,
                "dims": plan.dims,
                "max_points": plan.points(candidates),
                "probability": plan.promised(candidates),
                "guarantee": plan.guarantee(candidates),
            }
        return summary


def frame_row(steps: Sequence[Step], with_ssim: bool = False) -> dict[str, Any]:
    """One line of the per-frame CSV."""
    step, *baselines = steps
    row = {
        "frame": step.index,
        "time": round(step.time, 6),
        "psnr": step.psnr,
        "mse": step.mse,
        "ms": round(1000 * step.seconds, 3),
        "comparisons_per_block": step.field.comparisons_per_block,
        "vector_bits_per_pixel": step.vector_bits_per_pixel,
        "none_psnr": psnr_of_error(step.still_mse, step.source.bit_depth),
        "cut": int(step.cut),
        "segment": step.segment,
    }
    for baseline in baselines:
        row |= {"baseline_psnr": baseline.psnr, "gap": gap_in_db(step.psnr, baseline.psnr)}
    return row | ({"ssim": step.ssim} if with_ssim else {})
