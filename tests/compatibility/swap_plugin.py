"""A pytest plugin that runs SciPy's or scikit-learn's installed tests on weuclid.

It replaces the public names before the tests import them, and writes one record per test that
called a replacement to the JSON file given by --swap-report.
"""

import functools
import json
from pathlib import Path

import pytest

import weuclid as we

SCIPY_NAMES = ["cdist", "pdist", "euclidean", "sqeuclidean", "seuclidean"]
SKLEARN_NAMES = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsTransformer",
]

called_names = set()  # by the running test
records = {}


def record_calls(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        called_names.add(function.__name__)
        return function(*args, **kwargs)

    return wrapper


def swap_scipy_functions():
    from scipy.spatial import distance

    from weuclid._api import distance_matrices
    from weuclid._operations import scipy_fallback

    originals = type(distance)(distance.__name__)
    vars(originals).update(vars(distance))
    scipy_fallback.import_scipy_distance = lambda feature: originals
    # Calls that weuclid passes back to SciPy are not recorded.
    distance_matrices.compute_matrix = record_calls(distance_matrices.compute_matrix)
    for name in SCIPY_NAMES:
        function = getattr(we, name)
        setattr(distance, name, function if name.endswith("dist") else record_calls(function))


def swap_sklearn_classes():
    from sklearn import neighbors

    from weuclid._estimators.neighbors_base import NeighborsBase

    for method_name in ("_read_training_data", "_get_fitted_spec"):
        setattr(NeighborsBase, method_name, record_calls(getattr(NeighborsBase, method_name)))
    for name in SKLEARN_NAMES:
        setattr(neighbors, name, getattr(we, name))


def pytest_addoption(parser):
    parser.addoption("--swap", choices=["scipy", "sklearn"])
    parser.addoption("--swap-report", type=Path)


def pytest_configure(config):
    {"scipy": swap_scipy_functions, "sklearn": swap_sklearn_classes}[config.getoption("swap")]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    called_names.clear()
    name = item.nodeid.partition("::")[2]
    try:
        result = yield
    except (pytest.skip.Exception, pytest.xfail.Exception):
        raise
    except BaseException as error:
        if called_names and not item.get_closest_marker("xfail"):
            records[name] = f"{type(error).__name__}: {error}"
        raise
    if called_names:
        records[name] = None
    return result


def pytest_sessionfinish(session):
    session.config.getoption("swap_report").write_text(json.dumps(records), encoding="utf-8")
