"""Make sample.mp4 and its true motion, sample_motion.json, from photographs that scikit-image bundles."""

import json
from pathlib import Path
from typing import Any

import av
import numpy as np
from scipy.ndimage import affine_transform
from skimage import data

WIDTH, HEIGHT, RATE = 640, 360, 24
FRAMES, CUT = 48, 28

PAN = (2.5, -0.75)  # how far the camera moves right and down in each frame, in the frame's pixels
ZOOM = 1.012  # how much larger each frame after the cut is than the one before
OBJECT_SIZE = 144
OBJECT_START = (20, 30)  # its top left corner
OBJECT_STEP = (7, 3)


def view(scale: float, left: float, top: float) -> np.ndarray:
    """Return the 3x3 matrix from a frame's pixel to its place in a photograph enlarged by `scale`."""
    return np.array([[1 / scale, 0, left], [0, 1 / scale, top], [0, 0, 1]])


def camera_view(index: int) -> np.ndarray:
    if index < CUT:
        scale = 1.25
        return view(scale, 16 + index * PAN[0] / scale, 52 + index * PAN[1] / scale)
    scale = 1.05 * ZOOM ** (index - CUT)
    return view(scale, 320 - (WIDTH - 1) / 2 / scale, 245 - (HEIGHT - 1) / 2 / scale)


def render(photograph: np.ndarray, matrix: np.ndarray, width: int, height: int) -> np.ndarray:
    rows_first = matrix[[1, 0, 2]][:, [1, 0, 2]]
    channels = [
        affine_transform(channel.astype(float), rows_first, output_shape=(height, width), mode="nearest")
        for channel in np.moveaxis(photograph, -1, 0)
    ]
    return np.stack(channels, axis=-1)


def draw_object(picture: np.ndarray, left: int, top: int) -> None:
    """Paste the cat's face as a disc with a white rim."""
    face = render(data.chelsea(), view(0.5, 105, 8), OBJECT_SIZE, OBJECT_SIZE)
    offsets = np.arange(OBJECT_SIZE) - (OBJECT_SIZE - 1) / 2
    inside = OBJECT_SIZE / 2 - np.hypot(offsets[:, None], offsets)[..., None]
    face += (245 - face) * np.clip(4.5 - inside, 0, 1)
    ground = picture[top : top + OBJECT_SIZE, left : left + OBJECT_SIZE]
    ground += (face - ground) * np.clip(inside, 0, 1)


def make_frame(index: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Return a frame's RGB pixels and its true motion."""
    picture = render(data.coffee() if index < CUT else data.rocket(), camera_view(index), WIDTH, HEIGHT)
    truth: dict[str, Any] = {"index": index, "cut": index == CUT, "camera": None, "object": None}
    if index not in (0, CUT):
        to_previous = np.linalg.inv(camera_view(index - 1)) @ camera_view(index)
        truth["camera"] = (to_previous[:2].round(9) + 0.0).tolist()  # adding 0 clears negative zeros
    if index < CUT:
        left, top = (start + index * step for start, step in zip(OBJECT_START, OBJECT_STEP, strict=True))
        draw_object(picture, left, top)
        vector = [-step for step in OBJECT_STEP] if index else None
        truth["object"] = {"box": [left, top, OBJECT_SIZE, OBJECT_SIZE], "vector": vector}
    return picture.round().clip(0, 255).astype(np.uint8), truth


def main(folder: Path) -> None:
    truths = []
    with av.open(folder / "sample.mp4", "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", rate=RATE, options={"crf": "13", "preset": "slow"})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt, encoder.thread_count = WIDTH, HEIGHT, "yuv420p", 1
        # Limited range with BT.709 throughout, which every player shows alike.
        encoder.color_range = encoder.colorspace = encoder.color_primaries = encoder.color_trc = 1
        for index in range(FRAMES):
            picture, truth = make_frame(index)
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range=1)
            container.mux(stream.encode(frame))
            truths.append(truth)
        container.mux(stream.encode(None))
    header = json.dumps({"width": WIDTH, "height": HEIGHT, "rate": RATE, "cuts": [CUT]})
    lines = ",\n".join(f"  {json.dumps(truth)}" for truth in truths)
    (folder / "sample_motion.json").write_text(f'{header[:-1]}, "frames": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    main(Path(__file__).parent)
