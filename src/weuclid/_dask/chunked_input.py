"""Describes an input at graph construction: its columns and row blocks, without their values."""

import copy
import math
import sys
import uuid
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.highlevelgraph import HighLevelGraph

from weuclid._dask.blocks import BlockInfo
from weuclid._dask.dask_private import Alias, ArrayBlockwiseDep
from weuclid._input.arrays import is_dask_collection
from weuclid._input.feature_spec import FeatureSpec
from weuclid._input.groups import drop_level_names, get_group_keys, get_label_columns
from weuclid._input.readers import read_rows

OBJECT_META = np.empty((0, 0), object)  # the meta of an array whose blocks are arbitrary objects
MERGE_FAN_IN = 8  # partial results per merge task; more would raise a task's peak memory
# `lengths=True` fails on selected columns of a multi-file Parquet table, whose files Dask merges.
TO_ARRAY_RECIPE = ".to_dask_array().compute_chunk_sizes()"


def make_unsupported_error(description: str, remedy: str) -> TypeError:
    return TypeError(f"{description} is not supported with Dask input; {remedy}")


def check_no_progress(progress: bool) -> None:
    if progress:
        raise make_unsupported_error("progress=True", "use Dask's ProgressBar or dashboard")


def check_no_query_planning() -> None:
    """Raise if Dask builds arrays from expressions, which do not accept custom task graphs."""
    if da.array_expr_enabled():
        raise make_unsupported_error(
            'the Dask setting "array.query-planning"',
            "set it to False before dask.array is first imported",
        )


def is_dask_frame(values: Any) -> bool:
    return is_dask_collection(values) and hasattr(type(values), "columns") and values.ndim == 2


class ChunkedInput:
    """A Dask array, a Dask DataFrame or an in-memory input, as a sequence of row blocks.

    `data` describes the columns. It reads the input if that is in memory, and otherwise `meta`,
    an array or DataFrame of dummy rows with the same columns.
    """

    def __init__(self, values: Any, name: str, allow_record: bool = False) -> None:
        check_no_query_planning()
        self.values = values
        self.is_dask_collection = is_dask_collection(values)
        if not self.is_dask_collection:
            self.data = read_rows(values, name, allow_record)
            self.block_sizes = (self.data.row_count,)
            return
        if is_dask_frame(values):
            self.meta = create_frame_meta(values)
        else:
            self.values = merge_column_chunks(values, name, allow_record)
            self.block_sizes = self.values.chunks[0]
            shape = (0 if self.row_count == 0 else 1, self.values.shape[1])
            self.meta = np.zeros(shape, values.dtype)
        self.data = read_rows(self.meta, name)

    @cached_property
    def block_sizes(self) -> tuple[Any, ...]:
        """The row count of each block; NaN if unknown.

        A DataFrame's blocks are its optimized partitions, which may be fewer than `npartitions`.
        """
        return (math.nan,) * len(self.partitions)

    @cached_property
    def partitions(self) -> list[Any]:
        """A DataFrame's optimized partitions, as Delayed objects that share one graph."""
        return list(self.values.to_delayed())

    @property
    def row_count(self) -> Any:
        """The total row count; NaN if unknown."""
        return math.nan if is_dask_frame(self.values) else sum(self.block_sizes)

    @property
    def block_info(self) -> BlockInfo:
        """The metadata that all blocks share."""
        data = self.data
        return BlockInfo(data.name, data.names, data.has_default_names, data.is_mapping)

    def create_block_infos(self) -> list[BlockInfo]:
        shared = self.block_info
        offsets = accumulate(self.block_sizes[:-1], initial=0)
        is_frame = is_dask_frame(self.values)  # its errors name row labels
        return [
            shared._replace(
                block_index=block_index,
                row_offset=None if is_frame or math.isnan(offset) else int(offset),
            )
            for block_index, offset in enumerate(offsets)
        ]

    def validate(self, spec: FeatureSpec, allow_positional: bool = False) -> None:
        """Raise every error that can be detected without computing a block."""
        spec.create_source(self.data, allow_positional)
        if spec.missing == "raise" and not self.is_dask_collection:
            spec.check_finite(self.data, allow_positional)

    def split_blocks(self, max_rows: int) -> None:
        """Split the blocks that have more than `max_rows` rows, if the sizes are known."""
        if math.isnan(self.row_count) or max(self.block_sizes) <= max_rows:
            return
        self.block_sizes = tuple(
            min(max_rows, size - start)
            for size in self.block_sizes
            for start in range(0, size, max_rows)
        )
        if self.is_dask_collection:
            self.values = self.values.rechunk({0: self.block_sizes}, method="tasks")

    def to_dask_array(self) -> Any:
        """Return a Dask array with one block along axis 1. A table's blocks remain tables."""
        if self.is_dask_collection and not is_dask_frame(self.values):
            return self.values
        name = f"rows-{uuid.uuid4().hex}"
        keys = [(name, block_index, 0) for block_index in range(len(self.block_sizes))]
        if self.is_dask_collection:
            pairs = zip(keys, self.partitions, strict=True)
            blocks = [Alias(key, partition.key) for key, partition in pairs]
            dependencies = self.partitions[:1]
        else:
            ranges = pairwise(accumulate(self.block_sizes, initial=0))
            blocks = [self.data.slice_rows(start, stop) for start, stop in ranges]
            dependencies = []
        layer: dict[Any, Any] = dict(zip(keys, blocks, strict=True))
        graph = HighLevelGraph.from_collections(name, layer, dependencies)
        chunks = self.block_sizes, (self.data.column_count,)
        return da.Array(graph, name, chunks, meta=OBJECT_META)  # type: ignore[no-untyped-call]


def read_chunked_array(values: Any, name: str, allow_record: bool = False) -> ChunkedInput:
    """As `ChunkedInput`, for the functions that do not accept a Dask DataFrame."""
    check_no_query_planning()
    if is_dask_frame(values):
        raise TypeError(
            f"{name} is a Dask DataFrame, which this function does not accept; "
            f"select its numeric columns and call {TO_ARRAY_RECIPE}"
        )
    return ChunkedInput(values, name, allow_record)


def read_group_keys(by: Any, rows: ChunkedInput) -> list[Any]:
    """Return the columns and index levels that `by` names. Raise if it is one label per row."""
    if by is None:
        return []
    data = copy.copy(rows.data)  # the row count distinguishes a list of names from one of labels
    data.row_count = sys.maxsize if math.isnan(rows.row_count) else rows.row_count
    keys = [] if is_dask_collection(by) else get_group_keys(by, data)
    if keys and len(drop_level_names(keys, data)) <= data.column_count:
        get_label_columns(keys, data)  # raises for an unknown name
        return keys
    raise make_unsupported_error(
        "by= with a label for each row", "assign the labels to a column and pass its name"
    )


def merge_column_chunks(array: Any, name: str, allow_record: bool) -> Any:
    """Validate a Dask array, and return it as 2-D with one block along axis 1."""
    if not isinstance(array, da.Array):
        raise make_unsupported_error(
            f"a {type(array).__name__} as {name}", "pass a Dask array, or compute it"
        )
    meta = meta_from_array(array)  # type: ignore[no-untyped-call]
    if not isinstance(meta, np.ndarray | np.generic):
        raise TypeError(f"{name} must have NumPy blocks, not {type(meta).__name__}")
    if allow_record and array.ndim == 1:
        array = array[np.newaxis]
    if array.ndim != 2:
        raise ValueError(f"{name} must be a 2-dimensional array, but has shape {array.shape}")
    if math.isnan(array.shape[1]):
        raise ValueError(f"{name} has an unknown number of columns; call .compute_chunk_sizes()")
    return array if array.numblocks[1] == 1 else array.rechunk({1: -1}, method="tasks")


def create_frame_meta(frame: Any) -> Any:
    """Return dummy rows of a Dask DataFrame, with 0 in the columns that may hold numbers."""
    from dask.dataframe.dispatch import make_meta, meta_nonempty  # imports pandas
    from dask.dataframe.utils import has_known_categories

    empty = make_meta(frame)  # type: ignore[no-untyped-call]
    meta = meta_nonempty(empty).copy()
    for position, dtype in enumerate(empty.dtypes):
        if dtype == np.dtype(object) or (
            dtype.name == "category" and not has_known_categories(empty.iloc[:, position])  # type: ignore[no-untyped-call]
        ):
            meta.isetitem(position, 0)
    return meta


class BlockInfoDep(ArrayBlockwiseDep):
    """Passes each blockwise task its `BlockInfo` as a literal, without a key in the graph."""

    def __init__(self, rows: ChunkedInput) -> None:
        super().__init__((rows.block_sizes,))
        self.block_infos = rows.create_block_infos()

    def __getitem__(self, index: tuple[int, ...]) -> BlockInfo:
        return self.block_infos[index[0]]


def map_blocks(
    task: Callable[..., Any],
    inputs: Sequence[ChunkedInput],
    *shared: Any,
    chunks: Any,
    meta: Any = OBJECT_META,
) -> Any:
    """Run ``task(values, block_info, *shared)`` per block, or per block pair of two inputs."""
    # Each input's single column block is broadcast along the other's rows. Contracting that axis
    # would prevent Dask from fusing the task with the one that loads the block.
    arguments: list[Any] = []
    for rows, axes in zip(inputs, ("ij", "ji"), strict=False):
        arguments += [rows.to_dask_array(), axes, BlockInfoDep(rows), axes[0]]
    for value in shared:
        arguments += [value, None]
    sizes = dict(zip("ij", chunks, strict=True))
    return da.blockwise(  # type: ignore[no-untyped-call]
        task, "ij", *arguments, adjust_chunks=sizes, align_arrays=False, meta=meta
    )


def reduce_blocks(blocks: Any, merge: Callable[..., Any], axis: int, size: int = 1) -> Any:
    """Build a tree reduction in which `merge` receives lists of adjacent blocks, in order."""
    return da.reduction(  # type: ignore[no-untyped-call]
        blocks,
        get_block,
        merge,
        axis,
        keepdims=True,
        dtype=object,
        split_every=MERGE_FAN_IN,
        concatenate=False,
        output_size=size,
        meta=OBJECT_META,
    )


def get_block(block: Any, **_: Any) -> Any:
    return block
