"""Seeded combinations of scale, missing, by, weights and magnitudes, against the reference.

WEUCLID_DIFFERENTIAL_CASES sets the number of cases for a long run.
"""

import os

import numpy as np
import pytest

import weuclid as we
from tests.helpers import reference as ref
from tests.helpers.assertions import assert_close
from tests.helpers.search_methods import METHODS, force_search_method

pytestmark = pytest.mark.skipif(
    np.finfo(np.longdouble).maxexp <= 1024, reason="needs a long double with a wider exponent"
)
CASE_COUNT = int(os.environ.get("WEUCLID_DIFFERENTIAL_CASES", "240"))
BATCH_COUNT = 8
SUBNORMAL_TOLERANCE = 1e-305  # absolute: results this small have lost digits to underflow


def draw_powers_of_ten(rng, count):
    """Return powers of ten that are moderate, extreme and equal, or extreme and mixed."""
    limit = rng.choice([0, 3, 300])
    return 10.0 ** np.broadcast_to(rng.integers(-limit, limit + 1, rng.choice([1, count])), count)


def draw_case(seed):
    """Return data, queries, weuclid's options and the scale of each column."""
    rng = np.random.default_rng(seed)
    row_count, column_count = rng.choice([3, 17, 70]), rng.choice([1, 2, 5, 9, 20, 140])
    units = draw_powers_of_ten(rng, column_count)
    X = rng.standard_normal((row_count + 6, column_count)) + rng.choice([0, 1e4], column_count)
    X[:, 1:][:, rng.random(column_count - 1) < 0.1] = 0.3
    X *= units
    options = {"missing": rng.choice(["raise", "skip"]).item()}
    if options["missing"] == "skip":
        X[2:][rng.random(X[2:].shape) < rng.choice([0.05, 0.5])] = np.nan
    if rng.random() < 0.8:
        options["w"] = rng.uniform(1, 9, column_count) * draw_powers_of_ten(rng, column_count)
        options["w"][1:][rng.random(column_count - 1) < 0.15] = 0
    given_scales = units * rng.uniform(0.5, 2, column_count)
    given_scales[1:][rng.random(column_count - 1) < 0.15] = 0
    options["scale"] = [False, True, given_scales][rng.integers(3)]
    X = np.asarray(X, order=rng.choice(["C", "F"]))
    scales = None if options["scale"] is False else given_scales
    if options["scale"] is True:
        scales = ref.compute_standard_deviations(X[:row_count])
    return X[:row_count], X[row_count:], options, scales


def assert_matches_reference(actual, expected):
    assert_close(actual, expected, atol=SUBNORMAL_TOLERANCE)


def assert_case_matches_reference(seed):
    data, queries, options, scales = draw_case(seed)
    w, skip = options.get("w"), options["missing"] == "skip"
    matrix = ref.cdist(queries, data, w, skip=skip, scales=scales)
    own_matrix = ref.cdist(data, data, w, skip=skip, scales=scales)
    np.fill_diagonal(own_matrix, np.nan)
    own_distances = we.nearest(data, k=2, **options).distances
    assert_matches_reference(own_distances, ref.find_top_k(own_matrix, 2)[0])
    condensed = ref.pdist(data, w, skip=skip, scales=scales)
    assert_matches_reference(we.pdist(data, **options), condensed)
    assert_matches_reference(we.distance_to(data, queries[0], **options), matrix[0])
    if options["scale"] is not True:
        assert_matches_reference(we.cdist(queries, data, **options), matrix)
    for search in (we.nearest, we.farthest):
        expected = ref.find_top_k(matrix, 2, farthest=search is we.farthest)[0]
        assert_matches_reference(search(data, queries, k=2, **options).distances, expected)

    by = np.arange(len(data)) % 3 if seed % 2 else None
    to = "median" if seed % 3 == 0 else "mean"
    reference_options = {"by": by, "w": w, "scale": options["scale"], "skip": skip}
    expected = ref.distance_to(data, to, **reference_options)
    assert_matches_reference(we.distance_to(data, to, by=by, **options), expected)
    is_in_range = (expected > 1e-140) & (expected < 1e150)
    sums = we.contributions(data, to, by=by, **options)[is_in_range].sum(axis=1)
    assert_matches_reference(np.sqrt(sums), expected[is_in_range])


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("batch", range(BATCH_COUNT))
def test_option_combinations(simd, batch):
    for seed in range(batch, CASE_COUNT, BATCH_COUNT):
        method_index = seed % (len(METHODS) + 1)  # the last index leaves the choice to weuclid
        try:
            with pytest.MonkeyPatch.context() as monkeypatch:
                if method_index < len(METHODS):
                    force_search_method(monkeypatch, METHODS[method_index])
                assert_case_matches_reference(seed)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise


@pytest.mark.parametrize("seed", range(CASE_COUNT // 20))
def test_option_combinations_on_dask(seed):
    da = pytest.importorskip("dask.array")
    data, queries, options, _ = draw_case(seed)
    dask_data = da.from_array(data, (9, -1))
    assert_matches_reference(we.distance_to(dask_data, **options), we.distance_to(data, **options))
    assert_matches_reference(
        we.cdist(dask_data, queries, **options), we.cdist(data, queries, **options)
    )
    expected = we.nearest(data, queries, k=2, **options).distances
    assert_matches_reference(we.nearest(dask_data, queries, k=2, **options).distances, expected)


@pytest.mark.parametrize("seed", range(CASE_COUNT // 20))
def test_option_combinations_in_estimators(seed):
    pytest.importorskip("sklearn")
    data, queries, options, scales = draw_case(seed)
    w, skip = options.pop("w", None), options["missing"] == "skip"
    model = we.NearestNeighbors(n_neighbors=2, feature_weights=w, **options).fit(data)
    expected = ref.find_top_k(ref.cdist(queries, data, w, skip=skip, scales=scales), 2)[0]
    assert_matches_reference(model.kneighbors(queries)[0], expected)
    model = we.KMeans(2, feature_weights=w, random_state=0, **options).fit(data)
    expected = ref.cdist(queries, model.cluster_centers_, w, skip=skip, scales=scales)
    assert_matches_reference(model.transform(queries), expected)
