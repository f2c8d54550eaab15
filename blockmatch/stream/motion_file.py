"""Reading our `.npz` of motion fields. docs/formats.md describes it."""

import dataclasses
import json
import math
import operator
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np

from blockmatch.errors import InputError
from blockmatch.io.array_archive import read_array
from blockmatch.search.field import Mix, MotionField, check_sizes
from blockmatch.search.grid import Grid
from blockmatch.settings import SETTING_NAMES, Settings
from blockmatch.stream.references import ReferencePlan
from blockmatch.util.luma import check_bit_depth, check_frame_size

FORMAT_VERSION = 2
NO_FRAME = -1  # pads `reference_frames`

_OPTIONAL = ("cuts", "digests")  # version 1 has neither
_FARTHEST = 2**20  # pixels; no search goes so far
_HEAVIEST = 2**24
_CHECKED_AT_ONCE = 2**22  # values


class _Rule(NamedTuple):
    """What an array with a row per frame must be."""

    row: tuple[int, ...]
    kinds: str
    lowest: float
    highest: float = math.inf


def further_matches(settings: Settings) -> int:
    """How many matches a block has besides its own."""
    return 1 if settings.direction == "both" else settings.mix - 1


def _rules(settings: Settings, grid: tuple[int, int]) -> dict[str, _Rule]:
    columns, further = ReferencePlan.of(settings).listed, further_matches(settings)
    rules = {
        "frames": _Rule((), "iu", 0, 2**62),
        "times": _Rule((), "iuf", 0),
        "reference_frames": _Rule((columns,), "iu", NO_FRAME, 2**62),
        "vectors": _Rule((*grid, 2), "iuf", -_FARTHEST, _FARTHEST),
        "costs": _Rule(grid, "iuf", 0),
        "references": _Rule(grid, "iu", 0, columns - 1),
        "confidence": _Rule(grid, "iuf", 0, 1),
        "cuts": _Rule((), "b", 0),
        "digests": _Rule((1 + columns,), "iu", 0),
    }
    if settings.deform:
        rules["outliers"] = _Rule(grid, "b", 0)
    if settings.is_split:
        rules["sizes"] = _Rule(grid, "iu", settings.finest, settings.block)
    if further:
        rules["mix_vectors"] = rules["vectors"]._replace(row=(further, *grid, 2))
        rules["mix_references"] = rules["references"]._replace(row=(further, *grid))
        rules["mix_weights"] = _Rule((further + 1, *grid), "iuf", -_HEAVIEST, _HEAVIEST)
    return rules


class MotionFile(Sequence[MotionField]):
    """A saved clip's fields, in order. The file's arrays are read-only attributes, with a row per field."""

    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self.path = path
        version = _checked_version(archive)
        self.settings = _settings_from(_array(archive, "settings", (), "U").item())
        if version == 1 and self.settings.is_srs:  # it indexed every position
            self.settings = dataclasses.replace(self.settings, stride=1)
        self.frame_shape: tuple[int, int] = tuple(_array(archive, "frame_shape", (2,), "iu").tolist())
        self.bit_depth: int = _array(archive, "bit_depth", (), "iu").item()
        check_frame_size(*self.frame_shape)
        self.grid = Grid.of(self.settings, self.frame_shape)
        check_bit_depth(self.bit_depth)
        self._arrays = arrays = _checked_arrays(archive, self.settings, self.grid)
        self.frames, self.times = arrays["frames"], arrays["times"]
        self.vectors, self.costs, self.confidence = arrays["vectors"], arrays["costs"], arrays["confidence"]
        self.references, self.reference_frames = arrays["references"], arrays["reference_frames"]
        self.cuts, self.digests = arrays.get("cuts"), arrays.get("digests")
        self.outliers, self.sizes = arrays.get("outliers"), arrays.get("sizes")
        self.reading = _reading_in(
            archive, self.frame_shape
        )  # the crop, resize, every and mask that were used

    def __len__(self) -> int:
        return len(self.frames)

    @overload
    def __getitem__(self, row: int) -> MotionField: ...
    @overload
    def __getitem__(self, row: slice) -> list[MotionField]: ...
    def __getitem__(self, row: int | slice) -> MotionField | list[MotionField]:
        if isinstance(row, slice):
            return [self[each] for each in range(len(self))[row]]

        def part(name: str, dtype: type | None) -> np.ndarray:
            return np.array(self._arrays[name][operator.index(row)], dtype, order="C")

        mix = None
        if "mix_vectors" in self._arrays:
            mix = Mix(
                part("mix_vectors", np.float32),
                part("mix_references", np.int32),
                part("mix_weights", np.float32),
            )
        vectors = part("vectors", np.float32)
        masked = np.isnan(vectors).any(axis=-1)
        vectors[masked] = 0
        return MotionField(
            vectors, part("costs", None), part("references", np.int32),
            self.settings, self.grid, self.bit_depth, part("confidence", np.float32), mix,
            masked=masked if masked.any() or "mask" in self.reading else None,
            outliers=None if self.outliers is None else part("outliers", bool),
            sizes=None if self.sizes is None else part("sizes", np.int32),
        )  # fmt: skip

    def __repr__(self) -> str:
        height, width = self.frame_shape
        return f"<{type(self).__name__}: {len(self)} fields over {width}x{height}, by {self.settings.method}>"


def _array(archive: zipfile.ZipFile, name: str, shape: tuple[int, ...] | None, kinds: str) -> np.ndarray:
    if f"{name}.npy" not in archive.namelist():
        raise InputError(f"is not a whole motion file: it has no {name}")
    array = read_array(archive, name)
    if array.dtype.kind not in kinds:
        raise InputError(f"{name} cannot be of type {array.dtype}")
    if shape not in (None, array.shape):
        raise InputError(f"{name} has the shape {array.shape}, where {shape} is needed")
    array.flags.writeable = False
    return array


def _checked_version(archive: zipfile.ZipFile) -> int:
    version = _array(archive, "format_version", (), "iu").item()
    if version > FORMAT_VERSION:
        raise InputError(
            f"has format version {version}, newer than this release's {FORMAT_VERSION}; upgrade blockmatch"
        )
    if version < 1:
        raise InputError(f"there is no format version {version}")
    return version


def _settings_from(text: str) -> Settings:
    """Settings that this release lacks are dropped, and those that the file lacks take their defaults."""
    if not isinstance(values := json.loads(text), dict):
        raise InputError("settings is not a JSON object")
    return Settings(**{name: value for name, value in values.items() if name in SETTING_NAMES})


def _reading_in(archive: zipfile.ZipFile, frame_shape: tuple[int, int]) -> dict[str, Any]:
    shapes = {"crop": (4,), "resize": (), "every": ()}
    has = {name.removesuffix(".npy") for name in archive.namelist()}
    reading = {
        name: _array(archive, name, shape, "iu").tolist() for name, shape in shapes.items() if name in has
    }
    return reading | ({"mask": _array(archive, "mask", frame_shape, "b")} if "mask" in has else {})


def _checked_arrays(archive: zipfile.ZipFile, settings: Settings, grid: Grid) -> dict[str, np.ndarray]:
    count = _array(archive, "frames", None, "iu").size
    if count == 0:
        raise InputError("holds no frames")
    absent = {name for name in _OPTIONAL if f"{name}.npy" not in archive.namelist()}
    rules = {name: rule for name, rule in _rules(settings, grid.shape).items() if name not in absent}
    arrays = {name: _array(archive, name, (count, *rule.row), rule.kinds) for name, rule in rules.items()}
    at_once = max(1, _CHECKED_AT_ONCE // math.prod(rules["vectors"].row))
    for start in range(0, count, at_once):
        _check_rows({name: array[start : start + at_once] for name, array in arrays.items()}, rules)
        if settings.is_split:
            check_sizes(arrays["sizes"][start : start + at_once], settings)
    if (arrays["frames"][1:] <= arrays["frames"][:-1]).any():
        raise InputError("frames must be in rising order")
    return arrays


def _check_rows(rows: dict[str, np.ndarray], rules: dict[str, _Rule]) -> None:
    is_masked = np.isnan(rows["vectors"]) & (rows["confidence"] == 0)[..., None]
    rows["vectors"] = np.where(is_masked, 0, rows["vectors"])
    for name, rule in rules.items():
        for value in (rows[name].min().item(), rows[name].max().item()):  # either is NaN if any value is
            if not (math.isfinite(value) and rule.lowest <= value <= rule.highest):
                raise InputError(f"{name} holds the impossible value {value}")
    is_listed = rows["reference_frames"] != NO_FRAME
    if (is_listed[:, 1:] > is_listed[:, :-1]).any():
        raise InputError(f"reference_frames has {NO_FRAME} before a frame number")
    if (rows["reference_frames"] == rows["frames"][:, None]).any():
        raise InputError("reference_frames makes a frame its own reference")
    for name in sorted(rows.keys() & {"references", "mix_references"}):
        if (rows[name].reshape(len(is_listed), -1).max(axis=1) >= is_listed.sum(axis=1)).any():
            raise InputError(f"{name} points to a reference that reference_frames does not list")
