"""weuclid's speedup at each power of two of threads."""

from ..harness import threads, timing
from ..harness.definitions import Job
from ..reporting.text import format_markdown_header, format_markdown_row, format_seconds

BUDGET_SECONDS = 0.08


def print_scaling_table(jobs: list[Job]) -> None:
    """Print each job's one-thread time, and its speedup up to the current thread count."""
    max_count = threads.get_thread_count()
    thread_counts = sorted({1 << power for power in range(max_count.bit_length())} | {max_count})
    print(format_markdown_header(["Input", "1 thread", *map(str, thread_counts[1:])]))
    for job in jobs:
        weuclid = job.build_case().weuclid
        if weuclid.is_self_timed:
            continue
        times = []
        for thread_count in thread_counts:
            with threads.limit_threads(thread_count):
                timing.wait_until_idle()
                weuclid.call()
                times.append(timing.measure_best_seconds(weuclid.call, BUDGET_SECONDS))
        speedups = (f"{times[0] / seconds:.1f}x" for seconds in times[1:])
        print(format_markdown_row([job.name, format_seconds(times[0]), *speedups]), flush=True)
