"""A plot of recall against speed for vector indexes."""

from collections.abc import Sequence
from pathlib import Path

from blockmatch.report.ann_scores import Score
from blockmatch.util.extras import import_extra

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
Figure = import_extra("matplotlib.figure", "ann").Figure


def plot_recall(scores: Sequence[Score], path: Path, *, k: int, title: str) -> None:
    """A line joins each index's best settings: those that none of its others beats on both axes."""
    figure = Figure(figsize=(8, 5), dpi=130, layout="constrained")
    axes = figure.subplots()
    for number, name in enumerate(dict.fromkeys(score.index for score in scores)):
        points = sorted(((s.recall, s.queries_per_s) for s in scores if s.index == name), reverse=True)
        frontier = [
            point for i, point in enumerate(points) if all(point[1] > other[1] for other in points[:i])
        ]
        style = {"color": f"C{number}", "marker": "osD^vPX"[number % 7]}
        axes.plot(*zip(*points, strict=True), linestyle="", alpha=0.35, **style)
        axes.plot(*zip(*frontier, strict=True), label=name, **style)
    axes.set(xlabel=f"recall@{k}", ylabel="queries per second, one thread", yscale="log", xlim=(-0.02, 1.02))
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.25, which="both")
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path)
