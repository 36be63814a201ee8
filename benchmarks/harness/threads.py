"""One thread count for every library."""

from collections.abc import Iterator
from contextlib import contextmanager

import faiss
import quitefastmst
import torch
from threadpoolctl import threadpool_limits

import weuclid as we


def get_thread_count() -> int:
    """Return the current limit, for peers that take it as an argument."""
    return we.get_num_threads()


@contextmanager
def limit_threads(thread_count: int) -> Iterator[None]:
    """Set the thread count of weuclid, the peers, BLAS and OpenMP, and restore it on exit."""
    previous_count = get_thread_count()
    _set_library_thread_counts(thread_count)
    try:
        with threadpool_limits(thread_count):
            yield
    finally:
        _set_library_thread_counts(previous_count)


def _set_library_thread_counts(thread_count: int) -> None:
    we.set_num_threads(thread_count)
    torch.set_num_threads(thread_count)
    faiss.omp_set_num_threads(thread_count)
    quitefastmst.omp_set_num_threads(thread_count)
