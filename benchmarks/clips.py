"""The benchmark set: thirty frames of each of seven clips."""

import functools
from pathlib import Path

import numpy as np

from blockmatch.io.clip import open_clip

FRAMES = 30
SCREEN = "screen_pdf_1024x768.264"
BENCHMARK_SET = {
    "foreman_cif.264": 170,
    "mobile_cif.264": 0,
    "vtest.avi": 100,
    "bigbuckbunny.mp4": 30,
    "cockatoo_720p.mp4": 40,
    SCREEN: 0,
    "street_1080p.264": 0,
}


def path_of(data: Path, name: str) -> Path:
    """`data` is the folder of clips, or a folder that has one named clips."""
    return data / "clips" / name if (data / "clips").is_dir() else data / name


def clip_names(data: Path) -> list[str]:
    """The benchmark set if the folder has it, and otherwise every file there."""
    if all(path_of(data, name).exists() for name in BENCHMARK_SET):
        return list(BENCHMARK_SET)
    return sorted(path.name for path in path_of(data, "").glob("[!.]*") if path.is_file())


@functools.cache
def load(data: Path, name: str) -> np.ndarray:
    """The clip's luma at 8 bits, (frames, height, width)."""
    first = BENCHMARK_SET.get(name, 0)
    with open_clip(path_of(data, name), frames=(first, first + FRAMES)) as clip:
        return np.stack([frame.luma >> frame.bit_depth - 8 for frame in clip]).astype(np.uint8)
