"""Where each block of a noisy frame lies in the frames around it.

Only adjacent frames are searched. A farther one is reached by adding steps, which are then settled on it.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.block.walk import PULL_BITS
from blockmatch.kernels.block.window import COST
from blockmatch.kernels.picture.thumbnail import least_variance
from blockmatch.kernels.render.trails import BLOCK, blur, extend, settle
from blockmatch.motion.cuts import is_cut
from blockmatch.motion.quality import mean_squared_error
from blockmatch.search.grid import Grid
from blockmatch.search.job import Context, Job, Work
from blockmatch.search.prepared import PreparedFrame, read_only
from blockmatch.search.stages import search_each
from blockmatch.settings import Settings

_SEARCH = Settings(method="predictive", block=BLOCK, radius="full")
_PULL = 0.07  # what straying a pixel from one neighbour's vector adds, as a share of the median cost
_SURELY_FOLLOWED = 0.1  # of the picture's variance: with less error, the slower test for a cut is spared
_LEAP = 8  # times the median cost of late


class Match(NamedTuple):
    """A frame's blocks in another frame."""

    guide: PreparedFrame  # the other's
    vectors: np.ndarray  # (rows, cols, 2) float32
    cost: float  # the mean
    median: int  # of the first step's costs, which sets the pull between neighbours


class Link(NamedTuple):
    """The steps between two adjacent frames of one shot."""

    back: Match
    forth: Match
    is_repeat: bool


def guide_of(luma: PreparedFrame) -> PreparedFrame:
    """The luma, blurred so that searches do not match its noise, and at least a block in size."""
    height, width = max(luma.height, BLOCK), max(luma.width, BLOCK)
    blurred = np.empty((height, width), luma.luma.dtype)
    blur(luma.source(), width, height, blurred)
    return PreparedFrame(blurred, luma.bit_depth, BLOCK)


class Linker:
    """Links each guide with the one before."""

    def __init__(self) -> None:
        self._earlier: PreparedFrame | None = None
        self._lately = deque[int](maxlen=4)  # the median costs of the last links

    def link(self, later: PreparedFrame) -> Link | None:
        """None at the start of a shot."""
        earlier, self._earlier = self._earlier, later
        if earlier is None:
            return None
        back, lumas = _step(later, earlier), (read_only(later.luma), read_only(earlier.luma))
        change = mean_squared_error(*lumas)
        if back.cost / BLOCK**2 > _SURELY_FOLLOWED * least_variance(*lumas):
            # After such a leap there is little to merge, cut or no cut.
            has_leapt = back.median > _LEAP * max(self._lately, default=math.inf)
            if has_leapt or is_cut(*lumas, change):
                self._lately.clear()
                return None
        if change:
            self._lately.append(back.median)
        return Link(back, _step(earlier, later), change == 0)


def _step(guide: PreparedFrame, other: PreparedFrame) -> Match:
    ((job, matches),) = search_each(guide, [other], _SEARCH, Context())
    costs = matches[..., COST].ravel()
    median = np.partition(costs, len(costs) // 2)[len(costs) // 2]
    return _settled(job, matches, int(median))


def follow(guide: PreparedFrame, match: Match, step: Match) -> Match:
    """Carry a frame's match one step further."""
    job = Job(guide, step.guide, _SEARCH, Grid.of(_SEARCH, guide.luma.shape), Context(), Work())
    extend(match.vectors, step.vectors, matches := job.zero_matches())
    return _settled(job, matches, match.median)


def _settled(job: Job, matches: np.ndarray, median: int) -> Match:
    vectors, pull = np.empty((*job.grid.shape, 2), np.float32), int(median * _PULL * 2**PULL_BITS)
    cost = settle(job.variant(), job.pair(), job.current.planes(), matches, pull, vectors)
    return Match(job.reference, vectors, cost, median)
