"""Findings from figures that a test makes up, since real times are not repeatable."""

from collections import defaultdict

from blockmatch.sweeping.findings import Findings
from blockmatch.sweeping.grid import expand_grid
from blockmatch.sweeping.plan import _entries_of
from blockmatch.sweeping.results import ClipResults


def findings_of(clips, **axes):
    """`clips` maps each name to a function from a setting's label to its PSNR and time."""
    entries, results = _entries_of(expand_grid(None, axes).trials), []
    labels = {entry.settings: entry.label for entry in entries}
    for name, figures in clips.items():
        results.append(clip := ClipResults(name, [name], {}, None))
        for entry in entries:
            (psnr, time), (exact, _) = figures(entry.label), figures(labels[entry.baseline])
            row = {"psnr": psnr, "ms_per_frame": time, "gap": 0 if psnr == exact else exact - psnr}
            row |= {"baseline": labels[entry.baseline], "baseline_psnr": exact, "comparisons_per_block": 1}
            row |= {"narrowest_radius": 8, "widest_radius": 8}
            clip.rows[entry.settings] = defaultdict(lambda: None, row)
    return Findings(entries, results)
