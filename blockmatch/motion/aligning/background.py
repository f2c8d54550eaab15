"""Telling the camera's move from a subject's."""

import math

from blockmatch.motion.aligning.alignment import Fit, Match, Move, Pair
from blockmatch.motion.aligning.detail import Detail
from blockmatch.motion.aligning.lone import has_detail, lone_shift, unchanged_ground

_NARROW, _WIDER = 0.21, 1.15  # the radius of a subject, as a share of the diagonal; a whole frame's is 0.29
_LITTLE_SUPPORT, _WIDE_SUPPORT = 0.1, 0.55
_GROUND_SHARE, _PICTURE_SHARE = 0.7, 0.9
_SAME_SHIFT, _EXACTLY = 0.5, 0.35  # pixels
_EXACT, _FAIR = 0.04, 0.12  # standard errors, in pixels


def background_fit(pair: Pair, fit: Fit | None, is_drift: bool, rests_if_blank: bool) -> Fit | None:
    """`fit`, unless it follows a subject over its ground, or a lone thing's middle is a better guide."""
    current, reference = pair.current, pair.reference
    if fit and fit.support > _WIDE_SUPPORT and fit.matches[0].radius > _NARROW and fit.error < _FAIR:
        return fit
    # A picture inside a wide border is no lone thing.
    is_picture = (
        fit
        and fit.error < _EXACT
        and not fit.is_compact
        and fit.support > _LITTLE_SUPPORT
        and fit.matches[0].share > _PICTURE_SHARE
    )
    unchanged = None if is_picture else unchanged_ground(current.luma, reference.luma, current.mask)
    if unchanged is not None:
        is_blank = not has_detail(current.luma, unchanged)
        if is_blank and (is_drift or not rests_if_blank):  # `fit` may be held back by the lighting
            lone = _lone_fit(current, reference, None)
            return fit if not lone or (fit and fit.error < _EXACT and _agree(fit, lone)) else lone
        if is_drift:
            return _lone_fit(current, reference, fit) or fit
        return fit if fit and abs(fit.move.shift) < _FAIR else _sure_fit(0j, 0)
    ground = fit and _ground_fit(pair, fit, is_drift)
    exact = ground if ground and ground.error < _FAIR else None
    if exact and not exact.matches[0].is_still:
        return exact
    return _lone_fit(current, reference, fit) or (exact if ground else fit)


def _ground_fit(pair: Pair, fit: Fit, is_drift: bool) -> Fit | None:
    """Of wide ground, which may be faint or all edges, around the narrow thing that `fit` follows."""
    if fit.support >= _WIDE_SUPPORT or pair.current.was_lit or (fit.is_decisive and fit.matches[0].is_still):
        return None
    # Ground that moves nearly as the thing does seems to match too, and widens it, but not exactly.
    is_narrow = (radius := fit.matches[0].radius) < _NARROW
    points = pair.matched_points(fit.move, math.inf if is_narrow else _EXACTLY)
    if not (is_narrow or (len(points) and _WIDER * points.std() < _NARROW * abs(2 * pair.current.centre))):
        return None
    if not (ground := pair.fit_without(points, fit.move)):
        return None
    match = ground.matches[0]
    is_wide = match.radius > _NARROW and match.support > _LITTLE_SUPPORT
    # The thing itself spills into the coarse bands.
    is_halo = not is_wide and (ground.level > fit.level or ground.error >= _FAIR)
    is_real = match.share > _GROUND_SHARE and not is_halo and not (is_drift and match.is_still)
    if is_narrow:
        is_wider = match.radius > _WIDER * radius or ground.score > fit.score
    else:
        is_wider = match.radius >= radius and ground.error < _FAIR
    return ground if is_real and is_wider and not _agree(ground, fit) else None


def _lone_fit(current: Detail, reference: Detail, fit: Fit | None) -> Fit | None:
    """The move of a lone thing's middle, unless it is rigid and `fit` has it more exactly."""
    if fit and fit.error < _EXACT and fit.matches[0].is_good:
        return None
    # What is left of the lighting, or of a large smooth thing that was taken for it, fits widely but ill.
    if fit and fit.error < _FAIR and fit.matches[0].radius > _NARROW and fit.support > _LITTLE_SUPPORT:
        return None
    return _sure_fit(*lone) if (lone := lone_shift(current, reference)) else None


def _agree(fit: Fit, other: Fit) -> bool:
    return abs(fit.move.shift - other.move.shift) <= _SAME_SHIFT


def _sure_fit(shift: complex, area: float) -> Fit:
    """Of a shift that was not found by matching tiles."""
    return Fit(Move(shift), math.nan, 0, [Match(area, 1, 1, math.inf, 0, False)], is_compact=True)
