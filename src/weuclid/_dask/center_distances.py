"""`distance_to` and `contributions` on Dask arrays and DataFrames: one task per block."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from weuclid._algorithms.column_statistics import HIGH, LOW
from weuclid._core.source import MatrixSource
from weuclid._dask.blocks import BlockInfo, InputBlock, raise_if_non_finite, single_threaded
from weuclid._dask.chunked_input import (
    ChunkedInput,
    is_dask_frame,
    make_unsupported_error,
    map_blocks,
    read_group_keys,
)
from weuclid._dask.first_pass import (
    GlobalStatistics,
    StatisticsRequest,
    as_delayed_literal,
    build_statistics_graph,
    compute_block_groups,
)
from weuclid._input.column_names import read_exclusions
from weuclid._input.feature_spec import is_estimated
from weuclid._input.groups import drop_level_names
from weuclid._input.readers import is_table
from weuclid._operations.center_distances import CenterDistancePlan
from weuclid._operations.options import TableOptions
from weuclid._typing import IndexArray


class BlockOptions(NamedTuple):
    """The arguments that all tasks of one call share."""

    record_info: BlockInfo | None  # None if `to` is the mean
    by: Sequence[Any]
    per_element: bool  # contributions instead of distances


def build_center_distance_graph(
    data: Any, to: Any, by: Any, options: TableOptions, *, per_element: bool
) -> Any:
    """Return the lazy result of `contributions` if `per_element`, and else of `distance_to`."""
    rows = ChunkedInput(data, "data")
    if is_table(data):
        raise make_unsupported_error("a lazy to= with a table in memory", "compute to= first")
    is_center = isinstance(to, str)
    if is_center and to == "median":
        raise make_unsupported_error(
            'to="median"', "compute a median or an estimate, and pass it as a record"
        )
    keys = read_group_keys(by, rows) if is_center else []
    record = None if is_center else read_record(to, rows)
    excluded = [*read_exclusions(options.exclude, rows.data), *drop_level_names(keys, rows.data)]
    estimate_scale = is_estimated(options.scale)
    # Planning the same call on the metas raises every error that does not depend on values.
    spec = CenterDistancePlan(
        rows.meta if rows.is_dask_collection else data,
        record.meta if record and record.is_dask_collection else to,
        None if is_center else by,
        options._replace(exclude=excluded, scale=False if estimate_scale else options.scale),
    ).spec
    for each in (rows, record) if record else (rows,):
        each.validate(spec)
    record_info = record.block_info._replace(row_offset=0) if record else None
    shared = (
        build_statistics_graph([rows], StatisticsRequest(spec, estimate_scale, is_center, keys)),
        record.to_dask_array().to_delayed()[0, 0] if record else as_delayed_literal(None),
        as_delayed_literal(BlockOptions(record_info, keys, per_element)),
    )
    if is_dask_frame(data):
        from weuclid._dask.dataframe_expr import map_partitions  # imports pandas

        empty = InputBlock(rows.meta.iloc[:0], rows.block_info).data
        if per_element:
            meta = empty.wrap_matrix(np.empty((0, spec.included_count)), spec.included_indices)
        else:
            meta = empty.wrap_column(np.empty(0), "distance")
        block_info = as_delayed_literal(rows.block_info)
        return map_partitions(compare_block, data, block_info, *shared, meta=meta)
    chunks = rows.block_sizes, (spec.included_count if per_element else 1,)
    result = map_blocks(compare_array, [rows], *shared, chunks=chunks, meta=np.empty((0, 0)))
    return result if per_element else result[:, 0]


def read_record(to: Any, rows: ChunkedInput) -> ChunkedInput:
    """Return `to` as one block of one row."""
    record = ChunkedInput(to, "to", allow_record=True)
    row_count = record.row_count
    if row_count != 1:
        if math.isnan(row_count + rows.row_count) or row_count == rows.row_count:
            raise make_unsupported_error(
                "to= with one row per row of data",
                "pass one record, or call the function on each pair of blocks with "
                "map_partitions or map_blocks",
            )
        raise ValueError(f"to must be one record, but has {row_count} rows")
    if record.is_dask_collection:
        record.values = record.values.rechunk(-1, method="tasks")
        record.block_sizes = (1,)
    return record


class BlockDistancePlan(CenterDistancePlan):
    """Compares the rows of one block with a record, or with centers from all blocks."""

    def __init__(
        self,
        block: InputBlock,
        statistics: GlobalStatistics,
        record: InputBlock | None,
        by: Sequence[Any],
    ) -> None:
        self.block = block
        self.statistics = statistics
        self.record = record
        self.by = by
        self.data = block.data
        self.spec = statistics.spec
        self.metric = self.spec.create_metric()
        self.source = self.spec.create_source(self.data)

    def iterate_batches(
        self,
    ) -> Iterator[tuple[IndexArray | None, MatrixSource, MatrixSource, IndexArray | None]]:
        if self.data.row_count == 0:
            return
        means = self.statistics.means
        groups = self.statistics.groups
        group_indices, labels = compute_block_groups(self.block, self.by)
        if self.record:
            centers = self.spec.create_source(self.record.data)
        elif means is None or groups is None:  # no column is active
            centers = MatrixSource(np.zeros((1, 1)))
            group_indices = None
        else:
            block_means = means[[groups[label] for label in labels]]
            centers = MatrixSource(block_means[:, HIGH], None, block_means[:, LOW])
        yield None, self.source, centers, group_indices
        # For a mean, the first pass has validated the values.
        unchecked = (self.block, self.record) if self.record else ()
        raise_if_non_finite(self.spec, self.metric, *unchecked)


@single_threaded()
def compare_block(
    values: Any,
    block_info: BlockInfo,
    statistics: GlobalStatistics,
    record_values: Any,
    options: BlockOptions,
) -> Any:
    """Return one block's distances or contributions, in the block's own container type."""
    record = None if options.record_info is None else InputBlock(record_values, options.record_info)
    plan = BlockDistancePlan(InputBlock(values, block_info), statistics, record, options.by)
    return plan.compute_contributions() if options.per_element else plan.compute_distances()


def compare_array(*arguments: Any) -> Any:
    """As `compare_block`, but distances have shape (rows, 1), since `map_blocks` is 2-D."""
    result = compare_block(*arguments)
    return result if result.ndim == 2 else result[:, np.newaxis]
