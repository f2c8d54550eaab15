"""Dense optical flow on plain arrays."""

from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from blockmatch.checks import check_choice
from blockmatch.errors import SettingsError
from blockmatch.motion.estimation import estimate, matching_lumas
from blockmatch.motion.fine_flow import grow_both_ways
from blockmatch.motion.flow import NO_SEEDS, Seeds, flow_array, grow_flow
from blockmatch.motion.warping import warp_plane
from blockmatch.search.grid import check_sides
from blockmatch.settings import SearchOptions, Settings, resolve_settings
from blockmatch.util.signatures import spelled_out

FLOW_SEARCH = resolve_settings("fast", radius="full")
_ROUND_TRIP_SLACK = (
    0.1  # the share of its length, beyond a pixel, by which a visible pixel may fail to return
)
_CHOOSE_REFERENCES = ("refs", "direction", "fixed_frame", "long_term", "forecast", "mix")


@spelled_out
def flow(
    first: ArrayLike, second: ArrayLike, *, quality: str = "fast", bit_depth: int | None = None,
    **settings: Unpack[SearchOptions],
) -> np.ndarray:  # fmt: skip
    """(H, W, 2) float32: how far right and down each pixel of `first` moves on its way to `second`.

    Frames are as for `estimate`, of any size. `quality="high"` has sharper boundaries and about two thirds
    of the error, in several times the time. The preset and other keywords set the block search that the flow
    grows from; by default it is `fast` with no limit on the radius.

    Example:
        >>> first = np.random.default_rng(0).integers(0, 256, (64, 96), np.uint8)
        >>> round(float(bm.flow(first, np.roll(first, 3, axis=1))[32, 48, 0]))
        3
    """
    check_choice("quality", quality, ("fast", "high"))
    (start, end), depth, chosen = _checked(first, second, bit_depth, settings)
    reach, seeds = chosen.reach(*start.shape), seeds_between(start, end, depth, chosen)
    if quality == "fast":
        return grow_flow(start, end, reach, seeds)
    return flow_array(
        grow_both_ways(start, end, [seeds, seeds_between(end, start, depth, chosen)], 1)[0], reach
    )


@spelled_out
def occlusions(
    first: ArrayLike, second: ArrayLike, *, bit_depth: int | None = None, **settings: Unpack[SearchOptions]
) -> np.ndarray:
    """(H, W) bool: the pixels of `first` that are hidden in `second`, or have left the frame.

    The arguments are as for `flow`.

    Example:
        >>> first = np.random.default_rng(0).integers(0, 256, (64, 96), np.uint8)
        >>> bm.occlusions(first, np.roll(first, 3, axis=1))[32, 91:].tolist()
        [False, False, True, True, True]
    """
    lumas, depth, chosen = _checked(first, second, bit_depth, settings)
    seeds = [seeds_between(start, end, depth, chosen) for start, end in (lumas, lumas[::-1])]
    there, back = (
        flow_array(way, chosen.reach(*lumas[0].shape)) for way in grow_both_ways(lumas[0], lumas[1], seeds, 2)
    )
    u, v = np.moveaxis(there, 2, 0)
    across, down = (warp_plane(back[..., axis], there, fill=np.inf) for axis in (0, 1))
    return (u + across) ** 2 + (v + down) ** 2 > 1 + _ROUND_TRIP_SLACK**2 * (u * u + v * v)


def seeds_between(first: np.ndarray, second: np.ndarray, depth: int, settings: Settings) -> Seeds:
    if min(first.shape) < settings.finest:
        return NO_SEEDS
    return Seeds.of(estimate(first, second, preset=settings, bit_depth=depth))


def _checked(
    first: ArrayLike, second: ArrayLike, bit_depth: int | None, settings: SearchOptions
) -> tuple[list[np.ndarray], int, Settings]:
    settings["preset"] = settings.get("preset") or FLOW_SEARCH
    chosen = resolve_settings(**settings)
    for name in _CHOOSE_REFERENCES:
        if getattr(chosen, name) != getattr(FLOW_SEARCH, name):
            raise SettingsError(f"{name} does not apply to flow, which goes from one frame to another")
    lumas, depth = matching_lumas([first, second], bit_depth)
    check_sides(*lumas[0].shape)
    return lumas, depth, chosen
