"""nearest, farthest and within, on arrays: bitwise equal to float64 brute force."""

from functools import cache

import numpy as np
import pytest

import weuclid as we
from tests.helpers import reference as ref
from tests.helpers.assertions import assert_close, assert_same
from tests.helpers.generators import DISTRIBUTIONS, insert_nans, make_sample_pair, make_weights

pytestmark = pytest.mark.usefixtures("simd")
parametrize_top_k_searches = pytest.mark.parametrize("search", [we.nearest, we.farthest])

# Row, query and column counts at which each search method is selected.
SIZES = {
    "brute_force": (300, 7, 9),
    "tree": (4000, 2000, 3),
    "intermediate": (3000, 500, 8),
    "quantized": (3000, 300, 24),
    "assignment": (16, 10_000, 32),
}
parametrize_sizes = pytest.mark.parametrize("size", SIZES)


def sample_query_indices(query_count, row_count):
    """Return evenly spaced query indices, limited in number to bound the reference cost."""
    count = min(query_count, max(60, 150_000 // row_count))
    return np.linspace(0, query_count - 1, count).round().astype(int)


def assert_matches_reference(data, queries, w=None, k_values=(1, 10), *, extreme=False):
    """Compare nearest, farthest and within with the reference on a sample of the queries.

    Distances must be bitwise equal unless `extreme` is set, for squares outside float64 range.
    """
    query_count = len(data if queries is None else queries)
    query_indices = sample_query_indices(query_count, len(data))
    if extreme:
        query_indices = query_indices[:: max(1, len(query_indices) // 10)]
    rows = (data if queries is None else queries)[query_indices]
    if extreme:
        matrix = ref.cdist(rows, data, w)
    elif len(rows) > len(data):
        matrix = ref.compute_search_distances(rows, data, w).T
    else:
        matrix = ref.compute_search_distances(data, rows, w)
    if queries is None:
        matrix[np.arange(len(query_indices)), query_indices] = np.nan
    assert_distances_match = assert_close if extreme else assert_same

    for k in k_values:
        for search in [we.nearest, we.farthest]:
            distances, indices = search(data, queries, k=k, w=w)
            assert distances.shape == indices.shape == (query_count, k)
            expected = ref.find_top_k(matrix, k, farthest=search is we.farthest)
            np.testing.assert_array_equal(
                indices[query_indices], expected[1], f"{search.__name__} {k}"
            )
            assert_distances_match(distances[query_indices], expected[0])

    radius = np.sort(ref.find_top_k(matrix, min(k_values[-1], 10))[0][:, -1])[
        len(query_indices) // 2
    ]
    radius *= 1 + 1e-9 * extreme
    matches = we.within(data, queries, radius=radius, w=w)
    assert (np.diff(matches.queries) >= 0).all()
    is_sampled = np.isin(matches.queries, query_indices)
    expected = ref.select_within_radius(matrix, radius)
    np.testing.assert_array_equal(matches.queries[is_sampled], query_indices[expected[0]])
    np.testing.assert_array_equal(matches.indices[is_sampled], expected[1])
    assert_distances_match(matches.distances[is_sampled], expected[2])


@parametrize_sizes
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_ill_conditioned_data(rng, size, distribution):
    n, m, d = SIZES[size]
    assert_matches_reference(*make_sample_pair(rng, distribution, n, m, d), make_weights(rng, d))


@parametrize_sizes
@pytest.mark.parametrize("distribution", ["uniform", "clusters", "lattice"])
def test_float32_input_without_weights(rng, size, distribution):
    assert_matches_reference(
        *(x.astype(np.float32) for x in make_sample_pair(rng, distribution, *SIZES[size])),
        k_values=[5],
    )


@pytest.mark.parametrize(("n", "d"), [(40, 5), (3000, 2), (1500, 20)])
@pytest.mark.parametrize("distribution", ["uniform", "near_duplicates", "duplicates", "sorted"])
def test_without_queries(rng, n, d, distribution):
    assert_matches_reference(DISTRIBUTIONS[distribution](rng, n, d), None, make_weights(rng, d))


def test_every_column_count(rng):
    for d in [*range(1, 21), *range(127, 131), *range(255, 259), 700]:
        assert_matches_reference(
            rng.standard_normal((53, d)), rng.standard_normal((9, d)), make_weights(rng, d), [3]
        )


def test_every_remainder(rng):
    for n in range(1, 51):
        assert_matches_reference(
            rng.random((n, 5)), rng.random((51 - n, 5)), make_weights(rng, 5), [1, n]
        )


@pytest.mark.parametrize(
    ("n", "m", "d"),
    [
        (5000, 2000, 1),
        (5000, 2000, 2),
        (5000, 2000, 4),
        (2100, 270, 16),
        (2100, 270, 17),
        (2100, 270, 131),
        (1100, 200, 700),
        (60_000, 1, 32),
        (60_000, 3, 2),
    ],
)
def test_other_shapes(rng, n, m, d):
    assert_matches_reference(
        rng.standard_normal((n, d)), rng.standard_normal((m, d)), make_weights(rng, d), [7]
    )


@pytest.mark.parametrize("size", ["tree", "quantized"])
@pytest.mark.parametrize("distribution", ["uniform", "lattice"])
def test_large_k(rng, size, distribution):
    n, m, d = SIZES[size]
    data, queries = make_sample_pair(rng, distribution, n, m, d)
    assert_matches_reference(data, queries, k_values=[1000])
    assert_matches_reference(data, queries[:20], k_values=[n])


@parametrize_sizes
@pytest.mark.parametrize("perturbation", [0, 1e-15, 1e-8, 1e-4])
def test_near_ties_on_a_sphere(rng, size, perturbation):
    """All distances differ by less than the quantized filter's error bound."""
    n, m, d = SIZES[size]
    w, center = make_weights(rng, d), rng.random(d)
    data = rng.standard_normal((n, d))
    data *= (1 + perturbation * rng.random((n, 1))) / np.sqrt((w * data**2).sum(1, keepdims=True))
    assert_matches_reference(
        center + data, center + perturbation * rng.standard_normal((m, d)), w, [1, 4]
    )


@parametrize_sizes
def test_ties_broken_only_by_summation_order(rng, size):
    n, m, d = SIZES[size]
    data = rng.permuted(np.tile(rng.random(d), (n, 1)), axis=1)
    assert_matches_reference(data, np.repeat(rng.random((m, 1)), d, axis=1), k_values=[4])


@parametrize_sizes
def test_correlated_quantization_errors(rng, size):
    """Rows on the diagonal have equal error in every column: the worst case for quantization."""
    n, m, d = SIZES[size]
    data = np.repeat(0.3 + 1e-3 * rng.random((n, 1)), d, axis=1)
    data[:2] = [[-1], [1]]
    assert_matches_reference(
        data, np.repeat(0.3 + 1e-3 * rng.random((m, 1)), d, axis=1), k_values=[3]
    )


@pytest.mark.parametrize("d", [16, 300])
def test_rows_at_bounding_box_corners(rng, d):
    """These rows maximize the integer dot products of the quantized filter."""
    data, queries = rng.choice([-1.0, 1.0], (2100, d)), rng.choice([-1.0, 1.0], (200, d))
    data[:2] = queries[[0, -1]] = [[1], [-1]]
    assert_matches_reference(data, queries, k_values=[3])


@parametrize_sizes
def test_queries_far_outside_the_data(rng, size):
    n, m, d = SIZES[size]
    queries = rng.standard_normal((m, d)) * 10.0 ** rng.integers(0, 18, (m, 1))
    assert_matches_reference(rng.random((n, d)), queries, make_weights(rng, d), [3])


@parametrize_sizes
def test_weights_spanning_24_orders_of_magnitude(rng, size):
    n, m, d = SIZES[size]
    assert_matches_reference(
        rng.integers(0, 3, (n, d)), rng.integers(0, 3, (m, d)), np.logspace(-12, 12, d), [3]
    )


@parametrize_sizes
@pytest.mark.parametrize("magnitude", [1e-200, 1e-40, 1e40, 1e200])
def test_magnitudes(rng, size, magnitude):
    n, m, d = SIZES[size]
    data, queries = (magnitude * x for x in make_sample_pair(rng, "uniform", n, m, d))
    assert_matches_reference(data, queries, make_weights(rng, d), [3], extreme=True)


@parametrize_sizes
def test_nanosecond_timestamps(rng, size):
    n, m, d = SIZES[size]
    data, queries = rng.integers(0, 200, (n, d)), rng.integers(0, 200, (m, d))
    query_indices, timestamp = sample_query_indices(m, n)[:60], 1_700_000_000 * 10**9
    distances, indices = we.nearest(timestamp + data, timestamp + queries, k=3)
    expected = ref.find_top_k(ref.compute_search_distances(data, queries[query_indices]), 3)
    np.testing.assert_array_equal(indices[query_indices], expected[1])
    assert_same(distances[query_indices], expected[0])


@parametrize_top_k_searches
@pytest.mark.parametrize(("n", "d"), [(5, 2), (3000, 3), (1500, 20)])
def test_all_rows_equal(search, n, d):
    distances, indices = search(np.full((n, d), 0.1), k=2)
    assert not distances.any()
    assert indices.tolist() == [[1, 2], [0, 2]] + [[0, 1]] * (n - 2)


def test_ties_compare_distances_not_squared_distances():
    data = np.array([[1, 2**-26], [1, 0]])
    assert (data[0] ** 2).sum() > 1
    assert we.nearest(data, [0, 0]).indices.tolist() == [[0]]
    assert we.farthest(data[::-1], [0, 0]).indices.tolist() == [[0]]
    assert we.within(data, [0, 0], radius=1).indices.tolist() == [0, 1]


def test_within_radius_is_inclusive(rng):
    data, query, w = rng.random((40, 7)), rng.random((1, 7)), make_weights(rng, 7)
    for count, radius in enumerate(np.sort(ref.compute_search_distances(data, query, w)[0])):
        assert len(we.within(data, query, radius=radius, w=w).indices) == count + 1
        assert len(we.within(data, query, radius=np.nextafter(radius, 0), w=w).indices) == count


def test_within_without_matches():
    matches = we.within([[0, 0], [3, 4]], radius=1)
    assert matches.queries.shape == matches.indices.shape == matches.distances.shape == (0,)
    assert matches.indices.dtype.kind == matches.queries.dtype.kind == "i"


def test_to_sparse_keeps_zero_distances():
    sparse = pytest.importorskip("scipy.sparse")
    matrix = we.within([[0, 0], [3, 4], [0, 0], [50, 50]], [[0, 0], [9, 9]], radius=5).to_sparse()
    assert isinstance(matrix, sparse.csr_array)
    assert matrix.toarray().tolist() == [[0, 5, 0, 0], [0, 0, 0, 0]]
    assert sorted(matrix.indices) == [0, 1, 2]


@parametrize_top_k_searches
def test_one_query(search):
    for query in [[0, 0], np.zeros(2), {0: 0, 1: 0}, [[0, 0]]]:
        result = search([[3, 4]], query)
        distances, indices = result
        assert distances.tolist() == result.distances.tolist() == [[5]]
        assert indices.tolist() == result.indices.tolist() == [[0]]
        assert indices.dtype.kind == "i"


def test_explicit_query_matches_its_own_row(rng):
    X = rng.random((20, 3))
    assert we.nearest(X, X).indices.ravel().tolist() == list(range(20))


@parametrize_top_k_searches
def test_invalid_k_raises(search):
    X = np.eye(3)
    for queries, k in [(X, 4), (None, 3), (X, 0), (X, -1)]:
        with pytest.raises(ValueError, match=r"k must be .*rows available"):
            search(X, queries, k=k)
    with pytest.raises(TypeError, match="k must be an integer"):
        search(X, k=1.5)
    assert search(X, k=np.int64(2)).indices.shape == (3, 2)


@pytest.mark.parametrize("radius", [-1, np.nan])
def test_invalid_radius_raises(radius):
    with pytest.raises(ValueError, match="radius must be"):
        we.within(np.eye(3), radius=radius)


def test_empty_data_raises():
    with pytest.raises(ValueError, match="data has no rows"):
        we.nearest(np.ones((0, 2)), [0, 0])


@parametrize_sizes
def test_zero_weights_and_scale(rng, size):
    n, m, d = SIZES[size]
    data, queries = make_sample_pair(rng, "uniform", n, m, d)
    data, w = data * np.arange(1, d + 1), np.r_[0, make_weights(rng, d - 1)]
    expected = ref.find_top_k(
        ref.compute_search_distances(data, queries[:40], ref.compute_scaled_weights(data, w)), 3
    )
    data[:, 0] = queries[:, 0] = np.nan
    distances, indices = we.nearest(data, queries, k=3, w=w, scale=True)
    np.testing.assert_array_equal(indices[:40], expected[1])
    assert_close(distances[:40], expected[0])


@cache
def make_search_case_with_nans(size):
    rng = np.random.default_rng(0)
    n, m, d = SIZES[size]
    data, queries = (insert_nans(rng, x) for x in make_sample_pair(rng, "uniform", n, m, d))
    data[2] = queries[1] = np.nan
    w = make_weights(rng, d)
    return data, queries, w, ref.cdist(queries[:30], data, w, skip=True)


@parametrize_sizes
def test_skip(size):
    data, queries, w, matrix = make_search_case_with_nans(size)
    for search in [we.nearest, we.farthest]:
        distances, indices = search(data, queries, k=4, w=w, missing="skip")
        expected = ref.find_top_k(matrix, 4, farthest=search is we.farthest)
        np.testing.assert_array_equal(indices[:30], expected[1])
        assert_close(distances[:30], expected[0])
    radius = np.nanquantile(matrix, 0.02) * (1 + 1e-9)
    matches = we.within(data, queries[:30], radius=radius, w=w, missing="skip")
    np.testing.assert_array_equal(
        [matches.queries, matches.indices], ref.select_within_radius(matrix, radius)[:2]
    )


@parametrize_top_k_searches
def test_unfilled_slots_are_padded(search):
    data = [[1, np.nan], [np.nan, 5], [3, np.nan]]
    distances, indices = search(data, k=2, missing="skip")
    assert indices.tolist() == [[2, -1], [-1, -1], [0, -1]]
    assert_close(distances**2, [[8, np.nan], [np.nan, np.nan], [8, np.nan]])


def test_nan_after_exact_matches_raises(rng):
    data = np.tile(rng.random((5, 30)), (20, 1))
    queries = np.tile(data, (50, 1))
    distances, indices = we.nearest(data, queries)
    assert not distances.any()
    assert indices.ravel().tolist() == [0, 1, 2, 3, 4] * 1000
    data[99, 3] = np.nan
    with pytest.raises(ValueError, match="row 99"):
        we.nearest(data, queries)
