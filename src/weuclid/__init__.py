"""Weighted Euclidean distance, ``sqrt(sum(w * (x - y) ** 2))``: right and fast."""

from importlib import import_module
from typing import TYPE_CHECKING

from weuclid._api.center_distances import contributions, distance_to
from weuclid._api.config import get_num_threads, set_num_threads, show_config
from weuclid._api.distance_matrices import cdist, pdist, squareform
from weuclid._api.search import farthest, nearest, within
from weuclid._api.vector_distances import euclidean, seuclidean, sqeuclidean
from weuclid._results import Matches, Neighbors
from weuclid._version import __version__ as __version__

# The estimators are left out so that a star import works without scikit-learn.
__all__ = [
    "Matches",
    "Neighbors",
    "cdist",
    "contributions",
    "distance_to",
    "euclidean",
    "farthest",
    "get_num_threads",
    "nearest",
    "pdist",
    "set_num_threads",
    "seuclidean",
    "show_config",
    "sqeuclidean",
    "squareform",
    "within",
]
_ESTIMATOR_NAMES = (
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsTransformer",
)

if TYPE_CHECKING:
    from weuclid import metrics as metrics
    from weuclid._estimators import KMeans as KMeans
    from weuclid._estimators import KNeighborsClassifier as KNeighborsClassifier
    from weuclid._estimators import KNeighborsRegressor as KNeighborsRegressor
    from weuclid._estimators import KNeighborsTransformer as KNeighborsTransformer
    from weuclid._estimators import NearestNeighbors as NearestNeighbors
    from weuclid._estimators import RadiusNeighborsTransformer as RadiusNeighborsTransformer
else:  # a type checker that saw __getattr__ would accept every name

    def __getattr__(name: str) -> object:
        if name == "metrics":
            return import_module("weuclid.metrics")
        if name in _ESTIMATOR_NAMES:
            return getattr(import_module("weuclid._estimators"), name)
        raise AttributeError(f"module 'weuclid' has no attribute {name!r}")


def __dir__() -> list[str]:
    from importlib.util import find_spec

    # help() reads every listed name, and an estimator raises ImportError without scikit-learn.
    estimator_names = _ESTIMATOR_NAMES if find_spec("sklearn") else ()
    return [*__all__, *estimator_names, "__version__", "metrics"]
