"""What each of the page's charts shows."""

import itertools
from collections.abc import Sequence

from blockmatch.report import charts
from blockmatch.report.charts import Chart, LineStyle, Point, Scale, Series, colour, shape
from blockmatch.report.wording import shown
from blockmatch.sweeping.close_up import TELLING, CloseUp, Curve
from blockmatch.sweeping.effects import Effect, Line
from blockmatch.sweeping.findings import Findings, Outcome
from blockmatch.sweeping.grid import spell
from blockmatch.sweeping.rate_curves import RateCurve
from blockmatch.sweeping.results import Entry

_EFFORTS = {
    "ms_per_frame": ("PSNR against time", "CPU ms per frame"),
    "comparisons_per_block": ("PSNR against comparisons", "Comparisons per block"),
}
_MOST_EFFECT_LINES = 40
_MOST_MARKED_FRAMES = 30
_NAME_SPACING = 18


class Figures:
    """A search has the same number, colour and shape in all of them."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = {entry.settings: entry for entry in entries}
        self._numbers = {entry.settings: number for number, entry in enumerate(entries)}
        self._kinds = {kind: number for number, kind in enumerate(dict.fromkeys(map(_kind_of, entries)))}

    def number(self, entry: Entry) -> int:
        return self._numbers[entry.settings]

    def colour(self, entry: Entry) -> str:
        return colour(self._kinds[_kind_of(entry)])

    def trade_offs(self, findings: Findings) -> list[Chart]:
        return [self._trade_off(findings, effort, *titles) for effort, titles in _EFFORTS.items()]

    def _trade_off(self, findings: Findings, effort: str, title: str, axis: str) -> Chart:
        front = findings.front(effort)
        labelled = {each.entry.settings for each in (*front, *(pick.outcome for pick in findings.picks))}

        def point(outcome: Outcome) -> Point:
            entry, row = outcome
            label = entry.label if entry.settings in labelled else ""
            return Point(row[effort], row["psnr"], _tip(outcome), self.number(entry), label)

        steps = [Point(each.row[effort], each.row["psnr"]) for each in front]
        corners = [corner for a, b in itertools.pairwise(steps) for corner in (a, Point(b.x, a.y))]
        series = [Series([*corners, steps[-1]], charts.GREY, "dashed", "Pareto front")]
        for kind, number in self._kinds.items():
            if points := [point(each) for each in findings.outcomes if _kind_of(each.entry) == kind]:
                series.append(Series(points, colour(number), legend=kind, shape=shape(number)))
        efforts, psnrs = ([each.row[name] for each in findings.outcomes] for name in (effort, "psnr"))
        x, y = Scale(f"{axis} (log scale)", efforts, is_log=True), Scale("PSNR (dB)", psnrs, headroom=0.12)
        return Chart(title, x, y, series)

    def rate_distortion(self, curves: Sequence[RateCurve]) -> Chart:
        series = []
        for number, curve in enumerate(curves):
            points = [
                Point(bits, psnr, f"{_tip(each)}, {bits:.4f} bits a pixel", self.number(each.entry))
                for (bits, psnr), each in zip(curve.points, curve.outcomes, strict=True)
            ]
            series.append(Series(points, colour(number), "solid", curve.label, shape(number)))
        spent, psnrs = zip(*(point for curve in curves for point in curve.points), strict=True)
        x, y = Scale("Vector bits per pixel (log scale)", spent, is_log=True), Scale("PSNR (dB)", psnrs)
        return Chart("PSNR against bits", x, y, series)

    def effect(self, effect: Effect) -> list[Chart]:
        return [
            self._effect(effect, "psnr", "PSNR", "PSNR (dB)"),
            self._effect(effect, "ms_per_frame", "Time", "CPU ms per frame (log)"),
        ]

    def _effect(self, effect: Effect, column: str, title: str, axis: str) -> Chart:
        names = [spell(value) for value in effect.values]
        is_across = charts.fit_across(names)  # or else they go down the side

        def points(line: Line, has_marks: bool = False) -> list[Point]:
            marks = [
                (_tip(each), self.number(each.entry)) if has_marks else ("", None) for each in line.outcomes
            ]
            return [
                Point(*((place, value) if is_across else (value, len(names) - 1 - place)), *marks[place])
                for place, value in enumerate(line.values(column))
            ]

        nearest, *others = lines = effect.lines[:: -(-len(effect.lines) // _MOST_EFFECT_LINES)]
        style: LineStyle = "solid" if others or effect.name not in ("method", "preset") else ""
        series = [Series(points(nearest, has_marks=True), charts.INK, style, nearest.others)]
        for line in others:
            kind, *other_kinds = {_kind_of(each.entry) for each in line.outcomes}
            hue, name = (charts.GREY, "other runs") if other_kinds else (colour(self._kinds[kind]), kind)
            series.append(Series(points(line), hue, "faint", name))
        named = Scale(effect.name, range(len(names)), names=names if is_across else names[::-1])
        measured = Scale(
            axis, [value for line in lines for value in line.values(column)], is_log=column != "psnr"
        )
        x, y = (named, measured) if is_across else (measured, named)
        return Chart(
            f"{title} by {effect.name}", x, y, series, charts.NARROW, max(170, _NAME_SPACING * len(names))
        )

    def per_frame(self, close_up: CloseUp) -> Chart:
        labelled = {
            (ranking.settings, ranking.frames[0].frame)
            for reason, ranking in close_up.rankings.items()
            if reason != TELLING
        }

        def points(curve: Curve, name: str, labelled: Sequence[int] = ()) -> list[Point]:
            is_short = len(curve) <= _MOST_MARKED_FRAMES
            return [
                Point(
                    frame,
                    psnr,
                    f"{name}\nframe {frame}: {shown(psnr)} dB" if is_short or frame in labelled else "",
                    label=f"frame {frame}" if frame in labelled else "",
                )
                for frame, psnr in curve
            ]

        series = []
        used: list[int] = []
        for settings, curve in close_up.curves.items():
            entry = self.entries[settings]
            own = self._kinds[_kind_of(entry)]  # its method's colour, unless that is taken
            used.append(own if own not in used else max(len(self._kinds), *used) + 1)
            marked = points(curve, entry.label, [frame for each, frame in labelled if each == settings])
            series.append(Series(marked, colour(used[-1]), "solid", entry.label, shape(used[-1])))
        still = "repeat last frame" if next(iter(close_up.curves)).forecast else "no motion"
        series.append(Series(points(close_up.still_curve, still), charts.GREY, "dashed", still))
        frames, psnrs = zip(*(point[:2] for each in series for point in each.points), strict=True)
        x, y = Scale("Frame", frames, is_whole=True), Scale("PSNR (dB)", psnrs)
        return Chart("PSNR per frame", x, y, series, charts.WIDE, 240)


def _kind_of(entry: Entry) -> str:
    return entry.settings.method + ("" if entry.settings.is_assisted else ", unassisted")


def _tip(outcome: Outcome) -> str:
    figures = "{psnr:.2f} dB, {ms_per_frame:.2f} ms, {comparisons_per_block:,.1f} comparisons"
    return f"{outcome.entry.label}\n{figures.format(**outcome.row)}"
