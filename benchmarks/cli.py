"""Run the jobs selected on the command line, and print each result as it completes."""

import sys
import traceback
from argparse import Namespace
from typing import TextIO

import weuclid as we

from .harness import runner, threads
from .harness.definitions import Job
from .harness.runner import Result
from .reporting import saved_results, text
from .suites import (
    constraints,
    dropin,
    fixed,
    randomized,
    realistic_matrices,
    realistic_search,
    serial_share,
    small_calls,
    thread_scaling,
)

FIXED_SUITES = {
    "core": fixed.generate_core_jobs,
    "tables": fixed.generate_table_jobs,
    "search": fixed.generate_search_jobs,
    "estimators": fixed.generate_estimator_jobs,
    "real": realistic_search.generate_real_jobs,
    "cliffs": realistic_search.generate_cliff_jobs,
    "heldout": realistic_search.generate_heldout_jobs,
    "matrices": realistic_matrices.generate_matrix_jobs,
    "small": small_calls.generate_small_jobs,
    "constraints": constraints.generate_constraint_jobs,
    "dropin": dropin.generate_dropin_jobs,
}

# Seconds of repeated runs per implementation and job. Suites of many short jobs get less.
DEFAULT_BUDGET_SECONDS = 0.15
BUDGET_SECONDS_BY_SUITE = {"sweep": 0.08, "small": 0.05}


def run_command(arguments: Namespace) -> int:
    """Run the selected suites and return the exit status."""
    jobs_by_suite = {name: _select_jobs(name, arguments) for name in arguments.suites}
    all_jobs = [job for jobs in jobs_by_suite.values() for job in jobs]
    if not all_jobs:
        print(f"No job matches --only {arguments.only}; --list prints the names.", file=sys.stderr)
        return 2
    if arguments.list:
        print(*(job.name for job in all_jobs), sep="\n")
        return 0
    with threads.limit_threads(arguments.threads or threads.get_thread_count()):
        if arguments.scaling:
            thread_scaling.print_scaling_table(all_jobs)
            return 0
        if arguments.serial_share:
            serial_share.print_serial_share_table(all_jobs)
            return 0
        results = _run_suites(jobs_by_suite, arguments)
    passed_names = {result.job.name for result in results if not result.is_incorrect}
    failed_names = [job.name for job in all_jobs if job.name not in passed_names]
    for name in failed_names:
        print(f"INCORRECT OR FAILED: {name}", file=sys.stderr)
    return 1 if failed_names else 0


def _select_jobs(suite_name: str, arguments: Namespace) -> list[Job]:
    if suite_name == "chart":
        from .reporting import chart  # No other suite needs matplotlib.

        return chart.create_chart_jobs()
    if suite_name == "sweep":
        jobs = randomized.sample_jobs(arguments.seed, arguments.jobs)
    else:
        jobs = FIXED_SUITES[suite_name]()
    substrings = arguments.only or [""]
    return [job for job in jobs if any(substring in job.name for substring in substrings)]


def _run_suites(jobs_by_suite: dict[str, list[Job]], arguments: Namespace) -> list[Result]:
    """Return the results of the jobs that did not raise. --json is written after each suite."""
    saved = saved_results.load_results(arguments.compare) if arguments.compare else {}
    # With --markdown, standard output holds only the text for the documentation.
    console = sys.stderr if arguments.markdown else sys.stdout
    all_results = []
    for suite_name, jobs in jobs_by_suite.items():
        if not jobs:
            continue
        title = f"sweep, seed {arguments.seed}" if suite_name == "sweep" else suite_name
        thread_count = threads.get_thread_count()
        print(f"\n{title}: weuclid {we.__version__}, threads: {thread_count}", file=console)
        budget_seconds = BUDGET_SECONDS_BY_SUITE.get(suite_name, DEFAULT_BUDGET_SECONDS)
        results = _run_jobs(jobs, budget_seconds, saved, arguments, console)
        all_results += results
        if arguments.json:
            saved_results.save_results(arguments.json, all_results)
        if suite_name == "sweep":
            _rank_results(results, console)
        if arguments.markdown:
            print(f"### {title}\n\n{text.format_markdown_table(results)}\n")
        if suite_name == "sweep":
            _print_summary(text.summarize_sweep(results), sys.stdout)
        _print_summary(
            text.summarize_comparison(results) + text.summarize_targets(results), console
        )
        if suite_name == "chart" and sum(not each.is_incorrect for each in results) == len(jobs):
            from .reporting import chart

            chart.draw_chart(results, thread_count)
            print(f"Wrote {chart.OUTPUT_PATH}", file=console)
    return all_results


def _run_jobs(
    jobs: list[Job],
    budget_seconds: float,
    saved: saved_results.SavedResults,
    arguments: Namespace,
    console: TextIO,
) -> list[Result]:
    """Run `jobs` and print a line for each. A job that raises prints its traceback instead."""
    name_width = max(len(job.name) for job in jobs)
    include_peers = not (arguments.no_peers or arguments.compare)
    header = text.format_console_header(
        name_width, include_peers=include_peers, include_saved=bool(saved)
    )
    print(header, file=console, flush=True)
    results = []
    for job in jobs:
        try:
            result = runner.run_job(job, budget_seconds, include_peers=include_peers)
        except Exception:  # Continue, so that one run reports every failure.
            print(f"{job.name}  FAILED\n{traceback.format_exc()}", file=console, flush=True)
            continue
        result = saved_results.attach_saved_times(result, saved)
        print(text.format_console_line(result, name_width), file=console, flush=True)
        results.append(result)
    return results


def _rank_results(results: list[Result], console: TextIO) -> None:
    """Sort `results` in place by ratio and print them, if they all have peer times."""
    if not results or not all(result.peers for result in results):
        return
    results.sort(key=Result.compute_ratio)
    name_width = max(len(result.job.name) for result in results)
    print("\nSorted by ratio, lowest first:", file=console)
    for result in results:
        print(text.format_console_line(result, name_width), file=console)


def _print_summary(lines: list[str], stream: TextIO) -> None:
    if lines:
        print("", *(f"- {line}" for line in lines), "", sep="\n", file=stream, flush=True)
