import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import blockmatch as bm
from blockmatch.kernels.vectors.pursuit import Budget, pursue
from blockmatch.motion.quality import WEIGHT_BITS
from blockmatch.search import sparse
from tests import naive
from tests.clips import texture


def slow_pursuit(atoms, target, budget, most):
    """Try every atom with a least-squares fit; then round the last weight, refit the rest, and repeat."""

    def fit(picks, wanted):
        weights = np.linalg.lstsq(atoms[picks].T, wanted)[0]
        return weights, ((wanted - weights @ atoms[picks]) ** 2).sum()

    picks = [0] if budget.keeps_first else []
    while len(picks) < min(most, len(atoms)):
        error, best = min((fit([*picks, atom], target)[1], atom) for atom in range(len(atoms)))
        if fit(picks, target)[1] - error <= budget.least_gain:
            break
        picks.append(best)
    levels, left = [], target
    for count in range(len(picks), 0, -1):
        level = np.clip(
            np.rint(fit(picks[:count], left)[0][-1] / budget.quantum), budget.lowest, budget.highest
        )
        levels, left = [level, *levels], left - level * budget.quantum * atoms[picks[count - 1]]
    padding = [0] * (most - len(picks))
    return picks + padding, levels + padding


@given(
    seed=st.integers(0, 999), count=st.integers(1, 9), most=st.integers(1, 5), keeps_first=st.booleans(),
    least_gain=st.sampled_from([1e-6, 2.0]), is_shared=st.booleans(),
)  # fmt: skip
def test_pursuit_agrees_with_repeated_least_squares(seed, count, most, keeps_first, least_gain, is_shared):
    random, budget = np.random.default_rng(seed), Budget(1 / 16, -6, 9, least_gain, keeps_first)
    dictionaries = random.normal(size=(1 if is_shared else 3, count, 20)).astype(np.float32)
    targets = random.normal(size=(3, 20)).astype(np.float32)
    picks, levels = np.zeros((2, 3, most), np.int64)
    pursue(dictionaries, targets, budget, picks, levels)
    for row, target in enumerate(targets.astype(float)):
        atoms = dictionaries[0 if is_shared else row].astype(float)
        assert (picks[row].tolist(), levels[row].tolist()) == slow_pursuit(atoms, target, budget, most)


def block_errors(current, predicted):
    squares, starts = (current - predicted.astype(np.int64)) ** 2, np.arange(0, 999, 16)
    rows = np.add.reduceat(squares, starts[starts < len(squares)], axis=0)
    return np.add.reduceat(rows, starts[starts < squares.shape[1]], axis=1)


@given(
    height=st.integers(16, 50), width=st.integers(16, 50), mix=st.integers(2, 8), refs=st.integers(1, 3),
    subpel=st.sampled_from([1, 4]), radius=st.sampled_from([0, 2, "full"]),
    contrast=st.sampled_from([0, 1, 9]),
)  # fmt: skip
def test_a_mix_is_never_worse_and_is_what_its_field_says(height, width, mix, refs, subpel, radius, contrast):
    noise = np.random.default_rng(height).normal(0, 4, (refs + 1, height, width))
    pictures = ((texture(height, width, width) - 128.0 + noise) * contrast + 100).clip(0, 255)
    current, *references = pictures.astype(np.uint8)
    settings = {"method": "predictive", "subpel": subpel, "radius": radius}
    single, field = (bm.estimate(current, references, mix=k, **settings) for k in (1, mix))
    predicted = bm.compensate(references, field)
    assert (
        block_errors(current, predicted) <= block_errors(current, bm.compensate(references, single))
    ).all()
    assert np.array_equal(field.vectors, single.vectors) and np.array_equal(field.costs, single.costs)
    assert radius == "full" or abs(field.mix.vectors).max() <= radius
    layers = zip([field.vectors, *field.mix.vectors], [field.references, *field.mix.references], strict=True)
    total = sum(
        naive.compensate(references, vectors, chosen, 16)
        * np.kron(weights, np.ones((16, 16)))[:height, :width]
        for (vectors, chosen), weights in zip(layers, field.mix.weights, strict=True)
    )
    assert np.array_equal(predicted, np.floor(total + 0.5).clip(0, 255))
    levels = field.mix.weights / sparse.WEIGHTS.quantum - sparse.WEIGHTS.lowest
    assert np.isin(levels, range(2**WEIGHT_BITS)).all()


def test_a_blend_of_two_references_is_recovered_exactly():
    first = texture(64, 96, 1) // 4 * 4
    second = np.roll(first + np.random.default_rng(0).integers(5, size=first.shape, dtype=np.uint8) * 4, 3, 1)
    current = first // 4 * 3 + np.roll(second, -3, 1) // 4
    field = bm.estimate(current, [first, second], method="exact", mix=2)
    assert (field.mix.weights[:, :, :-1].T == (0.75, 0.25)).all()
    assert (field.mix.vectors[0, :, :-1] == (3, 0)).all() and (field.mix.references[0, :, :-1] == 1).all()
    assert np.array_equal(bm.compensate([first, second], field)[:, :-16], current[:, :-16])


@pytest.mark.parametrize("settings", [{}, {"overlap": 8}, {"subpel": 4, "refs": 2}])
def test_more_matches_gain_more_and_cost_more_bits_on_any_threads(settings):
    clip = (texture(150, 200) + np.random.default_rng(0).integers(-9, 10, (3, 150, 200))).astype(np.uint8)
    steps = [list(bm.predict(clip, preset="fast", mix=k, threads=1, **settings))[-1] for k in (1, 2, 4)]
    assert (np.diff([step.psnr for step in steps]) > 0.1).all()
    assert (np.diff([step.vector_bits_per_pixel for step in steps]) > WEIGHT_BITS / 256).all()
    references = [clip[number] for number in steps[-1].reference_frames]
    field = bm.estimate(clip[2], references, preset="fast", mix=4, threads=3, **settings)
    assert np.array_equal(bm.compensate(references, field), steps[-1].predicted)


def test_a_fade_of_deep_samples_is_followed_by_the_weight():
    reference = texture().astype(np.uint16) * 256
    field = bm.estimate(reference // 8 * 7, reference, method="predictive", radius=0, mix=2)
    assert np.array_equal(bm.compensate(reference, field), reference // 8 * 7)
