import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from blockmatch.errors import InputError, LimitError
from blockmatch.io.clip import open_clip
from blockmatch.util.luma import as_luma
from tests.clips import moving_texture, read_clip, read_lumas, truncate, write_clip

PICTURES = moving_texture(5)
RGB = np.stack([moving_texture(5, seed=seed) for seed in range(3)], axis=-1)
DEEP, DEEP_RGB = (pictures.astype(np.uint16) * 16 + 3 for pictures in (PICTURES, RGB))


def lumas_of(pictures):
    return [as_luma(picture)[0] for picture in pictures]


def save_all(path, pictures, **options):
    first, *rest = (Image.fromarray(picture) for picture in pictures)
    first.save(path, save_all=True, append_images=rest, **options)
    return path


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "take [1] 100%d"
    folder.mkdir()
    for name, picture in zip(["f1.png", "F2.PNG", "f3.tif", "f10.bmp", "f011.png"], PICTURES, strict=True):
        Image.fromarray(picture).save(folder / name)
    for name in ("._f1.png", "notes.txt", "Thumbs.db"):
        (folder / name).write_bytes(b"other")
    (folder / "more.png").mkdir()
    return folder


def test_a_folder_is_read_in_natural_order(folder):
    assert_array_equal(read_lumas(folder), PICTURES)
    assert_array_equal(read_lumas(folder / "*"), PICTURES)
    assert_array_equal(read_lumas(folder / "f*.png"), PICTURES[[0, 4]])
    with open_clip(folder, frames="3:") as clip:
        assert (clip.frame_count, len(clip.paths), [frame.index for frame in clip]) == (2, 5, [3, 4])


def test_a_pair_keeps_its_order(folder):
    assert_array_equal(read_lumas([folder / "f10.bmp", str(folder / "f1.png")]), PICTURES[[3, 0]])


def test_an_unreadable_image_is_left_out_and_named(folder):
    (folder / "F2.PNG").write_bytes(b"\x89PNG")
    frames, (problem,) = read_clip(folder)
    assert [frame.index for frame in frames] == [0, 2, 3, 4] and "F2.PNG" in problem
    with pytest.raises(InputError, match=r"F2\.PNG: "):
        read_clip([folder / "f1.png", folder / "F2.PNG"])


def test_a_truncated_jpeg_is_named(folder):
    Image.fromarray(PICTURES[0]).save(folder / "f4.jpg")
    truncate(folder / "f4.jpg")
    assert "f4.jpg" in read_clip(folder)[1][0]


def test_missing_images_are_refused_by_cause(folder, tmp_path):
    video = write_clip(tmp_path / "a.mp4", PICTURES)
    for source, cause in [
        (folder / "more.png", "holds no images"),
        (tmp_path / "*.jpg", "no images match"),
        (tmp_path / "f%03d.png", "give their folder"),
        (tmp_path / "gone.mp4", "no such file"),
        ([folder / "f1.png", folder / "gone.png"], "gone.png is not a file"),
        ([video, video], "several frames"),
        ("", "empty"),
    ]:
        with pytest.raises(InputError, match=cause):
            open_clip(source)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, suffix, orientation):
    image = Image.fromarray(PICTURES[0])
    exif = image.getexif()
    exif[0x0112] = orientation
    exact = {".jpg": {"quality": 100}, ".webp": {"lossless": True}}.get(suffix, {})
    image.save(tmp_path / f"a{suffix}", exif=exif, **exact)
    upright = np.asarray(ImageOps.exif_transpose(image))
    for source in (tmp_path, tmp_path / f"a{suffix}"):
        assert np.abs(read_lumas(source)[0].astype(int) - upright).max() <= 2


@pytest.mark.parametrize(
    "name",
    ["P.png", "RGBA.png", "LA.png", "1.png", "RGB.bmp", "RGB.ppm", "P.tif", "1.tif", "CMYK.tif", "RGB.tga"],
)
def test_image_modes_read_like_their_rgb(tmp_path, name):
    image = Image.fromarray(RGB[0]).convert(name.split(".")[0])
    image.save(tmp_path / name)
    assert_array_equal(read_lumas(tmp_path)[0], as_luma(image.convert("RGB"))[0])


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("picture", [DEEP[0], DEEP_RGB[0]], ids=["grey", "rgb"])
def test_16_bit_images_keep_their_depth(tmp_path, suffix, picture):
    cv2.imwrite(tmp_path / f"a{suffix}", picture[..., ::-1] if picture.ndim == 3 else picture)
    for depth in (None, 12):
        (frame,), _ = read_clip(tmp_path, bit_depth=depth)
        assert frame.bit_depth == (depth or 16)
        assert_array_equal(frame.luma, as_luma(picture)[0])


@pytest.mark.parametrize(("suffix", "options"), [(".gif", {}), (".png", {}), (".webp", {"lossless": True})])
def test_animations_keep_their_frames_and_times(tmp_path, suffix, options):
    path = save_all(tmp_path / f"a{suffix}", PICTURES, duration=[40, 40, 120, 40, 40], loop=0, **options)
    assert_array_equal(read_lumas(path), PICTURES)
    assert [frame.time for frame in read_clip(path, frames="2:")[0]] == pytest.approx([0.08, 0.2, 0.24])


def test_a_truncated_webp_gives_its_whole_frames(tmp_path):
    frames, (problem,) = read_clip(truncate(save_all(tmp_path / "a.webp", PICTURES, lossless=True), 0.7))
    assert_array_equal([frame.luma for frame in frames], PICTURES[:3])
    assert "cut short" in problem


@pytest.mark.parametrize(
    ("pictures", "options"),
    [
        (DEEP, {"byteorder": ">"}),
        (DEEP, {"bigtiff": True, "compression": "zlib", "predictor": True}),
        (DEEP, {"imagej": True, "truncate": True}),
        (DEEP, {"ome": True, "tile": (32, 32)}),
        (DEEP_RGB, {}),
        (RGB, {"imagej": True}),
        ((PICTURES / 255).astype(np.float32), {}),
    ],
)
def test_tiff_stacks(tmp_path, pictures, options):
    tifffile.imwrite(tmp_path / "a.tif", pictures, **options)
    assert_array_equal(read_lumas(tmp_path / "a.tif"), lumas_of(pictures))
    assert_array_equal(read_lumas(tmp_path / "a.tif", frames="2:4"), lumas_of(pictures[2:4]))


@pytest.mark.parametrize("pictures", [PICTURES, DEEP, RGB])
def test_lzw_tiff_stacks(tmp_path, pictures):
    path = save_all(tmp_path / "a.tif", pictures, compression="tiff_lzw")
    assert_array_equal(read_lumas(path), lumas_of(pictures))


def test_tiff_thumbnails_are_not_frames(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for picture in PICTURES:
            tiff.write(picture)
            tiff.write(picture[::4, ::4], subfiletype=1)
    assert_array_equal(read_lumas(tmp_path / "a.tif"), PICTURES)


@pytest.mark.parametrize(
    "write", [save_all, tifffile.imwrite, lambda *given: tifffile.imwrite(*given, imagej=True)]
)
def test_a_truncated_tiff_gives_its_whole_pages(tmp_path, capfd, write):
    write(tmp_path / "a.tif", DEEP)
    frames, problems = read_clip(truncate(tmp_path / "a.tif", 0.7))
    assert frames and problems
    assert_array_equal([frame.luma for frame in frames], DEEP[: len(frames)])
    assert capfd.readouterr().err == ""


def claim_size(path, side):
    """Write a small file whose header says that it is `side` pixels square."""
    if path.suffix == ".npy":
        with path.open("wb") as file:
            header = {"descr": "|u1", "fortran_order": False, "shape": (2, side, side)}
            return np.lib.format.write_array_header_1_0(file, header)
    Image.new("L", (259, 259)).save(path)
    layout = {".png": ">II", ".jpg": ">HH", ".gif": "<HH", ".bmp": "<II", ".tif": "<II"}[path.suffix]
    data = bytearray(
        path.read_bytes().replace(struct.pack(layout, 259, 259), struct.pack(layout, side, side))
    )
    if path.suffix == ".png":
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    if path.suffix == ".tif":
        with tifffile.TiffFile(path, mode="r+b") as tiff:
            for tag in ("ImageWidth", "ImageLength"):
                tiff.pages.first.tags[tag].overwrite(side)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".gif", ".bmp", ".tif", ".npy"])
@pytest.mark.parametrize("side", [9000, 30000])
def test_huge_images_are_refused_from_their_header(tmp_path, suffix, side):
    path = tmp_path / f"a{suffix}"
    claim_size(path, side)
    for source in (path, [path, path]):
        with pytest.raises(LimitError, match=f"{side}x{side}"):
            open_clip(source)
