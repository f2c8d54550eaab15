"""Slow, obvious versions of the kernels. They import nothing from the code under test."""

import itertools
import math

import numpy as np

HADAMARD = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]])
HEVC_TAPS = {
    1: (-1, 4, -10, 58, 17, -5, 1, 0),
    2: (-1, 4, -11, 40, 40, -11, 4, -1),
    3: (0, 1, -5, 17, 58, -10, 4, -1),
}


def cost(a, b, name="ssd"):
    if name == "zncc":  # in its units of 2**-20
        if not (np.ptp(a) and np.ptp(b)):
            return 2**20 * bool(np.ptp(a) or np.ptp(b))
        return math.floor(2**20 * (1 - np.corrcoef(a.ravel(), b.ravel())[0, 1]) + 0.5)
    difference = a.astype(np.int64) - b
    if name == "satd":
        corners = itertools.product(range(0, len(a), 4), repeat=2)
        return sum(abs(HADAMARD @ difference[y : y + 4, x : x + 4] @ HADAMARD).sum() for y, x in corners) // 2
    return (difference**2 if name == "ssd" else abs(difference)).sum()


def window(frame, x, y, width, height):
    """Whole-pixel samples; the frame goes on past its border by repeating edge pixels."""
    rows = np.clip(np.arange(y, y + height), 0, frame.shape[0] - 1)
    cols = np.clip(np.arange(x, x + width), 0, frame.shape[1] - 1)
    return frame[np.ix_(rows, cols)].astype(np.int64)


def block_at(frame, x, y, size, peak=255):
    """A block at any quarter-pixel place: filtered across, rounded, filtered down, rounded."""
    if peak == 65535:  # 16-bit storage is clipped to the bits that the frame uses
        peak = 2 ** max(8, int(frame.max()).bit_length()) - 1
    samples = window(frame, math.floor(x) - 3, math.floor(y) - 3, size + 7, size + 7)
    for place in (x, y):
        taps = HEVC_TAPS.get(round(place % 1 * 4), (0, 0, 0, 64, 0, 0, 0, 0))
        total = sum(tap * samples[:, i : i + size] for i, tap in enumerate(taps))
        samples = np.clip((total + 32) >> 6, 0, peak).T
    return samples


def blocks(shape, size, overlap=0):
    """Row, column, x and y of each block as it is matched."""
    for row, y in enumerate(range(0, shape[0], size - overlap)):
        for col, x in enumerate(range(0, shape[1], size - overlap)):
            yield row, col, min(x, shape[1] - size), min(y, shape[0] - size)


def offsets(shape, x, y, size, radius):
    if radius == "full":
        return list(itertools.product(range(1 - size - x, shape[1] - x), range(1 - size - y, shape[0] - y)))
    return list(itertools.product(range(-radius, radius + 1), repeat=2))


def full_search(current, references, size, radius, name="ssd", overlap=0):
    """Lists, in raster order, of the best vectors, costs and reference numbers."""
    winners = []
    for _, _, x, y in blocks(current.shape, size, overlap):
        block = current[y : y + size, x : x + size]
        winners.append(
            min(
                (cost(block, window(frame, x + dx, y + dy, size, size), name), number, dx**2 + dy**2, dy, dx)
                for number, frame in enumerate(references)
                for dx, dy in offsets(current.shape, x, y, size, radius)
            )
        )
    return [[w[4], w[3]] for w in winners], [w[0] for w in winners], [w[1] for w in winners]


def costs_of(current, references, field, peak=255):
    """What the field's costs must be, given its vectors."""
    size, found = field.settings.block, np.zeros(field.costs.shape, np.int64)
    for row, col, x, y in blocks(current.shape, size, field.settings.overlap):
        (dx, dy), frame = field.vectors[row, col], references[field.references[row, col]]
        match = block_at(frame, x + dx, y + dy, size, peak)
        found[row, col] = cost(current[y : y + size, x : x + size], match, field.settings.cost)
    return found


def srs(block, candidates, weights, factor, theta, budget):
    """Published SRS for one query, on coordinates rounded to integers. Returns its SSD and its comparisons.

    `theta` is in the units of those coordinates, and the stop allows each of them an error of 1.
    """

    def project(pixels):
        return np.floor(
            np.tensordot(weights, pixels - 128, 2).astype(np.float32) * np.float32(factor)
            + np.float32(32768.5)
        )

    projected = [((project(each) - project(block)).astype(np.int64) ** 2).sum() for each in candidates]
    best, comparisons = math.inf, 0
    for number in np.argsort(projected, kind="stable")[:budget]:
        if best == 0 or math.sqrt(projected[number]) > math.sqrt(theta * best) + math.sqrt(len(weights)):
            break
        best, comparisons = min(best, cost(block, candidates[number])), comparisons + 1
    return best, comparisons


def compensate(references, vectors, chosen, size, overlap=0, peak=255):
    """Unrounded. Overlapping blocks cross-fade along a raised cosine."""
    height, width = references[0].shape
    step, total = size - overlap, np.zeros((height + size, width + size))
    ramp = np.sin((np.arange(overlap) + 0.5) / (overlap or 1) * np.pi / 2) ** 2

    def fade(number):
        weights = np.ones(size)
        weights[step:] = 1 - ramp
        weights[:overlap] = ramp if number else 1
        return weights

    for row, col in np.ndindex(chosen.shape):
        x, y, (dx, dy) = col * step, row * step, vectors[row, col]
        block = block_at(references[chosen[row, col]], x + dx, y + dy, size, peak)
        total[y : y + size, x : x + size] += np.outer(fade(row), fade(col)) * block
    return total[:height, :width]


CROSS = [(0, -1), (-1, 0), (1, 0), (0, 1)]
SQUARE = [point for point in itertools.product((-1, 0, 1), repeat=2) if any(point)]
HEXAGON = [(2, 0), (-2, 0), (1, 2), (1, -2), (-1, 2), (-1, -2)]


def scaled(points, step):
    return [(x * step, y * step) for x, y in points]


class Walk:
    """One block's search from (0, 0). It scores each position within the radius once, and rests at cost 0."""

    def __init__(self, block_cost, radius):
        self.block_cost, self.radius = block_cost, radius
        self.seen, self.best = {(0, 0): block_cost(0, 0)}, (0, 0)

    def move(self, points):
        """Score points around the best so far. Says whether one of them won."""
        centre = self.best
        for x, y in points if self.seen[centre] else []:
            vector = centre[0] + x, centre[1] + y
            if max(map(abs, vector)) <= self.radius:
                self.seen[vector] = self.block_cost(*vector)
        self.best = min(self.seen, key=lambda v: (self.seen[v], v[0] ** 2 + v[1] ** 2, v[1], v[0]))
        return self.best != centre

    def descend(self, points):
        while self.move(points):
            pass


# The textbook searches, for a radius of 7 unless they read it. `neighbours` maps "left", "up" and "up-right"
# to those blocks' vectors, where they exist.


def diamond(walk, neighbours):
    walk.descend([*scaled(CROSS, 2), (1, 1), (1, -1), (-1, 1), (-1, -1)])
    walk.move(CROSS)


def hexagon(walk, neighbours):
    walk.descend(HEXAGON)
    walk.move(CROSS)


def three_step(walk, neighbours):
    for step in (4, 2, 1):
        walk.move(scaled(SQUARE, step))


def new_three_step(walk, neighbours):
    if walk.move(scaled(SQUARE, 4) + SQUARE):
        for step in (1,) if walk.best in SQUARE else (2, 1):
            walk.move(scaled(SQUARE, step))


def four_step(walk, neighbours):
    for step in (2, 2, 2, 1):
        walk.move(scaled(SQUARE, step))


def log2d(walk, neighbours):
    for step in (4, 2):
        walk.descend(scaled(CROSS, step))
    walk.move(SQUARE)


def arps(walk, neighbours):
    left = neighbours.get("left")
    walk.move([left, *scaled(CROSS, max(map(abs, left)))] if left else scaled(CROSS, 2))
    walk.descend(CROSS)


def umh(walk, neighbours):
    walk.move(neighbours.values())
    odd = [reach for reach in range(-walk.radius, walk.radius + 1) if reach % 2]
    walk.move([(x, 0) for x in odd] + [(0, y) for y in odd if 2 * abs(y) <= walk.radius])
    walk.move(itertools.product(range(-2, 3), repeat=2))
    half = [(0, 4), (2, 3), (4, 2), (4, 1), (4, 0), (4, -1), (4, -2), (2, -3)]
    sizes = range(-(walk.radius // 4), walk.radius // 4 + 1)  # a negative one gives the other half
    walk.move([point for size in sizes for point in scaled(half, size)])
    walk.descend(HEXAGON)
    walk.descend(CROSS)


def vector_bits(vectors):
    """Of whole-number vectors: H.264's signed exponential-Golomb code of the difference from a median."""
    total = 0
    for row, col, axis in np.ndindex(vectors.shape):
        left = vectors[row, col - 1, axis] if col else 0
        above = [vectors[row - 1, min(c, vectors.shape[1] - 1), axis] for c in (col, col + 1)] if row else []
        difference = int(vectors[row, col, axis] - np.median([left, *above]))
        code = 2 * difference - 1 if difference > 0 else -2 * difference
        total += 2 * (code + 1).bit_length() - 1
    return total
