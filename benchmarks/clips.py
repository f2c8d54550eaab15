"""The clips, and the stretches of each that stand for its whole length."""

import functools
from pathlib import Path

import numpy as np

from blockmatch.io.clip import open_clip

FRAMES = 30
SCREEN = "screen_pdf_1024x768.264"
# Where `load` starts in each, for the sections that need only one stretch of a clip.
BENCHMARK_SET = {
    "foreman_cif.264": 170,
    "mobile_cif.264": 0,
    "vtest.avi": 100,
    "bigbuckbunny.mp4": 30,
    "cockatoo_720p.mp4": 40,
    SCREEN: 0,
    "street_1080p.264": 0,
}
TUNED_ON = frozenset(BENCHMARK_SET) - {"street_1080p.264"}  # constants are chosen on these alone

_STRETCH, _PLACES = 10, 8


def path_of(data: Path, name: str) -> Path:
    """`data` is the folder of clips, or a folder that has one named clips."""
    return data / "clips" / name if (data / "clips").is_dir() else data / name


def every_clip(data: Path) -> list[str]:
    return sorted(path.name for path in path_of(data, "").glob("[!.]*") if path.is_file())


def clip_names(data: Path) -> list[str]:
    """The benchmark set if the folder has it, and otherwise every file there."""
    return list(BENCHMARK_SET) if BENCHMARK_SET.keys() <= set(every_clip(data)) else every_clip(data)


@functools.cache
def load(data: Path, name: str) -> np.ndarray:
    """Thirty frames of the clip's luma at 8 bits, (frames, height, width)."""
    first = BENCHMARK_SET.get(name, 0)
    with open_clip(path_of(data, name), frames=(first, first + FRAMES)) as clip:
        return np.stack([frame.luma >> frame.bit_depth - 8 for frame in clip]).astype(np.uint8)


@functools.cache
def stretches(data: Path, name: str) -> dict[int, np.ndarray]:
    """By first frame: the clip's ten fastest-moving frames, then ten from each of up to eight even places."""
    with open_clip(path_of(data, name)) as clip:
        lumas = [(frame.luma >> frame.bit_depth - 8).astype(np.uint8) for frame in clip]
    places = np.linspace(0, max(0, len(lumas) - _STRETCH), max(1, min(_PLACES, len(lumas) // _STRETCH)))
    small = np.stack([luma[::4, ::4] for luma in lumas]).astype(np.int16)
    changes = np.abs(np.diff(small, axis=0)).mean(axis=(1, 2))
    # A median, so that one cut does not pass for fast motion.
    speeds = np.median(np.lib.stride_tricks.sliding_window_view(changes, min(_STRETCH - 1, len(changes))), 1)
    starts = [int(speeds.argmax()), *places.astype(int).tolist()]
    return {start: np.stack(lumas[start : start + _STRETCH]) for start in starts}
