"""Laying out the page's charts. The template draws each as an SVG that needs no style sheet."""

import colorsys
import itertools
import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

LineStyle = Literal["", "solid", "dashed", "faint"]

NARROW, MEDIUM, WIDE = 300, 540, 1120  # report.css shows the widest that fits, so text keeps its size
INK, GREY = "currentColor", "#7b8594"

_COLOURS = (
    *("#2f6fde", "#ee8a1c", "#1a9e6b", "#d8404a", "#8b5cd6"),
    *("#22b3cc", "#e067b0", "#96693f", "#a3ad1f", "#4f6d7a"),
)
_SHAPES = (
    "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0",
    "M-4-4h8v8h-8z",
    "M0-5.5l5.5 9.5h-11z",
    "M0-6l5.5 6l-5.5 6l-5.5-6z",
    "M0 5.5l5.5-9.5h-11z",
    "M-2-5.5h4v3.5h3.5v4h-3.5v3.5h-4v-3.5h-3.5v-4h3.5z",
)
_GOLDEN_TURN = 0.382
_LETTER, _LINE, _LABEL_HEIGHT = 6.4, 16, 14  # pixels
_SWATCH = 24
_TICK_SPACING = 32
_LONGEST_NAME = 20
_PADDING = 0.06
_OFF_SCALE = 0.12  # the share of an axis for infinity, or for zero on a log scale
_CELL = 4


def colour(number: int) -> str:
    """Never the same for two numbers."""
    if number < len(_COLOURS):
        return _COLOURS[number]
    levels = colorsys.hls_to_rgb(number * _GOLDEN_TURN % 1, (0.33, 0.44, 0.55)[number % 3], 0.7)
    return "#" + bytes(round(255 * level) for level in levels).hex()


def shape(number: int) -> str:
    """So that series differ in print as well."""
    return _SHAPES[number % len(_SHAPES)]


class Point(NamedTuple):
    x: float
    y: float
    tip: str = ""  # a point that has one gets a mark
    run: int | None = None  # links the mark to its table row
    label: str = ""  # written beside the mark, which is then drawn above the others


class Series(NamedTuple):
    points: Sequence[Point]
    colour: str
    line: LineStyle = ""
    legend: str = ""
    shape: str = _SHAPES[0]


class Text(NamedTuple):
    x: float
    y: float
    words: str


class Label(NamedTuple):
    words: str
    x: float  # of its centre
    y: float
    width: float
    leader: tuple[float, float, float, float]  # a line from its mark

    @property
    def cells(self) -> set[tuple[int, ...]]:
        x, y, end_x, end_y = self.leader
        along = (_cells(x + (end_x - x) * n / 8, y + (end_y - y) * n / 8, _CELL, _CELL) for n in range(4, 9))
        return _cells(self.x, self.y, self.width, _LABEL_HEIGHT).union(*along)


class Scale:
    """Maps values to 0..1, and chooses ticks. `names` label the positions 0, 1, 2 and so on instead."""

    def __init__(
        self, title: str, values: Iterable[float], *, is_log: bool = False, is_whole: bool = False,
        names: Sequence[str] = (), headroom: float = 0,
    ) -> None:  # fmt: skip
        self.title, self._is_log, self._is_whole, self._names = title, is_log, is_whole, names
        warped = [self._warp(value) for value in values]
        self._finite = [value for value in warped if math.isfinite(value)]
        self._has_zero, self._has_infinity = -math.inf in warped, math.inf in warped
        low, high = min(self._finite, default=0), max(self._finite, default=0)
        spare = 0.5 if names or is_whole else (0.2 - high + low) / 2
        spare = max(spare, (high - low) * _PADDING)
        self._low, self._high = low - spare, high + spare + (high - low) * headroom
        self._ends = (low, high) if is_whole else (self._low, self._high)

    def _warp(self, value: float) -> float:
        return value if not self._is_log else math.log10(value) if value > 0 else -math.inf

    def share(self, value: float) -> float:
        if math.isinf(warped := self._warp(value)):
            return 0.5 if not self._finite else _OFF_SCALE / 3 if warped < 0 else 1 - _OFF_SCALE / 3
        start, stop = _OFF_SCALE * self._has_zero, 1 - _OFF_SCALE * self._has_infinity
        return start + (stop - start) * (warped - self._low) / (self._high - self._low)

    def ticks(self, length: float) -> list[tuple[float, str]]:
        """For an axis of `length` pixels."""
        if self._names:
            return [
                (number, name if len(name) <= _LONGEST_NAME else f"…{name[1 - _LONGEST_NAME :]}")
                for number, name in enumerate(self._names)
            ]
        values = self._round_values(length / _TICK_SPACING) if self._finite else []
        ticks = [(value, f"{value:,.8g}") for value in [0.0] * self._has_zero + values]
        return ticks + [(math.inf, "∞")] * self._has_infinity

    def _round_values(self, most: float) -> list[float]:
        """As many as there is room for, but at least two if the range allows."""
        low, high = (10**end if self._is_log else end for end in self._ends)
        if self._is_log and high > 5 * low:
            powers = range(math.floor(self._low), math.ceil(self._high))
            leads = (1,), (1, 3), (1, 2, 5)
            choices = [[lead * 10.0**power for power in powers for lead in each] for each in leads]
        else:
            unit = 10.0 ** math.floor(math.log10(high - low or 1))
            steps = (max(unit * lead, self._is_whole) for lead in (5, 2, 1, 0.5, 0.2, 0.1))
            choices = [[step * n for n in range(int(low / step), int(high / step) + 1)] for step in steps]
        choices = [[value for value in each if low <= value <= high] for each in choices]
        return min(choices, key=lambda each: (len(each) < 2, max(0, len(each) - most), -len(each)))


@dataclass
class Chart:
    title: str
    x: Scale
    y: Scale
    series: Sequence[Series]  # the first is drawn on top
    width: int = MEDIUM
    plot_height: int = 280
    top = 30

    def layouts(self) -> list["Chart"]:
        """At its own width and at each narrower one."""
        return [replace(self, width=width) for width in (WIDE, MEDIUM, NARROW) if width <= self.width]

    @cached_property
    def left(self) -> int:
        return round(30 + _LETTER * max(len(text) for _, text in self.y_ticks))

    @property
    def right(self) -> int:
        return self.width - 14

    @property
    def bottom(self) -> int:
        return self.top + self.plot_height

    @property
    def height(self) -> float:
        return max([self.bottom + 34, *(text.y for _, text in self.legend)]) + 8

    @cached_property
    def x_ticks(self) -> list[tuple[float, str]]:
        return self.x.ticks((self.right - self.left) * 0.6)  # numbers are wider than they are tall

    @cached_property
    def y_ticks(self) -> list[tuple[float, str]]:
        return self.y.ticks(self.plot_height)

    def across(self, value: float) -> float:
        return round(self.left + self.x.share(value) * (self.right - self.left), 1)

    def down(self, value: float) -> float:
        return round(self.bottom - self.y.share(value) * self.plot_height, 1)

    def path(self, series: Series) -> str:
        return "M" + "L".join(f"{self.across(point.x)} {self.down(point.y)}" for point in series.points)

    @cached_property
    def marks(self) -> list[tuple[Series, Point]]:
        """In drawing order."""
        marks = [(series, point) for series in self.series[::-1] for point in series.points if point.tip]
        return sorted(marks, key=lambda mark: (bool(mark[1].label), mark[1].x))

    @cached_property
    def _numbers(self) -> dict[str, str]:
        """For the longer labels, once there is no more room by the marks. The legend spells them out."""
        labels = [point.label for _, point in self.marks if point.label]
        by_length = sorted(labels, key=len)
        totals = itertools.accumulate(len(label) * _LETTER for label in by_length)
        fitting = zip(by_length, totals, strict=True)
        long = {
            label for label, total in fitting if total > self.width or len(label) * _LETTER > self.width / 3
        }
        return {label: f"[{number}]" for number, label in enumerate(filter(long.__contains__, labels), 1)}

    def labels(self) -> list[Label]:
        """Each is put where it hides least."""
        marks = set().union(*(_cells(self.across(p.x), self.down(p.y), 18, 18) for _, p in self.marks))
        placed, taken = [], set[tuple[int, ...]]()
        for point in (point for _, point in self.marks if point.label):
            tried: list[tuple[float, Label]] = []
            for reach, each in self._places(point):
                if tried and min(tried)[0] < reach / 8:  # no farther place can do better
                    break
                tried.append((len((cells := each.cells) & marks) + 10 * len(cells & taken) + reach / 8, each))
            _, label = min(tried)
            taken |= label.cells
            placed.append(label)
        return placed

    def _places(self, point: Point) -> Iterator[tuple[int, Label]]:
        """Around a point and within the plot, each with its distance, nearest first."""
        words = self._numbers.get(point.label, point.label)
        x, y, width = self.across(point.x), self.down(point.y), round(len(words) * _LETTER)
        for reach, dx, dy in itertools.product((12, 22, 36, 52), (-1, 0, 1), (-1, 0, 1)):
            left = _clamp(x + dx * reach + (dx - 1) * width / 2, self.left + 2, self.width - width)
            top = _clamp(y + dy * reach + (dy - 1) * _LABEL_HEIGHT / 2, self.top - 8, self.bottom - _LINE)
            leader = x, y, _clamp(x, left, left + width), _clamp(y, top, top + _LABEL_HEIGHT)
            yield reach, Label(words, left + width / 2, top + _LABEL_HEIGHT / 2, width, leader)

    @cached_property
    def legend(self) -> list[tuple[Series | None, Text]]:
        """The series' names, which flow like words, and then the numbered labels."""
        placed: list[tuple[Series | None, Text]] = []
        x, y = math.inf, self.bottom + 42
        letters = int((self.width - _SWATCH - 12) / _LETTER)
        items: dict[str, Series | None] = {series.legend: series for series in self.series}
        items |= {f"{number} {label}": None for label, number in self._numbers.items()}
        for words, series in items.items():
            for number, line in enumerate(textwrap.wrap(words, letters)):
                if not series or number or x + _SWATCH + len(line) * _LETTER > self.width:
                    x, y = 8, y + _LINE
                indent = _SWATCH if series or number else 0
                placed.append((None if number else series, Text(round(x + indent), y, line)))
                x += _SWATCH + len(line) * _LETTER + 8
        return placed


def fit_across(names: Sequence[str]) -> bool:
    """Whether they fit along the bottom of a narrow chart."""
    return (max(map(len, names)) + 1) * len(names) * _LETTER <= NARROW * 0.7


def _clamp(value: float, low: float, high: float) -> float:
    return round(min(max(value, low), high), 1)


def _cells(x: float, y: float, width: float, height: float) -> set[tuple[int, ...]]:
    """The squares of a coarse grid that a box around (x, y) touches."""
    spans = ((x - width / 2, x + width / 2), (y - height / 2, y + height / 2))
    return set(itertools.product(*(range(round(a / _CELL), round(b / _CELL)) for a, b in spans)))
