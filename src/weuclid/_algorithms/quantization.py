"""Fits the scalar quantizer that rounds rows to int16."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from weuclid._algorithms.conversion import copy_to_array
from weuclid._algorithms.sampling import sample_rows
from weuclid._algorithms.tuning import (
    CENTER_SAMPLE_ROWS,
    INLIER_PERCENTILE,
    MAJORITY_PERCENTILE,
    MAX_MINORITY_RATIO,
    MAX_OUTLIER_RATIO,
    RADIUS_SAMPLE_ROWS,
)
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader
from weuclid._typing import Float64Array

if TYPE_CHECKING:
    from weuclid._kernels.kernels import ScalarQuantizer


def estimate_inlier_radius(norms: Float64Array) -> float:
    """Return a high percentile of sorted `norms`, without a distant minority such as sentinels."""
    radius = float(norms[len(norms) * INLIER_PERCENTILE // 100])
    majority_radius = float(norms[len(norms) * MAJORITY_PERCENTILE // 100])
    if 0 < MAX_MINORITY_RATIO * majority_radius < radius:
        return float(norms[norms.searchsorted(MAX_OUTLIER_RATIO * majority_radius) - 1])
    return radius


def fit_quantizer(
    metric: Metric, sources: Sequence[MatrixSource], radius_factor: float = 1.25
) -> "ScalarQuantizer":
    """Return a quantizer whose range is `radius_factor` times that of a sample of each source.

    The choice affects speed only: a row out of range is not encoded, and is measured directly.
    """
    largest = max(sources, key=lambda source: source.row_count)
    center = loader.kernels.estimate_median_row(
        copy_to_array(sample_rows(largest, CENTER_SAMPLE_ROWS))
    )
    unchecked_metric = Metric(
        metric.weights, largest.column_count, "skip" if metric.skip_missing else "propagate"
    )
    origin = MatrixSource(center[np.newaxis])
    radius = 0.0
    for source in sources:
        sample = sample_rows(source, RADIUS_SAMPLE_ROWS)
        norms = np.empty(sample.row_count)
        loader.kernels.compute_paired_distances(unchecked_metric, sample, origin, None, norms)
        norms.sort()
        norms = norms[: norms.searchsorted(1e300)]
        if len(norms):
            inlier_radius = estimate_inlier_radius(norms)
            sample_radius = radius_factor * float(norms[-1])
            radius = max(radius, min(sample_radius, MAX_OUTLIER_RATIO * inlier_radius))
    weights = metric.weights
    sqrt_weights = np.ones(largest.column_count) if weights is None else np.sqrt(weights)
    input_error_bound = 0.0
    if any(source.has_large_int64 for source in sources):
        # Reading a row rounds each value by up to half a unit in the last place.
        center_norm = float(np.hypot.reduce(sqrt_weights * center, initial=0))
        input_error_bound = 2.0**-51 * (center_norm + radius)
    return loader.kernels.ScalarQuantizer(
        center, sqrt_weights, max(radius, 1e-290) if radius else 1.0, input_error_bound
    )
