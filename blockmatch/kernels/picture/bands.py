"""Splitting a frame into bands of detail, an octave apart, and clearing it of what a sensor adds."""

import numpy as np

from blockmatch.kernels.core.jit import inlined, kernel

MARGIN = 20  # of NaN around a band, wide enough for a tile that only touches it
_RIM = 1  # pixels at a band's edge that owe too much to mirroring
_SAMPLED_ROWS = 48
_CORNER = 32  # pixels
_STRETCH = 12
_MOST, _MANY = 0.48, 0.36  # chance gives 0.3


@inlined
def _binomial(a: float, b: float, c: float, d: float, e: float) -> float:
    outer, inner = np.float32(a) + np.float32(e), np.float32(b) + np.float32(d)
    return (outer + np.float32(4) * inner + np.float32(6) * np.float32(c)) * np.float32(1 / 16)  # type: ignore[return-value]


@inlined
def _mirrored(at: int, length: int) -> int:
    return max(0, min(max(at, -1 - at), 2 * length - 1 - at, length - 1))


@kernel
def smoothed(plane: np.ndarray, step: int) -> np.ndarray:
    """Filter by 1, 4, 6, 4, 1 each way, mirroring at the edges, and keep each `step`th row and column."""
    height, width = plane.shape
    result = np.empty((-(-height // step), -(-width // step)), np.float32)
    line, spare = np.empty(width + 4, np.float32), np.empty(width, np.float32)
    for y in range(0, height, step):
        a, b = plane[_mirrored(y - 2, height)], plane[_mirrored(y - 1, height)]
        c, d, e = plane[y], plane[_mirrored(y + 1, height)], plane[_mirrored(y + 2, height)]
        for x in range(width):
            line[x + 2] = _binomial(a[x], b[x], c[x], d[x], e[x])
        for x in (-2, -1, width, width + 1):
            line[x + 2] = line[_mirrored(x, width) + 2]
        kept = result[y // step]
        out = kept if step == 1 else spare
        for x in range(width):
            out[x] = _binomial(line[x], line[x + 1], line[x + 2], line[x + 3], line[x + 4])
        for x in range(len(kept) if step > 1 else 0):
            kept[x] = spare[np.uint64(x * step)]
    return result


@kernel
def band_of(fine: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """`fine` less `coarse`, which has every fourth row and column and at least two of each, amid NaN."""
    (height, width), (rows, cols) = fine.shape, coarse.shape
    wide = np.empty((rows, width), np.float32)
    for row in range(rows):
        for x in range(width):
            left = np.uint64(min(x >> 2, cols - 2))
            first, second = coarse[row, left], coarse[row, left + np.uint64(1)]
            wide[row, x] = first + (second - first) * np.float32(x - 4 * np.int64(left)) * np.float32(0.25)
    band = np.full((height + 2 * MARGIN, width + 2 * MARGIN), np.nan, np.float32)
    for y in range(_RIM, height - _RIM):
        top = min(y >> 2, rows - 2)
        upper, lower, share = wide[top, _RIM:], wide[top + 1, _RIM:], np.float32(y / 4 - top)
        line, out = fine[y, _RIM:], band[y + MARGIN, MARGIN + _RIM :]
        for x in range(width - 2 * _RIM):
            out[x] = line[x] - (upper[x] + (lower[x] - upper[x]) * share)
    return band


@kernel
def turned_band(band: np.ndarray, gain: complex, centre: complex) -> np.ndarray:
    """With what lay at `gain * p` from `centre` now at p, by straight lines between samples."""
    (height, width), result = band.shape, np.full(band.shape, np.nan, np.float32)
    for y in range(height):
        start = centre + gain * (1j * y - centre)
        for x in range(width):
            u, v = start.real + gain.real * x, start.imag + gain.imag * x
            if 0 <= u < width - 1 and 0 <= v < height - 1:
                left, top, one = np.uint64(u), np.uint64(v), np.uint64(1)
                upper = band[top, left] + (band[top, left + one] - band[top, left]) * (u - left)
                lower = band[top + one, left] + (band[top + one, left + one] - band[top + one, left]) * (
                    u - left
                )
                result[y, x] = upper + (lower - upper) * (v - top)
    return result


@kernel
def band_energies(band: np.ndarray) -> tuple[float, float]:
    """The mean square of a band and of its slope, from a sample of its rows."""
    height, width = band.shape[0] - 2 * MARGIN, band.shape[1] - 2 * MARGIN
    counts, squares, slopes = np.zeros((3, width), np.float32)
    for y in range(MARGIN, MARGIN + height, height // _SAMPLED_ROWS + 1):
        line, above, below = band[y, MARGIN - 1 :], band[y - 1, MARGIN:], band[y + 1, MARGIN:]
        for x in range(width):
            across, down = line[x + 2] - line[x], below[x] - above[x]
            slope, square = across * across + down * down, line[x + 1] * line[x + 1]
            is_there = slope + square >= 0
            counts[x] += np.float32(is_there)
            squares[x] += square if is_there else np.float32(0)
            slopes[x] += slope if is_there else np.float32(0)
    count = max(counts.sum(), 1)
    return squares.sum() / count, slopes.sum() / (4 * count)


@kernel
def levelled(band: np.ndarray, usual: float) -> np.ndarray:
    """Bytes around 128, in which samples far above the `usual` size count little more. Without the margin."""
    result = np.empty((band.shape[0] - 2 * MARGIN, band.shape[1] - 2 * MARGIN), np.uint8)
    for y in range(len(result)):
        line, out = band[y + MARGIN, MARGIN:], result[y]
        for x in range(len(out)):
            sample = line[x] if line[x] == line[x] else np.float32(0)
            out[x] = np.int32(
                np.float32(128.5) + np.float32(127) * sample / (abs(sample) + np.float32(usual + 1e-9))
            )
    return result


@kernel
def evenness(band: np.ndarray) -> float:
    """Of the energies in a corner of each of its 4x4 parts: their squared mean over their mean square."""
    height, width = (band.shape[0] - 2 * MARGIN) // 4, (band.shape[1] - 2 * MARGIN) // 4
    sums, parts, total, squares = np.empty((2, min(width, _CORNER)), np.float32), 0, 0.0, 0.0
    counts, energies = sums[0], sums[1]
    for part in range(16):
        sums[:] = 0
        for y in range(min(height, _CORNER)):
            line = band[MARGIN + part // 4 * height + y, MARGIN + part % 4 * width :]
            for x in range(len(counts)):
                square = line[x] * line[x]
                counts[x] += np.float32(square >= 0)
                energies[x] += square if square >= 0 else np.float32(0)
        count, energy = counts.sum(), energies.sum()
        if count:
            parts, total, squares = parts + 1, total + energy / count, squares + (energy / count) ** 2
    return total**2 / (parts * squares + 1e-20)


@kernel
def white_noise(plane: np.ndarray, other: np.ndarray) -> float:
    """The variance of the white noise that would give the finest detail that two frames share.

    It is taken from a sample of the rows. Give one frame twice for all of its noise.
    """
    height, width = plane.shape
    bends, products, rows = np.empty((2, width), np.float32), np.zeros(width, np.float32), 0
    first, second, two = bends[0], bends[1], np.float32(2)
    for y in range(1, height - 1, height // _SAMPLED_ROWS + 1):
        for frame, bend in ((plane, first), (other, second)):
            above, line, below = frame[y - 1], frame[y], frame[y + 1]
            for x in range(width):
                bend[x] = np.float32(above[x]) + np.float32(below[x]) - two * np.float32(line[x])
        for x in range(width - 2):
            products[x] += (first[x] + first[x + 2] - two * first[x + 1]) * (
                second[x] + second[x + 2] - two * second[x + 1]
            )
        rows += 1
    return products.sum() / max(36 * rows * (width - 2), 1)


@inlined
def _spike(above: np.ndarray, line: np.ndarray, below: np.ndarray, x: int) -> tuple[int, int]:
    """How far sample x + 1 stands out from its neighbours, beyond their spread, and the highest of them."""
    a, b, c, d = np.int32(above[x + 1]), np.int32(below[x + 1]), np.int32(line[x]), np.int32(line[x + 2])
    highest, lowest = max(a, b, c, d), min(a, b, c, d)
    return np.int32(np.int32(line[x + 1]) - highest - 2 * (highest - lowest)), highest  # type: ignore[return-value]


@kernel
def without_spikes(luma: np.ndarray, least: float) -> np.ndarray | None:
    """A copy without hot pixels that stand out by `least`; None if a sample of the rows has none."""
    height, width = luma.shape
    limit, count = np.int32(least), 0
    for y in range(1, height - 1, height // _SAMPLED_ROWS + 1):
        above, line, below = luma[y - 1], luma[y], luma[y + 1]
        for x in range(width - 2):
            count += 1 if _spike(above, line, below, x)[0] > limit else 0
    if not count:
        return None
    result = luma.copy()
    for y in range(1, height - 1):
        above, line, below, out = luma[y - 1], luma[y], luma[y + 1], result[y]
        for x in range(width - 2):
            excess, highest = _spike(above, line, below, x)
            out[x + 1] = highest if excess > limit else line[x + 1]
    return result


@inlined
def _ripple(profile: np.ndarray, at: int) -> float:
    """A profile's slope, less its slope over a longer stretch."""
    return profile[at + 1] - profile[at - 1] - (profile[at + _STRETCH] - profile[at - _STRETCH]) / _STRETCH


@inlined
def _are_alike(a: float, b: float) -> bool:
    return abs(a - b) < 0.5 * abs(a + b) - 1e-3


@inlined
def _is_striped(profiles: np.ndarray) -> bool:
    """Whether a picture's halves ripple alike in most places, and its outer quarters in many."""
    count, halves, outer = profiles.shape[1] - 2 * _STRETCH, 0, 0
    for at in range(_STRETCH, _STRETCH + count):
        a, b, c, d = (
            _ripple(profiles[0], at),
            _ripple(profiles[1], at),
            _ripple(profiles[2], at),
            _ripple(profiles[3], at),
        )
        halves, outer = halves + _are_alike(a + b, c + d), outer + _are_alike(a, d)
    return count >= 2 * _STRETCH and halves > _MOST * count and outer > _MANY * count


@kernel
def without_stripes(plane: np.ndarray) -> np.ndarray | None:
    """A level copy, if flicker or a sensor has given each row, or each column, an offset of its own."""
    height, width = plane.shape
    rows, cols, quarter = np.zeros((4, height), np.float32), np.zeros((4, width), np.float32), width // 4
    for y in range(height):
        line, totals = plane[y], cols[4 * y // height]
        for x in range(width):
            totals[x] += np.float32(line[x]) * np.float32(1 / height)
        for number in range(4):
            part, total = line[number * quarter :], 0
            for x in range(quarter):
                total += int(
                    np.int32(np.float32(part[x]) * np.float32(16))
                )  # whole numbers add up in any order
            rows[number, y] = total / (64 * quarter)
    by_row, by_col = _is_striped(rows), _is_striped(cols)
    if not (by_row or by_col):
        return None
    level = np.empty((height, width), np.float32)
    for y in range(height):
        offset = by_row * (rows[0, y] + rows[1, y] + rows[2, y] + rows[3, y])
        for x in range(width):
            level[y, x] = plane[y, x] - offset - by_col * (cols[0, x] + cols[1, x] + cols[2, x] + cols[3, x])
    return level
