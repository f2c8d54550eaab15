"""Checks of the values that users give. None stands for a default, and passes."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from blockmatch.errors import SettingsError


def is_whole(value: Any, lowest: int, highest: float = math.inf) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and lowest <= int(value) <= highest


def check_whole(name: str, value: object, lowest: int, highest: float = math.inf, also: str = "") -> None:
    if value is not None and not is_whole(value, lowest, highest):
        upper = f" to {highest:,}" if highest < math.inf else ""
        raise SettingsError(f"{name} must be a whole number from {lowest}{upper}{also}, not {value!r}")


def check_number(name: str, value: Any, lowest: float, highest: float) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if value is not None and not (is_number and lowest <= value <= highest):
        raise SettingsError(f"{name} must be a number from {lowest} to {highest}, not {value!r}")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Unlike the others, this refuses None."""
    if not isinstance(value, str | int) or value not in choices:
        raise SettingsError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")
