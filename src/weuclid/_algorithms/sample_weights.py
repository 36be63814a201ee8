"""Sample weights and inertia of k-means, at any magnitude."""

import math
import sys

import numpy as np

from weuclid._algorithms.column_statistics import COUNT, compute_column_sums
from weuclid._core.source import MatrixSource
from weuclid._typing import Float64Array, IndexArray

# Ratio of the smallest to the largest sample weight below which each cluster's weights are
# normalized separately, so that the weighted sums of a cluster of low weights do not underflow.
MIN_SHARED_WEIGHT_RATIO = 2.0**-40


def compute_norm(values: Float64Array) -> float:
    """Return the Euclidean norm, without overflow and ignoring NaN. Overwrites `values`."""
    largest = float(np.fmax.reduce(values, initial=0))
    if not 0 < largest < math.inf:
        return largest
    unit = math.ldexp(1, math.frexp(largest)[1] - 1)
    values /= unit
    values *= values
    sums = compute_column_sums([MatrixSource(values[:, np.newaxis])])
    return math.sqrt(sums[0, :COUNT, 0].sum()) * unit


def normalize_weights(weights: Float64Array, maximum: float) -> Float64Array:
    """Divide positive `weights` by the power of two above `maximum`, keeping them positive."""
    normalized: Float64Array = np.ldexp(weights, -math.frexp(maximum)[1])
    return np.maximum(normalized, sys.float_info.min, out=normalized)


class SampleWeights:
    """Positive sample weights of any magnitude, normalized so that sums of them stay in range."""

    def __init__(self, weights: Float64Array | None) -> None:
        self.maximum = 1.0
        self.original: Float64Array | None = None  # None if all weights are equal
        self.normalized: Float64Array | None = None  # at most 1, and positive
        self.has_extreme_ratio = False
        if weights is None:
            return
        self.maximum = float(weights.max())
        minimum = float(weights.min())
        if minimum < self.maximum:
            self.original = weights
            self.normalized = normalize_weights(weights, self.maximum)
            self.has_extreme_ratio = minimum / self.maximum < MIN_SHARED_WEIGHT_RATIO

    def normalize_by_cluster(self, labels: IndexArray, cluster_count: int) -> Float64Array | None:
        """Return weights that give the same cluster means as the original ones."""
        if self.original is None or not self.has_extreme_ratio:
            return self.normalized
        maxima = np.zeros(cluster_count + 1)  # the last element is for the label -1
        np.maximum.at(maxima, labels, self.original)
        weights: Float64Array = np.ldexp(self.original, -np.frexp(maxima)[1][labels])
        return weights

    def compute_sqrt_inertia(self, distances: Float64Array) -> float:
        """Return ``sqrt(sum(weights / maximum * distances**2))``. Overwrites `distances`."""
        if self.original is not None:
            distances *= np.sqrt(self.original) / math.sqrt(self.maximum)
        return compute_norm(distances)

    def to_inertia(self, sqrt_inertia: float) -> float:
        """Convert a result of `compute_sqrt_inertia` to the inertia under the original weights."""
        root = sqrt_inertia * math.sqrt(self.maximum)
        return root * root
