"""Time weuclid and its peers, and check every result against extended precision.

default suites:
  real         search and k-means on image patches and sentence embeddings
  matrices     cdist on real data, clusters, integers, timestamps, inf and NaN
  core         pairs, cdist, pdist and import time
  tables       distance_to, contributions, groups and missing values
  search       nearest, farthest and within
  estimators   KMeans and NearestNeighbors
  cliffs       worst cases of search and k-means: ties, outliers, extreme shapes
  heldout      search and k-means on ten more realistic distributions
  small        calls that take microseconds
  constraints  search with groups, masks, per-call weights and one-to-one matching
  dropin       weuclid.metrics, KNeighborsClassifier and KNeighborsRegressor

other suites:
  sweep        seeded random jobs across every function, sorted by ratio
  chart        draw docs/images/speed.png

Each line gives weuclid's time, the fastest peer's, their ratio, the target, the
fraction of the measured hardware limit and each library's maximum relative error on
a sample. Shapes read queries x rows x columns. The limit is the time of a brute-force
computation at the matrix multiplication rate or the memory bandwidth, so pruning rows
or staying in cache can exceed 100%.

Times are the best of repeated runs, in which weuclid and the fastest peer alternate.
A call of 0.5 s or more runs once, as does a peer that is far behind, and a peer that
cannot be the fastest is omitted. The time of a peer without weights includes
multiplying by sqrt(w). Building a tree or index is timed, except in kneighbors jobs.
Polars is omitted from the sweep's one-thread jobs unless --threads is 1, because its
thread pool cannot be resized.

The first job on embeddings downloads all-MiniLM-L6-v2, runs it for a few minutes and
caches the result in $XDG_CACHE_HOME/weuclid (by default ~/.cache/weuclid).

The exit status is 1 if a result of weuclid's is incorrect or a job raises. A missed
target does not change it.
"""

import argparse
import os
import sys
from pathlib import Path

DEFAULT_SUITES = (
    *("real", "matrices", "core", "tables", "search", "estimators"),
    *("cliffs", "heldout", "small", "constraints", "dropin"),
)
ALL_SUITES = (*DEFAULT_SUITES, "sweep", "chart")

EXAMPLES = """\
examples:
  python -m benchmarks core --only pdist
  python -m benchmarks real cliffs --json before.json
  python -m benchmarks real cliffs --compare before.json
  python -m benchmarks sweep --seed 7 --jobs 100
  python -m benchmarks sweep --seed 7 --jobs 100 --only job042
"""


def parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be an integer of at least 1, got {text!r}")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_argument = parser.add_argument
    add_argument("suites", nargs="*", metavar="suite", default=DEFAULT_SUITES, help="see above")
    add_argument(
        "--only", action="append", metavar="SUBSTRING", help="select jobs by name; repeatable"
    )
    add_argument(
        "--threads",
        type=parse_positive_integer,
        metavar="N",
        help="threads for every library (default: all CPUs)",
    )
    add_argument(
        "--markdown", action="store_true", help="print tables, with progress on standard error"
    )
    add_argument("--no-peers", action="store_true", help="measure weuclid's time and error only")
    add_argument("--json", type=Path, metavar="FILE", help="save the results, replacing FILE")
    add_argument(
        "--compare",
        type=Path,
        metavar="FILE",
        help="measure weuclid only, against the weuclid and peer times saved by --json",
    )
    add_argument("--scaling", action="store_true", help="time weuclid from one thread to all")
    add_argument(
        "--serial-share",
        action="store_true",
        help="for jobs over 10 ms, print the share of weuclid's one-thread time outside parallel"
        " regions, and the time-weighted median task count of those regions",
    )
    add_argument("--list", action="store_true", help="print the job names and run nothing")
    add_argument("--seed", type=int, default=0, metavar="S", help="the sweep's seed (default: 0)")
    add_argument(
        "--jobs",
        type=parse_positive_integer,
        default=100,
        metavar="N",
        help="the sweep's job count (default: 100)",
    )
    arguments = parser.parse_args()
    for name in arguments.suites:
        if name not in ALL_SUITES:
            parser.error(f"unknown suite {name!r}; choose from {', '.join(ALL_SUITES)}")
    if arguments.no_peers and "chart" in arguments.suites:
        parser.error("the chart suite needs peer times; remove --no-peers")
    if arguments.compare and not arguments.compare.is_file():
        parser.error(f"--compare: {arguments.compare} is not a file; create it with --json")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if arguments.threads:
        # Polars, and scikit-learn's limit on OpenMP threads, read only the environment.
        for variable in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS"):
            os.environ[variable] = str(arguments.threads)

    from .cli import run_command  # After the environment is set; this also keeps --help fast.

    return run_command(arguments)


if __name__ == "__main__":
    sys.exit(main())
