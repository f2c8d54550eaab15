"""Laying out the page's charts. The template draws them as SVG, so that each mark has a tooltip."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 18, 12, 44
_TICKS = 8
_LETTER_WIDTH = 6
_PADDING = 0.05
_LOG_FLOOR = 1e-3


class Point(NamedTuple):
    x: float
    y: float
    tip: str = ""
    run: int | None = None  # links the mark to its table row


class Series(NamedTuple):
    """`style` holds CSS classes. Points with a tip get a mark, and an infinite one breaks the line."""

    points: Sequence[Point]
    style: str
    is_joined: bool = False
    legend: str = ""


class Scale:
    """Maps values to 0..1, and chooses ticks. `names` label the positions 0, 1, 2 and so on instead."""

    def __init__(
        self, title: str, values: Iterable[float], *, is_log: bool = False, least_span: float = 0.1,
        names: Sequence[str] = (),
    ) -> None:  # fmt: skip
        self.title, self._is_log, self._names = title, is_log, names
        known = [self._warp(value) for value in values if math.isfinite(value)] or [0.0]
        low, high = min(known), max(known)
        spare = 0.5 if names else max((high - low) * _PADDING, (least_span - high + low) / 2)
        self._low, self._high = low - spare, high + spare

    def _warp(self, value: float) -> float:
        return math.log10(max(value, _LOG_FLOOR)) if self._is_log else value

    def share(self, value: float) -> float:
        return (self._warp(value) - self._low) / (self._high - self._low)

    def ticks(self) -> list[tuple[float, str]]:
        if self._names:
            return list(enumerate(self._names))
        low, high = self._low, self._high
        if self._is_log and high - low > 0.8:
            leads = (1, 2, 5) if high - low < 2.8 else (1,)
            values = [
                lead * 10.0**power for power in range(math.floor(low), math.ceil(high)) for lead in leads
            ]
        else:
            low, high = (10**low, 10**high) if self._is_log else (low, high)
            unit = 10.0 ** math.floor(math.log10((high - low) / _TICKS))
            step = next(unit * lead for lead in (1, 2, 5, 10) if (high - low) / (unit * lead) <= _TICKS)
            values = [step * each for each in range(math.ceil(low / step), math.floor(high / step) + 1)]
        return [(value, f"{value:,.8g}") for value in values if 0 <= self.share(value) <= 1]


@dataclass
class Chart:
    title: str
    x: Scale
    y: Scale
    series: Sequence[Series]
    width: int = 560
    height: int = 360
    left: int = field(init=False, default=_LEFT)
    top: int = field(init=False, default=_TOP)

    @property
    def right(self) -> int:
        return self.width - _RIGHT

    @property
    def bottom(self) -> int:
        return self.height - _BOTTOM

    def across(self, value: float) -> float:
        return round(self.left + self.x.share(value) * (self.right - self.left), 1)

    def down(self, value: float) -> float:
        return round(self.bottom - self.y.share(value) * (self.bottom - self.top), 1)

    def marks(self, series: Series) -> list[Point]:
        return [point for point in series.points if point.tip and math.isfinite(point.y)]

    def path(self, series: Series) -> str:
        steps, is_drawing = [], False
        for point in series.points:
            if math.isfinite(point.y):
                # A line of no length still shows as a dot, so a lone point is not lost.
                place = f"{self.across(point.x)} {self.down(point.y)}"
                steps.append(f"L{place}" if is_drawing else f"M{place}h0")
            is_drawing = math.isfinite(point.y)
        return "".join(steps)

    @property
    def has_perfect_points(self) -> bool:
        return any(math.isinf(point.y) for series in self.series for point in series.points)

    @property
    def is_crowded(self) -> bool:
        """Whether the labels along the bottom must slant to fit."""
        lengths = [len(text) for _, text in self.x.ticks()]
        return max(lengths, default=0) * len(lengths) * _LETTER_WIDTH > self.right - self.left
