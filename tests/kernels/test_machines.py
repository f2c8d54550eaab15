"""Kernels give the same bytes on any CPU, stay in bounds, and are never stale."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite.binding import get_host_cpu_features

import blockmatch
from tests.kernels.digest import digest

ROOT = Path(__file__).parents[2]
X86_ONLY = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="compiles for x86")

# Runs the 512-bit, byte-dot layout on any CPU, with the instructions that it may lack spelt out.
WIDE_REGISTERS = """
from blockmatch.kernels.core import dot
from blockmatch.kernels.core.simd import I32
dot.target_cpu = lambda: dot.Cpu(512, True)
dot._native = lambda name, result, a, b, portable: portable()
dot.add_byte_dot = lambda total, a, b: total + dot._sum_pairs(dot._sum_pairs(a.to(I32) * b.to(I32, True)))
"""
PRINT_DIGEST = "from tests.kernels.digest import digest; print(digest())"

# Compiles the projection without running it, and prints its assembly.
PRINT_ASSEMBLY = """
import numba, numpy as np, blockmatch as bm
from blockmatch.kernels.pruned.projection import project_groups
from blockmatch.search.methods import srs
from blockmatch.search import job, prepared
prepared.pad = lambda *_: None
def compile_only(*arguments):
    signature = tuple(map(numba.typeof, arguments))
    project_groups.compile(signature)
    print(project_groups.inspect_asm(signature))
srs.project_groups = compile_only
frame = prepared.PreparedFrame(np.zeros((16, 16), np.uint8), 8, 16)
task = job.Job(frame, frame, bm.Settings(), bm.Grid((16, 16), 16, 16), job.Context(), job.Work())
projector = srs.projector(task, 4, 128, 1.0)
projector.fill(projector.create(), np.zeros((1, 2), int))
"""


def python(code, folder=ROOT, **environment):
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.parametrize("environment", [{"NUMBA_CPU_NAME": "generic"}, {"NUMBA_BOUNDSCHECK": "1"}], ids=str)
def test_other_builds_agree(environment):
    assert python(PRINT_DIGEST, **environment) == digest()


@X86_ONLY
def test_avx_without_avx2_agrees():
    """The features are this machine's own less AVX2 and FMA, so that it can run what is compiled."""
    features = f"{get_host_cpu_features().flatten()},-avx2,-fma"
    assert python(PRINT_DIGEST, NUMBA_CPU_NAME="sandybridge", NUMBA_CPU_FEATURES=features) == digest()


def test_the_layout_for_wide_registers_agrees(tmp_path):
    assert python(WIDE_REGISTERS + PRINT_DIGEST, NUMBA_CACHE_DIR=str(tmp_path)) == digest()


@X86_ONLY
@pytest.mark.parametrize(
    ("cpu", "features", "instruction"),
    [
        ("nehalem", "", "pmaddubsw"),
        ("bdver2", "", "vpmaddubsw"),
        ("haswell", "", "vpmaddubsw"),
        ("icelake-server", "", "vpdpbusd"),
        ("icelake-server", "-avx512vnni", "vpmaddubsw"),
        ("alderlake", "+avxvnni", "vpdpbusd"),
    ],
)
def test_each_cpu_gets_its_dot_product(cpu, features, instruction, tmp_path):
    environment = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    assert instruction in python(PRINT_ASSEMBLY, **environment)


@pytest.fixture
def copy_of_package(tmp_path):
    source = Path(blockmatch.__file__).parent
    return shutil.copytree(source, tmp_path / "blockmatch", ignore=shutil.ignore_patterns("__pycache__"))


COST = """
import numpy as np, blockmatch as bm
threes = np.full((4, 4), 3, np.uint8)
print(bm.estimate(threes, threes * 0, method="full", block=4).costs.item())
"""
ANNOUNCE_COMPILATION = """
from blockmatch.kernels.core.clock import watch_compilation
(watch := watch_compilation(lambda: print("compiling"), lambda: None)).__enter__()
"""


def test_editing_a_callee_recompiles_its_callers(copy_of_package):
    assert python(COST, copy_of_package.parent) == "144"
    with (copy_of_package / "kernels" / "block" / "cost.py").open("a") as file:
        file.write('_TERMS["ssd"] = [lambda *arguments: _squared(*arguments) * 2]\n')
    assert python(COST, copy_of_package.parent) == "288"


def test_damaged_cache_files_are_replaced(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    python(COST, **cache)
    first, *others = files = sorted(tmp_path.rglob("*.nbc"))
    first.write_bytes(b"")
    for file in others:
        content = bytearray(file.read_bytes())
        content[len(content) // 4] ^= 1
        file.write_bytes(content)
    damaged = [file.read_bytes() for file in files]
    assert python(COST, **cache) == "144"
    mended = [file.read_bytes() for file in files]
    assert len(others) > 0 and not set(damaged) & set(mended)
    assert python(ANNOUNCE_COMPILATION + COST, **cache) == "144"


def test_no_writable_cache_folder(copy_of_package):
    for folder in (copy_of_package / "kernels").glob("[!_]*"):
        blocked = folder / "__pycache__"
        blocked.touch()  # a file in the way stops even root
    places = {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked), "NUMBA_CACHE_DIR": str(blocked)}
    assert python(COST, copy_of_package.parent, **places) == "144"
