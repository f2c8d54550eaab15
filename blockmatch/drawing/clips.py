"""Drawing a whole clip's motion to a video, a GIF or PNG files."""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Unpack, cast

import av
import numpy as np

from blockmatch.drawing.contrast import Contrast, is_graded
from blockmatch.drawing.moving import motion_on_screen
from blockmatch.drawing.over_video import arrows_over_video, is_plain_video
from blockmatch.drawing.styles import check_style, draw_step, without_prediction
from blockmatch.errors import SettingsError
from blockmatch.io.clip import Source
from blockmatch.io.frame import Colour
from blockmatch.io.write.encoder import Stamp
from blockmatch.io.write.output_sets import target_for
from blockmatch.io.write.picture_writers import PictureWriter
from blockmatch.io.write.run_record import RunIdentity
from blockmatch.io.write.safe_write import PathLike
from blockmatch.pictures.blocks import colour_picture
from blockmatch.pictures.screen_motion import fitted_scale
from blockmatch.settings import Settings, resolve_settings
from blockmatch.stream.matching import Matcher, Search
from blockmatch.stream.reading import Options, split_options
from blockmatch.stream.replay import Replay
from blockmatch.stream.run import Run
from blockmatch.stream.saved import SavedMotion, load
from blockmatch.stream.step import Step
from blockmatch.util.signatures import spelled_out

# These wait in memory until the colour scale or the contrast is known.
_OPENING_FRAMES, _OPENING_PIXELS = 100, 2**25

_Picture = np.ndarray | av.VideoFrame


class Overlay(contextlib.ExitStack):
    """One clip on its way to one output. Construction checks everything; `write` does the work."""

    def __init__(
        self, source: Any, output: PathLike, *, style: str, scale: float | None, overwrite: bool,
        vectors: PathLike | SavedMotion | None, options: Mapping[str, Any],
    ) -> None:  # fmt: skip
        super().__init__()
        reading, search = split_options(options)
        check_style(style, scale)
        self._style, self._scale = style, scale
        matcher: Matcher
        if vectors is None:
            matcher, also_read = Search(*_compared(style, search)), []
        else:
            _refuse_search(search)
            saved = vectors if isinstance(vectors, SavedMotion) else load(vectors)
            matcher = replay = Replay(saved, reading, search.get("threads"))
            reading, also_read = replay.reading, [saved.path]
        with contextlib.ExitStack() as opened:
            self.run = opened.enter_context(Run(source, matcher, reading))
            clip = self.run.clip
            target = target_for(output, overwrite, [*clip.paths, *also_read])
            searched = matcher.compared
            identity = RunIdentity(source, reading, searched, (style, scale and float(scale)))
            self._writer = PictureWriter(target._replace(run=identity), clip.rate)
            self.enter_context(opened.pop_all())

    def write(self, advance: Callable[[], None] = lambda: None) -> list[Path]:
        """Return the files written. `advance` is called for each predicted frame."""
        with self._writer as writer:
            for stamp, picture, is_predicted in (
                self._colours() if self._style == "color" else self._pictures()
            ):
                # These are not in the clip's colours, which may be HDR.
                if self._style in ("color", "residual"):
                    stamp = stamp._replace(colour=Colour())
                if is_predicted or writer.is_video:
                    writer.write(picture, stamp)
                if is_predicted:
                    advance()
        return writer.paths

    def _pictures(self) -> Iterator[tuple[Stamp, _Picture, bool]]:
        contrasts: dict[int, Contrast] = {}  # for each depth

        def finish(steps: tuple[Step, ...]) -> _Picture | tuple[Step, ...]:
            """Workers draw, except those steps that come before their contrast is known."""
            if (contrast := contrasts.get(steps[0].bit_depth)) is None:
                return tuple(step.settled() for step in steps)
            if (
                self._style == "arrows"
                and self._writer.is_h264
                and not contrast.stretches
                and is_plain_video(steps[0].matched[0])
            ):
                return arrows_over_video(steps[0], self._scale)
            contrast = contrast.widened_for(steps[0].matched[0])
            return draw_step(steps[0], steps[1] if steps[1:] else None, self._style, self._scale, contrast)

        for depth, group in itertools.groupby(self.run.frames(finish), lambda each: each[0].bit_depth):
            frames = iter(group)
            opening = deque([next(frames)])
            if depth not in contrasts:
                if not is_graded(first := opening[0][0]):
                    opening += itertools.islice(
                        frames, min(_OPENING_FRAMES, _OPENING_PIXELS // first.luma.size)
                    )
                contrasts[depth] = Contrast.fitting([frame for frame, _ in opening], self._writer.is_h264)
            for frame, drawn in itertools.chain((opening.popleft() for _ in range(len(opening))), frames):
                if drawn is None:
                    picture = contrasts[depth].widened_for(frame).rgb(frame)
                    yield Stamp.of(frame), without_prediction(self._style, picture), False
                else:
                    yield (
                        Stamp.of(frame),
                        cast(_Picture, finish(drawn) if isinstance(drawn, tuple) else drawn),
                        True,
                    )

    def _colours(self) -> Iterator[tuple[Stamp, np.ndarray, bool]]:
        frames = self.run.frames(lambda steps: motion_on_screen(steps[0]))
        motions = ((Stamp.of(frame), frame.luma.shape, moving) for frame, moving in frames)
        opening = [] if self._scale else list(itertools.islice(motions, _OPENING_FRAMES))
        scale = self._scale or fitted_scale(moving for _, _, moving in opening if moving)
        for stamp, shape, moving in itertools.chain(opening, motions):
            if moving:
                yield stamp, colour_picture(moving, scale), True
            else:
                yield stamp, without_prediction("color", np.zeros((*shape, 3), np.uint8)), False


def _compared(style: str, search: Mapping[str, Any]) -> list[Settings]:
    """`compare`, `blocks` and a priced search are as in `predict`. The rest want true motion."""
    explicit = dict(search)
    is_prediction = style in ("compare", "blocks") or explicit.get("rate") or explicit.get("min_block")
    settings = resolve_settings(
        explicit.pop("preset", None) or (None if is_prediction else "motion"), **explicit
    )
    return [settings, settings.baseline()] if style == "compare" else [settings]


def _refuse_search(search: Mapping[str, Any]) -> None:
    for name, value in search.items():
        if value is not None and name != "threads":
            raise SettingsError(f"{name} does not apply to saved vectors, since nothing is searched")


@spelled_out
def overlay(
    source: Source, output: PathLike, *, style: str = "arrows", scale: float | None = None,
    vectors: PathLike | SavedMotion | None = None, overwrite: bool = False, **options: Unpack[Options],
) -> list[Path]:  # fmt: skip
    """Draw a clip's motion to .mp4, .mov, .mkv, .gif, .png or a folder, and return the files written.

    `style` and `scale` are as for `draw`. `vectors` is a file from `export`, to use in place of a search.
    The source and the other keywords are as for `predict`.

    Example:
        >>> [path.name for path in bm.overlay("samples/sample.mp4", "arrows.gif", frames="0:3")]
        ['arrows.gif']
    """
    with Overlay(
        source, output, style=style, scale=scale, overwrite=overwrite, vectors=vectors, options=options
    ) as job:
        return job.write()
