"""The thread count: its default, its setter and the threadpoolctl integration."""

import math
import operator
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

import threadpoolctl

from weuclid._runtime import weuclid_pool
from weuclid._version import __version__

# The files that hold the CPU quota and its period, by controller: "" is cgroup v2, "cpu" is v1.
CGROUP_QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}
NO_THREAD_LIMIT = nullcontext()


def set_num_threads(n: int) -> None:
    """Set the maximum number of threads per call, for the whole process.

    Results do not depend on the number of threads.

    Parameters
    ----------
    n : int
        At least 1.

    Examples
    --------
    >>> import weuclid as we
    >>> previous = we.get_num_threads()
    >>> we.set_num_threads(1)
    >>> we.get_num_threads()
    1
    >>> we.set_num_threads(previous)
    """
    if not hasattr(n, "__index__"):
        raise TypeError(f"n must be an integer, not {n!r}")
    weuclid_pool.set_max_threads(operator.index(n))


def get_num_threads() -> int:
    """Return the maximum number of threads per call.

    Returns
    -------
    int
        The value from `set_num_threads` or threadpoolctl. The default is ``WEUCLID_NUM_THREADS``,
        else ``OMP_NUM_THREADS``, else the number of available CPUs.

    Examples
    --------
    >>> import weuclid as we
    >>> we.get_num_threads() >= 1
    True
    """
    return weuclid_pool.get_max_threads()


@contextmanager
def limit_threads(thread_count: int) -> Iterator[None]:
    """Cap the threads of the enclosed calls. Other threads and tasks are unaffected."""
    outer_limit = weuclid_pool.context_thread_limit.get() or sys.maxsize
    token = weuclid_pool.context_thread_limit.set(min(thread_count, outer_limit))
    try:
        yield
    finally:
        weuclid_pool.context_thread_limit.reset(token)


def apply_n_jobs(n_jobs: int | None) -> AbstractContextManager[None]:
    """Cap the threads as scikit-learn's `n_jobs` asks: -1 is the usual limit, -2 one fewer."""
    if n_jobs is None:
        return NO_THREAD_LIMIT
    if operator.index(n_jobs) == 0:
        raise ValueError("n_jobs must be positive, negative or None, not 0")
    return limit_threads(n_jobs if n_jobs > 0 else max(get_num_threads() + 1 + n_jobs, 1))


def read_cgroup_cpu_limits(root: str) -> Iterator[int]:
    """Yield the CPU quota, rounded up, of the process's cgroup and of each ancestor that has one.

    `root` is the directory that holds proc/ and sys/.
    """
    paths: dict[str, str] = {}
    with suppress(OSError), open(f"{root}/proc/self/cgroup", errors="surrogateescape") as file:
        for line in file:
            _, controllers, path = line.rstrip("\n").split(":", 2)
            paths |= dict.fromkeys(controllers.split(","), path.rstrip("/"))
    for controller, file_names in CGROUP_QUOTA_FILES.items():
        components = paths.get(controller, "").split("/")
        for depth in range(len(components)):
            directory = f"{root}/sys/fs/cgroup/{controller}" + "/".join(components[: depth + 1])
            with suppress(OSError, ValueError):  # absent, or "max" for no quota
                fields = []
                for file_name in file_names:
                    with open(f"{directory}/{file_name}") as file:
                        fields += file.read().split()
                quota, period = map(int, fields)
                if quota > 0:
                    yield math.ceil(quota / period)


def count_available_cpus(root: str = "/") -> int:
    # joblib.cpu_count reads only the root cgroup, and importing joblib takes several times as
    # long as importing weuclid.
    if sys.platform != "linux":
        return os.cpu_count() or 1
    return min([len(os.sched_getaffinity(0)), *read_cgroup_cpu_limits(root)])


def get_default_thread_count() -> int:
    """Return WEUCLID_NUM_THREADS, else OMP_NUM_THREADS, else the number of available CPUs."""
    setting = os.environ.get("WEUCLID_NUM_THREADS", "").strip()
    if setting and not (setting.isdecimal() and int(setting) > 0):
        raise ValueError(f"WEUCLID_NUM_THREADS must be a positive integer, not {setting!r}")
    if setting:
        return int(setting)
    # Other libraries read OMP_NUM_THREADS too: it may list nested levels, or be invalid.
    omp_setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return (int(omp_setting) if omp_setting.isdecimal() else 0) or count_available_cpus()


class PoolController(threadpoolctl.LibController):  # type: ignore[misc]
    """Lets threadpoolctl read and limit the thread count."""

    user_api = internal_api = "weuclid"
    filename_prefixes = ("weuclid_pool",)

    def get_num_threads(self) -> int:
        return get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        set_num_threads(max(1, num_threads))

    def get_version(self) -> str:
        return __version__


set_num_threads(get_default_thread_count())
threadpoolctl.register(PoolController)
