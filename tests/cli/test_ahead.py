import subprocess
import sys

import numba
import psutil
import pytest
from blockmatch_cli.ahead import compiling_cuts_ahead

from blockmatch.util import memory


def helpers():
    return [each for each in psutil.Process().children() if "blockmatch_cli.ahead" in each.cmdline()]


def compile_something():
    numba.njit(lambda: 0)()


@pytest.mark.parametrize(("cores", "threads", "count"), [(2, None, 1), (8, 4, 1), (2, 1, 0), (1, None, 0)])
def test_one_process_helps_where_a_core_is_free_and_ends_with_the_run(cores, threads, count, monkeypatch):
    monkeypatch.setattr(memory, "usable_cores", lambda: cores)
    with compiling_cuts_ahead(threads):
        assert not helpers()
        compile_something()
        compile_something()
        assert len(started := helpers()) == count
    assert not any(each.is_running() for each in started)


def test_a_process_that_cannot_start_stops_nothing(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "usable_cores", lambda: 2)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "gone"))
    with compiling_cuts_ahead(None):
        compile_something()
        assert not helpers()


def test_the_made_up_cut_reaches_the_kernels_of_a_real_fit():
    code = """
from blockmatch_cli.ahead import compile_cuts
from blockmatch.kernels.flow import align
from blockmatch.kernels.picture import thumbnail
compile_cuts()
assert align.settle.signatures and thumbnail.detail_of.signatures
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
