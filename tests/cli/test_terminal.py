"""Streams that fail, help, and what Windows leaves to the program."""

import contextlib
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from blockmatch_cli import main as entry
from blockmatch_cli.wildcards import expand_wildcards

from tests.clips import moving_texture

POSIX_ONLY = pytest.mark.skipif(os.name != "posix", reason="redirects as sh does")


def blockmatch(line, **streams):
    command = ["sh", "-c", f'exec "$0" -m blockmatch_cli {line}', sys.executable]
    return subprocess.run(
        command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams, text=True
    )


@pytest.fixture
def broken_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@POSIX_ONLY
@pytest.mark.parametrize("option", ["--version", "--help"])
def test_unusable_standard_output(option, broken_pipe):
    closed, broken = blockmatch(f"{option} >&-"), blockmatch(option, stdout=broken_pipe)
    assert (closed.returncode, closed.stderr) == (1, "error: standard output is closed\n")
    assert (broken.returncode, broken.stderr) == (1, "error: cannot write to standard output (Broken pipe)\n")


@POSIX_ONLY
def test_a_broken_pipe_does_not_cost_the_report(broken_pipe, tmp_path):
    np.save(tmp_path / "clip.npy", moving_texture(2, 32, 32))
    result = blockmatch("predict clip.npy --report run.html", stdout=broken_pipe, cwd=tmp_path)
    assert result.returncode == 1
    assert "</html>" in (tmp_path / "run.html").read_text("utf-8")


@POSIX_ONLY
def test_unusable_standard_error_changes_nothing_else(broken_pipe):
    for result in (blockmatch("nonsense 2>&-"), blockmatch("nonsense", stderr=broken_pipe)):
        assert (result.returncode, result.stdout) == (2, "")


@pytest.mark.parametrize("command", ["", *(each.callback.__name__ for each in entry.app.registered_commands)])
def test_flags_show_no_type(command, capsys):
    assert entry.main([*command.split(), "--help"]) == 0
    shown = capsys.readouterr().out
    assert "Show this message" in shown and "bool>" not in shown


def test_wildcards_on_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("b[1].npy", "b1.npy"):
        np.save(name, moving_texture(2, 32, 32))
    for name in ("1.png", "2.png"):
        (tmp_path / name).touch()
    assert expand_wildcards("b[1]*") == ["b[1].npy"]
    for kept in ("b[1].npy", "*.png", "*.mp4"):
        assert expand_wildcards(kept) == [kept]
    monkeypatch.setattr(entry, "sys", SimpleNamespace(platform="win32", stdout=sys.stdout))
    assert entry.main(["export", "*.np?", "-o", "out", "--preset", "fast"]) == 0
    assert sorted(each.name for each in tmp_path.glob("out/*.npz")) == ["b1.npz", "b[1].npz"]


@POSIX_ONLY
def test_a_terminal_shows_compilation_going_on():
    code = """
import time, numba
from blockmatch_cli.terminal import progress_bar
@numba.extending.overload(time.sleep)
def slow_to_compile(seconds):
    time.sleep(0.5)
    return lambda seconds: None
with progress_bar("clip", 1):
    numba.njit(lambda: time.sleep(1))()
"""
    screen, terminal = os.openpty()
    with subprocess.Popen([sys.executable, "-c", code], stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        shown = b""
        with os.fdopen(screen, "rb", buffering=0) as lines, contextlib.suppress(OSError):  # Linux ends it so
            for line in lines:
                shown += line
    assert shown.count(b"Compiling kernels") == 1 and b"functions compiled" in shown
