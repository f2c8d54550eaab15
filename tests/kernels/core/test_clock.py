from types import SimpleNamespace

import pytest

from blockmatch.kernels.core import clock


def test_windows_cycles_become_seconds(monkeypatch):
    """On a pretend 3 GHz thread, which loses its core for much of the calibration."""
    thread = SimpleNamespace(wall=0.0, busy=0.0)

    def perf_counter():
        thread.wall += 1e-6
        thread.busy += 1e-6 * (thread.wall > 0.002)
        return thread.wall

    def query(handle, count):
        count.contents.value = round(thread.busy * 3e9)

    monkeypatch.setattr(clock, "time", SimpleNamespace(perf_counter=perf_counter))
    thread_time = clock._cycle_clock(SimpleNamespace(QueryThreadCycleTime=query))
    started = thread_time()
    thread.busy += 0.0002
    assert thread_time() - started == pytest.approx(0.0002, rel=0.01)
