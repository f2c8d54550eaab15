"""How far each vector can be trusted."""

from collections.abc import Sequence

import numpy as np

from blockmatch.kernels.confidence import rival_costs
from blockmatch.kernels.kind import Kind
from blockmatch.kernels.planes import Source
from blockmatch.kernels.site import COST
from blockmatch.settings import Settings


def confidence_of(
    kind: Kind, sources: Sequence[Source], matches: np.ndarray, chosen: np.ndarray,
    settings: Settings, shape: tuple[int, int], unit_cost: float,
) -> np.ndarray:  # fmt: skip
    """The margin by which each match beats its look-alikes; `unit_cost` keeps faint texture from counting."""
    rivals, costs = np.empty(chosen.shape), matches[..., COST]
    for number, source in enumerate(sources):
        rival_costs(
            kind,
            source,
            shape[1],
            shape[0],
            settings.step,
            settings.subpel,
            matches,
            chosen == number,
            rivals,
        )
    return (np.maximum(rivals - costs, 0) / (rivals + costs + unit_cost)).astype(np.float32)
