import gc
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numba
import numpy as np
import psutil
import pytest
from blockmatch_cli.ahead import compiling_ahead

import blockmatch as bm
from blockmatch.kernels.core.clock import watch_cache
from blockmatch.kernels.core.jit import kernel
from blockmatch.util import memory
from tests.clips import moving_texture


def partners():
    return [each for each in psutil.Process().children() if "blockmatch_cli.ahead" in each.cmdline()]


@pytest.fixture
def compile_something(tmp_path_factory, monkeypatch):
    def doubled(number):
        return 2 * number

    def run():
        monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        assert kernel(doubled)(2) == 4

    yield run
    gc.unfreeze()


@pytest.mark.parametrize(("cores", "threads", "count"), [(2, None, 1), (8, 4, 1), (2, 1, 0), (1, None, 0)])
def test_one_process_helps_where_a_core_is_free_and_ends_with_the_run(
    cores, threads, count, compile_something, monkeypatch
):
    monkeypatch.setattr(memory, "usable_cores", lambda: cores)
    with compiling_ahead([bm.Settings()], threads):
        assert not partners()
        compile_something()
        compile_something()
        assert len(started := partners()) == count
        assert gc.isenabled()
    assert not any(each.is_running() for each in started)


def test_a_process_that_cannot_start_stops_nothing(compile_something, monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "usable_cores", lambda: 2)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "gone"))
    with compiling_ahead([bm.Settings()], None):
        compile_something()
        assert not partners()


@pytest.mark.parametrize("ending", ["release", "kill"])
def test_the_command_waits_for_a_claim_only_while_it_stands(ending, compile_something, monkeypatch):
    def sleep(seconds):
        waits.append(seconds)
        if ending == "kill":
            partner.kill()
        else:
            claim.unlink()

    monkeypatch.setattr(memory, "usable_cores", lambda: 2)
    with compiling_ahead([], None):
        with watch_cache(lambda name, _: names.append(name), lambda _: None):
            names, waits = [], []
            compile_something()
        (partner,) = partners()
        (claim := Path(partner.cmdline()[-1], names[0])).touch()
        monkeypatch.setattr(time, "sleep", sleep)
        compile_something()
    assert waits


def start_partner(claims, cache, *jobs):
    command = [sys.executable, "-m", "blockmatch_cli.ahead", claims]
    partner = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, env=os.environ | cache)
    pickle.dump(jobs, partner.stdin)
    return partner


@pytest.mark.parametrize("bits", [8, 12])
def test_the_partner_compiles_what_a_real_clip_needs(bits, tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with start_partner(tmp_path, cache, [bm.Settings(method="predictive")], True, bits) as partner:
        assert partner.wait() == 0
    frames = moving_texture(3, 96, 128)
    np.save(tmp_path / "clip.npy", frames if bits == 8 else frames.astype(np.uint16) << 4)
    before = set(tmp_path.rglob("*.nbc"))
    arguments = ["predict", tmp_path / "clip.npy", "--preset=fast", "--baseline=none", f"--bit-depth={bits}"]
    subprocess.run([sys.executable, "-m", "blockmatch_cli", *arguments], env=os.environ | cache, check=True)
    late = {each.name.partition(".")[0] for each in set(tmp_path.rglob("*.nbc")) - before}
    assert {each.name.partition(".")[0] for each in before} >= {"predictive", "placing"}
    assert not late & {"predictive", "compensate", "planes"}


def test_the_partner_ends_with_the_command(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with start_partner(tmp_path, cache, [bm.Settings()], False, 8) as partner:
        partner.stdin.close()
        assert partner.wait() == 0
    assert not list(tmp_path.rglob("lattice.*.nbc"))
