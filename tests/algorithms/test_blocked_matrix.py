"""Each route of the blocked matrix kernel, forced on inputs near its limits."""

import numpy as np
import pytest

import weuclid as we
from tests.helpers import reference
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader

pytestmark = pytest.mark.usefixtures("simd")

TOLERANCES = {np.float64: 1e-12, np.float32: 1e-5}
EPOCH_NANOSECONDS = 1_700_000_000 * 10**9


def trace_matrix(A, B, w=None, *, dtype=np.float64, squared=False):
    """Return the distances, condensed if B is None, and the kernel's counters."""
    a = A if isinstance(A, MatrixSource) else MatrixSource(A)
    b = None if B is None else MatrixSource(B)
    shape = a.row_count * (a.row_count - 1) // 2 if b is None else (a.row_count, b.row_count)
    out = np.full(shape, -1, dtype)
    metric = Metric(w, a.column_count, squared=squared)
    return out, loader.kernels.trace_distance_matrix(metric, a, b, out)


def assert_rows_match_reference(actual, A, B, w=None):
    """Check that every element was written, and every 23rd row against the reference."""
    assert not (actual < 0).any()
    expected = np.asarray(reference.cdist(A[::23], B, w), np.float64)
    np.testing.assert_allclose(actual[::23], expected, rtol=TOLERANCES[actual.dtype.type], atol=0)


def compute_integer_sums(A, B, w=None):
    differences = A.astype(np.int64)[:, None] - B.astype(np.int64)
    return differences**2 @ (np.ones(A.shape[1], np.int64) if w is None else w.astype(np.int64))


def make_clusters(rng, row_count, column_count, deviation=1e-2):
    centers = rng.uniform(-1e3, 1e3, (5, column_count))
    noise = rng.normal(scale=deviation, size=(row_count, column_count))
    return centers[rng.integers(len(centers), size=row_count)] + noise


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("column_count", "order"), [(24, "C"), (201, "F")])
def test_grouped_clusters_pass_the_check(rng, column_count, order, dtype):
    X = np.asarray(make_clusters(rng, 1400, column_count), order=order)
    w = rng.uniform(0.5, 2, column_count)
    actual, counters = trace_matrix(X[:701], X[701:], w, dtype=dtype)
    assert counters["groups"] >= 5
    assert counters["abandoned_blocks"] == 0
    assert counters["recomputed_pairs"] < actual.size / 1000
    assert_rows_match_reference(actual, X[:701], X[701:], w)


def test_grouped_triangles_agree_at_every_thread_count(rng, set_num_threads):
    X = make_clusters(rng, 901, 40)
    X[700] = X[3]
    set_num_threads(1)
    square, counters = trace_matrix(X, X.copy())
    assert counters["groups"] >= 5
    assert_rows_match_reference(square, X, X)
    np.testing.assert_array_equal(square, square.T)
    assert square[700, 3] == 0
    assert not square.diagonal().any()
    set_num_threads(3)
    np.testing.assert_array_equal(trace_matrix(X, X)[0], square)
    condensed, counters = trace_matrix(X, None)
    assert counters["groups"] >= 5
    np.testing.assert_allclose(condensed, square[np.triu_indices(len(X), 1)], rtol=2e-12)


def test_grouping_composes_with_selected_rows(rng):
    X = make_clusters(rng, 900, 40)
    indices = rng.permutation(len(X))[:600]
    actual, counters = trace_matrix(MatrixSource(X).take_rows(indices), X)
    assert counters["groups"] >= 5
    assert_rows_match_reference(actual, X[indices], X)


def test_grouped_integer_sums_are_exact(rng):
    X = np.round(make_clusters(rng, 1400, 24) * 1e3)
    w = rng.integers(1, 9, 24).astype(float)
    actual, counters = trace_matrix(X[:700], X[700:], w, squared=True)
    assert counters["groups"] >= 5
    np.testing.assert_array_equal(actual[::7], compute_integer_sums(X[:700:7], X[700:], w))


def test_uniform_rows_are_not_grouped_and_fill_64_tasks(rng):
    _, counters = trace_matrix(rng.random((2003, 32)), rng.random((1997, 32)))
    assert counters["groups"] == 1
    assert counters["recomputed_pairs"] == 0
    assert counters["tasks"] >= 64


def test_short_clustered_input_starts_with_the_difference_formula(rng):
    X = np.asfortranarray(make_clusters(rng, 2036, 300))
    actual, counters = trace_matrix(X[:36], X[36:])
    assert counters["recomputed_pairs"] == counters["abandoned_blocks"] == 0
    assert_rows_match_reference(actual, X[:36], X[36:])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("column_count", [385, 1300])
def test_packed_rows_are_reused_across_tasks(rng, set_num_threads, column_count, dtype):
    A = rng.random((190, column_count), np.float32)
    B = rng.random((530, column_count), np.float32)
    B[100:200] = A[0] + B[100:200] / 1e4  # one column block is abandoned between two others
    A[::4] = A[0] + A[::4] / 1e4
    set_num_threads(1)
    actual, _ = trace_matrix(A, B, dtype=dtype)
    assert_rows_match_reference(actual, A, B)
    set_num_threads(3)
    np.testing.assert_array_equal(trace_matrix(A, B, dtype=dtype)[0], actual)


@pytest.mark.parametrize("column_count", [16, 17, 19, 255, 256, 257, 771])
@pytest.mark.parametrize(("dtype", "offset"), [(np.uint8, 0), (np.float64, 10**15)])
def test_int16_tile_is_exact(rng, column_count, dtype, offset):
    X = (rng.integers(256, size=(70, column_count)) + offset).astype(dtype)
    w = rng.integers(1, 11, column_count).astype(float)
    actual, counters = trace_matrix(X[:29], X[29:], w, squared=True)
    assert counters["integer_blocks"] == counters["tasks"]
    np.testing.assert_array_equal(actual, compute_integer_sums(X[:29], X[29:], w))
    expected = np.sqrt(compute_integer_sums(X, X))
    np.testing.assert_array_equal(trace_matrix(X, X)[0], expected)
    np.testing.assert_array_equal(trace_matrix(X, None)[0], expected[np.triu_indices(70, 1)])


@pytest.mark.parametrize(("magnitude", "integer_blocks"), [(2047, 1), (2048, 0), (40_000, 0)])
def test_int16_tile_flushes_sums_past_int32(magnitude, integer_blocks):
    A = np.zeros((20, 2048))
    A[1] = magnitude
    B = np.resize([magnitude, -magnitude, 0], 12)[:, None] * np.ones(2048)
    actual, counters = trace_matrix(A, B, squared=True)
    assert counters["integer_blocks"] == integer_blocks
    np.testing.assert_array_equal(actual, compute_integer_sums(A, B))


@pytest.mark.parametrize(("value", "integer_blocks"), [(32, 1), (33, 0), (-33, 0)])
def test_int16_tile_rejects_weighted_values_past_int16(value, integer_blocks):
    A = np.zeros((20, 16))
    A[1, 5] = value
    w = np.full(16, 1000.0)
    actual, counters = trace_matrix(A, A[:12], w, squared=True)
    assert counters["integer_blocks"] == integer_blocks
    np.testing.assert_array_equal(actual, compute_integer_sums(A, A[:12], w))


@pytest.mark.parametrize("value", [0.5, 1e-20, 5e-324, 2.0**52, np.inf, np.nan])
@pytest.mark.parametrize("row", [1, 21])
def test_int16_tile_rejects_one_unsuitable_value(value, row):
    X = np.full((40, 19), 5.0)
    X[[1, 21], -1] = 0
    X[row, -1] = value
    actual, counters = trace_matrix(X[:20], X[20:])
    assert counters["integer_blocks"] == 0
    np.testing.assert_allclose(actual, np.abs(X[:20, -1:] - X[20:, -1]), rtol=1e-12, atol=0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("time_weight", [1e-18, 1])
@pytest.mark.parametrize("column_count", [3, 40])
def test_timestamp_column_uses_tiles(rng, column_count, time_weight, dtype):
    X = rng.integers(1000, size=(1600, column_count))
    X[:, 0] = EPOCH_NANOSECONDS + rng.integers(3600 * 10**9, size=len(X))
    X[800] = X[0]
    X[800, 0] += 1
    w = np.ones(column_count)
    w[0] = time_weight
    actual, counters = trace_matrix(X[:800], X[800:], w, dtype=dtype)
    assert counters["recomputed_pairs"] < actual.size / 20
    assert_rows_match_reference(actual, X[:800], X[800:], w)


def test_inputs_that_differ_only_in_residuals_are_not_mirrored(rng):
    A = EPOCH_NANOSECONDS + rng.integers(50, size=(30, 9))
    B = A.copy()
    B[17, 4] += 1
    np.testing.assert_array_equal(A.astype(float), B.astype(float))
    np.testing.assert_array_equal(trace_matrix(A, B, squared=True)[0], compute_integer_sums(A, B))


def test_abandoned_block_keeps_residuals(rng):
    X = EPOCH_NANOSECONDS + rng.integers(50, size=(200, 9)) + rng.integers(2, size=(200, 1)) * 2**55
    actual, counters = trace_matrix(X, X)
    assert counters["abandoned_blocks"] > 0
    np.testing.assert_array_equal(actual, actual.T)
    assert_rows_match_reference(actual, X, X)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("column_count", [3, 40, 200])
def test_scattered_non_finite_values_follow_ieee_rules(rng, column_count, dtype):
    X = rng.random((130, column_count)).astype(dtype)
    for value in (np.inf, -np.inf, np.inf, np.nan):
        X[rng.integers(len(X), size=40), rng.integers(column_count, size=40)] = value
    with np.errstate(invalid="ignore"):
        expected = np.sqrt(((X[:60, None].astype(float) - X[60:]) ** 2).sum(axis=2))
    actual, _ = trace_matrix(X[:60], X[60:], dtype=dtype)
    np.testing.assert_allclose(actual, expected, rtol=TOLERANCES[dtype])


@pytest.mark.parametrize("column_count", [3, 40])
@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [(np.inf, np.inf, np.nan), (np.inf, -np.inf, np.inf), (0, np.inf, np.inf), (np.nan, 0, np.nan)],
)
def test_non_finite_column_needs_no_recomputation(rng, column_count, left, right, expected):
    A, B = rng.random((2, 50, column_count))
    A[:, 1] = left
    B[:, 1] = right
    actual, counters = trace_matrix(A, B)
    assert counters["recomputed_pairs"] == 0
    np.testing.assert_array_equal(actual, np.full((50, 50), expected))


def test_inputs_that_differ_in_the_last_element_are_not_mirrored(rng):
    A = rng.random((150, 140))
    B = A.copy()
    B[-1, -1] += 1
    actual = we.cdist(A, B)
    np.testing.assert_allclose(actual[-1], np.linalg.norm(A[-1] - B, axis=1), rtol=1e-12)
    np.testing.assert_allclose(actual[:, -1], np.linalg.norm(A - B[-1], axis=1), rtol=1e-12)


@pytest.mark.parametrize("row_count", [36, 600])
def test_clustered_chunked_table(rng, row_count):
    X = make_clusters(rng, 2636, 210)
    A, B = X[:row_count], X[row_count:]

    def split_columns(values):
        columns = [
            [(chunk.copy(), None, None, 0) for chunk in np.array_split(column, 3)]
            for column in values.T
        ]
        return MatrixSource.from_columns(len(values), columns)

    actual = np.full((len(A), len(B)), -1.0)
    counters = loader.kernels.trace_distance_matrix(
        Metric(None, X.shape[1]), split_columns(A), split_columns(B), actual
    )
    assert counters["recomputed_pairs"] == counters["abandoned_blocks"] == 0
    assert_rows_match_reference(actual, A, B)
