import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import blockmatch as bm
from tests import naive
from tests.clips import moving_texture, write_clip
from tests.strategies import frame_sets


def field_of(shape, bits, vectors, chosen, **options):
    zeros = np.zeros(chosen.shape)
    settings = bm.Settings(method="full", **options)
    return bm.MotionField(vectors, zeros, chosen, settings, bm.Grid.of(settings, shape), bits, zeros)


@pytest.mark.parametrize("bits", [8, 10])
@given(data=st.data())
def test_compensation_equals_the_oracle(bits, data):
    size = data.draw(st.sampled_from([4, 7, 16, 40]))
    overlap, steps = data.draw(st.sampled_from([0, 0, 1, size // 2])), data.draw(st.sampled_from([1, 2, 4]))
    references = data.draw(frame_sets(size, bits, data.draw(st.integers(1, 2)), slack=40))
    shape, rng = references[0].shape, np.random.default_rng(size)
    grid, reach = bm.Grid(shape, size, size - overlap).shape, data.draw(st.sampled_from([5, 400]))
    vectors, chosen = rng.integers(-reach, reach, (*grid, 2)) / steps, rng.integers(0, len(references), grid)
    predicted = bm.compensate(references, field_of(shape, bits, vectors, chosen, block=size, overlap=overlap))
    expected = naive.compensate(references, vectors, chosen, size, overlap, 2**bits - 1)
    assert abs(predicted - expected).max() <= (0.5 + 2**bits / 256 if overlap else 0)  # windows are in 256ths


@pytest.mark.parametrize("overlap", [3, 8])
def test_overlapped_still_blocks_give_the_reference_back(overlap):
    picture = np.random.default_rng(0).integers(0, 65536, (50, 61), np.uint16)
    field = bm.estimate(picture, picture, method="full", radius=0, overlap=overlap)
    assert np.array_equal(bm.compensate(picture, field), picture)


def test_both_directions_are_averaged():
    frames = moving_texture(3) + np.array([0, 5, 10], np.uint8)[:, None, None]
    field = bm.estimate(frames[1], [frames[0], frames[2]], method="exact", direction="both")
    assert field.vectors[2, 3].tolist() == [-3, 2]
    assert field.mix.vectors[0, 2, 3].tolist() == [3, -2]
    assert np.array_equal(bm.compensate(frames[::2], field)[16:48, 16:80], frames[1, 16:48, 16:80])


def test_rgb_follows_the_luma_vectors():
    previous, current = np.stack([moving_texture(2, seed=seed) for seed in range(3)], axis=-1)
    predicted = bm.compensate(previous, bm.estimate(current, previous), colour=True)
    assert np.array_equal(predicted[:48, 16:], current[:48, 16:])


@pytest.mark.parametrize("overlap", [0, 8])
def test_subsampled_chroma_follows_the_luma_vectors(overlap, tmp_path):
    luma, chroma = moving_texture(2, step=(4, -2)), moving_texture(2, 36, 50, (2, -1), seed=1)
    clip = write_clip(tmp_path / "clip.mkv", list(zip(luma, chroma, chroma, strict=True)))
    (step,) = bm.predict(clip, overlap=overlap)
    assert np.array_equal(step.predicted_planes()[1][:24, 12:], chroma[1, :24, 12:])
