"""A plot of recall against speed for vector indexes."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from matplotlib import colormaps
from matplotlib.figure import Figure

from blockmatch.report.ann_scores import Score

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def plot_recall(scores: Sequence[Score], path: Path, *, k: int, title: str) -> None:
    """A line joins each index's best settings: those that none of its others beats on both axes."""
    figure = Figure(figsize=(8, 5), dpi=130, layout="constrained")
    axes = figure.subplots()
    colours = itertools.cycle(colormaps["tab10"](range(10)))
    markers = itertools.cycle("osD^vPX")
    for name in dict.fromkeys(score.index for score in scores):
        points = sorted(((s.recall, s.queries_per_s) for s in scores if s.index == name), reverse=True)
        frontier = [
            point for i, point in enumerate(points) if all(point[1] > other[1] for other in points[:i])
        ]
        style = {"color": next(colours), "marker": next(markers)}
        axes.plot(*zip(*points, strict=True), linestyle="", alpha=0.35, **style)
        axes.plot(*zip(*frontier, strict=True), label=name, **style)
    axes.set(xlabel=f"recall@{k}", ylabel="queries per second, one thread", yscale="log", xlim=(-0.02, 1.02))
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.25, which="both")
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path)
