"""Moving a plane of samples by a flow or a matrix."""

import numpy as np

from blockmatch.kernels.core.floats import LANES, clamped
from blockmatch.kernels.core.jit import lean_kernel
from blockmatch.kernels.core.simd import F32, I32, Code, Memory, Value, vector_code
from blockmatch.kernels.flow.sampling import cubic, is_inside, moved

BORDER = 2  # repeated samples around a padded plane, which has LANES more to its right


def store_samples(out: Memory, at: Value, samples: Value, peak: Value) -> None:
    """Round to levels from 0 to `peak`, unless `out` holds floats."""
    if out.element != F32:
        samples = clamped(samples + 0.5, 0.0, peak).to(I32).to(out.element)
    out.store(at, samples)


@vector_code
def _warp_span(
    code: Code, out: Memory, padded: Memory, width: Value, height: Value, x: Value, y: Value,
    us: Memory, vs: Memory, peak: Value, fills: Value, fill: Value,
) -> None:  # fmt: skip
    pitch = width + (2 * BORDER + LANES)
    places = moved(
        code,
        (y + BORDER) * pitch + x + BORDER,
        x,
        y,
        width,
        height,
        pitch,
        us.load(x, LANES),
        vs.load(x, LANES),
    )
    samples = cubic(padded, places)
    samples = fills.at_most(0).select(samples, is_inside(places, 0.51).select(samples, samples.like(fill)))
    store_samples(out, y * width + x, samples, peak)


@lean_kernel
def warp_padded(
    padded: np.ndarray, width: int, height: int, moves: np.ndarray, flow: np.ndarray,
    peak: float, fills: bool, fill: float, us: np.ndarray, vs: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Each pixel comes from as far away as the flat `flow` says, or if that is empty, `moves @ (x, y, 1)`.

    `us` and `vs` are scratch for a row. They and the flat `out` have LANES to spare.
    """
    for y in range(height):
        if len(flow):
            line = flow[2 * y * width :]
            for x in range(width):
                us[x], vs[x] = line[2 * x], line[2 * x + 1]
        else:
            u, du = np.float32(moves[0, 1] * y + moves[0, 2]), np.float32(moves[0, 0])
            v, dv = np.float32(moves[1, 1] * y + moves[1, 2]), np.float32(moves[1, 0])
            for x in range(width):
                us[x], vs[x] = u + du * np.float32(np.int32(x)), v + dv * np.float32(np.int32(x))
        for x in range(0, width, LANES):
            _warp_span(out, padded, width, height, x, y, us, vs, peak, np.int64(fills), fill)
