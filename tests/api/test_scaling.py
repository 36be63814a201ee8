"""`scale`: estimated and given column scales, in memory and on Dask."""

import numpy as np
import pytest

import weuclid as we
from tests.helpers import reference as ref
from tests.helpers.assertions import assert_close
from tests.helpers.entry_points import SKIP_ENTRY_POINTS, parametrize_entry_points

pd = pytest.importorskip("pandas")

TIMESTAMP = 1_700_000_000_000_000_000
TRAINING_ROWS = pd.DataFrame({"a": [0, 2, 4], "b": [0, 10, 20]})
QUERY_ROWS = pd.DataFrame({"b": [50], "a": [4]})


@pytest.fixture(params=["memory", "dask"])
def to_backend(request):
    """Convert rows to an array, or to a Dask array with one row per block."""
    if request.param == "memory":
        return np.asarray
    da = pytest.importorskip("dask.array")
    return lambda rows: da.from_array(np.asarray(rows), (1, -1))


@pytest.mark.parametrize("unit", [1, 1000, 1e-250, 1e250])
def test_skip_rescales_by_the_unscaled_weights(to_backend, unit):
    X = to_backend([[0, 0], [2, unit], [np.nan, 2 * unit]])
    assert_close(we.distance_to(X, scale=True, missing="skip")[2], np.sqrt(2))
    assert_close(we.contributions(X, scale=True, missing="skip")[2], [0, 2])
    assert_close(we.nearest(X, scale=True, missing="skip").distances[2], [np.sqrt(2)])
    assert_close(we.cdist(X[:1], X[1:], "seuclidean", missing="skip")[0, 1], np.sqrt(8))


def test_skip_with_given_variances():
    distance = we.cdist([[0, 0]], [[np.nan, 6]], "seuclidean", V=[1e-6, 4], missing="skip")
    assert_close(distance, [[np.sqrt(18)]])


@pytest.mark.parametrize("function", [we.distance_to, we.contributions, we.nearest, we.farthest])
@pytest.mark.parametrize(
    ("data", "record"),
    [([[1, 2]], [1, 2]), ([[1, 2]] * 3, [1, 3]), ([[TIMESTAMP, 0]] * 2, [TIMESTAMP + 1, 0])],
    ids=["one_row", "constant", "large_integers"],
)
def test_zero_variance_data_raises(to_backend, function, data, record):
    with pytest.raises(ValueError, match=r"scale=train\.std\(\)"):
        np.asarray(function(to_backend(data), record, scale=True)[0])


def test_constant_data_equals_its_own_row(to_backend):
    X = to_backend([[0.3, 2]] * 3)
    assert_close(we.distance_to(X, [0.1 + 0.2, 2], scale=True), np.zeros(3))


def test_new_rows_are_scored_on_the_training_scale():
    pl = pytest.importorskip("polars")
    for scale in [
        TRAINING_ROWS.std(),
        {"b": 10, "a": 2, "target": "ignored"},
        [10, 2],
        pl.DataFrame(TRAINING_ROWS).with_columns(name=pl.lit("x")).std(),
    ]:
        assert_close(we.distance_to(QUERY_ROWS, TRAINING_ROWS.mean(), w={"a": 9}, scale=scale), [5])


def test_given_scales_on_dask():
    dd = pytest.importorskip("dask.dataframe")
    table = dd.from_pandas(TRAINING_ROWS * 1e250, npartitions=2)
    assert_close(we.distance_to(table, scale={"a": 0, "b": 5e250}).compute(), [2, 0, 2])


@parametrize_entry_points(SKIP_ENTRY_POINTS)
def test_a_zero_scale_drops_its_column(entry_point):
    distances = entry_point([[0, 0, np.inf]], [[6, 2, np.nan]], scale=[2, 0.5, 0])
    assert_close(distances, [[5]])


@parametrize_entry_points(SKIP_ENTRY_POINTS)
def test_only_active_columns_require_a_scale(entry_point):
    options = {"w": {1: 0}, "exclude": 2}
    for scale in [{0: 2}, [2, np.nan, -1], [2, np.nan]]:
        assert_close(entry_point([[0, 0, 0]], [[6, 1, 1]], scale=scale, **options), [[3]])


@pytest.mark.parametrize("value", [None, np.nan, -1, np.inf, "absent"])
def test_an_invalid_scale_names_its_column(value):
    scale = {"a": 2} if value == "absent" else {"a": 2, "b": value}
    for function in [we.distance_to, we.nearest, we.pdist]:
        with pytest.raises(ValueError, match=r"scale must be finite.*column 'b'"):
            function(TRAINING_ROWS, scale=scale)


@parametrize_entry_points(SKIP_ENTRY_POINTS)
@pytest.mark.parametrize(
    ("scale", "error"),
    [("none", ValueError), ("range", ValueError), (2.0, TypeError), ([1], ValueError)],
)
def test_invalid_scale_raises(entry_point, scale, error):
    with pytest.raises(error, match="scale must be"):
        entry_point(np.eye(2), np.eye(2), scale=scale)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rounding_noise_is_constant(to_backend, dtype):
    X = np.array([[0, 0.3], [1, 0.3], [3, 0.3], [10, 0.3]], dtype)
    X[1, 1] = np.nextafter(X[1, 1], dtype(1))
    indices = we.nearest(to_backend(X), scale=True).indices
    assert np.asarray(indices).ravel().tolist() == [1, 0, 1, 2]
    assert_close(we.pdist(X, "seuclidean"), we.pdist(X[:, :1], "seuclidean"))


@pytest.mark.parametrize(("base", "dtype"), [(TIMESTAMP, "i8"), (2**52, "f8"), (2007, "f2")])
def test_integers_are_never_rounding_noise(to_backend, base, dtype):
    X = (base + np.arange(3)[:, None]).astype(dtype)
    assert_close(we.distance_to(to_backend(X), scale=True), [1, 0, 1])


def test_one_outlier_among_many_equal_rows_is_not_rounding_noise():
    X = np.ones((100_000, 1))
    X[7] += 1e-13
    assert_close(we.distance_to(X, X[0], scale=True)[7], np.sqrt(len(X)))


def test_scaled_weights_outside_the_range_of_float64(to_backend):
    X = to_backend([[0, 0], [2e15, 1], [0, 2]])
    assert_close(we.distance_to(X, w=[1e-300, 1], scale=True), [1, np.sqrt(4 / 3) * 1e-150, 1])
    distances = we.distance_to(to_backend([[0], [2e-5]]), w=[1e300], scale=True)
    assert_close(distances, [np.sqrt(0.5) * 1e150] * 2)


@pytest.mark.parametrize("name", ["cdist", "pdist", "distance_to", "nearest", "farthest", "within"])
def test_skip_when_the_sum_of_weights_overflows(name):
    distances = SKIP_ENTRY_POINTS[name]([[0, 0, 0]], [[1, 1, 1]], w=[1e308] * 3, missing="skip")
    assert_close(distances, [[np.sqrt(3) * 1e154]])


def test_cdist_estimates_the_scale_from_both_inputs(rng, to_backend):
    A, B = rng.random((4, 3)), 9 * rng.random((5, 3))
    expected = ref.cdist(A, B, [2, 0, 1], scales=ref.compute_standard_deviations(np.vstack([A, B])))
    assert_close(we.cdist(to_backend(A), B, w=[2, 1], exclude=1, scale=True), expected)
    with pytest.raises(TypeError, match="takes V, not scale"):
        we.cdist(A, B, "seuclidean", scale=True)
