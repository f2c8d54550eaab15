"""What a report says about where its times were measured."""

import contextlib
import functools
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

from blockmatch.util.memory import usable_cores
from blockmatch.version import __version__


@functools.cache
def describe_hardware() -> dict[str, Any]:
    import psutil

    processor = platform.machine()
    with contextlib.suppress(OSError, IndexError):  # only Linux on x86 names the model
        processor = Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].splitlines()[0]
    return {
        "processor": processor,
        "cores": usable_cores(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "system": f"{platform.system()} {platform.machine()}",
    }


@functools.cache
def describe_versions() -> dict[str, str]:
    own = {"blockmatch": __version__, "python": platform.python_version()}
    return own | {name: metadata.version(name) for name in ("numpy", "numba", "av")}
