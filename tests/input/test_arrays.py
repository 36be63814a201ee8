"""Array-likes of every dtype and layout, through every entry point."""

import array

import numpy as np
import pytest

import weuclid as we
from tests.helpers import reference as ref
from tests.helpers.assertions import assert_close, assert_same
from tests.helpers.entry_points import (
    ENTRY_POINTS,
    SKIP_ENTRY_POINTS,
    TABLE_ENTRY_POINTS,
    parametrize_entry_points,
)
from tests.helpers.generators import DTYPES, LAYOUTS, make_values, make_weights

pytestmark = pytest.mark.usefixtures("simd")


def assert_entry_points_match_reference(A, B, w, entry_points=ENTRY_POINTS):
    expected = ref.cdist(A, B, w)
    for name, entry_point in entry_points.items():
        np.testing.assert_allclose(entry_point(A, B, w=w), expected, rtol=1e-12, err_msg=name)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_in_every_layout(rng, dtype):
    A, B, w = (
        make_values(rng, (2, 11), dtype),
        make_values(rng, (9, 11), dtype),
        make_weights(rng, 11),
    )
    for layout in LAYOUTS.values():
        a, b = layout(A.copy()), layout(B.copy())
        assert_entry_points_match_reference(a, b, w)
        assert_close(we.pdist(b, w=w), ref.pdist(B, w))
        assert_close(we.distance_to(b, w=w), ref.distance_to(B, w=w))
        assert_same(a, A)
        assert_same(b, B)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["f8", "f4", ">i2"])
def test_layouts_across_blocks(rng, layout, dtype):
    A, B, w = (
        make_values(rng, (70, 19), dtype),
        make_values(rng, (1100, 19), dtype),
        make_weights(rng, 19),
    )
    a, b, expected = LAYOUTS[layout](A), LAYOUTS[layout](B), ref.compute_search_distances(B, A, w)
    assert_close(we.cdist(a, B, w=w), expected)
    assert_close(we.cdist(b, A, w=w), expected.T)
    assert_close(we.euclidean(b, A[0], w), expected[0])
    assert_close(we.distance_to(b, w=w, scale=True), ref.distance_to(B, w=w, scale=True))
    assert_same(we.nearest(b, a, k=3, w=w).distances, ref.find_top_k(expected, 3)[0])


@pytest.mark.parametrize("left_dtype", ["?", "u1", "i4", "i8", "u8", "f2", "f4", ">f8"])
def test_mixed_dtypes(rng, left_dtype):
    entry_points = {
        name: entry_point for name, entry_point in ENTRY_POINTS.items() if name != "pdist"
    }
    for right_dtype in ["?", "i1", "i8", "u8", "f4", "f8"]:
        assert_entry_points_match_reference(
            make_values(rng, (2, 5), left_dtype),
            make_values(rng, (6, 5), right_dtype),
            None,
            entry_points,
        )


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integer_limits_do_not_wrap(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    X = np.array([[low, high], [high, low], [low + 3, high - 4], [high - 3, low + 4]], dtype)
    assert_entry_points_match_reference(X, X, None)


def test_every_finite_float16_is_read_exactly():
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x = x[np.isfinite(x)][:, None]
    assert_close(we.cdist(x, [[0.0]]), np.abs(x))


@pytest.mark.parametrize(
    ("base", "dtype"),
    [(1_700_000_000 * 10**9, "i8"), (-(2**62), ">i8"), (2**53 - 500, "i8"), (2**63 - 500, "u8")],
)
@pytest.mark.parametrize("d", [1, 3, 40])
def test_large_integers_keep_their_differences(rng, base, dtype, d):
    offsets = rng.integers(0, 1000, (60, d))
    X = (offsets.astype(dtype) + np.array(base, dtype)).astype(dtype)
    w = make_weights(rng, d)
    assert_entry_points_match_reference(X[:3], X[3:20], w)
    assert_close(we.cdist(X, X[::-1], w=w), ref.cdist(offsets, offsets[::-1], w))
    assert_close(we.pdist(X, "seuclidean"), ref.pdist(offsets, ref.compute_scaled_weights(offsets)))
    for to in ["mean", "median"]:
        assert_close(we.distance_to(X, to), ref.distance_to(offsets, to), atol=1e-11)


def test_large_integers_in_clusters_far_apart(rng):
    X = rng.choice([0, 2**62, -(2**62), 17 * 10**17], (40, 1)) + rng.integers(0, 99, (40, 3))
    assert_entry_points_match_reference(X[:8], X[8:], None)


@parametrize_entry_points(ENTRY_POINTS)
def test_python_containers(entry_point):
    class Wrapper:
        def __array__(self, dtype=None, copy=None):
            return np.array([3.0, 4.0], dtype)

        def __len__(self):
            return 2

    rows = [[3, 4], (3.0, 4), range(3, 5), array.array("h", [3, 4]), Wrapper()]
    for row in [*rows, memoryview(np.array([3.0, 4.0]))]:
        assert_close(entry_point([[0, 0]], [row]), [[5]])
        assert_close(entry_point([row], [[0, 0]]), [[5]])


@parametrize_entry_points(ENTRY_POINTS)
def test_lists_of_large_integers(entry_point):
    timestamp = 1_700_000_000 * 10**9
    assert_close(entry_point([[timestamp, 0]], [[timestamp + 3, 4]]), [[5]])


@parametrize_entry_points(ENTRY_POINTS)
def test_broadcast_views(rng, entry_point):
    A, B = np.broadcast_to(rng.random(6), (3, 6)), np.broadcast_to(rng.random((9, 1)), (9, 6))
    assert_close(entry_point(A, B), ref.cdist(A, B))


@parametrize_entry_points(SKIP_ENTRY_POINTS)
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "i8", "?"])
def test_masked_elements_are_skipped(rng, entry_point, dtype):
    mask = rng.random((20, 6)) < 0.3
    mask[:, 0] = False
    X = np.ma.array(make_values(rng, (20, 6), dtype), mask=mask)
    original = X.data.copy()
    assert_close(entry_point(X[:4], X[4:], missing="skip"), ref.cdist(X[:4], X[4:], skip=True))
    assert_same(X.data, original)


def test_masked_elements_are_missing_by_default():
    X = np.ma.array([[0, 0], [3, 4], [1, 1]], mask=[[0, 0], [0, 0], [0, 1]])
    assert_close(we.pdist(X), [5, np.nan, np.nan])
    assert_close(we.cdist(X[:1], X), [[0, 5, np.nan]])
    assert_close(we.sqeuclidean(X[0], X[2]), np.nan)
    assert we.euclidean(X[0], X[2], [1, 0]) == 1
    for entry_point in [ENTRY_POINTS["euclidean"], *TABLE_ENTRY_POINTS.values()]:
        with pytest.raises(ValueError, match="must not contain infs or NaNs"):
            entry_point(X[:1], X)


@parametrize_entry_points(ENTRY_POINTS)
@pytest.mark.parametrize(
    ("dtype", "message"),
    [
        (np.complex64, "complex"),
        (np.complex128, "complex"),
        (np.longdouble, "extended precision"),
        ("U3", "holds text"),
        ("S3", "holds text"),
    ],
)
def test_unsupported_dtype_raises(entry_point, dtype, message):
    if dtype is np.longdouble and np.dtype(dtype).itemsize == 8:
        pytest.skip("longdouble is float64 on this platform")
    valid = np.ones((2, 2))
    for A, B in [(valid.astype(dtype), valid), (valid, valid.astype(dtype))]:
        with pytest.raises(TypeError, match=message):
            entry_point(A, B)


@parametrize_entry_points(TABLE_ENTRY_POINTS)
class TestTableOptions:
    @pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
    @pytest.mark.parametrize("order", "CF")
    def test_error_names_first_non_finite_element(self, entry_point, value, order):
        B = np.ones((5000, 20), order=order)
        B[3127, 13] = B[3127, 17] = B[4900, 2] = value
        with pytest.raises(ValueError, match=r"\b3,?127\b.*\b13\b|\b13\b.*\b3,?127\b"):
            entry_point(np.zeros((1, 20)), B)

    @pytest.mark.parametrize("value", [np.nan, np.inf])
    def test_non_finite_query_raises(self, entry_point, value):
        with pytest.raises(ValueError, match="must not contain infs or NaNs"):
            entry_point(np.array([[0, value]]), np.ones((3, 2)))

    def test_inf_raises_with_skip(self, entry_point):
        X = np.array([[0, np.nan], [1, np.inf]])
        for A, B in [(X[:1], X), (X, X[:1])]:
            with pytest.raises(ValueError, match=r"must not contain infs.* column 1"):
                entry_point(A, B, missing="skip")

    def test_exclude_by_position(self, rng, entry_point):
        A, B = rng.random((2, 5, 4))
        assert_close(entry_point(A, B, exclude=2), ref.cdist(A, B, [1, 1, 0, 1]))
        assert_close(entry_point(A, B, exclude=[0, 3], w={1: 4}), ref.cdist(A, B, [0, 4, 1, 0]))

    def test_scale_is_estimated_without_the_queries(self, rng, entry_point):
        A, B, w = 100 * rng.random((4, 5)), rng.random((30, 5)), make_weights(rng, 5)
        B[:, 3] = 0.1
        assert_close(
            entry_point(A, B, w=w, scale=True), ref.cdist(A, B, ref.compute_scaled_weights(B, w))
        )

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"missing": "ignore"}, "missing must be .*'ignore'"),
            ({"exclude": [0, 1]}, "data has 0 columns"),
            ({"exclude": 2}, "unknown column 2"),
        ],
        ids=["unknown_policy", "all_excluded", "unknown_column"],
    )
    def test_invalid_options_raise(self, entry_point, options, message):
        with pytest.raises(ValueError, match=message):
            entry_point(np.ones((2, 2)), np.ones((3, 2)), **options)

    def test_column_count_mismatch_raises(self, entry_point):
        for column_count in [1, 4]:
            with pytest.raises(ValueError, match="same number of columns"):
                entry_point(np.ones((2, column_count)), np.ones((3, 3)))


def test_large_integers_stay_exact_with_integral_floats():
    rows = [[2**60], [2**60 + 3], [0.0]]
    assert we.pdist(rows)[0] == we.pdist(np.array(rows, object))[0] == 3
