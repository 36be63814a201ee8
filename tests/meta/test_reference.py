"""The reference and the generators, compared with exact arithmetic and SciPy."""

from decimal import Decimal

import numpy as np
import pytest

from tests.helpers import reference as ref
from tests.helpers.assertions import assert_close, assert_same
from tests.helpers.generators import (
    DISTRIBUTIONS,
    DTYPES,
    LAYOUTS,
    insert_nans,
    make_sample_pair,
    make_values,
    make_weights,
)


@pytest.fixture(autouse=True, params=[np.longdouble, np.float64], ids=["longdouble", "float64"])
def precision(request, monkeypatch):
    monkeypatch.setattr(ref, "EXTENDED_DTYPE", request.param)


def assert_matches_decimal(A, B, w):
    def compute_distance(a, b):
        columns = zip(a, b, w.tolist(), strict=True)
        return float(sum(Decimal(c) * (Decimal(x) - Decimal(y)) ** 2 for x, y, c in columns).sqrt())

    expected = [[compute_distance(a, b) for b in B.tolist()] for a in A.tolist()]
    np.testing.assert_allclose(ref.cdist(A, B, w), expected, rtol=2e-15)


def test_distributions_and_magnitudes(rng):
    for distribution in DISTRIBUTIONS:
        for magnitude in [1, 1e200, 1e-200]:
            A, B = make_sample_pair(rng, distribution, 6, 5, 7)
            assert_matches_decimal(A * magnitude, B * magnitude, make_weights(rng, 7))


def test_dtypes(rng):
    for dtype in DTYPES:
        for other in [dtype, "i8", "f8"]:
            A, B = make_values(rng, (3, 4), dtype), make_values(rng, (3, 4), other)
            assert_matches_decimal(A, B, make_weights(rng, 4))


@pytest.mark.parametrize(("base", "dtype"), [(2**62, "i8"), (-(2**62), "i8"), (2**63, "u8")])
def test_large_integers(rng, base, dtype):
    X = rng.integers(0, 5000, (8, 3)).astype(dtype) + np.array(base - 2500, dtype)
    assert_matches_decimal(X, X, make_weights(rng, 3))
    np.testing.assert_allclose(ref.compute_variances(X), (X - X.min()).var(0, ddof=1), rtol=1e-14)


def test_layouts_keep_values_and_dtype(rng):
    for dtype in DTYPES:
        x = make_values(rng, (4, 3), dtype)
        for layout in LAYOUTS.values():
            assert_same(layout(x), x)


def test_against_scipy(rng):
    distance = pytest.importorskip("scipy.spatial.distance")
    A, B, w = rng.random((20, 9)), rng.random((30, 9)), make_weights(rng, 9)
    w[2] = 0
    assert_close(ref.cdist(A, B, w), distance.cdist(A, B, w=w))
    assert_close(ref.compute_search_distances(B, A, w), distance.cdist(A, B, w=w))
    assert_close(ref.pdist(A, w, squared=True), distance.pdist(A, "sqeuclidean", w=w))
    assert_close(ref.pdist(A, ref.compute_scaled_weights(A)), distance.pdist(A, "seuclidean"))
    for to, center in [("mean", A.mean(0)), ("median", np.median(A, 0))]:
        assert_close(ref.distance_to(A, to, w=w), distance.cdist(A, [center], w=w)[:, 0])


def test_skip_against_scikit_learn(rng):
    pairwise = pytest.importorskip("sklearn.metrics.pairwise")
    A, B = (insert_nans(rng, rng.random((20, 4)), 0.4) for _ in range(2))
    expected = pairwise.nan_euclidean_distances(A, B)
    assert np.isnan(expected).any()
    assert_close(ref.cdist(A, B, skip=True), expected, atol=1e-10)


def test_selection():
    matrix = np.array([[2, 1, np.nan, 1, 2], [np.nan, np.nan, 7, np.nan, np.nan]])
    assert ref.find_top_k(matrix, 3)[1].tolist() == [[1, 3, 0], [2, -1, -1]]
    assert ref.find_top_k(matrix, 3, farthest=True)[1].tolist() == [[0, 4, 1], [2, -1, -1]]
    assert ref.select_within_radius(matrix, 2)[1].tolist() == [1, 3, 0, 4]
