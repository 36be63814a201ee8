"""scikit-learn estimators with feature weights."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        "weuclid's estimators need the extra weuclid[sklearn]: pip install scikit-learn"
    ) from error

from weuclid._estimators.kmeans import KMeans
from weuclid._estimators.neighbors import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)
from weuclid._estimators.supervised import KNeighborsClassifier, KNeighborsRegressor

__all__ = [
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsTransformer",
]

# Pickles name the public path, so that private modules can move.
for class_name in __all__:
    globals()[class_name].__module__ = "weuclid"
