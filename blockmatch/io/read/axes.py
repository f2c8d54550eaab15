"""Which axis of a stack is time, and which place on each other axis to read.

Axes have tifffile's letters: T time, Z plane, C channel, R stage position, Y and X, S the samples of a
colour pixel, and Q or I for an axis that the file does not name.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from blockmatch.errors import InputError, SettingsError

ALL_SERIES = "all"

_UNNAMED = "QI"
_OPTION_OF_AXIS = {"C": "channel", "E": "channel", "Z": "plane", "R": "series", "M": "series"}
_NOUNS = {"channel": "channels", "plane": "z planes", "series": "series"}


class ChoiceError(InputError):
    """The input is sound, but does not say which of its pictures make the clip."""

    def __init__(self, message: str, has_time: bool = True) -> None:
        super().__init__(message)
        self.has_time = has_time


class Selection(NamedTuple):
    channel: int | None = None
    series: int | str | None = None
    plane: int | None = None
    keeps_all: bool = False  # whether the channels that are not chosen come too

    def check(self, option: str, count: int) -> None:
        """Refuse a choice that is not among the `count` there are."""
        chosen = getattr(self, option)
        if isinstance(chosen, int) and chosen >= count:
            raise SettingsError(f"there is no {option} {chosen}; it has {count}, counted from 0")


def guess_axes(shape: tuple[int, ...]) -> str:
    """Name the axes of a bare array. A short last axis is colour or channels."""
    last = {1: "S", 2: "C", 3: "S", 4: "S"}.get(shape[-1], "") if len(shape) > 3 else ""
    return ("YX" + last).rjust(len(shape), "Q")


@dataclass(frozen=True)
class Layout:
    """A stack's axes, and the cut through them that makes a clip."""

    axes: str
    shape: tuple[int, ...]
    time_axis: int | None  # None for a single picture
    chosen: tuple[int | None, ...]  # the place on each axis; None for time and for the picture's own
    channel_axis: int | None = None
    extras: tuple[int, ...] = ()  # the other channels to read

    @classmethod
    def choose(cls, axes: str, shape: tuple[int, ...], selection: Selection) -> "Layout":
        """Apply a selection, or say what is left to choose."""
        chosen: list[int | None] = [
            0 if size == 1 and axis not in "YX" else None for axis, size in zip(axes, shape, strict=True)
        ]
        free = [at for at, axis in enumerate(axes) if chosen[at] is None and axis not in "YXS"]
        timelike = ("T", _UNNAMED, "Z" if selection.plane is None else "")
        time_axis = next((at for letters in timelike for at in free if axes[at] in letters), None)
        options = _options_by_axis(axes, [at for at in free if at != time_axis], selection)
        if selection.channel is not None and "channel" not in options.values() and "S" in axes:
            options[axes.index("S")] = "channel"
        for option in set(_NOUNS) - set(options.values()):
            selection.check(option, 1)
        for at, option in options.items():
            selection.check(option, shape[at])
            place = getattr(selection, option)
            chosen[at] = place if isinstance(place, int) else None
        if unchosen := {at: option for at, option in options.items() if chosen[at] is None}:
            raise ChoiceError(_what_to_choose(axes, shape, time_axis, unchosen), time_axis is not None)
        channel_axis = next((at for at, option in options.items() if option == "channel"), None)
        count = shape[channel_axis] if channel_axis is not None and selection.keeps_all else 0
        extras = tuple(each for each in range(count) if each != selection.channel)
        return cls(axes, shape, time_axis, tuple(chosen), channel_axis, extras)

    def on_channel(self, channel: int | None) -> "Layout":
        """The same cut through another channel. None stands for the chosen one."""
        if channel is None:
            return self
        chosen = (channel if at == self.channel_axis else place for at, place in enumerate(self.chosen))
        return replace(self, chosen=tuple(chosen))

    @cached_property
    def frame_axes(self) -> str:
        """What is left of the axes in one frame with all of its channels, as `Form` names them."""
        return "".join(
            axis if axis in "YX" else "1" if size == 1 else "S" if axis == "S" else "C"
            for at, (axis, size) in enumerate(zip(self.axes, self.shape, strict=True))
            if at != self.time_axis and (size == 1 or axis in "YXS" or at == self.channel_axis)
        )

    @property
    def frame_count(self) -> int:
        return 1 if self.time_axis is None else self.shape[self.time_axis]

    @property
    def runs_through_depth(self) -> bool:
        return self.time_axis is not None and self.axes[self.time_axis] == "Z"

    def place_on(self, axis: str) -> int:
        """The chosen place on an axis; 0 if there is no such axis."""
        return (self.chosen[self.axes.index(axis)] or 0) if axis in self.axes else 0

    def key(self, index: int) -> tuple[int | slice, ...]:
        """What to index the stack with to get one frame."""
        return tuple(
            index if at == self.time_axis else slice(None) if place is None else place
            for at, place in enumerate(self.chosen)
        )

    @property
    def picture_order(self) -> list[int]:
        """The transposition that turns what `key` selects into (H, W) or (H, W, S)."""
        kept = [axis for axis, part in zip(self.axes, self.key(0), strict=True) if isinstance(part, slice)]
        return [kept.index(axis) for axis in "YXS" if axis in kept]


def _options_by_axis(axes: str, free: list[int], selection: Selection) -> dict[int, str]:
    """A named axis takes its own option. Others take spare ones, in ImageJ's order: z, then channel."""
    options: dict[int, str] = {}
    for at in free:
        if (option := _OPTION_OF_AXIS.get(axes[at])) and option not in options.values():
            options[at] = option
    others = [at for at in free if at not in options]
    spare = [option for option in ("series", "plane", "channel") if option not in options.values()]
    if len(others) > len(spare):
        raise ChoiceError(f"has the axes {axes}, which are more than can be chosen from")
    likeliest = sorted(spare, key=lambda option: getattr(selection, option) is not None)[::-1][: len(others)]
    return options | dict(zip(others, [option for option in spare if option in likeliest], strict=True))


def _what_to_choose(
    axes: str, shape: tuple[int, ...], time_axis: int | None, unchosen: dict[int, str]
) -> str:
    holds = [
        f"{shape[at]} {_NOUNS[option]}" if axes[at] in _OPTION_OF_AXIS else f"a further axis of {shape[at]}"
        for at, option in unchosen.items()
    ]
    flags = " and ".join(f"--{option} (0 to {shape[at] - 1})" for at, option in unchosen.items())
    if time_axis is None:
        return f"has {' and '.join(holds)} and no time axis; in a folder of such files, choose with {flags}"
    steps = f"{shape[time_axis]} {'z planes' if axes[time_axis] == 'Z' else 'frames'}"
    return f"has {steps} with {' and '.join(holds)}; choose with {flags}"
