"""How much memory is left."""

import contextlib
from pathlib import Path

_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_bytes() -> int:
    """Free memory, or what a cap on this process or its container leaves."""
    import psutil

    process, limits = psutil.Process(), [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS"):
        usage = process.memory_info()
        for resource, used in ((psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data)):
            if (cap := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                limits.append(cap - used)
        with contextlib.suppress(OSError, ValueError):  # no container, or "max"
            limits.append(int(_CGROUP_LIMIT.read_text()) - usage.rss)
    return max(0, min(limits))
