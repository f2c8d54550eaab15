"""The presets, and a search's settings in words."""

import dataclasses
import math
from typing import Any

from blockmatch.search.grid import Grid
from blockmatch.settings import PRESET_OPTIONS, Settings, resolve_settings

PRESETS = {name: resolve_settings(name) for name in PRESET_OPTIONS}

_PIXELS = {1: "whole pixels", 2: "half pixels", 4: "quarter pixels"}
_MENTIONED = (
    "min_block",
    "rate",
    "refs",
    "direction",
    "fixed_frame",
    "long_term",
    "smoothness",
    "skip_still",
    "mix",
    "shortlist",
    "passes",
    "seed",
    "any_exposure",
    "deform",
)


def preset_of(settings: Settings) -> str | None:
    """The preset that these settings are, in whatever window."""
    plain = dataclasses.replace(settings, radius="auto", threads=None, seed=0)
    return next((name for name, preset in PRESETS.items() if preset == plain), None)


def label(settings: Settings) -> str:
    """The method, and whatever sets its results apart from others of that name."""
    words, preset = [str(settings.method)], preset_of(settings)
    if preset:
        words.append("as published" if preset == "published" else f"(preset {preset})")
    elif settings.is_srs or not settings.is_assisted:
        words.append("assisted" if settings.is_assisted else "unassisted")
    finer = [_PIXELS[settings.subpel]] * (settings.subpel > 1) + [f"overlap {settings.overlap}"] * bool(
        settings.overlap
    )
    return ", ".join([" ".join(words), *finer])


def describe(settings: Settings, radii: tuple[int, int] | None = None) -> str:
    """The block, window, cost and whatever else is not the default. `radii` are the least and most used."""
    radius = f"radius {settings.radius}"
    if settings.radius == "auto" and settings.traits.auto == "unlimited":
        radius += " (no limit)"
    elif settings.radius == "auto" and radii:
        radius += f" ({' to '.join(map(str, sorted(set(radii))))} used)"
    words = [
        f"block {settings.block}",
        radius,
        f"overlap {settings.overlap}",
        _PIXELS[settings.subpel],
        settings.cost,
    ]
    for name in _MENTIONED:
        if (value := getattr(settings, name)) != getattr(Settings, name):
            words.append(name if value is True else f"{name} {value}")
    return ", ".join(words)


def srs_in_effect(settings: Settings, grid: Grid, radii: tuple[int, int]) -> dict[str, Any]:
    """What SRS works out where the settings leave it open. The budget is that of the narrowest window."""
    settings = settings.sized_for(*grid.frame_shape)
    plan, stride = settings.srs_plan(), settings.srs_stride
    candidates, most = (grid.candidates(radius, stride) for radius in radii)
    # In the windows between, a budget that is a share of the candidates is rounded up from that share.
    promised = min(
        plan.promised(candidates), plan.promised(most), plan.least_promised if most > candidates else math.inf
    )
    return {
        "c": plan.c,
        "c_prime": (plan.c_prime or plan.c) if settings.method == "srs12" else None,
        "dims": plan.dims,
        "threshold": plan.threshold if plan.stops_early else None,
        "stride": stride,
        "assist": settings.is_assisted,
        "candidates": candidates,
        "max_points": plan.points(candidates),
        "probability": promised,
        "early_miss": plan.early_miss,
    }
