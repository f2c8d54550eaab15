"""What a run of SRS measured and what it guarantees, in words."""

import math
from collections.abc import Mapping
from typing import Any

from blockmatch.settings import Settings


def _percent(share: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{math.floor(share * 1000 + 1e-6) / 10:g}%"


def parameters_in_words(srs: Mapping[str, Any]) -> str:
    stop = [f"c' {srs['c_prime']:g}"] * bool(srs["c_prime"]) + [
        f"threshold {srs['threshold'] or 0:.3f}"
    ] * bool(srs["threshold"])
    budget = f"T' {srs['max_points']:,} of {srs['candidates']:,}"
    return ", ".join([f"c {srs['c']:g}", *stop, f"m {srs['dims']}", budget, f"stride {srs['stride']}"])


def measured_in_words(result: Mapping[str, Any], baseline: str, c: float | None) -> str:
    line = f"Measured against {baseline}: {_percent(result['optimal_share'])} of blocks got the optimum"
    if c is not None and c > 1:
        line += f", and {_percent(result['within_c_share'])} came within {c:g}x its distance"
    return line + "."


def guarantee_in_words(settings: Settings, srs: Mapping[str, Any]) -> str:
    """The stopping rule's own bound is far tighter than the one that allows for a spent budget."""
    c, stride = srs["c"], srs["stride"]
    best = (
        "the best position" if stride == 1 else f"the best position whose x and y are multiples of {stride}"
    )
    goal = f"as good as {best}" if c == 1 else f"within {c:g}x the distance of {best}"
    scope = f", for blocks that start above {settings.settled_share:g} of their frame's mean cost" * bool(
        settings.settled_share
    )
    overall = (
        f"with probability {_percent(srs['probability'])} or more" if srs["probability"] >= 0.001 else None
    )
    lines = [
        f"SRS guarantee{scope}: a match is {goal} {overall}."
        if overall
        else f"SRS does not guarantee a match {goal}."
    ]
    if srs["threshold"] and settings.method != "srs2" and srs["early_miss"] < 0.5:
        risk = math.ceil(srs["early_miss"] * 10_000) / 100 or 0.01
        lines.append(
            f"That allows for a spent budget, which ended {srs['out_of_budget_share']:.1%} of the searches. "
            f"The chance that the stopping rule ends one with a worse match is under {risk:g}%."
        )
    return " ".join(lines)
