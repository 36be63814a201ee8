"""A local cluster for the Dask benchmark, and its workers' peak memory."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dask
from distributed import Client, LocalCluster

# A job must fit in memory without spilling to disk or pausing a worker.
NO_SPILLING_CONFIG = {
    f"distributed.worker.memory.{key}": False for key in ("target", "spill", "pause")
}


@contextmanager
def start_cluster(
    directory: Path, worker_count: int, *, memory_limit_bytes: int | None = None
) -> Iterator[Client]:
    """Start single-threaded worker processes, which are killed near `memory_limit_bytes`."""
    with (
        dask.config.set(NO_SPILLING_CONFIG),
        LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            memory_limit=memory_limit_bytes,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=directory,
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def get_peak_bytes(client: Client) -> dict[int, int]:
    """Return each worker's peak resident memory, by process id. Requires Linux."""

    def read_peak_bytes() -> tuple[int, int]:
        status = Path("/proc/self/status").read_text()
        return os.getpid(), 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])

    return dict(client.run(read_peak_bytes).values())
