"""cdist and pdist pass other metrics to SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import weuclid as we
from tests.helpers.processes import run_python_code

distance = pytest.importorskip("scipy.spatial.distance")

X = np.random.default_rng(0).random((6, 3))


@pytest.mark.parametrize(
    ("metric", "keywords"),
    [
        ("cosine", {}),
        ("CityBlock", {"w": [1, 2, 3]}),
        ("minkowski", {"p": 3}),
        ("mi", {"p": np.inf, "w": [1, 0, 3]}),
        ("mahalanobis", {"VI": np.eye(3)}),
        (distance.seuclidean, {"V": [1, 2, 3]}),
        (lambda u, v, p: p * u @ v, {"p": 2}),
    ],
)
def test_results_are_those_of_scipy(metric, keywords):
    expected = distance.cdist(X, X[:4], metric, **keywords)
    assert_array_equal(we.cdist(X, X[:4], metric, **keywords), expected)
    out = np.empty(15)
    assert we.pdist(X, metric, out=out, **keywords) is out
    assert_array_equal(out, distance.pdist(X, metric, **keywords))


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("w", {0: 2}),
        ("dtype", np.float32),
        ("exclude", [0]),
        ("scale", True),
        ("missing", "skip"),
        ("progress", True),
    ],
)
def test_option_that_scipy_lacks_raises(option, value):
    with pytest.raises(ValueError, match=f"metric 'cosine' .* does not support {option}"):
        we.pdist(X, "cosine", **{option: value})


def test_dask_input_is_not_computed():
    with pytest.raises(ValueError, match="does not support Dask input"):
        we.cdist(X, pytest.importorskip("dask.array").from_array(X), "cosine")


def test_squareform_round_trip():
    square = we.squareform(we.pdist(X))
    assert_array_equal(square, distance.squareform(we.pdist(X)))
    assert_array_equal(we.squareform(square + 1, checks=False), we.pdist(X) + 1)


@pytest.mark.parametrize("call", ["we.pdist([[0], [1]], 'cosine')", "we.squareform([1])"])
def test_absent_scipy_names_the_package(call):
    code = f"""
        import sys
        sys.modules["scipy"] = None
        import weuclid as we
        try:
            {call}
        except ImportError as error:
            print(error)
    """
    assert run_python_code(code)[-3:] == ["pip", "install", "scipy"]
