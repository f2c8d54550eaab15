"""The one validated, frozen description of a search, shared by the API, the command, sweeps and files."""

import dataclasses
import difflib
import functools
import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from blockmatch.errors import SettingsError
from blockmatch.methods import METHOD_OPTIONS, METHODS
from blockmatch.util.memory import usable_cores

if TYPE_CHECKING:
    from blockmatch.srs_plan import SrsPlan

COSTS = ("ssd", "sad", "satd", "fractional", "median", "dtw")
DIRECTIONS = ("previous", "next", "both")
MAX_REFS = 16
MAX_MIX = 8
MAX_BLOCK_DIMS = 256

# SRS on video; docs/srs.md says why.
_VIDEO_SRS: dict[str, dict[str, Any]] = {
    "srs12": {"c": 4.0, "budget": 0.02, "c_prime": 1.0},
    "srs1": {"c": 4.0, "budget": 0.02},
    "srs2": {"c": 1.0, "probability": 0.5, "dims": 4},
}
_WIDE_RADIUS, _WIDE_BUDGET = 128, 0.005


@dataclass(frozen=True)
class Settings:
    """How to search. docs/settings.md describes each field; None means the method's own default."""

    method: str = "srs12"
    block: int = 16
    overlap: int = 0
    radius: int | str = 64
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

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if getattr(value, "ndim", None) == 0:  # a NumPy scalar
                object.__setattr__(self, name, value.item())
        self._check_values()
        self._check_combination()

    def _check_values(self) -> None:
        _check_choice("method", self.method, METHODS)
        _check_choice("cost", self.cost, COSTS)
        _check_choice("direction", self.direction, DIRECTIONS)
        _check_whole("block", self.block, 4, 64)
        _check_whole("overlap", self.overlap, 0, self.block // 2)
        if self.radius != "full":
            _check_whole("radius", self.radius, 0, also=", or full")
        if type(self.subpel) is not int or self.subpel not in (1, 2, 4):
            raise SettingsError(f"subpel must be 1, 2 or 4, not {self.subpel!r}")
        _check_whole("refs", self.refs, 1, MAX_REFS)
        _check_whole("mix", self.mix, 1, MAX_MIX)
        _check_whole("seed", self.seed, 0, 2**63 - 1)
        for name, lowest in (("fixed_frame", 0), ("shortlist", 1), ("threads", 1)):
            if getattr(self, name) is not None:
                _check_whole(name, getattr(self, name), lowest)
        if type(self.smoothness) not in (int, float) or not 0 <= self.smoothness <= 1000:
            raise SettingsError(f"smoothness must be a number from 0 to 1000, not {self.smoothness!r}")
        for name in ("long_term", "skip_still", "forecast", "assist"):
            if type(value := getattr(self, name)) is not bool and (name, value) != ("assist", None):
                raise SettingsError(f"{name} must be True or False, not {value!r}")

    def _check_combination(self) -> None:
        for name in METHOD_OPTIONS:
            if getattr(self, name) is not None and name not in METHODS[self.method].options:
                raise SettingsError(f"{name} does not apply to the {self.method} method")
        if self.cost == "satd" and self.block % 4:
            raise SettingsError(f"the satd cost needs a block size that 4 divides, not {self.block}")
        if self.is_srs and self.cost != "ssd":
            raise SettingsError(f"{self.method} needs the ssd cost, not {self.cost}; try the exact method")
        if self.is_srs and (dims := self.srs_plan().dims) > MAX_BLOCK_DIMS:
            raise SettingsError(
                f"these SRS settings need {dims} projected dimensions, and blocks allow {MAX_BLOCK_DIMS}; "
                "raise c or the budget, or lower c_prime instead of c"
            )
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

    @property
    def step(self) -> int:
        return self.block - self.overlap

    @property
    def is_srs(self) -> bool:
        return METHODS[self.method].module == "srs"

    @property
    def is_assisted(self) -> bool:
        return self.assist is not False

    def grid(self, height: int, width: int) -> tuple[int, int]:
        """Rows and columns of blocks."""
        return -(-height // self.step), -(-width // self.step)

    def reach(self, height: int, width: int) -> int:
        """The radius in pixels, no larger than the frame makes useful."""
        longest = height if height > width else width
        return longest if isinstance(self.radius, str) or self.radius > longest else self.radius

    def candidates(self, height: int, width: int) -> int:
        """The most distinct candidates that a block has in one reference."""
        side = 2 * self.reach(height, width) + 1
        return min(side, height + self.block - 1) * min(side, width + self.block - 1)

    def thread_count(self) -> int:
        return self.threads or usable_cores()

    def srs_plan(self) -> "SrsPlan":
        """The SRS parameters that these settings lead to."""
        return self._srs_plan

    @functools.cached_property
    def _srs_plan(self) -> "SrsPlan":
        from blockmatch.srs_plan import plan_srs

        honoured = [name for name in METHODS[self.method].options if name != "assist"]
        given = {name: getattr(self, name) for name in honoured if getattr(self, name) is not None}
        defaults = dict(_VIDEO_SRS[self.method])
        if "c" in given:  # a chosen ratio also sets the early stop, as published
            defaults.pop("c_prime", None)
        if "budget" in defaults and self.reach(_WIDE_RADIUS, _WIDE_RADIUS) == _WIDE_RADIUS:
            defaults["budget"] = _WIDE_BUDGET
        if "dims" in given:  # the budget follows from them
            defaults.pop("budget", None)
        return plan_srs(self.method, **defaults | given)

    def with_method(self, method: str) -> "Settings":
        """These settings for another method, less those that it cannot honour. Baselines are made so."""
        _check_choice("method", method, METHODS)
        dropped: dict[str, Any] = {
            name: None for name in METHOD_OPTIONS if name not in METHODS[method].options
        }
        return dataclasses.replace(self, method=method, **dropped)

    def baseline(self, method: str = "exact") -> "Settings":
        """The exhaustive search to judge these settings against: no penalty, skipping or mixing."""
        smoothness = self.smoothness if self.forecast else 0  # a forecast lives on smooth vectors
        return dataclasses.replace(self.with_method(method), smoothness=smoothness, skip_still=False, mix=1)

    def as_dict(self) -> dict[str, Any]:
        """Plain values, from which `Settings(**values)` rebuilds this object."""
        return dataclasses.asdict(self)


def _check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise SettingsError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def _check_whole(name: str, value: object, lowest: int, highest: float = math.inf, also: str = "") -> None:
    if type(value) is not int or not lowest <= value <= highest:
        upper = f" to {highest}" if highest < math.inf else ""
        raise SettingsError(f"{name} must be a whole number from {lowest}{upper}{also}, not {value!r}")


SETTING_NAMES = tuple(field.name for field in dataclasses.fields(Settings))

PRESETS = {
    "fast": Settings(method="predictive"),
    "best": Settings(method="predictive", block=8, overlap=4, subpel=4),
    "motion": Settings(method="predictive", cost="sad", subpel=4, smoothness=2),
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
    if isinstance(preset, Settings):
        return dataclasses.replace(preset, **explicit)
    if preset is None and not explicit.get("forecast"):
        return Settings(**explicit)
    preset = "motion" if preset is None else preset  # only true motion can be carried on
    _check_choice("preset", preset, PRESETS)
    base = PRESETS[preset]
    if str(explicit.get("method")).startswith("srs"):
        explicit.setdefault("cost", "ssd")
    if type(block := explicit.get("block")) is int:  # the preset's overlap is a share of its block
        explicit.setdefault("overlap", base.overlap * block // base.block)
    return dataclasses.replace(base, **explicit)
