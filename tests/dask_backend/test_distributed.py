"""Dask results on a cluster of worker processes, including after a worker failure."""

import os
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weuclid as we

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
pd = pytest.importorskip("pandas")

TIMEOUT_SECONDS = 60


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            # Even without a dashboard the scheduler serves HTTP, by default on every interface.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def integers(rng):
    return rng.integers(0, 4, (600, 6))


def test_arrays(client, integers):
    X = da.from_array(integers, ((100, 0, 350, 150), 4)).persist()
    w = [1, 2, 0, 3, 1, 1]
    table = pd.DataFrame(integers[:9])
    assert_array_equal(we.cdist(X, table, w=w).compute(), we.cdist(integers, table, w=w))
    contributions = we.contributions(X, w=w, scale=True).compute()
    assert_allclose(contributions, we.contributions(integers, w=w, scale=True), rtol=1e-12)
    assert_array_equal(we.distance_to(X, X[7]).compute(), we.distance_to(integers, integers[7]))
    for search in we.nearest, we.farthest:
        assert_array_equal(search(X, k=5, w=w).compute(), search(integers, k=5, w=w))


def test_parquet(client, integers, tmp_path):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame(integers, columns=list("abcdef")).assign(team=["x", "y", "z"] * 200)
    dd.from_pandas(frame, npartitions=10).to_parquet(tmp_path)
    options = {"by": "team", "w": {"a": 10}}
    result = we.distance_to(dd.read_parquet(tmp_path), **options).compute()
    assert_array_equal(result, we.distance_to(frame, **options))


def test_worker_errors_propagate(client, rng):
    X = rng.random((100, 3))
    X[77, 1] = np.nan
    with pytest.raises(ValueError, match="row 77, column 1"):
        we.distance_to(da.from_array(X, (30, 3))).compute()


def test_job_completes_after_worker_failure(client, integers, tmp_path):
    def load_block(block, block_id=None):
        """Record each load, and terminate one worker once 8 blocks have been loaded."""
        time.sleep(0.02)
        (tmp_path / f"load-{block_id[0]}").touch()
        if len(list(tmp_path.glob("load-*"))) >= 8:
            try:
                (tmp_path / "terminated").touch(exist_ok=False)
            except FileExistsError:
                return block
            os._exit(1)
        return block

    initial_pids = set(client.run(os.getpid).values())
    X = da.from_array(integers, (40, 6)).map_blocks(load_block, meta=integers[:0])
    futures = client.compute([we.distance_to(X), *we.nearest(X, integers[:50], k=4)])
    distances, *neighbors = (future.result(TIMEOUT_SECONDS) for future in futures)
    assert_array_equal(distances, we.distance_to(integers))
    assert_array_equal(neighbors, we.nearest(integers, integers[:50], k=4))
    client.wait_for_workers(2, TIMEOUT_SECONDS)
    assert len(initial_pids - set(client.run(os.getpid).values())) == 1


def test_shuffled_inputs(client, integers):
    for chunks in (150, 6), (600, 6):
        X = da.from_array(integers, (200, 1)).rechunk(chunks, method="p2p")
        assert_array_equal(we.distance_to(X).compute(), we.distance_to(integers))
    frame = pd.DataFrame(integers, columns=list("abcdef"))
    shuffled = dd.from_pandas(frame, npartitions=4).shuffle("a")
    for table in shuffled, shuffled.persist():
        assert_array_equal(we.distance_to(table).compute().sort_index(), we.distance_to(frame))


def test_search_on_a_parquet_table(client, integers, tmp_path):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame(integers, columns=list("abcdef")).assign(team=["x", "y", "z"] * 200)
    frame.index *= 10
    dd.from_pandas(frame, npartitions=10).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    options = {"exclude": "team", "w": {"a": 10}}
    for data in table, table.persist():
        expected = we.nearest(frame, k=3, **options).to_frame()
        actual = we.nearest(data, k=3, **options).to_frame().compute()
        pd.testing.assert_frame_equal(actual.reset_index(drop=True), expected)
    expected = we.within(frame, frame.iloc[:9], radius=2, **options).to_frame()
    actual = we.within(table, frame.iloc[:9], radius=2, **options).compute().to_frame()
    pd.testing.assert_frame_equal(actual, expected)
    shuffled = table.shuffle("a").persist()
    expected = we.farthest(shuffled.compute(), frame.iloc[:9], **options).to_frame()
    actual = we.farthest(shuffled, frame.iloc[:9], **options).compute().to_frame()
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize("padding", range(8))
def test_statistics_are_aligned_after_a_transfer(integers, padding):
    from distributed.protocol import dumps, loads
    from distributed.protocol.serialize import ToPickle
    from distributed.protocol.utils import pack_frames, unpack_frames

    from weuclid._dask.first_pass import GlobalStatistics
    from weuclid._input.feature_spec import build_table_spec
    from weuclid._input.readers import read_rows

    data = read_rows(integers, "data")
    statistics = GlobalStatistics(build_table_spec([data], None, [0], False, "raise"))
    message = pack_frames(dumps({"padding": "x" * padding, "value": ToPickle(statistics)}))
    spec = loads(unpack_frames(message))["value"].spec
    assert spec.create_source(data).column_count == 5
