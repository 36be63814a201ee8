"""The compiled input classes, and the cache of pandas labels."""

import copy
import gc
import pickle

import numpy as np
import pytest

import weuclid as we
from tests.helpers.assertions import assert_close, assert_same
from weuclid._algorithms.conversion import copy_to_array
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._input import pandas_internals
from weuclid._input.feature_spec import FeatureSpec, build_table_spec
from weuclid._input.readers import read_rows
from weuclid._operations.options import TableOptions

parametrize_copies = pytest.mark.parametrize(
    "make_copy", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]
)


@parametrize_copies
def test_input_and_spec_can_be_copied(make_copy):
    data = read_rows([{"a": 0, "b": 1, "c": 5}, {"a": 4, "b": 2, "c": 7}], "data", True)
    spec = build_table_spec([data], {"b": 0}, "c", [2, 1], "raise")
    data_copy = make_copy(data)
    spec_copy = make_copy(spec)
    assert (data_copy.names, data_copy.is_mapping) == (["a", "b", "c"], True)
    np.testing.assert_equal(spec_copy.get_state(), spec.get_state())
    assert spec_copy.create_source(data_copy).column_count == 1


def test_state_does_not_share_memory_with_arguments():
    scale = np.array([1.0, 2.0])
    weights = np.array([3.0, 4.0])
    state = FeatureSpec([read_rows(np.eye(2), "data")], weights, "raise", scale=scale).get_state()
    scale[:] = weights[:] = 9
    assert_same(state["divisors"], [1.0, 2.0])
    assert_same(state["skip_weights"], [3.0, 4.0])


def test_metric_cannot_be_initialized_twice():
    with pytest.raises(TypeError, match="cannot be initialized twice"):
        Metric(np.ones(2), 2).__init__(np.ones(3), 3)


def test_unknown_weight_raises_beside_duplicate_excluded_names():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(np.eye(3), columns=["a", "a", "b"])
    with pytest.raises(ValueError, match="w names an unknown column 'z'"):
        we.distance_to(table, w={"a": 1, "z": 2}, exclude="a")


def test_renamed_pandas_columns_are_read_again():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"a": [0.0, 3.0], "b": [0.0, 4.0]})
    assert_close(we.pdist(table, w={"a": 0}), [4])
    table.columns = ["b", "a"]
    assert_close(we.pdist(table, w={"a": 0}), [3])


def test_cached_labels_are_released_with_their_index():
    pd = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    gc.collect()
    entry_count = len(pandas_internals._label_cache)
    index = pd.Index(["a", "b"], dtype="string[pyarrow]")
    pandas_internals.get_index_labels(index).append("c")
    assert pandas_internals.get_index_labels(index) == ["a", "b"]
    assert len(pandas_internals._label_cache) == entry_count + 1
    del index
    gc.collect()
    assert len(pandas_internals._label_cache) == entry_count


def test_series_paired_by_position_report_their_own_labels():
    pd = pytest.importorskip("pandas")
    first = pd.Series([1.0, 2.0], index=[10, 20])
    second = pd.Series([1.0, np.nan], index=[30, 40])
    with pytest.raises(ValueError, match=r"^v must not contain .* column 40"):
        we.euclidean(first, second)


def test_block_columns_are_validated():
    block = np.arange(6.0).reshape(2, 3)
    source = MatrixSource.from_columns(3, [(block, 1), (block[:, ::-1], 0)])
    assert_same(copy_to_array(source), [[3.0, 2.0], [4.0, 1.0], [5.0, 0.0]])
    with pytest.raises(IndexError, match=r"block index must be in \[0, 2\), got 2"):
        MatrixSource.from_columns(3, [(block, 2)])
    with pytest.raises(ValueError, match="a column has 3 rows where the table has 4"):
        MatrixSource.from_columns(4, [(block, 0)])


@pytest.mark.parametrize("row_count", [2, 682, 683])
def test_gathered_and_selected_columns_give_the_same_distances(row_count):
    values = np.random.default_rng(0).normal(size=(2 * row_count, 5))[::-2]
    weights = np.array([2, 0, 1, 0, 3.0])
    expected = we.distance_to(values[:, ::2].copy(), w=weights[::2])
    assert_close(we.distance_to(values, w=weights), expected)


def test_options_can_be_replaced_and_pickled():
    options = TableOptions([1, 2], "a", False, "raise")._replace(scale=True)
    assert tuple(pickle.loads(pickle.dumps(options))) == ([1, 2], "a", True, "raise")
