"""Reading DICOM cine loops and single images, through pydicom."""

import itertools
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from blockmatch.errors import BlockmatchError, InputError, MissingExtraError
from blockmatch.io.read.axes import Layout, Selection
from blockmatch.io.read.reader import cause_of
from blockmatch.io.read.stack import Stack, is_display_table, look_up
from blockmatch.util.extras import import_extra
from blockmatch.util.luma import check_frame_size

# By the end of the transfer syntax's UID: what pydicom cannot decode without further packages.
_CODECS = (
    dict.fromkeys(("4.51", "4.57", "4.70"), "jpeg_decode")
    | dict.fromkeys(("4.80", "4.81"), "jpegls_decode")
    | dict.fromkeys(("4.90", "4.91", "4.201", "4.202", "4.203"), "jpeg2k_decode")
)


def _pydicom() -> Any:
    try:
        return import_extra("pydicom", "dicom")
    except MissingExtraError as error:
        raise MissingExtraError(f"is a DICOM file, and {error}") from error


@contextmanager
def _quietly() -> Iterator[None]:
    """Scanners break the standard in many harmless ways, and pydicom warns of each."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom")
        yield


def acquisition_order(path: Path) -> tuple[int, int]:
    """A sort key for single images, whose file names are often arbitrary."""
    pydicom = _pydicom()
    with suppress(Exception), _quietly():  # reading the image reports the fault
        header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
        return int(header.get("SeriesNumber") or 0), int(header.get("InstanceNumber") or 0)
    return 0, 0


class DicomReader(Stack):
    """The stored samples: neither a window nor a rescale is applied."""

    def __init__(self, path: Path, selection: Selection) -> None:
        super().__init__()
        self._pydicom = _pydicom()
        self._file = path.open("rb")
        try:
            with _quietly():
                self._inspect(selection)
        except Exception as error:  # a damaged header surfaces as almost any exception
            self.close()
            if isinstance(error, BlockmatchError):
                raise
            raise InputError(f"not a DICOM file that can be read ({cause_of(error)})") from error

    def _inspect(self, selection: Selection) -> None:
        pydicom = self._pydicom
        self._header = header = pydicom.dcmread(self._file, stop_before_pixels=True, force=True)
        if "Rows" not in header:
            raise InputError("this DICOM file holds no picture")
        check_frame_size(header.Rows, header.Columns)
        if "TransferSyntaxUID" not in header.file_meta:
            header.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        self._syntax = syntax = header.file_meta.TransferSyntaxUID
        self._codec = _CODECS.get(syntax.removeprefix("1.2.840.10008.1.2."))
        self._pixels_at = self._file.tell() + (8 if syntax.is_implicit_VR else 12)
        try:
            self._decoder = pydicom.pixels.get_decoder(syntax)
        except NotImplementedError as error:
            raise InputError(f"DICOM compressed as {syntax.name} cannot be read") from error
        self._file.seek(0)
        self._inflated = pydicom.dcmread(self._file) if syntax.is_deflated else None

        self._numbers = _frame_numbers(header)
        colours = 3 if header.PhotometricInterpretation == "PALETTE COLOR" else header.SamplesPerPixel
        self.layout = Layout.choose(
            "TZYXS", (*self._numbers.shape, header.Rows, header.Columns, colours), selection
        )
        self.frame_count = self.stated_count = self.layout.frame_count
        self.stated_depth = header.get("BitsStored")
        with suppress(TypeError, ValueError):  # garbled times are no reason to refuse the pictures
            self._read_timing(header)

    def _read_timing(self, header: Any) -> None:
        rate = header.get("CineRate") or header.get("RecommendedDisplayFrameRate")
        interval = float(header.get("FrameTime") or 0) / 1000 or (1 / float(rate) if rate else None)
        steps = np.atleast_1d(np.array(header.get("FrameTimeVector") or [], float))
        self.set_timing(interval, list(itertools.accumulate((steps / 1000).tolist())))

    def read(self, index: int, channel: int | None = None) -> np.ndarray:
        time, plane, *_, colour = self.layout.on_channel(channel).key(index)
        with _quietly():
            picture = self._coloured(self._decode(int(self._numbers[time, plane])))
        return picture[..., colour] if picture.ndim == 3 else picture

    def _decode(self, number: int) -> np.ndarray:
        pixels, header = self._pydicom.pixels, self._header
        if self._inflated is not None:
            return pixels.pixel_array(self._inflated, index=number)
        self._file.seek(self._pixels_at)
        if not self._codec:
            keyword = {32: "FloatPixelData", 64: "DoubleFloatPixelData"}.get(header.BitsAllocated)
            options = pixels.as_pixel_options(header, pixel_vr="OW" if header.BitsAllocated > 8 else "OB")
            options["pixel_keyword"] = keyword if keyword and "BitsStored" not in header else "PixelData"
            picture = self._decoder.as_array(self._file, index=number, **options)[0]
            return picture.astype(bool) if header.BitsAllocated == 1 else picture
        data = self._pydicom.encaps.get_frame(self._file, number, number_of_frames=self._numbers.size)
        if b"\xff\xd9" not in data[-8:]:  # libjpeg would make up the rest
            raise OSError("cut short")
        picture = getattr(imagecodecs, self._codec)(data)
        if self._codec == "jpegls_decode" and header.PhotometricInterpretation == "YBR_FULL":
            picture = pixels.convert_color_space(picture, "YBR_FULL", "RGB")
        if header.PixelRepresentation and picture.dtype.kind == "u":  # the sign is the highest stored bit
            spare = 8 * picture.itemsize - header.BitsStored
            picture = (picture << spare).view(f"i{picture.itemsize}") >> spare
        return picture

    def _coloured(self, picture: np.ndarray) -> np.ndarray:
        if self._header.PhotometricInterpretation != "PALETTE COLOR":
            return picture
        indexes = np.arange(1 << self._header.BitsStored, dtype=picture.dtype)
        colours = self._pydicom.pixels.apply_color_lut(indexes, self._header)[:, :3]
        return picture if len(colours) <= 256 and is_display_table(colours) else look_up(picture, colours)

    def close(self) -> None:
        self._file.close()


def _frame_numbers(header: Any) -> np.ndarray:
    """(time, plane): where each picture is stored. Enhanced MR and CT files hold several planes over time."""
    count = int(header.get("NumberOfFrames") or 1)
    groups = header.get("PerFrameFunctionalGroupsSequence") or []
    contents = [(group.get("FrameContentSequence") or [{}])[0] for group in groups]
    planes = [content.get("InStackPositionNumber") or 0 for content in contents]
    if len(contents) != count or len(set(np.unique(planes, return_counts=True)[1])) != 1:
        return np.arange(count)[:, None]
    times = [content.get("TemporalPositionIndex") or 0 for content in contents]
    return np.lexsort((times, planes)).reshape(len(set(planes)), -1).T
