"""The other tools, each on one thread. mvutensils is GPL: only this benchmark calls it."""

from fractions import Fraction
from typing import Any, Protocol

import numpy as np

import blockmatch as bm
from benchmarks.measure import estimator

BLOCK = 16


class Peer(Protocol):
    """Built on a clip of 8-bit luma. Only `search` is timed."""

    share: float  # of that time, the part that does our job

    def search(self) -> None: ...

    def predictions(self) -> list[np.ndarray]: ...


def held_clip(clip: np.ndarray) -> Any:
    """uint8 or float32 luma as a VapourSynth node on one thread, cached so that the copy is not timed."""
    import vapoursynth

    vapoursynth.core.num_threads = 1
    count, height, width = clip.shape
    layout = vapoursynth.GRAY8 if clip.dtype == np.uint8 else vapoursynth.GRAYS
    blank = vapoursynth.core.std.BlankClip(width=width, height=height, length=count, format=layout)

    def fill(n: int, f: Any) -> Any:
        frame = f.copy()
        np.asarray(frame[0])[:] = clip[n]
        return frame

    source = blank.std.ModifyFrame(blank, fill)
    source.std.SetVideoCache(mode=1, fixedsize=1, maxsize=count + 1)
    for _ in source.frames():
        pass
    return source


class Exact:
    """Our own exact search, as SRS-12's peer."""

    share = 1.0

    def __init__(self, clip: np.ndarray, **settings: Any) -> None:
        self._clip = clip
        self._settings: dict[str, Any] = settings | {"method": "exact"}
        self._search = estimator(clip, **self._settings)

    def search(self) -> None:
        self._search()

    def predictions(self) -> list[np.ndarray]:
        return [step.predicted for step in bm.predict(self._clip, **self._settings)]


class Mvutensils:
    share = 1.0

    def __init__(self, clip: np.ndarray, radius: int | None = None, **grid: int) -> None:
        self._source = held_clip(clip)
        self._grid = {"pel": 1, "blksize": BLOCK, "overlap": 0} | grid
        self._options = {"delta": -1, "chroma": False, "mvlambda": 0, "pnew": 0, "pzero": 0}
        if radius is not None:
            self._options |= {"search": 1, "searchparam": radius, "pelsearch": radius, "levels": 1}

    def _nodes(self) -> tuple[Any, Any]:
        prepared = self._source.mvu.Super(**self._grid)
        return prepared, prepared.mvu.Analyse(**self._options)

    def search(self) -> None:
        vectors = self._nodes()[1]
        for index in range(1, len(self._source)):
            vectors.get_frame(index)

    def predictions(self) -> list[np.ndarray]:
        predicted = self._source.mvu.Compensate(*self._nodes(), thsad=100000, thscd1=16320, thscd2=100)
        return [np.array(predicted.get_frame(index)[0]) for index in range(1, len(self._source))]


class Mestimate:
    """FFmpeg's filter. It searches the next frame too, and the first frame against itself at no cost."""

    def __init__(self, clip: np.ndarray, method: str, radius: int) -> None:
        import av

        self._clip, self._options = clip, f"method={method}:mb_size={BLOCK}:search_param={radius}"
        self._frames = [av.VideoFrame.from_ndarray(luma, "gray") for luma in (*clip, clip[-1])]
        for index, frame in enumerate(self._frames):
            frame.pts = index
        self._results: list[Any] = []
        self.share = 0.5

    def search(self) -> None:
        import av.filter

        graph, (_, height, width) = av.filter.Graph(), self._clip.shape
        source = graph.add_buffer(width=width, height=height, format="gray", time_base=Fraction(1, 25))
        graph.link_nodes(source, graph.add("mestimate", self._options), graph.add("buffersink")).configure()
        graph.push(self._frames[0])
        self._results = []
        for frame in self._frames[1:]:
            graph.push(frame)
            self._results.append(graph.pull())

    def predictions(self) -> list[np.ndarray]:
        predicted = []
        for reference, result in zip(self._clip, self._results[1:], strict=False):
            found = result.side_data["MOTION_VECTORS"].to_ndarray()
            found = found[found["source"] < 0]
            field = bm.estimate(reference, reference, method="full", radius=0)
            offsets = np.stack([found["src_x"] - found["dst_x"], found["src_y"] - found["dst_y"]], axis=-1)
            field.vectors[found["dst_y"] // BLOCK, found["dst_x"] // BLOCK] = offsets
            predicted.append(bm.compensate(reference, field))
        return predicted


class Faiss:
    """Every `stride`th position inside the reference, across and down, for one pair.

    Copying the blocks out and training are not timed.
    """

    share = 1.0

    def __init__(self, clip: np.ndarray, description: str, stride: int = 1) -> None:
        import faiss

        faiss.omp_set_num_threads(1)
        self._reference, current = clip
        windows = np.lib.stride_tricks.sliding_window_view
        blocks = windows(self._reference.astype(np.float32), (BLOCK, BLOCK))[::stride, ::stride]
        self._vectors, self._cols, self._stride = blocks.reshape(-1, BLOCK**2), blocks.shape[1], stride
        self._field = bm.estimate(current, self._reference, method="full", radius=0)
        self._corners = (self._field.centres() - (BLOCK - 1) / 2).astype(int)
        x, y = self._corners.reshape(-1, 2).T
        self._queries = windows(current, (BLOCK, BLOCK))[y, x].reshape(-1, BLOCK**2).astype(np.float32)
        self._index = faiss.index_factory(BLOCK**2, description)
        if "IVF" in description:
            self._index.train(self._vectors[:: 50 // stride**2])
            faiss.ParameterSpace().set_index_parameter(self._index, "k_factor_rf", 32)
            faiss.extract_index_ivf(self._index).nprobe = 4

    def search(self) -> None:
        self._index.reset()
        self._index.add(self._vectors)
        self._ids = self._index.search(self._queries, 1)[1]

    def predictions(self) -> list[np.ndarray]:
        y, x = np.divmod(self._ids.reshape(self._field.costs.shape), self._cols)
        self._field.vectors[:] = np.stack([x, y], axis=-1) * self._stride - self._corners
        return [bm.compensate(self._reference, self._field)]
