"""Dense optical flow on plain arrays."""

from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from blockmatch.errors import SettingsError
from blockmatch.motion.estimation import estimate, matching_lumas
from blockmatch.motion.flow import flow_from_field, grow_flow
from blockmatch.search.grid import check_sides
from blockmatch.settings import SearchOptions, resolve_settings
from blockmatch.util.signatures import spelled_out

FLOW_SEARCH = resolve_settings("fast", radius="full")
_CHOOSE_REFERENCES = ("refs", "direction", "fixed_frame", "long_term", "forecast", "mix")


@spelled_out
def flow(
    first: ArrayLike, second: ArrayLike, *, bit_depth: int | None = None, **settings: Unpack[SearchOptions]
) -> np.ndarray:
    """(H, W, 2) float32: how far right and down each pixel of `first` moves on its way to `second`.

    Frames are as for `estimate`, of any size. The preset and other keywords set the block search that
    the flow grows from; by default it is `fast` with no limit on the radius.

    Example:
        >>> first = np.random.default_rng(0).integers(0, 256, (64, 96), np.uint8)
        >>> round(float(bm.flow(first, np.roll(first, 3, axis=1))[32, 48, 0]))
        3
    """
    settings["preset"] = settings.get("preset") or FLOW_SEARCH
    chosen = resolve_settings(**settings)
    for name in _CHOOSE_REFERENCES:
        if getattr(chosen, name) != getattr(FLOW_SEARCH, name):
            raise SettingsError(f"{name} does not apply to flow, which goes from one frame to another")
    (start, end), depth = matching_lumas([first, second], bit_depth)
    check_sides(*start.shape)
    if min(start.shape) < chosen.block:
        return grow_flow(start, end, chosen.reach(*start.shape))
    return flow_from_field(estimate(start, end, preset=chosen, bit_depth=depth), start, end)
