"""The share of weuclid's one-thread time that more threads cannot shorten (Amdahl's law)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..harness import threads, timing
from ..harness.definitions import Job
from ..reporting.text import format_markdown_header, format_markdown_row, format_seconds

# Shorter jobs are omitted: the fixed cost of a call dominates their serial share.
MIN_JOB_SECONDS = 0.01
# The fastest of these runs is reported. Runs stop early once they have taken the timeout.
PROFILE_RUN_COUNT = 3
PROFILE_TIMEOUT_SECONDS = 1.0
# Jobs run on one thread, but are split as for this many, since some split by the thread count.
PLANNED_THREAD_COUNT = 32

Region = tuple[float, int]  # seconds, task count


def print_serial_share_table(jobs: list[Job]) -> None:
    """Print each job's one-thread time, serial share and time-weighted median task count.

    A parallel region with one task counts as serial, and is left out of the median.
    """
    print(format_markdown_header(["Input", "1 thread", "Serial share", "Tasks"]))
    for job in jobs:
        weuclid = job.build_case().weuclid
        if weuclid.is_self_timed:
            continue
        with threads.limit_threads(PLANNED_THREAD_COUNT):
            seconds, regions = _profile_fastest_run(weuclid.call)
        if seconds <= MIN_JOB_SECONDS:
            continue
        parallel_regions = [region for region in regions if region[1] > 1]
        serial_share = 1 - sum(region[0] for region in parallel_regions) / seconds
        task_count = _compute_median_task_count(parallel_regions)
        fields = [job.name, format_seconds(seconds), f"{serial_share:.1%}", str(task_count)]
        print(format_markdown_row(fields), flush=True)


def _profile_fastest_run(call: Callable[[], Any]) -> tuple[float, list[Region]]:
    """Return the duration of the fastest run of `call`, and that run's parallel regions."""
    # Private API, imported on use so that the other modes run against any release.
    from weuclid._runtime.weuclid_pool import start_profile, stop_profile

    runs = []
    for _ in range(PROFILE_RUN_COUNT):
        start_profile()
        seconds = timing.time_once(call)[1]
        runs.append((seconds, stop_profile()))
        if sum(run[0] for run in runs) > PROFILE_TIMEOUT_SECONDS:
            break
    return min(runs)


def _compute_median_task_count(regions: list[Region]) -> int:
    """Return the median task count weighted by time, or 1 if there is no region."""
    if not regions:
        return 1
    seconds, task_counts = zip(*regions, strict=True)
    return int(np.quantile(task_counts, 0.5, weights=seconds, method="inverted_cdf"))
