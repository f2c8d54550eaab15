"""From lists of values to the settings that a sweep tries."""

import itertools
import math
import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from blockmatch.errors import InputError, SettingsError
from blockmatch.methods import METHOD_OPTIONS, OwnMethod, method_named
from blockmatch.settings import SETTING_NAMES, Settings, resolve_settings
from blockmatch.util.shell import command_line

Axes = Mapping[str, Any]
GridSource = str | os.PathLike[str] | Axes | Sequence[Axes] | None

MAX_COMBINATIONS = 10_000
DEFAULT_STUDY: tuple[Axes, ...] = (
    {"method": "srs12", "stride": (None, 2, 1), "c_prime": (1.0, 1.5, 4.0), "probability": (None, 0.9)},
    {"method": "srs12", "budget": (0.005, 0.1)},
    {"method": "srs12", "assist": False, "c_prime": (1.0, 1.5, 4.0)},
    {"preset": "published"},
    {"method": "predictive", "passes": 1},
    {"method": ("exact", "predictive", "diamond", "hexagon", "arps", "umh", "patchmatch")},
)
_AXIS_ORDER = ("preset", *(name for name in SETTING_NAMES if name != "threads"))
_WORDS = {"on": True, "true": True, "yes": True, "off": False, "false": False, "no": False, "default": None}


class Trial(NamedTuple):
    """One point of a grid. `chosen` holds the keywords that give `settings`."""

    settings: Settings
    chosen: dict[str, Any]

    @classmethod
    def of(cls, settings: Settings) -> "Trial":
        implied = resolve_settings(forecast=settings.forecast).as_dict()
        chosen = {
            name: value
            for name, value in settings.as_dict().items()
            if name != "threads" and value != implied[name]
        }
        return cls(
            settings, {"method": settings.method} | chosen | ({"forecast": True} if settings.forecast else {})
        )


class Trials(NamedTuple):
    trials: list[Trial]
    skipped: list[str]  # why some combinations cannot run


def expand_grid(source: GridSource, axes: Axes) -> Trials:
    """Cross the values of each part of `source`, with `axes` laid over every part."""
    shared = _checked_axes(axes)
    parts = [_checked_axes(part) | shared for part in _parts_of(source)]
    asked = {(name, value) for part in parts for name, values in part.items() for value in values}
    if len(parts) == 1 and _leaves_the_choice_open(parts[0]):
        parts = [_checked_axes(part) | parts[0] for part in DEFAULT_STUDY]
    if (count := sum(math.prod(map(len, part.values())) for part in parts)) > MAX_COMBINATIONS:
        raise SettingsError(f"the grid has {count:,} combinations, and the limit is {MAX_COMBINATIONS:,}")

    trials: dict[Settings, Trial] = {}
    refusals: list[tuple[dict[str, Any], str]] = []
    used: set[tuple[str, Any]] = set()
    for part in parts:
        for values in itertools.product(*part.values()):
            try:
                chosen = _applicable(point := dict(zip(part, values, strict=True)))
                settings = resolve_settings(**chosen)
            except SettingsError as error:
                refusals.append((point, str(error)))
            else:
                used |= chosen.items()
                explicit = {name: chosen[name] for name in _AXIS_ORDER if chosen.get(name) is not None}
                trials.setdefault(settings, Trial(settings, explicit))
    # A value that takes part in no run is a mistake, not a gap in the grid. The rarest cause is its own.
    if unused := sorted(asked - used, key=lambda pair: (pair[0] not in METHOD_OPTIONS, str(pair))):
        for name, value in unused:
            causes = [cause for point, cause in refusals if (name, value) in point.items()]
            if causes:
                raise SettingsError(max(causes, key=lambda cause: name in cause))
        raise SettingsError(f"{unused[0][0]} applies to none of the methods in the grid")
    return Trials(list(trials.values()), list(dict.fromkeys(cause for _, cause in refusals)))


def _leaves_the_choice_open(part: Mapping[str, list[Any]]) -> bool:
    names_a_search = part.keys() & {"method", "preset", *METHOD_OPTIONS}
    return not names_a_search and all(len(values) == 1 for values in part.values())


def _applicable(point: dict[str, Any]) -> dict[str, Any]:
    method = resolve_settings(**{name: point.get(name) for name in ("preset", "method", "forecast")}).method
    foreign = set(METHOD_OPTIONS) - set(method_named(method).options)
    return {name: value for name, value in point.items() if name not in foreign}


def _parts_of(source: GridSource) -> list[Axes]:
    if isinstance(source, str | os.PathLike):
        if not any(tables := _parts_of(_read_toml(Path(source)))):
            raise SettingsError(f"{source}: the grid is empty; give no grid to run the default study")
        return tables
    if source is None or isinstance(source, Mapping):
        shared = dict(source or {})
        parts = shared.pop("grid", [{}])
    else:
        shared, parts = {}, source
    parts = [parts] if isinstance(parts, Mapping) else parts
    if not (isinstance(parts, list | tuple) and parts and all(isinstance(part, Mapping) for part in parts)):
        raise SettingsError("a grid is a table of settings and their values, or a list of such tables")
    return [{**shared, **part} for part in parts]


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        encoding = (
            "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        )  # as Windows saves
        return tomllib.loads(data.decode(encoding))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from error
    except ValueError as error:
        raise SettingsError(f"{path}: is not valid TOML ({error})") from error


def _checked_axes(axes: Axes) -> dict[str, list[Any]]:
    checked = {}
    for spelling, values in axes.items():
        if (name := str(spelling).replace("-", "_")) == "threads":
            raise SettingsError("threads cannot be part of a grid: it changes no result")
        if name not in _AXIS_ORDER:
            resolve_settings(**{name: None})  # raises, and suggests a name
        if values is not None:
            checked[name] = _values_of(name, values)
    return checked


def _values_of(name: str, given: Any) -> list[Any]:
    if type(given) is str:
        given = given.split(",")
    is_several = isinstance(given, Iterable) and not isinstance(given, str) and getattr(given, "ndim", 1) > 0
    values = list(itertools.islice(given, MAX_COMBINATIONS + 1)) if is_several else [given]
    values = [_parsed(value.item() if getattr(value, "ndim", None) == 0 else value) for value in values]
    if not values or not all(isinstance(value, str | int | float | None) and value != "" for value in values):
        raise SettingsError(f"{name} needs one value or a list of them, with none left empty")
    own = [value for value in dict.fromkeys(values) if isinstance(value, OwnMethod)]
    if len(set(map(str, own))) < len(own):  # lambdas, or closures of one function
        values = [OwnMethod.of(v.function, f"{v}#{own.index(v) + 1}") if v in own else v for v in values]
    return values


def _parsed(value: Any) -> Any:
    if not isinstance(value, str) or isinstance(value, OwnMethod):
        return OwnMethod.of(value) if callable(value) else value
    for number in (int, float):
        try:
            return number(value)
        except ValueError:
            continue
    return _WORDS.get(value.strip().lower(), value.strip())


def spell(value: Any) -> str:
    """A value as it is typed."""
    if isinstance(value, bool):
        return "on" if value else "off"
    return "default" if value is None else str(value).removesuffix(".0")


def label_of(trial: Trial, names: Iterable[str]) -> str:
    """The preset and method, then those of `names` that were chosen."""
    chosen = trial.chosen
    preset = [f"preset={chosen['preset']}"] if "preset" in chosen else []
    method = [trial.settings.method] if "method" in chosen or not preset else []
    rest = [f"{name}={spell(chosen[name])}" for name in names if name in chosen.keys() - {"preset", "method"}]
    return " ".join([*method, *preset, *rest])


def distinguishing_names(trials: Sequence[Trial]) -> list[str]:
    """The settings whose chosen values differ among the trials that they apply to."""

    def values(name: str) -> set[Any]:
        return {
            trial.chosen.get(name)
            for trial in trials
            if name not in METHOD_OPTIONS or name in method_named(trial.settings.method).options
        }

    return [name for name in _AXIS_ORDER if len(values(name)) > 1]


def command_for(inputs: Sequence[str], options: Mapping[str, Any]) -> str:
    """The `blockmatch predict` line that runs these options."""
    words = [
        "blockmatch",
        "predict",
        *(f"./{each}" if each[:1] == "-" and each != "-" else each for each in inputs),
    ]
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, bool):
            words += [flag] if value else ["--no-assist"] if name == "assist" else []
        else:
            words += [flag, spell(value)]
    return command_line(words)
