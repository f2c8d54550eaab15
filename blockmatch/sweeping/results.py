"""A clip's results: the rows of the tables, and what else the page shows of it."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from blockmatch.io.clip import chosen_frames, parse_frames
from blockmatch.io.read.reader import NO_END
from blockmatch.io.view import mask_path, parse_crop
from blockmatch.search.grid import Grid
from blockmatch.search.presets import srs_in_effect
from blockmatch.settings import Settings
from blockmatch.stream.reading import ClipInfo
from blockmatch.stream.totals import Score, Totals, gap_in_db
from blockmatch.sweeping.close_up import CloseUp
from blockmatch.sweeping.grid import Trial, command_for
from blockmatch.sweeping.measure import Measured

Row = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    """A search as reports name it. One that was not asked for is there as the baseline of others."""

    trial: Trial
    label: str
    baseline: Settings | None
    is_asked_for: bool = True

    @property
    def settings(self) -> Settings:
        return self.trial.settings


@dataclass
class ClipResults:
    name: str
    inputs: Sequence[str]  # as they are typed on a command line
    reading: Mapping[str, Any]
    info: ClipInfo
    rows: dict[Settings, Row] = dataclasses.field(default_factory=dict)
    close_up: CloseUp | None = None
    pictures: list[dict[str, Any]] = dataclasses.field(default_factory=list)

    def add(self, entry: Entry, measured: Measured) -> None:
        """Add a baseline before the entries that it judges."""
        settings, scores, size = entry.settings, measured.scores, self.info.segments[0]
        records = [Score(*each) for each in scores.tolist()]
        summed = Totals(records)
        totals: Row = summed.as_dict(measured.training_seconds) | summed.chroma_psnrs()
        if entry.baseline in (None, settings):
            still = Totals(each.without_motion() for each in records)
            exact: Row = totals | {"setting": entry.label, "none_psnr": still.psnr}
        else:
            exact = self.rows[entry.baseline]
        judged = {
            "gap": gap_in_db(totals["psnr"], exact["psnr"]),
            "baseline_psnr": exact["psnr"],
            "baseline_ms_per_frame": exact["ms_per_frame"],
        }
        if entry.baseline is None:
            judged = dict.fromkeys(judged)
        self.rows[settings] = (
            {"clip": self.name, "setting": entry.label, "preset": entry.trial.chosen.get("preset")}
            | _effective_settings(
                settings,
                Grid.of(settings, (size.height, size.width)),
                (totals["narrowest_radius"], totals["widest_radius"]),
            )
            | {"width": size.width, "height": size.height, "bit_depth": size.bit_depth}
            | {"predicted_frames": len(scores), "kind": "forecast" if settings.forecast else "prediction"}
            | totals
            | judged
            | {"none_psnr": exact["none_psnr"], "command": self.command(entry.trial)}
            | {"baseline": entry.baseline and exact["setting"]}
        )

    def command(self, trial: Trial) -> str:
        reading = {
            name: value for name, value in self.reading.items() if value is not None and name != "threads"
        }
        if chosen := chosen_frames(reading.get("frames")):
            reading["frames"] = ",".join(map(str, chosen)) + "," * (len(chosen) == 1)
        elif "frames" in reading:
            start, stop = parse_frames(reading["frames"])
            reading["frames"] = f"{start}:{'' if stop == NO_END else stop}"
        if isinstance(reading.get("size"), tuple | list):
            reading["size"] = "{}x{}".format(*reading["size"])
        if "crop" in reading:
            reading["crop"] = str(parse_crop(reading["crop"]))
        if "mask" in reading:
            reading["mask"] = str(mask_path(reading["mask"]) or "MASK")
        return command_for(self.inputs, trial.chosen | reading)

    def as_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "frames": self.info.frames_read,
            "segments": [segment._asdict() for segment in self.info.segments],
            "problems": self.info.problems,
            "notes": self.info.notes,
        }


def _effective_settings(settings: Settings, grid: Grid, radii: tuple[int, int]) -> Row:
    """With the values that SRS works out, where the settings leave them open."""
    values = settings.as_dict() | {"effective_budget": None, "promised_probability": None}
    del values["threads"]
    if settings.is_srs:
        srs = srs_in_effect(settings, grid, radii)
        values |= {name: srs[name] for name in ("c", "c_prime", "dims", "max_points", "stride", "assist")}
        values |= {
            "effective_budget": srs["max_points"] / srs["candidates"],
            "promised_probability": srs["probability"],
        }
    return values
