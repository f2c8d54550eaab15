"""The real, predicted and error pictures of a report, as data URLs."""

import base64
import dataclasses
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from blockmatch.drawing.contrast import Contrast
from blockmatch.errors import InputError
from blockmatch.io.clip import parse_frames
from blockmatch.settings import Settings
from blockmatch.stream.matching import Search
from blockmatch.stream.ranges import Part
from blockmatch.stream.reading import Origin
from blockmatch.stream.references import ReferencePlan
from blockmatch.stream.step import Step

_ERROR_GAINS = (1, 2, 4, 8, 16, 32, 64)
_WHITE_ERROR = 5  # times the best imperfect prediction's root mean square error
_LONGEST_SIDE = 960


def take_pictures(labels: Mapping[Settings, str], index: int, source: Part | Origin) -> dict[str, Any] | None:
    """Search one frame again with each of the labelled settings. A decoded part saves reading it again."""
    search = Search(*(dataclasses.replace(settings, threads=1) for settings in labels))
    try:
        if isinstance(source, Origin):
            start = parse_frames(source.reading.get("frames"))[0] if search.compared[0].long_term else index
            with source.open_at(start, ReferencePlan.of(*labels).before) as (_, frames):
                return take_pictures(labels, index, Part(source, range(start, index + 1), frames))
        _, steps = next(source._replace(owned=range(index, index + 1)).match(search, tuple), (None, None))
    except InputError:  # the clip has gone since, but its results stand
        return None
    return picture_set(steps, list(labels.values())) if steps else None


def picture_set(steps: Sequence[Step], labels: Sequence[str]) -> dict[str, Any]:
    """One frame, and each step's prediction of it."""
    real, frame, contrast = steps[0].frame, steps[0].matched[0], Contrast.fitting(steps[0].matched[:2])
    levels = np.arange(1 << frame.bit_depth, dtype=real.dtype)
    greys = contrast.rgb(frame, [levels.reshape(-1, 256)])[..., 1].ravel()
    white = _WHITE_ERROR * math.sqrt(min((step.mse for step in steps if step.mse), default=math.inf))
    gain = max((each for each in _ERROR_GAINS if each * white * contrast.gain(frame) <= 255), default=1)
    errors = np.rint(levels * (gain * contrast.gain(frame))).clip(0, 255).astype(np.uint8)
    return {
        "frame": steps[0].index,
        "gain": gain,
        "real": _data_url(real, greys),
        "predictions": [
            {
                "label": label,
                "psnr": step.psnr if math.isfinite(step.psnr) else None,
                "predicted": _data_url(step.predicted, greys),
                "error": _data_url(
                    np.maximum(real, step.predicted) - np.minimum(real, step.predicted), errors
                ),
            }
            for step, label in zip(steps, labels, strict=True)
        ],
    }


def _data_url(plane: np.ndarray, greys: np.ndarray) -> str:
    """`greys` has the byte to show for each level."""
    from PIL import Image

    if plane.dtype == np.uint8:
        picture = Image.fromarray(plane).point(greys.tolist())
    else:  # in strips, since `take` first widens every sample to 64 bits
        picture = Image.fromarray(np.vstack([greys.take(strip) for strip in np.array_split(plane, 64)]))
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE), Image.Resampling.BOX, reducing_gap=1)
    picture.save(buffer := io.BytesIO(), "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
