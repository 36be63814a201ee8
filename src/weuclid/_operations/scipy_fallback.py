"""Passes the metrics that are not Euclidean to SciPy, which is imported only then."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from weuclid._input.arrays import is_dask_collection
from weuclid._input.feature_spec import FeatureSpec
from weuclid._input.readers import read_rows
from weuclid._operations.distance_matrices import METRICS
from weuclid._operations.options import MatrixOptions
from weuclid._typing import Float64Array


def import_scipy_distance(feature: str) -> Any:
    """Return `scipy.spatial.distance`; `feature` names what needs it in the ImportError."""
    try:
        return import_module("scipy.spatial.distance")
    except ImportError as error:
        raise ImportError(f"{feature} needs SciPy: pip install scipy") from error


def needs_scipy(metric: Any, p: float | None, keywords: Mapping[str, Any]) -> bool:
    """Return whether SciPy computes this metric; if not, raise TypeError for any `keywords`."""
    if isinstance(metric, str):
        name = METRICS.get(metric.lower())
        if name is None or (name == "minkowski" and p is not None and p != 2):
            return True
    elif callable(metric):
        return True
    if keywords:
        key = next(iter(keywords))
        raise TypeError(f"metric {metric!r} got an unexpected keyword argument {key!r}")
    return False


def compute_with_scipy(
    inputs: tuple[Any, ...], options: MatrixOptions, p: float | None, keywords: dict[str, Any]
) -> Any:
    """Call SciPy's `pdist` on one input or `cdist` on two, with the arguments that were given."""
    description = f"metric {options.metric!r}" + ("" if p is None else f" with p={p}")
    is_given = {
        "w as a mapping": isinstance(options.w, Mapping),
        "dtype": options.dtype is not None,
        "exclude": not (type(options.exclude) is tuple and not options.exclude),
        "scale": options.scale is not False,
        "missing": options.missing != "propagate",
        "progress": options.progress,
        "Dask input": any(map(is_dask_collection, inputs)),
    }
    for option in filter(is_given.get, is_given):
        raise ValueError(
            f"{description} is computed by SciPy, which does not support {option}; "
            "that needs a Euclidean metric"
        )
    distance = import_scipy_distance(description)
    named = {"w": options.w, "V": options.V, "p": p}
    keywords = keywords | {key: value for key, value in named.items() if value is not None}
    function = distance.pdist if len(inputs) == 1 else distance.cdist
    return function(*inputs, options.metric, out=options.out, **keywords)


def compute_full_matrix_with_scipy(
    X: Any, Y: Any, options: MatrixOptions, keywords: dict[str, Any]
) -> Float64Array:
    """`pairwise_distances` for the metrics that SciPy computes; `Y` defaults to `X`."""
    inputs = (X,) if Y is None or Y is X else (X, Y)
    if options.missing == "raise":
        for values, name in zip(inputs, "XY", strict=False):
            data = read_rows(values, name)
            FeatureSpec([data], None, "raise").check_finite(data, suggest_skip=False)
        options = options._replace(missing="propagate")
    if options.metric in ("l1", "manhattan"):
        options = options._replace(metric="cityblock")
    # A callable need not give 0 on the diagonal, and the condensed form cannot express 0 rows.
    if callable(options.metric) or len(X) == 0:
        inputs = (X, inputs[-1])
    distances: Float64Array = compute_with_scipy(inputs, options, keywords.pop("p", None), keywords)
    if len(inputs) == 1:
        distances = import_scipy_distance("squareform").squareform(distances)
    return distances
