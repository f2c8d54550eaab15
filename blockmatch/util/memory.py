"""How much memory is left, and how many cores may be used."""

import contextlib
import functools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from blockmatch.errors import LimitError

NEGLIGIBLE_BYTES = 2**27  # too few to be worth a look at the free memory
_PROCESS = Path("/proc/self")
# The limit, the usage, and the keys of the file cache in memory.stat: for cgroup v2, then v1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file", "active_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file", "total_active_file"),
)
_QUOTA_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))


def check_memory(size: int, what: str, advice: str = "") -> None:
    """Refuse a job that would not fit."""
    if size > NEGLIGIBLE_BYTES and size > (free := available_bytes()):
        shortage = f"{what} would need {size / 1e9:.2f} GB of memory, and {free / 1e9:.2f} GB is free"
        raise LimitError(f"{shortage}; {advice}" if advice else shortage)


def available_bytes() -> int:
    """Free memory, or what a cap on this process, its container or its SLURM job leaves."""
    import psutil

    process = psutil.Process()
    usage = process.memory_info()
    limits = [psutil.virtual_memory().available, *_left_in_groups(usage.rss)]
    if hasattr(psutil, "RLIMIT_AS"):
        for resource, used in ((psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data)):
            if (cap := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                limits.append(cap - used)
    per_core = _slurm("MEM_PER_CPU") * (_slurm("CPUS_ON_NODE") or _slurm("CPUS_PER_TASK"))
    if megabytes := _slurm("MEM_PER_NODE") or per_core:
        limits.append(megabytes * 2**20 - usage.rss)
    return max(0, min(limits))


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if its container or its SLURM job says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE") or cores, *_core_quotas())


def _slurm(name: str) -> int:
    """0 if there is no such limit. Not every cluster enforces one through cgroups."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _left_in_groups(own_bytes: int) -> Iterator[int]:
    """Other processes in a group take from its limit too. Cached files do not: the kernel drops them."""
    for group in _control_groups("memory"):
        for limit_file, usage_file, *cache_keys in _MEMORY_FILES:
            with contextlib.suppress(OSError, ValueError):  # the other version, or "max"
                limit = int((group / limit_file).read_text())
                yield limit - own_bytes
                counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                cached = sum(int(counts.get(key, 0)) for key in cache_keys)
                yield limit - int((group / usage_file).read_text()) + cached


@functools.cache  # every search asks
def _core_quotas() -> list[int]:
    quotas = []
    for group in _control_groups("cpu"):
        for files in _QUOTA_FILES:
            with contextlib.suppress(OSError, ValueError):  # the other version, or "max"
                quota, period = (int(word) for name in files for word in (group / name).read_text().split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of those above it, any of which may set a limit."""
    try:
        memberships, mounts = (
            os.fsdecode((_PROCESS / name).read_bytes()) for name in ("cgroup", "mountinfo")
        )
    except OSError:  # not Linux
        return
    for controllers, path in re.findall(r"^\d+:([^:]*):(.*)$", memberships, re.MULTILINE):
        if controllers and controller not in controllers.split(","):
            continue
        kind = rf"cgroup \S* \S*\b{controller}\b" if controllers else "cgroup2 "
        for found in re.findall(rf"^\S+ \S+ \S+ (\S+) (\S+) .* - {kind}", mounts, re.MULTILINE):
            # mountinfo writes spaces and backslashes in octal.
            root, folder = (
                re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), each) for each in found
            )
            # A container's mount starts at its own group.
            inner = Path(path).relative_to(root) if Path(path).is_relative_to(root) else Path()
            yield from (folder / each for each in (inner, *inner.parents))
