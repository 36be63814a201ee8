"""Input for mypy, never executed. Each `type: ignore` asserts that its line is a type error."""

from typing import Any, assert_type

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
from numpy.typing import NDArray

import weuclid as we
from weuclid import metrics

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Matrix = np.ndarray[tuple[int, int], np.dtype[np.float64]]


def check_distances(X: Matrix, frame: pl.DataFrame, array: da.Array, table: dd.DataFrame) -> None:
    assert_type(we.euclidean([0.0, 1.0], [2.0, 3.0]), np.float64)
    assert_type(we.euclidean(X, X), Floats)
    assert_type(we.cdist(X, [[0, 1]], w=[1, 2]), Floats)
    assert_type(we.cdist(frame, frame, w={"x": 2}, exclude=["name"]), Floats)
    assert_type(we.cdist(X, X, dtype=np.float32), NDArray[np.floating[Any]])
    assert_type(we.cdist(array, X), da.Array)
    assert_type(we.cdist(X, array), da.Array)
    assert_type(we.pdist(X, "cosine"), Floats)
    assert_type(we.distance_to(X, "median", scale=True), Floats)
    assert_type(we.distance_to([{"x": 1}], {"x": 2}), Floats)
    assert_type(we.distance_to(frame, by="group"), pl.Series)
    assert_type(we.distance_to(array), da.Array)
    assert_type(we.distance_to(table), dd.Series)
    assert_type(we.contributions(X), Floats)
    assert_type(we.contributions(frame), pl.DataFrame)
    assert_type(we.contributions(table), dd.DataFrame)


def check_search(X: Floats, frame: pl.DataFrame) -> None:
    assert_type(we.nearest(X, k=2), we.Neighbors)
    assert_type(we.nearest(frame).distances, Floats)
    assert_type(we.within(X, radius=1), we.Matches)
    assert_type(we.within(X, radius=1).indices, Indices)


def check_metrics(X: Floats) -> None:
    assert_type(we.metrics.pairwise_distances(X), Floats)
    assert_type(metrics.pairwise_distances_argmin_min(X, X), tuple[Indices, Floats])
    assert_type(metrics.silhouette_score(X, [0, 1]), float)


def check_estimators(X: Floats, array: da.Array) -> None:
    model = we.NearestNeighbors().fit(X)
    assert_type(model, we.NearestNeighbors)
    assert_type(model.kneighbors(X), tuple[Floats, Indices])
    assert_type(model.kneighbors(return_distance=False), Indices)
    assert_type(model.kneighbors(array), tuple[da.Array, da.Array])
    assert_type(we.KNeighborsRegressor().fit(X, X).predict(X), NDArray[np.floating[Any]])
    assert_type(we.KNeighborsClassifier().predict(array), da.Array)


def check_errors(X: Floats) -> None:
    we.cdsit(X, X)  # type: ignore[attr-defined]
    we.metrics.silhouette(X)  # type: ignore[attr-defined]
    we.distance_to(X, missing="drop")  # type: ignore[call-overload]
    we.NearestNeighbors(n_neighbors="5")  # type: ignore[arg-type]
