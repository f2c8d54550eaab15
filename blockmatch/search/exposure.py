"""Telling whether the exposure has changed between two frames."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from blockmatch.kernels.block.window import COST
from blockmatch.kernels.search.guided import GUIDE_BLOCK
from blockmatch.search.job import Context, Work
from blockmatch.search.masking import masked_blocks
from blockmatch.search.methods import pyramid
from blockmatch.search.prepared import PreparedFrame

_QUANTILES = np.linspace(0.02, 0.98, 25)
_SLIGHT = 0.04  # of the picture's contrast; such a change misleads few blocks
_FEWEST_PIXELS = 64 * 64  # on the level that is probed
_MOST_LEFT = 0.6  # of the typical block's difference in tone, once one curve is applied to them all


def has_exposure_changed(current: PreparedFrame, reference: PreparedFrame, context: Context) -> bool:
    if _are_alike(*(_quantiles(frame.tones().sorted) for frame in (current, reference))):
        return False
    # What comes into view changes a histogram too, so only what both frames show can tell.
    if (shared := _shared_blocks(current, reference, context)) is None:
        return False
    wanted, found = _quantiles(np.sort(shared.reshape(2, -1)))
    if _are_alike(wanted, found):
        return False
    own, other = _quantiles(np.sort(shared))
    before, after = (abs(own - each).sum(axis=1) for each in (other, np.interp(other, found, wanted)))
    return bool(np.mean(after < _MOST_LEFT * before) >= 0.5)


def _quantiles(ordered: np.ndarray) -> np.ndarray:
    return ordered[..., (_QUANTILES * ordered.shape[-1]).astype(np.intp)]


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    gaps, spread = first - second, first - first.mean()
    return bool((gaps * gaps).sum() <= _SLIGHT**2 * (spread * spread).sum())


def _shared_blocks(current: PreparedFrame, reference: PreparedFrame, context: Context) -> np.ndarray | None:
    """(2, blocks, pixels): the better half of the matches on a small level, in the frames' own units."""
    if min(current.luma.shape) < GUIDE_BLOCK:
        return None
    level, offsets, gains = pyramid.level_job(current, reference, context, Work()), np.zeros(2), np.ones(2)
    while level.current.luma.size >= 4 * _FEWEST_PIXELS and (above := pyramid.level_above(level)):
        offset, gain = np.transpose([pyramid.level_scale(each) for each in (level.current, level.reference)])
        level, offsets, gains = above, offsets + offset / gains, gains * gain
    matches, corners = pyramid.search(level, pyramid.REACH), level.grid.corners()
    places, costs = corners + matches[..., :COST], matches[..., COST]
    counts = ((places >= 0) & (places <= corners[-1, -1])).all(axis=-1)
    if (masked := masked_blocks(level.grid, [level.current, level.reference])) is not None:
        counts &= ~masked
    if not counts.any():
        return None
    counts &= costs <= np.median(costs[counts])
    blocks = [
        sliding_window_view(frame.luma, (GUIDE_BLOCK, GUIDE_BLOCK))[at[counts, 1], at[counts, 0]]
        for frame, at in ((level.current, corners), (level.reference, places))
    ]
    return np.reshape(blocks, (2, -1, GUIDE_BLOCK**2)) / gains[:, None, None] + offsets[:, None, None]
