"""Light that depends only on the distance from a point, as a lens's does.

An oval is the x and y of that point, then a and b: at (x, y) from it, the squared distance is
(1 + a) x x + 2 b x y + (1 - a) y y. A profile is the light at each whole distance, joined by straight lines.
"""

import numpy as np

from blockmatch.kernels.core.jit import inlined, kernel

_SLACK = 0.5  # pixels by which a steep rim may be out of place, and still count in full


@inlined
def _place(oval: np.ndarray, x: float, y: float, rings: int) -> tuple[np.uint32, float]:
    """The ring inside a point that is counted from the oval's centre, and how far beyond that it lies."""
    distance = np.sqrt(abs((1 + oval[2]) * x * x + 2 * oval[3] * x * y + (1 - oval[2]) * y * y))
    ring = np.uint32(min(distance, rings - 2))
    return ring, distance - ring


@kernel
def ring_light(height: int, width: int, oval: np.ndarray, profile: np.ndarray) -> np.ndarray:
    light = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            ring, beyond = _place(oval, x - oval[0], y - oval[1], len(profile))
            light[y, x] = profile[ring] + beyond * (profile[ring + 1] - profile[ring])
    return light


@kernel
def ring_sums(
    plane: np.ndarray, step: int, oval: np.ndarray, profile: np.ndarray, slopes: np.ndarray, usual: float,
    moves: bool,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """The least-squares sums of every `step`th sample but NaN. Errors above the `usual` count for less.

    The terms are 1, the error's size, the error, and if the oval `moves`, the light's change with each of its
    numbers. Gives their (rings, 7) weighted sums, and the (4, 5) products of the last four and last five.
    """
    sums, products, terms = np.zeros((len(profile), 7)), np.zeros((4, 5)), np.ones(7)
    for row in range(0, plane.shape[0], step):
        for col in range(0, plane.shape[1], step):
            if np.isnan(plane[row, col]):
                continue
            x, y = col - oval[0], row - oval[1]
            ring, beyond = _place(oval, x, y, len(profile))
            error = plane[row, col] - profile[ring] - beyond * (profile[ring + 1] - profile[ring])
            allowed = usual**2 + (_SLACK * slopes[ring]) ** 2
            weight, terms[1], terms[2] = allowed / (allowed + error**2), abs(error), error
            if moves:
                rate = slopes[ring] / (ring + beyond + 1e-6)
                terms[3] = -rate * (x + oval[2] * x + oval[3] * y)
                terms[4] = -rate * (y - oval[2] * y + oval[3] * x)
                terms[5], terms[6] = rate * (x * x - y * y) / 2, rate * x * y
                for term in range(4):
                    for other in range(5):
                        products[term, other] += weight * terms[term + 3] * terms[other + 2]
            for term in range(7 if moves else 3):
                sums[ring, term] += weight * (1 - beyond) * terms[term]
                sums[ring + 1, term] += weight * beyond * terms[term]
    return sums, products


@kernel
def smoothness(
    plane: np.ndarray, step: int, down: np.ndarray, across: np.ndarray, calm: float
) -> tuple[float, float, int, float]:
    """Four figures of every `step`th sample.

    They are the variance; the share of it that the orthonormal columns of `down` and `across` explain; how
    many corners are dark; and the share of samples that bend by over `calm` deviations.
    """
    (height, width), count, total, squares = plane.shape, len(down) * len(across), 0.0, 0.0
    terms, line = np.zeros((down.shape[1], across.shape[1])), np.empty(across.shape[1])
    for row in range(len(down)):
        line[:] = 0
        for col in range(len(across)):
            sample = np.float64(plane[row * step, col * step] - plane[0, 0])
            total, squares = total + sample, squares + sample * sample
            for power in range(len(line)):
                line[power] += sample * across[col, power]
        for first in range(len(terms)):
            for power in range(len(line)):
                terms[first, power] += down[row, first] * line[power]
    mean, explained, dark, bent = total / count, -(total**2) / count, 0, 0
    deviation = np.sqrt(max(squares / count - mean**2, 1e-12))
    for term in terms.flat:
        explained += term**2
    for y in (0, height - 1):
        for x in (0, width - 1):
            dark += plane[y, x] - plane[0, 0] < mean - deviation / 2
    for y in range(step, height - 1, step):
        for x in range(step, width - 1, step):
            around = plane[y - 1, x] + plane[y + 1, x] + plane[y, x - 1] + plane[y, x + 1]
            bent += abs(around / 4 - plane[y, x]) > calm * deviation
    return deviation**2, explained / (count * deviation**2), dark, bent / count
