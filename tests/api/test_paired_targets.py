"""`distance_to` and `contributions` with one row of `to` per row of `data`."""

import numpy as np
import pytest

import weuclid as we
from tests.helpers.assertions import assert_close, assert_same

NAMES = ["a", "b", "c", "d"]
parametrize_functions = pytest.mark.parametrize("function", [we.distance_to, we.contributions])


def make_pair(row_count=9, column_count=4):
    return np.random.default_rng(0).normal(size=(2, row_count, column_count))


def assert_terms(data, other, expected_terms, **options):
    assert_close(we.contributions(data, other, **options), expected_terms)
    assert_close(we.distance_to(data, other, **options), np.sqrt(expected_terms.sum(axis=1)))


@pytest.mark.parametrize("shape", [(2, 1), (9, 4), (33, 300), (150_001, 4)])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_rows_are_paired_by_position(shape, orders):
    data, other = make_pair(*shape)
    weights = np.arange(1, shape[1] + 1.0)
    expected = weights * (data - other) ** 2
    assert_terms(
        np.asarray(data, order=orders[0]), np.asarray(other, order=orders[1]), expected, w=weights
    )


def test_zero_weights_and_exclusions_ignore_missing_values():
    data, other = make_pair()
    expected = ((data - other) ** 2 * [2, 0, 1, 1])[:, :3]
    other[:, [1, 3]] = np.nan
    assert_terms(data, other, expected, w={0: 2, 1: 0}, exclude=3)
    assert_terms(data, other[:, :3], expected, w={0: 2, 1: 0}, exclude=3)


def test_scale_uses_the_deviations_of_data():
    data, other = make_pair()
    other *= 100
    assert_terms(data, other, (data - other) ** 2 / data.var(axis=0, ddof=1), scale=True)
    assert_terms(data, other, ((data - other) / [1, 2, 3, 4]) ** 2, scale=[1, 2, 3, 4])


def test_skip_uses_the_columns_that_both_rows_have():
    data, other = make_pair()
    data[2, 0] = other[2, 1] = other[5, 3] = np.nan
    terms = (data - other) ** 2
    expected = np.nan_to_num(terms) * 4 / np.isfinite(terms).sum(axis=1, keepdims=True)
    assert_terms(data, other, expected, missing="skip")


def test_large_integers_are_subtracted_exactly():
    data = 2**62 + np.arange(20).reshape(10, 2)
    assert_terms(data, data[::-1], (data - data[::-1]).astype(float) ** 2)


def test_pandas_columns_match_by_name_and_indexes_are_ignored():
    pd = pytest.importorskip("pandas")
    values, _ = make_pair()
    table = pd.DataFrame(values, index=list("rstuvwxyz"), columns=NAMES).assign(label="text")
    indices = [3, 3, 0, 8, 1, 1, 1, 2, 7]
    other = table.iloc[indices, ::-1]
    expected = (values - values[indices]) ** 2 * [1, 5, 1, 1]
    options = {"w": {"b": 5}, "exclude": "label"}
    assert_terms(table, other, expected, **options)
    assert we.distance_to(table, other, **options).index.equals(table.index)
    terms = we.contributions(table, other, **options)
    assert terms.index.equals(table.index)
    assert list(terms.columns) == NAMES


@pytest.mark.parametrize(("library", "class_name"), [("polars", "DataFrame"), ("pyarrow", "table")])
def test_arrow_based_tables(library, class_name):
    create_table = getattr(pytest.importorskip(library), class_name)
    data, other = make_pair()
    table = create_table(dict(zip(NAMES, data.T, strict=True)))
    reordered = create_table(dict(zip(NAMES[::-1], other.T[::-1], strict=True)))
    assert_terms(table, reordered, (data - other) ** 2)
    assert type(we.contributions(table, reordered)) is type(table)


def test_distances_equal_paired_euclidean():
    data, other = make_pair(50, 17)
    assert_same(we.distance_to(data, other), we.euclidean(data, other))


@parametrize_functions
@pytest.mark.parametrize("row_count", [0, 2, 10])
def test_other_row_counts_raise(function, row_count):
    with pytest.raises(ValueError, match=rf"^to must .* \(9\), but has {row_count} rows"):
        function(np.ones((9, 4)), np.ones((row_count, 4)))


@parametrize_functions
def test_by_raises(function):
    with pytest.raises(ValueError, match='by needs to="mean"'):
        function(*make_pair(), by=np.arange(9) % 2)


@parametrize_functions
def test_missing_value_in_to_is_located(function):
    data, other = make_pair()
    other[6, 2] = np.nan
    with pytest.raises(ValueError, match=r"^to must not contain .* row 6, column 2"):
        function(data, other)
