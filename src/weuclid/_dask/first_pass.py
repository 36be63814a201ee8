"""The first pass over the data, for the means and variances that every block then needs."""

import pickle
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import delayed

from weuclid._dask.blocks import BlockInfo, InputBlock, single_threaded
from weuclid._dask.chunked_input import (
    OBJECT_META,
    ChunkedInput,
    is_dask_frame,
    map_blocks,
    reduce_blocks,
)
from weuclid._dask.graph_rewrite import clone_load_tasks
from weuclid._dask.partial_statistics import GroupLabel, GroupSums, Moments
from weuclid._input.feature_spec import FeatureSpec, check_can_estimate_scale
from weuclid._input.groups import compute_group_indices, get_label_columns
from weuclid._typing import Float64Array, IndexArray


def reduce_in_band(fields: tuple[Any, ...]) -> tuple[Any, ...]:
    """Pickle a named tuple as one byte string, from which its arrays are restored aligned.

    `distributed` restores out-of-band arrays at any address, and a `FeatureSpec` rejects those.
    """
    return restore_fields, (type(fields), pickle.dumps(tuple(fields), protocol=4))


def restore_fields(tuple_class: Any, payload: bytes) -> Any:
    return tuple_class(*pickle.loads(payload))


class StatisticsRequest(NamedTuple):
    """Which statistics of the active columns of `spec` the first pass computes."""

    spec: FeatureSpec
    scale: bool  # the variances, which then divide the weights
    mean: bool = False
    by: Sequence[Any] = ()  # the columns that group the means
    scipy_compatible: bool = False  # columns may match by position, and NaN and inf propagate

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_in_band(self)

    @property
    def needs_pass(self) -> bool:
        return (self.scale or self.mean) and not self.spec.is_empty

    def copy(self) -> "StatisticsRequest":
        """Return a request that is unaffected if the caller modifies the weights later."""
        return self._replace(spec=FeatureSpec.from_state(self.spec.get_state()))


class BlockStatistics(NamedTuple):
    """The partial statistics of some blocks; None if not requested or if they have no rows."""

    sums: GroupSums | None
    moments: Moments | None


class GlobalStatistics(NamedTuple):
    """The result of the first pass. `spec` includes the estimated scales."""

    spec: FeatureSpec
    has_non_finite_variance: bool = False
    means: Float64Array | None = None  # scaled; (groups, high and low word, active columns)
    groups: dict[GroupLabel, int] | None = None  # label -> index into `means`

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_in_band(self)


def build_first_pass(inputs: Sequence[ChunkedInput], request: StatisticsRequest) -> Any:
    """Return the `GlobalStatistics` of the rows of all `inputs`, as a Delayed."""
    request = request.copy()
    if not request.needs_pass:
        return as_delayed_literal(GlobalStatistics(request.spec))
    parts = [build_statistics_reduction(rows, request) for rows in inputs]
    return delayed(finalize_statistics, pure=True)(parts, as_delayed_literal(request))


def build_statistics_graph(inputs: Sequence[ChunkedInput], request: StatisticsRequest) -> Any:
    """As `build_first_pass`, and make the arrays in `inputs` load again after that pass."""
    statistics = build_first_pass(inputs, request)
    for rows in inputs if request.needs_pass else ():
        if rows.is_dask_collection and not is_dask_frame(rows.values):
            rows.values = clone_load_tasks(rows.values, statistics)
    return statistics


def as_delayed_literal(value: Any) -> Any:
    """Store `value` under one key of the graph, without Dask traversing it."""
    return delayed(value, pure=True, traverse=False)


def build_statistics_reduction(rows: ChunkedInput, request: StatisticsRequest) -> Any:
    """Return the merged `BlockStatistics` of one input, as a Delayed."""
    if is_dask_frame(rows.values):
        blocks = rows.values.map_partitions(
            compute_block_statistics,
            as_delayed_literal(rows.block_info),
            as_delayed_literal(request),
            meta=OBJECT_META,
            enforce_metadata=False,
        )
    else:
        blocks = map_blocks(
            compute_block_statistics, [rows], as_delayed_literal(request), chunks=(1, 1)
        )
    return reduce_blocks(blocks, merge_statistics, axis=0).to_delayed()[0, 0]


def compute_block_groups(
    block: InputBlock, by: Sequence[Any]
) -> tuple[IndexArray | None, list[GroupLabel]]:
    """Return each row's group index within the block, and the label of each of those groups."""
    if not by:
        return None, [()]
    data = block.read_input(use_local_row_indices=True)
    keys = list(by)
    _, first_rows, group_indices = np.unique(
        compute_group_indices(keys, keys, data)[0], return_index=True, return_inverse=True
    )
    columns = [take_labels(labels, first_rows) for labels, _ in get_label_columns(keys, data)]
    return group_indices, list(zip(*columns, strict=True))


def take_labels(labels: Any, row_indices: IndexArray) -> Any:
    """Return some values of a NumPy, pandas, Polars or PyArrow column as a list."""
    if hasattr(labels, "tolist"):
        return labels.take(row_indices).tolist()
    import narwhals.stable.v2 as nw

    return nw.from_native(labels, series_only=True)[row_indices].to_list()


@single_threaded()
def compute_block_statistics(
    values: Any, block_info: BlockInfo, request: StatisticsRequest
) -> BlockStatistics:
    """Validate one block, and return its partial statistics."""
    block = InputBlock(values, block_info)
    spec = request.spec
    if block.data.row_count == 0:
        return BlockStatistics(None, None)
    if spec.missing == "raise" or not request.scipy_compatible:
        block.check_finite(spec, request.scipy_compatible)
    source = spec.create_source(block.data, request.scipy_compatible)
    return BlockStatistics(
        GroupSums.from_source(source, *compute_block_groups(block, request.by))
        if request.mean
        else None,
        Moments.from_source(source) if request.scale else None,
    )


@single_threaded()
def merge_statistics(parts: Sequence[BlockStatistics], **_: Any) -> BlockStatistics:
    sums = [part.sums for part in parts if part.sums]
    moments = [part.moments for part in parts if part.moments]
    return BlockStatistics(
        GroupSums.merge(sums) if sums else None, Moments.merge(moments) if moments else None
    )


@single_threaded()
def finalize_statistics(
    parts: Sequence[BlockStatistics], request: StatisticsRequest
) -> GlobalStatistics:
    """Merge the inputs' statistics, apply the variances, and scale the means to match."""
    sums, moments = merge_statistics(parts)
    if not (sums or moments or request.scipy_compatible):
        raise ValueError("data has no rows")
    spec = FeatureSpec.from_state(request.spec.get_state())
    if moments and not request.scipy_compatible:
        check_can_estimate_scale(moments.row_count, "data")
    if moments and not spec.apply_variances(moments.compute_spread()):
        return GlobalStatistics(spec, has_non_finite_variance=True)
    if sums is None or spec.is_empty:
        return GlobalStatistics(spec)
    means = sums.compute_means()
    if moments and spec.active_indices is not None:  # scaling may have dropped constant columns
        column_indices = spec.active_indices
        if request.spec.active_indices is not None:
            column_indices = np.searchsorted(request.spec.active_indices, column_indices)
        means = means[..., column_indices]
    if moments and spec.column_scales is not None:
        means = means * spec.column_scales
    groups = {label: group_index for group_index, label in enumerate(sums.labels)}
    return GlobalStatistics(spec, means=np.ascontiguousarray(means), groups=groups)
