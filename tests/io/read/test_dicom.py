import sys

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from blockmatch.errors import InputError, MissingExtraError
from blockmatch.io.clip import open_clip
from blockmatch.io.read.files import find_clips
from blockmatch.util.luma import as_luma
from tests.clips import moving_texture, read_clip, read_lumas, truncate

pydicom = pytest.importorskip("pydicom")
uid = pydicom.uid

PICTURES = moving_texture(6)
DEEP = PICTURES.astype(np.uint16) * 16 + 3
RGB = np.stack([PICTURES, PICTURES // 2, PICTURES // 4], -1)
ENCODERS = {
    uid.JPEGLosslessSV1: lambda picture: imagecodecs.jpeg8_encode(picture, lossless=True, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda picture: imagecodecs.jpeg2k_encode(
        picture, codecformat="j2k", reversible=True
    ),
    uid.JPEGBaseline8Bit: lambda picture: imagecodecs.jpeg8_encode(picture, level=98),
}
PLAIN = [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]


def write(path, pictures, syntax=uid.ExplicitVRLittleEndian, bits=None, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.UltrasoundMultiFrameImageStorage
    bits = bits or (12 if pictures.itemsize == 2 else 8)
    dataset.set_pixel_data(pictures, "RGB" if pictures.ndim == 4 else "MONOCHROME2", bits)
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    elif syntax in ENCODERS:
        stored = pictures.view(f"u{pictures.itemsize}") & ((1 << bits) - 1)
        dataset.PixelData = pydicom.encaps.encapsulate(
            [ENCODERS[syntax](each) for each in stored], has_bot=False
        )
        dataset["PixelData"].VR = "OB"
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize("syntax", [*PLAIN, uid.RLELossless, *list(ENCODERS)[:3]])
@pytest.mark.parametrize("signed", [False, True])
def test_lossless_loops_keep_samples_and_depth(tmp_path, syntax, signed):
    pictures = DEEP.astype(np.int16) - 2048 if signed else DEEP
    frames, problems = read_clip(write(tmp_path / "IM1", pictures, syntax), frames="2:")
    assert_array_equal([frame.luma for frame in frames], DEEP[2:] - signed * DEEP.min())
    assert frames[0].bit_depth == 12 and not problems


@pytest.mark.parametrize(("syntax", "model"), [(PLAIN[0], "RGB"), (uid.JPEGBaseline8Bit, "YBR_FULL_422")])
def test_colour(tmp_path, syntax, model):
    path = write(tmp_path / "a.dcm", RGB, syntax, PhotometricInterpretation=model)
    assert np.abs(np.subtract(read_lumas(path), [as_luma(each)[0] for each in RGB], dtype=int)).mean() < 1
    assert np.abs(np.subtract(read_lumas(path, channel=2), RGB[..., 2], dtype=int)).mean() < 3


def test_a_palette_of_unrelated_colours_is_looked_up(tmp_path):
    greys = np.random.default_rng(0).permutation(256).astype("<u2") * 257
    tags = {"PhotometricInterpretation": "PALETTE COLOR"}
    for colour in ("Red", "Green", "Blue"):
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{colour}PaletteColorLookupTableData"] = greys.tobytes()
    assert_array_equal(read_lumas(write(tmp_path / "a.dcm", PICTURES, **tags)), greys[PICTURES] >> 8)


@pytest.mark.parametrize(
    ("tags", "times"),
    [
        ({"FrameTime": 20}, [0, 0.02, 0.04]),
        ({"CineRate": 10}, [0, 0.1, 0.2]),
        ({"FrameTimeVector": [0, 30, 50]}, [0, 0.03, 0.08]),
    ],
)
def test_times(tmp_path, tags, times):
    frames, _ = read_clip(write(tmp_path / "a.dcm", PICTURES[:3], **tags))
    assert [frame.time for frame in frames] == pytest.approx(times)


@pytest.mark.parametrize("syntax", [PLAIN[1], uid.RLELossless, uid.JPEGBaseline8Bit, uid.JPEGLosslessSV1])
def test_a_truncated_loop_gives_its_whole_frames(tmp_path, syntax):
    pictures = DEEP if syntax == uid.JPEGLosslessSV1 else PICTURES
    frames, (problem,) = read_clip(truncate(write(tmp_path / "a.dcm", pictures, syntax), 0.6))
    assert [frame.index for frame in frames] == [0, 1, 2] and "frame 3" in problem


def test_planes_over_time(tmp_path):
    groups = [pydicom.Dataset() for _ in PICTURES]
    for number, group in enumerate(groups):
        group.FrameContentSequence = [pydicom.Dataset()]
        group.FrameContentSequence[0].InStackPositionNumber = 1 + number % 2
    path = write(tmp_path / "a.dcm", PICTURES, PerFrameFunctionalGroupsSequence=groups)
    assert_array_equal(read_lumas(path, plane=1), PICTURES[1::2])
    with pytest.raises(InputError, match="3 frames with 2 z planes"):
        open_clip(path)


def test_single_images_follow_their_instance_numbers(tmp_path):
    for number, name in enumerate("cafbed"):
        write(tmp_path / f"{name}.dcm", DEEP[number], InstanceNumber=number + 1)
    assert_array_equal(read_lumas(tmp_path), DEEP)


def test_loops_in_a_folder_are_separate_clips(tmp_path):
    loops = [str(write(tmp_path / f"{name}.dcm", PICTURES)) for name in "ab"]
    assert find_clips([str(tmp_path)]) == loops


def test_without_pydicom_the_format_and_the_extra_are_named(tmp_path, monkeypatch):
    path = write(tmp_path / "a.dcm", PICTURES)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    for source in (path, tmp_path):
        with pytest.raises(MissingExtraError, match=r"DICOM.*\[dicom\]"):
            open_clip(source)
