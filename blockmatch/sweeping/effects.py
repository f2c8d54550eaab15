"""The effect of each parameter, from searches that differ in nothing else."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from blockmatch.methods import METHOD_OPTIONS
from blockmatch.settings import Settings
from blockmatch.stream.totals import gap_in_db
from blockmatch.sweeping.findings import Findings, Outcome
from blockmatch.sweeping.grid import distinguishing_names, label_of


class Line(NamedTuple):
    outcomes: list[Outcome]  # one for each value
    others: str  # the label of what they have in common

    def values(self, column: str) -> list[float]:
        return [each.row[column] for each in self.outcomes]

    @property
    def psnr_span(self) -> float:
        return gap_in_db(min(self.values("psnr")), max(self.values("psnr")))


class Effect(NamedTuple):
    name: str
    values: list[Any]
    lines: list[Line]  # the nearest to the defaults first


def effects(findings: Findings) -> list[Effect]:
    """Those that move the PSNR most, near the defaults, come first."""
    place = {entry.settings: number for number, entry in enumerate(findings.entries)}
    asked = sorted(
        (each for each in findings.outcomes if each.entry.is_asked_for),
        key=lambda each: (_distance_from_defaults(each.entry.settings), place[each.entry.settings]),
    )
    names = distinguishing_names([each.entry.trial for each in asked])
    found = []
    for name in names:
        groups = _groups(name, asked)
        fullest = max(groups.values(), key=len)
        if len(fullest) > 1:
            values = sorted(fullest, key=lambda value: place[fullest[value].entry.settings])
            if all(type(value) in (int, float) for value in values):
                values.sort()
            lines = [
                Line([group[value] for value in values], _label(group[values[0]], dict(rest), names))
                for rest, group in groups.items()
                if group.keys() >= set(values)
            ]
            found.append(Effect(name, values, lines))
    return sorted(found, key=lambda effect: -effect.lines[0].psnr_span)


def _groups(name: str, outcomes: Sequence[Outcome]) -> dict[frozenset[Any], dict[Any, Outcome]]:
    """By their other choices. Methods differ in their own options too, so each has its first outcome."""
    free = {name, *METHOD_OPTIONS} if name in ("method", "preset") else {name}
    groups: dict[frozenset[Any], dict[Any, Outcome]] = defaultdict(dict)
    for each in outcomes:
        chosen = each.entry.trial.chosen
        rest = frozenset(pair for pair in chosen.items() if pair[0] not in free)
        groups[rest].setdefault(chosen.get(name), each)
    return groups


def _label(outcome: Outcome, chosen: dict[str, Any], names: Sequence[str]) -> str:
    label = label_of(outcome.entry.trial._replace(chosen=chosen), names)
    return label if "method" in chosen else label.removeprefix(outcome.entry.settings.method).strip()


def _distance_from_defaults(settings: Settings) -> tuple[bool, int, int]:
    """SRS is compared by its plan, since a default may have been spelt out."""

    def differences(a: Any, b: Any) -> int:
        return sum(getattr(a, each.name) != getattr(b, each.name) for each in dataclasses.fields(a))

    default = Settings(method=settings.method)
    in_plan = differences(settings.srs_plan(), default.srs_plan()) if settings.is_srs else 0
    return not settings.is_assisted, in_plan, differences(settings, default)
