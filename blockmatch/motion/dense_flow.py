"""Dense optical flow on plain arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from blockmatch.errors import LimitError, SettingsError
from blockmatch.motion.estimation import estimate, matching_lumas
from blockmatch.motion.flow import flow_from_field, grow_flow
from blockmatch.search.stages import MAX_SIDE
from blockmatch.settings import Settings, resolve_settings

FLOW_SEARCH = resolve_settings("fast", radius="full")
_CHOOSE_REFERENCES = ("refs", "direction", "fixed_frame", "long_term", "forecast", "mix")


def flow(
    first: ArrayLike, second: ArrayLike, *, bit_depth: int | None = None,
    preset: str | Settings | None = None, **settings: Any,
) -> np.ndarray:  # fmt: skip
    """(H, W, 2) float32: how far right and down each pixel of `first` moves on its way to `second`.

    Frames are as for `estimate`, of any size. The preset and other keywords set the block search that
    the flow grows from; by default it is `fast` with no limit on the radius.
    """
    chosen = resolve_settings(FLOW_SEARCH if preset is None else preset, **settings)
    for name in _CHOOSE_REFERENCES:
        if getattr(chosen, name) != getattr(FLOW_SEARCH, name):
            raise SettingsError(f"{name} does not apply to flow, which goes from one frame to another")
    (start, end), depth = matching_lumas([first, second], bit_depth)
    if max(start.shape) > MAX_SIDE:
        raise LimitError(f"a frame of shape {start.shape} is too long; the limit is {MAX_SIDE} pixels a side")
    if min(start.shape) < chosen.block:
        return grow_flow(start, end, chosen.reach(*start.shape))
    return flow_from_field(estimate(start, end, preset=chosen, bit_depth=depth), start, end)
