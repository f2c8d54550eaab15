"""A real scheduler and two single-thread worker processes, all on loopback."""

import contextlib

import pytest


@contextlib.contextmanager
def two_workers():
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
    next(iter(client.cluster.workers.values())).process.process.kill()
