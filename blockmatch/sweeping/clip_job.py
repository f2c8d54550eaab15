"""One clip's part of a sweep: its frame ranges, and which searches on them are still to do."""

import dataclasses
import hashlib
import itertools
import math
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from blockmatch.errors import BlockmatchError, InputError
from blockmatch.io.clip import open_clip, parse_frames
from blockmatch.io.view import identity_of
from blockmatch.io.write.journal import code_stamp, files_stamp, key_of
from blockmatch.methods import OwnMethod
from blockmatch.settings import Settings
from blockmatch.stream.reading import ClipInfo, Origin, Segment
from blockmatch.stream.references import ReferencePlan
from blockmatch.stream.run import why_no_steps
from blockmatch.sweeping.journal import Journal
from blockmatch.sweeping.measure import Measured

# A baseline and the other searches that are judged against it.
Families = Mapping[Settings, Sequence[Settings]]

_RANGE_BYTES = 2**27
_RANGE_FRAMES = (4, 128)


class ClipJob:
    """Work is recorded for each range of frames and setting. Long-term settings have one range: `None`."""

    def __init__(
        self,
        name: str,
        source: Any,
        reading: Mapping[str, Any],
        families: Families,
        journal: Journal,
        yuv: bool,
    ) -> None:
        self.name, self.journal, self._families = name, journal, families
        self.searches = [each for baseline, members in families.items() for each in (baseline, *members)]
        self._unsplit = sum(each.long_term for each in self.searches)
        self.plan = ReferencePlan.of(*self.searches)
        self.error: str | None = None  # why the whole clip failed
        self.failed: dict[Settings, str] = {}
        # From frame 0, since reaching the range may take much decoding.
        with open_clip(source, **dict[str, Any](reading, frames=None)) as clip:
            self.origin, self.paths = Origin(source, clip, reading), clip.paths
            self.origin.require_reopening()
            frame, count = next(clip), clip.frame_count and clip.frame_count * clip.every
        # A cropped or resized frame keeps the whole picture, for its colour.
        frame_bytes = frame.luma.itemsize * math.prod(frame.view.whole if frame.view else frame.luma.shape)
        frame_bytes += sum(plane.nbytes for plane in frame.planes()[1:]) if yuv else 0
        self._first, stop = parse_frames(reading.get("frames"))
        self._length = int(np.clip(_RANGE_BYTES // frame_bytes, *_RANGE_FRAMES)) * clip.every
        self.expected_ranges = -(-(min(count or 1, stop) - self._first) // self._length)
        self.expected_end = count and min(count, stop)
        self.stamp = key_of(code_stamp(), self._identity(), identity_of(reading), self._length, yuv)
        # A user's function may have been edited since, so its results are never reused.
        self._setting_keys = {
            each: secrets.token_hex() if isinstance(each.method, OwnMethod) else repr(each)
            for each in self.searches
        }
        self._infos: list[ClipInfo] = []
        while not self.is_read and (key := self._key("info", self.range_at(len(self._infos)))) in journal:
            saved = journal.get(key)[0]
            self._infos.append(
                ClipInfo(**saved | {"segments": [Segment(*each) for each in saved["segments"]]})
            )
        self._pieces = sum(
            self._is_done(each, owned) for each in self.searches for owned in self._ranges_of(each)
        )

    def _identity(self) -> Any:
        if not self.paths:
            digest = hashlib.sha256()
            with self.origin.open() as clip:
                for frame in clip:
                    digest.update(repr((frame.index, frame.luma.shape, frame.bit_depth)).encode())
                    digest.update(frame.luma.data)
            return digest.hexdigest()
        return files_stamp(self.paths)

    def _key(self, kind: str, owned: range | None, settings: Settings | None = None) -> str:
        return key_of(self.stamp, kind, owned, settings and self._setting_keys[settings])

    def range_at(self, number: int) -> range:
        start = self._first + number * self._length
        return range(start, start + self._length)

    def _ranges_of(self, settings: Settings) -> Sequence[range | None]:
        return [None] if settings.long_term else [self.range_at(each) for each in range(len(self._infos))]

    def _is_done(self, settings: Settings, owned: range | None) -> bool:
        return self._key("scores", owned, settings) in self.journal

    @property
    def is_read(self) -> bool:
        return bool(self._infos) and self._infos[-1].has_ended

    def is_finished(self, settings: Settings) -> bool:
        return self.is_read and all(self._is_done(settings, owned) for owned in self._ranges_of(settings))

    @property
    def share_done(self) -> float:
        """An estimate, since a header may not state the clip's length."""
        ranges = len(self._infos) if self.is_read else max(self.expected_ranges, len(self._infos) + 1)
        return self._pieces / (self._unsplit + ranges * (len(self.searches) - self._unsplit))

    def to_do(self, owned: range | None) -> Families:
        """The families with work left in this range, and their members that have it."""

        def is_due(settings: Settings) -> bool:
            return settings not in self.failed and not self._is_done(settings, owned)

        left = {
            baseline: [each for each in members if is_due(each)]
            for baseline, members in self._families.items()
            if baseline.long_term == (owned is None) and baseline not in self.failed and not self.error
        }
        return {baseline: members for baseline, members in left.items() if members or is_due(baseline)}

    def ranges(self, only_due: bool = True) -> Iterator[range]:
        """Up to the end, if that is known. A range is due if it is unread or has work left."""
        for number in itertools.count():
            if self.is_read and number >= len(self._infos):
                return
            if not only_due or number >= len(self._infos) or self.to_do(self.range_at(number)):
                yield self.range_at(number)

    def note_info(self, owned: range, info: ClipInfo) -> None:
        if owned == self.range_at(len(self._infos)):
            self.journal.put(self._key("info", owned), dataclasses.asdict(info))
            self._infos.append(info)

    def note(self, settings: Settings, owned: range | None, measured: Measured) -> None:
        if settings in self._families and owned is not None:
            self.journal.put_costs(self._key("costs", owned, settings), measured.costs)
        if not self._is_done(settings, owned):  # a baseline may be searched again, for new settings
            self.journal.put_measured(self._key("scores", owned, settings), measured)
            self._pieces += 1

    def saved_baseline(self, baseline: Settings, owned: range) -> Measured | None:
        """With its block costs, which are kept only while some search still needs them."""
        if (key := self._key("costs", owned, baseline)) not in self.journal or not self._is_done(
            baseline, owned
        ):
            return None
        measured = self.journal.get_measured(self._key("scores", owned, baseline))
        return measured._replace(costs=self.journal.get_costs(key))

    def drop_costs(self, baseline: Settings, owned: range) -> None:
        self.journal.drop(self._key("costs", owned, baseline))

    def fail(self, error: BlockmatchError | MemoryError, settings: Settings | None = None) -> None:
        """Give up on one search, with its family if it is a baseline, or else on the clip."""
        cause = "out of memory" if isinstance(error, MemoryError) else str(error)
        cause = cause.removeprefix(f"{self.origin.source}: ") if self.paths else cause
        if settings is None:
            self.error = cause
        else:
            self.failed |= dict.fromkeys([settings, *self._families.get(settings, ())], cause)

    def measured(self, settings: Settings) -> tuple[Measured, list[dict[str, Any]]]:
        """The whole clip's scores, and the hardware of each range. Their one model is trained once."""
        keys = (self._key("scores", owned, settings) for owned in self._ranges_of(settings))
        parts = [self.journal.get_measured(key) for key in keys]
        scores = np.concatenate([part.scores for part in parts])
        if not len(scores):
            raise InputError(why_no_steps(self.info, settings))
        return parts[0]._replace(scores=scores), [part.hardware for part in parts]

    @property
    def info(self) -> ClipInfo:
        """Of the whole clip."""
        whole = ClipInfo()
        for info in self._infos:
            whole.extend(info)
        return whole
