"""The registries of block searches and indexes. They load none, so settings and `--help` stay quick."""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self

from blockmatch.checks import check_choice

# name -> (module in blockmatch.ann, class)
INDEXES = {
    "flat": ("flat", "Flat"),
    "srs12": ("srs", "Srs12"),
    "srs1": ("srs", "Srs1"),
    "srs2": ("srs", "Srs2"),
    "nsp": ("pivot_sketches", "NSimplex"),
    "ghp": ("pivot_sketches", "Hyperplanes"),
    "bp": ("pivot_sketches", "Balls"),
    "pca": ("sketches", "Pca"),
    "itq": ("sketches", "Itq"),
    "spherical": ("pivot_sketches", "Spherical"),
    "pq": ("quantizers", "Pq"),
    "opq": ("quantizers", "Opq"),
    "dpq": ("quantizers", "Dpq"),
    "dopq": ("quantizers", "Dopq"),
    "ivf": ("inverted", "Ivf"),
    "h2r2": ("inverted", "H2r2"),
    "mtree": ("trees", "MTree"),
    "pmtree": ("trees", "PmTree"),
}
INDEX_NAMES = tuple(INDEXES)
METRICS = ("l2", "sad", "fractional", "median", "dtw")
MAX_STRIDE = 8


class Method(NamedTuple):
    module: str  # in search.methods; it has `search(job)`, and may have `train` and `index_bytes`
    options: tuple[str, ...] = ()  # the method-specific settings that it honours
    # What radius auto means: the pair's shared window, no limit, or the usual radius, which scales patterns.
    auto: Literal["shared", "unlimited", "usual"] = "shared"


_SRS = ("c", "probability", "dims", "stride", "assist")
_BUDGET = ("budget", "max_points")
_CLASSIC = Method("classic", auto="usual")

METHODS = {
    "srs12": Method("srs", (*_SRS, *_BUDGET, "c_prime")),
    "srs1": Method("srs", (*_SRS, *_BUDGET)),
    "srs2": Method("srs", _SRS),
    "exact": Method("exact"),
    "full": Method("full"),
    "predictive": Method("predictive", ("passes",), auto="unlimited"),
    "diamond": _CLASSIC,
    "hexagon": _CLASSIC,
    "three-step": _CLASSIC,
    "new-three-step": _CLASSIC,
    "four-step": _CLASSIC,
    "log2d": _CLASSIC,
    "arps": _CLASSIC,
    "umh": _CLASSIC,
    "patchmatch": Method("patchmatch", auto="usual"),
    "flat": Method("indexed", ("assist",)),
}
METHODS |= {name: Method("indexed", ("assist", "shortlist")) for name in INDEX_NAMES if name not in METHODS}

METHOD_OPTIONS = tuple(dict.fromkeys(option for method in METHODS.values() for option in method.options))


class OwnMethod(str):
    """A user's search function. To everything but the search it is just its name, `module:function`."""

    function: Callable[..., Any]

    @classmethod
    def of(cls, function: Callable[..., Any], name: str = "") -> Self:
        named: Any = function.func if isinstance(function, functools.partial) else function
        named = named if hasattr(named, "__name__") else type(named)
        method = cls(name or f"{named.__module__}:{named.__name__}")
        method.function = function
        return method

    def __eq__(self, other: object) -> bool:
        """Two lambdas may share a name."""
        return str(self) == other if type(other) is str else self.function is getattr(other, "function", None)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def method_named(name: str) -> Method:
    """A bare `module:function` is valid, so that saved motion can name it, but it is never imported."""
    if not isinstance(name, str) or name not in METHODS:
        if isinstance(name, str) and ":" in name:
            return Method("own")
        check_choice("method", name, METHODS)
    return METHODS[name]
