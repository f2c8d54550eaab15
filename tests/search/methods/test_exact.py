from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import blockmatch as bm
from blockmatch.search.methods import exact as exact_module
from tests import naive
from tests.clips import texture
from tests.strategies import frame_sets, regrouping_always


def assert_same(a, b):
    for name in ("costs", "vectors", "references"):
        assert np.array_equal(getattr(a, name), getattr(b, name)), name


@settings(max_examples=10)
@given(frame_sets(7, count=3, slack=5), st.sampled_from([0, 2, 9, "full"]), st.integers(0, 3))
def test_exact_equals_the_oracle_with_ties(frames, radius, overlap):
    field = bm.estimate(frames[0], frames[1:], method="exact", block=7, radius=radius, overlap=overlap)
    vectors, costs, references = naive.full_search(frames[0], frames[1:], 7, radius, overlap=overlap)
    assert field.vectors.reshape(-1, 2).tolist() == vectors
    assert field.costs.ravel().tolist() == costs
    assert field.references.ravel().tolist() == references


@pytest.mark.parametrize(
    ("size", "cost", "bits"),
    [(16, "ssd", 8), (16, "sad", 8), (64, "ssd", 8), (16, "ssd", 16), (15, "sad", 12)],
)
@settings(max_examples=40)
@given(data=st.data())
def test_exact_equals_full(size, cost, bits, data):
    current, *references = data.draw(frame_sets(size, bits, data.draw(st.integers(2, 4)), slack=70))
    options = {
        "block": size,
        "cost": cost,
        "bit_depth": bits,
        "radius": data.draw(st.sampled_from([3, 17, "full"])),
    }
    assert_same(*(bm.estimate(current, references, method=method, **options) for method in ("exact", "full")))


@pytest.mark.parametrize(("size", "bits"), [(16, 8), (7, 8), (64, 8), (16, 16)])
@given(data=st.data())
def test_exact_equals_full_through_the_regrouped_index(size, bits, data):
    current, *references = data.draw(frame_sets(size, bits, 3, slack=90))
    options = {"block": size, "radius": data.draw(st.sampled_from([9, "full"]))}
    patience = mock.patch.object(exact_module, "_PIXELS_PER_COMPARISON", data.draw(st.sampled_from([1, 500])))
    with regrouping_always(), patience:
        assert_same(
            *(bm.estimate(current, references, method=method, **options) for method in ("exact", "full"))
        )


def test_exact_equals_full_across_regions_of_a_wide_frame():
    reference = texture(40, 1100)
    current = np.roll(reference, 600, 1) + np.random.default_rng(0).integers(0, 9, reference.shape, np.uint8)
    exact, full = (
        bm.estimate(current, reference, method=method, radius="full") for method in ("exact", "full")
    )
    assert_same(exact, full)
    assert exact.comparisons_per_block < full.comparisons_per_block / 10


def test_small_differences_on_a_large_offset_are_still_pruned():
    frames = [np.roll(texture(64, 64), shift, 1).astype(np.uint16) + 40000 + shift for shift in (0, 2)]
    exact, full = (bm.estimate(*frames, method=method) for method in ("exact", "full"))
    assert_same(exact, full)
    assert exact.comparisons_per_block < 100


@pytest.mark.parametrize("name", ["foreman_cif.264", "screen_pdf_1024x768.264"])
def test_exact_equals_full_on_real_footage(corpus, name):
    runs = (
        bm.predict(corpus / "clips" / name, frames="0:4", method=m, refs=2, radius=24)
        for m in ("exact", "full")
    )
    for exact, full in zip(*runs, strict=True):
        assert_same(exact.field, full.field)
