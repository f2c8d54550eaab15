"""What the rows say: means over clips, the Pareto front, and the settings to recommend."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from blockmatch.stream.totals import gap_in_db
from blockmatch.sweeping.results import ClipResults, Entry, Row

TOLERANCES = (0.1, 0.5, 1.0)  # dB

_AVERAGED = (
    *("psnr", "mean_psnr", "none_psnr", "gap", "optimal_share", "mean_ratio", "within_c_share"),
    *("promised_probability", "ms_per_frame", "build_ms_per_frame", "query_ms_per_frame"),
    *("baseline_ms_per_frame", "comparisons_per_block", "vector_bits_per_pixel", "index_bytes"),
    *("u_psnr", "v_psnr"),
)


class Outcome(NamedTuple):
    """A search and its figures. `loss` is the most that it falls below the best search on any clip."""

    entry: Entry
    row: Row


class Pick(NamedTuple):
    outcome: Outcome
    tolerances: list[float]  # all that it is the fastest within
    is_best_srs12: bool


class Findings:
    """Of the searches that ran on every one of the clips."""

    def __init__(self, entries: Sequence[Entry], clips: Sequence[ClipResults]) -> None:
        self.clips = clips
        self.entries = [entry for entry in entries if all(entry.settings in clip.rows for clip in clips)]
        # One perfectly predicted clip would make a mean infinite.
        finite = [
            clip
            for clip in clips
            if all(clip.rows[each.settings]["psnr"] < math.inf for each in self.entries)
        ]
        self.averaged, self.is_pooled = finite or clips, not finite and len(clips) > 1
        self.outcomes = sorted(  # the best first
            (Outcome(entry, self._combine(entry)) for entry in self.entries),
            key=lambda each: (-each.row["psnr"], each.row["ms_per_frame"]),
        )
        for each in self.outcomes:
            each.row["loss"] = self._loss(each, self.outcomes[0])
        self.picks = self._pick()

    def _combine(self, entry: Entry) -> Row:
        def known(name: str, clips: Sequence[ClipResults]) -> list[float]:
            return [value for clip in clips if (value := clip.rows[entry.settings][name]) is not None]

        row: Row = {
            name: sum(values) / len(values) if (values := known(name, self.averaged)) else None
            for name in _AVERAGED
        }
        if self.is_pooled:  # the PSNR of the clips' mean error is finite unless all are perfect
            for name in ("psnr", "baseline_psnr"):
                error = statistics.fmean(10 ** (-psnr / 10) for psnr in known(name, self.clips))
                row[name] = -10 * math.log10(error) if error else math.inf
            row["gap"] = gap_in_db(row["psnr"], row["baseline_psnr"])
        row |= {name: max(known(name, self.clips), default=None) for name in ("worst_ratio", "widest_radius")}
        row["narrowest_radius"] = min(known("narrowest_radius", self.clips), default=None)
        return row | {"baseline": self.clips[0].rows[entry.settings]["baseline"]}

    def _loss(self, outcome: Outcome, best: Outcome) -> float:
        return max(
            gap_in_db(*(clip.rows[each.entry.settings]["psnr"] for each in (outcome, best)))
            for clip in self.clips
        )

    def _fastest_within(self, tolerance: float, ranked: Sequence[Outcome]) -> Outcome | None:
        near = (each for each in ranked if self._loss(each, ranked[0]) <= tolerance)
        return min(near, key=lambda each: each.row["ms_per_frame"], default=None)

    def _pick(self) -> list[Pick]:
        """The fastest within each tolerance of the best, tightest first, and then SRS-12's own first pick."""
        fastest = {tolerance: self._fastest_within(tolerance, self.outcomes) for tolerance in TOLERANCES}
        srs12 = self._fastest_within(
            TOLERANCES[0], [each for each in self.outcomes if each.entry.settings.method == "srs12"]
        )
        chosen = {each.entry.settings: each for each in (*fastest.values(), srs12) if each}
        return [
            Pick(each, [tolerance for tolerance in TOLERANCES if fastest[tolerance] is each], each is srs12)
            for each in chosen.values()
        ]

    def speedup(self, outcome: Outcome) -> float:
        """Over the best search."""
        return speedup(outcome.row["ms_per_frame"], self.outcomes[0].row["ms_per_frame"])

    def front(self, effort: str = "ms_per_frame") -> list[Outcome]:
        """The searches that no other beats on both PSNR and `effort`, cheapest first."""
        front: list[Outcome] = []
        for each in sorted(self.outcomes, key=lambda each: each.row[effort]):
            if not front or each.row["psnr"] > front[-1].row["psnr"]:
                front.append(each)
        return front

    def showcase(self) -> list[Entry]:
        """The searches worth a curve: the picks, the first one's baseline, and the worst that shares it."""
        picked = [pick.outcome.entry for pick in self.picks]
        family = [each.entry for each in self.outcomes if each.entry.baseline == picked[0].baseline]
        baseline = [entry for entry in family if entry.settings == entry.baseline]
        return list({entry.settings: entry for entry in (*picked, *baseline, family[-1])}.values())


def speedup(time: float, other_time: float) -> float:
    return other_time / time if time else 1.0  # where CPU time is counted in ticks, a run may take none
