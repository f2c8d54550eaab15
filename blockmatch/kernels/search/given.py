"""The costs of vectors that were found some other way."""

import numpy as np

from blockmatch.kernels.block.cost import STAGED_LENGTH
from blockmatch.kernels.block.window import DX, DY, Pair, cost_at, open_window
from blockmatch.kernels.core.jit import lean_kernel
from blockmatch.kernels.core.simd import stack_array
from blockmatch.kernels.core.variant import Variant


@lean_kernel
def score_vectors(
    variant: Variant, pair: Pair, chosen: np.ndarray, steps: np.ndarray, costs: np.ndarray
) -> None:
    """Fill the `chosen` blocks' costs. Their vectors are in the variant's `steps`, and in their windows."""
    staged = stack_array(STAGED_LENGTH, np.int16)
    for row in range(costs.shape[0]):
        for col in range(costs.shape[1]):
            if chosen[row, col]:
                window = open_window(variant, pair, staged, row, col)
                costs[row, col] = cost_at(window, steps[row, col, DX], steps[row, col, DY])
