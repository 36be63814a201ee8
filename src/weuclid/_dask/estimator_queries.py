"""Applies a method of a fitted estimator to each block of a Dask array or DataFrame, lazily."""

import threading
from typing import Any

import dask.array as da
from dask.delayed import delayed

from weuclid._dask.chunked_input import ChunkedInput
from weuclid._runtime.threads import limit_threads


class SharedEstimator:
    """A snapshot of a fitted estimator, stored under one key of the task graph.

    It is serialized as the estimator's pickled state. The first task in each process restores the
    estimator and builds its index, which all later tasks share; the scheduler builds nothing.
    """

    def __init__(self, estimator_class: Any, state: dict[str, Any]) -> None:
        self.estimator_class = estimator_class
        self.state = state
        self.estimator: Any = None
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedEstimator, (self.estimator_class, self.state)

    def get_estimator(self) -> Any:
        with self.lock:
            if self.estimator is None:
                estimator = self.estimator_class.__new__(self.estimator_class)
                estimator.__setstate__(self.state)
                estimator._prepare_index()
                self.estimator = estimator
        return self.estimator


def query_block(
    shared: SharedEstimator, block: Any, block_index: int, method_name: str, arguments: Any
) -> Any:
    with limit_threads(1):  # Dask already runs one task per core
        try:
            return getattr(shared.get_estimator(), method_name)(block, *arguments)
        except ValueError as error:
            raise ValueError(f"in block {block_index} of X: {error}") from error


def build_query_graph(estimator: Any, method_name: str, X: Any, *arguments: Any) -> Any:
    """Return ``estimator.<method_name>(X, *arguments)`` with each array replaced by a Dask array.

    The method must return an array, or a tuple or list of arrays, with one row per row of `X`.
    """
    queries = ChunkedInput(X, "X")
    # A call on zero rows validates the columns and arguments, and gives the output dtypes.
    template = getattr(estimator, method_name)(queries.data.slice_rows(0, 0), *arguments)
    shared = delayed(SharedEstimator(type(estimator), estimator.__getstate__()), traverse=False)
    blocks = queries.values.to_delayed()
    results = [
        delayed(query_block)(shared, block, block_index, method_name, arguments)
        for block_index, block in enumerate(blocks if isinstance(blocks, list) else blocks.flat)
    ]

    def concatenate_blocks(parts: list[Any], meta: Any) -> Any:
        arrays = [
            da.from_delayed(part, (row_count, *meta.shape[1:]), meta=meta)  # type: ignore[no-untyped-call]
            for part, row_count in zip(parts, queries.block_sizes, strict=True)
        ]
        return da.concatenate(arrays)  # type: ignore[no-untyped-call]

    if not isinstance(template, tuple | list):
        return concatenate_blocks(results, template)
    return type(template)(
        concatenate_blocks([result[output_index] for result in results], meta)
        for output_index, meta in enumerate(template)
    )
