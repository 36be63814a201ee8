"""`cdist` on Dask arrays: one task per pair of row blocks."""

import math
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.utils import parse_bytes

from weuclid._algorithms.distances import compute_distance_matrix
from weuclid._dask.blocks import BlockInfo, InputBlock, single_threaded
from weuclid._dask.chunked_input import (
    ChunkedInput,
    check_no_progress,
    make_unsupported_error,
    map_blocks,
    read_chunked_array,
)
from weuclid._dask.first_pass import GlobalStatistics, StatisticsRequest, build_statistics_graph
from weuclid._operations.distance_matrices import (
    build_matrix_spec,
    needs_variances,
    resolve_metric_name,
    resolve_result_dtype,
)
from weuclid._operations.options import MatrixOptions
from weuclid._runtime.memory import allocate_result
from weuclid._typing import Array


class BlockOptions(NamedTuple):
    """The arguments that all tasks of one call share."""

    squared: bool
    dtype: Any
    is_symmetric: bool  # XA and XB are the same collection


def build_cdist_graph(XA: Any, XB: Any, options: MatrixOptions) -> Any:
    """Return the distance matrix as a Dask array."""
    name = resolve_metric_name(options)
    check_no_progress(options.progress)
    if options.out is not None:
        raise make_unsupported_error("out=", "write the result with its .store(out)")
    dtype = resolve_result_dtype(np.float64 if options.dtype is None else options.dtype)
    a = read_chunked_array(XA, "XA")
    b = read_chunked_array(XB, "XB")
    inputs = a, b
    spec = build_matrix_spec([a.data, b.data], options)
    for rows in inputs:
        rows.validate(spec, allow_positional=True)
    request = StatisticsRequest(spec, needs_variances(name, options), scipy_compatible=True)
    is_symmetric = a.is_dask_collection and b.is_dask_collection and XA.name == XB.name
    task = partial(
        compute_matrix_block, options=BlockOptions(name == "sqeuclidean", dtype, is_symmetric)
    )
    shared = []
    if request.needs_pass:
        shared.append(build_statistics_graph(inputs, request))
    else:  # a literal saves a task, and a transfer that every other task would wait for
        task = partial(task, statistics=GlobalStatistics(request.copy().spec))
    limit_blocks(a, b, parse_bytes(dask.config.get("array.chunk-size")) // dtype.itemsize)
    chunks = a.block_sizes, b.block_sizes
    return map_blocks(task, inputs, *shared, chunks=chunks, meta=np.empty((0, 0), dtype))


def limit_blocks(a: ChunkedInput, b: ChunkedInput, max_elements: int) -> None:
    """Split the inputs' blocks so that a block of the result has at most `max_elements`."""
    side_length = max(1, math.isqrt(max_elements))
    for rows, other in (a, b), (b, a):
        width = side_length if math.isnan(other.row_count) else max(1, *other.block_sizes)
        rows.split_blocks(max(side_length, max_elements // width))


@single_threaded()
def compute_matrix_block(
    a_values: Any,
    a_info: BlockInfo,
    b_values: Any,
    b_info: BlockInfo,
    statistics: GlobalStatistics,
    *,
    options: BlockOptions,
) -> Array:
    """Return the distances between two blocks, of shape (rows of a, rows of b)."""
    spec = statistics.spec
    blocks = [InputBlock(a_values, a_info), InputBlock(b_values, b_info)]
    for block in blocks if spec.missing == "raise" else ():
        block.check_finite(spec, allow_positional=True)
    # Rounding may depend on the operand order, so a block below the diagonal is a transpose.
    is_transposed = options.is_symmetric and a_info.block_index > b_info.block_index
    if is_transposed:
        blocks.reverse()
    a, b = (spec.create_source(block.data, allow_positional=True) for block in blocks)
    if options.is_symmetric and a_info.block_index == b_info.block_index:
        b = a
    out = allocate_result(
        (a.row_count, b.row_count), options.dtype, "rechunk the inputs into fewer rows per block"
    )
    if statistics.has_non_finite_variance:
        out.fill(np.nan)
    else:
        metric = spec.create_metric(
            squared=options.squared, missing="skip" if spec.missing == "skip" else "propagate"
        )
        compute_distance_matrix(metric, a, b, out)
    return out.T if is_transposed else out
