"""The job descriptions that suites create and the runner executes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

WEUCLID = "weuclid"
# The key of `Job.target_ratios` that stands for whichever peer is fastest.
FASTEST = "fastest"

# The maximum relative errors that docs/accuracy.md promises, by output dtype.
TOLERANCES = {"float64": 1e-12, "float32": 1e-5}


@dataclass(frozen=True)
class Implementation:
    """One library's way to compute a job. Only `call` is timed."""

    name: str
    call: Callable[[], Any]
    # Converts the output of `call` to the form that `BenchmarkCase.compute_error` takes.
    normalize: Callable[[Any], Any] = lambda output: output
    # `call` returns its own duration in seconds, because it runs in another process.
    is_self_timed: bool = field(default=False, kw_only=True)
    # A related weuclid call that serves as a time reference. Its output is not checked.
    is_baseline: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class OperationCounts:
    """The cost of a brute-force method, for comparison with the hardware's rates."""

    multiply_add_count: int
    byte_count: int
    precision: str = "float64"


@dataclass(frozen=True)
class BenchmarkCase:
    """A job with its inputs generated."""

    weuclid: Implementation
    # Returns the peers, likely fastest first, so that the slow ones are timed only once.
    # It is not called under --no-peers, so any index that peers need is built inside it.
    create_peers: Callable[[], list[Implementation]]
    # Returns the maximum relative error of a normalized output, on a sample.
    compute_error: Callable[[Any], float] | None = None
    tolerance: float = TOLERANCES["float64"]
    operation_counts: OperationCounts | None = None


@dataclass(frozen=True)
class Job:
    """A named benchmark case, whose inputs are not generated until it runs."""

    name: str
    build_case: Callable[[], BenchmarkCase]
    # The minimum speedup over each named peer, or over FASTEST.
    target_ratios: Mapping[str, float] = field(default_factory=dict)
    target_seconds: float | None = None
    # Overrides the thread count of the run.
    thread_count: int | None = None
    # Takes a peer's name.
    is_peer_included: Callable[[str], bool] = lambda name: True
    # Set by the sweep, whose summary counts these jobs separately.
    has_numpy_input: bool = field(default=False, kw_only=True)


def set_target(ratio: float, job: Job, **ratios_by_peer: float) -> Job:
    """Return `job` with a minimum speedup over the fastest peer, and over any named peers."""
    return replace(job, target_ratios={FASTEST: ratio, **ratios_by_peer})


def select_peers(job: Job, *names: str) -> Job:
    """Return `job` with only the named peers."""
    return replace(job, is_peer_included=lambda name: name in names)


def exclude_peers(job: Job, *names: str) -> Job:
    """Return `job` without the named peers, which take seconds and are never the fastest."""
    return replace(job, is_peer_included=lambda name: name not in names)
