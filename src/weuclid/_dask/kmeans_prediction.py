"""`predict`, `transform` and `score` of a fitted k-means model on Dask input."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from weuclid._algorithms.assignment import assign_nearest
from weuclid._algorithms.lloyd import create_center_source
from weuclid._dask.blocks import BlockInfo, InputBlock, raise_if_non_finite, single_threaded
from weuclid._dask.chunked_input import ChunkedInput, is_dask_frame, map_blocks
from weuclid._dask.first_pass import as_delayed_literal
from weuclid._dask.kmeans_blocks import WeightedBlock, WeightedBlocks
from weuclid._dask.kmeans_tasks import ClusterTotals, compute_cluster_totals
from weuclid._input.feature_spec import FeatureSpec
from weuclid._operations.kmeans import compute_center_distances
from weuclid._typing import Array, Float64Array

LABEL_COLUMN = "cluster"


class FittedModel(NamedTuple):
    """What a task needs of a fitted estimator."""

    spec: FeatureSpec
    centers: Float64Array  # in the layout and units of a solver


@single_threaded()
def predict_block(values: Any, block_info: BlockInfo, model: FittedModel) -> Array:
    """Return the labels as one column."""
    spec, centers = model
    block = InputBlock(values, block_info)
    if block.data.row_count == 0:
        return np.empty((0, 1), np.int32)
    metric = spec.create_metric()
    source = spec.create_source(block.data)
    _, labels = assign_nearest(
        metric, create_center_source(centers), source, None, return_distances=False
    )
    raise_if_non_finite(spec, metric, block)
    return labels.astype(np.int32)[:, np.newaxis]


@single_threaded()
def transform_block(values: Any, block_info: BlockInfo, model: FittedModel) -> Array:
    block = InputBlock(values, block_info)
    if block.data.row_count:
        block.check_finite(model.spec)
    return compute_center_distances(model.spec, block.data, create_center_source(model.centers))


def score_block(block: WeightedBlock, model: FittedModel) -> ClusterTotals | None:
    if block.data.row_count:
        block.check_finite(model.spec)
    return compute_cluster_totals(block, *model)


def map_partition(
    partition: Any, function: Callable[..., Array], names: list[str], *arguments: Any
) -> Any:
    """Return ``function(partition, *arguments)`` as a DataFrame with the partition's index."""
    return type(partition)(function(partition, *arguments), partition.index, names)


class LazyPredictor:
    """A fitted model applied to `rows`, with one task per block."""

    def __init__(self, rows: ChunkedInput, spec: FeatureSpec, centers: Float64Array) -> None:
        self.rows = rows
        self.model = FittedModel(spec, centers)

    def map_rows(self, function: Callable[..., Array], names: list[str], dtype: Any) -> Any:
        """Return a Dask DataFrame or array, as `rows` is, with one column for each of `names`."""
        rows = self.rows
        model = as_delayed_literal(self.model)
        meta = np.empty((0, len(names)), dtype)
        if not is_dask_frame(rows.values):
            chunks = rows.block_sizes, (len(names),)
            return map_blocks(function, [rows], model, chunks=chunks, meta=meta)
        from weuclid._dask.dataframe_expr import map_partitions  # imports pandas

        return map_partitions(
            map_partition,
            rows.values,
            function,
            names,
            as_delayed_literal(rows.block_info),
            model,
            meta=type(rows.meta)(meta, rows.meta.index[:0], names),
        )

    def predict(self) -> Any:
        labels = self.map_rows(predict_block, [LABEL_COLUMN], np.int32)
        return labels[LABEL_COLUMN] if is_dask_frame(labels) else labels[:, 0]

    def transform(self, names: list[str]) -> Any:
        return self.map_rows(transform_block, names, np.float64)

    def compute_inertia(self, sample_weight: Any) -> float:
        blocks = WeightedBlocks(self.rows, sample_weight)
        totals = blocks.map_reduce(score_block, ClusterTotals.merge, self.model)
        sqrt_inertia = 0.0 if totals is None else blocks.rescale_sqrt_inertia(totals.sqrt_inertia)
        return blocks.create_unit_weights().to_inertia(sqrt_inertia)
