"""The shift, rotation and zoom that lay one frame's detail on another's, or none.

Guesses come from correlating small bands and from the caller. Each is refined band by band, and the one that
matches the largest area wins, if it beats chance and has no equal. Points and vectors are complex numbers.
"""

import cmath
import copy
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.flow import align
from blockmatch.kernels.picture.bands import white_noise
from blockmatch.kernels.picture.placing import WORD, best_places
from blockmatch.motion.aligning.detail import ROUNDING_NOISE, Band, Detail

_SEARCHED_PIXELS = 5000
_CLEAN = 5  # signal to noise, in a band that needs no more smoothing
_ABOVE_PATTERN = 40  # likewise to a sensor's pattern, in a band that it cannot bias
_MERE_ROUNDING = 0.7  # signal to noise, where all that is left of a frame is its rounding
_ABOVE_NOISE = 2  # times the pattern's squared slope, in a tile that counts
_FAINT_SHARE = 0.003  # of a band's squared slope
_PLAIN_MATCH, _WELL_MATCHED, _LEAST_SHARE = 0.85, 0.85, 0.2
_STRIP, _FAIRLY_EVEN = 0.08, 0.5  # of the frame; and an evenness at which far more ought to match
_DEVIATIONS, _STILL_DEVIATIONS = 5.5, 4
_MOST_ERROR, _MOST_ERROR_SHARE = 0.5, 0.05  # in pixels, and of the shift
_USUAL_NOISE, _USUAL_SHARE = 8, 0.1  # of a band's noise and energy: tiles above this count alike
_MOST_OF_THE_FRAME, _ALL_DETAIL = 0.55, 0.97
_STILL_ODDS = 1.15  # many cameras stand still
_CHANGED_MATCH = 0.7  # of a lone thing that changes its shape
_TIE = 1.7  # the ratio of two mismatches that are too alike to choose between
_BLURRED = 2  # the ratio of two frames' squared slopes
_TILE_REACH = 11  # pixels: the radius that tiles give to a mere point
_NEARBY = 16, 12  # pixels of a band, across and down
_SPOTLESS = 20  # signal to noise, in a band where a share of the tiles is exact enough
_ENOUGH_TILES = 110, 35  # there: for the result, and for a guess to start the next band from
_MOST_PEAKS = 4
_RIVAL_PEAK, _ECHO = 0.6, 0.2  # of the highest peak: another worth trying, and a pattern's own repeat
_EVEN = 0.8  # a band's evenness where a pattern fills the frame
_SURE_TURN = 4.0  # standard errors
_SLIGHT_TURN = 0.03  # up to which a tile may be taken to move without turning
_COMPACT = 0.12  # of the frame's diagonal: the radius of detail too small to show a turn
TURNS = [
    *(cmath.rect(1, math.radians(way * angle)) for angle in (8, 16, 24, 32, 40) for way in (1, -1)),
    *(1.15**power for power in (1, -1, 2, -2)),
]


class Move(NamedTuple):
    """The point p, counted from the frame's centre, has the vector `shift + turn * p`."""

    shift: complex = 0j
    turn: complex = 0j

    def at(self, points: np.ndarray) -> np.ndarray:
        return self.shift + self.turn * points

    def after(self, first: "Move") -> "Move":
        return Move(self.shift + (1 + self.turn) * first.shift, (1 + self.turn) * (1 + first.turn) - 1)

    def inverse(self) -> "Move":
        return Move(-self.shift / (1 + self.turn), 1 / (1 + self.turn) - 1)


class Match(NamedTuple):
    """How well one band matches under a move."""

    support: float  # the share of the frame that matches clearly
    correlation: float
    share: float  # of the detail above the noise that matches
    deviations: float  # above chance
    radius: float  # of what matches, as a share of the frame's diagonal
    is_still: bool

    @property
    def is_good(self) -> bool:
        return self.share > _WELL_MATCHED

    @property
    def is_real(self) -> bool:
        """Whether unrelated frames would not match so well."""
        if self.correlation >= (_CHANGED_MATCH if self.radius < _COMPACT else _PLAIN_MATCH):
            return self.deviations >= _DEVIATIONS / 2
        # Chance has thousands of shifts to try, and only one way to stand still.
        needed = _STILL_DEVIATIONS if self.is_still else _DEVIATIONS
        return self.share >= _LEAST_SHARE and self.deviations * math.sqrt(self.share) >= needed


class Fit(NamedTuple):
    move: Move
    error: float  # the shift's standard error in pixels
    level: int  # of the band that it was settled on
    matches: list[Match]  # finest first
    is_compact: bool

    @property
    def support(self) -> float:
        return self.matches[0].support

    @property
    def score(self) -> float:
        """A background is wide, and a subject spills over it in the coarser bands."""
        areas = (match.support * (match.radius + 0.05) / 8**level for level, match in enumerate(self.matches))
        return sum(areas) * (_STILL_ODDS if abs(self.move.shift) < 0.1 else 1)

    @property
    def share(self) -> float:
        return max(match.share for match in self.matches if match.is_real)

    @property
    def is_one_patch(self) -> bool:
        is_narrow = all(match.radius < _COMPACT for match in self.matches if match.is_real)
        return self.is_compact or (is_narrow and not self.move.turn)

    @property
    def is_decisive(self) -> bool:
        """Whether it covers most of the frame, or all that is not noise."""
        return self.support > _MOST_OF_THE_FRAME or (
            self.matches[0].share > _ALL_DETAIL and not self.is_compact
        )

    @property
    def mismatch(self) -> float:
        return math.prod(1.005 - match.correlation for match in self.matches) ** (1 / len(self.matches))


class Pair:
    """Two frames of one size. Vectors lead from `current` into `reference`."""

    def __init__(self, current: Detail, reference: Detail) -> None:
        self.current, self.reference = current, reference
        self.bands = list(zip(current.bands, reference.bands, strict=True))
        # The share of the white noise that both frames have: a sensor's pattern, which stays put.
        shared = white_noise(current.samples, reference.samples) + ROUNDING_NOISE
        pattern = max(shared / math.sqrt(current.variance * reference.variance), 1e-6)
        self.floors = [
            math.sqrt(
                math.prod(
                    _ABOVE_NOISE * pattern * band.slope_noise + _FAINT_SHARE * band.slope for band in pair
                )
            )
            for pair in self.bands
        ]
        ratios = [min(band.slope / band.slope_noise for band in pair) for pair in self.bands]
        self._is_blank = max(ratios) < _MERE_ROUNDING
        self.coarsest = sum(band.samples.size > _SEARCHED_PIXELS for band in current.bands[:-1])
        first = next((level for level in range(self.coarsest) if not self._is_blurred(level)), self.coarsest)
        usable = ratios[first : self.coarsest + 1]
        self.finest = first + _first_above(usable, _CLEAN)  # in which tiles can be told to match or not
        # Finer bands add precision, unless the pattern would hold them back.
        self.last = first + _first_above([ratio / pattern for ratio in usable], _ABOVE_PATTERN)
        self._has_fine_pattern = ratios[max(self.coarsest - 1, 0)] > 2 * ratios[self.coarsest]
        strongest = ratios.index(max(ratios[: self.coarsest + 1]))
        is_even = all(band.evenness > _EVEN for band in current.bands[: strongest + 1])
        self._pattern_level = strongest if is_even else None  # where a pattern may fill the frame
        self._centres = [band.tile_centres() for band in current.bands]

    def _is_blurred(self, level: int) -> bool:
        """Whether one frame has lost most of this band. What is left of it would match to one side."""
        (dull, its_coarse), (sharp, coarse) = sorted(
            zip(self.bands[level], self.bands[self.coarsest], strict=True), key=lambda bands: bands[0].slope
        )
        # A darker frame is duller in every band, and something new in view may add only coarse detail.
        gain = max(coarse.slope / (its_coarse.slope + 1e-9), 1)
        return sharp.slope > max(_BLURRED * gain * dull.slope, _CLEAN * sharp.slope_noise)

    def compare(self, level: int, points: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """The tiles around `points`, which count from the frame's centre."""
        band, other = self.bands[level]
        centres = (points + self.current.centre) / band.scale
        return align.compare_tiles(band.padded, other.padded, centres, vectors / band.scale)

    def tiles_under(self, level: int, move: Move) -> tuple[np.ndarray, np.ndarray]:
        """The points of a band's tiles, and how they compare under `move`."""
        points = self._centres[level] * self.bands[level][0].scale - self.current.centre
        return points, self.compare(level, points, move.at(points))

    def matched_points(self, move: Move, within: float) -> np.ndarray:
        """The middles of the strong tiles that `move` matches, to `within` so many of their pixels."""
        band = self.bands[self.finest][0]
        points, tiles = self.tiles_under(self.finest, move)
        is_matched = (tiles[:, align.CORRELATION] > 0.7) & (tiles[:, align.ENERGY] > band.energy / 2)
        return points[is_matched & (abs(align.corrections(tiles)) < within)]

    def fit_without(self, points: np.ndarray, move: Move) -> Fit | None:
        """The best fit to what is left once the tiles at `points`, and where they move to, are hidden."""
        matched = np.zeros(self.current.luma.shape, bool)
        reach = align.SIDE * self.bands[self.finest][0].scale
        for place in np.concatenate([points, points + move.at(points)]) + self.current.centre:
            x, y = round(place.real), round(place.imag)
            matched[max(y - reach, 0) : y + reach, max(x - reach, 0) : x + reach] = True
        first, second = self.current.within(~matched), self.reference.within(~matched)
        return None if first.is_only_noise else Pair(first, second).best_fit()

    def fits(self, guesses: Callable[[], Sequence[Move]] = tuple) -> list[Fit]:
        """The moves under which the frames match better than by chance.

        `guesses` is called unless correlation has already found a move that leaves no room for another.
        """
        if plain := self._plain_fit():
            return [plain]
        fits: list[Fit] = []

        def add(guess: Move, level: int) -> None:
            if fit := self._refined(guess, level, fits):
                fits.append(fit)

        for level in range(self.coarsest, max(self.coarsest - 2, -1), -1):
            for _, shift in _peaks(*self.bands[level]):
                add(Move(shift), level)
            if fits and not self._has_fine_pattern:
                break
        if any(fit.is_decisive for fit in fits):
            return fits
        guessed = guesses()
        for guess in (*guessed, Move()):
            add(guess, max(self.finest, self.last))
        is_guessed = any(self._is_near(fit.move, guess, self.coarsest) for fit in fits for guess in guessed)
        if not is_guessed and not any(fit.share > _WELL_MATCHED for fit in fits):
            fits += self._best_turned()
        return fits

    def best_fit(self, guesses: Callable[[], Sequence[Move]] = tuple) -> Fit | None:
        """None if the frames have nothing in common, if several moves suit them equally, or none exactly."""
        if self._is_blank or not (fits := self.fits(guesses)):
            return None
        best = max(fits, key=lambda fit: fit.score)
        if abs(best.move.shift) > 0.1 and self._may_repeat(best):
            fits += self._a_period_away(best)
            # A pattern that repeats suits the smallest move best, unless what does not repeat says otherwise.
            repeats = [fit for fit in fits if fit is best or self._repeats(fit, best)]
            best, *others = sorted(repeats, key=lambda fit: fit.mismatch)
            if any(fit.mismatch < _TIE * best.mismatch and self._repeats(fit, best) for fit in others):
                return None
        if abs(best.move.turn) > _SLIGHT_TURN:
            turn = Move(0, best.move.turn)
            upright = Pair(self.current, self.reference.turned(1 + turn.turn))
            if again := upright._refined(turn.inverse().after(best.move), self.coarsest):
                best = again._replace(move=turn.after(again.move))
        is_exact = best.error <= max(
            _MOST_ERROR * self.bands[0][0].scale, _MOST_ERROR_SHARE * abs(best.move.shift)
        )
        return best if is_exact and not self._is_stray_strip(best) else None

    def _is_stray_strip(self, fit: Fit) -> bool:
        """A zoom can bring one strip of a pattern into step with another, far away, and nothing else."""
        is_far = abs(fit.move.shift) > abs(self.current.centre) / 4
        return is_far and fit.support < _STRIP and self.current.bands[self.finest].evenness > _FAIRLY_EVEN

    def _plain_fit(self) -> Fit | None:
        """The common case, quickly: clean frames, whose middle has not gone far and takes the rest along."""
        searched, start = (max(self.coarsest - finer, 0) for finer in (1, 2))
        if (last := max(self.finest, self.last)) > start or self._pattern_level is not None:
            return None
        if (shift := _nearby_shift(*self.bands[searched])) is None:
            return None
        sparse = copy.copy(self)
        sparse._centres = [
            band.tile_centres(
                _ENOUGH_TILES[number > last] if band.slope > _SPOTLESS * band.slope_noise else None
            )
            for number, band in enumerate(self.current.bands)
        ]
        fit = sparse._refined(Move(shift), start, is_brief=True)
        return fit if fit and fit.is_decisive else None

    def _a_period_away(self, fit: Fit) -> list[Fit]:
        """Correlation may show a pattern that repeats as one peak, or as false ones."""
        if (level := self._pattern_level) is None:
            return []
        found, middles = [fit], [band.middle() for band in self.current.bands[level : level + 2]]
        guesses = [fit.move.shift + period for each in middles for _, period in _peaks(each, each, _ECHO)[1:]]
        if guesses:  # whatever does not repeat is plainest in the coarser bands
            guesses += [shift for pair in self.bands[level + 1 :] for _, shift in _peaks(*pair)[:1]]
        for shift in guesses:
            if other := self._refined(Move(shift, fit.move.turn), level, found):
                found.append(other)
        return found[1:]

    def _is_near(self, move: Move, other: Move, level: int) -> bool:
        gap = abs(move.shift - other.shift) + abs(move.turn - other.turn) * abs(self.current.centre) / 2
        return gap < 0.5 * self.bands[0][0].scale * 2**level

    def _may_repeat(self, fit: Fit) -> bool:
        return fit.share > _WELL_MATCHED if self._pattern_level is not None else fit.matches[0].is_good

    def _repeats(self, fit: Fit, other: Fit) -> bool:
        """Whether both match nearly everything, while half-way between them little does."""
        if not self._may_repeat(fit) or self._is_near(fit.move, other.move, self.finest + 2):
            return False
        steps = (other.move.shift + share * (fit.move.shift - other.move.shift) for share in (0.5, 0.3))
        between = min(self._match_of(self.finest, Move(shift, other.move.turn)).share for shift in steps)
        # Half a step along a grid still matches the lines that run that way.
        return between < (0.6 if self._pattern_level is None else 0.9 * fit.matches[0].share)

    def _match_of(self, level: int, move: Move) -> Match:
        _, tiles = self.tiles_under(level, move)
        return self._match(level, move, tiles)

    def _best_turned(self) -> list[Fit]:
        """Correlation sees only a few degrees of rotation, so try the reference at other angles and sizes."""
        band, other = self.bands[self.coarsest]
        centre = self.current.centre
        peaks = [(peak, gain) for gain in TURNS for peak in _peaks(band, other.turned(gain, centre))[:1]]
        if not peaks:
            return []
        (_, shift), gain = max(peaks, key=lambda each: each[0][0])
        pair = Pair(self.current, self.reference.turned(gain))
        fit = pair._refined(Move(shift), self.coarsest)
        return (
            [fit._replace(move=Move(0, gain - 1).after(fit.move))]
            if fit and fit.share > _WELL_MATCHED and not fit.is_compact
            else []
        )

    def _match(self, level: int, move: Move, tiles: np.ndarray) -> Match:
        band, other = self.bands[level]
        usual = _USUAL_NOISE * math.sqrt(band.noise * other.noise) + _USUAL_SHARE * math.sqrt(
            band.energy * other.energy
        )
        support, correlation, share, deviations, radius = align.agreement(
            tiles, self._centres[level], self.floors[level], band.noise, other.noise, usual
        )
        overlap = max(len(tiles) * align.SIDE**2 / band.samples.size, 1)
        radius = math.sqrt(max(radius**2 - _TILE_REACH**2, 0))
        return Match(
            support,
            correlation,
            share,
            deviations / math.sqrt(overlap),
            radius / math.hypot(*band.samples.shape),
            self._is_near(move, Move(), level),
        )

    def _settled(self, level: int, move: Move, is_one_thing: bool = False) -> Fit:
        (band, other), is_last = self.bands[level], level <= max(self.finest, self.last)
        sure, rounds, enough = (_SURE_TURN, 12, 0.03) if is_last else (_SURE_TURN / 2, 6, 0.1)
        shift, turn, error, tiles = align.settle(
            band.padded, other.padded, self._centres[level], self.current.centre / band.scale,
            move.shift / band.scale, move.turn, math.inf if is_one_thing else sure, self.floors[level],
            is_one_thing, rounds, enough,
        )  # fmt: skip
        match = self._match(level, settled := Move(shift * band.scale, turn), tiles)
        if match.radius < _COMPACT and match.support and not is_one_thing:
            return self._settled(level, settled, is_one_thing=True)
        return Fit(settled, error * band.scale, level, [match], is_one_thing)

    def _refined(
        self, move: Move, start: int, known: Sequence[Fit] = (), is_brief: bool = False
    ) -> Fit | None:
        """None if the guess leads to no real match, or to one that is `known`. If it `is_brief`, the fit has
        only its finest match.
        """
        best, seen = None, {}
        for level in range(start, min(start, self.last) - 1, -1):
            if any(self._is_near(fit.move, move, level - (level == start)) for fit in known):
                return None
            fit = self._settled(level, move)
            if fit.error == math.inf or (best and not self._is_consistent(fit, best)):
                if best or level <= self.finest:
                    break
                continue
            seen[level] = fit
            if best and level < max(self.finest, self.last):  # each band has noise of its own
                share = best.error**2 / (best.error**2 + fit.error**2)
                mean = Move(
                    *(old + share * (new - old) for old, new in zip(best.move, fit.move, strict=True))
                )
                fit = min(fit, best, key=lambda each: each.error)._replace(move=mean)
            best, move = fit, fit.move
        if best is None or not 0.5 < abs(1 + move.turn) < 2:
            return None
        levels = range(self.finest, (self.finest if is_brief else self.coarsest) + 1)
        matches = [
            seen[level].matches[0]
            if level in seen and self._is_near(seen[level].move, move, level - 2)
            else self._match_of(level, move)
            for level in levels
        ]
        return best._replace(matches=matches) if any(match.is_real for match in matches) else None

    def _is_consistent(self, finer: Fit, coarser: Fit) -> bool:
        """Under blur the finer band matches worse, and to one side."""
        strays = abs(finer.move.shift - coarser.move.shift) > 2 * coarser.error
        return finer.error < 2 * coarser.error and not (
            strays and finer.matches[0].share < 0.9 * coarser.matches[0].share
        )


def _nearby_shift(band: Band, other: Band) -> complex | None:
    """The best whole shift of a band's middle, if it is a modest one. This is much quicker than `_peaks`."""
    height, width = band.samples.shape
    rows, cols = min(3 * height // 8, 32), min(3 * width // 8 // WORD * WORD, 32)
    if min(rows, cols) < WORD:
        return None
    top, left = height // 2 - rows, width // 2 - cols
    patch = band.levelled[None, top : top + 2 * rows : 2, left : left + 2 * cols : 2].copy()
    ((x, y, _),) = best_places(patch, np.array([[left, top]]), other.levelled, 2, *_NEARBY).tolist()
    return complex(x, y) * band.scale


def _peaks(band: Band, other: Band, rival: float = _RIVAL_PEAK) -> list[tuple[float, complex]]:
    """The heights and shifts of the best correlations, highest first."""
    cross = other.spectrum * band.spectrum.conj()
    # Half-way to phase correlation: a pattern that repeats cannot drown the rest, and noise gains little.
    surface = np.fft.irfft2(cross / np.sqrt(np.abs(cross) + 1e-12), band.transform_shape)
    return [
        (height, shift * other.scale) for height, shift in align.highest_peaks(surface, _MOST_PEAKS, rival)
    ]


def _first_above(ratios: Sequence[float], wanted: float) -> int:
    """The finest level whose ratio is high enough, or else about as high as any."""
    enough = min(wanted, 0.75 * max(ratios))
    return next(level for level, ratio in enumerate(ratios) if ratio >= enough)
