"""The HTML report: one file with its styles, script, charts and pictures inside."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from blockmatch.report.charts import Chart, Point, Scale, Series
from blockmatch.sweeping.findings import Advice, Effect, advise, combine, effects, pareto_front, showcase
from blockmatch.sweeping.grid import spell
from blockmatch.sweeping.machine import describe_versions
from blockmatch.sweeping.results import ClipResults, Entry, Row


class Column(NamedTuple):
    key: str
    title: str
    form: str
    meaning: str
    divisor: float = 1


_COLUMNS = (
    Column("psnr", "PSNR dB", ".2f", "PSNR of the mean squared error"),
    Column("mean_psnr", "Mean PSNR", ".2f", "Mean of the frames' PSNRs, without perfect frames"),
    Column("gap", "Gap dB", ".2f", "How far below the exact baseline"),
    Column("optimal_share", "Optimal", ".1%", "Blocks whose cost is no higher than the baseline's"),
    Column("mean_ratio", "Mean ratio", ".3f", "Distance found over the best distance"),
    Column("worst_ratio", "Worst ratio", ".1f", "The same, for the worst block"),
    Column("within_c_share", "Within c", ".1%", "Blocks within c times the best distance"),
    Column("promised_probability", "Promised", ".1%", "What SRS guarantees for that share"),
    Column("ms_per_frame", "ms per frame", ".2f", "CPU time of building and querying"),
    Column("build_ms_per_frame", "Build ms", ".2f", "Building the index, and any training"),
    Column("query_ms_per_frame", "Query ms", ".2f", "The rest of the search"),
    Column("comparisons_per_block", "Comp. per block", ",.1f", "Full block costs computed"),
    Column("vector_bits_per_pixel", "Vector bpp", ".4f", "Estimated bits per pixel to code the vectors"),
    Column("index_bytes", "Index MB", ".1f", "Size of a frame's index", 1e6),
)
_EFFORTS = {
    "ms_per_frame": ("PSNR against time", "CPU ms per frame"),
    "comparisons_per_block": ("PSNR against comparisons", "Full block comparisons per block"),
}
_COLOURS = 10
_MOST_EFFECT_LINES = 40


class View:
    """What the page shows of one clip, or of the means over several."""

    def __init__(self, entries: Sequence[Entry], clips: Sequence[ClipResults]) -> None:
        self.clips, self.clip = clips, clips[0] if len(clips) == 1 else None
        self.rows = combine(clips)
        self._numbers = {entry.settings: number for number, entry in enumerate(entries)}
        kinds = dict.fromkeys(map(_kind_of, entries))
        self._colours = {kind: f"c{number % _COLOURS}" for number, kind in enumerate(kinds)}
        self.entries = [entry for entry in entries if entry.settings in self.rows]
        self.advice: list[Advice] = advise(self.entries, self.rows)
        self.front = pareto_front(self.rows, "ms_per_frame")

    def colour(self, entry: Entry) -> str:
        return self._colours[_kind_of(entry)]

    def number(self, entry: Entry) -> int:
        return self._numbers[entry.settings]

    def ranked(self) -> list[tuple[Entry, Row]]:
        pairs = [(entry, self.rows[entry.settings]) for entry in self.entries]
        return sorted(pairs, key=lambda pair: (-pair[1]["psnr"], pair[1]["ms_per_frame"]))

    def columns(self) -> list[Column]:
        return [each for each in _COLUMNS if any(row[each.key] is not None for row in self.rows.values())]

    def trade_offs(self) -> list[Chart]:
        return [self._trade_off(effort, *titles) for effort, titles in _EFFORTS.items()]

    def _trade_off(self, effort: str, title: str, axis: str) -> Chart:
        front = [
            Point(self.rows[each][effort], self.rows[each]["psnr"])
            for each in pareto_front(self.rows, effort)
        ]
        corners = [corner for a, b in itertools.pairwise(front) for corner in (a, Point(b.x, a.y))]
        series = [Series([*corners, *front[-1:]], "front", True, "Pareto front")]
        for kind, colour in self._colours.items():
            points = [
                Point(row[effort], row["psnr"], _tip(entry, row), self.number(entry))
                for entry in self.entries
                if _kind_of(entry) == kind and (row := self.rows[entry.settings])
            ]
            series += [Series(points, colour, legend=kind)] if points else []
        efforts, psnrs = ([row[name] for row in self.rows.values()] for name in (effort, "psnr"))
        return Chart(
            title, Scale(f"{axis} (log scale)", efforts, is_log=True), Scale("PSNR dB", psnrs), series
        )

    def effects(self) -> list[tuple[Effect, list[Chart]]]:
        return [
            (
                effect,
                [
                    self._effect(effect, "psnr", "PSNR dB"),
                    self._effect(effect, "ms_per_frame", "CPU ms per frame"),
                ],
            )
            for effect in effects(self.entries, self.rows)
        ]

    def _effect(self, effect: Effect, column: str, axis: str) -> Chart:
        names = [spell(value) for value in effect.values]
        shown = effect.lines[:: -(-len(effect.lines) // _MOST_EFFECT_LINES)]
        series = [
            Series(
                [Point(x, row[column]) for x, (_, row) in enumerate(line)],
                f"faint {self.colour(line[0][0])}",
                True,
            )
            for line in (shown if len(shown) > 1 else ())
        ]
        means = [
            Point(x, y, f"{effect.name} {names[x]}: {y:.2f}") for x, y in enumerate(effect.means(column))
        ]
        series.append(Series(means, "ink", len(shown) > 1 or effect.name not in ("method", "preset")))
        heights = [point.y for each in series for point in each.points]
        x = Scale(effect.name, range(len(names)), names=names)
        y = Scale(axis, heights, is_log=column != "psnr")
        return Chart(f"{axis} by {effect.name}", x, y, series, 280, 220)

    def per_frame(self) -> Chart | None:
        """The best baseline, what is recommended beside it, its worst search, and no motion."""
        if self.clip is None:
            return None
        shown = showcase(self.entries, self.clip)
        lines, free = [], [f"c{number}" for number in range(_COLOURS)]
        for entry in shown:  # in its method's colour, unless that is taken
            free.remove(colour := self.colour(entry) if self.colour(entry) in free else free[-1])
            lines.append((entry.label, self.clip.curves[entry.settings], colour))
        still = "repeat last frame" if shown[0].settings.forecast else "no motion"
        lines.append((still, self.clip.still_curves[shown[0].settings], "still"))
        series = [Series([Point(*pair) for pair in curve], style, True, name) for name, curve, style in lines]
        frames, psnrs = zip(*(pair for _, curve, _ in lines for pair in curve), strict=True)
        return Chart(
            "PSNR per frame", Scale("Frame", frames, least_span=4), Scale("PSNR dB", psnrs), series, 1140, 320
        )


def _kind_of(entry: Entry) -> str:
    return entry.settings.method + (", unassisted" if entry.settings.assist is False else "")


def _tip(entry: Entry, row: Row) -> str:
    figures = "{psnr:.2f} dB, {ms_per_frame:.2f} ms, {comparisons_per_block:,.1f} comparisons".format(**row)
    return f"{entry.label}\n{figures}"


def _shown(value: float | None, form: str = ".2f", divisor: float = 1) -> str:
    if value is None:
        return ""
    return format(value / divisor, "z" + form) if math.isfinite(value) else "∞" if value > 0 else "-∞"


def render_page(
    entries: Sequence[Entry], clips: Sequence[ClipResults], hardware: Sequence[dict[str, Any]],
    failures: Sequence[str] = (), skipped: Sequence[str] = (),
) -> bytes:  # fmt: skip
    import jinja2

    loader = jinja2.PackageLoader("blockmatch.report")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["shown"] = _shown
    views = [
        View(entries, group) for group in [*([clips] if len(clips) > 1 else []), *([clip] for clip in clips)]
    ]
    page = environment.get_template("report.html").render(
        views=[view for view in views if view.rows], clips=clips, entries=entries, hardware=hardware,
        failures=failures, skipped=skipped, versions=describe_versions(),
    )  # fmt: skip
    return page.encode(errors="backslashreplace")  # a file name need not be valid Unicode
