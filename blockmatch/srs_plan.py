"""The parameters of SRS (Sun, Wang, Qin, Zhang and Lin, 2014), for plain vectors and for blocks.

With a Gaussian projection to m dimensions, projected over true squared distance is chi-squared with m
degrees of freedom. Writing F for that CDF and Q for its inverse, a search that may verify a fraction t of
the points and stops early at threshold p succeeds with probability at least p - F(Q(p) / c^2) / t.
"""

import bisect
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from blockmatch.checks import check_whole
from blockmatch.errors import SettingsError

PUBLISHED_C = 4.0
PUBLISHED_BUDGET = 0.005
PUBLISHED_PROBABILITY = 0.5 - 1 / math.e
MAX_DIMS = 4096
MAX_RATIO = 1000
_RULE_A_THRESHOLD = 1 - 1 / math.e

# SRS on video; docs/srs.md says why.
_EVERY_POSITION: dict[str, dict[str, Any]] = {
    "srs12": {"c": 4.0, "budget": 0.02, "c_prime": 1.0},
    "srs1": {"c": 4.0, "budget": 0.02},
    "srs2": {"c": 1.0, "probability": 0.5, "dims": 4},
}
_ON_LATTICE = _EVERY_POSITION | {"srs12": {"c": 4.0, "budget": 0.025, "c_prime": 1.0, "probability": 0.25}}
_WIDE_RADIUS, _WIDE_BUDGET = 128, 0.005


@dataclass(frozen=True)
class SrsPlan:
    """What one SRS search needs. The paper's symbols are given beside the fields."""

    c: float
    c_prime: float | None
    dims: int  # m
    fraction: float  # t
    threshold: float  # p'
    theta: float  # stop once projected > theta * worst kept (both squared); negative means never
    max_points: int | None

    @property
    def stops_early(self) -> bool:
        return self.theta >= 0

    def points(self, n: int) -> int:
        """T': how many of `n` points a search for one neighbour may verify."""
        wanted = self.max_points or math.ceil(self.fraction * n)
        return min(n, max(1, wanted))

    @property
    def early_miss(self) -> float:
        """An upper bound on the chance that a search stops early and yet misses `c`."""
        return 1 - _cdf(self.dims, self.theta * self.c**2) if self.stops_early else 0.0

    @property
    def least_promised(self) -> float:
        """What `promised` gives for ever more points, leaving `max_points` aside."""
        return self._promised_at(self.fraction) if self.max_points is None else 1.0

    def promised(self, n: int) -> float:
        """A lower bound on the chance that the answer among `n` points is within `c` of the nearest."""
        return self._promised_at(self.points(n) / n)

    def _promised_at(self, share: float) -> float:
        if share >= 1:
            return 1 - self.early_miss
        # The bound holds at every threshold that the early stop respects, so take the best of them.
        best = min(1 - self.early_miss, _peak(self.dims, self.c, share))
        return max(0.0, best - _false_share(self.dims, self.c, best) / share)

    def guarantee(self, n: int) -> str:
        """The promise for `n` candidates, as one line."""
        work = f"m = {self.dims}, at most {self.points(n):,} of {n:,} candidates verified"
        percent = math.floor(self.promised(n) * 1000 + 1e-6) / 10
        if percent == 0:
            return f"SRS guarantees nothing with these settings ({work})."
        quality = "the best one" if self.c == 1 else f"within {self.c:g}x the best one's distance"
        return f"SRS guarantee: each match is {quality} with probability {percent:g}% or more ({work})."


@functools.lru_cache(maxsize=256, typed=True)
def plan_srs(
    variant: str,
    *,
    c: float | None = None,
    c_prime: float | None = None,
    budget: float | None = None,
    probability: float | None = None,
    dims: int | None = None,
    max_points: int | None = None,
) -> SrsPlan:
    """Plan `srs12`, `srs1` (no early stop) or `srs2` (no budget). None means the published default.

    The paper's rule (A) applies unless `probability` or `dims` is set; then the rule of the authors'
    program (B) does. `c_prime` tightens the early stop (SRS-12+) and `max_points` overrides T'.
    """
    _check(variant, c, c_prime, budget, probability, dims, max_points)
    c = PUBLISHED_C if c is None else float(c)
    if variant == "srs2":
        published = plan_srs("srs12")
        dims, fraction, threshold = dims or published.dims, 1.0, probability or published.threshold
    elif probability is None and dims is None:
        dims, fraction, threshold = _rule_a(c, budget or PUBLISHED_BUDGET)
    else:
        dims, fraction, threshold = _rule_b(c, budget, probability or PUBLISHED_PROBABILITY, dims)
    theta = -1.0 if variant == "srs1" else _quantile(dims, threshold) / (c_prime or c) ** 2
    return SrsPlan(c, c_prime, int(dims), fraction, float(threshold), theta, max_points and int(max_points))


def plan_for_blocks(variant: str, stride: int, radius: int | str, given: dict[str, Any]) -> SrsPlan:
    """Like `plan_srs`, with the defaults for video under the `given` parameters."""
    defaults = dict((_EVERY_POSITION if stride == 1 else _ON_LATTICE)[variant])
    if "c" in given:  # a chosen ratio also sets the early stop, as published
        defaults = {name: value for name, value in _EVERY_POSITION[variant].items() if name != "c_prime"}
    if "budget" in defaults and (radius == "full" or (isinstance(radius, int) and radius >= _WIDE_RADIUS)):
        defaults["budget"] = _WIDE_BUDGET
    if "dims" in given:  # the budget follows from them
        defaults.pop("budget", None)
    return plan_srs(variant, **defaults | given)


def _check(
    variant: str,
    c: float | None,
    c_prime: float | None,
    budget: float | None,
    probability: float | None,
    dims: int | None,
    max_points: int | None,
) -> None:
    def require(name: str, value: object, allowed: Callable[..., bool], wanted: str) -> None:
        if value is not None and (
            isinstance(value, bool) or not isinstance(value, Real) or not allowed(value)
        ):
            raise SettingsError(f"{name} must be {wanted}, not {value!r}")

    if variant not in ("srs12", "srs1", "srs2"):
        raise SettingsError(f"the SRS variant must be srs12, srs1 or srs2, not {variant!r}")
    if variant != "srs12" and c_prime is not None:
        raise SettingsError(f"c_prime applies to srs12 only, not to {variant}")
    if variant == "srs2" and (budget is not None or max_points is not None):
        raise SettingsError("srs2 has no work limit, so it takes neither budget nor max_points")
    require("c", c, lambda x: 1 <= x <= MAX_RATIO, f"a number from 1 to {MAX_RATIO}")
    if c == 1 and variant != "srs2":
        raise SettingsError(f"{variant} needs c above 1; srs2 accepts c = 1")
    ratio = c or PUBLISHED_C
    require("c_prime", c_prime, lambda x: 1 <= x <= ratio, f"a number from 1 to c = {ratio:g}")
    require("budget", budget, lambda x: 0 < x <= 1, "a fraction above 0 and at most 1")
    require("probability", probability, lambda x: 0 < x < 1, "above 0 and below 1")
    check_whole("dims", dims, 1, MAX_DIMS)
    check_whole("max_points", max_points, 1)


def _rule_a(c: float, budget: float) -> tuple[int, float, float]:
    def fraction_for(dims: int) -> float:
        return 2 * _false_share(dims, c, _RULE_A_THRESHOLD)

    dims = _fewest_dims(fraction_for, c, budget)
    fraction = fraction_for(dims)
    # The concave bound meets its target twice; the smaller threshold stops sooner.
    threshold = _first_true(
        lambda p: p - _false_share(dims, c, p) / fraction >= PUBLISHED_PROBABILITY,
        PUBLISHED_PROBABILITY,
        min(_peak(dims, c, fraction), _RULE_A_THRESHOLD),
    )
    return dims, fraction, threshold


def _rule_b(c: float, budget: float | None, probability: float, dims: int | None) -> tuple[int, float, float]:
    def fraction_at(m: int, p: float) -> float:
        return _false_share(m, c, p) / (p - probability)

    def threshold_for(m: int) -> float:
        # The fraction is least where the threshold is also the peak of that fraction's bound.
        return _first_true(lambda p: p > probability and _peak(m, c, fraction_at(m, p)) <= p, probability, 1)

    if dims is None:
        dims = _fewest_dims(lambda m: fraction_at(m, threshold_for(m)), c, budget or PUBLISHED_BUDGET)
    threshold = threshold_for(dims)
    fraction = fraction_at(dims, threshold)
    if fraction > (budget or 1):
        raise SettingsError(
            f"dims = {dims} is too few for c = {c:g} and probability {probability:.3g}: it needs a budget of "
            f"{fraction:.3g}, above {budget or 1:g}; raise dims or c, or use srs2"
        )
    return dims, fraction, threshold


def _fewest_dims(fraction_for: Callable[[int], float], c: float, budget: float) -> int:
    most = 8 if fraction_for(8) <= budget else MAX_DIMS  # few usually do, and many take long to try
    dims = 1 + bisect.bisect_left(range(1, most + 1), True, key=lambda m: fraction_for(m) <= budget)
    if dims > MAX_DIMS:
        raise SettingsError(
            f"c = {c:g} with a budget of {budget:g} needs more than {MAX_DIMS} projected dimensions; "
            "raise c or the budget, or use srs2"
        )
    return dims


def _first_true(holds: Callable[[float], bool], low: float, high: float) -> float:
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def _cdf(dims: int, x: float) -> float:
    """F. Importing SciPy's would make every default command a sixth slower to start."""
    shape, half = dims / 2, x / 2
    if half > shape + 10 * math.sqrt(shape) + 40:  # the tail is below a float's precision
        return 1.0
    return min(1.0, math.exp(_log_cdf(shape, math.log(half))[0])) if half > 0 else 0.0


def _quantile(dims: int, p: float) -> float:
    """Q, by Newton's method. F is concave on log scales, so steps from below never overshoot."""
    if not 0 < p < 1:
        return math.inf if p > 0 else 0.0
    shape, wanted = dims / 2, math.log(p)
    log_half = (wanted + math.lgamma(shape + 1)) / shape
    for _ in range(50):
        reached, slope = _log_cdf(shape, log_half)
        log_half += (step := (wanted - reached) / slope)
        if step < 1e-9:
            break
    return 2 * math.exp(log_half)


def _log_cdf(shape: float, log_x: float) -> tuple[float, float]:
    """The log of the regularised lower gamma function, from its power series, and its slope against log x."""
    x, divisor, term, total = math.exp(log_x), shape, 1.0, 1.0
    while term > total * 1e-17:
        divisor += 1
        term *= x / divisor
        total += term
    return shape * log_x - x - math.lgamma(shape + 1) + math.log(total), shape / total


def _false_share(dims: int, c: float, threshold: float) -> float:
    """At most this share of the points beyond ratio `c` project inside the threshold's radius."""
    return _cdf(dims, _quantile(dims, threshold) / c**2)


def _peak(dims: int, c: float, fraction: float) -> float:
    """The threshold at which the success bound for this fraction is highest."""
    log_gain = math.log(fraction) + dims * math.log(c) if fraction > 0 else 0.0
    return _cdf(dims, max(0.0, 2 * log_gain / (1 - 1 / c**2)))
