"""Results are bitwise identical at every thread count and under concurrent calls."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import weuclid as we
from tests.helpers.assertions import assert_same
from tests.helpers.generators import DISTRIBUTIONS, insert_nans, make_weights


def compute_matches(*args, **options):
    matches = we.within(*args, **options)
    return matches.queries, matches.indices, matches.distances


def fit_kmeans(X, w):
    pytest.importorskip("sklearn")
    model = we.KMeans(20, feature_weights=w, scale=True, max_iter=8, random_state=0).fit(X)
    return model.cluster_centers_, model.labels_, model.inertia_


GROUPS = np.arange(60_000) * 7919 % 1009
JOBS = {
    "paired": lambda X, w: [we.euclidean(X, X[::-1], w)],
    "cdist": lambda X, w: [we.cdist(X[:700], X[700:1800], w=w)],
    "cdist_float32": lambda X, w: [we.cdist(X[:700], X[700:1800], w=w, dtype=np.float32)],
    "cdist_thin": lambda X, w: [we.cdist(X[:3], X, w=w), we.cdist(X, X[:3], w=w)],
    "seuclidean": lambda X, w: [we.cdist(X[:3], X, "seuclidean")],
    "pdist": lambda X, w: [we.pdist(X[:1100], w=w)],
    "skip": lambda X, w: [we.pdist(insert_nans(np.random.default_rng(0), X[:700]), missing="skip")],
    "mean": lambda X, w: [we.distance_to(X, w=w, scale=True), we.contributions(X, w=w)],
    "groups": lambda X, w: [we.distance_to(X, to, by=GROUPS, w=w) for to in ["mean", "median"]],
    "many_groups": lambda X, w: [
        we.distance_to(X[:, :d], by=np.arange(len(X)) % 9001, w=w[:d]) for d in [21, 24]
    ],
    "nearest_sharded": lambda X, w: list(we.nearest(X, X[:70], k=5, w=w)),
    "nearest": lambda X, w: [*we.nearest(X[:5000], X[-500:], k=5, w=w), *we.nearest(X, X[0], k=5)],
    "farthest": lambda X, w: list(we.farthest(X[:16], X, w=w)),
    "within": lambda X, w: compute_matches(X[:3000], X[:300], radius=0.004, w=w),
    "kmeans": lambda X, w: fit_kmeans(X[:20_000], w),
}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
@pytest.mark.parametrize(("distribution", "d"), [("uniform", 3), ("uniform", 24), ("clusters", 24)])
def test_results_are_bitwise_equal_at_every_thread_count(
    simd, rng, set_num_threads, job, distribution, d
):
    X, w = DISTRIBUTIONS[distribution](rng, 60_000, d), make_weights(rng, d)
    set_num_threads(1)
    expected = job(X, w)
    for count in [2, 3, 7]:
        set_num_threads(count)
        for actual_array, expected_array in zip(job(X, w), expected, strict=True):
            assert np.array_equal(actual_array, expected_array, equal_nan=True), f"{count} threads"


def test_calls_from_several_threads(rng):
    X, w = rng.random((60_000, 8)), make_weights(rng, 8)
    jobs = [JOBS[name] for name in ["cdist", "pdist", "mean", "nearest"]] * 2
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda job: job(X, w)[0], jobs))
    for job, result in zip(jobs, results, strict=True):
        assert_same(result, job(X, w)[0])
