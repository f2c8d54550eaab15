"""Scene cuts, judged from two frames alone so that no search setting can change the verdict.

Each test costs more than the one before, and most frames are cleared by the first.
"""

import numpy as np

from blockmatch.kernels.picture.thumbnail import MID_GREY, bar_depth, cell_means, detail_of, least_variance
from blockmatch.motion.alignment import Pair
from blockmatch.motion.detail import Detail, filled
from blockmatch.motion.quality import mean_squared_error
from blockmatch.search.field import MotionField
from blockmatch.search.job import Context
from blockmatch.search.prepared import PreparedFrame, read_only
from blockmatch.search.stages import find_field
from blockmatch.settings import Settings

_ROWS, _COLS = 69, 101
_SMALLEST_PICTURE = 24  # cells between bars
_SMALL_CHANGE = 0.3  # of the variance; unrelated pictures differ by twice theirs
_FAINT = 0.75  # 8-bit levels of detail, which noise alone can give
_STRONGEST_NOISE = 12  # 8-bit levels
_GRAIN_SHARE = 1 / 30
_SURELY_MATCHED = 0.2  # of the detail's energy
_BETTER_THAN_CHANCE = 0.75
_MASK_STEP = 7
_ALIGNED_PIXELS = 100_000
_SOME_DETAIL, _MOST_DETAIL = 0.35, 0.6
_UNCHANGED = 8  # 8-bit levels
_ENOUGH_IN_STEP = 0.3  # of the blocks
# The radius lets the picture move by a third of its width between two frames.
_QUICK_SEARCH, _THOROUGH_SEARCH = (
    Settings(method=method, overlap=8, radius=32) for method in ("predictive", "full")
)


def is_cut(
    current: np.ndarray, reference: np.ndarray, still_mse: float | None = None, mask: np.ndarray | None = None
) -> bool:
    """Whether two frames show pictures that no motion or change of exposure relates.

    They differ by `still_mse` as they are, where `mask` is true. Give it if it is already known.
    """
    if still_mse is None:
        still_mse = mean_squared_error(current, reference, mask)
    lumas = [read_only(luma) for luma in (current, reference)]
    if mask is None:
        if still_mse <= _SMALL_CHANGE * least_variance(*lumas):
            return False
    else:
        samples = [luma[::_MASK_STEP, ::_MASK_STEP][mask[::_MASK_STEP, ::_MASK_STEP]] for luma in lumas]
        if not samples[0].size or still_mse <= _SMALL_CHANGE * min(each.var() for each in samples):
            return False
        lumas = [read_only(filled(luma, mask)) for luma in lumas]
    means = [cell_means(luma, _ROWS, _COLS) for luma in lumas]
    level = 1 if current.itemsize == 1 else max(1, float(np.max(means)) / 255)
    if still_mse < 2 * (_STRONGEST_NOISE * level) ** 2 and _is_grain(means[0] - means[1], still_mse):
        return False
    window = _between_bars(means[0], means[1], level), _between_bars(means[0].T, means[1].T, level)
    (first, contrast), (second, other_contrast) = (detail_of(each[window].copy()) for each in means)
    if max(contrast, other_contrast) < _FAINT * level:
        return False
    if contrast < other_contrast:  # a blank picture can be found in any other
        first, second = second, first
    if _can_match(first, second, _QUICK_SEARCH):
        return False
    is_local = (np.abs(means[0] - means[1])[window] < _UNCHANGED * level).mean() > 0.5
    inside = ... if is_local else tuple(map(_in_pixels, window, (_ROWS, _COLS), current.shape))
    details = [
        Detail(luma[inside].copy(), None if mask is None else mask[inside], _ALIGNED_PIXELS) for luma in lumas
    ]
    if _are_related(details[0], details[1], is_local):
        return False
    return not _can_match(first, second, _THOROUGH_SEARCH)


def _in_pixels(cells: slice, count: int, side: int) -> slice:
    start, stop, _ = cells.indices(count)
    return slice(start * side // count, stop * side // count)


def _are_related(current: Detail, reference: Detail, is_local: bool) -> bool:
    """Whether thumbnails failed to match only because of noise, a glint, or a long shift or a turn."""
    if not (current.bands and reference.bands):
        return False
    if current.is_only_noise and reference.is_only_noise:
        return True
    # What stays put may be a caption across a cut, unless the change `is_local`.
    still_share = _SOME_DETAIL if is_local else _MOST_DETAIL
    for fit in Pair(current, reference).fits():
        finest = fit.matches[0]
        # One bright patch is much like another in the coarse bands.
        share = finest.share if finest.is_still or fit.is_compact else fit.share
        if share > (still_share if finest.is_still else _SOME_DETAIL):
            return True
    return False


def _is_grain(change: np.ndarray, still_mse: float) -> bool:
    """Whether the change all but vanishes when averaged over large patches."""
    patches = change[: _ROWS // 4 * 4, : _COLS // 4 * 4].reshape(4, _ROWS // 4, 4, -1).mean(axis=(1, 3))
    return bool(patches.var() < _GRAIN_SHARE * still_mse)


def _between_bars(first: np.ndarray, second: np.ndarray, level: float) -> slice:
    """The rows inside a letterbox, whose edges would match across any cut."""
    top = bar_depth(first, second, 2.0 * level)
    end = len(first) - bar_depth(first[::-1], second[::-1], 2.0 * level)
    return slice(top, end) if end - top >= _SMALLEST_PICTURE else slice(None)


def _can_match(first: np.ndarray, second: np.ndarray, search: Settings) -> bool:
    """Whether the detail matches better than by chance: on the whole, or in blocks that move together."""

    def match(reference: np.ndarray) -> MotionField:
        return find_field(PreparedFrame(first, 8, 16), [PreparedFrame(reference, 8, 16)], search, Context())

    field = match(second)
    energy = np.square(first.astype(np.float32) - MID_GREY).mean() * search.block**2
    if field.costs.mean() < _SURELY_MATCHED * energy:
        return True
    # Smooth pictures match almost anything. The mirror image shows how well.
    good = _BETTER_THAN_CHANCE * match(second[:, ::-1].copy()).costs
    if field.costs.mean() < good.mean():
        return True
    in_step = np.zeros(field.costs.shape, bool)
    for flags, vectors in ((in_step, field.vectors), (in_step.T, field.vectors.swapaxes(0, 1))):
        # Two blocks apart share no pixels. Those flush with the edge do, and are left out.
        agree = np.abs(vectors[2:-1] - vectors[:-3]).max(axis=-1) <= 1
        flags[2:-1] |= agree
        flags[:-3] |= agree
    return bool((in_step & (field.costs < np.minimum(good, good.mean()))).mean() >= _ENOUGH_IN_STEP)
