"""cdist and pdist."""

import numpy as np
import pytest

import weuclid as we
from tests.helpers import reference as ref
from tests.helpers.assertions import RTOL, assert_close, assert_same
from tests.helpers.generators import DISTRIBUTIONS, insert_nans, make_sample_pair, make_weights

pytestmark = pytest.mark.usefixtures("simd")
parametrize_output_dtypes = pytest.mark.parametrize("dtype", [np.float64, np.float32])
COLUMN_COUNTS = [*range(1, 21), *range(127, 131), *range(255, 259), 700]


def assert_matches_reference(A, B, w=None, dtype=np.float64):
    assert_close(we.cdist(A, B, w=w, dtype=dtype), ref.cdist(A, B, w), dtype=dtype)
    assert_close(we.pdist(A, w=w, dtype=dtype), ref.pdist(A, w), dtype=dtype)


def assert_sample_matches_reference(rng, actual, A, B, w, dtype=np.float64):
    """Compare all elements with float64 brute force, and 200 with extended precision."""
    assert_close(
        actual,
        ref.compute_search_distances(B, A, w)
        if len(A) < len(B)
        else ref.compute_search_distances(A, B, w).T,
        dtype=dtype,
    )
    i, j = rng.integers(len(A), size=200), rng.integers(len(B), size=200)
    assert_close(actual[i, j], ref.compute_paired_distances(A[i], B[j], w), dtype=dtype)


@parametrize_output_dtypes
@pytest.mark.parametrize("d", [3, 40])
def test_every_tile_remainder(rng, d, dtype):
    A, B = rng.random((2, 50, d))
    w = make_weights(rng, d)
    expected_cdist, expected_square = ref.cdist(A, B, w), ref.cdist(A, A, w)
    rtol = RTOL[np.dtype(dtype)]
    for n in range(1, 51):
        assert_close(
            we.pdist(A[:n], w=w, dtype=dtype),
            ref.to_condensed(expected_square[:n, :n]),
            dtype=dtype,
        )
        for m in range(1, 51):
            buffer = np.full(n * m + 64, -1, dtype)
            out = buffer[32:-32].reshape(n, m)
            we.cdist(A[:n], B[:m], w=w, out=out)
            assert (np.abs(out - expected_cdist[:n, :m]) <= rtol * expected_cdist[:n, :m]).all(), (
                n,
                m,
            )
            assert (buffer[:32] == -1).all() and (buffer[-32:] == -1).all(), (n, m)


@pytest.mark.parametrize("d", COLUMN_COUNTS)
def test_every_column_count(rng, d):
    A, B, w = rng.standard_normal((27, d)), rng.standard_normal((35, d)), make_weights(rng, d)
    expected = ref.cdist(A, B, w)
    assert_close(we.cdist(A, B, w=w), expected)
    assert_close(we.cdist(A, B, "sqeuclidean", w=w), expected**2)
    assert_close(we.cdist(A, B, w=w, dtype=np.float32), expected, dtype=np.float32)
    assert_matches_reference(A, B)


@parametrize_output_dtypes
@pytest.mark.parametrize(
    ("n", "m", "d"),
    [
        (257, 263, 130),
        (1031, 259, 3),
        (259, 1031, 33),
        (1100, 1050, 2),
        (1, 30_011, 7),
        (30_011, 1, 32),
        (3, 10_007, 40),
        (10_007, 5, 2),
        (40, 50, 2100),
    ],
)
def test_cdist_across_blocks(rng, n, m, d, dtype):
    A, B, w = rng.random((n, d)), rng.random((m, d)), make_weights(rng, d)
    assert_sample_matches_reference(rng, we.cdist(A, B, w=w, dtype=dtype), A, B, w, dtype)


@parametrize_output_dtypes
@pytest.mark.parametrize(("n", "d"), [(256, 5), (257, 130), (1031, 3), (1031, 24)])
def test_pdist_across_blocks(rng, n, d, dtype):
    X, w = rng.random((n, d)), make_weights(rng, d)
    assert_close(
        we.pdist(X, w=w, dtype=dtype),
        ref.to_condensed(ref.compute_search_distances(X, X, w)),
        dtype=dtype,
    )


@parametrize_output_dtypes
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_ill_conditioned_data(rng, distribution, dtype):
    for n, m, d in [(70, 90, 2), (130, 270, 24), (70, 90, 150), (2, 500, 24)]:
        A, B = (x.astype(dtype) for x in make_sample_pair(rng, distribution, n, m, d))
        w = make_weights(rng, d)
        assert_sample_matches_reference(rng, we.cdist(A, B, w=w, dtype=dtype), A, B, w, dtype)
        assert_close(
            we.pdist(A, w=w, dtype=dtype),
            ref.to_condensed(ref.compute_search_distances(A, A, w)),
            dtype=dtype,
        )


@pytest.mark.parametrize("distribution", ["timestamps", "clusters", "near_duplicates"])
@pytest.mark.parametrize("d", [3, 64])
def test_float32_output_does_not_round_float64_input(rng, distribution, d):
    assert_matches_reference(
        *make_sample_pair(rng, distribution, 50, 60, d), make_weights(rng, d), np.float32
    )


@parametrize_output_dtypes
@pytest.mark.parametrize("d", [20, 200, 700])
def test_every_ratio_of_distance_to_norm(rng, d, dtype):
    """The ratios span the point where the dot-product formula exceeds the tolerance."""
    A = rng.random((100, d)).astype(dtype)
    B = (A + np.logspace(0, -7, 100)[:, None] * rng.standard_normal(A.shape)).astype(dtype)
    w = make_weights(rng, d)
    assert_close(
        np.diag(we.cdist(A, B, w=w, dtype=dtype)),
        ref.compute_paired_distances(A, B, w),
        dtype=dtype,
    )


@pytest.mark.parametrize("magnitude", [1e-300, 1e-200, 1e-158, 1e153, 1e200, 1e300])
@pytest.mark.parametrize("d", [2, 40])
def test_magnitudes(rng, magnitude, d):
    A, B = magnitude * rng.standard_normal((2, 37, d))
    assert_matches_reference(A, B)
    assert_matches_reference(A[:1], B, make_weights(rng, d))
    assert_matches_reference(A, B, make_weights(rng, d))


@pytest.mark.parametrize("magnitude", [1e-30, 1e-21, 1e19, 1e30])
@pytest.mark.parametrize("d", [2, 40])
def test_squares_outside_the_range_of_float32(rng, magnitude, d):
    A, B = (magnitude * rng.standard_normal((2, 37, d))).astype(np.float32)
    assert_matches_reference(A, B, make_weights(rng, d), np.float32)


@pytest.mark.parametrize("d", [2, 40])
def test_magnitudes_mixed_in_one_tile(rng, d):
    A, B = rng.standard_normal((2, 45, d)) * rng.choice([1e-200, 0, 1, 1e200], (2, 45, 1))
    assert_matches_reference(A, B, make_weights(rng, d))


@pytest.mark.parametrize("d", [2, 40])
def test_small_differences_with_large_constant_column(rng, d):
    A, B = 1e-200 * rng.random((2, 37, d))
    A[:, 0] = B[:, 0] = 1e200
    assert_matches_reference(A, B)


@pytest.mark.parametrize("d", [2, 17, 130])
@pytest.mark.parametrize("offset", [0, 2**52])
@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_integer_sums_are_exact_up_to_2_to_the_53(rng, d, offset, dtype):
    w = rng.integers(1, 8, d)
    span = int(np.sqrt(2**53 / w.sum())) - 1
    X = rng.integers(0, span, (70, d))
    X[:20] = rng.integers(0, 5, (20, d))
    X[20:40] = span - rng.integers(0, 5, (20, d))
    X = rng.permutation(X)
    expected = (w * (X[:, None] - X) ** 2).sum(-1).astype(np.float64)
    assert 2**52 < expected.max() < 2**53
    X = (X + offset).astype(dtype)
    assert_same(we.cdist(X[:50], X[10:], "sqeuclidean", w=w), expected[:50, 10:])
    assert_same(we.cdist(X[:50], X[10:], w=w), np.sqrt(expected[:50, 10:]))
    assert_same(we.pdist(X, "sqeuclidean", w=w), ref.to_condensed(expected))


@parametrize_output_dtypes
@pytest.mark.parametrize("distribution", ["uniform", "timestamps", "clusters", "near_duplicates"])
def test_symmetry_and_diagonal(rng, distribution, dtype):
    for n, d in [(5, 9), (53, 3), (53, 40), (300, 7), (300, 130), (1031, 24)]:
        X = DISTRIBUTIONS[distribution](rng, n, d).astype(dtype)
        for w in [None, make_weights(rng, d)]:
            for other in [X, X.copy(), np.asfortranarray(X)]:
                D = we.cdist(X, other, w=w, dtype=dtype)
                assert np.array_equal(D, D.T), (n, d)
                assert not D.diagonal().any(), (n, d)


@parametrize_output_dtypes
@pytest.mark.parametrize("d", [3, 130])
def test_identical_rows_anywhere_give_exactly_zero(rng, d, dtype):
    A = rng.standard_normal((300, d))
    rows = rng.integers(300, size=70)
    D = we.cdist(A[rows], A, w=make_weights(rng, d), dtype=dtype)
    assert_same(D == 0, rows[:, None] == np.arange(300))


def test_default_output_dtype_is_float64():
    X = np.eye(3, dtype=np.float32)
    assert we.cdist(X, X).dtype == we.pdist(X).dtype == np.float64
    assert we.cdist(X, X, dtype="float32").dtype == np.float32


@pytest.mark.parametrize("dtype", [np.int64, np.float16, np.complex128])
def test_unsupported_output_dtype_raises(dtype):
    with pytest.raises(ValueError, match="must be float64 or float32"):
        we.cdist(np.eye(3), np.eye(3), dtype=dtype)


@parametrize_output_dtypes
def test_out_is_filled_and_returned(rng, dtype):
    A, B = rng.random((30, 20)), rng.random((41, 20))
    out = np.full((30, 41), np.nan, dtype)
    assert we.cdist(A, B, out=out) is out
    assert_close(out, ref.cdist(A, B), dtype=dtype)
    out = np.full(435, np.nan, dtype)
    assert we.pdist(A, out=out) is out
    assert_close(out, ref.pdist(A), dtype=dtype)


@parametrize_output_dtypes
def test_out_may_be_a_memory_map(rng, tmp_path, dtype):
    X = rng.random((300, 4))
    square = np.memmap(tmp_path / "square", dtype, "w+", shape=(300, 300))
    condensed = np.memmap(tmp_path / "condensed", dtype, "w+", shape=(44_850,))
    assert we.cdist(X, X, out=square) is square
    assert we.pdist(X, out=condensed) is condensed
    square.flush()
    condensed.flush()
    expected = ref.cdist(X, X)
    assert_close(np.fromfile(tmp_path / "square", dtype), expected.ravel(), dtype=dtype)
    assert_close(
        np.fromfile(tmp_path / "condensed", dtype), ref.to_condensed(expected), dtype=dtype
    )


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros((4, 3)), r"out .*shape \(4, 3\)"),
        (np.zeros(12), r"out .*shape \(12,\)"),
        (np.zeros((3, 4), np.int64), "must be float64 or float32"),
        (np.zeros((3, 4), np.dtype(float).newbyteorder()), "must be float64 or float32"),
        (np.zeros((3, 8))[:, ::2], "out must be C-contiguous"),
        (np.frombuffer(bytes(96)).reshape(3, 4), "out must be .*writeable"),
    ],
    ids=["transposed", "flat", "integer", "swapped", "strided", "read_only"],
)
def test_invalid_out_raises(out, message):
    with pytest.raises(ValueError, match=message):
        we.cdist(np.ones((3, 2)), np.zeros((4, 2)), out=out)
    assert not out.any()


def test_out_conflicting_with_dtype_raises():
    with pytest.raises(ValueError, match=r"out has dtype float64.*float32"):
        we.cdist(np.eye(3), np.eye(3), out=np.empty((3, 3)), dtype=np.float32)


def test_out_overlapping_an_input_raises(rng):
    buffer = rng.random(32)
    before = buffer.copy()
    X, other = buffer[:16].reshape(4, 4), rng.random((4, 4))
    for A, B, out in [(X, other, X), (other, X, X), (X, other, buffer[15:31].reshape(4, 4))]:
        with pytest.raises(ValueError, match="out overlaps"):
            we.cdist(A, B, out=out)
    with pytest.raises(ValueError, match="out overlaps"):
        we.pdist(X, out=buffer[12:18])
    assert_same(buffer, before)
    assert_close(we.cdist(X, other, out=buffer[16:].reshape(4, 4)), ref.cdist(X, other))


def test_allocation_error_names_size_and_alternative():
    X = np.broadcast_to(1.0, (20_000_000, 1))
    for call in [lambda: we.cdist(X, X), lambda: we.pdist(X)]:
        with pytest.raises(MemoryError, match=r"nearest|within") as error:
            call()
        assert any(character.isdigit() for character in str(error.value))


@pytest.mark.parametrize("d", [3, 40])
def test_non_finite_values_affect_only_their_pairs(rng, d):
    A, B = rng.random((2, 45, d))
    A[0, 0], A[7, 1], A[44, -1] = np.nan, np.inf, -np.inf
    B[0, 1], B[20, -1], B[22, 0] = np.inf, np.inf, np.nan
    assert_matches_reference(A, B, make_weights(rng, d))
    assert_matches_reference(A, B, None, np.float32)
    assert_close(we.cdist(A, A), ref.cdist(A, A))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_missing_raise_names_first_non_finite_element(value):
    finite, X = np.ones((2, 40, 20))
    X[27, 13] = X[31, 2] = value
    for inputs in [(X, finite), (finite, X), (X,)]:
        with pytest.raises(ValueError, match=r"\b27\b.*\b13\b|\b13\b.*\b27\b"):
            (we.cdist if len(inputs) == 2 else we.pdist)(*inputs, missing="raise")


@parametrize_output_dtypes
@pytest.mark.parametrize("distribution", ["uniform", "timestamps", "clusters", "near_duplicates"])
def test_skip(rng, distribution, dtype):
    for n, m, d in [(1, 90, 5), (29, 37, 1), (29, 270, 3), (50, 37, 20), (29, 37, 130)]:
        A, B = (insert_nans(rng, x) for x in make_sample_pair(rng, distribution, n, m, d))
        B[3] = np.nan
        w = make_weights(rng, d)
        options = {"w": w, "missing": "skip", "dtype": dtype}
        assert_close(we.cdist(A, B, **options), ref.cdist(A, B, w, skip=True), dtype=dtype)
        assert_close(we.pdist(A, **options), ref.pdist(A, w, skip=True), dtype=dtype)


@pytest.mark.parametrize("magnitude", [1e-200, 1e200])
def test_skip_at_extreme_magnitudes(rng, magnitude):
    A, B = insert_nans(rng, magnitude * rng.random((2, 30, 9)))
    assert_close(we.cdist(A, B, missing="skip"), ref.cdist(A, B, skip=True))


def test_skip_when_only_a_low_weight_column_is_present():
    A, B, w = [[np.nan, 1.0]], [[5.0, 4.0]], [1e20, 1]
    assert_close(we.cdist(A, B, w=w, missing="skip"), [[3e10]])


def test_skip_is_symmetric(rng):
    X = insert_nans(rng, rng.random((300, 40)))
    D = we.cdist(X, X.copy(), "sqeuclidean", w=make_weights(rng, 40), missing="skip")
    assert_same(D, D.T)
    assert not D.diagonal().any()


def test_skip_without_nans_matches_default(rng):
    A, B = rng.random((2, 30, 20))
    assert_close(we.cdist(A, B, missing="skip"), ref.cdist(A, B))


def test_skip_does_not_count_zero_weight_columns_as_present():
    assert_close(we.cdist([[1, np.nan]], [[2, 3]], w=[0, 1], missing="skip"), [[np.nan]])


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_estimated_variances(rng, offset):
    A, B = offset + rng.random((2, 40, 6)) * np.arange(1, 7)
    A[:, 2] = B[:, 2] = offset + 0.1
    w = ref.compute_scaled_weights(np.vstack([A, B]))
    assert w[2] == 0
    assert_close(we.cdist(A, B, "seuclidean"), ref.cdist(A, B, w))
    assert_close(we.pdist(A, "seuclidean"), ref.pdist(A, ref.compute_scaled_weights(A)))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"metric": "seuclidean", "w": [1, 1]}, TypeError, "takes V, not w"),
        ({"metric": "euclidean", "V": [1, 1]}, TypeError, "V .*'seuclidean'"),
        ({"metric": "sqeuclidean", "V": [1, 1]}, TypeError, "V .*'seuclidean'"),
        *[
            ({"metric": "se", "V": [1, v]}, ValueError, "V must be positive and finite")
            for v in [0, -1, np.nan, np.inf]
        ],
        ({"missing": "ignore"}, ValueError, "missing must be .*'ignore'"),
    ],
    ids=str,
)
def test_invalid_options_raise(options, error, message):
    with pytest.raises(error, match=message):
        we.cdist(np.eye(2), np.eye(2), **options)
    with pytest.raises(error, match=message):
        we.pdist(np.eye(2), **options)
