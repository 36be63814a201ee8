"""distance_to and contributions: each row against a center."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy.spatial.distance import cdist

import weuclid as we

from ..data.inputs import FRAME_LAYOUTS, InputSpec
from ..harness import reference, threads
from ..harness.definitions import (
    TOLERANCES,
    WEUCLID,
    BenchmarkCase,
    Implementation,
    Job,
    OperationCounts,
)

GROUP_COLUMN = "group"
SAMPLE_ROW_COUNT = 64
# The rounding error allowed in a computed center, in ulps of the column's largest deviation.
CENTER_SUMMATION_ULPS = 64


@dataclass(frozen=True, kw_only=True)
class CenterOptions:
    """The call to time. A job has at most one of groups, scaling and missing values."""

    function_name: str = "distance_to"  # or "contributions"
    to: str = "mean"  # or "median" or "record"
    group_count: int | None = None
    scale: bool = False

    @property
    def is_elementwise(self) -> bool:
        return self.function_name == "contributions"


def create_center_job(spec: InputSpec, row_count: int, options: CenterOptions) -> Job:
    """Return a job that compares `row_count` rows with their center, or with one record."""

    def build_case() -> BenchmarkCase:
        values, (record,) = spec.generate_arrays(row_count, 1)
        keywords = {"w": spec.generate_weight_argument(), "scale": options.scale}
        keywords |= spec.missing_options
        if options.group_count:
            labels = np.random.default_rng(spec.seed).integers(options.group_count, size=row_count)
            data = _add_group_column(spec, values, labels)
            keywords["by"] = GROUP_COLUMN if spec.layout in FRAME_LAYOUTS else labels
        else:
            labels = np.zeros(row_count, dtype=np.intp)
            data = spec.apply_layout(values)
        weuclid_function = getattr(we, options.function_name)
        to = record if options.to == "record" else options.to

        def create_peers() -> list[Implementation]:
            if options.group_count:
                return _create_grouped_peers(spec, options, data, values, labels)
            return _create_ungrouped_peers(spec, options, data, record)

        pass_count = 1 if options.to == "record" and not options.scale else 2
        output_size = values.size if options.is_elementwise else row_count
        byte_count = pass_count * values.nbytes + output_size * np.dtype(np.float64).itemsize
        return BenchmarkCase(
            Implementation(WEUCLID, lambda: weuclid_function(data, to, **keywords)),
            create_peers,
            _create_checker(spec, options, values, record, labels),
            operation_counts=OperationCounts(values.size, byte_count),
        )

    words = [options.function_name, options.to, spec.format_name(row_count)]
    if options.group_count:
        words.append(f"groups={options.group_count}")
    if options.scale:
        words.append("scaled")
    return Job(" ".join(words), build_case)


def _add_group_column(spec: InputSpec, values: np.ndarray, labels: np.ndarray) -> Any:
    """Return `values` in the spec's layout, with `labels` as a column if that is a frame."""
    data = spec.apply_layout(values)
    if spec.layout == "pandas":
        return data.assign(**{GROUP_COLUMN: labels})
    if spec.layout == "Polars":
        return data.with_columns(pl.Series(GROUP_COLUMN, labels))
    return data


def _create_ungrouped_peers(
    spec: InputSpec, options: CenterOptions, data: Any, record: np.ndarray
) -> list[Implementation]:
    convert = spec.create_converter(spec.precision)
    weights = spec.generate_weights_or_ones().astype(spec.precision)
    statistic_name = f"nan{options.to}" if spec.skip_missing else options.to
    is_unweighted = spec.weighting == "unweighted" and not options.scale

    def prepare_operands() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values = convert(data)
        if options.to == "record":
            center = record.astype(spec.precision)
        else:
            center = getattr(np, statistic_name)(values, 0)
        return values, center, _standardize_weights(weights, values) if options.scale else weights

    def run_numpy() -> np.ndarray:
        values, center, final_weights = prepare_operands()
        return _reduce_differences(values - center, final_weights, spec, options)

    def run_scipy() -> np.ndarray:
        values, center, final_weights = prepare_operands()
        return cdist(center[np.newaxis], values, w=None if is_unweighted else final_weights)[0]

    peers = [Implementation("NumPy", run_numpy)]
    if not spec.skip_missing:
        if spec.layout == "Polars":
            peers = _create_polars_peers(spec, options, data, record) + peers
        if not options.is_elementwise:
            peers.append(Implementation("SciPy", run_scipy))
    return peers


def _create_grouped_peers(
    spec: InputSpec, options: CenterOptions, data: Any, values: np.ndarray, labels: np.ndarray
) -> list[Implementation]:
    weights = spec.generate_weights_or_ones().astype(spec.precision)
    convert = spec.create_converter(spec.precision)

    def run_pandas(frame: pd.DataFrame) -> np.ndarray:
        centers = frame.groupby(labels, sort=False).transform(options.to)
        return _reduce_differences(convert(frame) - centers.to_numpy(), weights, spec, options)

    if spec.layout not in FRAME_LAYOUTS:
        return [
            Implementation("pandas", lambda: run_pandas(pd.DataFrame(convert(data), copy=False)))
        ]
    # Each library gets a frame of its own type, so that neither is timed on a conversion.
    pandas_frame = replace(spec, layout="pandas").apply_layout(values)
    polars_frame = _add_group_column(replace(spec, layout="Polars"), values, labels)
    return [
        *_create_polars_peers(spec, options, polars_frame),
        Implementation("pandas", lambda: run_pandas(pandas_frame)),
    ]


def _create_polars_peers(
    spec: InputSpec, options: CenterOptions, frame: pl.DataFrame, record: np.ndarray | None = None
) -> list[Implementation]:
    if pl.thread_pool_size() > threads.get_thread_count():
        return []  # Its pool is sized once per process, so it cannot run a one-thread job.

    def build_term(index: int, name: str, weight: float) -> pl.Expr:
        column = pl.col(name) if spec.dtype == spec.precision else pl.col(name).cast(pl.Float64)
        if record is not None and options.to == "record":
            center = pl.lit(float(record[index]))
        else:
            center = getattr(column, options.to)()
        square = (column - (center.over(GROUP_COLUMN) if options.group_count else center)) ** 2
        if options.scale:
            return square * (weight / column.var())
        return square if weight == 1 else square * weight

    weights = spec.generate_weights_or_ones().tolist()
    terms = [
        build_term(index, name, weights[index]) for index, name in enumerate(spec.column_names)
    ]
    selection = terms if options.is_elementwise else pl.sum_horizontal(terms).sqrt()
    return [Implementation("Polars", frame.lazy().select(selection).collect)]


def _reduce_differences(
    differences: np.ndarray, weights: np.ndarray, spec: InputSpec, options: CenterOptions
) -> np.ndarray:
    """Return distances or contributions with NumPy, overwriting `differences`."""
    squares = np.square(differences, out=differences)
    if options.is_elementwise:
        return np.multiply(squares, weights, out=squares)
    if not spec.skip_missing:
        return np.sqrt(squares @ weights)
    is_present = ~np.isnan(squares)
    sums = np.where(is_present, squares, 0) @ weights
    return np.sqrt(sums * weights.sum() / (is_present @ weights))


def _standardize_weights(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return `weights` divided by the column variances, with 0 for a constant column."""
    variances = values.var(axis=0, ddof=1)
    return np.divide(weights, variances, out=np.zeros_like(variances), where=variances > 0)


def _create_checker(
    spec: InputSpec,
    options: CenterOptions,
    values: np.ndarray,
    record: np.ndarray,
    labels: np.ndarray,
) -> Callable[[Any], float]:
    """Return the error function. Contributions are compared by their square roots."""
    indices = reference.sample_indices(len(values), SAMPLE_ROW_COUNT)
    rows = values[indices].astype(np.longdouble)
    weights = spec.generate_weights_or_ones()
    if options.scale:
        weights = _standardize_weights(weights, values.astype(np.longdouble) - values[0])
    if options.to == "record":
        centers = np.broadcast_to(record.astype(np.longdouble), rows.shape)
        center_errors = np.zeros(rows.shape)
    else:
        groups, group_indices = np.unique(labels[indices], return_inverse=True)
        group_centers = [_compute_center(values[labels == group], options.to) for group in groups]
        centers = np.array(group_centers)[group_indices]
        # A float64 center is rounded, which is a large relative error for a row very near it.
        deviations = np.nan_to_num(np.nanmax(np.abs(rows - centers), axis=0))
        magnitudes = np.abs(centers) + CENTER_SUMMATION_ULPS * deviations
        center_errors = np.finfo(np.float64).eps * magnitudes

    if options.is_elementwise:
        expected = np.sqrt(weights) * np.abs(rows - centers)
        absolute_tolerance = np.sqrt(weights) * center_errors
    else:
        expected = reference.compute_distances(
            rows, centers, weights, skip_missing=spec.skip_missing
        )
        center_errors = np.where(np.isnan(rows), np.nan, center_errors)
        absolute_tolerance = reference.compute_distances(
            center_errors, np.zeros(spec.column_count), weights, skip_missing=spec.skip_missing
        )

    def compute_error(output: Any) -> float:
        actual = np.asarray(output)[indices].astype(np.longdouble).reshape(expected.shape)
        if options.is_elementwise:
            actual = np.sqrt(actual)
        errors = reference.compute_relative_errors(actual, expected)
        reduced_errors = reference.compute_relative_errors(actual, expected, absolute_tolerance)
        return float(np.where(errors > TOLERANCES["float64"], reduced_errors, errors).max())

    return compute_error


def _compute_center(rows: np.ndarray, statistic_name: str) -> np.ndarray:
    """Return the mean or median of each column in extended precision, ignoring NaN."""
    if statistic_name == "median":
        dtype = np.longdouble if reference.has_large_integers(rows) else np.float64
        return np.nanmedian(rows.astype(dtype), axis=0).astype(np.longdouble)
    # Summing differences from one row keeps a large offset from consuming the extra precision.
    origin = np.nan_to_num(rows[0].astype(np.longdouble))
    compute_mean = np.nanmean if np.isnan(rows).any() else np.mean
    return origin + compute_mean(rows - origin, axis=0)
