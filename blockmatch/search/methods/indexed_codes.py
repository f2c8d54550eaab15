"""Sketches, quantizers and inverted files over blocks: every position gets a code, and codes are ranked."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from blockmatch.ann import create, parameters_of
from blockmatch.ann.arrays import chunks
from blockmatch.ann.blas import serial_blas
from blockmatch.ann.shortlist import Model, ShortlistIndex
from blockmatch.costs import Cost
from blockmatch.kernels.core.clock import work_clock
from blockmatch.search.job import Job
from blockmatch.search.methods.positions import Area, Queries, whole_area
from blockmatch.search.prepared import PreparedFrame
from blockmatch.search.stand_in import training_blocks
from blockmatch.settings import Settings

CELLS = 8  # a block is described by at most this many cell means a side, so large blocks cost no more
_FOR_BLOCKS = {
    "normalize": True,  # or brightness would decide nearly every bit of a sketch
    "lists": 1024,  # a window's positions are alike, and fall in few of them
}
_TRAINING_BLOCKS = 4096
_POSITIONS_PER_PART = 2**13
_SCORES_PER_PART = 2**22


def describe(pictures: np.ndarray, block: int, bit_depth: int) -> np.ndarray:
    """A float32 row of cell means, in 8-bit levels, for each position of a block in the last two axes."""
    side, cells = -(-block // CELLS), min(block, CELLS)
    corners = np.linspace(0, block - side, cells).round().astype(int)  # cells overlap if they must
    means = pictures * np.float32(2.0 ** (8 - bit_depth) / side**2)
    for axis in (-1, -2):
        means = sum(np.moveaxis(sliding_window_view(means, side, axis), -1, 0))
    windows = sliding_window_view(means, (block - side + 1,) * 2, (-2, -1))
    return windows[..., corners[:, None], corners].reshape(-1, cells**2)


def takes(cost: Cost) -> bool:
    """Codes estimate Euclidean distance. That ranks as most costs do, but drops what robust ones seek."""
    return not cost.is_robust


def train(frame: PreparedFrame, settings: Settings) -> Model:
    known = parameters_of(settings.method)
    parameters = {name: value for name, value in _FOR_BLOCKS.items() if name in known}
    index = create(settings.method, settings.seed, **parameters)
    assert isinstance(index, ShortlistIndex)
    blocks = training_blocks(frame, settings, _TRAINING_BLOCKS)
    sample = [
        describe(blocks[rows], settings.block, frame.bit_depth)
        for rows in chunks(len(blocks), blocks[0].size)
    ]
    return index.train(np.concatenate(sample))


def bytes_per_position(method: str) -> int:
    return 24 if "bits" in parameters_of(method) else 8


def default_shortlist(candidates: int) -> int:
    return max(32, min(candidates // 20, 1024))


def improve(job: Job, model: Model, matches: np.ndarray) -> None:
    settings, current = job.settings, job.current
    queries, whole = Queries.unsettled(job, matches), whole_area(job)
    if not len(queries.blocks):
        return
    candidates = job.candidates
    count = min(settings.shortlist or default_shortlist(candidates), candidates)
    blocks = sliding_window_view(current.luma, (settings.block, settings.block))

    @serial_blas()
    def search_part(rows: slice) -> int:
        some = queries.some(rows)
        band = whole._replace(top=int(some.top.min()), bottom=int(some.bottom.max()))
        ids = model.shortlist(
            codes[band.top - whole.top : band.bottom - whole.top].reshape(-1, codes.shape[2]),
            describe(blocks[some.y, some.x], settings.block, current.bit_depth),
            count,
            some.allowed(band),
        )
        return some.rerank(job, band, ids, matches)

    started = work_clock()
    codes = job.reference.derived(model, lambda: _encode(job, model, whole))
    job.work.build_seconds += work_clock() - started
    job.work.index_bytes += codes.nbytes
    parts = list(chunks(len(queries.blocks), max(candidates, 2**13), _SCORES_PER_PART))
    job.work.comparisons += sum(job.share_out(search_part, parts))


def _encode(job: Job, model: Model, area: Area) -> np.ndarray:
    """The codes of all positions, (rows, columns, code), from a few rows of positions at a time."""
    reference, block = job.reference, job.settings.block
    padded = reference.planes()[: reference.rows * reference.stride].reshape(reference.rows, -1)
    pixels = padded[reference.margin + area.top :, reference.margin + area.left :][
        :, : area.width + block - 1
    ]

    @serial_blas()
    def encode(rows: slice) -> np.ndarray:
        vectors = describe(pixels[rows.start : rows.stop + block - 1], block, reference.bit_depth)
        return model.encode(vectors).reshape(rows.stop - rows.start, area.width, -1)

    first, *others = chunks(area.bottom - area.top, area.width, _POSITIONS_PER_PART)
    opening = encode(first)
    codes = np.empty((area.bottom - area.top, *opening.shape[1:]), opening.dtype)
    codes[first] = opening
    job.share_out(lambda rows: np.copyto(codes[rows], encode(rows)), others)
    return codes
