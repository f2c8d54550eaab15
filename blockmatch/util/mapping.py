"""Mapping signed, 32-bit and float samples onto the unsigned levels that searches work on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from blockmatch.errors import InputError

_FAR = 1 << 16  # times the span of the other samples, which would be left less than one level


def needs_mapping(dtype: np.dtype) -> bool:
    """Whether samples of this type cannot serve as levels."""
    return dtype.kind in "if" or dtype.itemsize > 2


@dataclass(frozen=True)
class SampleRange:
    """The extremes of some samples. `is_whole` says that none has a fraction."""

    dtype: np.dtype
    lowest: float
    highest: float
    is_whole: bool = True


def _inner_range(picture: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """The range of the samples strictly between these two, or enough of it to show that it is not tiny."""
    for part in (picture[:: len(picture) // 16 + 1], picture):
        inner = part[(part > low) & (part < high)]
        least, most = (inner.min().item(), inner.max().item()) if inner.size else (math.inf, -math.inf)
        if _FAR * (most - least) >= high - low:
            break
    return least, most


def range_of(pictures: Iterable[np.ndarray]) -> SampleRange | None:
    """The range of the finite samples in those pictures that need a mapping, or None if none does."""
    dtypes, lowest, highest, is_whole = set(), math.inf, -math.inf, True
    inner_lowest, inner_highest = math.inf, -math.inf
    for picture in pictures:
        if not needs_mapping(picture.dtype):
            continue
        dtypes.add(picture.dtype)
        low, high = picture.min().item(), picture.max().item()
        if not (math.isfinite(low) and math.isfinite(high)):  # an error only if that frame is used
            picture = picture[np.isfinite(picture)]
            low, high = picture.min(initial=np.inf).item(), picture.max(initial=-np.inf).item()
        lowest, highest = min(lowest, low), max(highest, high)
        inner_low, inner_high = _inner_range(picture, low, high)
        inner_lowest, inner_highest = min(inner_lowest, inner_low), max(inner_highest, inner_high)
        if is_whole and picture.dtype.kind == "f":
            is_whole = all(np.array_equal(part, np.rint(part)) for part in (picture[:1], picture))
    if not dtypes:
        return None
    dtype = np.result_type(*dtypes).newbyteorder("=")
    is_scaled = lowest < 0 or highest > 1
    if is_scaled and 0 < _FAR * (inner_highest - inner_lowest) < highest - lowest:
        outlier = lowest if inner_lowest - lowest > highest - inner_highest else highest
        raise InputError(
            f"a sample of {outlier:.8g} lies so far from the others, about {inner_lowest:.4g} to "
            f"{inner_highest:.4g}, that it would flatten them; if it stands for no data, replace it with NaN"
        )
    return SampleRange(dtype, lowest, highest, is_whole) if lowest <= highest else SampleRange(dtype, 0, 0)


@dataclass(frozen=True)
class SampleMapping:
    """`level = round((sample - offset) * scale)`, from samples of `dtype` to levels of `bit_depth` bits."""

    dtype: np.dtype
    offset: float
    scale: float
    bit_depth: int

    @classmethod
    def fitting(cls, samples: SampleRange, bit_depth: int | None) -> "SampleMapping":
        """The mapping that holds a range with the least change and the least loss."""
        dtype, lowest, highest = samples.dtype, samples.lowest, samples.highest
        depth = int(bit_depth or (8 if dtype == np.int8 else 16))
        peak, span = (1 << depth) - 1, highest - lowest
        if dtype.kind == "f" and lowest >= 0 and highest <= 1:
            return cls(dtype, 0, peak, depth)
        if not samples.is_whole or span > peak:
            scale = peak / span if span else 1
            if not 0 < scale < math.inf:
                raise InputError(f"samples from {lowest} to {highest} cannot be scaled")
            return cls(dtype, lowest, scale, depth)
        if dtype.kind == "f" and bit_depth is None:
            # Floats fill the levels with or without fractions, so that both get much the same peak.
            return cls(dtype, lowest, peak // max(int(span), 1), depth)
        return cls(dtype, 0 if lowest >= 0 and highest <= peak else lowest, 1, depth)

    @property
    def peak(self) -> int:
        return (1 << self.bit_depth) - 1

    @property
    def is_plain(self) -> bool:
        """Whether the type alone says what this does: floats in 0..1 fill the levels, and integers stay."""
        return self.offset == 0 and self.scale == (self.peak if self.dtype.kind == "f" else 1)

    def apply(self, samples: np.ndarray) -> np.ndarray:
        """Return new uint8 or uint16 levels. A sample that would be clipped is an error."""
        if not needs_mapping(samples.dtype):
            if not self.is_plain:
                raise InputError(
                    f"the frames mix {samples.dtype.name} and {self.dtype.name}; give them one type"
                )
            return samples.copy()
        for sample in (samples.min().item(), samples.max().item()):
            self._check(sample)
        levels = np.dtype(np.uint8 if self.bit_depth == 8 else np.uint16)
        if self.scale == 1 and samples.dtype.kind != "f":
            # Wrapping arithmetic is exact for 64-bit integers too, which floats are not.
            return samples.astype(levels) - levels.type(int(self.offset) % (1 << 8 * levels.itemsize))
        precision = np.result_type(samples.dtype, np.float32 if self.is_plain else np.float64)
        scaled = np.subtract(samples, self.offset, dtype=precision)
        scaled *= self.scale
        return np.rint(scaled, out=scaled).astype(levels)

    def _check(self, sample: float) -> None:
        if not math.isfinite(sample):
            raise InputError(f"a frame contains {'NaN' if math.isnan(sample) else 'infinity'}")
        if not -0.49 < (sample - self.offset) * self.scale < self.peak + 0.49:
            lowest, highest = self.offset, self.offset + self.peak / self.scale
            raise InputError(
                f"a sample is {sample:.8g}, outside {lowest:.8g}..{highest:.8g}; frames that come only once "
                "cannot be scanned for their range, so give a list or an array, or scale them to fit"
            )

    def invert(self, levels: np.ndarray) -> np.ndarray:
        """Return samples in the source's type and units. Levels past that type's range saturate."""
        if self.dtype.kind == "f":
            return (levels / np.float64(self.scale) + self.offset).astype(self.dtype)
        room = int(np.iinfo(self.dtype).max) - int(self.offset)
        steps = np.rint(levels / np.float64(self.scale))
        if room < self.peak / self.scale + 1:
            steps = steps.clip(0, room if room < 2**53 else np.nextafter(room, 0))
        return steps.astype(np.uint64).astype(self.dtype) + self.dtype.type(self.offset)

    def describe(self) -> str:
        shifted = (
            f"sample {'-' if self.offset > 0 else '+'} {abs(self.offset):.10g}" if self.offset else "sample"
        )
        if self.scale != 1:
            shifted = f"{f'({shifted})' if self.offset else shifted} * {self.scale:.8g}"
        return f"{self.dtype.name} samples are mapped to {self.bit_depth} bits: level = {shifted}"
