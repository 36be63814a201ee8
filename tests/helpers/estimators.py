"""Construction and comparison of estimators."""

import numpy as np
import pytest

import weuclid as we

ESTIMATOR_NAMES = [
    "KMeans",
    "NearestNeighbors",
    "KNeighborsTransformer",
    "RadiusNeighborsTransformer",
]
parametrize_estimators = pytest.mark.parametrize("name", ESTIMATOR_NAMES)


def create_small_estimator(name, **parameters):
    defaults = {"n_clusters": 3, "random_state": 0} if name == "KMeans" else {"n_neighbors": 3}
    if name == "RadiusNeighborsTransformer":
        defaults = {"radius": np.inf}
    return getattr(we, name)(**defaults | parameters)


def compute_result(model, X):
    """Return the dense distances that a fitted estimator of any type gives for X."""
    if isinstance(model, we.RadiusNeighborsTransformer):
        return model.transform(X).toarray()
    return model.transform(X) if isinstance(model, we.KMeans) else model.kneighbors(X)[0]


def is_same_partition(a, b):
    """Return whether two label arrays are equal up to a renaming of the labels."""
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))
