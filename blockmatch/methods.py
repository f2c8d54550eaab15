"""The registry of block searches. It loads none of them, so settings and `--help` stay quick."""

from typing import NamedTuple

from blockmatch.ann.names import INDEX_NAMES


class Method(NamedTuple):
    module: str  # in blockmatch.search; it has `search(job)`, and may have `train` and `index_bytes`
    options: tuple[str, ...] = ()  # the method-specific settings that it honours


_SRS = ("c", "probability", "dims", "assist")
_BUDGET = ("budget", "max_points")

METHODS = {
    "srs12": Method("srs", (*_SRS, *_BUDGET, "c_prime")),
    "srs1": Method("srs", (*_SRS, *_BUDGET)),
    "srs2": Method("srs", _SRS),
    "exact": Method("exact"),
    "full": Method("full"),
    "predictive": Method("predictive"),
    "diamond": Method("classic"),
    "hexagon": Method("classic"),
    "three-step": Method("classic"),
    "new-three-step": Method("classic"),
    "four-step": Method("classic"),
    "log2d": Method("classic"),
    "arps": Method("classic"),
    "umh": Method("classic"),
    "patchmatch": Method("patchmatch"),
    "flat": Method("indexed", ("assist",)),
}
METHODS |= {name: Method("indexed", ("assist", "shortlist")) for name in INDEX_NAMES if name not in METHODS}

METHOD_OPTIONS = tuple(dict.fromkeys(option for method in METHODS.values() for option in method.options))
