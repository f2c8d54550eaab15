"""Captions and the colour legend, sized to suit their picture."""

import functools
import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from blockmatch.pictures.colour_wheel import motion_colours

_GROUND, _INK = (24, 24, 24), (255, 255, 255)


def _text_size(picture: np.ndarray) -> int:
    return max(10, round(math.sqrt(picture.shape[0] * picture.shape[1]) / 32))


@functools.lru_cache(maxsize=8)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _text_patch(text: str, size: int, least_width: int = 0) -> Image.Image:
    width = max(least_width, round(_font(size).getlength(text)) + size * 2 // 3)
    patch = Image.new("RGB", (width, size * 3 // 2), _GROUND)
    ImageDraw.Draw(patch).text((width // 2, patch.height // 2), text, _INK, _font(size), "mm")
    return patch


def _fitted(patch: Image.Image, picture: np.ndarray, share: float) -> np.ndarray:
    patch = patch.copy()
    patch.thumbnail((math.ceil(picture.shape[1] * share), math.ceil(picture.shape[0] * share)))
    return np.asarray(patch)


def add_caption(picture: np.ndarray, text: str) -> np.ndarray:
    """Write in the top left corner, in place."""
    patch = _fitted(_text_patch(text, _text_size(picture)), picture, 1)
    picture[: patch.shape[0], : patch.shape[1]] = patch
    return picture


def add_legend(picture: np.ndarray, scale: float, unit: str) -> np.ndarray:
    """Put the colour wheel, and the speed at its rim, in the bottom right corner, in place."""
    patch = _fitted(_legend(f"{scale:g} {unit}", _text_size(picture)), picture, 0.5)
    picture[-patch.shape[0] :, -patch.shape[1] :] = patch
    return picture


@functools.lru_cache(maxsize=4)
def _legend(text: str, size: int) -> Image.Image:
    radius, margin = 3 * size // 2, size // 3
    label = _text_patch(text, size, 2 * (radius + margin))
    y, x = np.indices((2 * radius + margin, label.width)) + 0.5
    offsets = np.stack([x - label.width / 2, y - radius - margin], axis=-1)
    distances = np.hypot(offsets[..., :1], offsets[..., 1:])
    wheel = motion_colours(offsets / np.maximum(distances, radius) * 0.999, 1)
    inside = (radius - distances).clip(0, 1)
    patch = np.rint(wheel * inside + np.array(_GROUND) * (1 - inside)).astype(np.uint8)
    return Image.fromarray(np.vstack([patch, np.asarray(label)]))
