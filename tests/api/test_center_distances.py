"""distance_to and contributions, on arrays."""

import numpy as np
import pytest

import weuclid as we
from tests.helpers import reference as ref
from tests.helpers.assertions import assert_close, assert_same
from tests.helpers.generators import DISTRIBUTIONS, insert_nans, make_weights

pytestmark = pytest.mark.usefixtures("simd")
parametrize_centers = pytest.mark.parametrize("to", ["mean", "median"])
parametrize_functions = pytest.mark.parametrize("function", [we.distance_to, we.contributions])


def assert_matches_reference(X, to="mean", *, w=None, by=None, scale=False, skip=False):
    """Compare both functions with the reference, allowing for a center rounded to float64."""
    options = {"w": w, "by": by, "scale": scale}
    missing = "skip" if skip else "raise"
    distances = we.distance_to(X, to, missing=missing, **options)
    contributions = we.contributions(X, to, missing=missing, **options)
    assert type(distances) is type(contributions) is np.ndarray

    effective_weights = ref.compute_scaled_weights(X, w) if scale else w
    X = X.astype(np.float64)
    max_magnitude = np.nanmax(np.abs(X), 0)
    value_range = np.nanmax(X, 0) - np.nanmin(X, 0)
    center_error = (
        2 * np.spacing(max_magnitude) + 1e-14 * value_range
        if isinstance(to, str)
        else 0 * max_magnitude
    )
    atol = float(
        ref.compute_paired_distances(center_error, 0 * center_error, effective_weights)
    ) * (10 if skip else 1)
    assert_close(distances, ref.distance_to(X, to, skip=skip, **options), atol=atol)
    expected = ref.contributions(X, to, skip=skip, **options)
    assert_close(np.sqrt(contributions), np.sqrt(expected), atol=atol)
    assert_close(np.sqrt(contributions.sum(1)), distances, atol=atol)


def test_events_example(data_dir):
    X = np.loadtxt(data_dir / "events.csv", delimiter=",", skiprows=1, usecols=(2, 3, 4))
    assert_close(we.distance_to(X, w={0: 10}), np.sqrt([12, 32, 90, 13, 60, 5]))
    assert we.contributions(X, w=[10, 1, 1]).sum(1).tolist() == [12, 32, 90, 13, 60, 5]


@parametrize_centers
@pytest.mark.parametrize("order", "CF")
def test_shapes(rng, to, order):
    shapes = [(n, 3) for n in range(1, 35)] + [(37, d) for d in [*range(1, 21), 130, 700]]
    for n, d in [*shapes, (1031, 9), (20_011, 5)]:
        assert_matches_reference(
            np.asarray(rng.standard_normal((n, d)), order=order), to, w=make_weights(rng, d)
        )


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_ill_conditioned_data(rng, distribution):
    X, w = DISTRIBUTIONS[distribution](rng, 500, 7), make_weights(rng, 7)
    for to in ["mean", "median", X[17]]:
        assert_matches_reference(X, to, w=w)
        assert_matches_reference(np.asfortranarray(X), to, w=w, scale=True)


@parametrize_centers
@pytest.mark.parametrize("magnitude", [1e-200, 1e200])
def test_magnitudes(rng, to, magnitude):
    X, by = magnitude * rng.standard_normal((100, 6)), np.arange(100) % 3
    assert_close(we.distance_to(X, to), ref.distance_to(X, to))
    assert_close(we.distance_to(X, to, by=by), ref.distance_to(X, to, by=by))


@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1.7e15), (np.float32, 3e6)])
@pytest.mark.parametrize("order", "CF")
def test_mean_and_variance_are_accurate_with_large_offset(rng, dtype, offset, order):
    half = rng.integers(1, 100, (100_000, 3))
    deviations = rng.permutation(np.vstack([half, -half]))
    X = np.asarray(deviations + offset, dtype, order=order)
    assert_close(we.distance_to(X), np.sqrt((deviations**2).sum(1)))
    variances = (deviations**2).sum(0) / (len(deviations) - 1)
    assert_close(we.distance_to(X, scale=True), np.sqrt((deviations**2 / variances).sum(1)))


def test_variance_is_accurate_with_outlier_in_first_row(rng):
    X = rng.standard_normal((50_000, 2))
    X[0] = 1e8
    assert_matches_reference(X, X[5], scale=True)


@parametrize_centers
def test_identical_rows_have_zero_distance_to_center(to):
    X = np.tile([0.1, 1.7e9 + 0.3, -1e-7], (1001, 1))
    for options in [{}, {"scale": True}, {"by": np.arange(1001) % 7}]:
        assert_same(we.distance_to(X, to, **options), np.zeros(1001))


def test_the_median_of_an_even_count_is_the_midpoint():
    assert_close(we.distance_to([[0], [1], [4], [100]], "median"), [2.5, 1.5, 1.5, 97.5])


def test_record_types():
    for to in [[3, 4], (3.0, 4.0), np.array([3, 4], np.uint8), [[3, 4]], {1: 4, 0: 3}]:
        assert_close(we.distance_to([[0, 0], [3, 4]], to), [5, 0])


@parametrize_functions
@pytest.mark.parametrize(
    ("to", "message"),
    [
        ("mode", "to must be .*'mode'"),
        ([1], "number of columns.* to has 1"),
        ([1, 2, 3], "number of columns.* to has 3"),
        ([[1, 2], [3, 4], [5, 6]], r"to must .* has 3 rows"),
        ({0: 1}, "to lacks columns 1"),
    ],
    ids=["unknown", "short", "long", "three_rows", "missing_key"],
)
def test_invalid_record_raises(function, to, message):
    with pytest.raises(ValueError, match=message):
        function(np.eye(2), to)


@parametrize_functions
@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((0, 3), "data has no rows"),
        ((3, 0), "data has 0 columns"),
        ((2, 2, 2), "data must be a 2-dimensional"),
    ],
)
def test_invalid_shape_raises(function, shape, message):
    with pytest.raises(ValueError, match=message):
        function(np.ones(shape))


@parametrize_centers
@pytest.mark.parametrize("group_count", [1, 3, 40])
@pytest.mark.parametrize("order", "CF")
def test_few_groups(rng, to, group_count, order):
    by = rng.integers(group_count, size=3001)
    X = np.asarray(rng.standard_normal((3001, 6)) + 1e6 * by[:, None], order=order)
    assert_matches_reference(X, to, by=by, w=make_weights(rng, 6))
    assert_matches_reference(X, to, by=by, w=make_weights(rng, 6), scale=True)


@pytest.mark.parametrize(
    ("group_count", "column_count"),
    [(9000, 1), (3000, 4), (900, 12), (600, 16), (200, 50), (20, 1031)],
)
@pytest.mark.parametrize("rows_per_group", [2, 20])
@pytest.mark.parametrize("order", "CF")
def test_group_sums_exceeding_the_cache(rng, group_count, column_count, rows_per_group, order):
    by = rng.integers(group_count, size=group_count * rows_per_group)
    X = np.asarray(rng.standard_normal((len(by), column_count)), order=order)
    sums = np.zeros((group_count, column_count), np.longdouble)
    np.add.at(sums, by, X)
    expected = np.sqrt(((X - sums[by] / np.bincount(by)[by, None]) ** 2).sum(axis=1))
    assert_close(we.distance_to(X, by=by), expected, atol=1e-14)
    scaled_distances = we.distance_to(
        np.ldexp(X + 16, 1019), by=by, w=np.full(column_count, 2.0**-20)
    )
    assert_close(np.ldexp(scaled_distances, -1009), expected, atol=1e-12)
    X[7, column_count - 1] = np.nan
    with pytest.raises(ValueError, match="row 7"):
        we.distance_to(X, by=by)


@parametrize_centers
@pytest.mark.parametrize("offset", [0, 2**62])
@pytest.mark.parametrize("order", "CF")
def test_unbalanced_groups(rng, to, offset, order):
    by = rng.permutation(np.repeat(np.arange(0, 606, 2), [1, 2, 5] * 100 + [700, 3, 1300]))
    X = np.asarray(rng.integers(1000, size=(len(by), 9)), order=order)
    expected = ref.distance_to(X, to, by=by)
    assert_close(we.distance_to(X + offset, to, by=by), expected, atol=1e-9)


@parametrize_centers
def test_100_000_groups(rng, to):
    group_count = 100_000
    offsets = rng.integers(1, 50, (group_count, 3))
    delta = np.vstack([offsets, -offsets, 0 * offsets[::2]])
    by = np.r_[np.arange(group_count), np.arange(group_count), np.arange(0, group_count, 2)]
    X = 1.7e9 + rng.integers(10**6, size=(group_count, 3))[by] + delta
    order, w = rng.permutation(len(X)), np.array([1, 2, 3])
    expected = np.sqrt((w * delta[order] ** 2).sum(1))
    assert_close(we.distance_to(X[order], to, by=by[order], w=w), expected, atol=1e-9)


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a"],
        np.array(["b", "a"], object),
        np.array([-5, 10**15]),
        np.array([2**62, 2**62 + 1]),
        np.array([2**64 - 1, 0], np.uint64),
        np.array([127, -128], np.int8),
        np.array([0.25, 0.5]),
        np.array([True, False]),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
    ],
    ids=str,
)
def test_label_dtypes(labels):
    by = np.asarray(labels)[[0, 1, 0, 1]]
    assert_close(we.distance_to([[0], [10], [2], [30]], by=by), [1, 10, 1, 10])


@parametrize_functions
@pytest.mark.parametrize(
    ("by", "message"),
    [
        (np.array([0, np.nan, 1]), "missing group label in row 1"),
        (np.array(["a", None, "b"]), "missing group label in row 1"),
        (np.arange(2), "by has 2 labels"),
        (np.arange(4), "by has 4 labels"),
    ],
    ids=["nan", "none", "short", "long"],
)
def test_invalid_labels_raise(function, by, message):
    with pytest.raises(ValueError, match=message):
        function(np.ones((3, 2)), by=by)


def test_scale_ignores_units_and_keeps_weights(rng):
    X, w = rng.standard_normal((200, 4)), np.array([10, 1, 1, 2])
    expected = we.distance_to(X, w=w, scale=True)
    assert_close(we.distance_to(X * [1e-100, 1, 1e6, 1e100], w=w, scale=True), expected)
    assert_close(we.contributions(X, w=w, scale=True).sum(0), 199 * w)


def test_dropped_columns_contribute_zero(rng):
    X = rng.random((50, 4))
    X[:, 1], X[:, 2] = np.nan, 0.1
    contributions = we.contributions(X, w=[1, 0, 1, 1], scale=True)
    assert_same(contributions != 0, np.tile([True, False, False, True], (50, 1)))


@parametrize_centers
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("scale", [False, True])
def test_skip(rng, to, order, scale):
    for n, d in [(41, 2), (41, 19), (3001, 5)]:
        X = np.asarray(insert_nans(rng, rng.standard_normal((n, d))), order=order)
        X[0] = np.nan
        options = {"w": rng.uniform(1, 2, d), "scale": scale, "skip": True}
        assert_matches_reference(X, to, **options)
        assert_matches_reference(X, to, by=rng.integers(4, size=n), **options)
        assert_matches_reference(X, np.r_[np.nan, np.ones(d - 1)], **options)


def test_contributions_under_skip():
    X = [[1, np.nan, 2], [np.nan, np.nan, np.nan], [4, 8, 6]]
    contributions = we.contributions(X, [4, 7, 6], w=[1, 2, 1], missing="skip")
    assert_close(contributions, [[18, 0, 32], [np.nan] * 3, [0, 2, 0]])


@parametrize_centers
def test_skip_with_all_nan_column_in_one_group(to):
    X = [[0, np.nan], [2, np.nan], [0, 0], [6, 8]]
    distances = we.distance_to(X, to, by=np.array([0, 0, 1, 1]), missing="skip")
    assert_close(distances, np.sqrt([2, 2, 25, 25]))
