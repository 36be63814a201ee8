"""Results as console lines, Markdown tables and summaries."""

from collections.abc import Callable, Iterable
from statistics import geometric_mean

from ..harness.definitions import FASTEST, TOLERANCES
from ..harness.runner import Measurement, Result

SCIPY_PEERS = ("SciPy", "cKDTree")
# The sweep's summary treats jobs separately where the fastest peer takes at least these times.
LARGE_JOB_SECONDS = 1e-3
MEDIUM_JOB_SECONDS = 1e-4
# A job counts as a regression if it takes more than this multiple of its saved time.
REGRESSION_FACTOR = 1.05

TIME_UNITS = (("s", 1), ("ms", 1e-3), ("us", 1e-6))
# From this fraction of a unit, three significant digits round up to 1.
UNIT_ROUNDING_THRESHOLD = 0.9995


def format_seconds(seconds: float) -> str:
    for unit, unit_seconds in TIME_UNITS:
        if seconds >= UNIT_ROUNDING_THRESHOLD * unit_seconds:
            return f"{seconds / unit_seconds:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def format_error(error: float | None) -> str:
    if error is None:
        return "-"
    return f"{error:.0e}" if error else "0"


def format_console_header(name_width: int, *, include_peers: bool, include_saved: bool) -> str:
    """Return the column titles for format_console_line."""
    fields = [f"{'job':{name_width}}", f"{'weuclid':>8}"]
    if include_saved:
        fields.append(f"{'saved, speedup':>16}")
    if include_peers or include_saved:
        fields += [f"{'fastest peer':>23}", f"{'ratio':>7}", f"{'target':12}"]
    if include_peers:
        fields.append(f"{'of limit':>11}")
    return "  ".join([*fields, "maximum relative errors"])


def format_console_line(result: Result, name_width: int) -> str:
    """Return one job's line, without the columns for which it has no data."""
    fields = [f"{result.job.name:{name_width}}", f"{format_seconds(result.weuclid.seconds):>8}"]
    if result.saved_seconds is not None:
        speedup = result.saved_seconds / result.weuclid.seconds
        fields.append(f"{format_seconds(result.saved_seconds):>8} {speedup:6.2f}x")
    if peer := result.fastest_peer:
        fields.append(f"{peer.name:>14} {format_seconds(peer.seconds):>8}")
        fields.append(f"{result.compute_ratio():6.2f}x")
        fields.append(f"{_format_target(result):12}")
    measurements = [result.weuclid]
    if result.peers and result.saved_seconds is None:
        fields.append(f"{_format_utilization(result):>11}")
        measurements += result.peers
    errors = (f"{each.name} {format_error(each.error)}" for each in measurements)
    fields += [f"errors: {', '.join(errors)}", *result.peer_failures]
    if result.is_incorrect:
        fields.append("INCORRECT")
    return "  ".join(fields)


def format_markdown_row(fields: Iterable[str]) -> str:
    return f"| {' | '.join(fields)} |"


def format_markdown_header(titles: list[str]) -> str:
    return f"{format_markdown_row(titles)}\n{format_markdown_row(['---'] * len(titles))}"


def format_markdown_table(results: list[Result]) -> str:
    """Return the table for the user documentation, which has no targets."""
    lines = [format_markdown_header(["Input", "Time", "Fastest peer", "Ratio", "Error"])]
    for result in results:
        peer = result.fastest_peer
        fields = [
            result.job.name,
            format_seconds(result.weuclid.seconds),
            f"{peer.name} {format_seconds(peer.seconds)}" if peer else "-",
            f"{result.compute_ratio():.2f}x" if peer else "-",
            format_error(result.weuclid.error) + (" INCORRECT" if result.is_incorrect else ""),
        ]
        lines.append(format_markdown_row(fields))
    return "\n".join(lines)


def summarize_targets(results: list[Result]) -> list[str]:
    checks = [result.meets_target for result in results if result.meets_target is not None]
    return [f"Targets met: {sum(checks)} of {len(checks)}"] if checks else []


def summarize_comparison(results: list[Result]) -> list[str]:
    """Return the overall speedup over the saved times, and the jobs that regressed."""
    speedups = {
        result.job.name: result.saved_seconds / result.weuclid.seconds
        for result in results
        if result.saved_seconds is not None
    }
    if not speedups:
        return []
    mean = geometric_mean(speedups.values())
    return [
        f"Geometric mean speedup over the saved times of {len(speedups)} jobs: {mean:.2f}x",
        *(
            f"Slower than saved, {speedup:.2f}x: {name}"
            for name, speedup in speedups.items()
            if speedup < 1 / REGRESSION_FACTOR
        ),
    ]


def summarize_sweep(results: list[Result]) -> list[str]:
    """Return the sweep's mean ratios, and the jobs in which weuclid is behind a peer."""
    results = [result for result in results if result.peers]
    if not results:
        return []

    def format_mean(selected: list[Result]) -> str:
        if not selected:
            return "-"
        mean = geometric_mean(result.compute_ratio() for result in selected)
        return f"{mean:.2f}x ({len(selected)} jobs)"

    def format_slower_jobs(is_counted: Callable[[Measurement, Result], bool]) -> str:
        job_ids = [
            result.job.name.split()[0]
            for result in results
            if any(
                peer.seconds < result.weuclid.seconds and is_counted(peer, result)
                for peer in result.peers
            )
        ]
        return f"{len(job_ids)} ({', '.join(job_ids)})" if job_ids else "0"

    def is_accurate(peer: Measurement, tolerance: float) -> bool:
        return peer.error is not None and peer.error <= tolerance

    large_jobs = [result for result in results if result.fastest_peer.seconds >= LARGE_JOB_SECONDS]
    return [
        f"Geometric mean ratio to the fastest peer: {format_mean(results)}",
        f"The same where that peer takes {format_seconds(LARGE_JOB_SECONDS)} or more: "
        + format_mean(large_jobs),
        "Slower than SciPy on NumPy input: "
        + format_slower_jobs(
            lambda peer, result: peer.name in SCIPY_PEERS and result.job.has_numpy_input
        ),
        f"Slower than a fastest peer that takes {format_seconds(MEDIUM_JOB_SECONDS)} or more: "
        + format_slower_jobs(lambda _, result: result.fastest_peer.seconds >= MEDIUM_JOB_SECONDS),
        "Slower than any peer: " + format_slower_jobs(lambda *_: True),
        "Slower than SciPy on any input: "
        + format_slower_jobs(lambda peer, _: peer.name in SCIPY_PEERS),
        f"Slower than a peer with an error within {TOLERANCES['float32']:.0e}: "
        + format_slower_jobs(lambda peer, _: is_accurate(peer, TOLERANCES["float32"])),
        "Slower than a peer with an error within weuclid's own tolerance: "
        + format_slower_jobs(lambda peer, result: is_accurate(peer, result.tolerance)),
    ]


def _format_target(result: Result) -> str:
    if result.meets_target is None:
        return "-"
    targets = []
    for name, min_ratio in result.job.target_ratios.items():
        suffix = "" if name == FASTEST else f" {name} ({result.compute_ratio(name):.2f}x)"
        targets.append(f"{min_ratio:.3g}x{suffix}")
    if result.job.target_seconds is not None:
        targets.append(f"< {format_seconds(result.job.target_seconds)}")
    return f"{', '.join(targets)} {'met' if result.meets_target else 'MISSED'}"


def _format_utilization(result: Result) -> str:
    if result.utilization is None:
        return "-"
    fraction, limit_name = result.utilization
    return f"{fraction:.0%} {limit_name}"
