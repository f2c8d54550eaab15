"""The one validated, frozen description of a search, shared by the API, the command, sweeps and files."""

import dataclasses
import difflib
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from blockmatch.checks import check_choice, check_number, check_whole
from blockmatch.costs import COSTS
from blockmatch.errors import SettingsError
from blockmatch.methods import MAX_STRIDE, METHOD_OPTIONS, Method, OwnMethod, method_named

if TYPE_CHECKING:
    from blockmatch.srs_plan import SrsPlan

DIRECTIONS = ("previous", "next", "both")
MAX_REFS = 16
MAX_MIX = 8
MAX_BLOCK_DIMS = 256
USUAL_RADIUS = 64  # the least that radius auto gives
_LARGE_WINDOW, _HUGE_WINDOW, _POINTS_IN_LARGE_WINDOW = 2**20, 2**22, 64

# Deforming replaces the usual refinement, and fits one field into one reference.
_FOR_DEFORM = {
    "cost": "zncc", "subpel": 4, "refs": 1, "mix": 1, "smoothness": 0,
    "long_term": False, "skip_still": False,
}  # fmt: skip
# Pricing replaces it too, and charges for one vector a block, found with the real frame in hand.
_FOR_RATE = {
    "deform": False, "forecast": False, "any_exposure": False, "smoothness": 0, "skip_still": False, "mix": 1,
}  # fmt: skip
_ADDITIVE_COSTS = ("ssd", "sad", "satd")  # a block's cost is the sum of its parts'
MAX_RATE = 1_000_000


@dataclass(frozen=True)
class Settings:
    """How to search. docs/settings.md describes each field; None means the method's own default."""

    method: str = "srs12"
    block: int = 16
    overlap: int = 0
    radius: int | str = "auto"
    cost: str = "ssd"
    subpel: int = 1
    refs: int = 1
    direction: str = "previous"
    fixed_frame: int | None = None
    long_term: bool = False
    smoothness: float = 0
    skip_still: bool = False
    mix: int = 1
    forecast: bool = False
    c: float | None = None
    c_prime: float | None = None
    budget: float | None = None
    probability: float | None = None
    dims: int | None = None
    max_points: int | None = None
    shortlist: int | None = None
    assist: bool | None = None
    seed: int = 0
    threads: int | None = None
    stride: int | None = None
    any_exposure: bool = False
    deform: bool = False
    rate: float = 0
    min_block: int | None = None
    passes: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if getattr(value, "ndim", None) == 0:  # a NumPy scalar
                object.__setattr__(self, name, value.item())
            elif value is None and getattr(Settings, name) is not None:
                raise SettingsError(f"{name} must have a value, not None")
        if callable(self.method):
            object.__setattr__(self, "method", OwnMethod.of(self.method))
        self._check_values()
        self._check_pricing()
        self._check_combination()

    def _check_values(self) -> None:
        method_named(self.method)
        check_choice("cost", self.cost, COSTS)
        check_choice("direction", self.direction, DIRECTIONS)
        check_whole("block", self.block, 4, 64)
        check_whole("overlap", self.overlap, 0, self.block // 2)
        if self.radius not in ("auto", "full"):
            check_whole("radius", self.radius, 0, also=", auto or full")
        if type(self.subpel) is not int or self.subpel not in (1, 2, 4):
            raise SettingsError(f"subpel must be 1, 2 or 4, not {self.subpel!r}")
        check_whole("refs", self.refs, 1, MAX_REFS)
        check_whole("mix", self.mix, 1, MAX_MIX)
        check_whole("seed", self.seed, 0, 2**63 - 1)
        for name, lowest in (("fixed_frame", 0), ("shortlist", 1), ("threads", 1)):
            check_whole(name, getattr(self, name), lowest)
        check_whole("passes", self.passes, 1, 2)
        check_whole("stride", self.stride, 1, MAX_STRIDE)
        check_number("smoothness", self.smoothness, 0, 1000)
        for name in ("long_term", "skip_still", "forecast", "assist", "any_exposure", "deform"):
            if type(value := getattr(self, name)) is not bool and (name, value) != ("assist", None):
                raise SettingsError(f"{name} must be True or False, not {value!r}")

    def _check_pricing(self) -> None:
        check_number("rate", self.rate, 0, MAX_RATE)
        check_whole("min_block", self.min_block, 4, 64)
        if self.block not in (self.finest << halvings for halvings in range(5)):
            raise SettingsError(
                f"min_block must be block over a power of two, not {self.finest} with block {self.block}"
            )
        if not self.is_priced:
            return
        asked = "min_block" if self.is_split else "rate"
        if self.cost not in _ADDITIVE_COSTS:
            raise SettingsError(f"{asked} needs the ssd, sad or satd cost, not {self.cost}")
        for name, needed in (_FOR_RATE | ({"overlap": 0} if self.is_split else {})).items():
            if getattr(self, name) != needed:
                raise SettingsError(f"{asked} cannot be combined with {name}")
        if self.is_split and self.direction == "both":
            raise SettingsError("min_block cannot be combined with direction both")

    def _check_combination(self) -> None:
        for name in METHOD_OPTIONS:
            if getattr(self, name) is not None and name not in self.traits.options:
                raise SettingsError(f"{name} does not apply to the {self.method} method")
        if self.finest % (multiple := COSTS[self.cost].block_multiple):
            raise SettingsError(
                f"the {self.cost} cost needs a block size that {multiple} divides, not {self.finest}"
            )
        if self.is_srs and not COSTS[self.cost].is_euclidean:
            raise SettingsError(f"{self.method} needs the ssd cost, not {self.cost}; try the exact method")
        if not self.is_assisted and self.srs_stride > 1:
            raise SettingsError(f"stride {self.stride} needs assist, which finds the positions in between")
        if self.is_srs and (dims := self.srs_plan().dims) > MAX_BLOCK_DIMS:
            raise SettingsError(
                f"these SRS settings need {dims} projected dimensions, and blocks allow {MAX_BLOCK_DIMS}; "
                "raise c or the budget, or lower c_prime instead of c"
            )
        if self.any_exposure and self.method != "predictive":
            raise SettingsError(f"any_exposure does not apply to the {self.method} method; try the zncc cost")
        if self.passes and (self.any_exposure or COSTS[self.cost].is_normalised):
            raise SettingsError("passes does not apply under zncc or any_exposure, which search a pyramid")
        for name, needed in _FOR_DEFORM.items() if self.deform else ():
            if (value := getattr(self, name)) != needed:
                raise SettingsError(f"deform, as in the measure preset, needs {name} {needed}, not {value}")
        # Each of these decides by itself which frames are the references.
        choosers = {
            "fixed_frame": self.fixed_frame is not None,
            "forecast": self.forecast,
            "long_term": self.long_term,
            f"direction {self.direction}": self.direction != "previous",
        }
        chosen = [name for name, is_set in choosers.items() if is_set]
        if len(chosen) > 1:
            raise SettingsError(f"{chosen[0]} cannot be combined with {chosen[1]}")
        if self.refs > 1 and (self.forecast or self.fixed_frame is not None):
            raise SettingsError(f"{chosen[0]} uses one reference, so refs cannot be {self.refs}")
        if self.mix > 1 and (self.forecast or self.direction == "both"):
            raise SettingsError(f"mix cannot be combined with {chosen[0]}")

    @functools.cached_property
    def finest(self) -> int:
        """The side of the smallest blocks, which make up a field's grid."""
        return self.min_block or self.block

    @functools.cached_property
    def is_split(self) -> bool:
        return self.finest < self.block

    @functools.cached_property
    def is_priced(self) -> bool:
        return self.rate > 0 or self.is_split

    @property
    def reference_bits(self) -> float:
        return math.log2(self.refs + self.long_term)

    @property
    def unpriced(self) -> "Settings":
        """The search of the smallest blocks that pricing starts from."""
        return self._unpriced if self.is_priced else self

    @functools.cached_property
    def _unpriced(self) -> "Settings":
        return dataclasses.replace(self, block=self.finest, min_block=None, rate=0)

    @functools.cached_property
    def traits(self) -> Method:
        """The method's line in the table of methods."""
        return method_named(self.method)

    @functools.cached_property
    def is_srs(self) -> bool:
        return self.traits.module == "srs"

    @functools.cached_property
    def is_assisted(self) -> bool:
        return self.assist is not False

    @functools.cached_property
    def srs_stride(self) -> int:
        """The spacing of the positions that SRS indexes."""
        return self.stride or (min(4, self.finest // 4) if self.is_assisted else 1)

    @functools.cached_property
    def settled_share(self) -> float:
        """SRS leaves out blocks that start below this share of the mean cost, unless asked for a promise."""
        return 0.1 if self.srs_stride > 1 and self.probability is None else 0.0

    def reach(self, height: int, width: int) -> int:
        """The most that the radius can be in pixels: no more than the frame makes useful."""
        longest = height if height > width else width
        if self.radius == "auto" and self.traits.auto == "usual":
            return min(USUAL_RADIUS, longest)
        return longest if isinstance(self.radius, str) or self.radius > longest else self.radius

    def sized_for(self, height: int, width: int) -> "Settings":
        """Default SRS made leaner for a window of megapixels, where its time would grow as their square."""
        side = 2 * self.reach(height, width) + 1
        if self.radius == "auto" or (pixels := min(side, height) * min(side, width)) <= _LARGE_WINDOW:
            return self
        if self.srs_stride == 1 or any(getattr(self, name) is not None for name in METHOD_OPTIONS):
            return self
        stride = min(MAX_STRIDE, self.srs_stride * (2 if pixels > _HUGE_WINDOW else 1))
        budget = _POINTS_IN_LARGE_WINDOW * stride**2 / pixels
        return resolve_settings(self, stride=stride, **{"budget": budget} if self.method != "srs2" else {})

    def srs_plan(self) -> "SrsPlan":
        """The SRS parameters that these settings lead to."""
        return self._srs_plan

    @functools.cached_property
    def _srs_plan(self) -> "SrsPlan":
        from blockmatch.srs_plan import plan_for_blocks

        honoured = set(self.traits.options) - {"assist", "stride"}
        given = {name: getattr(self, name) for name in honoured if getattr(self, name) is not None}
        return plan_for_blocks(self.method, self.srs_stride, self.radius, given)

    def with_method(self, method: str) -> "Settings":
        """These settings for another method, less those that it cannot honour. Baselines are made so."""
        dropped: dict[str, Any] = {
            name: None for name in METHOD_OPTIONS if name not in method_named(method).options
        }
        any_exposure = self.any_exposure and method == self.method
        return dataclasses.replace(self, method=method, any_exposure=any_exposure, **dropped)

    def baseline(self, method: str = "exact") -> "Settings":
        """The exhaustive search to judge these settings against: no penalty, skipping or mixing."""
        smoothness = self.smoothness if self.forecast else 0  # a forecast lives on smooth vectors
        return dataclasses.replace(
            self.with_method(method), smoothness=smoothness, rate=0, skip_still=False, mix=1
        )

    def as_dict(self) -> dict[str, Any]:
        """Plain values, from which `Settings(**values)` rebuilds this object."""
        return {name: getattr(self, name) for name in SETTING_NAMES}


class SearchOptions(TypedDict, total=False):
    """`Settings` as the keywords of the public functions, where they override the preset."""

    preset: Literal["fast", "best", "motion", "measure", "published"] | Settings | None
    method: str | Callable[..., Any] | None
    block: int | None
    min_block: int | None
    rate: float | None
    overlap: int | None
    radius: int | Literal["auto", "full"] | None
    cost: Literal["ssd", "sad", "satd", "zncc", "fractional", "median", "dtw"] | None
    subpel: Literal[1, 2, 4] | None
    refs: int | None
    direction: Literal["previous", "next", "both"] | None
    fixed_frame: int | None
    long_term: bool | None
    smoothness: float | None
    any_exposure: bool | None
    deform: bool | None
    skip_still: bool | None
    mix: int | None
    forecast: bool | None
    c: float | None
    c_prime: float | None
    budget: float | None
    probability: float | None
    dims: int | None
    max_points: int | None
    stride: int | None
    shortlist: int | None
    passes: int | None
    assist: bool | None
    seed: int | None
    threads: int | None


SETTING_NAMES = tuple(field.name for field in dataclasses.fields(Settings))

# Not yet `Settings`, since checking SRS's parameters imports more than `--help` has time for.
PRESET_OPTIONS: dict[str, dict[str, Any]] = {
    "fast": {"method": "predictive"},
    "best": {"method": "predictive", "block": 8, "overlap": 4, "subpel": 4},
    "motion": {"method": "predictive", "cost": "sad", "subpel": 4, "smoothness": 2, "any_exposure": True},
    "measure": {
        "method": "predictive",
        "block": 32,
        "overlap": 16,
        "cost": "zncc",
        "subpel": 4,
        "deform": True,
    },
    "published": {"c": 4.0, "budget": 0.005, "assist": False},
}


def resolve_settings(preset: "str | Settings | None" = None, **explicit: Any) -> Settings:
    """A preset, or the defaults, with the explicit settings laid over it. A value of None is not explicit."""
    try:
        return _resolve(preset, **explicit)
    except TypeError as error:  # the cache cannot hash a list or an array
        raise SettingsError(f"each setting takes a single value ({error})") from error


@functools.lru_cache(maxsize=256, typed=True)
def _resolve(preset: "str | Settings | None", **explicit: Any) -> Settings:
    for name in explicit.keys() - SETTING_NAMES:
        guess = difflib.get_close_matches(name, SETTING_NAMES, 1)
        raise SettingsError(
            f"there is no setting {name!r}" + (f"; did you mean {guess[0]!r}?" if guess else "")
        )
    explicit = {name: value for name, value in explicit.items() if value is not None}
    if explicit.get("method", "predictive") != "predictive":
        explicit.setdefault("any_exposure", False)
    if isinstance(preset, Settings):
        return dataclasses.replace(preset, **explicit)
    if preset is None and not explicit.get("forecast"):
        return Settings(**explicit)
    preset = "motion" if preset is None else preset  # only true motion can be carried on
    check_choice("preset", preset, PRESET_OPTIONS)
    base = Settings(**PRESET_OPTIONS[preset])
    if isinstance(method := explicit.get("method"), str) and method.startswith("srs"):
        explicit.setdefault("cost", "ssd")
    if type(block := explicit.get("block")) is int:  # the preset's overlap is a share of its block
        explicit.setdefault("overlap", base.overlap * block // base.block)
    return dataclasses.replace(base, **explicit)
