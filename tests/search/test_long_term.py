import gc
import itertools
import weakref

import numpy as np
import pytest
from sklearn.decomposition import PCA

import blockmatch as bm
from blockmatch.ann.vlad import DIMENSIONS, aggregate, train_signer
from blockmatch.io.clip import open_clip
from blockmatch.search.long_term import SceneStore
from blockmatch.stream import matching, references
from blockmatch.stream.matching import Search
from blockmatch.stream.run import Run
from tests.clips import moving_texture


def scene(number, count):
    """Each scene is a texture with stripes at an angle of its own, moving a pixel a frame."""
    y, x = np.mgrid[:72, :100]
    stripes = [
        50 * np.sin(0.9 * ((x - t) * np.cos(number * 0.7) + y * np.sin(number * 0.7))) for t in range(count)
    ]
    return (moving_texture(count, step=(1, 0), seed=number) / 2 + 60 + stripes).astype(np.uint8)


def test_vlad_sums_residuals_whatever_the_order():
    random = np.random.default_rng(0)
    descriptors, words = random.normal(size=(2, 50, 6)).astype(np.float32)
    words, expected = words[:4], np.zeros((4, 6))
    for descriptor in descriptors:
        nearest = np.linalg.norm(words - descriptor, axis=1).argmin()
        expected[nearest] += descriptor - words[nearest]
    expected = np.sign(expected) * np.sqrt(abs(expected))
    for same in (descriptors, descriptors[::-1], descriptors.repeat(2, axis=0)):
        assert np.allclose(aggregate(same, words), expected.ravel() / np.linalg.norm(expected), atol=1e-5)
    assert not aggregate(words, words).any()


def test_signatures_keep_the_distances_of_principal_components():
    random = np.random.default_rng(0)
    sets = random.normal(size=(300, 80, 12)).astype(np.float32)
    signer = train_signer(sets, seed=0)
    signatures = np.stack([signer.sign(each) for each in sets])
    expected = PCA(DIMENSIONS, svd_solver="full").fit_transform(
        [aggregate(each, signer.words) for each in sets]
    )
    assert np.allclose(signatures @ signatures.T, expected @ expected.T, atol=1e-3)
    codes = signer.quantizer.encode(signatures)
    assert codes[0].nbytes == 32
    assert signer.quantizer.shortlist(codes, signatures, 1).ravel().tolist() == list(range(300))


@pytest.mark.parametrize("seed", [0, 1])
def test_a_long_scene_does_not_push_out_older_ones(seed):
    store, shots = SceneStore(5, seed), [scene(0, 6), scene(1, 6), scene(2, 60), scene(3, 6)]
    signed = [(number, store.sign(frame)) for number, shot in enumerate(shots) for frame in shot[:-1]]
    for (number, signature), (_, following) in itertools.pairwise(signed):
        store.add(number, signature, following)
    assert [store.most_like(store.sign(shot[-1])) for shot in shots] == [0, 1, 2, 3]


@pytest.mark.parametrize("refs", [1, 3])
def test_a_cut_back_is_predicted_from_the_earlier_scene(refs):
    first = scene(0, 6)
    clip = np.concatenate([first[:4], scene(1, 25), scene(2, 5), first[4:]])
    plain, recalled = (
        list(bm.predict(clip, method="exact", refs=refs, long_term=on)) for on in (False, True)
    )
    assert recalled[-2].reference_frames[-1] < 4
    assert recalled[-2].psnr > plain[-2].psnr + 8
    for before, after in zip(plain, recalled, strict=True):
        assert after.reference_frames[:refs] == before.reference_frames
        assert len(set(after.reference_frames)) == min(after.index, refs + 1)
        assert (after.field.costs <= before.field.costs).all()
        assert np.array_equal(after.predicted, bm.compensate(clip[list(after.reference_frames)], after.field))


def test_compared_settings_share_the_choice_on_any_threads():
    clip = np.concatenate([scene(0, 3), scene(1, 3), scene(0, 2)])
    results = []
    for threads in (1, 3):
        settings = bm.Settings(long_term=True, threads=threads)
        with Run(clip, Search(settings, settings.baseline())) as run:
            results.append(
                [(step.reference_frames, step.mse) for _, steps in run.frames(tuple) for step in steps or ()]
            )
    assert results[0] == results[1]


@pytest.mark.parametrize("block", [4, 21, 64])
def test_the_store_is_bounded_and_holds_no_indexes(block):
    frames, prepared = weakref.WeakSet(), weakref.WeakSet()

    with open_clip(np.concatenate([scene(number % 5, 6) for number in range(10)])) as clip:
        for task in references.plan_tasks(clip, bm.Settings(refs=2, long_term=True), None):
            frames.add(task.current.frame)
            prepared.update(each.prepared(block) for each in task.references)
            if task.current.frame.index == 59:
                gc.collect()
                assert (len(prepared), len(frames)) == (3, references.LONG_TERM_FRAMES + 3)


def test_the_memory_check_counts_the_store(monkeypatch):
    counted = []
    monkeypatch.setattr(matching, "frames_at_once", lambda *given: counted.append(given[3]) or 1)
    for method in ("full", "exact"):
        next(bm.predict(scene(0, 2), method=method, long_term=True, radius=2))
    light, heavy = counted
    assert 2 < heavy < light <= 2 + references.LONG_TERM_FRAMES


@pytest.mark.parametrize("shape", [(4, 4), (5, 300)])
def test_tiny_deep_and_flat_frames(shape):
    store = SceneStore(2, 0)
    pictures = [
        np.full(shape, 900, np.uint16),
        np.random.default_rng(0).integers(2**16, size=shape, dtype=np.uint16),
    ]
    signatures = [store.sign(picture) for picture in pictures]
    for number, signature in enumerate(signatures):
        store.add(number, signature, signature)
    assert [store.most_like(signature) for signature in signatures] == [0, 1]
