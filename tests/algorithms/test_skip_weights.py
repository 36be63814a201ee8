"""missing="skip" rescales by total / present of `Metric.skip_weights`, at any magnitude."""

from decimal import Decimal

import numpy as np
import pytest

import weuclid
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader


def compute_expected_terms(x, y, weights, skip_weights):
    """The rescaled terms of one pair, as Decimals, whose exponent range exceeds float64's."""
    present = ~np.isnan(x - y)
    factor = sum(map(Decimal, skip_weights)) / sum(map(Decimal, skip_weights[present]))
    return [
        Decimal(w) * Decimal(difference) ** 2 * factor if is_present else Decimal(0)
        for w, difference, is_present in zip(weights, x - y, present, strict=True)
    ]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("column_count", [3, 13, 200])
@pytest.mark.parametrize(
    ("weight_range", "skip_range", "magnitude"),
    [
        ((-1, 1), (-1, 1), 1),
        ((-1, 1), (-1, 1), 1e-200),
        ((-1, 1), (307.9, 308), 1),
        ((-308, -307), (-308, -307), 1),
        ((-300, -290), (-308, 308), 1e-20),
        ((-300, -290), (-100, 100), 1e-20),
        ((307.9, 308), None, 1e-5),
        ((-308, 308), None, 1e-100),
    ],
)
def test_kernels_rescale_by_skip_weights(order, column_count, weight_range, skip_range, magnitude):
    rng = np.random.default_rng(column_count)
    data = np.asarray(rng.normal(size=(32, column_count)) * magnitude, order=order)
    data[:, 1:][rng.random((32, column_count - 1)) < 0.4] = np.nan
    centers = rng.normal(size=(4, column_count)) * magnitude
    weights = 10 ** rng.uniform(*weight_range, column_count)
    skip_weights = 10 ** rng.uniform(*skip_range, column_count) if skip_range else None
    metric = Metric(weights, column_count, "skip", False, skip_weights)
    assert metric.skip_weights is skip_weights
    rescaling_weights = weights if skip_weights is None else skip_weights
    terms = [
        [compute_expected_terms(x, y, weights, rescaling_weights) for y in centers] for x in data
    ]
    expected = np.array([[float(sum(pair).sqrt()) for pair in row] for row in terms])

    matrix = np.empty((32, 4))
    loader.kernels.compute_distance_matrix(
        metric, MatrixSource(data), MatrixSource(centers), matrix, None
    )
    np.testing.assert_allclose(matrix, expected, rtol=1e-12)
    for group_indices in (None, rng.integers(4, size=32, dtype=np.intp)):
        other = MatrixSource(centers[:1] if group_indices is None else centers)
        pairs = np.arange(32), 0 if group_indices is None else group_indices
        distances = np.empty(32)
        loader.kernels.compute_paired_distances(
            metric, MatrixSource(data), other, group_indices, distances
        )
        np.testing.assert_allclose(distances, expected[pairs], rtol=1e-12)
        actual = np.empty_like(data)
        loader.kernels.compute_contributions(
            metric, MatrixSource(data), other, group_indices, actual, None, None
        )
        np.testing.assert_allclose(actual, np.array(terms, float)[pairs], rtol=1e-12, atol=1e-320)


def test_weight_sum_may_overflow():
    actual = weuclid.cdist([[0, 0, 0]], [[1, 1, 1]], w=[1e308] * 3, missing="skip")
    np.testing.assert_allclose(actual, [[np.sqrt(3) * 1e154]], rtol=1e-14)
