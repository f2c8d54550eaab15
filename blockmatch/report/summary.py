"""What `blockmatch predict` reports: a row per frame, and one summary of the clip."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from blockmatch.errors import SettingsError
from blockmatch.motion.camera import CAMERA_COLUMNS, unknown_note
from blockmatch.motion.dissolves import Dissolves
from blockmatch.motion.pressed import is_held_back
from blockmatch.motion.quality import psnr_of_error
from blockmatch.motion.ssim import structural_similarity
from blockmatch.report.guarantee import guarantee_in_words, measured_in_words
from blockmatch.search.grid import Grid
from blockmatch.search.presets import describe, label, preset_of, srs_in_effect
from blockmatch.stream.matching import Search
from blockmatch.stream.references import ReferencePlan
from blockmatch.stream.run import Run
from blockmatch.stream.step import Step
from blockmatch.stream.totals import Score, Totals, gap_in_db
from blockmatch.version import __version__

_CAMERA_BYTES, _FOREGROUND_BYTES, _RESIDUAL_BYTES = 40, 80, 32


@dataclass(frozen=True)
class Extras:
    """The figures that are worked out only on request."""

    ssim: bool = False
    camera: bool = False
    foreground: bool = False
    residual_atoms: int | None = None
    yuv: bool = False

    @property
    def bytes_per_pixel(self) -> int:
        """What they take for a frame, at their peak."""
        return max(
            _CAMERA_BYTES * self.camera,
            _FOREGROUND_BYTES * self.foreground,
            _RESIDUAL_BYTES * bool(self.residual_atoms),
        )


class Scored(NamedTuple):
    steps: Sequence[Step]
    row: dict[str, Any]
    scores: list[Score]  # of each step, and then of no motion
    is_held_back: bool


class Summary:
    """Totals for a run's method, its baseline if it has one, and no motion."""

    def __init__(self, run: Run, search: Search, extras: Extras, keeps_rows: bool = False) -> None:
        self._run, self._search, self._extras = run, search, extras
        self._totals = [Totals() for _ in range(len(search.compared) + 1)]
        self._cuts: list[int] = []
        self.dissolves = Dissolves()  # which is shown every frame, predicted or not
        self._held_back: list[int] = []
        self._first_step = run.clip.first_index + 1
        self._unknown_cameras = 0
        self._rows: list[dict[str, Any]] | None = [] if keeps_rows else None
        self._coder = None
        if extras.residual_atoms is not None:
            from blockmatch.report.residual import ResidualCoder

            if search.compared[0].forecast:
                raise SettingsError("a forecast never sees the real frame, so it has no residual to code")
            self._coder = ResidualCoder(extras.residual_atoms, seed=search.compared[0].seed)

    def score(self, steps: Sequence[Step]) -> Scored:
        """The heavy part of `add`, for a worker thread."""
        first, exact_costs = steps[0], steps[1].field.costs if len(steps) > 1 else None
        scores = [Score.of(step, exact_costs, first.still_mse) for step in steps]
        scores.append(scores[0].without_motion())
        if self._extras.ssim:
            ssims = (
                *(step.ssim for step in steps),
                structural_similarity(*first.lumas, first.bit_depth, first.mask),
            )
            scores = [score._replace(ssim=ssim) for score, ssim in zip(scores, ssims, strict=True)]
        row = _frame_row(steps, self._extras)
        if self._extras.yuv:
            predictions = (*(step.predicted_planes() for step in steps), first.matched[1].planes())
            scores = [
                score.with_chroma(planes, first.matched[0])
                for score, planes in zip(scores, predictions, strict=True)
            ]
            row |= scores[0].chroma_psnrs(first.bit_depth)
        is_held = is_held_back(first.field, first.lumas, first.index - self._first_step) and not first.cut
        return Scored(steps, row, scores, is_held)

    def add(self, scored: Scored) -> dict[str, Any]:
        """Take frames in order. Returns the frame's line of the CSV."""
        (first, *_), row, scores, is_held = scored
        self._held_back += [first.index] * is_held
        for totals, score in zip(self._totals, scores, strict=True):
            totals.add(score)
        if first.cut:  # listed by the first frame of the new scene
            self._cuts.append(
                first.reference_frames[0] if first.field.settings.direction == "next" else first.index
            )
        if self._extras.camera or self._extras.foreground:
            self._unknown_cameras += bool(first.camera and not first.camera.is_known)
        if self._coder:
            coded = self._coder.add(first)
            row |= {"residual_psnr": coded.psnr, "residual_bits_per_pixel": coded.bits_per_pixel}
        if self._rows is not None:
            self._rows.append(row)
        return row

    def _results(self) -> list[dict[str, Any]]:
        search, results = self._search, []
        names = [{"method": each.method, "label": label(each)} for each in search.compared]
        names.append(
            {"method": "none", "label": "repeat last frame" if search.compared[0].forecast else "no motion"}
        )
        for totals, name, training in zip(self._totals, names, [*search.training_seconds, 0], strict=True):
            result: dict[str, Any] = name | totals.as_dict(training)
            results.append(result)
            if len(search.compared) > 1:
                result["gap"] = gap_in_db(totals.psnr, self._totals[1].psnr)
            if self._extras.ssim:
                result["ssim"] = totals.means.ssim
            if self._extras.yuv:
                result |= totals.chroma_psnrs()
        return results

    def _what_ran(self, grid: Grid, result: dict[str, Any]) -> dict[str, Any]:
        settings, *baselines = self._search.compared
        radii, means = (result["narrowest_radius"], result["widest_radius"]), self._totals[0].means
        found: dict[str, Any] = {"preset": preset_of(settings), "description": describe(settings, radii)}
        found["held_back_frames"] = self._held_back
        if settings.is_srs:
            searches = means.blocks * ReferencePlan.of(settings).listed
            found["srs"] = srs = srs_in_effect(settings, grid, radii)
            srs["out_of_budget_share"] = means.out_of_budget / searches
            srs["guarantee"] = guarantee_in_words(settings, srs)
            if settings.rate:
                srs["guarantee"] += " All that is of the matches before rate trades their cost for bits."
        if baselines and baselines[0] != settings and result["optimal_share"] is not None:
            c = settings.srs_plan().c if settings.is_srs else None
            found["measured"] = measured_in_words(result, baselines[0].method, c)
        return found

    def as_dict(self) -> dict[str, Any]:
        run, settings, frames = self._run, self._search.compared[0], self._totals[0].frames
        size = run.info.segments[0]._asdict() if run.info.segments else {}
        view = run.clip.first_view
        summary: dict[str, Any] = {
            "input": {
                "name": run.clip.name,
                "frames": run.info.frames_read,
                **size,
                "segments": [segment._asdict() for segment in run.info.segments],
                "problems": run.problems,
                "notes": run.notes
                + [unknown_note(self._unknown_cameras, frames)] * bool(self._unknown_cameras),
                "crop": view and list(view.box),
                "pixel_size": list(view.pixel_size) if view else [1.0, 1.0],
                "every": run.clip.every,
                "largest_sample": run.info.largest_sample,
                "mapping": (mapping := run.clip.mapping)
                and {"offset": mapping.offset, "scale": mapping.scale},
            },
            "settings": settings.as_dict(),
            "kind": "forecast" if settings.forecast else "prediction",
            "predicted_frames": frames,
            "results": self._results() if frames else [],
            "cuts": self._cuts,
            "dissolves": self.dissolves.spans(),
            "version": __version__,
        }
        if frames:
            summary |= self._what_ran(
                Grid.of(settings, (size["height"], size["width"])), summary["results"][0]
            )
        if self._extras.camera or self._extras.foreground:
            summary["unknown_camera_frames"] = self._unknown_cameras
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
        row |= {f"camera_{name}": camera.get(name) for name in CAMERA_COLUMNS}
    if extras.foreground:
        found = step.foreground if step.camera and step.camera.is_known else None
        row["foreground_share"] = float(found.mask.mean()) if found else None
        row["foreground_boxes"] = [list(map(int, box)) for box in found.boxes] if found else None
    return row | {"reference": step.reference_frames[0], "radius": step.field.radius}
