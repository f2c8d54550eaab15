"""What `blockmatch predict` reports: a row per frame, and one summary of the clip."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from blockmatch.errors import SettingsError
from blockmatch.motion.quality import psnr_of_error, structural_similarity
from blockmatch.stream.run import Run
from blockmatch.stream.step import Step
from blockmatch.stream.tally import Tally, gap_in_db
from blockmatch.version import __version__

_CAMERA_COLUMNS = ("dx", "dy", "rotation", "zoom", "residual", "support")


@dataclass(frozen=True)
class Extras:
    """The figures that are worked out only on request."""

    ssim: bool = False
    camera: bool = False
    foreground: bool = False
    residual_atoms: int | None = None


class Scored(NamedTuple):
    steps: Sequence[Step]
    row: dict[str, Any]
    ssims: list[float]


class Summary:
    """Totals for a run's method, its baseline if it has one, and no motion."""

    def __init__(self, run: Run, extras: Extras, keeps_rows: bool = False) -> None:
        self._run, self._extras = run, extras
        self._tallies = [*(Tally(settings.method) for settings in run.compared), Tally("none")]
        self._ssim_totals = [0.0] * len(self._tallies)
        self._cuts: list[int] = []
        self._rows: list[dict[str, Any]] | None = [] if keeps_rows else None
        self._coder = None
        if extras.residual_atoms is not None:
            from blockmatch.report.residual import ResidualCoder

            if run.compared[0].forecast:
                raise SettingsError("a forecast never sees the real frame, so it has no residual to code")
            self._coder = ResidualCoder(extras.residual_atoms, seed=run.compared[0].seed)

    def score(self, steps: Sequence[Step]) -> Scored:
        """The heavy part of `add`, for a worker thread."""
        first, ssims = steps[0], []
        if self._extras.ssim:
            still = structural_similarity(*first.lumas, first.bit_depth)
            ssims = [*(step.ssim for step in steps), still]
        return Scored(steps, _frame_row(steps, self._extras), ssims)

    def add(self, scored: Scored) -> dict[str, Any]:
        """Take frames in order. Returns the frame's line of the CSV."""
        steps, row, ssims = scored
        first = steps[0]
        for tally, step in zip(self._tallies, steps, strict=False):
            tally.add(step)
        self._tallies[-1].add_error(first.still_mse, first.bit_depth)
        for number, value in enumerate(ssims):
            self._ssim_totals[number] += value
        if first.cut:  # listed by the first frame of the new scene
            self._cuts.append(
                first.reference_frames[0] if first.field.settings.direction == "next" else first.index
            )
        if self._coder:
            coded = self._coder.add(first)
            row |= {"residual_psnr": coded.psnr, "residual_bits_per_pixel": coded.bits_per_pixel}
        if self._rows is not None:
            self._rows.append(row)
        return row

    def _results(self) -> list[dict[str, Any]]:
        run, frames = self._run, self._tallies[-1].frames
        results = [tally.as_dict() for tally in self._tallies] if frames else []
        for result, ssim, training in zip(
            results, self._ssim_totals, [*run.training_seconds, 0], strict=False
        ):
            result["ms_per_frame"] += 1000 * training / frames
            if len(run.compared) > 1:
                result["gap"] = gap_in_db(result["psnr"], results[1]["psnr"])
            if self._extras.ssim:
                result["ssim"] = ssim / frames
        return results

    def as_dict(self) -> dict[str, Any]:
        run, settings = self._run, self._run.compared[0]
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
            "predicted_frames": self._tallies[-1].frames,
            "results": self._results(),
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
        if self._coder:
            summary["residual"] = self._coder.as_dict()
        if self._rows is not None:
            summary["per_frame"] = self._rows
        return summary


def _frame_row(steps: Sequence[Step], extras: Extras) -> dict[str, Any]:
    step, *baselines = steps
    row: dict[str, Any] = {
        "frame": step.index,
        "time": round(step.time, 6),
        "psnr": step.psnr,
        "mse": step.mse,
        "ms": round(1000 * step.seconds, 3),
        "comparisons_per_block": step.field.comparisons_per_block,
        "vector_bits_per_pixel": step.vector_bits_per_pixel,
        "none_psnr": psnr_of_error(step.still_mse, step.bit_depth),
        "cut": int(step.cut),
        "segment": step.segment,
    }
    for baseline in baselines:
        row |= {"baseline_psnr": baseline.psnr, "gap": gap_in_db(step.psnr, baseline.psnr)}
    if extras.ssim:
        row["ssim"] = step.ssim
    if extras.camera:
        camera = step.camera.as_dict() if step.camera else {}
        row |= {f"camera_{name}": camera.get(name) for name in _CAMERA_COLUMNS}
    if extras.foreground:
        found = step.foreground
        row["foreground_share"] = float(found.mask.mean()) if found else None
        row["foreground_boxes"] = [list(map(int, box)) for box in found.boxes] if found else None
    return row | {"reference": step.reference_frames[0]}
