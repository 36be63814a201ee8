"""Run one job: time each implementation and check its output."""

import math
import warnings
from dataclasses import dataclass, field, replace

from . import hardware, threads, timing
from .definitions import FASTEST, BenchmarkCase, Implementation, Job

# A first call this long is not repeated: warm-up is a negligible part of it.
SINGLE_RUN_SECONDS = 0.5
# Nor is a peer's first call that is both this long and this many times the fastest peer's time.
SLOW_PEER_SECONDS = 0.1
SLOW_PEER_FACTOR = 3

SELF_TIMED_RUN_COUNT = 3
# Rounds in which weuclid and the fastest peer alternate; fewer if they would exceed the timeout.
INTERLEAVED_ROUND_COUNT = 3
INTERLEAVED_TIMEOUT_SECONDS = 1.0


@dataclass(frozen=True)
class Measurement:
    """One implementation's best time, and its maximum relative error if it was checked."""

    name: str
    seconds: float
    error: float | None
    is_baseline: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Result:
    """The measurements of one job. `peers` is empty under --no-peers."""

    job: Job
    weuclid: Measurement
    tolerance: float
    peers: list[Measurement] = field(default_factory=list)
    peer_failures: list[str] = field(default_factory=list)
    # See hardware.compute_utilization.
    utilization: tuple[float, str] | None = None
    # weuclid's time in the file given to --compare.
    saved_seconds: float | None = None

    @property
    def fastest_peer(self) -> Measurement | None:
        """The fastest other library, or the baseline if the job has nothing else."""
        return min(self.peers, key=lambda peer: (peer.is_baseline, peer.seconds), default=None)

    @property
    def is_incorrect(self) -> bool:
        return self.weuclid.error is not None and self.weuclid.error > self.tolerance

    @property
    def meets_target(self) -> bool | None:
        """None if the job has no target, or no peer times to test it against."""
        checks = []
        if self.peers:
            ratios = self.job.target_ratios.items()
            checks += [self.compute_ratio(name) >= min_ratio for name, min_ratio in ratios]
        if self.job.target_seconds is not None:
            checks.append(self.weuclid.seconds < self.job.target_seconds)
        return all(checks) if checks else None

    def compute_ratio(self, peer_name: str = FASTEST) -> float:
        """Return a peer's time divided by weuclid's, or NaN if that peer did not run."""
        peers_by_name = {peer.name: peer for peer in self.peers} | {FASTEST: self.fastest_peer}
        peer = peers_by_name.get(peer_name)
        return peer.seconds / self.weuclid.seconds if peer else math.nan


def run_job(job: Job, budget_seconds: float, *, include_peers: bool = True) -> Result:
    """Measure `job`, repeating each implementation for about `budget_seconds`."""
    thread_count = job.thread_count or threads.get_thread_count()
    with threads.limit_threads(thread_count), warnings.catch_warnings():
        # Peers warn about read-only frames, duplicate rows and the like on every call.
        warnings.simplefilter("ignore")
        case = job.build_case()
        if not include_peers:
            # The same total time as weuclid gets with the interleaved rounds.
            return Result(job, _measure(case.weuclid, case, 2 * budget_seconds), case.tolerance)
        peers = [peer for peer in case.create_peers() if job.is_peer_included(peer.name)]
        result = Result(job, _measure(case.weuclid, case, budget_seconds), case.tolerance)
        result = _measure_peers(result, case, peers, budget_seconds)
        if not case.weuclid.is_self_timed:
            result = _time_interleaved(result, [case.weuclid, *peers], budget_seconds)
    if case.operation_counts is None:
        return result
    seconds = result.weuclid.seconds
    utilization = hardware.compute_utilization(case.operation_counts, seconds, thread_count)
    return replace(result, utilization=utilization)


def _measure(
    implementation: Implementation,
    case: BenchmarkCase,
    budget_seconds: float,
    repeat_cutoff_seconds: float = SINGLE_RUN_SECONDS,
) -> Measurement:
    """Check the first call's output, then repeat it unless it took `repeat_cutoff_seconds`."""
    timing.wait_until_idle()
    output, seconds = timing.time_once(implementation.call)
    if implementation.is_self_timed:
        seconds = min(implementation.call() for _ in range(SELF_TIMED_RUN_COUNT))
        return Measurement(implementation.name, seconds, None)
    error = None
    if case.compute_error and not implementation.is_baseline:
        error = case.compute_error(implementation.normalize(output))
    del output  # The timed runs then reuse its memory, as a caller's loop would.
    if seconds < repeat_cutoff_seconds:
        seconds = min(seconds, timing.measure_best_seconds(implementation.call, budget_seconds))
    return Measurement(implementation.name, seconds, error, is_baseline=implementation.is_baseline)


def _measure_peers(
    result: Result, case: BenchmarkCase, peers: list[Implementation], budget_seconds: float
) -> Result:
    """Return `result` with the peers' measurements, and a message for each peer that raised."""
    measurements: list[Measurement] = []
    failures = []
    for peer in peers:
        cutoff_seconds = SINGLE_RUN_SECONDS
        if measurements and peer.name not in result.job.target_ratios:
            fastest_seconds = min(measurement.seconds for measurement in measurements)
            slow_seconds = max(SLOW_PEER_SECONDS, SLOW_PEER_FACTOR * fastest_seconds)
            cutoff_seconds = min(cutoff_seconds, slow_seconds)
        try:
            measurements.append(_measure(peer, case, budget_seconds, cutoff_seconds))
        except Exception as error:  # An input that one peer rejects must not end a long run.
            failures.append(f"{peer.name} failed: {error!r:.100}")
    if not measurements:
        raise RuntimeError(f"all {len(peers)} peers failed: {failures}")
    return replace(result, peers=measurements, peer_failures=failures)


def _time_interleaved(
    result: Result, implementations: list[Implementation], budget_seconds: float
) -> Result:
    """Alternate weuclid, the fastest peer and any baseline, so that noise affects them alike."""
    calls = {implementation.name: implementation.call for implementation in implementations}
    best_seconds = {
        measurement.name: measurement.seconds
        for measurement in (result.weuclid, *result.peers)
        if measurement in (result.weuclid, result.fastest_peer) or measurement.is_baseline
    }
    affordable_count = int(INTERLEAVED_TIMEOUT_SECONDS / sum(best_seconds.values()))
    round_seconds = budget_seconds / INTERLEAVED_ROUND_COUNT
    for name in list(best_seconds) * min(INTERLEAVED_ROUND_COUNT, affordable_count):
        timing.wait_until_idle()
        seconds = timing.measure_best_seconds(calls[name], round_seconds)
        best_seconds[name] = min(best_seconds[name], seconds)
    weuclid, *peers = (
        replace(measurement, seconds=best_seconds.get(measurement.name, measurement.seconds))
        for measurement in (result.weuclid, *result.peers)
    )
    return replace(result, weuclid=weuclid, peers=peers)
