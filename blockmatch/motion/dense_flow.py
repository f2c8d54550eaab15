"""Dense optical flow on plain arrays."""

from collections.abc import Sequence
from typing import NamedTuple, Unpack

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
from blockmatch.util.luma import as_picture
from blockmatch.util.masks import as_mask, both, without_nan
from blockmatch.util.signatures import spelled_out

FLOW_SEARCH = resolve_settings("fast", radius="full")
_ROUND_TRIP_SLACK = 0.1  # of its length, by which a visible pixel may miss its way back
_CHOOSE_REFERENCES = ("refs", "direction", "fixed_frame", "long_term", "forecast", "mix")


class _Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    bit_depth: int
    settings: Settings
    mask: np.ndarray | None  # where the first frame's pixels count

    @classmethod
    def checked(
        cls,
        frames: Sequence[ArrayLike],
        bit_depth: int | None,
        mask: ArrayLike | None,
        settings: SearchOptions,
    ) -> "_Pair":
        settings["preset"] = settings.get("preset") or FLOW_SEARCH
        chosen = resolve_settings(**settings)
        for name in _CHOOSE_REFERENCES:
            if getattr(chosen, name) != getattr(FLOW_SEARCH, name):
                raise SettingsError(f"{name} does not apply to flow, which goes from one frame to another")
        filled, (known, _) = zip(*(without_nan(as_picture(frame)) for frame in frames), strict=True)
        (first, second), depth = matching_lumas(filled, bit_depth)
        check_sides(*first.shape)
        return cls(
            first, second, depth, chosen, known if mask is None else both(as_mask(mask, first.shape), known)
        )

    @property
    def reach(self) -> int:
        return self.settings.reach(*self.first.shape)

    def seeds(self, way: int = 1) -> Seeds:
        """Forwards, or backwards if `way` is -1."""
        start, end = (self.first, self.second)[::way]
        if min(start.shape) < self.settings.block:
            return NO_SEEDS
        return Seeds.of(estimate(start, end, preset=self.settings, bit_depth=self.bit_depth))

    def fine_flows(self, count: int) -> list[np.ndarray]:
        """Forwards, and if `count` is 2, backwards."""
        ways = grow_both_ways(self.first, self.second, [self.seeds(), self.seeds(-1)], count)
        return [flow_array(way, self.reach) for way in ways[:count]]


@spelled_out
def flow(
    first: ArrayLike, second: ArrayLike, *, quality: str = "fast", bit_depth: int | None = None,
    mask: ArrayLike | None = None, **settings: Unpack[SearchOptions],
) -> np.ndarray:  # fmt: skip
    """(H, W, 2) float32: how far right and down each pixel of `first` moves on its way to `second`.

    Frames are as for `estimate`, of any size. The flow is NaN where `first` is, or where `mask` is false.
    `quality="high"` has sharper boundaries and about half the error, in several times the time.
    The preset and other keywords set the block search that the flow grows from; by default it is `fast`.

    Example:
        >>> first = np.random.default_rng(0).integers(0, 256, (64, 96), np.uint8)
        >>> round(float(bm.flow(first, np.roll(first, 3, axis=1))[32, 48, 0]))
        3
    """
    check_choice("quality", quality, ("fast", "high"))
    pair = _Pair.checked([first, second], bit_depth, mask, settings)
    found = (
        pair.fine_flows(1)[0]
        if quality == "high"
        else grow_flow(pair.first, pair.second, pair.reach, pair.seeds())
    )
    if pair.mask is not None:
        found[~pair.mask] = np.nan
    return found


@spelled_out
def occlusions(
    first: ArrayLike, second: ArrayLike, *, bit_depth: int | None = None, mask: ArrayLike | None = None,
    **settings: Unpack[SearchOptions],
) -> np.ndarray:  # fmt: skip
    """(H, W) bool: the pixels of `first` that are hidden in `second`, or have left the frame.

    The arguments are as for `flow`. Masked pixels are false.

    Example:
        >>> first = np.random.default_rng(0).integers(0, 256, (64, 96), np.uint8)
        >>> bm.occlusions(first, np.roll(first, 3, axis=1))[32, 91:].tolist()
        [False, False, True, True, True]
    """
    pair = _Pair.checked([first, second], bit_depth, mask, settings)
    there, back = pair.fine_flows(2)
    u, v = np.moveaxis(there, 2, 0)
    across, down = (warp_plane(back[..., axis], there, fill=np.inf) for axis in (0, 1))
    hidden = (u + across) ** 2 + (v + down) ** 2 > 1 + _ROUND_TRIP_SLACK**2 * (u * u + v * v)
    return hidden if pair.mask is None else hidden & pair.mask
