"""The `ann` command: nearest-neighbour indexes compared on files of vectors."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from blockmatch.errors import SettingsError
from blockmatch.methods import INDEX_NAMES, METRICS

from .terminal import print_table, say

if TYPE_CHECKING:
    from blockmatch.report.ann_scores import Score


def _values(help: str, metavar: str = "N") -> Any:
    panel = "Index parameters (give several values, as 4,8,16, to try each)"
    return typer.Option(help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


def _switch(name: str, help: str) -> Any:
    return typer.Option(name, help=help, rich_help_panel="Index switches")


def ann(
    base: Annotated[Path, typer.Argument(help="The vectors to index: .fvecs, .bvecs, .ivecs or .npy.")],
    queries: Annotated[Path, typer.Argument(help="The vectors to search for.")],
    truth: Annotated[Path | None, typer.Option(help="True neighbours' row numbers; else computed.")] = None,
    index: Annotated[str, typer.Option(help=f"Comma-separated, or all: {', '.join(INDEX_NAMES)}.")] = "srs12",
    k: Annotated[int, typer.Option("--k", "-k", help="Neighbours for each query.")] = 1,
    metric: Annotated[str, typer.Option(help=f"For flat, mtree and pmtree: {', '.join(METRICS)}.")] = "l2",
    seed: Annotated[int, typer.Option(help="Seed of the projections and of training.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Plot recall against speed: .png, .svg or .pdf.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing plot.")] = False,
    c: Annotated[str | None, _values("SRS: the approximation ratio (4).", "X")] = None,
    c_prime: Annotated[str | None, _values("srs12: a tighter ratio for the early stop.", "X")] = None,
    budget: Annotated[str | None, _values("srs12, srs1: share of points to verify (0.005).", "X")] = None,
    probability: Annotated[str | None, _values("SRS: the success probability to promise.", "X")] = None,
    dims: Annotated[str | None, _values("SRS: projected dimensions.")] = None,
    max_points: Annotated[str | None, _values("srs12, srs1: points to verify at most.")] = None,
    shortlist: Annotated[str | None, _values("Sketches, quantizers: points re-ranked (5%).")] = None,
    bits: Annotated[str | None, _values("Sketches: code length (128).")] = None,
    subspaces: Annotated[str | None, _values("pq, opq, dpq, dopq: bytes in a code (8).")] = None,
    estimator: Annotated[str | None, _values("dpq, dopq: geometric or statistical.", "NAME")] = None,
    lists: Annotated[str | None, _values("ivf, h2r2: inverted lists.")] = None,
    alpha: Annotated[str | None, _values("h2r2: the residual's weight (learnt).", "X")] = None,
    tolerance: Annotated[str | None, _values("mtree, pmtree: TriGen's error tolerance.", "X")] = None,
    pivots: Annotated[str | None, _values("pmtree: global pivots (16).")] = None,
    normalize: Annotated[bool, _switch("--normalize", "Sketches: keep mean and contrast apart.")] = False,
    symmetric: Annotated[bool, _switch("--symmetric", "pq, opq, dpq, dopq: quantize queries too.")] = False,
    data_pivots: Annotated[bool, _switch("--data-pivots", "bp: draw pivots from the data alone.")] = False,
) -> None:
    """Compare nearest-neighbour indexes on your own vectors: ratio, recall, speed and size."""
    from rich.console import Console

    from blockmatch.io.read.vector_files import read_vectors
    from blockmatch.io.write.safe_write import SafeOutput
    from blockmatch.report.ann_scores import Judge, plan_trials

    switches = {"normalize": normalize, "symmetric": symmetric, "data_pivots": data_pivots}
    options = {
        **_parse(float, c=c, c_prime=c_prime, budget=budget, probability=probability),
        **_parse(float, alpha=alpha, tolerance=tolerance),
        **_parse(int, dims=dims, max_points=max_points, shortlist=shortlist, bits=bits),
        **_parse(int, subspaces=subspaces, lists=lists, pivots=pivots),
        **_parse(str, estimator=estimator),
        **{name: [True] for name, on in switches.items() if on},
    }
    names = INDEX_NAMES if index == "all" else [name.strip() for name in index.split(",")]
    trials = plan_trials(names, options, metric)
    if plot:
        from blockmatch.report.ann_plot import PLOT_SUFFIXES, plot_recall

        if plot.suffix.lower() not in PLOT_SUFFIXES:
            raise SettingsError(f"--plot must end in one of {', '.join(PLOT_SUFFIXES)}")
        output = SafeOutput(plot, overwrite=overwrite, inputs=filter(None, [base, queries, truth]))

    scores: list[Score] = []
    with Console(stderr=True).status("Finding the true distances (a first run also compiles)") as status:
        judge = Judge(
            read_vectors(base), read_vectors(queries), read_vectors(truth) if truth else None, k, metric
        )
        for number, trial in enumerate(trials, 1):
            status.update(f"Building and searching {trial.name} ({number} of {len(trials)})")
            scores += judge.run(trial, seed)

    count, dimensions = judge.base.shape
    title = f"{count:,} vectors of {dimensions} dimensions, {len(judge.queries):,} queries, k = {k}, {metric}"
    if as_json:
        job = {"vectors": count, "dimensions": dimensions, "queries": len(judge.queries)}
        settings = {"k": k, "metric": metric, "seed": seed}
        results = [dataclasses.asdict(score) for score in scores]
        typer.echo(json.dumps({"input": job, "settings": settings, "results": results}, indent=2))
    else:
        _print_scores(scores, title)
    if plot:
        with output:
            plot_recall(scores, output.path, k=k, title=title)


def _parse(kind: Callable[[str], Any], **options: str | None) -> dict[str, list[Any]]:
    parsed = {}
    for name, text in options.items():
        if text is not None:
            try:
                parsed[name] = [kind(value.strip()) for value in text.split(",")]
            except ValueError:
                wanted = "whole numbers" if kind is int else "numbers"
                raise SettingsError(f"--{name.replace('_', '-')} takes {wanted}, not {text!r}") from None
    return parsed


def _print_scores(scores: Sequence["Score"], title: str) -> None:
    from rich.filesize import decimal

    rows = [
        [
            " ".join([score.index, *(f"{name}={value}" for name, value in score.parameters.items())]),
            "-" if score.ratio is None else f"{score.ratio:.3f}",
            f"{score.recall:.3f}",
            f"{score.build_s:.2f}",
            f"{score.queries_per_s:,.0f}",
            f"{score.comparisons_per_query:,.1f}",
            decimal(score.index_bytes),
        ]
        for score in scores
    ]
    say(title)
    print_table(["index", "ratio", "recall", "build s", "queries/s", "compared", "size"], rows)
    for line in dict.fromkeys(f"{score.index}: {score.guarantee}" for score in scores if score.guarantee):
        say(line)
