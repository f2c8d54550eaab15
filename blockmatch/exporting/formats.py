"""The table of export formats: what a worker makes of a step, and how the caller writes those records."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from blockmatch.exporting import layouts as vector_formats
from blockmatch.io.write.csv_file import CsvFile
from blockmatch.io.write.output_sets import FrameFiles, Target
from blockmatch.motion.camera import CAMERA_COLUMNS
from blockmatch.motion.dense_flow import FLOW_SEARCH
from blockmatch.motion.flow import flow_from_field
from blockmatch.settings import Settings
from blockmatch.stream.motion_writer import motion_row, write_motion
from blockmatch.stream.step import Step
from blockmatch.util.masks import both

# A frame's number, and its record. A frame with no vectors has None.
Records = Iterable[tuple[int, Any]]


class Format(NamedTuple):
    suffix: str
    record: Callable[[Step], Any]  # runs on the workers, so it and its result must pickle
    write: Callable[[Records, Target, "Format"], list[Path]]
    preset: str | Settings | None = None
    is_flow: bool = False
    absent: bytes | None = None  # the file for a frame with no vectors
    is_unknown: Callable[[Any], bool] = lambda _: (
        False
    )  # whether a record says that nothing could be measured

    @property
    def has_file_per_frame(self) -> bool:
        return self.write is _write_frame_files


def _table(step: Step) -> np.ndarray:
    return vector_formats.vector_table(step.field, [index - step.index for index in step.reference_frames])


def _ffmpeg_lines(step: Step) -> bytes:
    return vector_formats.ffmpeg_lines(_table(step), step.index)


def _plain_lines(step: Step) -> bytes:
    return vector_formats.plain_lines(step.field, step.index, step.reference_frames)


def _mv_extractor_file(step: Step) -> bytes:
    return vector_formats.npy_bytes(_table(step))


def _flow_file(encode: Callable[[np.ndarray], bytes], step: Step) -> bytes | None:
    """There is no flow into a next frame that was lost, nor under a mask."""
    if step.spans_loss:
        return None
    flow = flow_from_field(step.field, *step.lumas)
    if (mask := both(*(frame.mask for frame in step.matched))) is not None:
        flow[~mask] = np.nan
    return encode(flow)


def _kitti_bytes(flow: np.ndarray) -> bytes:
    from blockmatch.pictures.stills import png_bytes

    return png_bytes(vector_formats.kitti_samples(flow))


def _camera_row(step: Step) -> dict[str, Any]:
    camera = step.camera.as_dict() if step.camera else {}
    row = {"frame": step.index, "time": round(step.time, 6), "reference": step.reference_frames[0]}
    return row | {"cut": int(step.cut)} | {name: camera.get(name) for name in CAMERA_COLUMNS}


def _lacks_camera(row: dict[str, Any]) -> bool:
    return row["dx"] is None and not row["cut"]


def _present(records: Records) -> Iterable[Any]:
    return (record for _, record in records if record is not None)


def _write_npz(records: Records, target: Target, _: Format) -> list[Path]:
    return write_motion(_present(records), target)


def _write_lines(header: bytes, records: Records, target: Target, _: Format) -> list[Path]:
    with target.file() as output, output.path.open("wb") as file:
        file.write(header)
        file.writelines(_present(records))
    return [target.path]


def _write_camera_csv(records: Records, target: Target, _: Format) -> list[Path]:
    with target.file() as output, CsvFile(output.path) as file:
        for row in _present(records):
            file.write(row)
    return [target.path]


def _write_frame_files(records: Records, target: Target, kind: Format) -> list[Path]:
    with FrameFiles(target, kind.suffix) as files:
        for index, record in records:
            if data := record or kind.absent:
                files.write(index, data)
    return files.paths


# Where two formats share an extension, the first is the one that the extension picks.
FORMATS = {
    "npz": Format(".npz", motion_row, _write_npz),
    "ffmpeg-csv": Format(".csv", _ffmpeg_lines, partial(_write_lines, vector_formats.FFMPEG_HEADER)),
    "csv": Format(".csv", _plain_lines, partial(_write_lines, vector_formats.PLAIN_HEADER), "measure"),
    "mv-extractor": Format(
        ".npy",
        _mv_extractor_file,
        _write_frame_files,
        absent=vector_formats.npy_bytes(vector_formats.NO_VECTORS),
    ),
    "flo": Format(
        ".flo", partial(_flow_file, vector_formats.flo_bytes), _write_frame_files, FLOW_SEARCH, is_flow=True
    ),
    "kitti": Format(".png", partial(_flow_file, _kitti_bytes), _write_frame_files, FLOW_SEARCH, is_flow=True),
    "camera": Format(".csv", _camera_row, _write_camera_csv, "motion", is_unknown=_lacks_camera),
}
