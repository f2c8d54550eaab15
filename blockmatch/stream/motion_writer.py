"""Writing our `.npz` of motion fields, a frame at a time."""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from blockmatch.io.array_archive import ArchiveWriter
from blockmatch.io.write.output_sets import SegmentFiles, Target
from blockmatch.settings import Settings
from blockmatch.stream.motion_file import FORMAT_VERSION, NO_FRAME
from blockmatch.stream.references import ReferencePlan
from blockmatch.stream.step import Step


class MotionRow(NamedTuple):
    """One frame's share of the file."""

    settings: Settings
    frame_shape: tuple[int, int]
    bit_depth: int
    arrays: dict[str, np.ndarray]
    reading: dict[str, Any]


def motion_row(step: Step) -> MotionRow:
    field = step.field
    unused = ReferencePlan.of(field.settings).listed - len(step.reference_frames)
    arrays = {
        "frames": np.array(step.index, np.int64),
        "times": np.array(step.time, np.float64),
        "reference_frames": np.array([*step.reference_frames, *[NO_FRAME] * unused], np.int64),
        "vectors": field.known_vectors(),
        "costs": field.costs,
        "references": field.references.astype(np.int8),
        "confidence": field.confidence,
        "cuts": np.array(step.cut),
        "digests": np.array([*(frame.digest for frame in step.matched), *[0] * unused], np.uint32),
    }
    if field.outliers is not None:
        arrays["outliers"] = field.outliers
    if field.sizes is not None:
        arrays["sizes"] = field.sizes.astype(np.uint8)
    if mix := field.mix:
        arrays["mix_vectors"], arrays["mix_weights"] = mix.vectors, mix.weights
        arrays["mix_references"] = mix.references.astype(np.int8)
    return MotionRow(field.settings, field.frame_shape, field.bit_depth, arrays, step.matched[0].reading)


def write_motion(rows: Iterable[MotionRow], target: Target) -> list[Path]:
    """Write a file for each run of rows with one frame size and depth."""
    with SegmentFiles(target) as files:
        for (shape, depth), segment in itertools.groupby(rows, lambda row: (row.frame_shape, row.bit_depth)):
            with ArchiveWriter(files.add()) as archive:
                for row in segment:
                    archive.append(row.arrays)
                described = json.dumps(row.settings.as_dict() | {"threads": None})  # they change no result
                archive.finish(
                    {
                        "format_version": FORMAT_VERSION,
                        "settings": described,
                        "frame_shape": shape,
                        "bit_depth": depth,
                        **row.reading,
                    }
                )
    return files.paths
