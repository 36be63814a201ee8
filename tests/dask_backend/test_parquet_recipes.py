"""The recipes in the Dask docs and error messages work on a multi-file Parquet table."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weuclid as we

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")

FEATURES = list("abc")
FILE_COUNT = 6
SUBPROCESS_TIMEOUT_SECONDS = 120


@pytest.fixture(autouse=True)
def synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(3 * rng.normal(size=(90, 6)), columns=list("abcdef"))
    return frame.assign(site=rng.choice(list("xyz"), len(frame)), id=frame.index)


@pytest.fixture(scope="module")
def table(frame, tmp_path_factory):
    directory = tmp_path_factory.mktemp("table")
    dd.from_pandas(frame, npartitions=FILE_COUNT).to_parquet(directory)
    return dd.read_parquet(directory)


SELECTIONS = {
    "other_columns": lambda table: table[table.distance > 4][["id", "site"]],
    "one_column": lambda table: table[table.distance > 4]["id"],
    "with_distance": lambda table: table[table.distance > 4][["id", "distance"]],
    "two_conditions": lambda table: table[(table.distance > 4) & (table.f > 0)][["id"]],
    "grouped": lambda table: table[table.distance > 4].groupby("site").f.max().to_frame(),
    "largest": lambda table: table[["id", "distance"]].nlargest(3, "distance"),
}


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize("selects_columns", [False, True])
def test_filter_on_an_assigned_distance(frame, table, selects_columns, selection):
    def select_rows(rows):
        if selects_columns:
            distances = we.distance_to(rows[FEATURES])
        else:
            distances = we.distance_to(rows, by="site", exclude="id")
        return SELECTIONS[selection](rows.assign(distance=distances))

    expected = select_rows(frame).sort_index()
    assert 0 < len(expected) < len(frame)
    pd.testing.assert_frame_equal(
        pd.DataFrame(select_rows(table).compute().sort_index()),
        pd.DataFrame(expected),
        check_dtype=False,
        check_index_type=False,
    )


def test_distances_align_with_the_table(frame, table):
    actual = we.distance_to(table, exclude=["site", "id"])
    expected = we.distance_to(frame, exclude=["site", "id"])
    assert list(table[actual > 8][["id"]].compute().id) == list(frame[expected > 8].id)
    assert_allclose((actual + table.a).compute(), expected + frame.a, atol=1e-12)


def test_cdist_error_names_a_working_conversion(frame, table, tmp_path):
    with pytest.raises(TypeError, match=r"call \.to_dask_array\(\)\.compute_chunk_sizes\(\)$"):
        we.cdist(table[FEATURES], np.zeros((1, 3)))
    array = table[FEATURES].to_dask_array().compute_chunk_sizes()
    expected = we.cdist(frame[FEATURES], frame[FEATURES])
    out = np.lib.format.open_memmap(tmp_path / "matrix.npy", "w+", float, expected.shape)
    we.cdist(array, array).store(out)  # the replacement for out=
    assert_allclose(out, expected, rtol=1e-12)


def test_search_on_selected_columns(frame, table):
    """Dask merges the files of a narrow selection, so there are fewer blocks than partitions."""
    selected = table[["a", "b"]] * 2
    assert selected.optimize().npartitions < FILE_COUNT
    result = we.nearest(selected, k=2, scale=True)
    expected = we.nearest(frame[["a", "b"]] * 2, k=2, scale=True)
    assert_array_equal(result.indices.compute(), expected.indices)
    actual_frame = result.to_frame().compute().reset_index(drop=True)
    pd.testing.assert_frame_equal(actual_frame, expected.to_frame())


def test_median_as_a_computed_record(frame, table):
    median = table[FEATURES].median_approximate().compute()
    actual = we.distance_to(table[FEATURES], median).compute()
    assert_allclose(actual, we.distance_to(frame[FEATURES], median), rtol=1e-12)


def test_labels_as_an_assigned_column(frame, table):
    def assign_labels(rows):
        return rows[FEATURES].assign(group=rows.id % 4)

    actual = we.distance_to(assign_labels(table), by="group").compute()
    assert_allclose(actual, we.distance_to(assign_labels(frame), by="group"), rtol=1e-12)
    neighbors = we.nearest(assign_labels(table), by="group").compute().indices[:, 0]
    assert_array_equal(neighbors % 4, frame.id % 4)


def test_paired_rows_with_map_partitions(frame, table):
    def compute_distances(partition):
        return we.distance_to(partition[FEATURES], partition[list("def")].to_numpy())

    actual = table.map_partitions(compute_distances, meta=("distance", float)).compute()
    assert_array_equal(actual, compute_distances(frame))


def test_filtered_data_keeps_its_row_labels(frame, table):
    queries = frame[FEATURES].iloc[:5]
    actual = we.nearest(table[table.f > 0][FEATURES], queries, k=2).compute().to_frame()
    expected = we.nearest(frame[frame.f > 0][FEATURES], queries, k=2).to_frame()
    pd.testing.assert_frame_equal(actual, expected)


def test_weights_per_query_by_separate_searches(frame, table):
    queries = frame[FEATURES].iloc[:2] + 1
    weights = np.array([[9, 1, 1], [1, 1, 9]])
    expected = we.nearest(frame[FEATURES], queries, k=3, w=weights).indices
    for query_index, w in enumerate(weights):
        result = we.nearest(table[FEATURES], queries.iloc[query_index], k=3, w=w)
        assert_array_equal(result.compute().indices[0], expected[query_index])


def test_index_column_labels_the_rows(frame, tmp_path):
    stored = frame[[*FEATURES, "id"]].assign(id=frame.id + 1000)
    dd.from_pandas(stored, npartitions=FILE_COUNT).to_parquet(tmp_path, write_index=False)
    actual = we.nearest(dd.read_parquet(tmp_path, index="id")).compute().to_frame()
    pd.testing.assert_frame_equal(actual, we.nearest(stored.set_index("id")).to_frame())


def test_radius_per_query_by_filtering(frame, table):
    queries = frame[FEATURES].iloc[:3]
    radii = np.array([1.0, 4.0, 2.0])
    matches = we.within(table[FEATURES], queries, radius=radii.max()).compute()
    is_within = matches.distances <= radii[matches.queries]
    expected = we.within(frame[FEATURES], queries, radius=radii)
    assert_array_equal(matches.indices[is_within], expected.indices)
    assert matches.to_sparse().shape == (3, len(frame))


QUERY_PLANNING_SCRIPT = """
import dask.array as da, dask.dataframe as dd, numpy as np, pandas as pd, pytest, weuclid as we

values = np.arange(12.0).reshape(6, 2)
calls = [
    we.distance_to,
    we.contributions,
    we.nearest,
    we.farthest,
    lambda X: we.nearest(values, X),
    lambda X: we.distance_to(values, X),
    lambda X: we.within(X, radius=1),
    lambda X: we.cdist(X, values),
    we.KMeans(2).fit,
    we.KMeans(2).fit(values).predict,
    we.KMeans(2).fit(values).transform,
    we.KMeans(2).fit(values).score,
    we.NearestNeighbors().fit(values).kneighbors,
]
for X in da.from_array(values, 3), dd.from_pandas(pd.DataFrame(values), npartitions=2):
    for call in calls:
        with pytest.raises(TypeError, match='"array.query-planning" is not supported'):
            call(X)
"""


def test_query_planning_raises_at_the_call():
    pytest.importorskip("sklearn")
    process = subprocess.run(
        [sys.executable, "-c", QUERY_PLANNING_SCRIPT],
        env=os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"},
        capture_output=True,
        text=True,
        timeout=SUBPROCESS_TIMEOUT_SECONDS,
    )
    assert process.returncode == 0, process.stderr
