import numpy as np
import pytest


@pytest.fixture(scope="session")
def cloud():
    """1,200 vectors and 30 queries of 24 dimensions, near a 6-dimensional subspace."""
    random = np.random.default_rng(1)
    points = random.normal(size=(1230, 6)) @ random.normal(size=(6, 24)) + random.normal(5, 0.3, (1230, 24))
    points = points.astype(np.float32)
    points.flags.writeable = False
    return points[:1200], points[1200:]
