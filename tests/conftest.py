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

# Tests that compile afresh, or start clusters or many programs, have one of these in their id.
SLOW = ("test_machines", "cluster", "test_docs", "test_sample")


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: one case of each test that needs no corpus and is not slow")


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    first_cases = {item.nodeid.partition("[")[0]: item for item in reversed(items)}
    for name, item in first_cases.items():
        if "corpus" not in item.fixturenames and not any(word in name for word in SLOW):
            item.add_marker("quick")


@pytest.fixture(scope="session")
def corpus():
    """The folder of real clips, formats, flow and vectors."""
    if "BLOCKMATCH_DATA" not in os.environ:
        pytest.skip("BLOCKMATCH_DATA is not set")
    return Path(os.environ["BLOCKMATCH_DATA"])
