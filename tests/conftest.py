import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Seeded and quick; no deadline, because the first example pays for compilation.
settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def corpus():
    """The folder of real clips, formats, flow and vectors."""
    if "BLOCKMATCH_DATA" not in os.environ:
        pytest.skip("BLOCKMATCH_DATA is not set")
    return Path(os.environ["BLOCKMATCH_DATA"])
