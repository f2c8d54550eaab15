"""Scores of vector indexes against the true neighbours."""

import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blockmatch import ann
from blockmatch.ann.arrays import one_thread
from blockmatch.ann.checks import check_k, checked_vectors
from blockmatch.ann.index import Index
from blockmatch.ann.metrics import distances_between, rows_as_windows, some_of
from blockmatch.errors import InputError, SettingsError

_TIE = 1e-5  # truth files are ranked in float32, so distances this close count as equal
_LEAST_SECONDS = 0.1


@dataclass(frozen=True)
class Trial:
    """An index to build once, and the shortlists to search it with. None is the default length."""

    name: str
    parameters: dict[str, Any]
    shortlists: Sequence[int | None] = (None,)


@dataclass(frozen=True)
class Score:
    index: str
    parameters: dict[str, Any]
    ratio: float | None  # None if no true distance could be divided by
    recall: float
    build_s: float
    queries_per_s: float
    index_bytes: int
    comparisons_per_query: float
    guarantee: str | None


def plan_trials(
    names: Sequence[str], options: Mapping[str, Sequence[Any]], metric: str = "l2"
) -> list[Trial]:
    """Every combination of the options' values. Each option goes to the indexes that take it."""
    taken = {name: ann.parameters_of(name) for name in names}
    for option in options:
        if not any(option in parameters for parameters in taken.values()):
            raise SettingsError(f"{option} is not a parameter of {' or '.join(taken)}")
    trials = []
    for name, parameters in taken.items():
        own = {option: values for option, values in options.items() if option in parameters}
        if metric != "l2":
            if "metric" not in parameters:
                raise SettingsError(f"{name} works under l2 only; flat, mtree and pmtree take other metrics")
            own["metric"] = [metric]
        shortlists = own.pop("shortlist", [None])
        for values in itertools.product(*own.values()):
            trials.append(Trial(name, dict(zip(own, values, strict=True)), shortlists))
            for shortlist in shortlists:  # refuse bad values before any work is done
                ann.create(name, **trials[-1].parameters, shortlist=shortlist)
    return trials


class Judge:
    """Holds a data set and its true distances, which are computed if no `truth` ids are given."""

    def __init__(
        self,
        base: np.ndarray,
        queries: np.ndarray,
        truth: np.ndarray | None = None,
        k: int = 1,
        metric: str = "l2",
    ) -> None:
        self.base = checked_vectors(base, "base vectors")
        self.queries = checked_vectors(queries, "queries", self.base.shape[1])
        self.k, self.metric = k, metric
        check_k(k, len(self.base))
        if truth is None:
            _, truth = ann.create("flat", metric=metric).fit(self.base).search(self.queries, k)
        self._true = self._distances(self._checked_truth(truth))

    def run(self, trial: Trial, seed: int = 0) -> Iterator[Score]:
        """Build and search on one thread. Compilation and imports are left out of the times."""
        warm_up = ann.create(trial.name, metric=trial.parameters.get("metric"))
        warm_up.fit(self.base[:64]).search(self.queries[:1])
        index = ann.create(trial.name, seed, **trial.parameters)
        with one_thread():
            start = time.perf_counter()
            index.fit(self.base)
            build_s = time.perf_counter() - start
        plan = getattr(index, "plan", None)
        for shortlist in trial.shortlists:
            extra = {} if shortlist is None else {"shortlist": shortlist}
            vars(index).update(extra)
            ids, seconds = self._timed_search(index)
            ratio, recall = self.quality(ids)
            yield Score(
                index=trial.name,
                parameters=trial.parameters | extra,
                ratio=ratio,
                recall=recall,
                build_s=build_s,
                queries_per_s=len(ids) / seconds,
                index_bytes=index.index_bytes,
                comparisons_per_query=index.comparisons / len(ids),
                guarantee=plan.guarantee(len(self.base)) if plan and self.k == 1 else None,
            )

    def quality(self, ids: np.ndarray) -> tuple[float | None, float]:
        """The overall ratio and the recall of an answer, judged by distance so that ties cost nothing.

        Where the true distance is 0, finding 0 has ratio 1; a miss counts against recall alone.
        """
        found, true = self._distances(ids), self._true
        if (nearer := found < true * (1 - 100 * _TIE)).any():
            raise InputError(
                f"the truth does not fit these vectors: query {nearer.any(axis=1).argmax()} has a nearer "
                f"neighbour under {self.metric} than it lists"
            )
        ratios = np.divide(found, true, out=np.ones_like(true), where=true > 0)[(true > 0) | (found == 0)]
        recall = float((found <= true[:, -1:] * (1 + _TIE)).mean())
        return float(ratios.mean()) if ratios.size else None, recall

    def _timed_search(self, index: Index) -> tuple[np.ndarray, float]:
        with one_thread():
            start, rounds = time.perf_counter(), 0
            while (seconds := time.perf_counter() - start) < _LEAST_SECONDS or not rounds:
                _, ids = index.search(self.queries, self.k)
                rounds += 1
        return ids, seconds / rounds

    def _distances(self, ids: np.ndarray) -> np.ndarray:
        """Sorted distances, measured afresh rather than taken on trust. Those of l2 are not squared."""
        points, distances = rows_as_windows(self.base), np.empty(ids.shape)
        for q, query in enumerate(self.queries):
            own = rows_as_windows(query[None].astype(np.float64))
            distances[q] = np.sort(distances_between(self.metric, some_of(points, ids[q]), own)[:, 0])
        return np.sqrt(distances) if self.metric == "l2" else distances

    def _checked_truth(self, truth: np.ndarray) -> np.ndarray:
        if truth.dtype.kind not in "iu":
            raise InputError(f"the truth must hold row numbers, not {truth.dtype} values")
        if truth.shape == (1, len(self.queries)):  # saved as a flat list, one neighbour for each query
            truth = truth.T
        if len(truth) != len(self.queries):
            raise InputError(
                f"the truth has {len(truth):,} rows, but there are {len(self.queries):,} queries"
            )
        if truth.shape[1] < self.k:
            raise InputError(f"the truth lists {truth.shape[1]} neighbours a query, fewer than k = {self.k}")
        truth = truth[:, : self.k]
        if truth.min() < 0 or truth.max() >= len(self.base):
            raise InputError(f"the truth names rows outside the {len(self.base):,} base vectors")
        return truth
