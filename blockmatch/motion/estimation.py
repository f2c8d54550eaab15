"""The public functions on plain arrays. They check everything, since kernels check nothing."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from blockmatch.errors import InputError, SettingsError
from blockmatch.motion.compensation import predict_plane
from blockmatch.motion.quality import mean_squared_error, psnr_of_error
from blockmatch.motion.ssim import structural_similarity
from blockmatch.search.capacity import frames_at_once
from blockmatch.search.field import MotionField, checked_field, hand_out
from blockmatch.search.job import Context
from blockmatch.search.prepared import PreparedFrame
from blockmatch.search.stages import find_field, is_trained, train_model
from blockmatch.settings import MAX_REFS, SearchOptions, Settings, resolve_settings
from blockmatch.util.luma import as_luma, as_picture, as_samples, check_bit_depth
from blockmatch.util.mapping import SampleMapping, needs_mapping, range_of
from blockmatch.util.masks import as_mask, both, without_nan
from blockmatch.util.signatures import spelled_out

References = ArrayLike | Sequence[ArrayLike]

_SMALL_JOB = 2**22  # pixels of references that need no look at free memory, given a usual index


def _listed(reference: Any) -> list[Any]:
    """A list of frames, or one frame, as a list. A 3-D array is a stack unless its last axis is colour."""
    if isinstance(reference, np.ndarray):
        is_stack = reference.ndim == 4 or (reference.ndim == 3 and reference.shape[2] not in (1, 3, 4))
        frames = list(reference) if is_stack else [reference]
    else:
        frames = (
            list(reference)
            if isinstance(reference, Sequence) and not isinstance(reference, str)
            else [reference]
        )
    if not frames:
        raise InputError("the list of references is empty")
    return frames


@dataclasses.dataclass(eq=False, repr=False)
class MappedField(MotionField):
    """A field whose frames were shifted or scaled into levels. Its costs are in those levels."""

    mapping: SampleMapping | None = None


def as_levels(
    frames: Sequence[ArrayLike], bit_depth: int | None
) -> tuple[Sequence[ArrayLike], SampleMapping | None]:
    """Put signed, 32-bit and float frames through one mapping."""
    if all(isinstance(frame, np.ndarray) and not needs_mapping(frame.dtype) for frame in frames):
        return frames, None
    check_bit_depth(bit_depth)
    pictures = [as_picture(frame) for frame in frames]
    if (samples := range_of(pictures)) is None:
        return pictures, None
    mapping = SampleMapping.fitting(samples, bit_depth)
    return [mapping.apply(picture) for picture in pictures], mapping


def _known_levels(
    frames: Sequence[ArrayLike], bit_depth: int | None
) -> tuple[Sequence[ArrayLike], SampleMapping | None, list[np.ndarray | None]]:
    """`as_levels` with any NaN filled in, and where each frame has none."""
    if {frame.dtype.char if isinstance(frame, np.ndarray) else "" for frame in frames} <= {"B", "H"}:
        return frames, None, [None] * len(frames)
    filled = [without_nan(as_picture(frame)) for frame in frames]
    return *as_levels([picture for picture, _ in filled], bit_depth), [known for _, known in filled]


def matching_lumas(frames: Sequence[ArrayLike], bit_depth: int | None) -> tuple[list[np.ndarray], int]:
    """The luma of frames that must agree in size and depth, and that depth."""
    return _lumas_of_levels(as_levels(frames, bit_depth)[0], bit_depth)


def _lumas_of_levels(frames: Sequence[ArrayLike], bit_depth: int | None) -> tuple[list[np.ndarray], int]:
    first, depth = as_luma(frames[0], bit_depth)
    lumas = [first]
    for frame in frames[1:]:
        luma, other_depth = as_luma(frame, bit_depth)
        if luma.shape != first.shape:
            raise InputError(f"the frames differ in size: {_size(first.shape)} and {_size(luma.shape)}")
        if other_depth != depth:
            raise InputError(f"the frames differ in depth: {depth} and {other_depth} bits")
        lumas.append(luma)
    return lumas, depth


def _size(shape: tuple[int, ...]) -> str:
    return f"{shape[1]}x{shape[0]}"


@spelled_out
def estimate(
    current: ArrayLike, reference: References, *, bit_depth: int | None = None, model: Any = None,
    mask: ArrayLike | None = None, **settings: Unpack[SearchOptions],
) -> MotionField:  # fmt: skip
    """Find each block of `current` in `reference`.

    Args:
        current: A grey (H, W) or RGB (H, W, 3) frame, of any real type and range.
        reference: One such frame, or a list of up to 16, nearest first. With `direction="both"` the list
            holds the previous frames and then as many next frames.
        bit_depth: The bits in use in uint16 samples.
        model: From `train`, for an index method. By default it is trained on the nearest reference.
        mask: (H, W), true where pixels count. NaN samples never do. Blocks over the rest are not searched:
            the field's `masked` marks them, and their confidence is 0.
        settings: The fields of `Settings`, which override the `preset`.

    Returns:
        A field whose `vectors` are (rows, cols, 2): `current[y, x] ≈ reference[y + dy, x + dx]`, in pixels.

    Example:
        >>> before = np.random.default_rng(0).integers(0, 256, (64, 96), np.uint8)
        >>> bm.estimate(np.roll(before, 3, axis=1), before, method="exact").vectors[1, 1].tolist()
        [-3.0, 0.0]
    """
    chosen = resolve_settings(**settings)
    frames, mapping, masks = _known_levels([current, *_listed(reference)], bit_depth)
    (luma, *others), depth = _lumas_of_levels(frames, bit_depth)
    if mask is not None:
        mask = as_mask(mask, luma.shape)
        masks = [both(mask, known) for known in masks]
    chosen, previous = _for_references(chosen, len(others))
    if luma.size * len(others) * (chosen.srs_plan().dims if chosen.is_srs else 1) > _SMALL_JOB:
        frames_at_once([chosen], luma.shape, depth, len(others), 1)
    prepared, references = PreparedFrame(luma, depth, chosen.finest, masks[0]), []
    for number, other in enumerate(others, 1):
        references.append(PreparedFrame(other, depth, chosen.finest, masks[number]))
    if model is None:
        model = train_model(references[0], chosen)
    elif not is_trained(chosen):
        raise SettingsError(f"the {chosen.method} method takes no model")
    context = Context(chosen.threads, model)
    field = find_field(prepared, references, chosen, context, previous)
    if mapping is not None and not mapping.is_plain:
        field = MappedField(**vars(field), mapping=mapping)
    hand_out(field)
    return field


@spelled_out
def estimate_each(
    current: ArrayLike, references: References, *, bit_depth: int | None = None, model: Any = None,
    mask: ArrayLike | None = None, **settings: Unpack[SearchOptions],
) -> list[MotionField]:  # fmt: skip
    """Like `estimate`, but a field for each reference, with its own costs, in place of the best of them.

    Example:
        >>> frame = np.random.default_rng(0).integers(0, 256, (64, 96), np.uint8)
        >>> [int(field.costs.max()) for field in bm.estimate_each(frame, [frame, frame ^ 1], radius=2)]
        [0, 256]
    """
    (current, *others), _, (own, *masks) = _known_levels([current, *_listed(references)], bit_depth)
    own = own if mask is None else both(as_mask(mask, as_picture(current).shape[:2]), own)
    return [
        estimate(current, other, bit_depth=bit_depth, model=model, mask=both(own, known), **settings)
        for other, known in zip(others, masks, strict=True)
    ]


def _for_references(settings: Settings, count: int) -> tuple[Settings, int | None]:
    """Settings that record how many references there are, and with `both`, how many are previous frames."""
    if settings.forecast or settings.long_term or settings.fixed_frame is not None:
        raise SettingsError("forecast, long_term and fixed_frame choose references from a clip: use predict")
    is_two_sided = settings.direction == "both"
    if is_two_sided and count % 2:
        raise InputError(f"direction both needs previous frames and as many next ones, not {count} in all")
    refs = count // 2 if is_two_sided else count
    if refs > (MAX_REFS if settings.refs == 1 else settings.refs):
        raise SettingsError(
            f"{refs} references were given; at most {MAX_REFS if settings.refs == 1 else settings.refs} fit"
        )
    if refs > settings.refs:
        settings = dataclasses.replace(settings, refs=refs)
    return settings, refs if is_two_sided else None


@spelled_out
def train(frame: ArrayLike, *, bit_depth: int | None = None, **settings: Unpack[SearchOptions]) -> Any:
    """Fit an index method's model on one (H, W) or (H, W, 3) frame. It is None for other methods.

    Example:
        >>> frame = np.random.default_rng(0).integers(0, 256, (32, 48), np.uint8)
        >>> model = bm.train(frame, method="pca")
        >>> bm.estimate(frame, frame, method="pca", model=model).vectors.shape
        (2, 3, 2)
    """
    chosen = resolve_settings(**settings)
    (luma,), depth = matching_lumas([frame], bit_depth)
    return train_model(PreparedFrame(luma, depth, chosen.finest), chosen)


def compensate(reference: References, field: MotionField, *, colour: bool = False) -> np.ndarray:
    """Predict the current frame's luma from the reference, or list of references, that `field` was found in.

    With `colour`, RGB references give an RGB prediction, each channel moved by the luma's vectors.
    Floats in 0..1 give levels, such as uint16. Other samples give their own type and units.

    Example:
        >>> frame = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)
        >>> bm.compensate(frame, bm.estimate(frame, frame), colour=True).shape
        (32, 48, 3)
    """
    was_mapped = isinstance(field, MappedField)
    field, references, subpel = checked_field(field)
    frames = [as_picture(each) for each in _listed(reference)]
    if len(frames) < references:
        raise InputError(f"the field uses {references} references, but {len(frames)} were given")
    if field.bit_depth > 8 and frames[0].dtype == np.uint8:
        raise InputError(f"the field is for {field.bit_depth}-bit frames, but the reference has 8 bits")

    def predict(pictures: Sequence[ArrayLike]) -> np.ndarray:
        lumas, depth = matching_lumas(pictures, field.bit_depth)
        if lumas[0].shape != field.frame_shape:
            raise InputError(
                f"the field is for {_size(field.frame_shape)} frames, not {_size(lumas[0].shape)}"
            )
        return predict_plane([PreparedFrame(luma, depth, field.grid.block) for luma in lumas], field, subpel)

    # Without a depth, floats fill all 16 bits, so that whole numbers too are interpolated finely.
    are_floats = frames[0].dtype.kind == "f"
    depth = None if are_floats and field.bit_depth == 16 else field.bit_depth
    levels, mapping, _ = _known_levels(frames, depth)
    if colour:
        pictures = [as_samples(frame, field.bit_depth)[0] for frame in levels]
        if any(picture.ndim != 3 for picture in pictures):
            raise InputError("a colour prediction needs RGB references")
        channels = [predict([picture[..., channel] for picture in pictures]) for channel in range(3)]
        predicted = np.stack(channels, axis=-1)
    else:
        predicted = predict(levels)
    if mapping is None or (are_floats and mapping.is_plain and not was_mapped):
        return predicted
    return mapping.invert(predicted)


def psnr(a: ArrayLike, b: ArrayLike, bit_depth: int | None = None) -> float:
    """The luma PSNR of two frames in dB; infinity if they are equal. The peak is `2**bit_depth - 1`.

    Example:
        >>> round(bm.psnr(np.full((8, 8), 100, np.uint8), np.full((8, 8), 101, np.uint8)), 2)
        48.13
    """
    (first, second), depth = matching_lumas([a, b], bit_depth)
    return psnr_of_error(mean_squared_error(first, second), depth)


def ssim(a: ArrayLike, b: ArrayLike, bit_depth: int | None = None) -> float:
    """The luma SSIM of two frames, (H, W) or (H, W, 3): 1 if they are equal.

    Example:
        >>> round(bm.ssim(np.eye(16), np.eye(16)), 6)
        1.0
    """
    (first, second), depth = matching_lumas([a, b], bit_depth)
    return structural_similarity(first, second, depth)
