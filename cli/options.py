"""The options that several commands share, each declared once."""

import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from blockmatch.costs import COSTS
from blockmatch.errors import MethodError
from blockmatch.methods import METHODS, OwnMethod
from blockmatch.settings import DIRECTIONS, PRESET_OPTIONS


class Shared(NamedTuple):
    kind: type
    panel: str
    help: str
    metavar: str | None = None


SEARCH = {
    "preset": Shared(str, "Search", f"{', '.join(PRESET_OPTIONS)}. Other options override it.", "NAME"),
    "method": Shared(str, "Search", f"{', '.join(METHODS)}, or module:function. Default: srs12.", "NAME"),
    "block": Shared(int, "Search", "Block size, 4 to 64. Default: 16."),
    "min_block": Shared(int, "Search", "Let each block split as a quadtree, down to this size."),
    "rate": Shared(float, "Search", "The cost that a bit of a vector or a split must save. Default: 0."),
    "overlap": Shared(int, "Search", "Pixels shared by neighbouring blocks, up to half a block."),
    "radius": Shared(
        str, "Search", "Largest offset in pixels. Default: auto, as the motion needs.", "N|auto|full"
    ),
    "cost": Shared(str, "Search", f"{', '.join(COSTS)}. Default: ssd.", "NAME"),
    "subpel": Shared(int, "Search", "Steps per pixel: 1, 2 or 4."),
    "smoothness": Shared(float, "Search", "Penalty on straying from the neighbours' vectors."),
    "any_exposure": Shared(bool, "Search", "Search by zncc wherever the exposure changes."),
    "deform": Shared(bool, "Search", "Deform blocks by the field, for continuous vectors."),
    "skip_still": Shared(bool, "Search", "Do not search blocks that only noise has changed."),
    "passes": Shared(int, "Search", "Of the predictive method. 1 is quickest, for slow motion. Default: 2."),
    "mix": Shared(int, "Search", "Predict each block as a sparse mix of up to this many matches."),
    "seed": Shared(int, "Search", "Seed of every random choice. Default: 0."),
    "threads": Shared(int, "Search", "Default: all usable cores."),
    "refs": Shared(int, "References", "Reference frames, 1 to 16."),
    "direction": Shared(str, "References", f"{', '.join(DIRECTIONS)}. Default: previous.", "NAME"),
    "fixed_frame": Shared(int, "References", "Match every frame against this one."),
    "long_term": Shared(bool, "References", "Add the most similar earlier frame to the references."),
    "forecast": Shared(bool, "References", "Carry past motion on, without seeing the real frame."),
    "c": Shared(float, "SRS and indexes", "Promised ratio to the nearest distance."),
    "c_prime": Shared(float, "SRS and indexes", "Tighter ratio for the early stop (SRS-12+)."),
    "budget": Shared(float, "SRS and indexes", "Share of the candidates that may be verified (T/n)."),
    "probability": Shared(float, "SRS and indexes", "Promised chance of success."),
    "dims": Shared(int, "SRS and indexes", "Projected dimensions (m)."),
    "max_points": Shared(int, "SRS and indexes", "Candidates verified per block and reference (T')."),
    "stride": Shared(int, "SRS and indexes", "Spacing of the positions that SRS indexes. Default: 4."),
    "shortlist": Shared(int, "SRS and indexes", "Candidates that other indexes re-rank per block."),
    "assist": Shared(bool, "SRS and indexes", "Start from a predicted vector and polish. Default: on."),
}

READING = {
    "frames": Shared(str, "Input", "Read frames A to B-1, counted from 0, or a list such as 3,8.", "A:B"),
    "stream": Shared(int, "Input", "Video stream, counted from 0. Default: FFmpeg's best."),
    "size": Shared(str, "Input", "Frame size of raw video.", "WxH"),
    "pixel_format": Shared(str, "Input", "FFmpeg's name for the layout of raw video.", "NAME"),
    "bit_depth": Shared(int, "Input", "Bits in use in 16-bit samples."),
    "channel": Shared(int, "Input", "Channel of a stack or of RGB, counted from 0."),
    "series": Shared(str, "Input", "Series or stage position of a stack, or 'all' to join them.", "N|all"),
    "plane": Shared(int, "Input", "Z plane of a stack, counted from 0."),
    "crop": Shared(str, "Input", "Keep this rectangle of the upright frame.", "X,Y,W,H"),
    "resize": Shared(int, "Input", "Shrink the longer side to this many pixels, after cropping."),
    "every": Shared(int, "Input", "Read every Nth frame, keeping its number and time.", "N"),
    "mask": Shared(str, "Input", "An image of the frame's size. Its black pixels do not count.", "IMAGE"),
}

Input = Annotated[
    list[str],
    typer.Argument(
        metavar="INPUT", help="A video, an image stack, folder or glob, two images, or - for Y4M on stdin."
    ),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace existing outputs, and remove a different run's.")
]


def with_options(**groups: Mapping[str, Shared]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command groups of shared options.

    Each group arrives as one dict of the options that were given.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def collect(**given: Any) -> None:
            collected = {
                group: {name: value for name in options if (value := given.pop(name)) is not None}
                for group, options in groups.items()
            }
            command(**given, **collected)

        own = [each for each in inspect.signature(command).parameters.values() if each.name not in groups]
        shared = [_parameter(name, option) for options in groups.values() for name, option in options.items()]
        collect.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        collect.__annotations__ = {each.name: each.annotation for each in (*own, *shared)}
        return collect

    return decorate


def _parameter(name: str, option: Shared) -> inspect.Parameter:
    flag = "--" + name.replace("_", "-")
    if name in ("assist", "any_exposure", "deform") and option.kind is bool:
        flag += f"/--no-{flag[2:]}"
    declared = typer.Option(
        flag, help=option.help, metavar=option.metavar, rich_help_panel=option.panel, show_default=False
    )
    annotation: Any = Annotated[option.kind | None, declared]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def search_from(search: Mapping[str, Any]) -> dict[str, Any]:
    """The search options as the library takes them."""
    given = dict(search)
    if given.get("radius", "").removeprefix("-").isdecimal():
        given["radius"] = int(given["radius"])
    if "method" in given:
        given["method"] = method_from(given["method"])
    return given


def method_from(name: str) -> str:
    """A method's name, or the function that `module:function` names. Only the command line imports one."""
    if ":" not in name:
        return name
    module, _, attribute = name.rpartition(":")
    sys.path.append(str(Path.cwd()))
    try:
        function = pkgutil.resolve_name(f"{module.removesuffix('.py')}:{attribute}")
    except Exception as error:  # importing runs the user's code
        cause = " ".join(str(error).split())
        raise MethodError(f"{name} cannot be imported ({type(error).__name__}: {cause})") from error
    if not callable(function):
        raise MethodError(f"{name} is not a function")
    return OwnMethod.of(function, name)


def source_from(inputs: list[str]) -> str | list[str]:
    return inputs[0] if len(inputs) == 1 else inputs
