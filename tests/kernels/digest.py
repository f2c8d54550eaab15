"""Prints a hash of results that pass through every vector kernel.

`test_machines` runs it on other targets.
"""

import hashlib

import numpy as np

import blockmatch as bm
from tests.clips import moving_texture
from tests.scenes import flight
from tests.strategies import regrouping_always


def digest():
    rng, total = np.random.default_rng(0), hashlib.sha256()
    frames = (moving_texture(2, 53, 75) + rng.integers(0, 20, (2, 53, 75))).astype(np.uint8)
    frames[1, :20, :20] = rng.integers(0, 2, (20, 20)) * 255  # costly blocks, which reach the coarse level
    dim = frames // 8
    dim[:, 20:22, 30:33] = 250
    deep = frames.astype(np.uint16) * 257
    for pair, settings in [
        (frames, {"radius": "full"}),
        (frames, {"method": "exact", "radius": "full", "subpel": 4, "overlap": 8}),
        (frames, {"method": "full", "radius": 20, "block": 13, "cost": "sad"}),
        (frames, {"method": "full", "radius": 9, "block": 8, "cost": "satd"}),
        (deep, {"radius": "full", "block": 7, "assist": False}),
        (dim, {"preset": "measure", "block": 16}),
        (frames, {"method": "predictive", "block": 64, "min_block": 8, "rate": 300, "subpel": 4}),
    ]:
        field = bm.estimate(pair[1], pair[0], **settings)
        predicted = bm.compensate(pair[0], field)
        for part in (field.vectors, field.costs, field.confidence, predicted, bm.psnr(pair[1], predicted)):
            total.update(np.asarray(part).tobytes())
    with regrouping_always():
        for method in ("srs12", "exact"):
            total.update(bm.estimate(frames[1], frames[0], method=method, radius="full").costs.tobytes())
    for pair in (frames, deep):
        (step,) = bm.predict(pair, preset="fast")
        for part in (bm.flow(*pair), bm.flow(*pair[:, :9, :17]), step.cut, step.ssim, step.camera.matrix):
            total.update(np.asarray(part).tobytes())
        flow = bm.flow(*pair, quality="high")
        for part in (flow, bm.warp(pair[1], flow), *bm.interpolate(pair, 3)):
            total.update(part.tobytes())
    total.update(np.stack(list(bm.interpolate(flight(14, (20, 12))[::2]))).tobytes())
    total.update(np.stack(list(bm.denoise([*frames, frames[0][::-1]]))).tobytes())
    for part in (*bm.stabilize(frames), *bm.register(frames, model="local"), str(bm.scan([frames]))):
        total.update(np.asarray(part).tobytes())
    return total.hexdigest()


if __name__ == "__main__":
    print(digest())
