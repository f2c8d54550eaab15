"""What outputs cost: arrows beside encoding, and saving vectors beside finding them."""

import sys
import tempfile
from fractions import Fraction
from pathlib import Path
from typing import Any

import blockmatch as bm
from benchmarks.clips import BENCHMARK_SET, load, path_of
from benchmarks.measure import cpu_ms
from blockmatch.io.encoder import Stamp
from blockmatch.io.output_sets import target_for
from blockmatch.io.picture_writers import PictureWriter

CLIPS = ("foreman_cif.264", "bigbuckbunny.mp4", "street_1080p.264")
_DRAWN_FRAMES = 20


_ROUNDS = 3


def _arrows(data: Path, name: str, folder: Path) -> dict[str, Any]:
    """Arrows include their confidence, which is asked for nowhere else. Neither side includes the search."""
    first, source = BENCHMARK_SET[name], path_of(data, name)

    def search() -> list[bm.Step]:
        return list(bm.predict(source, preset="motion", frames=(first, first + _DRAWN_FRAMES + 1)))

    steps = search()
    backdrops = [step.source.rgb() for step in steps]
    drawn = [bm.draw(step) for step in steps]
    fresh = [[step.field for step in search()] for _ in range(_ROUNDS)]

    def draw() -> None:
        for field, backdrop in zip(fresh.pop(), backdrops, strict=True):
            bm.draw(field, backdrop)

    def encode() -> None:
        with PictureWriter(target_for(folder / "arrows.mp4", True, ()), Fraction(25)) as writer:
            for step, picture in zip(steps, drawn, strict=True):
                writer.write(picture, Stamp.of(step.source))

    times = cpu_ms(draw, encode, lambda: [step.source.rgb() for step in steps])
    drawing, encoding, to_rgb = (each / len(steps) for each in times)
    return {
        "arrows_ms": drawing,
        "to_rgb_ms": to_rgb,
        "encode_ms": encoding,
        "arrows_to_encode": drawing / encoding,
    }


def _export(data: Path, name: str, folder: Path) -> dict[str, Any]:
    """The default search on frames in memory, so that decoding pads neither side."""
    frames, output = load(data, name), folder / "motion.npz"
    times = cpu_ms(
        lambda: sum(step.mse for step in bm.predict(frames, threads=1)),
        lambda: sum(step.field.confidence.size for step in bm.predict(frames, threads=1)),
        lambda: bm.export(frames, output, threads=1, overwrite=True),
    )
    search, with_confidence, export = (each / (len(frames) - 1) for each in times)
    return {
        "search_ms": search,
        "export_ms": export,
        "export_adds_percent": 100 * (export / search - 1),
        "confidence_adds_percent": 100 * (with_confidence / search - 1),
        "npz_bytes_per_frame": output.stat().st_size // (len(frames) - 1),
    }


def run(data: Path) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        return [
            {"clip": name} | _arrows(data, name, Path(folder)) | _export(data, name, Path(folder))
            for name in CLIPS
        ]


if __name__ == "__main__":
    for row in run(Path(sys.argv[1])):
        print({key: round(value, 2) if isinstance(value, float) else value for key, value in row.items()})
