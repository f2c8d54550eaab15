"""Judging block vectors by their neighbours, and fitting a smooth field through the good ones."""

import numpy as np

from blockmatch.kernels.core.jit import inlined, kernel, lean_kernel
from blockmatch.kernels.core.simd import stack_array

_DEVIATIONS = 3.0
_FEWEST_USABLE = 3 / 8  # as at the corner of a patch
_NEARNESS = np.array([1, 1 / 2, 1 / 16])  # a block's weight, by how many blocks away it is along an axis
_BORROWED = 1e-3  # the weight of a vector that only stands in for a bad one
_RIDGE = 1e-4


@inlined
def _median(values: np.ndarray, count: int) -> np.float32:
    """Of the first `count` of eight; the rest are infinite. Ranking by counting never mispredicts."""
    low = high = np.float32(-np.inf)
    for i in range(8):
        smaller = 0
        for j in range(8):
            smaller += values[j] < values[i]
        low = max(low, values[i] if smaller <= (count - 1) // 2 else low)
        high = max(high, values[i] if smaller <= count // 2 else high)
    return (low + high) * np.float32(0.5)


@lean_kernel
def median_test(
    vectors: np.ndarray, wanted: np.ndarray, usable: np.ndarray, noise: float, most: float, out: np.ndarray
) -> None:
    """The normalised median test: which `usable` vectors agree with their usable neighbours.

    One may differ from their median by three times their own scatter plus `noise`, but never by over `most`.
    Where few of its `wanted` neighbours are usable, it is taken for chance.
    """
    rows, cols = usable.shape
    around = stack_array(8, np.float32)
    for row in range(rows):
        for col in range(cols):
            agrees = usable[row, col]
            for axis in range(2 if agrees else 0):
                present, count, own, farthest = -1, 0, vectors[row, col, axis], np.float32(0)
                for y in range(max(row - 1, 0), min(row + 2, rows)):
                    for x in range(max(col - 1, 0), min(col + 2, cols)):
                        present += wanted[y, x]
                        if usable[y, x] and (y != row or x != col):
                            around[count] = vectors[y, x, axis]
                            count, farthest = count + 1, max(farthest, abs(vectors[y, x, axis] - own))
                agrees &= count >= _FEWEST_USABLE * present
                if not agrees or farthest <= min(_DEVIATIONS * noise, most):
                    continue
                for spare in range(count, 8):
                    around[spare] = np.inf
                middle = _median(around, count)
                for each in range(8):
                    around[each] = abs(around[each] - middle)
                agrees &= abs(own - middle) <= min(_DEVIATIONS * (_median(around, count) + noise), most)
            out[row, col] = agrees


@inlined
def _borrow(vectors: np.ndarray, weights: np.ndarray, distances: np.ndarray) -> None:
    """Give each block that has no weight the vector of the nearest one that has, in two sweeps."""
    rows, cols = weights.shape
    for way in (1, -1):
        for row in range(0 if way > 0 else rows - 1, rows if way > 0 else -1, way):
            for col in range(0 if way > 0 else cols - 1, cols if way > 0 else -1, way):
                for y, x in ((row - way, col), (row, col - way)):
                    if 0 <= y < rows and 0 <= x < cols and distances[y, x] + 1 < distances[row, col]:
                        distances[row, col] = distances[y, x] + 1
                        vectors[row, col, 0], vectors[row, col, 1] = vectors[y, x, 0], vectors[y, x, 1]


@kernel
def fit_lattice(vectors: np.ndarray, is_good: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """A smooth (rows + 2, cols + 2, 2) field through the good vectors, at whole places from -1 on.

    The blocks lie at `xs` and `ys`, which count in spacings. Each node lies on a plane fitted to 3x3 blocks.
    """
    rows, cols = is_good.shape
    vectors, weights = vectors.copy(), np.where(is_good, 1.0, _BORROWED)
    _borrow(vectors, weights, np.where(is_good, 0, rows + cols))
    lattice = np.empty((rows + 2, cols + 2, 2), np.float32)
    for node_y in range(-1, rows + 1):
        row, top = max(0, min(node_y, rows - 1)), max(0, min(node_y - 1, rows - 3))
        for node_x in range(-1, cols + 1):
            col, left = max(0, min(node_x, cols - 1)), max(0, min(node_x - 1, cols - 3))
            total = sx = sy = xx = xy = yy = u = ux = uy = v = vx = vy = 0.0
            for r in range(top, min(top + 3, rows)):
                for c in range(left, min(left + 3, cols)):
                    w = weights[r, c] * _NEARNESS[abs(r - row)] * _NEARNESS[abs(c - col)]
                    x, y, wu, wv = xs[c] - node_x, ys[r] - node_y, w * vectors[r, c, 0], w * vectors[r, c, 1]
                    total, sx, sy = total + w, sx + w * x, sy + w * y
                    xx, xy, yy = xx + w * x * x, xy + w * x * y, yy + w * y * y
                    u, ux, uy, v, vx, vy = u + wu, ux + wu * x, uy + wu * y, v + wv, vx + wv * x, vy + wv * y
            x, y = sx / total, sy / total
            xx, xy, yy = xx - sx * x + _RIDGE * total, xy - sx * y, yy - sy * y + _RIDGE * total
            determinant = xx * yy - xy * xy
            across, down = (yy * x - xy * y) / determinant, (xx * y - xy * x) / determinant
            lattice[node_y + 1, node_x + 1, 0] = u / total - across * (ux - u * x) - down * (uy - u * y)
            lattice[node_y + 1, node_x + 1, 1] = v / total - across * (vx - v * x) - down * (vy - v * y)
    return lattice


@kernel
def sample_lattice(lattice: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """(len(ys), 2, len(xs)): the field between the nodes, by straight lines. Places count from node -1."""
    rows, cols, _ = lattice.shape
    out, line = np.empty((len(ys), 2, len(xs)), np.float32), np.empty(cols, np.float32)
    lefts = np.minimum(xs, cols - 2).astype(np.uint32)
    shares = np.minimum(xs - lefts, 1).astype(np.float32)
    for y in range(len(ys)):
        top = min(int(ys[y]), rows - 2)
        for axis in range(2):
            for col in range(cols):
                upper, lower = lattice[top, col, axis], lattice[top + 1, col, axis]
                line[col] = upper + (lower - upper) * (ys[y] - top)
            for x in range(len(xs)):
                left = line[lefts[x]]
                out[y, axis, x] = left + (line[lefts[x] + np.uint32(1)] - left) * shares[x]
    return out
