"""Clips and a cluster for the tests of sweeps and split runs."""

import contextlib

import numpy as np
import psutil
import pytest

from tests.clips import moving_texture


def noisy_frames(count, height=48, width=64):
    """Moving texture in which every frame predicts a little differently."""
    noise = np.random.default_rng(0).integers(0, 12, (count, height, width), np.uint8)
    return moving_texture(count, height, width) + noise


@contextlib.contextmanager
def two_workers():
    """A client of a real scheduler and two single-thread worker processes, all on loopback."""
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def kill_a_worker(client):
    """Kill one of this cluster's own worker processes. Its nanny starts another."""
    psutil.Process(next(iter(client.cluster.workers.values())).pid).kill()
