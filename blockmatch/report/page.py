"""The HTML report: one file with its styles, script, charts and pictures inside."""

import functools
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from blockmatch.report.figures import Figures
from blockmatch.report.table import Table
from blockmatch.report.wording import advice_of, shared_settings, shown, subject_of, what_ran
from blockmatch.sweeping.close_up import FURTHEST, LOWEST
from blockmatch.sweeping.effects import effects
from blockmatch.sweeping.findings import Findings, speedup
from blockmatch.sweeping.machine import describe_versions
from blockmatch.sweeping.rate_curves import bjontegaard_rows, rate_curves
from blockmatch.sweeping.results import ClipResults, Entry

_MEANINGS = {
    "preset": "A named group of settings.",
    "method": "The search that finds each block's match. Each is shown at its setting nearest the defaults.",
    "block": "The side of a block, in pixels. Smaller blocks fit better, and need more vectors.",
    "min_block": "The smallest block that a block may split into.",
    "rate": "The cost that one bit of a vector or a split must save. Higher gives fewer bits.",
    "overlap": "The pixels that neighbouring blocks share and cross-fade.",
    "radius": "How far a block may move, in pixels.",
    "cost": "How the difference between two blocks is measured.",
    "subpel": "The steps per pixel to which vectors are refined.",
    "refs": "How many reference frames each block may come from.",
    "direction": "Whether the references lie before the frame, after it, or on both sides.",
    "fixed_frame": "The one frame that all others are matched against.",
    "long_term": "Whether the most similar earlier frame is a reference too.",
    "smoothness": "The penalty on a vector that strays from its neighbours'.",
    "skip_still": "Whether blocks that only noise has changed are left unsearched.",
    "any_exposure": "Whether to match by correlation where the exposure changes.",
    "deform": "Whether blocks are deformed by the field, for continuous vectors.",
    "passes": "The passes of the predictive search. One is quickest, but misses fast objects.",
    "mix": "How many matches may be blended to predict one block.",
    "forecast": "Whether past motion is carried on, without seeing the real frame.",
    "c": "The promise of SRS: a match within c times the distance of the best one.",
    "c_prime": "c', the ratio for the early stop. Nearer 1, SRS-12 looks longer before it gives up.",
    "budget": "T/n, the share of a block's candidates that SRS may compare in full.",
    "probability": "The chance with which SRS must keep its promise.",
    "dims": "m, the number of random projections that SRS ranks candidates by.",
    "max_points": "T', the most candidates that SRS may compare in full for a block.",
    "shortlist": "How many of an index's candidates are compared in full.",
    "assist": "Whether to start from a predicted vector and polish the answer. Off is as published.",
    "stride": "The spacing of the positions that SRS indexes. At 1 it indexes them all.",
    "seed": "The seed of every random choice.",
}


class View:
    """What the page shows of one clip, or of the means over several."""

    def __init__(self, findings: Findings) -> None:
        self.findings, self.table, self.effects = findings, Table(findings), effects(findings)
        self.clip = findings.clips[0] if len(findings.clips) == 1 else None
        self.name = self.clip.name if self.clip else "All clips"
        self.address = "clip=" + _quoted(self.name) if self.clip else "all"
        self.file_stem = re.sub(r"\W+", "-", self.name)[-60:].strip("-")
        self.subject, self.shared_settings = subject_of(findings), shared_settings(findings)
        self.advice = advice_of(findings)
        self.rate_curves, self.bjontegaard = rate_curves(findings), bjontegaard_rows(findings)


def render_page(
    entries: Sequence[Entry], clips: Sequence[ClipResults], hardware: Sequence[dict[str, Any]],
    failures: Sequence[str] = (), skipped: Sequence[str] = (), is_sweep: bool = True,
) -> bytes:  # fmt: skip
    """The page of a single run leads with the entry that was asked for, where a sweep's has advice."""
    groups = [*([clips] if len(clips) > 1 else []), *([clip] for clip in clips)]
    views = [View(findings) for group in groups if (findings := Findings(entries, group)).outcomes]
    page = _template().render(
        views=views, clips=clips, entries=entries, hardware=hardware, failures=failures, skipped=skipped,
        is_sweep=is_sweep, figures=Figures(entries), versions=describe_versions(),
    )  # fmt: skip
    return page.encode(errors="backslashreplace")  # a file name need not be valid Unicode


@functools.cache
def _template() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("blockmatch.report"), autoescape=True, undefined=jinja2.StrictUndefined,
        trim_blocks=True, lstrip_blocks=True, optimized=False,  # folding constants takes more than it saves
    )  # fmt: skip
    environment.filters |= {"shown": _shown, "quoted": _quoted}
    environment.globals |= {
        "speedup": speedup, "meanings": _MEANINGS, "what_ran": what_ran, "worst_reasons": (LOWEST, FURTHEST)
    }  # fmt: skip
    return environment.get_template("report.html")


def _shown(value: float | None, form: str = ".2f") -> str:
    return shown(value, form).replace("inf", "∞")


def _quoted(text: str) -> str:
    return quote(text, safe="", errors="backslashreplace")
