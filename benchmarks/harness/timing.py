"""Best-of-N timing, isolated from the worker threads of the previous library."""

import math
import time
from collections.abc import Callable
from timeit import Timer
from typing import Any

# Shorter calls are timed in a loop of this duration, so that the clock's overhead is negligible.
MIN_BATCH_SECONDS = 0.002
# A lower bound on the time of one call, which keeps the loop count finite.
MIN_CALL_SECONDS = 1e-8

IDLE_POLL_SECONDS = 0.01
IDLE_TIMEOUT_SECONDS = 0.4
# The process counts as idle below this fraction of one CPU.
IDLE_CPU_FRACTION = 0.2


def wait_until_idle() -> None:
    """Sleep while OpenBLAS or OpenMP workers are still spinning after their last call."""
    for _ in range(round(IDLE_TIMEOUT_SECONDS / IDLE_POLL_SECONDS)):
        start_cpu_seconds = time.process_time()
        time.sleep(IDLE_POLL_SECONDS)
        if time.process_time() - start_cpu_seconds < IDLE_CPU_FRACTION * IDLE_POLL_SECONDS:
            return


def time_once(call: Callable[[], Any]) -> tuple[Any, float]:
    """Return the output of `call` and its duration in seconds."""
    start = time.perf_counter()
    output = call()
    return output, time.perf_counter() - start


def measure_best_seconds(call: Callable[[], Any], budget_seconds: float) -> float:
    """Repeat a warmed-up `call` for `budget_seconds`, at least once, and return its best time."""
    timer = Timer(call)
    deadline = time.perf_counter() + budget_seconds
    best_seconds = timer.timeit(1)
    while time.perf_counter() < deadline:
        loop_count = math.ceil(MIN_BATCH_SECONDS / max(best_seconds, MIN_CALL_SECONDS))
        best_seconds = min(best_seconds, timer.timeit(loop_count) / loop_count)
    return best_seconds
