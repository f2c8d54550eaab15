"""`rate` and `min_block`, against a slow quadtree coder."""

import dataclasses
import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import blockmatch as bm
from blockmatch.exporting.layouts import vector_table
from blockmatch.kernels.search.bits import vector_bits
from tests import naive
from tests.clips import moving_texture, texture
from tests.strategies import frame_sets

SPLIT = {"method": "predictive", "block": 32, "min_block": 8}


def coded_blocks(field):
    """In coding order: each block's row, column, span, predictor and the split flags since the last one."""
    steps = np.rint(field.vectors * field.settings.subpel).astype(int)
    (rows, cols), cell, root = field.costs.shape, field.grid.block, field.settings.block // field.grid.block
    waiting = [(row, col, root) for row in range(0, rows, root) for col in range(0, cols, root)]
    is_coded, flags = np.zeros((rows, cols), bool), 0
    while waiting:
        row, col, span = waiting.pop(0)
        if row >= rows or col >= cols:
            continue
        flags += span > 1
        if span > 1 and field.sizes[row, col] < span * cell:
            waiting[:0] = [(row + y, col + x, span // 2) for y in (0, span // 2) for x in (0, span // 2)]
            continue
        predicted = left = steps[row, col - 1] if col else np.zeros(2, int)
        if row:
            third = col + span if col + span < cols and is_coded[row - 1, col + span] else col - 1
            if col + span >= cols and (row % root == 0 or _is_reached(row, col, span, root)):
                third = cols - 1
            predicted = np.median([left, steps[row - 1, col], steps[row - 1, third]], axis=0).astype(int)
        area = np.s_[row : row + span, col : col + span]
        assert (steps[area] == steps[row, col]).all() and np.ptp(field.references[area]) == 0
        assert field.sizes is None or (field.sizes[area] == span * cell).all()
        yield row, col, span, predicted, flags
        is_coded[area], flags = True, 0


def _is_reached(row, col, span, root):
    """Whether Z order passes the place above and right of a block before the block."""

    def order(y, x):
        return y // root, x // root, [(y >> bit & 1, x >> bit & 1) for bit in range(4, -1, -1)]

    return order(row - 1, col + span) < order(row, col)


def golomb(differences):
    return sum(2 * abs(int(each)).bit_length() + 1 for each in differences)


def bits_of(field):
    return sum(
        flags + golomb(field.vectors[row, col] * field.settings.subpel - predicted)
        for row, col, _, predicted, flags in coded_blocks(field)
    )


def two_motions():
    """A square that moves against its background, in a frame that blocks do not divide."""
    before, after = moving_texture(2, 100, 140)
    before[32:48, 40:56] = after[32:48, 48:64] = texture(16, 16, seed=3)
    return after, before


@given(data=st.data())
def test_exact_at_rate_0_is_the_optimum(data):
    current, *references = data.draw(frame_sets(8, count=data.draw(st.integers(2, 3)), slack=40))
    field = bm.estimate(current, references, **SPLIT | {"method": "exact"}, radius=2)
    assert field.costs.ravel().tolist() == naive.full_search(current, references, 8, 2)[1]


@given(data=st.data(), rate=st.sampled_from([0.5, 30, 2000]))
def test_exact_gives_each_block_its_lowest_price(data, rate):
    current, reference = data.draw(frame_sets(8))
    field = bm.estimate(current, reference, method="exact", block=8, radius=4, rate=rate)
    for (row, col, _, predicted, _), (*_, x, y) in zip(
        coded_blocks(field), naive.blocks(current.shape, 8), strict=True
    ):
        lowest = min(
            naive.cost(current[y : y + 8, x : x + 8], naive.window(reference, x + dx, y + dy, 8, 8))
            + rate * golomb((dx, dy) - predicted)
            for dx, dy in itertools.product(range(-4, 5), repeat=2)
            if -8 < x + dx < current.shape[1] and -8 < y + dy < current.shape[0]
        )
        assert field.costs[row, col] + rate * golomb(field.vectors[row, col] - predicted) == lowest


@pytest.mark.parametrize(
    ("bits", "settings"),
    [
        (8, {"subpel": 4, "block": 64}),
        (16, {"subpel": 2, "block": 24, "min_block": 6, "cost": "sad"}),
    ],
)
@given(data=st.data(), rate=st.sampled_from([0, 10, 1000, 10**6]), radius=st.sampled_from([1, "auto"]))
def test_costs_and_bits_are_those_of_the_blocks(bits, settings, data, rate, radius):
    current, reference = data.draw(frame_sets(8, bits, slack=70))
    field = bm.estimate(current, reference, **SPLIT | settings, rate=rate, radius=radius)
    cells = dataclasses.replace(field, settings=field.settings.unpriced)
    assert np.array_equal(field.costs, naive.costs_of(current, [reference], cells, 2**bits - 1))
    spans, root = field.sizes // field.grid.block, field.settings.block // field.grid.block
    assert vector_bits(field.vectors, field.settings.subpel, spans, root) == bits_of(field)
    assert abs(field.vectors).max() <= field.radius
    assert ((field.confidence >= 0) & (field.confidence <= 1)).all()


def test_a_costly_cell_finds_a_match_that_no_descent_leads_to():
    reference = np.random.default_rng(0).integers(0, 256, (64, 96), np.uint8)
    current = reference.copy()
    current[24:32, 40:48] = reference[5:13, 63:71]
    field = bm.estimate(current, reference, **SPLIT, rate=20)
    assert field.vectors[3, 5].tolist() == [23, -19] and not field.costs.any()
    assert np.unique(field.block_sizes(), return_counts=True)[1][1:].tolist() == [4, 3, 5]
    drawn = (bm.draw(field, style="blocks") != 64).any(axis=-1)
    assert np.flatnonzero(drawn[27]).tolist() == [0, 32, 40, 48, 64]
    assert np.flatnonzero(drawn[:, 43]).tolist() == [0, 16, 24, 32]


def test_a_large_block_may_leave_the_frame():
    reference = texture(64, 128)
    current = naive.window(reference, -45, 0, 128, 64).astype(np.uint8)
    field = bm.estimate(current, reference, **SPLIT | {"block": 64}, subpel=4, rate=10)
    assert (field.sizes == 64).all() and (field.vectors == (-45, 0)).all() and not field.costs.any()
    assert np.array_equal(bm.compensate(reference, field), current)
    assert field.confidence[:, -1].any()


@pytest.mark.parametrize("method", ["srs12", "exact", "predictive"])
def test_blocks_split_where_motion_differs(method):
    field = bm.estimate(*two_motions(), **SPLIT | {"method": method}, rate=20)
    assert (field.vectors[4:6, 6:8] == (-8, 0)).all() and (field.sizes[4:6, 6:8] == 16).all()
    assert (field.sizes[4:8, 12:16] == 32).all() and (field.vectors[4:8, 12:16] == (-3, 2)).all()
    table = vector_table(field, [-1])
    assert [-1, 16, 16, 48, 40, 56, 40, -8, 0, 1] in table.tolist()
    covered = np.zeros((128, 160), int)
    for _, width, height, _, _, x, y, *_ in table:
        covered[y - height // 2 : y + height // 2, x - width // 2 : x + width // 2] += 1
    assert (covered[:100, :140] == 1).all()


def test_rate_trades_error_for_bits_alike_at_any_depth():
    frames = two_motions()
    fields = [bm.estimate(*frames, **SPLIT, rate=rate) for rate in (0, 300, 30_000)]
    assert bits_of(fields[0]) > bits_of(fields[1]) > bits_of(fields[2])
    assert fields[0].costs.sum() < fields[1].costs.sum() < fields[2].costs.sum()
    deep = bm.estimate(*(frame.astype(np.uint16) << 2 for frame in frames), **SPLIT, rate=300, bit_depth=10)
    assert np.array_equal(deep.sizes, fields[1].sizes)


def test_each_block_chooses_its_reference():
    current, other = texture(64, 64), texture(64, 64, seed=5)
    halves = [np.hstack([current[:, :32], other[:, 32:]]), np.hstack([other[:, :32], current[:, 32:]])]
    field = bm.estimate(current, halves, **SPLIT, rate=20)
    assert (field.sizes == 32).all() and field.references[0].tolist() == [0] * 4 + [1] * 4
    assert np.array_equal(bm.compensate(halves, field), current)


def test_a_file_keeps_the_partition(tmp_path):
    clip, path = np.stack(two_motions()[::-1]), tmp_path / "motion.npz"
    bm.export(clip, path, **SPLIT, rate=20)
    (step,), (again,) = bm.predict(clip, **SPLIT, rate=20), bm.load(path).steps(clip)
    assert np.array_equal(again.field.sizes, step.field.sizes) and np.array_equal(
        again.predicted, step.predicted
    )
    assert again.vector_bits_per_pixel == step.vector_bits_per_pixel == bits_of(step.field) / step.frame.size
    arrays = dict(np.load(path))
    arrays["sizes"][0, 5, 13] = 16
    np.savez(path, **arrays)
    with pytest.raises(bm.InputError, match="quadtree"):
        bm.load(path)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"min_block": 12}, "power of two"),
        ({"min_block": 32}, "power of two"),
        ({"min_block": 2}, "min_block"),
        ({"rate": -1}, "rate"),
        ({"rate": math.nan}, "rate"),
        ({"min_block": 8, "overlap": 4}, "overlap"),
        ({"min_block": 8, "direction": "both"}, "both"),
        ({"rate": 1, "mix": 2}, "mix"),
        ({"rate": 1, "method": "exact", "cost": "zncc"}, "zncc"),
        ({"block": 12, "min_block": 6, "method": "exact", "cost": "satd"}, "4 divides"),
        ({"rate": 1, "mask": np.eye(100, 140) == 0}, "mask"),
    ],
)
def test_what_cannot_be_priced_is_refused(settings, cause):
    with pytest.raises(bm.SettingsError, match=cause):
        bm.estimate(*two_motions(), **settings)
