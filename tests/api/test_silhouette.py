"""silhouette_samples and silhouette_score."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.helpers import reference as ref
from tests.helpers.processes import measure_peak_memory
from weuclid._algorithms import silhouette
from weuclid._kernels import loader
from weuclid.metrics import silhouette_samples, silhouette_score


def compute_reference_silhouettes(distances, labels):
    coefficients = np.zeros(len(labels))
    for i, label in enumerate(labels):
        is_peer = labels == label
        if is_peer.sum() > 1:
            own = distances[i, is_peer].sum() / (is_peer.sum() - 1)
            nearest = min(distances[i, labels == other].mean() for other in set(labels) - {label})
            coefficients[i] = (nearest - own) / max(own, nearest)
    return coefficients


@pytest.mark.usefixtures("simd")
@pytest.mark.parametrize("block_shape", [(1, 1), (7, 19), (40, 300), (384, 2016)], ids=str)
@pytest.mark.parametrize("cluster_count", [2, 5, 60])
def test_matches_reference(rng, monkeypatch, block_shape, cluster_count):
    monkeypatch.setattr(silhouette, "SILHOUETTE_BLOCK_ROWS", block_shape[0])
    monkeypatch.setattr(silhouette, "SILHOUETTE_BLOCK_COLUMNS", block_shape[1])
    row_count = 20 if block_shape == (1, 1) else 400 if cluster_count < 60 else 100
    X = rng.normal(size=(row_count, 15))
    w = rng.random(15)
    labels = 2 * rng.integers(min(cluster_count, row_count - 5), size=row_count) - 1
    expected = compute_reference_silhouettes(ref.cdist(X, X, w), labels)
    assert_allclose(silhouette_samples(X, labels, w=w), expected, rtol=0, atol=1e-12)


def test_skip_and_large_integers_match_reference(rng):
    labels = rng.integers(3, size=50)
    integers = 2**60 + rng.integers(100, size=(50, 3))
    expected = compute_reference_silhouettes(ref.cdist(integers, integers), labels)
    assert_allclose(silhouette_samples(integers, labels), expected, rtol=0, atol=1e-12)
    X = rng.normal(size=(50, 3))
    X[::4, 1] = np.nan
    expected = compute_reference_silhouettes(ref.cdist(X, X, skip=True), labels)
    assert_allclose(silhouette_samples(X, labels, missing="skip"), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "keywords", [{}, {"metric": "sqeuclidean"}, {"sample_size": 40, "random_state": 3}]
)
def test_score_matches_sklearn(rng, keywords):
    sklearn_metrics = pytest.importorskip("sklearn.metrics")
    X = rng.normal(size=(90, 4))
    labels = rng.choice(["a", "b", "c"], 90)
    expected = sklearn_metrics.silhouette_score(X, labels, **keywords)
    assert silhouette_score(X, labels, **keywords) == pytest.approx(expected, abs=1e-9)


def test_series_labels_are_matched_by_position():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"x": [0, 1, 5]}, index=[2, 1, 0])
    assert silhouette_samples(frame, pd.Series(["a", "a", "b"])).tolist() == [0.8, 0.75, 0]


def test_identical_rows_score_zero():
    assert silhouette_samples(np.ones((4, 2)), [0, 0, 1, 1]).tolist() == [0] * 4


def test_result_does_not_depend_on_the_thread_count(rng, set_num_threads):
    X = rng.normal(size=(2600, 15))
    labels = rng.integers(7, size=2600)
    results = []
    for thread_count in (1, 2, 5):
        set_num_threads(thread_count)
        results.append(silhouette_samples(X, labels))
    assert_array_equal(results[1:], results[:-1])


def test_memory_is_linear_with_many_clusters(rng):
    X = rng.normal(size=(6000, 2))
    assert measure_peak_memory(lambda: silhouette_score(X, np.arange(6000) // 2)) < 12 * 2**20


@pytest.mark.parametrize(
    ("X", "labels", "keywords", "message"),
    [
        ([[0], [1], [2]], [0, 0, 0], {}, "distinct labels must be from 2 to .* got 1"),
        ([[0], [1], [2]], [0, 1, 2], {}, "distinct labels must be from 2 to .* got 3"),
        ([[0], [1], [2]], [0, 1], {}, "labels has 2 labels, but X has 3 rows"),
        ([[0], [1], [2]], [0, 1, None], {}, "labels has a missing"),
        ([[0], [1], [2]], [0, 1, 1], {"sample_size": 0}, "sample_size must be"),
        ([[0], [1], [2]], [0, 1, 1], {"metric": "precomputed"}, "metric='precomputed' is not"),
        ([[0], [1], [np.nan]], [0, 1, 1], {}, "X must not contain"),
        ([[0, 0], [1, None], [None, 2]], [0, 1, 1], {"missing": "skip"}, "rows 1 and 2 of X"),
        ([[0], [1e308], [1e308]], [0, 1, 1], {}, "overflows float64"),
    ],
)
def test_invalid_input_raises(X, labels, keywords, message):
    with pytest.raises(ValueError, match=message):
        silhouette_score(X, labels, **keywords)


@pytest.mark.parametrize(("row_start", "column_start"), [(-1, -1), (3, 3), (0, 3), (0, 1), (2, 0)])
def test_kernel_rejects_a_block_outside_the_upper_triangle(row_start, column_start):
    job = loader.kernels.SilhouetteJob(np.array([0, 2, 4], np.intp), np.empty(4), np.empty(4))
    with pytest.raises(ValueError, match="_start must be at"):
        job.add_block(np.zeros((2, 2)), row_start, column_start)
