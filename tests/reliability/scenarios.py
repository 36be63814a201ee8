"""Scenarios that could crash or hang their process, each run by `run_in_subprocess`."""

import ctypes
import faulthandler
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import weuclid as we

IS_ASAN_ENABLED = "asan" in os.environ.get("LD_PRELOAD", "")
MIN_STACK_BYTES = os.sysconf("SC_THREAD_STACK_MIN") if os.name == "posix" else 0
X = np.random.default_rng(0).random((40_000, 12))
W = np.arange(1.0, 13)
CALLS = {  # each is large enough to run in parallel
    "paired": lambda: we.euclidean(X, X[::-1], W),
    "cdist": lambda: we.cdist(X[:400], X[:700], w=W),
    "pdist": lambda: we.pdist(X[:800], w=W, dtype=np.float32),
    "skip": lambda: we.cdist(X[:3], X, missing="skip"),
    "mean": lambda: we.contributions(X, w=W, scale=True),
    "median": lambda: we.distance_to(X, "median", by=np.arange(len(X)) % 101),
    "quantized": lambda: we.nearest(X, X[:100], k=5, w=W).indices,
    "tree": lambda: we.nearest(X[:20_000, :2], k=2).indices,
    "assignment": lambda: we.nearest(X[:16], X).indices,
    "within": lambda: we.within(X[:4000], X[:200], radius=1).distances,
}


def compute_result(name):
    return CALLS[name]()


def compute_serial_results():
    """Return the single-threaded result of each of CALLS, then set the thread count to 4."""
    we.set_num_threads(1)
    expected = {name: compute_result(name) for name in CALLS}
    we.set_num_threads(4)
    return expected


def assert_results_equal(expected):
    for name, values in expected.items():
        assert np.array_equal(compute_result(name), values), name


def run_long_cdist(out):
    """Run a cdist that writes to `out` continuously and outlasts every scenario."""
    noise = np.random.default_rng(0).random(sum(out.shape) + 20_000)
    rows = sliding_window_view(noise, 20_000)
    we.cdist(rows[: out.shape[0]], rows[-out.shape[1] :], out=out)


def repeat_in_background(function):
    def repeat_forever():
        while True:
            function()

    threading.Thread(target=repeat_forever, daemon=True).start()


def get_address_space_bytes():
    return int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGESIZE")


def run_with_memory_limit():
    """Raise RLIMIT_AS in small steps, so that each allocation fails in turn."""
    import resource

    original_limits = resource.getrlimit(resource.RLIMIT_AS)
    for name, expected in compute_serial_results().items():
        extra_bytes, result = 0, None
        while result is None:
            resource.setrlimit(
                resource.RLIMIT_AS, (get_address_space_bytes() + extra_bytes, original_limits[1])
            )
            try:
                result = compute_result(name)
            except MemoryError:
                extra_bytes += 16384 + extra_bytes // 16
            finally:
                resource.setrlimit(resource.RLIMIT_AS, original_limits)
        assert extra_bytes > 0, f"{name} never ran out of memory"
        assert np.array_equal(result, expected), name


def run_with_thread_creation_failure():
    expected, initial_thread_count = compute_serial_results(), len(os.listdir("/proc/self/task"))
    threading.stack_size(2**60)
    assert_results_equal(expected)
    assert len(os.listdir("/proc/self/task")) == initial_thread_count
    threading.stack_size(0)
    assert_results_equal(expected)
    assert len(os.listdir("/proc/self/task")) == initial_thread_count + 3


def compute_high_dimensional_results():
    """Run the calls with the deepest recursion and largest stack frames, in C and F order."""
    values = np.random.default_rng(0).random((16, 300_000))
    values[0, 0] = np.nan
    vector = values[1, :1000].tolist()
    results = [we.euclidean(vector, vector[::-1], vector)]
    for data in [values, values.astype(np.float32, order="F")]:
        results += [
            we.pdist(data[:6], missing="skip"),
            we.euclidean(data[1:], data[:0:-1]),
            we.euclidean(data[1, :200_000:2], data[2, :200_000:2]),
            we.distance_to(data, "median", by=np.arange(16) % 2, missing="skip"),
            we.contributions(data, missing="skip"),
            we.nearest(data[1:], k=2).distances,
        ]
    return [*results, we.nearest(np.resize(values[1:], (400_000, 1)), X[:4000, :1]).distances]


def run_with_small_stacks():
    """Both the workers and the calling thread get a 64 kB stack."""
    we.set_num_threads(1)
    high_dimensional_expected, expected = (
        compute_high_dimensional_results(),
        compute_serial_results(),
    )
    threading.stack_size(max(64 * 1024, MIN_STACK_BYTES))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(assert_results_equal, expected).result()
        np.testing.assert_equal(
            pool.submit(compute_high_dimensional_results).result(), high_dimensional_expected
        )


def run_with_denormals_flushed():
    """Set the x86-64 flush-to-zero and denormals-are-zero modes through glibc's fenv_t."""
    values = np.array([[3e-5, 4e-5]] * 100, np.float16)
    expected = np.hypot(*values.astype(np.float64).T)
    libm, environment = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(environment)
    environment[7] |= 0x8040  # the FTZ and DAZ bits of MXCSR
    libm.fesetenv(environment)
    assert sys.float_info.min / 2 == 0
    np.testing.assert_allclose(we.distance_to(values, [0, 0]), expected, rtol=1e-14)


def interrupt_call(cause):
    """Raise from a SIGINT handler during cdist, and assert that all workers stop writing."""
    expected, out = compute_serial_results(), np.zeros((4000, 4000))
    error = {"keyboard_interrupt": KeyboardInterrupt, "error": ZeroDivisionError}[cause]
    handler = signal.default_int_handler if cause == "keyboard_interrupt" else lambda *_: 1 / 0
    signal.signal(signal.SIGINT, handler)

    def send_interrupt():
        while not out[::16, ::16].any():
            time.sleep(0.01)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=send_interrupt).start()
    try:
        run_long_cdist(out)
    except error:
        snapshot = out.copy()
    time.sleep(0.05)
    start = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - start < 0.05, "a worker is still busy"
    assert np.array_equal(out, snapshot)
    assert not out.all()
    assert_results_equal(expected)


def call_from_16_threads():
    expected, barrier = compute_serial_results(), threading.Barrier(16)

    def run_caller(thread_index):
        barrier.wait()
        we.set_num_threads(2 + thread_index % 5)
        assert_results_equal(expected)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(run_caller, range(16)))


def query_shared_estimators():
    """Issue the first queries of a fitted model from 16 threads simultaneously."""
    barrier = threading.Barrier(16)
    for data in [X[:5000], X[:5000, :2], X[:5000].round()]:
        queries = data[:300]
        expected = we.nearest(data, queries, k=5).indices
        search = we.NearestNeighbors(n_neighbors=5).fit(data)
        kmeans = we.KMeans(3, max_iter=3, random_state=0).fit(data)

        def run_caller(row_count, search=search, kmeans=kmeans, queries=queries, expected=expected):
            barrier.wait()
            assert np.array_equal(search.kneighbors(queries[:row_count])[1], expected[:row_count])
            assert np.array_equal(kmeans.predict(queries[:row_count]), kmeans.labels_[:row_count])

        with ThreadPoolExecutor(16) as pool:
            list(pool.map(run_caller, [1, 300] * 8))


def fork_during_call():
    expected = compute_serial_results()
    repeat_in_background(CALLS["cdist"])
    for name in [*CALLS] * 2:
        time.sleep(0.003)
        child = multiprocessing.get_context("fork").Process(
            target=lambda name=name: assert_results_equal({name: expected[name]}), daemon=True
        )
        child.start()
        child.join(60)
        assert child.exitcode == 0, name
    assert_results_equal(expected)


def run_in_worker_processes(start_method):
    expected = compute_serial_results()
    assert_results_equal(expected)
    if start_method == "loky":
        import joblib

        with joblib.parallel_config("loky", inner_max_num_threads=2):
            results = joblib.Parallel(2)(joblib.delayed(compute_result)(name) for name in CALLS)
    else:
        with multiprocessing.get_context(start_method).Pool(2) as pool:
            results = pool.map(compute_result, CALLS)
    for name, result in zip(CALLS, results, strict=True):
        assert np.array_equal(result, expected[name]), name


def exit_during_call():
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc:  # delay exit after interpreter finalization, as a library's atexit handler may
        libc["__cxa_atexit"](libc.usleep, ctypes.c_void_p(300_000), None)
    we.set_num_threads(4)
    repeat_in_background(CALLS["quantized"])
    for _ in range(3):
        repeat_in_background(lambda: run_long_cdist(np.zeros((4000, 4000))))
    time.sleep(0.3)


def detect_leaks():
    """Assert that 100,000 calls leave traced memory and reference counts unchanged."""
    A, w, nan_rows = X[:40].copy(), W.copy(), np.full((3, 12), np.nan)
    valid_calls = [
        lambda: we.euclidean(A[0], A[1], w),
        lambda: we.sqeuclidean([1, 2], [3, 4.0]),
        lambda: we.cdist(A, A, w=w),
        lambda: we.pdist(A, w=w, missing="skip"),
    ]
    invalid_calls = [
        lambda: we.euclidean(A[0], nan_rows[0], w),
        lambda: we.cdist(A, A, w=-w),
        lambda: we.cdist(A, A[:, 1:]),
        lambda: we.pdist(A, out=A),
        lambda: we.distance_to(nan_rows, w=w),
        lambda: we.nearest(A, k=99),
    ]
    expensive_calls = [
        lambda: we.distance_to(A, "median", by=np.arange(40) % 3, w=w, scale=True),
        lambda: we.contributions(A, w=w),
        lambda: we.within(A, radius=1, w=w),
        lambda: we.cdist(X[:300], X[:300]),
        lambda: we.nearest(X[:1000, :2]),
        lambda: we.nearest(X[:2000], X[:100], k=2),
        lambda: we.nearest(A, X[:1000]),
    ]

    def measure_retained_memory(iteration_count):
        for iteration in range(iteration_count):
            for call in valid_calls + (expensive_calls if iteration % 50 == 0 else []):
                call()
            for call in invalid_calls:
                try:
                    call()
                except ValueError:
                    continue
                raise AssertionError("an invalid call did not raise ValueError")
        gc.collect()
        return tracemalloc.get_traced_memory()[0], [sys.getrefcount(x) for x in (A, w, nan_rows, X)]

    we.set_num_threads(4)
    tracemalloc.start()
    memory, reference_counts = zip(*map(measure_retained_memory, [100, *[2500] * 4]), strict=True)
    assert reference_counts[-1] == reference_counts[0]
    # A leak grows in every period; the interpreter's internal tables grow only in some.
    assert np.diff(memory).min() < 5000, memory


if __name__ == "__main__":
    faulthandler.enable()
    faulthandler.dump_traceback_later(300, exit=True)
    globals()[sys.argv[1]](*sys.argv[2:])
