"""Searching clips and saving their motion."""

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from blockmatch.errors import DamageWarning, InputError, SettingsError
from blockmatch.exporting.formats import FORMATS
from blockmatch.io.clip import open_clip, reading_options
from blockmatch.io.read.files import IMAGE_SUFFIXES
from blockmatch.io.write.output_sets import Target, make_folder, target_for
from blockmatch.io.write.run_record import RunIdentity
from blockmatch.io.write.safe_write import PathLike
from blockmatch.settings import Settings, resolve_settings
from blockmatch.stream.cluster import open_run
from blockmatch.stream.step import Step


def choose_format(target: Target, name: str | None) -> str:
    """The named format, or else the one that the target's extension implies; npz for a folder."""
    suffix = "" if target.is_folder else target.path.suffix.lower()
    fitting = [each for each, kind in FORMATS.items() if kind.suffix == suffix]
    if name is None:
        if not (fitting or target.is_folder):
            raise SettingsError(
                f"{target.path} does not imply a format; choose one of {', '.join(FORMATS)} with --format"
            )
        return fitting[0] if fitting else "npz"
    if not isinstance(name, str) or name not in FORMATS:
        raise SettingsError(f"format must be one of {', '.join(FORMATS)}, not {name!r}")
    if fitting and name not in fitting:
        raise SettingsError(f"{name} files end in {FORMATS[name].suffix}, not {suffix}")
    return name


def export_settings(name: str, search: Mapping[str, Any]) -> Settings:
    """The format's own defaults, under the preset and settings in `search`."""
    kind, explicit = FORMATS[name], dict(search)
    preset = explicit.pop("preset", None) or kind.preset
    settings = resolve_settings(preset, **explicit)
    if not kind.is_flow:
        return settings
    asked = {"direction": explicit.get("direction") or "next"}
    needed = {
        "direction": "next",
        "refs": 1,
        "mix": 1,
        "fixed_frame": None,
        "long_term": False,
        "forecast": False,
    }
    for setting, value in needed.items():
        if (found := asked.get(setting, getattr(settings, setting))) != value:
            raise SettingsError(
                f"{name} files hold the flow into the next frame, so {setting} cannot be {found}"
            )
    return resolve_settings(settings, direction="next")


class Export(contextlib.ExitStack):
    """One clip on its way to one output. Construction opens the clip, and `write` does the rest."""

    def __init__(
        self, source: Any, output: PathLike, name: str, settings: Settings, *, overwrite: bool, client: Any,
        reading: Mapping[str, Any],
    ) -> None:  # fmt: skip
        super().__init__()
        self._kind, target = FORMATS[name], target_for(output, overwrite, ())
        self.run = self.enter_context(open_run(source, [settings], client, **reading))
        identity = RunIdentity(source, reading, [settings], name)
        self._target = target._replace(inputs=self.run.clip.paths, run=identity)

    def write(self, advance: Callable[[], None] = lambda: None) -> list[Path]:
        """Return the files written. `advance` is called for each predicted frame."""
        target, kind = self._target, self._kind
        if target.is_folder and not kind.has_file_per_frame:
            make_folder(target.path)
            path = target.path / (_stem(self.run.clip.name) + kind.suffix)
            target = target_for(path, target.overwrite, target.inputs)
        return kind.write(self._records(advance), target, kind)

    def _records(self, advance: Callable[[], None]) -> Iterator[tuple[int, Any]]:
        following = None
        for index, record in self.run.map(functools.partial(_finish, self._kind.record)):
            first = self.run.segments[0].first_frame
            yield from ((skipped, None) for skipped in range(following or first, index))
            yield index, record
            following = index + 1
            advance()
        yield from ((skipped, None) for skipped in range(index + 1, first + self.run.frames_read))


def _finish(record: Callable[[Step], Any], steps: tuple[Step, ...]) -> tuple[int, Any]:
    return steps[0].index, record(steps[0])


def is_one_clip(inputs: Sequence[str]) -> bool:
    """Whether the paths are one input, or still images that make one clip together."""
    if len(inputs) == 1:
        return True
    if not all(Path(each).suffix.lower() in IMAGE_SUFFIXES for each in inputs):
        return False
    with contextlib.suppress(InputError), open_clip(inputs[0], frames=(0, 2)) as clip:
        return len(list(clip)) == 1  # a GIF or a TIFF may be a clip by itself
    return True  # reading it again reports the fault


def outputs_in(folder: Path, inputs: Sequence[str], name: str) -> list[str]:
    """An output for each clip, named after it. If names clash, all take in their folders and extensions too."""
    stems = [_stem(each) for each in inputs]
    if len({stem.casefold() for stem in stems}) < len(stems):
        paths = [Path(os.path.abspath(each)) for each in inputs]  # noqa: PTH100 (links keep their names)
        root = os.path.commonpath([path.parent for path in paths])
        stems = ["_".join(path.relative_to(root).parts) for path in paths]
    taken: dict[str, str] = {}
    for source, stem in zip(inputs, stems, strict=True):
        if stem.casefold() in taken:
            raise SettingsError(f"{taken[stem.casefold()]} and {source} would be saved under the same name")
        taken[stem.casefold()] = source
    extension = os.sep if FORMATS[name].has_file_per_frame else FORMATS[name].suffix
    return [f"{folder / stem}{extension}" for stem in stems]


def _stem(source: str) -> str:
    path = Path(os.path.abspath(source))  # noqa: PTH100
    if not path.exists() and any(character in path.name for character in "*?["):
        path = path.parent
    return path.name if path.is_dir() else path.stem


def export(
    source: Any, output: PathLike, *, format: str | None = None, overwrite: bool = False, client: Any = None,
    frames: Any = None, stream: int | None = None, size: tuple[int, int] | str | None = None,
    pixel_format: str | None = None, bit_depth: int | None = None, **settings: Any,
) -> list[Path]:  # fmt: skip
    """Search a clip, save its motion, and return the files written.

    `format` is npz, ffmpeg-csv, mv-extractor, flo, kitti or camera; by default the output's extension decides.
    `client` is a dask.distributed client to share the work among. Other keywords are as for `predict`.
    """
    name = choose_format(target_for(output, overwrite, ()), format)
    reading = reading_options(frames, stream, size, pixel_format, bit_depth)
    with Export(
        source, output, name, export_settings(name, settings), overwrite=overwrite, client=client,
        reading=reading,
    ) as job:  # fmt: skip
        paths = job.write()
    for problem in job.run.clip.problems:
        warnings.warn(problem, DamageWarning, stacklevel=2)
    return paths
