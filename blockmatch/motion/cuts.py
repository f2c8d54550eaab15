"""Scene cuts, judged from two frames alone so that no search setting can change the verdict.

Each test costs more than the one before, and most frames are cleared by the first.
"""

import functools
import math

import numpy as np

from blockmatch.kernels.picture.bands import white_noise
from blockmatch.kernels.picture.placing import RUN, WORD, best_places
from blockmatch.kernels.picture.thumbnail import MID_GREY, bar_depth, cell_means, detail_of, least_variance
from blockmatch.motion.aligning.alignment import TURNS, Pair
from blockmatch.motion.aligning.detail import Detail, centre_of, filled
from blockmatch.motion.aligning.lone import lone_shift
from blockmatch.motion.quality import mean_squared_error
from blockmatch.search.prepared import read_only

_ROWS, _COLS = 69, 101
_SMALLEST_PICTURE = 24  # cells between bars
_SMALL_CHANGE = 0.3  # of the variance; unrelated pictures differ by twice theirs
_FAINT = 0.75  # 8-bit levels of detail, which noise alone can give
_STRONGEST_NOISE = 12  # 8-bit levels
_GRAIN_SHARE = 1 / 30
_SURELY_MATCHED = 0.35  # of the detail's mean size
_BETTER_THAN_CHANCE, _BETTER_IN_MOTION = 0.87, 0.92  # unrelated pictures give 1, give or take 0.012
_MASK_STEP = 7
_ALIGNED_PIXELS = 100_000
_SOME_DETAIL, _MOST_DETAIL = 0.35, 0.6
_UNCHANGED = 8  # 8-bit levels
_ENOUGH_IN_STEP = 0.3  # of the blocks
_BLOCK = 2 * WORD  # cells, of which every other is compared
_REACH = 32, 24  # cells across and down: a third of the picture
_SKETCH_CELLS, _SKETCH_ROWS = 1500, (16, 90)
_SKETCH_NOISE = 0.3  # of its contrast, above which a sketch may hide a match
_TURNED_SHARE, _TURNED_REACH = 0.7, (16, 10)
_TURN_HINT, _SHIFT_HINT = 0.88, 0.84  # of the cost that chance gives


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
    if _can_match(first, second):
        return False
    is_local = (np.abs(means[0] - means[1])[window] < _UNCHANGED * level).mean() > 0.5
    inside = ... if is_local else tuple(map(_in_pixels, window, (_ROWS, _COLS), current.shape))
    lumas = [read_only(luma[inside].copy()) for luma in lumas]
    if not (is_local or _may_align(*lumas)):
        return True
    details = [Detail(luma, None if mask is None else mask[inside], _ALIGNED_PIXELS) for luma in lumas]
    return not _are_related(details[0], details[1], is_local)


def _in_pixels(cells: slice, count: int, side: int) -> slice:
    start, stop, _ = cells.indices(count)
    return slice(start * side // count, stop * side // count)


def _may_align(current: np.ndarray, reference: np.ndarray) -> bool:
    """Whether coarse sketches hint at a shift or a turn, or are too noisy to show one."""
    height, width = current.shape
    rows = min(max(round(math.sqrt(_SKETCH_CELLS * height / width)), _SKETCH_ROWS[0]), _SKETCH_ROWS[1])
    cols, sketches = _SKETCH_CELLS // rows, []
    for luma in (current, reference):
        sketch, contrast = detail_of(cell_means(luma, rows + 5, cols + 5))
        if white_noise(luma, luma) * sketch.size / luma.size > (_SKETCH_NOISE * contrast) ** 2:
            return True
        sketches.append(sketch)
    (first, second), (samples, corners) = sketches, _turned_middles(rows, cols)
    costs = np.sort(best_places(first.take(samples), corners, second, 1, *_TURNED_REACH)[:, 2])
    if costs[0] < _TURN_HINT * costs[len(costs) // 2]:
        return True
    height, width = rows // 2, round(cols / 2 / WORD) * WORD  # any long shift leaves one quarter in view
    corners = np.array([(x, y) for x in (0, cols - width) for y in (0, rows - height)])
    quarters = np.array([first[y : y + height, x : x + width] for x, y in corners.tolist()])
    costs, by_chance = (
        best_places(quarters, corners, each, 1, math.ceil(cols / RUN) * RUN // 2, height)[:, 2]
        for each in (second, second[:, ::-1].copy())
    )
    return bool((costs < _SHIFT_HINT * by_chance).any())


@functools.lru_cache(16)
def _turned_middles(rows: int, cols: int) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of a sketch's middle at each turn, and its corner."""
    shape = round(_TURNED_SHARE * rows), round(_TURNED_SHARE * cols / WORD) * WORD
    ys, xs = np.indices(shape)
    places = np.multiply.outer([1, *TURNS], xs + 1j * ys - centre_of(shape)) + centre_of((rows, cols))
    samples = np.ravel_multi_index(
        tuple(np.rint([places.imag, places.real]).astype(int)), (rows, cols), "wrap"
    )
    return samples, np.tile([(cols - shape[1]) // 2, (rows - shape[0]) // 2], (len(places), 1))


def _are_related(current: Detail, reference: Detail, is_local: bool) -> bool:
    """Whether thumbnails failed to match only because of noise, a glint, a long move or a change of shape."""
    if not (current.bands and reference.bands):
        return False
    if current.is_only_noise and reference.is_only_noise:
        return True
    # What stays put may be a caption across a cut, unless the change `is_local`.
    still_share = _SOME_DETAIL if is_local else _MOST_DETAIL
    for fit in Pair(current, reference).fits():
        finest = fit.matches[0]
        # One bright patch is much like another in the coarse bands.
        share = finest.share if finest.is_still or fit.is_one_patch else fit.share
        if share > (still_share if finest.is_still else _SOME_DETAIL):
            return True
    return is_local and lone_shift(current, reference) is not None


def _is_grain(change: np.ndarray, still_mse: float) -> bool:
    """Whether the change all but vanishes when averaged over large patches."""
    patches = change[: _ROWS // 4 * 4, : _COLS // 4 * 4].reshape(4, _ROWS // 4, 4, -1).mean(axis=(1, 3))
    return bool(patches.var() < _GRAIN_SHARE * still_mse)


def _between_bars(first: np.ndarray, second: np.ndarray, level: float) -> slice:
    """The rows inside a letterbox, whose edges would match across any cut."""
    top = bar_depth(first, second, 2.0 * level)
    end = len(first) - bar_depth(first[::-1], second[::-1], 2.0 * level)
    return slice(top, end) if end - top >= _SMALLEST_PICTURE else slice(None)


@functools.lru_cache(16)
def _blocks(rows: int, cols: int) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of a thumbnail's half-overlapping blocks, and their corners as a grid."""
    corners = np.dstack(np.meshgrid(*(range(0, side - _BLOCK + 1, _BLOCK // 2) for side in (cols, rows))))
    ys, xs = np.mgrid[:_BLOCK:2, :_BLOCK:2]
    return (corners @ [1, cols]).reshape(-1, 1, 1) + ys * cols + xs, corners


def _can_match(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the detail matches better than by chance: on the whole, or in blocks that move together."""
    samples, corners = _blocks(*first.shape)
    blocks = first.take(samples)

    def placed(picture: np.ndarray) -> np.ndarray:
        return best_places(blocks, corners.reshape(-1, 2), picture, 2, *_REACH).reshape(*corners.shape[:2], 3)

    places = placed(second)
    vectors, costs = places[..., :2], places[..., 2]
    if costs.mean() < _SURELY_MATCHED * np.abs(blocks - np.float32(MID_GREY)).mean():
        return True
    # Smooth pictures match almost anything. The mirror image shows how well.
    by_chance = placed(second[:, ::-1].copy())[..., 2]
    good, moves = _BETTER_THAN_CHANCE * by_chance, vectors.any(axis=-1)  # what stays put may be a caption
    if costs.sum() < good.sum() or costs[moves].sum() < _BETTER_IN_MOTION * by_chance[moves].sum():
        return True
    in_step = np.zeros(costs.shape, bool)
    for flags, each in ((in_step, vectors), (in_step.T, vectors.swapaxes(0, 1))):
        agree = np.abs(each[2:] - each[:-2]).max(axis=-1) <= 1  # two blocks apart share no pixels
        flags[2:] |= agree
        flags[:-2] |= agree
    return bool((in_step & (costs < np.minimum(good, good.mean()))).mean() >= _ENOUGH_IN_STEP)
