"""What the rows say: means over clips, recommendations, the Pareto front and the effect of each parameter."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from blockmatch.settings import Settings
from blockmatch.sweeping.grid import distinguishing_names
from blockmatch.sweeping.results import ClipResults, Entry, Row

TOLERANCES = (0.1, 0.5, 1.0)  # dB

Rows = Mapping[Settings, Row]

_AVERAGED = (
    *("psnr", "mean_psnr", "gap", "optimal_share", "mean_ratio", "within_c_share", "promised_probability"),
    *("ms_per_frame", "build_ms_per_frame", "query_ms_per_frame", "comparisons_per_block"),
    *("vector_bits_per_pixel", "index_bytes"),
)


def combine(clips: Sequence[ClipResults]) -> dict[Settings, Row]:
    """Means over the clips, for the searches that ran on all of them. `worst_gap` is the worst clip's."""
    shared = [settings for settings in clips[0].rows if all(settings in clip.rows for clip in clips)]
    # One perfectly predicted clip would make every mean infinite.
    finite = [clip for clip in clips if all(math.isfinite(clip.rows[each]["psnr"]) for each in shared)]

    def known(settings: Settings, name: str, among: Sequence[ClipResults] = clips) -> list[float]:
        return [value for clip in among if (value := clip.rows[settings][name]) is not None]

    combined = {}
    for settings in shared:
        row = {"worst_gap": max(known(settings, "gap"), default=None)}
        row["worst_ratio"] = max(known(settings, "worst_ratio"), default=None)
        for name in _AVERAGED:
            values = known(
                settings, name, finite if finite and name in ("psnr", "mean_psnr", "gap") else clips
            )
            row[name] = sum(values) / len(values) if values else None
        combined[settings] = row
    return combined


class Pick(NamedTuple):
    tolerances: list[float]  # all that this entry is the fastest within
    entry: Entry
    row: Row
    speedup: float  # over the baseline


class Advice(NamedTuple):
    baseline: Entry
    row: Row
    picks: list[Pick]


def advise(entries: Sequence[Entry], rows: Rows) -> list[Advice]:
    """For each baseline, best first: the fastest searches within each tolerance of it on every clip."""
    families: dict[Settings, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.baseline and entry.baseline in rows and entry.settings in rows:
            families[entry.baseline].append(entry)
    advice = []
    for baseline, family in families.items():
        picks: dict[Settings, Pick] = {}
        for tolerance in TOLERANCES:
            near = (each for each in family if rows[each.settings]["worst_gap"] <= tolerance)
            entry = min(near, key=lambda each: rows[each.settings]["ms_per_frame"])
            row = rows[entry.settings]
            # Some sandboxes count CPU time in ticks, so a short run may take none.
            speedup = rows[baseline]["ms_per_frame"] / row["ms_per_frame"] if row["ms_per_frame"] else 1.0
            picks.setdefault(entry.settings, Pick([], entry, row, speedup)).tolerances.append(tolerance)
        exact = next(each for each in family if each.settings == baseline)
        advice.append(Advice(exact, rows[baseline], list(picks.values())))
    return sorted(advice, key=lambda each: -each.row["psnr"])


def pareto_front(rows: Rows, effort: str) -> list[Settings]:
    """The searches that no other beats on both PSNR and `effort`, cheapest first."""
    front: list[Settings] = []
    for settings in sorted(rows, key=lambda each: (rows[each][effort], -rows[each]["psnr"])):
        if not front or rows[settings]["psnr"] > rows[front[-1]]["psnr"]:
            front.append(settings)
    return front


class Effect(NamedTuple):
    """Each line holds a row for every value, from searches that differ in nothing else."""

    name: str
    values: list[Any]
    lines: list[list[tuple[Entry, Row]]]

    def means(self, column: str) -> list[float]:
        return [statistics.fmean(row[column] for _, row in alike) for alike in zip(*self.lines, strict=True)]

    @property
    def psnr_span(self) -> float:
        return max(self.means("psnr")) - min(self.means("psnr"))


def effects(entries: Sequence[Entry], rows: Rows) -> list[Effect]:
    """Those that move the PSNR most come first."""
    asked = [
        each
        for each in entries
        if each.is_asked_for and each.settings in rows and math.isfinite(rows[each.settings]["psnr"])
    ]
    found = []
    for name in distinguishing_names([entry.trial for entry in asked]):
        groups: dict[Any, dict[Any, tuple[Entry, Row]]] = defaultdict(dict)
        for entry in asked:
            rest = frozenset(pair for pair in entry.trial.chosen.items() if pair[0] != name)
            groups[rest][entry.trial.chosen.get(name)] = entry, rows[entry.settings]
        fullest = max(groups.values(), key=len)
        if len(values := list(fullest)) > 1:
            if all(type(value) in (int, float) for value in values):
                values.sort()
            whole = [group for group in groups.values() if group.keys() >= set(values)]
            found.append(Effect(name, values, [[group[value] for value in values] for group in whole]))
    return sorted(found, key=lambda effect: -effect.psnr_span)


def showcase(entries: Sequence[Entry], clip: ClipResults) -> list[Entry]:
    """The few searches worth a curve and pictures: the best baseline, its recommendations and its worst."""
    ran = [entry for entry in entries if entry.settings in clip.rows]
    if not (advice := advise(ran, combine([clip]))):
        return ran
    family = [entry for entry in ran if entry.baseline == advice[0].baseline.settings]
    worst = min(family, key=lambda entry: clip.rows[entry.settings]["psnr"])
    wanted = [advice[0].baseline, *(pick.entry for pick in advice[0].picks), worst]
    return list({entry.settings: entry for entry in wanted}.values())
