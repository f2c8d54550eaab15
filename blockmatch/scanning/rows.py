"""One clip's rows."""

import threading
from collections.abc import Iterator, Mapping
from typing import Any

from blockmatch.errors import BlockmatchError
from blockmatch.io.clip import Clip, open_clip
from blockmatch.io.frame import Frame
from blockmatch.io.read.reader import cause_of
from blockmatch.scanning.pairs import Cut, Motion, motions, thumbnail_shape
from blockmatch.scanning.shots import FIGURES, Shot, figures_of, judge

Row = dict[str, Any]

_SHARED = ("width", "height", "label", *FIGURES, "measured", "warning", "error")
_CLIP_COLUMNS = ("clip", "frames", "duration", "cuts", "cut_frames", *_SHARED)
_SHOT_COLUMNS = (
    "clip",
    "shot",
    "first_frame",
    "last_frame",
    "start",
    "end",
    "frames",
    "duration",
    "cuts",
    *_SHARED,
)


def rows_of(
    name: str,
    source: Any,
    by_shot: bool,
    reading: Mapping[str, Any],
    cancelled: threading.Event | None = None,
) -> list[Row]:
    """A clip that cannot be scanned gets one row, with its error."""
    try:
        with open_clip(source, **reading) as clip:
            clip.lend_lumas()
            height, width = (ahead := [next(clip)])[0].luma.shape
            shots = list(_shots(ahead.pop(), clip, cancelled))
    except BlockmatchError as error:
        return failure(
            name, by_shot, str(error).removeprefix(f"{source if isinstance(source, str) else name}: ")
        )
    except Exception as error:  # whatever one file does to a decoder must not cost the rest
        return failure(name, by_shot, f"{type(error).__name__}: {cause_of(error)}")
    warning = "; ".join(line.removeprefix(f"{clip.name}: ") for line in clip.problems) or None
    blank = _blank(name, by_shot) | {"width": width, "height": height, "warning": warning}
    if not by_shot:
        return [blank | _row(shots) | {"cut_frames": [shot.first_frame for shot in shots[1:]]}]
    return [
        blank | _row([shot]) | {
            "shot": number, "first_frame": shot.first_frame, "last_frame": shot.last_frame,
            "start": round(shot.start, 6), "end": round(shot.end, 6),
        }
        for number, shot in enumerate(shots)
    ]  # fmt: skip


def failure(name: str, by_shot: bool, cause: str) -> list[Row]:
    return [_blank(name, by_shot) | {"error": cause}]


def _blank(name: str, by_shot: bool) -> Row:
    return dict.fromkeys(_SHOT_COLUMNS if by_shot else _CLIP_COLUMNS) | {"clip": name}


def _row(shots: list[Shot]) -> Row:
    frames, duration = sum(shot.frames for shot in shots), round(shots[-1].end - shots[0].start, 6)
    return {"frames": frames, "duration": duration, "cuts": len(shots) - 1, **figures_of(shots)}


def _shots(last: Frame, clip: Clip, cancelled: threading.Event | None) -> Iterator[Shot]:
    """From the frame that was read `last` onwards."""
    numbers, start, steps = [last.index], last.time, list[Motion]()
    rows, cols = thumbnail_shape(last)

    def frames() -> Iterator[Frame]:
        nonlocal last
        yield last
        for last in clip:
            if cancelled and cancelled.is_set():
                return
            numbers.append(last.index)
            yield last

    for event in motions(frames(), (rows, cols)):
        if isinstance(event, Cut):
            count = numbers.index(event.frame.index)
            yield Shot(
                numbers[0], numbers[count - 1], count, start, event.frame.time, *judge(steps, rows / cols)
            )
            del numbers[:count]
            start, steps = event.frame.time, []
        else:
            steps.append(event)
    yield Shot(
        numbers[0], last.index, len(numbers), start, last.time + last.duration, *judge(steps, rows / cols)
    )
