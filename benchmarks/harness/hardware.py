"""The machine's measured limits: matrix multiplication rate and memory bandwidth."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from . import threads, timing
from .definitions import OperationCounts

BUDGET_SECONDS = 0.15
# Rows and columns of a product that is large enough for BLAS to reach its peak rate.
MATMUL_SIZE = 1152
# 512 MB of float64, far larger than the caches.
BANDWIDTH_ELEMENT_COUNT = 2**26


def compute_utilization(
    counts: OperationCounts, seconds: float, thread_count: int
) -> tuple[float, str]:
    """Return the roofline time as a fraction of `seconds`, and the name of the binding limit.

    A method that prunes rows, uses narrower types or stays in cache can exceed 1.
    """
    multiply_add_rate = measure_multiply_add_rate(counts.precision, thread_count)
    min_seconds, limit_name = max(
        (counts.multiply_add_count / multiply_add_rate, "matmul"),
        (counts.byte_count / measure_memory_bandwidth(thread_count), "memory"),
    )
    return min_seconds / seconds, limit_name


@cache
def measure_multiply_add_rate(precision: str, thread_count: int) -> float:
    """Return the multiply-adds per second of NumPy's matmul."""
    a, b, product = np.ones((3, MATMUL_SIZE, MATMUL_SIZE), dtype=precision)
    timing.wait_until_idle()
    with threads.limit_threads(thread_count):
        seconds = timing.measure_best_seconds(lambda: np.matmul(a, b, out=product), BUDGET_SECONDS)
    return MATMUL_SIZE**3 / seconds


@cache
def measure_memory_bandwidth(thread_count: int) -> float:
    """Return the bytes read per second from main memory."""
    values = np.ones(BANDWIDTH_ELEMENT_COUNT)
    chunks = np.array_split(values, thread_count)
    timing.wait_until_idle()
    with ThreadPoolExecutor(thread_count) as pool:
        # NumPy's max is vectorized and releases the GIL.
        seconds = timing.measure_best_seconds(
            lambda: list(pool.map(np.max, chunks)), BUDGET_SECONDS
        )
    return values.nbytes / seconds
