"""Vignetting and a field stop's rim, which stay put and would outweigh faint detail that drifts."""

import functools
import math

import numpy as np

from blockmatch.kernels.picture.bands import smoothed
from blockmatch.kernels.picture.rings import ring_light, ring_sums, smoothness

_DEGREE, _CURVE_DEGREE = 6, 9
_SMOOTH, _VERY_SMOOTH, _MOSTLY_LIGHTING = 0.75, 0.95, 0.9  # shares of a frame's variance
_CALM, _RIM_AREA = 0.01, 0.33  # of a frame's deviation, and of its area
_RIM_DAMPING = 20  # squared, where it is steepest
_FEW_SAMPLES = 24  # along a side, for a first look
_SAMPLES = (*[4000] * 5, 70_000)  # in each round of fitting rings; the last leaves their shape
_LOCAL_SAMPLES = 1500
_SMOOTHING = np.array([1, 2, 3, 2, 1]) / 9
_USUAL_ERROR = 3  # times the mean
_LONGEST_OVAL = 0.9
_HANDICAPS = 1.35, 1, 1.2  # of a polynomial, smooth rings and free ones: freedom takes some specimen with it
_RIDGE = 1e-6
_DARKEST = 0.2  # of the mean light


def unlit(plane: np.ndarray, quarter: np.ndarray, mask: np.ndarray | None) -> np.ndarray | None:
    """`plane` without its lighting, if that is most of what its blur at a quarter of the size shows."""
    if min(quarter.shape) < 2 * _DEGREE + 2 or (mask is not None and not mask.any()):
        return None
    step = max(min(quarter.shape) // _FEW_SAMPLES, 1)
    down, across = map(_polynomials, quarter[::step, ::step].shape)
    variance, share, dark_corners, bent = smoothness(quarter, step, down, across, _CALM)
    is_round = dark_corners >= 3 or (mask is not None and share > _VERY_SMOOTH)
    is_rimmed = is_round and share > _SMOOTH and bent < _RIM_AREA  # no polynomial follows a rim
    if not (is_rimmed or share > (_MOSTLY_LIGHTING if is_round else _VERY_SMOOTH)):
        return None
    plane, seen = plane.astype(np.float32), np.float32(1) if mask is None else mask
    lights = [_polynomial(plane, mask), *(_rings(plane, quarter, mask) if is_round else [])]
    rests = [smoothed((plane - light) * seen, 4) for light in lights]
    best = np.argmin([np.abs(rest).mean() * each for rest, each in zip(rests, _HANDICAPS, strict=False)])
    if rests[best].var() > (1 - (_MOSTLY_LIGHTING if best else _VERY_SMOOTH)) * variance:
        return None
    light = lights[best] if mask is None else np.where(mask, lights[best], plane)
    # A lens dims the specimen too, and stray light does not. The root lies between, and evens out the noise.
    damping = np.sqrt(np.maximum(light / light.mean(), _DARKEST))
    return (plane - light) / (damping * _rim_damping(light))


def lights_under(plane: np.ndarray, seen: np.ndarray, around: np.ndarray) -> list[np.ndarray]:
    """Guesses at the light in a hole in `seen`.

    The first suits all of `seen`. The rest, from a quadratic on, suit only what is `around` the hole.
    """
    ys, xs = np.nonzero(around)
    x, y = (
        ((np.arange(side) - at.mean()) / at.std()).astype(np.float32)
        for side, at in zip(plane.shape[::-1], (xs, ys), strict=True)
    )
    powers = [np.outer(y**down, x ** (degree - down)) for degree in range(5) for down in range(degree + 1)]
    families = [powers[:6], powers]
    if fitted := _ring_fit(plane, plane[::4, ::4].copy(), seen):  # which may peak in a point or a dome
        radii = ring_light(*plane.shape, fitted[0], np.arange(len(fitted[1])) / xs.std())
        families += [[*powers[:6], radii], [np.square(radii) ** power for power in range(5)]]
    step, lights = len(xs) // _LOCAL_SAMPLES + 1, [_polynomial(plane, seen)]
    for terms in map(np.array, families):
        few = terms[:, ys[::step], xs[::step]].astype(np.float64)
        sizes = np.abs(few).max(axis=1) + 1e-9
        amounts = np.linalg.lstsq(few.T / sizes, plane[ys[::step], xs[::step]])[0] / sizes
        lights.append(np.einsum("i,iyx->yx", amounts, terms))
    return lights


def _rim_damping(light: np.ndarray) -> np.ndarray | float:
    """Large on a steep rim, which is never quite round and hides what passes under it. Elsewhere 1."""
    slopes = np.hypot(*np.gradient(light[::4, ::4]))
    if (slopes > slopes.max() / 4).mean() > _RIM_AREA:
        return 1
    return 1 + smoothed(np.square(_RIM_DAMPING / slopes.max() * np.hypot(*np.gradient(light))), 1)


def _polynomial(plane: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """The nearest one, where `mask` is true. Large matrix products would wake threads, so there are none."""
    down, across = map(_polynomials, plane.shape)
    mean = np.float32(0) if mask is None else plane[mask].mean()  # which the ridge then pulls towards
    terms = down.T @ np.vecdot((plane if mask is None else (plane - mean) * mask)[:, None], across.T.copy())
    if mask is not None:
        rows = np.einsum("yx,xjl->yjl", mask.astype(np.float32), across[:, :, None] * across[:, None])
        products = np.einsum("yik,yjl->ijkl", down[:, :, None] * down[:, None], rows).reshape(terms.size, -1)
        terms.flat = np.linalg.solve(products + _RIDGE * np.eye(terms.size), terms.ravel())
    return np.einsum("ik,kj->ij", down, terms @ across.T) + mean


@functools.lru_cache(64)
def _polynomials(side: int) -> np.ndarray:
    """Orthonormal ones, in columns."""
    return np.linalg.qr(np.vander(np.linspace(-1, 1, side), _DEGREE + 1))[0].astype(np.float32)


def _rings(plane: np.ndarray, quarter: np.ndarray, mask: np.ndarray | None) -> list[np.ndarray]:
    """The best lights that are even along each of a set of ovals: a smooth one and a free one, or none."""
    if not (fitted := _ring_fit(plane, quarter, mask)):
        return []
    oval, profile, seen, counts = fitted
    reach = np.minimum(np.arange(len(profile)) / seen[-1], 1)
    curves = np.cos(np.outer(np.arccos(2 * reach - 1), range(_CURVE_DEGREE + 1)))
    weighted = curves[seen].T * counts
    curve = curves @ np.linalg.solve(weighted @ curves[seen], weighted @ profile[seen])
    return [ring_light(*plane.shape, oval, each) for each in (curve, profile)]


def _ring_fit(plane: np.ndarray, quarter: np.ndarray, mask: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """The oval, its profile, the rings in view and their weights; or nothing."""
    if min(quarter.shape) < _DEGREE:
        return ()
    if mask is not None:
        plane, quarter = np.where(mask, plane, np.nan), np.where(mask[::4, ::4], quarter, np.nan)
    oval, rings, usual = _first_oval(quarter), np.arange(2 * max(plane.shape)), 1e9
    profile = slopes = np.zeros(len(rings))
    for samples in _SAMPLES:
        off_centre = abs(complex(*oval[:2]) - complex(*plane.shape[::-1]) / 2)
        if not (math.hypot(*oval[2:]) < _LONGEST_OVAL and off_centre < max(plane.shape) / 2):
            return ()
        step, moves = math.ceil((plane.size / samples) ** 0.5), samples < _SAMPLES[-1]
        sums, products = ring_sums(plane, step, oval, profile, slopes, usual, moves)
        sums = sums[seen := np.flatnonzero(sums[:, 0] > 0.5)]
        if len(seen) < 2 * _CURVE_DEGREE:
            return ()
        means = sums[:, 2:] / sums[:, :1]
        products -= sums[:, 3:].T @ means  # what the profile can explain says nothing of the oval
        damping = np.diag(1e-6 * np.abs(products.diagonal(1)) + 1e-9)
        change = np.linalg.solve(products[:, 1:] + damping, products[:, 0])
        oval, usual = oval + change, _USUAL_ERROR * sums[:, 1].sum() / sums[:, 0].sum() + 1e-6
        profile = np.interp(rings, seen, profile[seen] + means[:, 0] - means[:, 1:] @ change)
        slopes = np.convolve(np.diff(profile, append=profile[-1]), _SMOOTHING, "same")
    return oval, profile, seen, sums[:, 0]


def _first_oval(quarter: np.ndarray) -> np.ndarray:
    """The one whose rings best cross the slopes at right angles."""
    down, across = (np.nan_to_num(slope[1:-1, 1:-1]) for slope in np.gradient(smoothed(quarter, 2)))
    ys, xs = 8 * (np.indices(down.shape) + 1)
    terms = np.array([-across * ys - down * xs, across * xs - down * ys, -down, across]).reshape(4, -1)
    a, b, *offset = np.linalg.lstsq(terms.T, (down * xs - across * ys).ravel())[0]
    return np.array([*-np.linalg.lstsq([[1 + a, b], [b, 1 - a]], offset)[0], a, b])
