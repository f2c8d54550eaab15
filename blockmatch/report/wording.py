"""The sentences that the page and the terminal both say about a sweep, so that they agree."""

import math
from typing import NamedTuple

from blockmatch.search.presets import describe, label
from blockmatch.settings import Settings
from blockmatch.sweeping.findings import TOLERANCES, Findings, Outcome, Pick
from blockmatch.sweeping.grid import spell

_ALWAYS_NAMED = ("block", "radius", "cost")


class Advice(NamedTuple):
    outcome: Outcome
    heading: str
    verdict: str
    what_ran: str
    command: str


def shown(value: float | None, form: str = ".2f") -> str:
    if value is None:
        return ""
    return format(value, "z" + form) if math.isfinite(value) else "inf" if value > 0 else "-inf"


def subject_of(findings: Findings) -> str:
    """Which clips the figures are of."""
    clips = findings.clips
    if len(clips) == 1:
        return clips[0].name
    if findings.is_pooled:
        return f"Means over {len(clips)} clips. Each has a perfect prediction, so PSNR is of their mean error"
    averaged = {clip.name for clip in findings.averaged}
    if left_out := ", ".join(clip.name for clip in clips if clip.name not in averaged):
        return (
            f"Means over {len(averaged)} of {len(clips)} clips. Left out, except from the worst cases, "
            f"since a perfect prediction has no finite PSNR: {left_out}"
        )
    return f"Means over {len(clips)} clips"


def shared_settings(findings: Findings) -> str:
    """Those that no label names, since every search has them. Empty if there is nothing to say."""
    asked, shared = [entry for entry in findings.entries if entry.is_asked_for], []
    for name, default in Settings().as_dict().items():
        values = {getattr(entry.settings, name) for entry in asked} - {None}
        if len(values) == 1 and name != "method" and not any(f" {name}=" in entry.label for entry in asked):
            shared += [f"{name} {spell(each)}" for each in values if each != default or name in _ALWAYS_NAMED]
    return ", ".join(shared)


def what_ran(findings: Findings, outcome: Outcome) -> str:
    settings, row = outcome.entry.settings, outcome.row
    words = [label(settings), describe(settings, (row["narrowest_radius"], row["widest_radius"]))]
    if settings.is_srs:
        in_effect = findings.clips[0].rows[settings]
        known = (name for name in ("c", "c_prime", "dims", "stride") if in_effect[name] is not None)
        words.append(", ".join(f"{name} {spell(in_effect[name])}" for name in known))
    return "; ".join(words) + "."


def advice_of(findings: Findings) -> list[Advice]:
    """The overall answer comes first."""
    return [
        Advice(
            pick.outcome,
            _heading(findings, pick),
            _verdict(findings, pick),
            what_ran(findings, pick.outcome),
            findings.clips[0].command(pick.outcome.entry.trial),
        )
        for pick in findings.picks
    ]


def _heading(findings: Findings, pick: Pick) -> str:
    if not pick.tolerances:
        return f"Best SRS-12 setting (the fastest within {TOLERANCES[0]:g} dB of its highest PSNR)"
    *tighter, widest = (f"{each:g}" for each in pick.tolerances)
    limits = f"{', '.join(tighter)} and {widest}" if tighter else widest
    where = " on every clip" if len(findings.clips) > 1 else ""
    also = ", and the best SRS-12 setting" if pick.is_best_srs12 else ""
    return f"Fastest within {limits} dB of the best PSNR{where}{also}"


def _verdict(findings: Findings, pick: Pick) -> str:
    row, best = pick.outcome.row, findings.outcomes[0]
    quality = f"{row['psnr']:.2f} dB" if row["psnr"] < math.inf else "A perfect prediction"
    figures = f"{quality} in {row['ms_per_frame']:.2f} ms per frame"
    if pick.outcome is best:
        return f"{figures}. No setting has a higher PSNR."
    where = " on its worst clip" if len(findings.clips) > 1 else ""
    verdict = (
        f"{figures}: {shown(row['loss'])} dB below {best.entry.label}{where}, "
        f"at {findings.speedup(pick.outcome):.1f}x its speed."
    )
    if pick.tolerances and pick.outcome not in findings.front():
        verdict += " The faster settings with a higher mean lose more on some clip."
    return verdict
