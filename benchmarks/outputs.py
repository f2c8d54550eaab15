"""What outputs cost: arrows beside encoding, and saving vectors beside finding them."""

import tempfile
from fractions import Fraction
from pathlib import Path

import blockmatch as bm
from benchmarks.clips import BENCHMARK_SET, load, path_of
from benchmarks.measure import Row, at_most, cpu_ms
from blockmatch.io.write.encoder import Stamp
from blockmatch.io.write.output_sets import target_for
from blockmatch.io.write.picture_writers import PictureWriter

CLIPS = ("foreman_cif.264", "bigbuckbunny.mp4", "street_1080p.264")
_DRAWN_FRAMES = 20


_ROUNDS = 5


def _arrows(data: Path, name: str, folder: Path) -> Row:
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

    drawing, encoding = cpu_ms(draw, encode, rounds=_ROUNDS)
    return at_most(f"drawing arrows against encoding the frame, {name}", drawing / encoding, "x the time", 1)


def _export(data: Path, name: str, folder: Path) -> Row:
    """The default search on frames in memory, so that decoding pads neither side."""
    frames, output = load(data, name), folder / "motion.npz"
    search, export = cpu_ms(
        lambda: sum(step.mse for step in bm.predict(frames, threads=1)),
        lambda: bm.export(frames, output, threads=1, overwrite=True),
        rounds=_ROUNDS,
    )
    return at_most(f"what exporting .npz adds to the search, {name}", 100 * (export / search - 1), "%", 10)


def run(data: Path) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return [job(data, name, Path(folder)) for job in (_arrows, _export) for name in CLIPS]
