"""Scene cuts, judged from two frames alone so that no search setting can change the verdict.

Each test costs more than the one before, and most frames pass the first or the second.
"""

import numpy as np

from blockmatch.kernels.thumbnail import MID_GREY, bar_depth, cell_means, detail_of, least_variance
from blockmatch.search.job import Context
from blockmatch.search.prepared import PreparedFrame, read_only_flat
from blockmatch.search.stages import find_field
from blockmatch.settings import Settings

_ROWS, _COLS = 69, 101
_SMALLEST_PICTURE = 24  # cells between bars
_SMALL_CHANGE = 0.15  # of the variance; unrelated pictures differ by twice theirs
_FAINT = 0.75  # 8-bit levels of detail, which noise alone can give
_MATCHED = 0.7  # of the detail's energy; chance matches leave about all of it
_ENOUGH_IN_STEP = 0.25
# The radius lets the picture move by a third of its width between two frames.
_SEARCHES = tuple(Settings(method=method, overlap=8, radius=32) for method in ("predictive", "full"))


def is_cut(current: np.ndarray, reference: np.ndarray, still_mse: float) -> bool:
    """Whether no motion or change of exposure relates two frames, which differ by `still_mse` as they are."""
    lumas = [read_only_flat(luma).reshape(luma.shape) for luma in (current, reference)]
    if still_mse <= _SMALL_CHANGE * least_variance(*lumas):
        return False
    means = [cell_means(luma, _ROWS, _COLS) for luma in lumas]
    level = 1 if current.itemsize == 1 else max(1, float(np.max(means)) / 255)
    window = _between_bars(*means, level), _between_bars(means[0].T, means[1].T, level)
    (first, contrast), (second, other_contrast) = (detail_of(each[window].copy()) for each in means)
    if max(contrast, other_contrast) < _FAINT * level:
        return False
    if contrast < other_contrast:  # a blank picture can be found in any other
        first, second = second, first
    thumbnails = PreparedFrame(first, 8, 16), PreparedFrame(second, 8, 16)
    return not any(_can_match(*thumbnails, search) for search in _SEARCHES)


def _between_bars(first: np.ndarray, second: np.ndarray, level: float) -> slice:
    """The rows inside a letterbox, whose edges would match across any cut."""
    top = bar_depth(first, second, 2.0 * level)
    end = len(first) - bar_depth(first[::-1], second[::-1], 2.0 * level)
    return slice(top, end) if end - top >= _SMALLEST_PICTURE else slice(None)


def _can_match(first: PreparedFrame, second: PreparedFrame, search: Settings) -> bool:
    """Whether most of the detail is found again, or a fair part of it in blocks that move together."""
    field = find_field(first, [second], search, Context())
    energy = np.square(first.luma.astype(np.float32) - MID_GREY).mean() * search.block**2
    if field.costs.mean() < _MATCHED * energy:
        return True
    in_step = np.zeros(field.costs.shape, bool)
    for flags, vectors in ((in_step, field.vectors), (in_step.T, field.vectors.swapaxes(0, 1))):
        # Two blocks apart share no pixels. Those flush with the edge do, and are left out.
        agree = np.abs(vectors[2:-1] - vectors[:-3]).max(axis=-1) <= 1
        flags[2:-1] |= agree
        flags[:-3] |= agree
    return bool((in_step & (field.costs < _MATCHED * energy)).mean() >= _ENOUGH_IN_STEP)
