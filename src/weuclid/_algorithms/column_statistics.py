"""Means, medians and variances of columns, for all rows or per group."""

from collections.abc import Iterator, Sequence

import numpy as np

from weuclid._algorithms.column_scales import (
    are_sums_finite,
    are_values_between,
    compute_sample_variances,
    create_ones,
)
from weuclid._algorithms.tuning import (
    BATCH_BYTES_PER_ROW,
    GATHER_BLOCK_ROWS,
    MAX_CACHED_SUMS,
    MAX_MEDIAN_PASSES,
    MAX_PARTS,
    MAX_SUMS_BYTES,
    MEDIAN_PASS_ROWS,
    MIN_COLUMN_MAJOR_PART_ROWS,
    MIN_PART_ELEMENTS,
    MIN_PART_ROWS,
    MIN_PART_ROWS_PER_GROUP,
)
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader
from weuclid._typing import Float64Array, IndexArray

HIGH, LOW, COUNT = range(3)  # the components of a sums array: (group, component, padded column)


# Variances in this range have lost no digits to the underflow or overflow of a square.
MIN_SAFE_VARIANCE = 1e-200
MAX_SAFE_VARIANCE = 1e200
MAX_UPSCALED_MEAN = 1e-80  # around a larger mean, a variance below MIN_SAFE_VARIANCE is 0
VARIANCE_COLUMN_SCALE = 2.0**600  # it or its reciprocal brings any variance into the safe range
SUM_COLUMN_SCALE = 2.0**-64  # no sum of fewer than 2**64 values overflows after this


def compute_sums_bytes(column_count: int, component_count: int) -> int:
    """Return the size of one group's sums, whose columns are padded to a multiple of 8."""
    return component_count * 8 * (column_count + -column_count % 8)


def choose_component_count(source: MatrixSource, group_count: int, skip_missing: bool) -> int:
    """Return 2 if the sums exceed the cache and one count per group suffices; otherwise 3."""
    exceeds_cache = group_count > 1 and group_count * source.column_count > MAX_CACHED_SUMS
    if exceeds_cache and source.column_count % 8 and not (skip_missing or source.has_large_int64):
        return 2
    return 3


def choose_part_count(
    source: MatrixSource, group_indices: IndexArray | None, group_count: int, component_count: int
) -> int:
    """Return the number of row ranges that are summed separately.

    It depends only on the shape, so the sums do not depend on the thread count.
    """
    max_part_count = source.row_count * source.column_count // MIN_PART_ELEMENTS
    if max_part_count <= 1:
        return 1
    sums_by_column = source.is_column_major and group_indices is None
    min_part_rows = max(
        MIN_PART_ROWS_PER_GROUP * group_count,
        MIN_COLUMN_MAJOR_PART_ROWS if sums_by_column else MIN_PART_ROWS,
    )
    part_count = min(
        max_part_count,
        MAX_PARTS,
        source.row_count // min_part_rows,
        MAX_SUMS_BYTES // (group_count * compute_sums_bytes(source.column_count, component_count)),
    )
    return max(1, part_count)


def compute_column_sums(
    sources: Sequence[MatrixSource],
    group_indices: IndexArray | None = None,
    group_count: int = 1,
    weights: Float64Array | None = None,
    component_count: int = 3,
    *,
    center: MatrixSource | None = None,
    initial_sums: Float64Array | None = None,
) -> Float64Array:
    """Return the sums array of the present values, or of their squared deviations from `center`.

    `initial_sums`, if given, are added to the result.
    """
    part_count = choose_part_count(sources[0], group_indices, group_count, component_count)
    partial_sums = loader.kernels.allocate_partial_sums(
        part_count, group_count, component_count, sources[0].column_count
    )
    zero_initialize = initial_sums is None
    if not zero_initialize:
        partial_sums[0] = initial_sums
    for source in sources:
        loader.kernels.accumulate_rows(
            source,
            partial_sums,
            group_indices,
            weights,
            center,
            residual=False,
            zero_initialize=zero_initialize,
        )
        zero_initialize = False
        if source.has_large_int64 and center is None:
            counts = partial_sums[0, :, COUNT].copy()
            loader.kernels.accumulate_rows(
                source,
                partial_sums,
                group_indices,
                weights,
                None,
                residual=True,
                zero_initialize=False,
            )
            partial_sums[0, :, COUNT] = counts
    sums: Float64Array = partial_sums[0]
    return sums


def create_center_source(sums: Float64Array, column_count: int) -> MatrixSource:
    """View an array of means or medians as one row per group, with its low words as residuals."""
    return MatrixSource(sums[:, HIGH, :column_count], None, sums[:, LOW, :column_count])


def compute_scaled_sums(
    sources: Sequence[MatrixSource],
    group_indices: IndexArray | None,
    group_count: int,
    weights: Float64Array | None = None,
    component_count: int = 3,
) -> tuple[Float64Array, Float64Array | None]:
    """Return the sums and None or, if one overflows, the sums of scaled columns and the scales."""
    sums = compute_column_sums(sources, group_indices, group_count, weights, component_count)
    overflowed = ~np.isfinite(sums[:, LOW, : sources[0].column_count]).all(axis=0)
    if not overflowed.any():
        return sums, None
    del sums
    column_scales = np.where(overflowed, SUM_COLUMN_SCALE, 1.0)
    scaled = [source.scale_columns(column_scales) for source in sources]
    sums = compute_column_sums(scaled, group_indices, group_count, weights, component_count)
    return sums, column_scales


def convert_sums_to_means(
    sums: Float64Array, column_scales: Float64Array | None, column_count: int
) -> Float64Array:
    """Turn the sums of `compute_scaled_sums` into means, in place."""
    loader.kernels.divide_sums(sums, column_count)
    if column_scales is not None:
        sums[:, :COUNT, :column_count] /= column_scales
    return sums


def compute_means(
    sources: Sequence[MatrixSource],
    group_indices: IndexArray | None = None,
    group_count: int = 1,
    weights: Float64Array | None = None,
    component_count: int = 3,
) -> Float64Array:
    """Return a sums array whose HIGH and LOW components hold means; NaN for an empty group."""
    column_count = sources[0].column_count
    sums = compute_column_sums(sources, group_indices, group_count, weights, component_count)
    if loader.kernels.divide_sums(sums, column_count):
        return sums
    del sums
    return convert_sums_to_means(
        *compute_scaled_sums(sources, group_indices, group_count, weights, component_count),
        column_count,
    )


def is_finite(source: MatrixSource, *, allow_nan: bool = False) -> bool:
    """Return True only if every element is finite; also False if a column's sum overflows."""
    min_count = 0 if allow_nan else source.row_count
    return are_sums_finite(compute_column_sums([source]), source.column_count, min_count)


def choose_column_scales(mean: Float64Array, variance: Float64Array) -> Float64Array:
    """Return a power of two for each column that keeps its squared deviations in range."""
    column_scales = np.ones(len(mean))
    column_scales[(variance < MIN_SAFE_VARIANCE) & (abs(mean) < MAX_UPSCALED_MEAN)] = (
        VARIANCE_COLUMN_SCALE
    )
    column_scales[~(variance < MAX_SAFE_VARIANCE)] = 1 / VARIANCE_COLUMN_SCALE
    return column_scales


def compute_two_pass_moments(
    sources: Sequence[MatrixSource],
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return the columns' means (2, d), sample variances and counts, without column scaling."""
    column_count = sources[0].column_count
    means = compute_means(sources)
    center = create_center_source(means, column_count)
    squares = compute_column_sums(sources, center=center)
    variance, count = compute_sample_variances(means, squares, column_count)
    return means[0, :COUNT, :column_count], variance, count


def compute_moments(
    sources: Sequence[MatrixSource],
) -> tuple[Float64Array, Float64Array, Float64Array, Float64Array]:
    """Return the columns' means (2, d), variances, column scales and counts of present values.

    The variances are sample variances of the columns multiplied by their power-of-two scales.
    """
    mean, variance, count = compute_two_pass_moments(sources)
    if are_values_between(variance, MIN_SAFE_VARIANCE, MAX_SAFE_VARIANCE):
        return mean, variance, create_ones(len(variance)), count
    column_scales = choose_column_scales(mean[HIGH], variance)
    scaled_columns = np.flatnonzero(column_scales != 1)
    if len(scaled_columns):
        rescaled = [
            each.select_columns(scaled_columns).scale_columns(column_scales[scaled_columns])
            for each in sources
        ]
        variance[scaled_columns] = compute_two_pass_moments(rescaled)[1]
    variance[np.isnan(mean[HIGH]) & (count > 0)] = np.nan  # an infinite element
    column_scales[variance == 0] = 1
    return mean, variance, column_scales, count


def compute_variances(
    sources: Sequence[MatrixSource],
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """As `compute_moments`, without the means."""
    return compute_moments(sources)[1:]


def compute_group_starts(
    group_indices: IndexArray, bin_count: int, *, groups_per_bin: int = 1
) -> IndexArray:
    """Return the bin_count + 1 offsets at which each bin of groups starts, in sorted order."""
    starts = np.zeros(bin_count + 1, np.intp)
    loader.kernels.count_group_rows(group_indices, starts[1:], groups_per_bin=groups_per_bin)
    return starts.cumsum(out=starts)


def order_by_group(
    group_indices: IndexArray, bin_count: int, *, groups_per_bin: int = 1
) -> tuple[IndexArray, IndexArray]:
    """Return the row indices, stably sorted by bin, and the `compute_group_starts` offsets.

    A bin is `groups_per_bin` consecutive groups: by default, one group.
    """
    starts = compute_group_starts(group_indices, bin_count, groups_per_bin=groups_per_bin)
    order = np.empty(len(group_indices), np.intp)
    loader.kernels.order_by_group(
        group_indices, starts[:-1].copy(), order, groups_per_bin=groups_per_bin
    )
    return order, starts


def gather_indices(values: IndexArray, indices: IndexArray, out: IndexArray) -> IndexArray:
    """Set `out`, which may be `indices`, to ``values[indices]`` in interruptible blocks."""
    for start in range(0, len(indices), GATHER_BLOCK_ROWS):
        block = slice(start, start + GATHER_BLOCK_ROWS)
        out[block] = values[indices[block]]
    return out


def compute_group_medians(
    source: MatrixSource,
    row_indices: IndexArray | None,
    group_indices: IndexArray,
    medians: Float64Array,
) -> None:
    """Fill `medians` (group, 2, column), in passes over ranges of groups that bound the memory."""
    group_count = len(medians)
    starts = compute_group_starts(group_indices, group_count)
    offsets = np.empty(group_count, np.intp)
    pass_rows = max(MEDIAN_PASS_ROWS, len(group_indices) // MAX_MEDIAN_PASSES)
    start = 0
    while start < group_count:
        stop = max(start + 1, int(starts.searchsorted(starts[start] + pass_rows, "right")) - 1)
        pass_starts = starts[start : stop + 1] - starts[start]
        offsets[start:stop] = pass_starts[:-1]
        order = np.empty(pass_starts[-1], np.intp)
        loader.kernels.order_by_group(group_indices, offsets, order, start_bin=start, stop_bin=stop)
        if row_indices is not None:
            gather_indices(row_indices, order, order)
        loader.kernels.compute_medians(source.take_rows(order), pass_starts, medians[start:stop])
        del order  # before the next pass allocates its own
        start = stop


def compute_centers(
    source: MatrixSource,
    statistic: str,
    row_indices: IndexArray | None,
    group_indices: IndexArray | None,
    group_count: int,
    component_count: int,
) -> MatrixSource:
    """Return the "mean" or "median" of each group among `row_indices` (None for all rows)."""
    if statistic == "mean":
        selected = source if row_indices is None else source.take_rows(row_indices)
        means = compute_means([selected], group_indices, group_count, None, component_count)
        return create_center_source(means, source.column_count)
    medians = np.empty((group_count, 2, source.column_count))
    if group_indices is None:
        loader.kernels.compute_medians(source, np.array([0, source.row_count], np.intp), medians)
    else:
        compute_group_medians(source, row_indices, group_indices, medians)
    return create_center_source(medians, source.column_count)


def iterate_group_batches(
    group_indices: IndexArray | None, group_count: int, column_count: int, component_count: int
) -> Iterator[tuple[IndexArray | None, IndexArray | None, int]]:
    """Yield (row indices or None for all, their group indices in the batch, group count).

    The groups are split into batches whose centers fit MAX_SUMS_BYTES, if that saves memory.
    """
    group_bytes = compute_sums_bytes(column_count, component_count)
    if group_indices is None or (
        group_count * group_bytes <= MAX_SUMS_BYTES + BATCH_BYTES_PER_ROW * len(group_indices)
    ):
        yield None, group_indices, group_count
        return
    batch_count = -(-group_count // max(1, MAX_SUMS_BYTES // group_bytes))
    batch_size = -(-group_count // batch_count)
    order, starts = order_by_group(group_indices, batch_count, groups_per_bin=batch_size)
    for batch in range(batch_count):
        row_indices = order[starts[batch] : starts[batch + 1]]
        batch_groups = gather_indices(group_indices, row_indices, np.empty_like(row_indices))
        batch_groups -= batch * batch_size
        yield row_indices, batch_groups, batch_size
