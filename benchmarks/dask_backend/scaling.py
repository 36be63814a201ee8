"""Memory, speed and scaling on a Dask cluster: python -m benchmarks.dask_scale

Writes 2.4 GB at a time to the temporary directory. The exit status is 1 if a result is incorrect
or a job exceeds its memory limit. KMeans is compared with dask-ml if that is installed. Run the
memory part without dask-ml: Dask then imports sparse and Numba, about 60 MB per worker.
"""

import argparse
import math
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from distributed import Client, wait

import weuclid as we

from ..harness import reference
from ..harness.definitions import TOLERANCES
from ..harness.timing import time_once
from . import peers
from .cluster import get_peak_bytes, start_cluster

COLUMN_COUNT = 20
NEIGHBOR_COUNT = 10
BLOCK_ROWS = 100_000
MATRIX_BLOCK_ROWS = 4000
WORKER_COUNT = 2
TARGET_RATIO = 2
KMEANS_TARGET_RATIO = 3
CLUSTER_COUNT = 32
KMEANS_ITERATION_COUNT = 10

# Per worker, including the interpreter and its libraries.
MEMORY_LIMIT_BYTES = 400 * 10**6
# The size of the memory benchmark's data, as a multiple of all workers' combined limit.
DATA_TO_LIMIT_RATIO = 3
MEMORY_QUERY_COUNT = 100
GROWTH_QUERY_COUNT = 1000
# The relative tolerance on a mean of squared distances, whose reference is a float64 variance.
MEAN_TOLERANCE = 1e-10

WEUCLID_RUN_COUNT = 3
PEER_RUN_COUNT = 2
# Beyond these column counts SciPy's cdist runs once and its tree not at all: both are far behind.
MAX_REPEATED_SCIPY_COLUMNS = 16
MAX_TREE_COLUMNS = 8


def run_memory_benchmark(directory: Path, size_factor: float) -> None:
    """Run jobs on files larger than the cluster's memory, and print the workers' peak usage."""
    print(f"Memory: {WORKER_COUNT} workers, no spilling")
    block_bytes = BLOCK_ROWS * COLUMN_COUNT * np.dtype(np.float64).itemsize
    data_bytes = size_factor * DATA_TO_LIMIT_RATIO * WORKER_COUNT * MEMORY_LIMIT_BYTES
    block_count = math.ceil(data_bytes / block_bytes)
    data = _generate_data(block_count * BLOCK_ROWS, COLUMN_COUNT)
    weights = _generate_weights(COLUMN_COUNT)
    names = [f"c{index}" for index in range(COLUMN_COUNT)]
    # The mean squared distance to the mean is the weighted sum of the variances.
    expected_mean = (data.var(axis=0) @ weights).compute()
    row_indices = np.arange(MEMORY_QUERY_COUNT) * (len(data) // MEMORY_QUERY_COUNT)
    queries = data[row_indices].compute()

    def check_search(client: Client, job_name: str, rows: Any, w: Any) -> None:
        search = we.nearest(rows, queries, k=NEIGHBOR_COUNT, w=w)
        neighbors = _run_within_limit(client, job_name, data.nbytes, search.compute)
        _exit_if_incorrect(job_name, is_correct=(neighbors.indices[:, 0] == row_indices).all())

    def check_kmeans(client: Client, job_name: str, table: dd.DataFrame, w: Any) -> None:
        model = we.KMeans(
            CLUSTER_COUNT, feature_weights=w, max_iter=KMEANS_ITERATION_COUNT, random_state=0
        )
        _run_within_limit(client, job_name, data.nbytes, partial(model.fit, table))
        # Any clustering has less inertia than one cluster at the mean.
        _exit_if_incorrect(job_name, is_correct=0 < model.inertia_ < len(data) * expected_mean)

    def check_mean(client: Client, job_name: str, distances: Any) -> None:
        mean = _run_within_limit(client, job_name, data.nbytes, (distances**2).mean().compute)
        _exit_if_incorrect(job_name, is_correct=np.isclose(mean, expected_mean, MEAN_TOLERANCE, 0))

    with TemporaryDirectory(dir=directory) as data_directory:
        table = dd.from_dask_array(data, names)
        table.to_parquet(data_directory, compression=None, use_dictionary=False, write_index=False)
        with start_cluster(
            directory, WORKER_COUNT, memory_limit_bytes=MEMORY_LIMIT_BYTES
        ) as client:
            weights_by_name = dict(zip(names, weights, strict=True))
            table = dd.read_parquet(data_directory)
            check_mean(client, "distance_to, Parquet", we.distance_to(table, w=weights_by_name))
            check_search(client, "nearest, Parquet", table, weights_by_name)
            check_kmeans(client, "KMeans.fit, Parquet", table, weights_by_name)

    with TemporaryDirectory(dir=directory) as data_directory:
        da.to_npy_stack(data_directory, data)
        stored = da.from_npy_stack(data_directory, mmap_mode=None)
        with start_cluster(
            directory, WORKER_COUNT, memory_limit_bytes=MEMORY_LIMIT_BYTES
        ) as client:
            check_search(client, "nearest, .npy files", stored, weights)
            check_mean(client, "distance_to, .npy files", we.distance_to(stored, w=weights))


def run_speed_benchmark(directory: Path, size_factor: float) -> None:
    """Print weuclid's ratio to the fastest peer that is applied to each block."""
    print(f"Speed: {WORKER_COUNT} workers, against the fastest peer applied to each block")
    with start_cluster(directory, WORKER_COUNT):
        _compare_cdist(round(size_factor * 16_000), 10)
        _compare_cdist(round(size_factor * 12_000), 50)
        _compare_nearest(10_000, round(size_factor * 800_000), 3)
        _compare_nearest(2000, round(size_factor * 400_000), 20)
        _compare_nearest(1000, round(size_factor * 200_000), 100)
        _compare_kmeans(round(size_factor * 2_000_000), COLUMN_COUNT)


def run_growth_benchmark(directory: Path, size_factor: float) -> None:
    """Print weuclid's time by row count and worker count."""
    print(f"Growth: seconds, on {COLUMN_COUNT} columns held by the workers")
    search_title = f"nearest, {GROWTH_QUERY_COUNT} queries"
    print(f"  {'workers':>7} {'rows':>10} {'distance_to':>12} {search_title:>22}")
    weights = _generate_weights(COLUMN_COUNT)
    queries = _generate_queries(GROWTH_QUERY_COUNT, COLUMN_COUNT)

    def compute_max_distance(data: da.Array) -> float:
        return we.distance_to(data, w=weights).max().compute()

    for worker_count in (1, WORKER_COUNT):
        with start_cluster(directory, worker_count):
            for full_row_count in (400_000, 800_000, 1_600_000):
                row_count = round(size_factor * full_row_count)
                data = _persist_array(_generate_data(row_count, COLUMN_COUNT))
                _, center_seconds = _time_best_run(partial(compute_max_distance, data))
                _, search_seconds = _time_best_run(partial(_search_weuclid, data, queries, weights))
                times = f"{center_seconds:12.2f} {search_seconds:22.2f}"
                print(f"  {worker_count:7} {row_count:10,} {times}")


def main() -> None:
    benchmarks = {
        "memory": run_memory_benchmark,
        "speed": run_speed_benchmark,
        "growth": run_growth_benchmark,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=benchmarks)
    parser.add_argument(
        "--size-factor", type=float, default=1.0, help="multiplies the row counts (default: 1)"
    )
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory:
        for name in [arguments.only] if arguments.only else benchmarks:
            benchmarks[name](Path(directory), arguments.size_factor)


def _generate_data(
    row_count: int, column_count: int, *, block_rows: int = BLOCK_ROWS, seed: int = 0
) -> da.Array:
    rng = da.random.default_rng(seed)
    return rng.random((row_count, column_count), chunks=(block_rows, column_count))


def _generate_weights(column_count: int) -> np.ndarray:
    return np.random.default_rng(1).uniform(0.25, 4, column_count)


def _generate_queries(query_count: int, column_count: int) -> np.ndarray:
    return np.random.default_rng(2).random((query_count, column_count))


def _persist_array(array: da.Array) -> da.Array:
    array = array.persist()
    wait(array)
    return array


def _time_best_run(call: Callable[[], Any], run_count: int = PEER_RUN_COUNT) -> tuple[Any, float]:
    """Return the output and the duration in seconds of the fastest of `run_count` runs."""
    return min((time_once(call) for _ in range(run_count)), key=lambda run: run[1])


def _exit_if_incorrect(job_name: str, *, is_correct: bool) -> None:
    if not is_correct:
        sys.exit(f"{job_name}: INCORRECT")


def _run_within_limit(
    client: Client, job_name: str, data_bytes: int, call: Callable[[], Any]
) -> Any:
    """Return the output of `call`. Exit if a worker restarted or exceeded MEMORY_LIMIT_BYTES."""
    initial_process_ids = get_peak_bytes(client).keys()
    output, seconds = time_once(call)
    peak_bytes = get_peak_bytes(client)
    max_bytes = max(peak_bytes.values())
    size_ratio = data_bytes / (WORKER_COUNT * MEMORY_LIMIT_BYTES)
    print(
        f"  {job_name:24} {data_bytes / 1e9:.2f} GB, {size_ratio:.1f}x the combined limit: "
        f"{seconds:.1f} s, "
        f"peak {max_bytes / 1e6:.0f} of {MEMORY_LIMIT_BYTES / 1e6:.0f} MB per worker"
    )
    if peak_bytes.keys() != initial_process_ids or max_bytes > MEMORY_LIMIT_BYTES:
        sys.exit(f"{job_name}: a worker exceeded its limit of {MEMORY_LIMIT_BYTES} bytes")
    return output


def _compute_block_corners(matrix: da.Array) -> np.ndarray:
    """Compute every block but return only its first 2 x 2 elements, so no transfer is timed."""
    corners = matrix.map_blocks(lambda block: block[:2, :2].copy(), chunks=(2, 2), dtype=float)
    return corners.compute()


def _search_weuclid(data: da.Array, queries: np.ndarray, weights: np.ndarray) -> Any:
    return we.nearest(data, queries, k=NEIGHBOR_COUNT, w=weights).compute()


def _print_ratio(
    job_name: str,
    seconds: float,
    peer_seconds: dict[str, float],
    *,
    target_ratio: float = TARGET_RATIO,
) -> None:
    ratio = min(peer_seconds.values()) / seconds
    peer_times = ", ".join(f"{name} {time:.2f} s" for name, time in peer_seconds.items())
    target = f"target {target_ratio}x {'met' if ratio >= target_ratio else 'MISSED'}"
    print(f"  {job_name:30} {seconds:.2f} s; {peer_times}: {ratio:.2f}x, {target}")


def _compare_cdist(row_count: int, column_count: int) -> None:
    job_name = f"cdist {row_count}x{row_count}x{column_count}"
    XA, XB = (
        _persist_array(
            _generate_data(row_count, column_count, block_rows=MATRIX_BLOCK_ROWS, seed=seed)
        )
        for seed in (3, 4)
    )
    weights = _generate_weights(column_count)
    corners, seconds = _time_best_run(
        lambda: _compute_block_corners(we.cdist(XA, XB, w=weights)), WEUCLID_RUN_COUNT
    )
    expected = reference.compute_distance_matrix(*dask.compute(XA[:2], XB[:2]), weights)
    error = reference.compute_max_error(corners[:2, :2], expected)
    _exit_if_incorrect(job_name, is_correct=error < TOLERANCES["float64"])

    def run_peer(name: str) -> np.ndarray:
        return _compute_block_corners(peers.build_distance_matrix(name, XA, XB, weights))

    peer_seconds = {}
    for name in peers.MATRIX_FUNCTIONS:
        is_slow = name == "SciPy" and column_count > MAX_REPEATED_SCIPY_COLUMNS
        run_count = 1 if is_slow else PEER_RUN_COUNT
        peer_corners, peer_seconds[name] = _time_best_run(partial(run_peer, name), run_count)
        _exit_if_incorrect(job_name, is_correct=np.allclose(corners, peer_corners))
    _print_ratio(job_name, seconds, peer_seconds)


def _compare_nearest(query_count: int, row_count: int, column_count: int) -> None:
    job_name = f"nearest {query_count}x{row_count}x{column_count}"
    data = _persist_array(_generate_data(row_count, column_count))
    queries = _generate_queries(query_count, column_count)
    weights = _generate_weights(column_count)
    neighbors, seconds = _time_best_run(
        partial(_search_weuclid, data, queries, weights), WEUCLID_RUN_COUNT
    )
    peer_seconds = {}
    for name in peers.SEARCH_FUNCTIONS if column_count <= MAX_TREE_COLUMNS else ["scikit-learn"]:
        search = partial(
            peers.compute_nearest_indices, name, data, queries, NEIGHBOR_COUNT, weights
        )
        peer_indices, peer_seconds[name] = _time_best_run(search)
        _exit_if_incorrect(job_name, is_correct=(neighbors.indices == peer_indices).all())
    _print_ratio(job_name, seconds, peer_seconds)


def _compare_kmeans(row_count: int, column_count: int) -> None:
    """Time unweighted fits, as the peers have no weights, from the same initial centers."""
    job_name = f"KMeans.fit {row_count}x{column_count}, k={CLUSTER_COUNT}"
    data = _persist_array(_generate_data(row_count, column_count))
    initial_centers = data[:CLUSTER_COUNT].compute()
    model = we.KMeans(CLUSTER_COUNT, init=initial_centers, max_iter=KMEANS_ITERATION_COUNT, tol=0)
    _, seconds = _time_best_run(partial(model.fit, data), WEUCLID_RUN_COUNT)
    peer_seconds = {}
    for name, fit in peers.KMEANS_FUNCTIONS.items():
        peer_fit = partial(fit, data, initial_centers, model.n_iter_)
        peer_centers, peer_seconds[name] = _time_best_run(peer_fit)
        _exit_if_incorrect(job_name, is_correct=np.allclose(model.cluster_centers_, peer_centers))
    _print_ratio(job_name, seconds, peer_seconds, target_ratio=KMEANS_TARGET_RATIO)
