"""Passes over the blocks of a Dask collection and its sample weights, for k-means.

A pass is one task per block and a tree reduction. Tasks keep no state, so Dask can rerun any of
them after it loses a worker, and no block outlives its task.
"""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from numbers import Real
from typing import Any, TypeVar

import dask.array as da
import numpy as np
from dask.base import compute
from dask.delayed import delayed

from weuclid._algorithms.sample_weights import SampleWeights, normalize_weights
from weuclid._dask.blocks import BlockInfo, InputBlock, single_threaded
from weuclid._dask.chunked_input import ChunkedInput
from weuclid._input.arrays import ArrayInput, is_dask_collection
from weuclid._operations.kmeans import RowSubset
from weuclid._typing import Float64Array

MERGE_FAN_IN = 16  # partial results per merge task; each has about the size of the centers

Partial = TypeVar("Partial")


class WeightedBlock(InputBlock):
    """One block. `training_data` are its rows of positive weight, and `weights` are theirs."""

    def __init__(self, values: Any, block_info: BlockInfo, weights: Float64Array | None) -> None:
        super().__init__(values, block_info)
        self.training_data: ArrayInput = self.data
        self.weights = None
        if weights is not None:
            self.weights = weights[weights > 0]
            if len(self.weights) < len(weights):
                self.training_data = RowSubset(self.data, np.flatnonzero(weights))


class BlockFunction:
    """The work of one pass on a block. Dask treats it as opaque and does not hash its arguments."""

    def __init__(
        self, function: Callable[..., Any], arguments: Sequence[Any], max_weight: float | None
    ) -> None:
        self.function = function
        self.arguments = arguments
        self.max_weight = max_weight


@single_threaded()
def run_block_function(call: BlockFunction, values: Any, info: BlockInfo, weights: Any) -> Any:
    if call.max_weight is not None:
        weights = np.where(weights > 0, normalize_weights(weights, call.max_weight), 0)
    return call.function(WeightedBlock(values, info, weights), *call.arguments)


@single_threaded()
def merge_partials(merge: Callable[[list[Any]], Any], *partials: Any) -> Any:
    present = [partial for partial in partials if partial is not None]
    return merge(present) if present else None


def split_into_blocks(values: Any) -> list[Any]:
    """Return one delayed value per block of rows of a Dask array, DataFrame or Series."""
    blocks = values.to_delayed()
    return blocks if isinstance(blocks, list) else blocks.ravel().tolist()


def compute_block_sizes(values: Any, blocks: Sequence[Any]) -> tuple[int, ...]:
    """Return the row count of each of the `blocks` of `values`, by a pass if Dask lacks them."""
    if isinstance(values, da.Array) and not math.isnan(values.shape[0]):
        return tuple(values.chunks[0])
    return tuple(compute(*map(delayed(len), blocks)))  # type: ignore[no-untyped-call]


def convert_weight_block(values: Any) -> Float64Array:
    weights = np.asarray(values, np.float64)
    is_valid = (weights >= 0) & (weights < np.inf)
    if not is_valid.all():
        raise ValueError(
            f"sample_weight must be finite and non-negative, but has {weights[is_valid.argmin()]}"
        )
    return weights


def align_weights(sample_weight: Any, block_sizes: tuple[int, ...]) -> Any:
    """Return `sample_weight` as a validated float64 Dask array in blocks of `block_sizes`."""
    row_count = sum(block_sizes)
    if isinstance(sample_weight, Real):
        sample_weight = da.full(row_count, sample_weight, chunks=(block_sizes,))  # type: ignore[no-untyped-call]
    elif not is_dask_collection(sample_weight):
        sample_weight = da.from_array(np.asarray(sample_weight), chunks=-1, name=False)  # type: ignore[no-untyped-call]
    if sample_weight.ndim != 1:
        raise ValueError(f"sample_weight must have 1 dimension, but has {sample_weight.ndim}")
    blocks = split_into_blocks(sample_weight)
    sizes = compute_block_sizes(sample_weight, blocks)
    if sum(sizes) != row_count:
        raise ValueError(f"sample_weight has {sum(sizes)} values, but X has {row_count} rows")
    parts = [
        da.from_delayed(delayed(convert_weight_block)(block), (size,), np.float64)  # type: ignore[no-untyped-call]
        for block, size in zip(blocks, sizes, strict=True)
    ]
    return da.concatenate(parts).rechunk((block_sizes,), method="tasks")  # type: ignore[no-untyped-call]


class WeightedBlocks:
    """The blocks of `rows`, each with its sample weights. A task gets them scaled to at most 1."""

    def __init__(self, rows: ChunkedInput, sample_weight: Any) -> None:
        self.blocks = split_into_blocks(rows.values)
        self.weight_blocks: list[Any] = [None] * len(self.blocks)
        self.max_weight: float | None = None
        sizes = rows.block_sizes
        if sample_weight is not None:
            sizes = compute_block_sizes(rows.values, self.blocks)
        if sample_weight is not None and sum(sizes):
            weights = align_weights(sample_weight, sizes)
            self.weight_blocks = split_into_blocks(weights)
            maxima = [delayed(np.max)(block, initial=0) for block in self.weight_blocks]
            self.max_weight = float(max(compute(*maxima)))  # type: ignore[no-untyped-call]
            if self.max_weight == 0:
                raise ValueError("sample_weight must have at least one non-zero weight")
        has_offsets = not math.isnan(sum(sizes))
        offsets = list(accumulate(sizes, initial=0))
        self.block_infos = [
            delayed(
                rows.block_info._replace(
                    block_index=index, row_offset=offsets[index] if has_offsets else None
                ),
                traverse=False,
            )
            for index in range(len(self.blocks))
        ]

    def map_reduce(
        self,
        function: Callable[..., Partial | None],
        merge: Callable[[list[Partial]], Partial],
        *arguments: Any,
    ) -> Partial | None:
        """Compute ``function(block, *arguments)`` for each block, and merge them in block order.

        A block without a result returns None, and so does the pass if no block has one.
        """
        call = delayed(BlockFunction(function, arguments, self.max_weight), traverse=False)
        partials = [
            delayed(run_block_function)(call, *block)
            for block in zip(self.blocks, self.block_infos, self.weight_blocks, strict=True)
        ]
        while len(partials) > 1:
            partials = [
                delayed(merge_partials)(merge, *partials[start : start + MERGE_FAN_IN])
                for start in range(0, len(partials), MERGE_FAN_IN)
            ]
        result: Partial | None = partials[0].compute()
        return result

    def create_unit_weights(self) -> SampleWeights:
        """Return weights whose `to_inertia` applies to the result of `rescale_sqrt_inertia`."""
        return SampleWeights(None if self.max_weight is None else np.array([self.max_weight]))

    def rescale_sqrt_inertia(self, sqrt_inertia: float) -> float:
        """Convert from the weights that the tasks get to a largest weight of exactly 1."""
        if self.max_weight is None:
            return sqrt_inertia
        return sqrt_inertia / math.sqrt(math.frexp(self.max_weight)[0])
