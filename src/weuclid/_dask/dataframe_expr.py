"""A `map_partitions` expression, built on Dask DataFrame's undocumented optimizer API."""

from collections.abc import Callable
from typing import Any

from dask._collections import new_collection
from dask.dataframe.dask_expr._expr import MapPartitions


class FusedMapPartitions(MapPartitions):
    """A map whose tasks read their own partitions.

    By default Dask reads partitions in separate tasks, and holds them until the first pass has
    finished. Fusing only at lowering keeps the result co-aligned with its frame until then.
    """

    @property
    def _projection_columns(self) -> Any:
        """The input columns that the map reads; Dask's default is its output columns.

        With the default, the optimizer gives another consumer of a Parquet table a narrower read,
        merges the files of that read alone, and fails with "Mismatched divisions".
        """
        return self.frame.columns

    def _lower(self) -> Any:
        unfused = MapPartitions(*self.operands)  # type: ignore[no-untyped-call]
        return unfused.lower_completely().fuse()


def map_partitions(task: Callable[..., Any], frame: Any, *shared: Any, meta: Any) -> Any:
    """Run ``task(partition, *shared)`` per partition. The result can be assigned to `frame`."""
    unfused = frame.map_partitions(task, *shared, meta=meta, enforce_metadata=False)
    return new_collection(FusedMapPartitions(*unfused.expr.operands))  # type: ignore[no-untyped-call]
