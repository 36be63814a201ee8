"""Translates scikit-learn's `metric`, `p` and `metric_params` into weights and a missing policy."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import DistanceMetric

from weuclid._operations.options import TableOptions

# Metric name -> the keys that its `metric_params` may have.
METRIC_PARAMETER_KEYS = {
    "minkowski": {"p", "w"},
    "p": {"p", "w"},
    "euclidean": {"p", "w"},
    "l2": {"p", "w"},
    "nan_euclidean": {"p", "w"},
    "seuclidean": {"p", "V"},
}
MINKOWSKI_NAMES = ("minkowski", "p")  # the other metrics ignore p
EUCLIDEAN_METRIC_TYPES = [
    type(DistanceMetric.get_metric("euclidean", dtype)) for dtype in (np.float64, np.float32)
]


class ResolvedMetric(NamedTuple):
    """The options that select the distance, and scikit-learn's description of it."""

    options: TableOptions
    variances: Any  # V of "seuclidean", or None
    effective_name: str
    effective_params: dict[str, Any]


def resolve_metric(
    metric: Any, p: float | None, metric_params: dict[str, Any] | None, options: TableOptions
) -> ResolvedMetric:
    """Merge the scikit-learn parameters into `options`; raise ValueError unless Euclidean."""
    if type(metric) in EUCLIDEAN_METRIC_TYPES:
        metric = "euclidean"
    if not isinstance(metric, str) or metric not in METRIC_PARAMETER_KEYS:
        raise ValueError(
            f"metric={metric!r} is not supported; use one of {list(METRIC_PARAMETER_KEYS)}, "
            "or the estimator from sklearn.neighbors for another metric"
        )
    params = dict(metric_params or {})
    if unknown_keys := [key for key in params if key not in METRIC_PARAMETER_KEYS[metric]]:
        raise ValueError(
            f"metric_params has the keys {unknown_keys}, which metric={metric!r} lacks"
        )
    if "p" in params and p is not None:
        warnings.warn("metric_params['p'] overrides the parameter p", SyntaxWarning, stacklevel=4)
    p = params.pop("p", p)
    if metric in MINKOWSKI_NAMES and p != 2:
        raise ValueError(
            f"p={p!r} is not supported with metric={metric!r}; use p=2, "
            "or the estimator from sklearn.neighbors for another p"
        )
    params = {key: value for key, value in params.items() if value is not None}
    if params and options.w is not None:
        (key,) = params
        raise ValueError(
            f"weights are given twice, as feature_weights and as metric_params[{key!r}]; "
            "pass only one"
        )
    if metric == "seuclidean" and "V" not in params:
        raise ValueError(
            "metric='seuclidean' needs metric_params={'V': variances}; "
            "to estimate them from X, use scale=True with the default metric"
        )
    if metric == "seuclidean" and options.scale is not False:
        raise ValueError(
            "scales are given twice, as scale and as metric_params['V']; pass only one"
        )
    missing = "skip" if metric == "nan_euclidean" else options.missing
    options = TableOptions(params.get("w", options.w), options.exclude, options.scale, missing)
    if metric not in MINKOWSKI_NAMES:
        return ResolvedMetric(options, params.get("V"), metric, params)
    if params:
        return ResolvedMetric(options, None, "minkowski", {"p": p, **params})
    return ResolvedMetric(options, None, "euclidean", {})
