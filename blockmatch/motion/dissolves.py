"""Dissolves and fades, which no two neighbouring frames show, so they are looked for along the clip.

Mixing two pictures lowers the contrast by an amount that follows from those two alone, and motion does not.
A dissolve is a run of frames that dips so, in coarse and fine detail, between ends that would make a cut.
"""

import numpy as np

from blockmatch.motion.cuts import is_cut

LONGEST = 128  # frames
_SPANS = (*range(2, 16), *range(16, 48, 2), *range(48, LONGEST + 1, 4))
_BATCH = 3 * LONGEST
_AT_ONCE = 16  # pictures as floats, so that a full batch takes little more memory than a short clip
_SIDE = 128  # samples along a kept picture, at least
_CELL = 8  # samples along a cell, which is large enough to hide some motion
_LEAST_CHANGE = 0.5  # of the larger variance; unrelated pictures differ by the sum of theirs
_LEAST_MIX = 0.05  # some frame is this far from both ends, of their squared distance; at a cut none is
_POINTS = 9  # of a span are checked
_MISFIT = 0.25  # of the dip's depth, plus half the share of the way by which a frame is not a blend
# For shots in fast motion, whose steepest edge must fade as a blend's would.
_LOOSE_MISFIT, _FADED = 0.45, 1.15


class Dissolves:
    """Give it the frames of a clip in order. It holds small copies of a few hundred."""

    def __init__(self) -> None:
        self._numbers: list[int] = []
        self._pictures: list[np.ndarray] = []
        self._found: list[tuple[int, int]] = []

    def add(self, index: int, luma: np.ndarray, mask: np.ndarray | None = None) -> None:
        step = max(1, max(luma.shape) // _SIDE)
        picture = luma[::step, ::step].copy() if mask is None else luma[::step, ::step] * mask[::step, ::step]
        if self._pictures and (picture.shape, picture.dtype) != (
            self._pictures[0].shape,
            self._pictures[0].dtype,
        ):
            self._look(keep=0)
        elif len(self._pictures) == _BATCH:
            self._look(keep=LONGEST)
        self._numbers.append(index)
        self._pictures.append(picture)

    def spans(self) -> list[tuple[int, int]]:
        """The first and last mixed frame of each dissolve so far."""
        self._look(keep=LONGEST)
        merged: list[tuple[int, int]] = []
        for first, last in sorted(self._found):
            if merged and first <= merged[-1][1] + 1:
                first, last = merged[-1][0], max(last, merged.pop()[1])
            merged.append((first, last))
        return merged

    def _look(self, keep: int) -> None:
        if len(self._pictures) > 2 and min(self._pictures[0].shape) >= 2 * _CELL:
            self._found += [(self._numbers[a], self._numbers[b]) for a, b in _dissolves(self._pictures)]
        done = max(0, len(self._pictures) - keep)
        del self._numbers[:done], self._pictures[:done]


def _slopes(pictures: np.ndarray) -> np.ndarray:
    """The sum of each picture's squared slopes across, and then its steepest."""
    slopes = np.diff(pictures.astype(np.float32)).reshape(len(pictures), -1)
    return np.array([np.einsum("ij,ij->i", slopes, slopes), abs(slopes).max(axis=1)])


def _dissolves(pictures: list[np.ndarray]) -> list[tuple[int, int]]:
    count, (rows, cols) = len(pictures), np.array(pictures[0].shape) // _CELL
    stack = np.stack([each[: rows * _CELL, : cols * _CELL] for each in pictures])
    strips = stack.reshape(count, rows, _CELL, cols, _CELL).sum(2, np.uint32)
    cells = np.einsum("ijkl->ijk", strips).reshape(count, -1).astype(float)
    cells -= cells.mean(axis=1, keepdims=True)
    products = np.vecdot(cells[:, None], cells)  # a matrix product would wake threads
    coarse = products.diagonal()
    distances = coarse + coarse[:, None] - 2 * products  # squared
    is_changed = distances > _LEAST_CHANGE * np.maximum(coarse, coarse[:, None])
    if not is_changed.any():
        return []
    chunks = (stack[at : at + _AT_ONCE, ::2] for at in range(0, count, _AT_ONCE))
    fine, steepest = np.concatenate(list(map(_slopes, chunks)), axis=1) + 1e-9
    candidates = []
    for span in _SPANS:
        starts = np.flatnonzero(is_changed.diagonal(span))[:, None]
        ends, offsets = starts + span, np.unique(np.linspace(1, span - 1, _POINTS).round().astype(int))
        between, share, whole = starts + offsets, offsets / span, distances[starts, ends]
        misfits = []
        for contrast, apart in ((coarse, whole), (fine, fine[starts] + fine[ends])):
            expected = (
                contrast[starts] + share * (contrast[ends] - contrast[starts]) - share * (1 - share) * apart
            )
            misfits.append(np.square(4 * (contrast[between] - expected) / apart).mean(axis=1))
        misfit = np.sqrt(sum(misfits) / 2)
        from_start, from_end = distances[starts, between] / whole, distances[ends, between] / whole
        off_the_line = ((1 - share) * from_start + share * from_end - share * (1 - share)).max(axis=1)
        misfit += off_the_line / 2  # motion within the shots puts frames off it too
        is_mixed = np.minimum(from_start, from_end).max(axis=1) > _LEAST_MIX
        blended = np.maximum((1 - share) * steepest[starts], share * steepest[ends])
        has_faded = (steepest[between] / blended).mean(axis=1) < _FADED
        for number in np.flatnonzero((misfit < np.where(has_faded, _LOOSE_MISFIT, _MISFIT)) & is_mixed):
            # Any part of a dissolve is one too, so the longest that fits well comes first.
            candidates.append(((misfit[number] + 0.1) / span, int(starts[number, 0]), int(ends[number, 0])))
    found, is_judged = [], np.zeros(count, bool)
    for _, start, end in sorted(candidates):
        if not is_judged[start + 1 : end].any():
            is_judged[start + 1 : end] = True
            before, after = pictures[start], pictures[end]
            if is_cut(after, before):
                found.append((start + 1, end - 1))
    return found
