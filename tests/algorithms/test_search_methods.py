"""Each search method, forced on adversarial data, must equal brute force bit for bit."""

import numpy as np
import pytest

import weuclid as we
from tests.helpers.search_methods import METHODS, force_search_method
from weuclid._algorithms import (
    assignment,
    cost_model,
    partitioned_search,
    quantized_search,
    search,
)
from weuclid._algorithms.quantization import fit_quantizer
from weuclid._algorithms.search_index import Index
from weuclid._algorithms.search_types import SearchOptions
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader

pytestmark = pytest.mark.usefixtures("simd")


def make_sphere(rng, row_count, column_count):
    """Rows whose distances from the origin differ by far less than a quantization step."""
    directions = rng.normal(size=(row_count, column_count))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    rows = directions * (1 + 1e-13 * rng.integers(0, 50, (row_count, 1)))
    rows[::7] = 0
    return rows


def make_outliers(rng, row_count, column_count):
    rows = rng.normal(size=(row_count, column_count))
    count = 1 + row_count // 50
    rows[rng.integers(0, row_count, count)] *= rng.choice([1e9, 1e200, 1e-200], (count, 1))
    return rows


def make_nan_rows(rng, row_count, column_count):
    rows = rng.normal(size=(row_count, column_count))
    rows[rng.random(rows.shape) < 0.1 / column_count] = np.nan
    return rows


def make_low_rank(rng, row_count, column_count):
    return rng.normal(size=(row_count, 2)) @ rng.normal(size=(2, column_count))


DISTRIBUTIONS = {
    "sphere": make_sphere,
    "outliers": make_outliers,
    "nan_rows": make_nan_rows,
    "low_rank": make_low_rank,
    "lattice": lambda rng, *shape: rng.integers(-1, 2, shape) * 0.1,
    "float32": lambda rng, *shape: rng.integers(-3, 4, shape).astype(np.float32) / 10,
    "signed_zeros": lambda rng, *shape: rng.choice([0.0, -0.0], shape),
    "half_zero": lambda rng, *shape: rng.normal(size=shape) * rng.integers(0, 2, (shape[0], 1)),
    "heavy_tails": lambda rng, *shape: np.asfortranarray(rng.standard_cauchy(shape)),
    "tight": lambda rng, *shape: rng.integers(0, 3, (shape[0], 1)) * 1e9 + rng.random(shape),
    "huge": lambda rng, *shape: rng.normal(size=shape) * 1e200,
    "tiny": lambda rng, *shape: rng.normal(size=shape) * 1e-200,
    "nanoseconds": lambda rng, *shape: 1_700_000_000_000_000_000 + rng.integers(0, 3000, shape),
    "int64_range": lambda rng, *shape: (
        rng.integers(-1, 2, (shape[0], 1)) * 2**62 + rng.integers(0, 3000, shape)
    ),
}


def compute_results(data, queries, k, radius, options):
    matches = we.within(data, queries, radius=radius, **options)
    return [
        *we.nearest(data, queries, k=k, **options),
        *we.farthest(data, queries, k=k, **options),
        *(matches.queries, matches.indices, matches.distances),
    ]


def assert_all_equal(actual, expected):
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(actual_array, expected_array)


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_method_equals_brute_force(rng, monkeypatch, method, distribution):
    for row_count, query_count, column_count, k in [
        (3, 5, 2, 2),
        (333, None, 1, 3),
        (700, 37, 7, 40),
        (2100, 1, 19, 100),
        (300, None, 43, 5),
        (90, 9, 261, 1),
        (110, None, 523, 3),
    ]:
        rows = DISTRIBUTIONS[distribution](rng, row_count + (query_count or 0), column_count)
        data, queries = rows[:row_count], rows[row_count:] if query_count else None
        options = {
            "w": rng.uniform(0.1, 9, column_count),
            "missing": "skip" if distribution == "nan_rows" else "raise",
        }
        force_search_method(monkeypatch, "brute_force")
        radius = np.nanmin(we.nearest(data, queries, k=k, **options).distances[:, -1])
        expected = compute_results(data, queries, k, radius, options)
        force_search_method(monkeypatch, method)
        assert_all_equal(compute_results(data, queries, k, radius, options), expected)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_every_method_reports_a_non_finite_element(rng, monkeypatch, method, value):
    valid, invalid = rng.random((2, 200, 40))
    invalid[171, 3] = value
    force_search_method(monkeypatch, method)
    for inputs in [(valid, invalid), (invalid, valid)]:
        with pytest.raises(ValueError, match="row 171, column 3"):
            we.nearest(*inputs, k=2)
        with pytest.raises(ValueError, match="row 171, column 3"):
            we.within(*inputs, radius=2)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_assignment_equals_brute_force(rng, monkeypatch, distribution):
    for center_count, row_count, column_count in [
        (1, 40, 3),
        (5, 700, 2),
        (67, 300, 9),
        (14, 100, 261),
    ]:
        values = DISTRIBUTIONS[distribution](rng, center_count + row_count, column_count)
        centers, rows = values[:center_count], values[center_count:]
        w = rng.uniform(0.1, 9, column_count)
        missing = "skip" if distribution == "nan_rows" else "raise"
        force_search_method(monkeypatch, "brute_force")
        expected = we.nearest(centers, rows, w=w, missing=missing)
        actual = assignment.assign_nearest(
            Metric(w, column_count, missing), MatrixSource(centers), MatrixSource(rows), None
        )
        assert_all_equal(actual, (expected.distances[:, 0], expected.indices[:, 0]))


@pytest.mark.parametrize("method", ["quantized", "projected"])
@pytest.mark.parametrize("column_count", [1, 4, 64, 625])
def test_worst_case_rounding_stays_within_the_error_bound(monkeypatch, method, column_count):
    """Every value rounds the wrong way, so the true nearest row appears to be the farther one."""
    anchors = np.repeat([[0.0], [0.0], [0.0], [1.0], [-1.0]], column_count, axis=1)
    metric = Metric(None, column_count)
    quantizer = fit_quantizer(metric, [MatrixSource(anchors)])
    for module in (assignment, quantized_search):
        monkeypatch.setattr(module, "fit_quantizer", lambda *_: quantizer)
    force_search_method(monkeypatch, method)
    # Quantized, the nearer row is 11 steps from the query and the others are 10: 100, 111, 90.
    query, rows = [[100.4999]], [[89.5001]] * 400 + [[110.5001]]
    data, queries = (np.repeat(x, column_count, axis=1) / quantizer.scale for x in (rows, query))
    assert we.nearest(data, queries).indices.tolist() == [[400]]
    labels = assignment.assign_nearest(metric, MatrixSource(data), MatrixSource(queries), None)[1]
    assert labels.tolist() == [400]


def test_near_ties_inside_the_projected_subspace(rng, monkeypatch):
    """The projection keeps the whole distance, so only its rounding term protects the result."""
    basis = np.linalg.qr(rng.normal(size=(64, 16)))[0].T
    directions = make_sphere(rng, 3000, 16)[np.arange(3000) % 7 > 0]
    data = np.vstack([1e-3 * directions, rng.normal(size=(500, 16))]) @ basis
    queries = 1e-5 * rng.normal(size=(50, 16)) @ basis
    force_search_method(monkeypatch, "brute_force")
    expected = compute_results(data, queries, 5, 1e-3, {})
    force_search_method(monkeypatch, "projected")
    assert_all_equal(compute_results(data, queries, 5, 1e-3, {}), expected)


@pytest.mark.parametrize(
    ("make_rows", "expected_method"),
    [
        (lambda rng: rng.normal(size=(30_000, 14)).cumsum(axis=0), "TreeSearch"),
        (lambda rng: rng.normal(size=(30_000, 30)), "QuantizedSearch"),
        (lambda rng: DISTRIBUTIONS["half_zero"](rng, 9000, 150), "DeduplicatedSearch"),
        (lambda rng: make_low_rank(rng, 9000, 150), "projected"),
    ],
    ids=["random_walk", "normal", "half_zero", "low_rank"],
)
def test_the_method_follows_the_data(rng, monkeypatch, make_rows, expected_method):
    rows = make_rows(rng)
    data, queries = MatrixSource(rows), MatrixSource(rows[::10] + 1e-3)
    index, metric = Index(data), Metric(None, rows.shape[1], "raise")
    actual = search.find_top_k(index, metric, queries, SearchOptions(k=5))
    method = index.methods[-1]
    name = "projected" if getattr(method, "is_projected", False) else type(method).__name__
    assert name == expected_method
    force_search_method(monkeypatch, "brute_force")
    expected = we.nearest(rows, rows[::10][:60] + 1e-3, k=5)
    assert_all_equal([array[:60] for array in actual], expected)


def test_a_fitted_index_widens_its_range_for_shifted_queries(rng, monkeypatch):
    rows, queries = rng.normal(size=(6000, 30)), rng.normal(size=(600, 30)) + 20
    index, metric = Index(MatrixSource(rows)), Metric(None, 30, "raise")
    index.prepare(metric, 5, 10_000)
    actual = search.find_top_k(index, metric, MatrixSource(queries), SearchOptions(k=5))
    assert index.methods[-1].wide_search is not None
    force_search_method(monkeypatch, "brute_force")
    assert_all_equal(actual, we.nearest(rows, queries, k=5))


def test_queries_with_weak_bounds_move_to_direct_search(rng, monkeypatch):
    rows = rng.integers(0, 2, (3000, 1)) * 1e9 + rng.random((3000, 140))
    force_search_method(monkeypatch, "brute_force")
    expected = we.nearest(rows, rows[:200], k=3)
    force_search_method(monkeypatch, "quantized")
    query_counts, search_directly = [], loader.kernels.search_brute_force

    def spy(request, *arguments):
        query_counts.append(request.queries.row_count)
        search_directly(request, *arguments)

    monkeypatch.setattr(loader.kernels, "search_brute_force", spy)
    monkeypatch.setattr(search, "choose_shard_count", lambda *_: 1)
    monkeypatch.setattr(cost_model, "estimate_refinement", lambda _: 1e4)
    assert_all_equal(we.nearest(rows, rows[:200], k=3), expected)
    assert query_counts == [200]


@pytest.mark.parametrize("k", [1, 5, 60])
@pytest.mark.parametrize("magnitude", [1, 1e-200, 1e200])
def test_cluster_search_equals_brute_force(rng, monkeypatch, k, magnitude):
    """Includes outliers, clusters smaller than k, and queries that nearly tie between two."""
    centers = 1e4 * rng.normal(size=(9, 30))
    labels = np.minimum(rng.integers(0, 20, 900), 8)
    rows = centers[labels] + rng.normal(size=(900, 30))
    rows[:9] = (centers + centers[::-1]) / 2 + 30
    shares = np.concatenate([0.5 + np.linspace(-1e-4, 1e-4, 40), np.linspace(0, 1, 40)])
    between = centers[0] + shares[:, np.newaxis] * (centers[1] - centers[0])
    data, queries = magnitude * rows, magnitude * np.vstack([rows[::7] + 0.1, between])
    force_search_method(monkeypatch, "brute_force")
    expected = [*we.nearest(data, queries, k=k), *we.nearest(data, k=k)]
    clusters = partitioned_search.find_clusters(Metric(None, 30), MatrixSource(data))
    assert clusters.centers.row_count >= 9
    monkeypatch.setattr(search, "MIN_PARTITIONED_PAIRS", 0)
    monkeypatch.setattr(search, "plan_partition", lambda *_: clusters)
    assert_all_equal([*we.nearest(data, queries, k=k), *we.nearest(data, k=k)], expected)
