"""Matching of column labels by name and by position."""

from collections import namedtuple

import numpy as np
import pytest

import weuclid as we
from tests.helpers.assertions import assert_close
from tests.helpers.entry_points import SKIP_ENTRY_POINTS, parametrize_entry_points

pd = pytest.importorskip("pandas")
distance = pytest.importorskip("scipy.spatial.distance")


@parametrize_entry_points(SKIP_ENTRY_POINTS)
def test_exclude_takes_a_boolean_mask(entry_point):
    mask = [False, True, False]
    for exclude in [mask, np.array(mask), pd.Series(mask), {1: True, 0: False}]:
        assert_close(entry_point([[0, 0, 0]], [[3, 9, 4]], exclude=exclude), [[5]])
    with pytest.raises(ValueError, match="boolean mask of length 2"):
        entry_point([[0, 0, 0]], [[3, 9, 4]], exclude=[False, True])


def test_labeled_mask_is_matched_by_name():
    table = pd.DataFrame({"name": ["p", "q"], "x": [0, 6]})
    assert_close(we.distance_to(table, exclude=pd.Series({"x": False, "name": True})), [3, 3])


def test_default_series_labels_that_are_column_names_match_by_name():
    table = pd.DataFrame([[1, 0, 7]], columns=[1, 0, 2])
    for w in [pd.Series([1, 100]), {0: 1, 1: 100}]:
        assert_close(we.distance_to(table, [0, 0], w=w, exclude=[2]), [10])


def test_a_named_tuple_of_weights_that_partly_matches_raises():
    w = namedtuple("Weights", "b c")(1, 2)
    with pytest.raises(ValueError, match="unknown column 'c'"):
        we.pdist(pd.DataFrame({"a": [0, 1], "b": [0, 1]}), w=w)


@pytest.mark.parametrize("name", ["euclidean", "sqeuclidean", "seuclidean"])
@pytest.mark.parametrize("index", [None, pd.date_range("2020", periods=3), [5, 5, 2]], ids=str)
def test_series_without_string_labels_pair_by_position(name, index):
    a, b, w = (pd.Series(x, index) for x in ([3, 1, 2], [1, 2, 3], [1.0, 4, 9]))
    for u, v, weights in [
        (a.sort_values(), b, w),
        (a.iloc[:-1], a.iloc[1:], w.iloc[1:]),
        (a, b, w),
    ]:
        expected = getattr(distance, name)(u.to_numpy(), v.to_numpy(), weights.to_numpy())
        for array_like in [weights, weights.to_numpy()]:
            assert_close(getattr(we, name)(u, v, array_like), expected)
    with pytest.raises(ValueError, match="same number of columns"):
        we.euclidean(a, b.iloc[1:])


def test_string_labels_match_array_columns_by_position(rng):
    table = pd.DataFrame(rng.random((6, 3)), columns=list("abc"))
    X, V = table.to_numpy(), table.var()
    expected = distance.pdist(X, "seuclidean", V=V)
    assert_close(we.pdist(X, "seuclidean", V=V), expected)
    assert_close(we.pdist(X, w=1 / V), expected)
    assert_close(we.pdist(X, scale=table.std()), expected)
    assert_close(we.seuclidean(X[0], X[1], V), expected[0])
    with pytest.raises(ValueError, match="unknown column 'a'"):
        we.pdist(X, w=V.iloc[:2])


def test_scipy_compatible_functions_accept_duplicate_names_without_matching(rng):
    table = pd.DataFrame(rng.random((6, 3)), columns=list("aba"))
    assert_close(we.pdist(table), distance.pdist(table))
    assert_close(we.cdist(table, table, w=table.var()), distance.cdist(table, table, w=table.var()))
    with pytest.raises(ValueError, match="duplicate column names: 'a'"):
        we.pdist(table, w={"a": 2})
    with pytest.raises(ValueError, match="duplicate column names: 'a'"):
        we.cdist(table, table.iloc[:, :2])


def test_missing_value_error_names_na_row_label():
    table = pd.DataFrame({"x": [1, np.nan]}, pd.array([1, None], "Int64"))
    with pytest.raises(ValueError, match=r"missing value \(NaN\) in row <NA> \(position 1\)"):
        we.distance_to(table)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "seuclidean"])
def test_p_without_minkowski_raises(metric):
    with pytest.raises(TypeError, match="p belongs to metric 'minkowski'"):
        we.cdist(np.eye(2), np.eye(2), metric, p=1)
