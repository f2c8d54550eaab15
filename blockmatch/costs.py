"""The table of block costs: all that the code around the kernels needs to know of each."""

from collections.abc import Callable
from typing import Any, NamedTuple

_USUAL_CONTRAST = 24  # levels; what a normalised cost is taken to have divided a block's error by


class Cost(NamedTuple):
    power: float = 1  # the cost grows as the error to this power, so its root is a distance
    size_power: float = 2  # and as the block's side to this power
    unit: int = 1  # costs are integers, so that ties are exact; they count in 1 / unit
    has_bound: bool = False  # the sums of a block's parts bound it from below, which prunes exact search
    metric: str | None = None  # the distance in `ann` that ranks candidates alike
    is_robust: bool = False  # it shrugs off outliers, and has no vector kernel
    is_normalised: bool = False  # it ignores each block's brightness and contrast
    work_per_pixel: Callable[[int], int] = lambda block: 1
    block_multiple: int = 1

    @property
    def is_euclidean(self) -> bool:
        return self.metric == "l2"

    def in_units(self, whole: Any) -> Any:
        """The kernels' integer costs as a field shows them."""
        return whole if self.unit == 1 else whole / self.unit

    def of_error(self, error: float, block: int) -> float:
        """The cost of a block that is off by `error` on every pixel: in contrasts, if normalised."""
        return block**self.size_power * error**self.power * self.unit

    def of_level(self, level: float, block: int) -> float:
        """The cost of being off by one 8-bit level, which is `level` in the samples' units."""
        return self.of_error(1 / _USUAL_CONTRAST if self.is_normalised else level, block)


COSTS = {
    "ssd": Cost(power=2, has_bound=True, metric="l2"),
    "sad": Cost(has_bound=True, metric="sad"),
    "satd": Cost(block_multiple=4),
    "zncc": Cost(power=2, size_power=0, unit=2**20, is_normalised=True),
    "fractional": Cost(power=0.5, unit=2**16, metric="fractional", is_robust=True),
    "median": Cost(size_power=0, metric="median", is_robust=True, work_per_pixel=lambda block: 8),
    "dtw": Cost(size_power=1.5, unit=2**16, metric="dtw", is_robust=True, work_per_pixel=lambda block: block),
}
