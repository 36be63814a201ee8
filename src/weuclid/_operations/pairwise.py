"""The functions of `weuclid.metrics` on in-memory inputs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from weuclid._algorithms import search
from weuclid._algorithms.conversion import copy_to_array
from weuclid._algorithms.distances import compute_distance_matrix, compute_paired_distances
from weuclid._algorithms.search_index import Index
from weuclid._algorithms.search_types import SearchOptions
from weuclid._algorithms.silhouette import compute_silhouettes
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._input.arrays import ArrayInput
from weuclid._input.factorization import factorize_columns
from weuclid._input.feature_spec import FeatureSpec, check_missing, is_estimated
from weuclid._input.groups import read_label_columns
from weuclid._input.readers import read_rows
from weuclid._operations.options import TableOptions
from weuclid._runtime.memory import allocate_result
from weuclid._typing import Float64Array, IndexArray

# scikit-learn's names of the Euclidean metrics -> the keyword arguments that each takes.
METRIC_KEYWORDS = {
    "euclidean": {"w", "squared"},
    "l2": {"w", "squared"},
    "minkowski": {"w", "p"},
    "sqeuclidean": {"w"},
    "seuclidean": {"V"},
    "nan_euclidean": {"w", "squared", "missing_values", "copy"},
}


class PairwiseOptions(NamedTuple):
    """A Euclidean metric, with scikit-learn's name and keywords resolved."""

    features: TableOptions
    squared: bool = False
    variances: Any = None  # V of "seuclidean"
    missing_marker: float | None = None  # a number that stands for a missing value


def is_euclidean(metric: Any, keywords: dict[str, Any]) -> bool:
    if not isinstance(metric, str):
        return False
    return metric in METRIC_KEYWORDS and (metric != "minkowski" or keywords.get("p", 2) == 2)


def resolve_options(
    metric: Any, keywords: dict[str, Any], features: TableOptions
) -> PairwiseOptions:
    """Merge scikit-learn's `metric` and its `keywords` into `features`."""
    if not is_euclidean(metric, keywords):
        given_p = f" with p={keywords['p']}" if "p" in keywords else ""
        raise ValueError(
            f"metric={metric!r}{given_p} is not supported; use one of {list(METRIC_KEYWORDS)} "
            "with p=2, or the function from sklearn.metrics for another metric"
        )
    for key in keywords:
        if key not in METRIC_KEYWORDS[metric]:
            raise TypeError(f"metric {metric!r} got an unexpected keyword argument {key!r}")
    w, exclude, scale, missing = features.w, features.exclude, features.scale, features.missing
    if keywords.get("w") is not None:
        if w is not None:
            raise ValueError("weights are given twice, as w and as metric_kwargs['w']; pass one")
        w = keywords["w"]
    if metric == "seuclidean":
        if w is not None or scale is not False:
            raise TypeError(
                "metric 'seuclidean' takes V, not w or scale; pass those to 'euclidean'"
            )
        scale = keywords.get("V") is None
    marker = keywords.get("missing_values", np.nan)
    return PairwiseOptions(
        TableOptions(w, exclude, scale, "skip" if metric == "nan_euclidean" else missing),
        metric == "sqeuclidean" or bool(keywords.get("squared")),
        keywords.get("V"),
        None if marker is None or marker != marker else marker,
    )


class MarkedInput(ArrayInput):
    """A view of `data` that reads each element equal to `marker` as missing."""

    def __init__(self, data: ArrayInput, marker: float) -> None:
        shape = data.row_count, data.column_count
        super().__init__(np.broadcast_to(0.0, shape), data.name, data.names)
        self.index = data.index
        self.has_default_names = data.has_default_names
        self.data = data
        self.marker = marker

    def create_source(self, column_indices: IndexArray | None) -> MatrixSource:
        source = self.data.create_source(column_indices)
        values = copy_to_array(source)
        is_marker = values == float(self.marker)
        # In a float32 column, the marker is stored rounded to that precision.
        if source.fits_float32 and abs(self.marker) <= np.finfo(np.float32).max.item():
            is_marker |= values == np.float32(self.marker)
        residuals = None
        if source.has_large_int64:
            residuals = copy_to_array(source, residual=True)
            is_marker &= residuals == self.marker - type(self.marker)(float(self.marker))
        values[is_marker] = np.nan
        return MatrixSource(values, None, residuals)


class Operands(NamedTuple):
    metric: Metric
    first: MatrixSource
    second: MatrixSource
    check_finite: Callable[[], None]  # raises for a value that the `missing` policy rejects


def read_operands(
    X: Any, Y: Any, options: PairwiseOptions, *, squared: bool | None = None
) -> Operands:
    """Return the metric and the sources of `X` and `Y` (default `X`), with the values unchecked.

    ``scale=True`` uses the rows of both inputs, or of `X` alone if `Y` is None or `X` itself.
    """
    features = options.features
    check_missing(features.missing, "raise", "skip", "propagate")
    inputs = [read_rows(X, "X")]
    if Y is not None and Y is not X:
        inputs.append(read_rows(Y, "Y"))
    if options.missing_marker is not None:
        inputs = [MarkedInput(data, options.missing_marker) for data in inputs]
    spec = FeatureSpec(
        inputs,
        features.w,
        features.missing,
        features.exclude,
        scale=features.scale,
        V=options.variances,
        allow_duplicates=True,
    )
    sources = [spec.create_source(data, allow_positional=True) for data in inputs]

    def check_finite() -> None:
        for data in inputs if features.missing != "propagate" else ():
            spec.check_finite(data, allow_positional=True)

    if is_estimated(features.scale):
        check_finite()
        if not spec.standardize(sources):
            raise ValueError(
                "scale=True cannot estimate the standard deviations from NaN or inf; "
                'pass the scales, or missing="skip"'
            )
        sources = [spec.create_source(data, allow_positional=True) for data in inputs]
    metric = spec.create_metric(
        options.squared if squared is None else squared,
        "skip" if features.missing == "skip" else "propagate",
    )
    return Operands(metric, sources[0], sources[-1], check_finite)


def prepare_operands(
    X: Any, Y: Any, options: PairwiseOptions, *, squared: bool | None = None
) -> tuple[Metric, MatrixSource, MatrixSource]:
    """As `read_operands`, with the values checked."""
    operands = read_operands(X, Y, options, squared=squared)
    operands.check_finite()
    return operands[:3]


def compute_pairwise_matrix(X: Any, Y: Any, options: PairwiseOptions) -> Float64Array:
    metric, first, second = prepare_operands(X, Y, options)
    shape = first.row_count, second.row_count
    out = allocate_result(shape, np.float64, "use nearest() or within() to keep only close pairs")
    compute_distance_matrix(metric, first, second, out)
    return out


def compute_row_distances(X: Any, Y: Any, options: PairwiseOptions) -> Float64Array:
    metric, first, second, check_finite = read_operands(X, Y, options)
    if first.row_count != second.row_count:
        raise ValueError(
            f"X and Y must have the same number of rows, got {first.row_count} and "
            f"{second.row_count}"
        )
    out = np.empty(first.row_count)
    if first.row_count:
        compute_paired_distances(metric, first, second, None, out)
    # Each row is in one pair, so finite distances prove finite rows unless values are skipped.
    if metric.skip_missing or not out.max(initial=0) < np.inf:
        check_finite()
    return out


def prepare_search(
    X: Any, Y: Any, axis: int, options: PairwiseOptions
) -> tuple[Index, Metric, MatrixSource]:
    """Return the arguments of a search for the minimum along `axis` of the distance matrix."""
    if axis not in (0, 1):
        raise ValueError(f"axis must be 0 or 1, not {axis!r}")
    check_missing(options.features.missing, "raise", "skip")
    metric, first, second = prepare_operands(X, Y, options, squared=False)
    queries, data = (first, second) if axis == 1 else (second, first)
    if data.row_count == 0:
        raise ValueError(f"{'Y' if axis == 1 else 'X'} has 0 rows; at least 1 is required")
    return Index(data), metric, queries


def find_argmin(X: Any, Y: Any, axis: int, options: PairwiseOptions) -> IndexArray:
    return search.find_nearest_indices(*prepare_search(X, Y, axis, options))


def find_argmin_and_min(
    X: Any, Y: Any, axis: int, options: PairwiseOptions
) -> tuple[IndexArray, Float64Array]:
    found = search.find_top_k(*prepare_search(X, Y, axis, options), SearchOptions(k=1))
    distances = found.distances[:, 0]
    return found.indices[:, 0], distances**2 if options.squared else distances


def compute_silhouette_samples(
    X: Any,
    labels: Any,
    options: PairwiseOptions,
    sample_size: int | None = None,
    random_state: Any = None,
) -> Float64Array:
    """Return the coefficients of all rows, or of `sample_size` random rows among themselves."""
    check_missing(options.features.missing, "raise", "skip")
    metric, source, _ = prepare_operands(X, None, options)
    if source.row_count < 3:
        raise ValueError(f"X must have at least 3 rows, got {source.row_count}")
    # A stand-in without row labels, so that a Series is matched by position as in scikit-learn.
    unlabeled = ArrayInput(np.empty((source.row_count, 0)), "X")
    label_indices, _ = factorize_columns(read_label_columns(labels, [], unlabeled, "labels"))
    if sample_size is not None:
        row_indices = sample_rows(source.row_count, sample_size, random_state)
        source = source.take_rows(row_indices)
        label_indices = label_indices[row_indices]
    label_count = np.count_nonzero(np.bincount(label_indices))
    if not 2 <= label_count < source.row_count:
        raise ValueError(
            f"the number of distinct labels must be from 2 to n_samples - 1 = "
            f"{source.row_count - 1}, got {label_count}"
        )
    return compute_silhouettes(metric, source, label_indices)


def sample_rows(row_count: int, sample_size: int, random_state: Any) -> IndexArray:
    """Draw row indices without replacement; a seed selects the same rows as in scikit-learn."""
    if not isinstance(sample_size, int | np.integer) or sample_size < 1:
        raise ValueError(f"sample_size must be a positive integer or None, not {sample_size!r}")
    if random_state is None:
        random_state = np.random  # the global state, which np.random.seed sets
    elif not hasattr(random_state, "permutation"):
        random_state = np.random.RandomState(random_state)
    return np.asarray(random_state.permutation(row_count)[:sample_size], np.intp)
