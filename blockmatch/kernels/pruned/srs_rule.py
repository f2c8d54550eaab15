"""The stopping rule of SRS, shared by the searches over vectors and over blocks."""

import math

from blockmatch.kernels.core.jit import inlined


@inlined
def projected_limit(theta: float, worst: float) -> float:
    """A point whose projected squared distance is strictly above this ends the search.

    `worst` is the largest true squared distance among the k points kept. A negative `theta` switches the
    early stop off. Nothing can improve on a distance of 0, so that ends the search in every variant.
    """
    if worst == 0:
        return -1.0
    if theta < 0:
        return math.inf
    return theta * float(worst)
