"""Allocation failure, memory leaks, results above 2**31 elements, and scaling with size."""

import math
import platform
import time
from functools import partial

import numpy as np
import pytest

import weuclid as we
from tests.helpers import reference as ref
from tests.helpers.assertions import assert_close
from tests.helpers.processes import MEMORY_ALLOWANCE_BYTES, measure_peak_memory, run_in_subprocess
from tests.reliability import scenarios


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tunes glibc's allocator")
@pytest.mark.skipif(
    scenarios.IS_ASAN_ENABLED, reason="AddressSanitizer reserves its memory up front"
)
def test_failed_allocation_raises_memory_error():
    # Freed blocks are unmapped, so each call must map new memory.
    run_in_subprocess(
        scenarios.run_with_memory_limit, MALLOC_MMAP_THRESHOLD_="16384", MALLOC_ARENA_MAX="1"
    )


@pytest.mark.skipif(scenarios.IS_ASAN_ENABLED, reason="takes minutes under AddressSanitizer")
def test_100_000_calls_do_not_leak():
    run_in_subprocess(scenarios.detect_leaks)


@pytest.mark.slow
def test_pdist_above_2_to_the_31_elements(rng):
    n = 65_537
    X = rng.random((n, 3))
    out = we.pdist(X, dtype=np.float32)
    assert len(out) > 2**31
    assert out.min() > 0  # new pages are zero, so every element was written
    for i in [*range(0, n - 300, 997), *range(n - 300, n - 1)]:
        start, expected = i * (2 * n - i - 1) // 2, ref.cdist(X[i : i + 1], X[i + 1 :])[0]
        assert_close(out[start : start + len(expected)], expected, dtype=np.float32)
    assert start == len(out) - 1


@pytest.mark.slow
def test_cdist_above_2_to_the_31_elements(rng):
    A, B = rng.random((46_349, 3)), rng.random((46_351, 3))
    out = we.cdist(A, B, dtype=np.float32)
    assert out.size > 2**31
    assert out.min() > 0
    assert_close(out[-30:], ref.cdist(A[-30:], B), dtype=np.float32)
    assert_close(out[:, -30:], ref.cdist(A, B[-30:]), dtype=np.float32)


def fit_kmeans(X):
    pytest.importorskip("sklearn")
    return we.KMeans(50, init=X[:50], n_init=1, max_iter=10, tol=0).fit(X)


# Row count, column count, a job that is linear in the row count, and the maximum bytes per row
# of its result and working copy.
SCALING_CASES = {
    "cdist": (2003, 101, lambda X: we.cdist(X, X[:1997]), 8 * 1997),
    "cdist_thin": (1_000_003, 7, lambda X: we.cdist(X[:1], X), 8),
    "skip": (2003, 50, lambda X: we.cdist(X, X[:1997], missing="skip"), 8 * 1997),
    "pdist": (90_001, 23, lambda X: we.pdist(X[: 10 * math.isqrt(len(X))]), 8 * 50),
    "mean": (2_000_003, 5, we.distance_to, 8),
    "groups": (2_000_003, 5, lambda X: we.distance_to(X, by=np.arange(len(X)) % 100_003), 32),
    "tree": (100_003, 3, lambda X: we.nearest(X, X[: len(X) // 10], k=10), 16 + 8 * 3 + 8),
    "quantized": (50_021, 101, lambda X: we.nearest(X, X[:1009], k=10), 8 * 101),
    "assignment": (1_000_003, 32, lambda X: we.nearest(X[:16], X), 16),
    "within": (50_021, 20, lambda X: we.within(X, X[:1009], radius=0.9), 8 * 20),
    "kmeans": (100_003, 40, fit_kmeans, 8 * 40),
}


def measure_cpu_seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row_count", "column_count", "job", "row_bytes"), SCALING_CASES.values(), ids=SCALING_CASES
)
def test_time_and_memory_scale_linearly(
    rng, set_num_threads, row_count, column_count, job, row_bytes
):
    X = rng.random((10 * row_count, column_count))
    assert measure_peak_memory(lambda: job(X)) < MEMORY_ALLOWANCE_BYTES + row_bytes * len(X)
    set_num_threads(1)
    small_seconds, large_seconds = (
        min(measure_cpu_seconds(partial(job, x)) for _ in range(3)) for x in (X[:row_count], X)
    )
    # Linear growth gives a ratio of 10 plus cache misses; quadratic growth gives 100.
    assert large_seconds < 30 * small_seconds
