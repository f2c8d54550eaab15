"""One predicted frame, and everything that can be read from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from blockmatch.io.frame import Frame
from blockmatch.kernels.picture.scores import tiled_error
from blockmatch.motion.camera import Camera, measure_camera, quick_field
from blockmatch.motion.compensation import predict_plane
from blockmatch.motion.cuts import is_cut
from blockmatch.motion.quality import bits_per_pixel, mean_squared_error, psnr_of_error
from blockmatch.motion.ssim import structural_similarity
from blockmatch.search.field import MotionField, checked_field
from blockmatch.search.prepared import PreparedFrame, read_only, read_only_flat
from blockmatch.settings import resolve_settings
from blockmatch.stream.references import Task
from blockmatch.util.cached import cached_property
from blockmatch.util.masks import both

if TYPE_CHECKING:
    from blockmatch.motion.foreground import Foreground


@dataclass(eq=False, repr=False)
class Step:
    """The properties are worked out on first use. Its arrays are its own, so they are safe to change."""

    matched: tuple[Frame, ...]  # the frame and then its references, which other steps share
    field: MotionField
    prediction: np.ndarray | Callable[[], np.ndarray]  # read it as `predicted`
    seconds: float  # CPU time of the search, with index building and without decoding or compilation
    segment: int  # counts the changes of frame size or depth so far
    notes: tuple[str, ...] = ()  # what bears on reading the results, such as a mapping of the samples

    @classmethod
    def of(
        cls, task: Task, references: Sequence[PreparedFrame], field: MotionField, seconds: float,
        subpel: int | None = None,
    ) -> "Step":  # fmt: skip
        """The prediction of the task's frame from its first `references`.

        A saved field comes with the `subpel` that it needs, and its costs are not relied on.
        """
        matched = tuple(each.frame for each in (task.current, *task.references[: len(references)]))
        if subpel is None and len(references) == 1 and _costs_are_errors(field) and matched[0].mask is None:
            real, reference, block = read_only_flat(matched[0].luma), references[0], field.grid.block
            error = tiled_error(real, reference.width, reference.source(), block, field.vectors, field.costs)
            later = partial(_predict_luma, matched[1], field, field.vectors.copy())
            step = cls(matched, field, later, seconds, task.segment)
            step.mse = error / real.size
            return step
        return cls(matched, field, partial(predict_plane, references, field, subpel), seconds, task.segment)

    def settled(self) -> "Step":
        """Scored now, after which it holds no sub-pixel planes or indexes, and its field may be changed."""
        _ = self.mse
        return self

    @property
    def predicted(self) -> np.ndarray:
        """The predicted luma."""
        if callable(prediction := self.prediction):
            prediction = self.prediction = prediction()
        return prediction

    @property
    def index(self) -> int:
        return self.matched[0].index

    @property
    def time(self) -> float:
        return self.matched[0].time

    @property
    def bit_depth(self) -> int:
        return self.field.bit_depth

    @cached_property
    def source(self) -> Frame:
        """The decoded frame."""
        return _own_copy(self.matched[0])

    @cached_property
    def references(self) -> tuple[Frame, ...]:
        """The decoded frames that `field.references` counts into."""
        return tuple(map(_own_copy, self.matched[1:]))

    @property
    def frame(self) -> np.ndarray:
        """The real luma."""
        return self.source.luma

    @property
    def lumas(self) -> tuple[np.ndarray, np.ndarray]:
        """Read-only views of the frame and its nearest reference."""
        return read_only(self.matched[0].luma), read_only(self.matched[1].luma)

    @property
    def mask(self) -> np.ndarray | None:
        """A read-only (H, W) bool array, true where the frame's pixels count; None if all do."""
        return None if (mask := self.matched[0].mask) is None else read_only(mask)

    @property
    def reference_frames(self) -> tuple[int, ...]:
        return tuple(reference.index for reference in self.matched[1:])

    @property
    def spans_loss(self) -> bool:
        """Whether frames were lost between this one and the neighbour that is its nearest reference."""
        return (
            self.field.settings.fixed_frame is None
            and abs(self.matched[1].index - self.index) > self.matched[0].every
        )

    @cached_property
    def mse(self) -> float:
        return mean_squared_error(self.matched[0].luma, self.predicted, self.matched[0].mask)

    @property
    def psnr(self) -> float:
        return psnr_of_error(self.mse, self.bit_depth)

    @cached_property
    def still_mse(self) -> float:
        """The error with no motion: of the nearest reference as it is."""
        return mean_squared_error(*self.lumas, self.mask)

    @cached_property
    def ssim(self) -> float:
        return structural_similarity(self.lumas[0], self.predicted, self.bit_depth, self.mask)

    @cached_property
    def vector_bits_per_pixel(self) -> float:
        return bits_per_pixel(self.field)

    @cached_property
    def cut(self) -> bool:
        """Whether the frame and its nearest reference show different scenes."""
        return is_cut(*self.lumas, self.still_mse, self._shared_mask)

    @cached_property
    def camera(self) -> Camera | None:
        """The camera's motion between the frame and its nearest reference; None across a cut."""
        if self.cut:
            return None
        if self.spans_loss:
            return Camera.unknown(self.field.frame_shape)
        return measure_camera(*self.lumas, self._nearest_field, self._shared_mask)

    @cached_property
    def foreground(self) -> "Foreground | None":
        """What moves unlike the camera, on this frame's pixels; None across a cut."""
        from blockmatch.motion.foreground import find_foreground

        if self.camera is None:
            return None
        return find_foreground(self._nearest_field, self.camera, *self.lumas, self._shared_mask)

    @cached_property
    def _shared_mask(self) -> np.ndarray | None:
        return both(self.matched[0].mask, self.matched[1].mask)

    @cached_property
    def _nearest_field(self) -> MotionField:
        """The real frame's motion into its nearest reference, which `field` need not hold for every block."""
        settings = self.field.settings
        if not settings.forecast and not self.field.references.any():
            return self.field
        quick = resolve_settings(
            "fast", block=settings.finest, radius=settings.radius,
            direction="next" if settings.direction == "next" else None,
        )  # fmt: skip
        return quick_field(*self.lumas, quick)

    def predicted_planes(self) -> tuple[np.ndarray, ...]:
        """The prediction in colour, laid out like `source.planes()`: chroma follows the luma's vectors."""
        depth, block = self.bit_depth, self.field.grid.block
        field, _, subpel = checked_field(self.field)
        chroma = zip(*(reference.planes()[1:] for reference in self.matched[1:]), strict=False)
        planes = (
            predict_plane([PreparedFrame(each, depth, block) for each in plane], field, subpel)
            for plane in chroma
        )
        return (self.predicted, *planes)

    def __repr__(self) -> str:
        return f"<Step: frame {self.index}, {self.psnr:.2f} dB>"


def _costs_are_errors(field: MotionField) -> bool:
    """Whether a search has left each block's squared error, so that scoring needs no picture."""
    settings = field.settings
    is_plain = settings.cost == "ssd" and settings.subpel == 1 and field.mix is None and field.masked is None
    return is_plain and not (settings.overlap or settings.forecast or settings.deform or settings.is_priced)


def _predict_luma(reference: Frame, field: MotionField, vectors: np.ndarray) -> np.ndarray:
    """By the `vectors` that were scored, since a user may have changed the field's."""
    prepared = PreparedFrame(reference.luma, reference.bit_depth, field.grid.block)
    return predict_plane([prepared], replace(field, vectors=vectors, mix=None))


def _own_copy(frame: Frame) -> Frame:
    return replace(frame, luma=frame.luma.copy())
