"""Searching clips and saving their motion."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from blockmatch.checks import check_choice
from blockmatch.errors import SettingsError
from blockmatch.exporting.formats import FORMATS
from blockmatch.io.clip import Source
from blockmatch.io.write.output_sets import Target, make_folder, target_for
from blockmatch.io.write.run_record import RunIdentity
from blockmatch.io.write.safe_write import PathLike
from blockmatch.motion.camera import unknown_note
from blockmatch.motion.flow import FLOW_BYTES_PER_PIXEL
from blockmatch.settings import Settings, resolve_settings
from blockmatch.stream.matching import Search
from blockmatch.stream.reading import Options, split_options
from blockmatch.stream.run import Run
from blockmatch.stream.step import Step
from blockmatch.util.signatures import spelled_out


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
    check_choice("format", name, FORMATS)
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
        search = Search(settings, scratch_per_pixel=FLOW_BYTES_PER_PIXEL * self._kind.is_flow)
        self.run, self._client = self.enter_context(Run(source, search, reading)), client
        self._steps = self._unknown = 0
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

    @property
    def notes(self) -> list[str]:
        """What the files written could not say."""
        return [unknown_note(self._unknown, self._steps)] if self._unknown else []

    def _records(self, advance: Callable[[], None]) -> Iterator[tuple[int, Any]]:
        for index, result in self.run.results(functools.partial(_finish, self._kind.record), self._client):
            yield index, result and result[0]
            if result:
                self._steps += 1
                self._unknown += self._kind.is_unknown(result[0])
                advance()


def _finish(record: Callable[[Step], Any], steps: tuple[Step, ...]) -> tuple[Any]:
    return (record(steps[0]),)  # even a step with no record counts as predicted


def outputs_in(folder: Path, inputs: Sequence[str], name: str) -> list[str]:
    """An output named after each clip. If names clash, all take in their folders and extensions too."""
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


@spelled_out
def export(
    source: Source, output: PathLike, *, format: str | None = None, overwrite: bool = False,
    client: Any = None, **options: Unpack[Options],
) -> list[Path]:  # fmt: skip
    """Search a clip, save its motion, and return the files written.

    `format` is npz, csv, ffmpeg-csv, mv-extractor, flo, kitti or camera; by default the extension decides.
    `client` is a dask.distributed client to share the work among. The rest is as for `predict`.

    Example:
        >>> [path.name for path in bm.export("samples/sample.mp4", "flow.flo", frames="0:3")]
        ['flow_000000.flo', 'flow_000001.flo']
    """
    name, (reading, search) = choose_format(target_for(output, overwrite, ()), format), split_options(options)
    settings = export_settings(name, search)
    with Export(source, output, name, settings, overwrite=overwrite, client=client, reading=reading) as job:
        return job.write()
