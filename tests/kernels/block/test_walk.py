"""Descent, against the same steps in plain Python."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import blockmatch as bm
from blockmatch.kernels.block.cost import STAGED_LENGTH
from blockmatch.kernels.block.walk import TRAIL_LENGTH, descend, start_walk
from blockmatch.kernels.block.window import NO_COST, Match, cost_at, open_window
from blockmatch.kernels.core.jit import lean_kernel
from blockmatch.kernels.core.simd import stack_array
from blockmatch.search.job import Context, Job, Work
from blockmatch.search.prepared import PreparedFrame
from tests import naive
from tests.clips import moving_texture

CROSS, CORNERS = [(1, 0), (-1, 0), (0, 1), (0, -1)], [(1, 1), (1, -1), (-1, 1), (-1, -1)]


@lean_kernel
def _descend_from_zero(variant, pair, corners_above):
    window = open_window(variant, pair, stack_array(STAGED_LENGTH, np.int16), 1, 1)
    start = Match(0, 0, cost_at(window, 0, 0))
    return descend(
        start_walk(window, stack_array(TRAIL_LENGTH, np.int64), 0, start, None), corners_above
    ).best


def _plain_descent(cost, radius, corners_above):
    def best_of(here, steps):
        places = [here, *(tuple(np.add(here, step).clip(-radius, radius).tolist()) for step in steps)]
        return min(places, key=lambda each: (cost(*each), each[0] ** 2 + each[1] ** 2, each[::-1]))

    here, steps = (0, 0), CROSS
    while cost(*here):
        before, here = here, best_of(here, steps)
        if cost(*here) == cost(*before):
            if steps is CORNERS or cost(*here) <= corners_above:
                break
            steps = CORNERS
            continue
        way, stride = np.subtract(here, before), 1
        while stride:
            before, here = here, best_of(here, [way * stride])
            stride = min(2 * stride, 8) if cost(*here) < cost(*before) else int(stride > 1)
        steps = CROSS if steps is CORNERS else [way[::-1], -way[::-1]]
    return here


@given(st.integers(-9, 9), st.integers(-9, 9), st.sampled_from([2, 12]), st.sampled_from([0, NO_COST]))
def test_descent_takes_the_plain_steps(across, down, radius, corners_above):
    reference, current = moving_texture(2, 48, 48, (across, down))
    settings = bm.Settings(method="predictive", radius=radius)
    frames = [PreparedFrame(each, 8, 16) for each in (current, reference)]
    job = Job(*frames, settings, bm.Grid.of(settings, current.shape), Context(), Work())

    def cost(dx, dy):
        return naive.cost(current[16:32, 16:32], naive.window(reference, 16 + dx, 16 + dy, 16, 16))

    place = _plain_descent(cost, radius, corners_above)
    assert _descend_from_zero(job.variant(), job.pair(), corners_above) == (*place, cost(*place))
