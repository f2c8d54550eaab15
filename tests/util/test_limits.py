"""Limits on cores and memory, from pretend cgroup trees and SLURM variables."""

import os
from types import SimpleNamespace

import psutil
import pytest

from blockmatch.util import memory

GB = 2**30
V2 = ("0::/job/step", "1 0 0:1 / {} rw shared:9 - cgroup2 cgroup2 rw,nsdelegate")
V1 = (
    "5:cpuset:/other\n4:memory:/job/step\n3:cpu,cpuacct:/job/step\n0::/",
    "1 0 0:1 / {0}/cpuset rw - cgroup cgroup rw,cpuset\n"
    "2 0 0:2 / {0}/memory rw - cgroup cgroup rw,memory\n"
    "3 0 0:3 / {0}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct",
)
V1_CONTAINER = (V1[0], V1[1].replace(" / ", " /job/step "))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Gives the cores and gigabytes left to a process of 1 GB, on a machine with 64 cores and 100 GB free."""
    monkeypatch.setattr(memory, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100 * GB))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=GB))
    monkeypatch.delattr(psutil, "RLIMIT_AS", raising=False)

    def limits(layout=(), files=(), slurm=()):
        monkeypatch.setattr(os, "environ", {f"SLURM_{name}": value for name, value in dict(slurm).items()})
        mount = tmp_path / "control groups"
        for name, text in zip(("cgroup", "mountinfo"), layout, strict=False):
            (tmp_path / name).write_text(text.format(str(mount).replace(" ", "\\040")) + "\n")
        for name, content in dict(files).items():
            (mount / name).parent.mkdir(parents=True, exist_ok=True)
            (mount / name).write_text(f"{content}\n")
        return memory.usable_cores(), memory.available_bytes() / GB

    memory._core_quotas.cache_clear()
    yield limits
    memory._core_quotas.cache_clear()


def v1_files(group, quota, limit):
    return {
        f"cpu,cpuacct/{group}/cpu.cfs_quota_us": quota,
        f"cpu,cpuacct/{group}/cpu.cfs_period_us": 100_000,
        f"memory/{group}/memory.limit_in_bytes": limit,
    }


@pytest.mark.parametrize(
    ("layout", "files", "expected"),
    [
        ((), {}, (64, 100)),
        (V2, {"job/step/cpu.max": "max 100000", "job/step/memory.max": "max"}, (64, 100)),
        (V2, {"job/step/cpu.max": "150000 100000", "job/step/memory.max": 8 * GB}, (2, 7)),
        (V2, {"job/cpu.max": "1000 100000", "job/memory.max": 4 * GB, "job/step/memory.max": 8 * GB}, (1, 3)),
        (V2, {"cpu.max": "400000 100000", "memory.max": 4 * GB, "other/memory.max": 2 * GB}, (4, 3)),
        (V1, v1_files("job/step", -1, 2**63 - 4096), (64, 100)),
        (V1, v1_files("job/step", -1, 2**63 - 4096) | v1_files("job", 300_000, 6 * GB), (3, 5)),
        (V1_CONTAINER, v1_files(".", 200_000, 2 * GB), (2, 1)),
    ],
)
def test_control_groups(machine, layout, files, expected):
    assert machine(layout, files) == expected


def test_other_processes_count_and_cached_files_do_not(machine):
    stat = f"anon {3 * GB}\nactive_file {GB}\ninactive_file {3 * GB}"
    assert (
        machine(V2, {"job/memory.max": 8 * GB, "job/memory.current": 7 * GB, "job/memory.stat": stat})[1] == 5
    )


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"CPUS_PER_TASK": "4", "CPUS_ON_NODE": "8", "MEM_PER_CPU": "1024"}, (4, 7)),
        ({"CPUS_ON_NODE": "8", "MEM_PER_NODE": "3072"}, (8, 2)),
        ({"CPUS_PER_TASK": "128", "MEM_PER_NODE": "0"}, (64, 100)),
        ({"CPUS_PER_TASK": "", "MEM_PER_NODE": "lots"}, (64, 100)),
    ],
)
def test_slurm(machine, variables, expected):
    assert machine(slurm=variables) == expected
