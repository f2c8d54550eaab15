"""The vector indexes against their targets, on the 10,000-vector SIFT set and a million synthetic vectors."""

import statistics
import time
from pathlib import Path

import numpy as np

from benchmarks.measure import Row, row
from blockmatch import ann
from blockmatch.ann.arrays import one_thread
from blockmatch.io.read.vector_files import read_vectors
from blockmatch.report.ann_scores import Judge, Score, Trial

_PUBLISHED_RATIOS = {"srs12": 1.84, "srs1": 1.21}
_SRS_SEEDS = 200
_RECALL_SEEDS = 3
_SHORT_SHORTLIST = 20  # at the default 5% nearly every index is perfect, which ranks nothing


def run(data: Path) -> list[Row]:
    """Rows of job, measured, unit, target and met. Rows that only rank the indexes have no target."""
    base, queries, truth = (
        read_vectors(data / "vectors" / f"siftsmall_{part}")
        for part in ("base.fvecs", "query.fvecs", "groundtruth.ivecs")
    )
    judge = Judge(base, queries, truth)
    return [*_published_srs(judge), *_million(), *_recalls(judge), *_ranking(judge)]


def _published_srs(judge: Judge) -> list[Row]:
    rows = []
    for name, published in _PUBLISHED_RATIOS.items():
        indexes = (ann.create(name, seed).fit(judge.base) for seed in range(_SRS_SEEDS))
        ratio = statistics.mean(judge.quality(index.search(judge.queries)[1])[0] or 0 for index in indexes)
        speeds = [score.queries_per_s for seed in range(9) for score in judge.run(Trial(name, {}), seed)]
        micros = 1e6 / statistics.median(speeds)
        close = abs(ratio - published) <= 0.08
        rows += [
            row(
                f"{name}, SIFT 10k, mean of {_SRS_SEEDS} seeds", ratio, "ratio", f"{published} ± 0.08", close
            ),
            row(f"{name}, SIFT 10k, batch of {len(judge.queries)}", micros, "µs/query", "≤ 10", micros <= 10),
        ]
    return rows


def _million() -> list[Row]:
    vectors = np.random.default_rng(0).random((1_000_000, 128), np.float32)
    with one_thread():
        start = time.perf_counter()
        index = ann.create("srs12").fit(vectors)
        seconds = time.perf_counter() - start
    percent = 100 * index.index_bytes / vectors.nbytes
    return [
        row("srs12, build on 1M x 128", seconds, "s", "< 2", seconds < 2),
        row("srs12, index on 1M x 128", percent, "% of the data", "< 5", percent < 5),
    ]


def _recalls(judge: Judge) -> list[Row]:
    rows = []
    defaults = [Trial(name, {}) for name in ann.INDEX_NAMES if "shortlist" in ann.parameters_of(name)]
    for trial in [*defaults, Trial("bp", {"data_pivots": True})]:
        scores = [score for seed in range(_RECALL_SEEDS) for score in judge.run(trial, seed)]
        recall = min(score.recall for score in scores)
        share = scores[0].comparisons_per_query / len(judge.base)
        name = " with ".join([trial.name, *trial.parameters])
        job = f"{name}, SIFT 10k, {share:.0%} re-ranked, worst of {_RECALL_SEEDS} seeds"
        target = ("≥ 0.9", recall >= 0.9 and share <= 0.05) if trial in defaults else ()
        rows.append(row(job, recall, "recall@1", *target))
    return rows


def _ranking(judge: Judge) -> list[Row]:
    scores: list[Score] = []
    for name in ann.INDEX_NAMES:
        shortlist = _SHORT_SHORTLIST if "shortlist" in ann.parameters_of(name) else None
        scores += judge.run(Trial(name, {}, [shortlist]))
    return [
        row(f"{score.index}, SIFT 10k, ranking", score.recall, "recall@1")
        | {
            "ratio": score.ratio,
            "comparisons_per_query": score.comparisons_per_query,
            "queries_per_s": round(score.queries_per_s),
            "build_s": round(score.build_s, 3),
            "index_bytes": score.index_bytes,
        }
        for score in sorted(scores, key=lambda score: (-score.recall, score.comparisons_per_query))
    ]
