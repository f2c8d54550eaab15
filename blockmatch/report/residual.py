"""What sparse coding of the prediction's residual would gain, and the bits it would take."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from blockmatch.ann.arrays import chunks, sample_rows, squared_norms
from blockmatch.ann.blas import serial_blas
from blockmatch.checks import check_number, check_whole
from blockmatch.kernels.vectors.pursuit import Budget, pursue
from blockmatch.motion.quality import mean_squared_error, psnr_of_error
from blockmatch.search.sparse import squared_errors
from blockmatch.stream.step import Step
from blockmatch.stream.totals import Score, Totals, gap_in_db
from blockmatch.util.extras import import_extra

PATCH = 8
MAX_ATOMS = 32
_LEARNT_ATOMS = 192
_BATCH = 256  # patches learnt from in each frame
_LASSO_PENALTY = 1.2 / PATCH
_LEAST_GAIN = 1.5  # in squared quantizer steps: about what an atom's bits are worth elsewhere


class CodedFrame(NamedTuple):
    picture: np.ndarray  # the prediction plus its decoded residual
    psnr: float
    gain: float  # in dB, over the prediction
    bits_per_pixel: float  # of the residual alone


def cosine_atoms() -> np.ndarray:
    """The orthonormal DCT basis of a patch, an atom to a row."""
    from scipy import fft

    line = fft.dct(np.eye(PATCH), axis=0, norm="ortho")
    return np.kron(line, line)


class ResidualCoder:
    """Codes each 8x8 patch of a step's residual with up to `atoms` atoms. Give it the steps in order.

    The dictionary is the DCT basis and, with `learn`, atoms learnt online (Mairal, Bach, Ponce and Sapiro,
    2009) from earlier frames only, so it costs no bits. `quantizer` is the weights' step in 8-bit levels.
    """

    def __init__(self, atoms: int = 4, *, quantizer: float = 12, learn: bool = True, seed: int = 0) -> None:
        check_whole("residual atoms", atoms or 0, 1, MAX_ATOMS)
        check_whole("seed", seed, 0)
        check_number("quantizer", quantizer or 0, 0.1, 1000)
        self.atoms, self.quantizer = int(atoms), float(quantizer)
        self.dictionary = cosine_atoms().astype(np.float32)
        self._random, self._learner = np.random.default_rng(seed), None
        if learn:
            self._learner = import_extra("sklearn.decomposition", "ann").MiniBatchDictionaryLearning(
                _LEARNT_ATOMS, alpha=_LASSO_PENALTY, fit_algorithm="cd", transform_max_iter=50,
                random_state=int(self._random.integers(2**31)),
            )  # fmt: skip
        self._predicted, self._coded = Totals(), Totals()

    def add(self, step: Step) -> CodedFrame:
        """Code one frame, then learn from it."""
        depth, (height, width) = step.bit_depth, step.frame.shape
        real, predicted, inside = (
            _patches(each) for each in (step.frame, step.predicted, np.ones_like(step.frame))
        )
        # 16-bit data seldom fill their range, so a level is measured on the prediction, which a decoder has.
        quantum = self.quantizer * 2 ** max(0, int(step.predicted.max()).bit_length() - 8)
        budget = Budget(quantum, -(2**31), 2**31, _LEAST_GAIN * quantum**2, False)
        residuals, decoded = real - predicted, predicted.copy()
        busy = np.flatnonzero(squared_norms(residuals) > budget.least_gain)
        bits = float(len(real))  # each patch ends with a stop bit, and each atom starts with a go bit
        for rows in chunks(len(busy), self.atoms * PATCH**2):
            some = busy[rows]
            picks, levels = np.zeros((2, len(some), self.atoms), np.int64)
            pursue(self.dictionary[None], residuals[some], budget, picks, levels)
            added = np.einsum("pa,pad->pd", levels * quantum, self.dictionary[picks])
            rebuilt = np.rint(predicted[some] + added).clip(0, (1 << depth) - 1) * inside[some]
            gains = squared_errors(rebuilt, real[some]) < squared_errors(predicted[some], real[some])
            decoded[some[gains]] = rebuilt[gains]
            bits += _atom_bits(levels[gains], len(self.dictionary))
        self._learn(residuals[busy])
        picture = _picture(decoded, height, width).astype(step.frame.dtype)
        error = mean_squared_error(step.frame, picture)
        self._predicted.add(Score(step.index, depth, step.mse))
        self._coded.add(Score(step.index, depth, error, vector_bits=bits / picture.size))
        psnr = psnr_of_error(error, depth)
        return CodedFrame(picture, psnr, gap_in_db(step.psnr, psnr), bits / picture.size)

    def as_dict(self) -> dict[str, Any]:
        """Totals over the steps so far: `psnr`, `gain` and `bits_per_pixel` are None before the first."""
        coded = self._coded
        return {
            "atoms": self.atoms,
            "frames": coded.frames,
            "psnr": coded.psnr if coded.frames else None,
            "gain": gap_in_db(self._predicted.psnr, coded.psnr) if coded.frames else None,
            "bits_per_pixel": coded.means.vector_bits if coded.frames else None,
        }

    def _learn(self, residuals: np.ndarray) -> None:
        if self._learner is None or not len(residuals):
            return
        batch = sample_rows(residuals, _BATCH, self._random).astype(np.float64)
        batch /= np.sqrt(squared_norms(batch))[:, None]
        if not hasattr(self._learner, "components_"):
            self._learner.dict_init = np.resize(batch, (_LEARNT_ATOMS, PATCH**2))
        with serial_blas(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Objective did not converge")  # rough codes teach as well
            learnt = self._learner.partial_fit(batch).components_
        learnt = learnt / np.sqrt(squared_norms(learnt)).clip(1e-9)[:, None]
        self.dictionary = np.vstack([self.dictionary[: PATCH**2], learnt], dtype=np.float32)


def _atom_bits(levels: np.ndarray, choices: int) -> float:
    """For each atom in use: a go bit, its number, a sign and the exponential-Golomb code of its size."""
    sizes = np.abs(levels[levels != 0])
    return float(np.sum(3 + math.log2(choices) + 2 * np.floor(np.log2(sizes))))


def _patches(picture: np.ndarray) -> np.ndarray:
    """float32 rows of PATCH x PATCH pixels, which are zero past the picture's edge."""
    padded = np.pad(picture, [(0, -extent % PATCH) for extent in picture.shape])
    tiles = padded.reshape(len(padded) // PATCH, PATCH, -1, PATCH).swapaxes(1, 2)
    return tiles.astype(np.float32, order="C").reshape(-1, PATCH**2)


def _picture(patches: np.ndarray, height: int, width: int) -> np.ndarray:
    rows = -(-height // PATCH)
    return patches.reshape(rows, -1, PATCH, PATCH).swapaxes(1, 2).reshape(rows * PATCH, -1)[:height, :width]
