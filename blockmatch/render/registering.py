"""Aligning every frame of a stack to one frame, or to the mean of many."""

import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np

from blockmatch.checks import check_choice, check_whole
from blockmatch.io.clip import Reading, Source
from blockmatch.io.frame import Frame
from blockmatch.motion.aligning.alignment import Move
from blockmatch.motion.aligning.bending import local_flow
from blockmatch.motion.camera import Camera, camera_fit, unknown_note
from blockmatch.render.moving import moved_frame
from blockmatch.render.stage import Job, Stage
from blockmatch.render.templates import Template, mean_template
from blockmatch.render.video import Video
from blockmatch.util.signatures import spelled_out

Model = Literal["shift", "rigid", "similarity", "local"]

_STAY = np.eye(2, 3)
_UNSEEN = 0.005  # pixels


class Drift(NamedTuple):
    """How far a frame had moved from the fixed one."""

    frame: int
    time: float
    dx: float  # these are as a `Camera` has them, and NaN if unknown
    dy: float
    rotation: float
    zoom: float
    support: float

    @classmethod
    def of(cls, frame: Frame, camera: Camera) -> "Drift":
        return cls(frame.index, round(frame.time, 6), *(getattr(camera, name) for name in cls._fields[2:]))


class _Measured(NamedTuple):
    frame: Frame
    drift: Drift
    motion: np.ndarray | None  # as for `warp_plane`


def _measured(frame: Frame, template: Template, model: str) -> _Measured:
    own, detail = template.details(frame)
    height, width = frame.luma.shape
    if (fit := camera_fit(own, detail, is_drift=True)) is None:
        return _Measured(frame, Drift.of(frame, Camera.unknown((height, width))), None)
    shift, turn = fit.move
    turn = {"shift": 0j, "rigid": (1 + turn) / abs(1 + turn) - 1}.get(model, turn)
    camera = Camera.of(Move(shift, turn), math.nan, fit.support, (height, width))
    motion = local_flow(own, detail, fit.move) if model == "local" else camera.matrix
    return _Measured(frame, Drift.of(frame, camera), motion)


class Register(Stage):
    def __init__(self, fixed_frame: int | None, model: str, template: str) -> None:
        check_whole("fixed_frame", fixed_frame, 0)
        check_choice("model", model, ("shift", "rigid", "similarity", "local"))
        check_choice("template", template, ("frame", "mean"))
        self._fixed_frame, self._model, self._template = fixed_frame, model, template
        self.bytes_per_pixel = 100 if model == "local" or template == "mean" else 40
        self.drift: list[Drift] = []

    def run(self, frames: Iterator[Frame], job: Job) -> Iterator[Frame]:
        fixed = job.opening(1)[0] if self._fixed_frame is None else job.frame_at(self._fixed_frame)
        still = Camera.of(Move(), 0, 1, fixed.luma.shape)
        template = mean_template(job, fixed) if self._template == "mean" else Template([(fixed, Move())])

        def measure(frame: Frame) -> _Measured:
            is_fixed = frame.index == fixed.index
            return (
                _Measured(frame, Drift.of(frame, still), _STAY)
                if is_fixed
                else _measured(frame, template, self._model)
            )

        drift = self.drift = []
        yield from job.map(_moved, _bridged(job.map(measure, frames), drift))
        shifts = [math.hypot(each.dx, each.dy) for each in drift if not math.isnan(each.dx)]
        to = f"a mean laid on frame {fixed.index}" if self._template == "mean" else f"frame {fixed.index}"
        job.summary.append(
            f"Registered to {to} by {self._model} motion; the drift reached {max(shifts, default=0):.2f} px"
        )
        if len(shifts) < len(drift):
            note = unknown_note(len(drift) - len(shifts), len(drift)).capitalize()
            job.summary.append(f"{note}, which are moved as the last known frame was")


def _bridged(measured: Iterator[_Measured], drift: list[Drift]) -> Iterator[tuple[Frame, np.ndarray]]:
    """Note each frame's drift. One whose drift is unknown has most likely not gone far from the last."""
    last = _STAY
    for frame, found, motion in measured:
        drift.append(found)
        yield frame, (last := last if motion is None else motion)


def _moved(pair: tuple[Frame, np.ndarray]) -> Frame:
    frame, motion = pair
    is_still = motion.ndim == 2 and np.abs(motion - _STAY).max() < _UNSEEN / max(frame.luma.shape)
    return frame if is_still else moved_frame(frame, motion, masks_border=True)


class Registered(Video):
    def __init__(self, source: Any, stage: Register, threads: int | None, **reading: Unpack[Reading]) -> None:
        super().__init__(source, stage, threads, **reading)
        self._register = stage

    @property
    def drift(self) -> list[Drift]:
        """Of each frame that the last pass has made."""
        return self._register.drift


@spelled_out
def register(
    source: Source | Video, fixed_frame: int | None = None, model: Model = "shift", *,
    template: Literal["frame", "mean"] = "frame", threads: int | None = None, **reading: Unpack[Reading],
) -> Registered:  # fmt: skip
    """Align a stack's frames, with all their channels. They are made as they are asked for.

    Args:
        source: Anything that `predict` reads, or another `Video`. `channel` chooses the one to match.
        fixed_frame: The number of the frame that stays put. By default it is the first that is read.
        model: What is undone: a shift; with "rigid" a rotation too; with "similarity" a change of scale too;
            with "local" any smooth bending too.
        template: With "mean", frames are matched against the mean of the first 50, which suits noisy data.
        threads: By default, all usable cores.

    Example:
        >>> first = np.random.default_rng(0).integers(0, 256, (64, 96), np.uint8)
        >>> video = bm.register([first, np.roll(first, 3, axis=1)])
        >>> np.stack(list(video)).shape, round(video.drift[1].dx, 1)
        ((2, 64, 96), 3.0)
    """
    return Registered(source, Register(fixed_frame, model, template), threads, **reading)
