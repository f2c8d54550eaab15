"""Frames that stress the kernels, for property-based tests."""

from unittest import mock

import numpy as np
from hypothesis import strategies as st

from blockmatch.search.methods import projected
from tests.clips import texture


def regrouping_always():
    """Small frames then take the path meant for wide windows on large ones."""
    return mock.patch.multiple(projected, _WIDE_WINDOW=0, _MANY_WINDOWS=0)


def _picture(style, rng, shape, peak):
    if style == "noise":
        return rng.integers(0, peak + 1, shape)
    if style == "extremes":  # the largest differences, to overflow any narrow sum
        return rng.integers(0, 2, shape) * peak
    if style == "flat":
        return np.full(shape, rng.choice([0, peak // 2, peak]))
    if style == "ties":
        return np.tile(rng.integers(0, 2, (2, 3)), shape)[: shape[0], : shape[1]] + peak // 3
    return texture(*shape, seed=1).astype(np.int64) * peak // 255 + rng.integers(0, 3, shape)


@st.composite
def frame_sets(draw, size, bits=8, count=2, slack=20):
    """`count` frames of one shape that fits a block of `size`, in one style or in several."""
    shape = (size + draw(st.integers(0, slack)), size + draw(st.integers(0, slack)))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    style = st.sampled_from(["smooth", "noise", "extremes", "flat", "ties"])
    styles = [draw(style)] * count if draw(st.booleans()) else [draw(style) for _ in range(count)]
    frames = [
        np.roll(_picture(each, rng, shape, 2**bits - 1), rng.integers(-3, 4, 2), (0, 1)) for each in styles
    ]
    return [frame.astype(np.uint8 if bits == 8 else np.uint16) for frame in frames]
