"""Counting sort by group, and the batches and passes that bound a grouped call's memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weuclid as we
from weuclid._algorithms import column_statistics
from weuclid._algorithms.column_statistics import iterate_group_batches, order_by_group


@pytest.mark.parametrize("groups_per_bin", [1, 7])
def test_order_by_group_is_a_stable_sort(groups_per_bin):
    group_indices = np.random.default_rng(0).integers(70, size=600_000, dtype=np.intp)
    bins = group_indices // groups_per_bin
    order, starts = order_by_group(group_indices, 72, groups_per_bin=groups_per_bin)
    assert_array_equal(order, np.argsort(bins, kind="stable"))
    assert_array_equal(starts, np.searchsorted(bins[order], np.arange(73)))


@pytest.mark.parametrize("index", [-1, 3])
def test_order_by_group_rejects_an_index_out_of_range(index):
    with pytest.raises(IndexError, match=f"group indices .* got {index} at"):
        order_by_group(np.array([0, index], np.intp), 3)


@pytest.mark.parametrize("max_sums_bytes", [2000, 1 << 20])
@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_batches_and_passes_give_the_same_distances(monkeypatch, statistic, max_sums_bytes):
    rng = np.random.default_rng(1)
    data = rng.normal(size=(500, 3))
    labels = np.minimum(2 * rng.integers(130, size=500), 200)  # empty groups, and a large one
    centers = [getattr(np, statistic)(data[labels == label], axis=0) for label in labels]
    monkeypatch.setattr(column_statistics, "MAX_SUMS_BYTES", max_sums_bytes)
    monkeypatch.setattr(column_statistics, "MEDIAN_PASS_ROWS", 20)
    monkeypatch.setattr(column_statistics, "GATHER_BLOCK_ROWS", 9)
    actual = we.distance_to(data, statistic, by=labels)
    assert_allclose(actual, np.linalg.norm(data - centers, axis=1), atol=1e-14)


@pytest.mark.parametrize(("row_count", "batch_count"), [(100, 10), (10_000, 1)])
def test_groups_are_batched_only_if_that_saves_memory(monkeypatch, row_count, batch_count):
    monkeypatch.setattr(column_statistics, "MAX_SUMS_BYTES", 10 * 192)
    group_indices = np.arange(row_count, dtype=np.intp) % 100
    assert len(list(iterate_group_batches(group_indices, 100, 8, 3))) == batch_count
