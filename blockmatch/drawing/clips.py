"""Drawing a whole clip's motion to a video, a GIF or PNG files."""

import contextlib
import functools
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from blockmatch.drawing.styles import check_style, colour_picture, draw, motion_on_screen, without_prediction
from blockmatch.errors import DamageWarning, SettingsError
from blockmatch.io.clip import reading_options
from blockmatch.io.frame import Colour
from blockmatch.io.write.encoder import Stamp
from blockmatch.io.write.output_sets import target_for
from blockmatch.io.write.picture_writers import PictureWriter
from blockmatch.io.write.run_record import RunIdentity
from blockmatch.io.write.safe_write import PathLike
from blockmatch.pictures.screen_motion import fitted_scale
from blockmatch.settings import Settings, resolve_settings
from blockmatch.stream.motion_file import SavedMotion, load
from blockmatch.stream.replay import Replay
from blockmatch.stream.step import Step
from blockmatch.stream.whole_run import WholeRun

_FRAMES_FOR_SCALE = 100  # their fields wait in memory until the colour scale is known


class Overlay(contextlib.ExitStack):
    """One clip on its way to one output. Construction checks everything; `write` does the work."""

    def __init__(
        self, source: Any, output: PathLike, *, style: str, scale: float | None, overwrite: bool,
        vectors: PathLike | SavedMotion | None, search: Mapping[str, Any], reading: Mapping[str, Any],
    ) -> None:  # fmt: skip
        super().__init__()
        check_style(style, scale)
        self._style, self._scale = style, scale
        with contextlib.ExitStack() as opened:
            self.run: WholeRun | Replay
            if vectors is None:
                self.run, also_read = WholeRun(source, _compared(style, search), **reading), []
            else:
                _refuse_search(search)
                saved = vectors if isinstance(vectors, SavedMotion) else load(vectors)
                self.run, also_read = Replay(saved, source, **reading), [saved.path]
            opened.enter_context(self.run)
            clip = self.run.clip
            target = target_for(output, overwrite, [*clip.paths, *also_read])
            searched = self.run.compared if isinstance(self.run, WholeRun) else []
            identity = RunIdentity(source, reading, searched, (style, scale and float(scale)))
            self._writer = PictureWriter(target._replace(run=identity), clip.rate)
            self.enter_context(opened.pop_all())

    def write(self, advance: Callable[[], None] = lambda: None) -> list[Path]:
        """Return the files written. `advance` is called for each predicted frame."""
        with self._writer as writer:
            for stamp, picture, is_predicted in (
                self._colours() if self._style == "color" else self._pictures()
            ):
                if self._style in (
                    "color",
                    "residual",
                ):  # these are not in the clip's colours, which may be HDR
                    stamp = stamp._replace(colour=Colour())
                if is_predicted or writer.is_video:
                    writer.write(picture, stamp)
                if is_predicted:
                    advance()
        return writer.paths

    def _pictures(self) -> Iterator[tuple[Stamp, np.ndarray, bool]]:
        for frame, drawn in self.run.every_frame(functools.partial(_drawn, self._style, self._scale)):
            picture = without_prediction(self._style, frame.rgb()) if drawn is None else drawn
            yield Stamp.of(frame), picture, drawn is not None

    def _colours(self) -> Iterator[tuple[Stamp, np.ndarray, bool]]:
        frames = self.run.every_frame(lambda steps: motion_on_screen(steps[0]))
        motions = ((Stamp.of(frame), frame.luma.shape, moving) for frame, moving in frames)
        opening = [] if self._scale else list(itertools.islice(motions, _FRAMES_FOR_SCALE))
        scale = self._scale or fitted_scale(moving for _, _, moving in opening if moving)
        for stamp, shape, moving in itertools.chain(opening, motions):
            if moving:
                yield stamp, colour_picture(moving, scale), True
            else:
                yield stamp, without_prediction("color", np.zeros((*shape, 3), np.uint8)), False


def _drawn(style: str, scale: float | None, steps: tuple[Step, ...]) -> np.ndarray:
    return draw(steps[0], style=style, scale=scale, baseline=steps[1] if len(steps) > 1 else None)


def _compared(style: str, search: Mapping[str, Any]) -> list[Settings]:
    """`compare` judges a search as `predict` does. The other styles want true motion."""
    explicit = dict(search)
    settings = resolve_settings(
        explicit.pop("preset", None) or (None if style == "compare" else "motion"), **explicit
    )
    return [settings, settings.baseline()] if style == "compare" else [settings]


def _refuse_search(search: Mapping[str, Any]) -> None:
    for name, value in search.items():
        if value is not None and name != "threads":
            raise SettingsError(f"{name} does not apply to saved vectors, since nothing is searched")


def overlay(
    source: Any, output: PathLike, *, style: str = "arrows", scale: float | None = None,
    vectors: PathLike | SavedMotion | None = None, overwrite: bool = False, frames: Any = None,
    stream: int | None = None, size: tuple[int, int] | str | None = None, pixel_format: str | None = None,
    bit_depth: int | None = None, **settings: Any,
) -> list[Path]:  # fmt: skip
    """Draw a clip's motion to .mp4, .mov, .mkv, .gif, .png or a folder, and return the files written.

    `style` and `scale` are as for `draw`. `vectors` is a file from `export`, to use in place of a search.
    Other keywords are as for `predict`.
    """
    reading = reading_options(frames, stream, size, pixel_format, bit_depth)
    with Overlay(
        source, output, style=style, scale=scale, overwrite=overwrite, vectors=vectors,
        search=settings, reading=reading,
    ) as job:  # fmt: skip
        paths = job.write()
    for problem in job.run.clip.problems:
        warnings.warn(problem, DamageWarning, stacklevel=2)
    return paths
