"""Peak memory: large inputs are not copied and no full distance matrix is allocated."""

import numpy as np
import pytest

import weuclid as we
from tests.helpers.processes import MEMORY_ALLOWANCE_BYTES, measure_peak_memory


@pytest.fixture(scope="module")
def large_array():
    """Return an array whose float64 copy exceeds MEMORY_ALLOWANCE_BYTES."""
    return np.random.default_rng(0).random((500_000, 24)) * 100


@pytest.mark.parametrize(
    ("dtype", "order"),
    [("f8", "C"), ("f8", "F"), ("f4", "C"), ("u1", "F"), ("i8", "C"), (">f8", "C")],
)
def test_inputs_are_not_copied(large_array, dtype, order):
    X, w = large_array.astype(dtype, order=order, copy=False), np.arange(24.0)
    for call in [
        lambda: we.cdist(X, X[:2], w=w),
        lambda: we.cdist(X[:2], X, w=w, missing="skip"),
        lambda: we.euclidean(X, X[0], w),
        lambda: we.distance_to(X, w=w, scale=True),
        lambda: we.nearest(X[:16], X, w=w),
    ]:
        assert measure_peak_memory(call) < MEMORY_ALLOWANCE_BYTES + 16 * len(X)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_float_tables_are_not_copied(large_array, library):
    module = pytest.importorskip(library)
    make_table = module.table if library == "pyarrow" else module.DataFrame
    table, by = (
        make_table({f"c{j}": x.copy() for j, x in enumerate(large_array.T)}),
        np.arange(len(large_array)) % 10,
    )
    we.distance_to(table[:5])
    for options in [{}, {"scale": True, "exclude": "c3"}, {"by": by}]:
        peak = measure_peak_memory(lambda options=options: we.distance_to(table, **options))
        assert peak < MEMORY_ALLOWANCE_BYTES + 16 * len(large_array)


def test_centers_of_many_groups_stay_within_the_allowance(rng):
    X, by = rng.random((200_000, 50), np.float32), np.arange(200_000) // 2
    assert measure_peak_memory(
        lambda: we.distance_to(X, by=by)
    ) < MEMORY_ALLOWANCE_BYTES + 16 * len(X)


def test_no_intermediate_distance_matrix(large_array):
    X, out = large_array[:6000], np.empty(6000 * 5999 // 2, np.float32)
    assert measure_peak_memory(lambda: we.pdist(X, out=out)) < MEMORY_ALLOWANCE_BYTES
    assert measure_peak_memory(lambda: we.nearest(X, k=3)) < MEMORY_ALLOWANCE_BYTES + 2 * X.nbytes
    assert (
        measure_peak_memory(lambda: we.within(X, radius=1)) < MEMORY_ALLOWANCE_BYTES + 2 * X.nbytes
    )


def test_kmeans_peak_memory_is_at_most_the_input_size(large_array):
    pytest.importorskip("sklearn")
    X = large_array[:200_000]
    model = we.KMeans(100, init=X[:100], n_init=1, max_iter=2)
    assert measure_peak_memory(lambda: model.fit(X)) <= X.nbytes
