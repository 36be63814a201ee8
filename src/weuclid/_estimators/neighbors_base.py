"""Fitting and querying, as shared by the neighbor estimators."""

from __future__ import annotations

from itertools import pairwise
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, overload

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.neighbors import BallTree, KDTree

from weuclid._algorithms.conversion import copy_to_array
from weuclid._algorithms.search_index import Index
from weuclid._core.source import MatrixSource
from weuclid._estimators.base import WeightedEstimator
from weuclid._estimators.metric_parameters import resolve_metric
from weuclid._estimators.sklearn_private import (
    Interval,
    KNeighborsMixin,
    RadiusNeighborsMixin,
    StrOptions,
    get_training_rows,
    validate_parameters,
)
from weuclid._input.arrays import ArrayInput, is_dask_collection
from weuclid._input.feature_spec import FeatureSpec, build_table_spec
from weuclid._operations.options import TableOptions
from weuclid._operations.query_weights import read_fitted_weights
from weuclid._operations.search import NeighborQuery
from weuclid._operations.search_options import ResolvedConstraints, read_mask
from weuclid._results import Matches
from weuclid._runtime.threads import apply_n_jobs
from weuclid._typing import Array, Float64Array, IndexArray

if TYPE_CHECKING:
    import dask.array as da
    from numpy.typing import ArrayLike, NDArray

    from weuclid._annotations import ColumnValues, DaskCollection, Floats, Indices, Rows

# Queries for which an index is selected and built in advance, so that the first query is fast.
EXPECTED_QUERY_COUNT = 10_000


def build_graph(
    distances: Float64Array, indices: IndexArray, offsets: IndexArray, row_count: int, mode: str
) -> Any:
    """Return a CSR graph with `row_count` columns, of the class that `sparse_interface` selects."""
    if mode not in ("connectivity", "distance"):
        raise ValueError(f'mode must be "connectivity" or "distance", not {mode!r}')
    values = distances if mode == "distance" else np.ones(len(distances))
    # csr_matrix converts the indices to int32 where they fit, which scikit-learn requires.
    graph = csr_matrix((values, indices, offsets), shape=(len(offsets) - 1, row_count))
    return csr_array(graph) if get_config().get("sparse_interface") == "sparray" else graph


def check_in_memory(X: Any, method_name: str) -> None:
    if is_dask_collection(X):
        raise TypeError(
            f"{method_name} is not supported with Dask input; compute X first, "
            "or use kneighbors or predict, which are lazy"
        )


class FittedRows(ArrayInput):
    """The rows that another estimator stores, as training data."""

    def __init__(self, estimator: NeighborsBase) -> None:
        spec = estimator._get_fitted_spec()
        if spec.active_input_indices is not None or spec.column_scales is not None:
            raise ValueError(
                f"X is a {type(estimator).__name__} that dropped or rescaled columns of its "
                "training data; pass that data as X"
            )
        super().__init__(estimator._fit_X, "X", spec.names)
        self.residuals = estimator._fit_residuals

    def create_source(self, column_indices: IndexArray | None) -> MatrixSource:
        residuals = self.residuals
        if column_indices is None:
            return MatrixSource(self.array, None, residuals)
        if residuals is not None:
            residuals = residuals.take(column_indices, axis=1)
        return MatrixSource(self.array.take(column_indices, axis=1), None, residuals)


class NeighborsBase(WeightedEstimator):
    """Stores a copy of the active columns of X, and a search index over it."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **WeightedEstimator._parameter_constraints,
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric_params": [dict, None],
        "n_jobs": [
            Interval(Integral, 1, None, closed="left"),
            Interval(Integral, None, -1, closed="right"),
            None,
        ],
    }
    _stored_keys: ClassVar[tuple[str, ...]] = ("_feature_state", "_fit_X", "_fit_residuals")
    _added_parameters: ClassVar[dict[str, Any]] = {
        "algorithm": "auto",
        "leaf_size": 30,
        "metric": "minkowski",
        "p": 2,
        "metric_params": None,
        "n_jobs": None,
    }
    metric: str
    p: float | None
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    n_samples_fit_: int
    effective_metric_: str
    effective_metric_params_: dict[str, Any]
    _fit_X: Array
    _fit_residuals: Float64Array | None

    def fit(self, X: Rows | NeighborsBase, y: object = None) -> Self:
        """Store a copy of `X` for queries.

        Parameters
        ----------
        X : array_like or table of shape (n_samples, n_features)
            A fitted neighbor estimator, KDTree or BallTree stands for its training data.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import weuclid as we
        >>> we.NearestNeighbors().fit([[0, 0], [3, 4]]).n_samples_fit_
        2
        """
        self._fit_rows(self._read_training_data(X))
        return self

    def _read_training_data(self, X: Any) -> ArrayInput:
        if isinstance(X, NeighborsBase):
            validate_parameters(self)
            return FittedRows(X)
        rows = X.data if isinstance(X, KDTree | BallTree) else get_training_rows(X)
        return super()._read_training_data(X if rows is None else rows)

    def _fit_rows(self, data: ArrayInput) -> None:
        options = TableOptions(self.feature_weights, self.exclude, self.scale, self.missing)
        metric = resolve_metric(self.metric, self.p, self.metric_params, options)
        options = metric.options
        with apply_n_jobs(self.n_jobs):
            spec = build_table_spec(
                [data], options.w, options.exclude, options.scale, options.missing
            )
            if metric.variances is not None:
                spec = FeatureSpec(
                    [data], None, options.missing, options.exclude, V=metric.variances
                )
            spec.check_finite(data)
            source = spec.create_source(data)
            self._fit_X = copy_to_array(source, as_float32=source.fits_float32)
            self._fit_residuals = (
                copy_to_array(source, residual=True) if source.has_large_int64 else None
            )
            self.n_samples_fit_ = data.row_count
            self.effective_metric_ = metric.effective_name
            self.effective_metric_params_ = metric.effective_params
            self._set_fitted_state(spec)
            self._build_index()

    def _build_index(self) -> None:
        self._index = Index(MatrixSource(self._fit_X, None, self._fit_residuals))

    def _create_query(
        self, X: Any, feature_weights: Any = None, where: Any = None
    ) -> NeighborQuery:
        spec = self._get_fitted_spec()
        self._check_fitted_count("n_samples_fit_", len(self._fit_X))
        queries = None if X is None else self._read_queries(X, spec)
        query = NeighborQuery(spec, self._index, None, queries)
        if feature_weights is not None or where is not None:
            allowed = None if where is None else read_mask(where, len(self._fit_X))
            weights = None
            if feature_weights is not None:
                query_rows = queries or ArrayInput(self._fit_X, "X")
                weights = read_fitted_weights(feature_weights, spec, query_rows)
            query.constrain(ResolvedConstraints(allowed, weights))
        return query

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan |= self.metric == "nan_euclidean"
        return tags


class KNeighborsBase(NeighborsBase, KNeighborsMixin):  # type: ignore[misc]
    """Adds the queries for a fixed number of neighbors."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsBase._parameter_constraints,
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
    }
    n_neighbors: int | None

    def _prepare_index(self) -> None:
        """Build the index that suits `EXPECTED_QUERY_COUNT` queries."""
        metric = self._get_fitted_spec().create_metric()
        self._index.prepare(metric, self.n_neighbors or 1, EXPECTED_QUERY_COUNT)

    def _query_lazily(self, method_name: str, X: Any, *arguments: Any) -> Any:
        from weuclid._dask.estimator_queries import build_query_graph

        return build_query_graph(self, method_name, X, *arguments)

    @overload
    def kneighbors(
        self, X: DaskCollection, n_neighbors: int | None = ..., return_distance: Literal[True] = ...
    ) -> tuple[da.Array, da.Array]: ...
    @overload
    def kneighbors(
        self, X: DaskCollection, n_neighbors: int | None = ..., *, return_distance: Literal[False]
    ) -> da.Array: ...
    @overload
    def kneighbors(
        self,
        X: Rows | None = ...,
        n_neighbors: int | None = ...,
        return_distance: Literal[True] = ...,
        *,
        feature_weights: ColumnValues | Rows | None = ...,
        where: ArrayLike | None = ...,
    ) -> tuple[Floats, Indices]: ...
    @overload
    def kneighbors(
        self,
        X: Rows | None = ...,
        n_neighbors: int | None = ...,
        *,
        return_distance: Literal[False],
        feature_weights: ColumnValues | Rows | None = ...,
        where: ArrayLike | None = ...,
    ) -> Indices: ...
    @overload
    def kneighbors(
        self,
        X: Rows | None = ...,
        n_neighbors: int | None = ...,
        return_distance: bool = ...,
        *,
        feature_weights: ColumnValues | Rows | None = ...,
        where: ArrayLike | None = ...,
    ) -> Any: ...
    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        feature_weights: ColumnValues | Rows | None = None,
        where: ArrayLike | None = None,
    ) -> Any:
        """Find the nearest fitted rows of each query, nearest first.

        Parameters
        ----------
        X : array_like, table or Dask collection of shape (n_queries, n_features), optional
            By default each fitted row is a query, and is not its own neighbor.
        n_neighbors : int, optional
            The default is the estimator's.
        return_distance : bool, default True
            Whether to return `distances`.
        feature_weights : array_like, mapping, Series or table, optional
            Weights that replace the fitted ones: one vector, or one row per query. The fitted scale
            still applies. A column that `fit` dropped cannot get a positive weight.
        where : boolean array_like of shape (n_samples_fit_,), optional
            The fitted rows that may be returned, by position.

        Returns
        -------
        distances, indices : ndarray of shape (n_queries, n_neighbors)
            Dask arrays for Dask input. A slot that cannot be filled holds NaN and -1.

        Examples
        --------
        >>> import weuclid as we
        >>> we.NearestNeighbors().fit([[0, 0], [3, 4], [9, 9]]).kneighbors([[0, 4]], 2)
        (array([[3., 4.]]), array([[1, 0]]))
        """
        if type(X) is not np.ndarray and is_dask_collection(X):
            if feature_weights is not None or where is not None:
                raise TypeError(
                    "feature_weights= and where= are not supported with Dask input; compute X first"
                )
            return self._query_lazily("kneighbors", X, n_neighbors, return_distance)
        k: Any = self.n_neighbors if n_neighbors is None else n_neighbors
        with apply_n_jobs(self.n_jobs):
            query = self._create_query(X, feature_weights, where)
            neighbors = query.find_top_k(k, argument="n_neighbors")
        return (neighbors.distances, neighbors.indices) if return_distance else neighbors.indices

    def kneighbors_graph(
        self, X: Rows | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> csr_matrix | csr_array:
        """Return the result of `kneighbors` as a sparse graph.

        Parameters
        ----------
        X : array_like or table of shape (n_queries, n_features), optional
            By default each fitted row is a query, and is not its own neighbor.
        n_neighbors : int, optional
            The default is the estimator's.
        mode : {"connectivity", "distance"}, default "connectivity"
            Whether the entries are ones or distances.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
            A CSR array if scikit-learn's `sparse_interface` is "sparray".

        Examples
        --------
        >>> import weuclid as we
        >>> model = we.NearestNeighbors(n_neighbors=1).fit([[0, 0], [3, 4]])
        >>> model.kneighbors_graph(mode="distance").toarray()
        array([[0., 5.],
               [5., 0.]])
        """
        check_in_memory(X, "kneighbors_graph")
        distances, indices = self.kneighbors(X, n_neighbors)
        offsets = np.arange(0, indices.size + 1, indices.shape[1])
        if self._feature_state["missing"] == "skip":
            is_filled = indices >= 0
            offsets = np.append(0, is_filled.sum(axis=1).cumsum())
            distances = distances[is_filled]
            indices = indices[is_filled]
        return build_graph(distances.ravel(), indices.ravel(), offsets, self.n_samples_fit_, mode)


class RadiusNeighborsBase(NeighborsBase, RadiusNeighborsMixin):  # type: ignore[misc]
    """Adds the queries for all neighbors within a radius."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsBase._parameter_constraints,
        "radius": [Interval(Real, 0, None, closed="both"), None],
    }
    radius: float | None

    def _find_matches(
        self, X: Any, radius: Any, feature_weights: Any = None, where: Any = None
    ) -> Matches:
        radius = self.radius if radius is None else radius
        with apply_n_jobs(self.n_jobs):
            return self._create_query(X, feature_weights, where).find_within_radius(radius)

    @overload
    def radius_neighbors(
        self,
        X: Rows | None = ...,
        radius: ArrayLike | None = ...,
        return_distance: Literal[True] = ...,
        sort_results: bool = ...,
        *,
        feature_weights: ColumnValues | Rows | None = ...,
        where: ArrayLike | None = ...,
    ) -> tuple[NDArray[np.object_], NDArray[np.object_]]: ...
    @overload
    def radius_neighbors(
        self,
        X: Rows | None = ...,
        radius: ArrayLike | None = ...,
        *,
        return_distance: Literal[False],
        sort_results: bool = ...,
        feature_weights: ColumnValues | Rows | None = ...,
        where: ArrayLike | None = ...,
    ) -> NDArray[np.object_]: ...
    @overload
    def radius_neighbors(
        self,
        X: Rows | None = ...,
        radius: ArrayLike | None = ...,
        return_distance: bool = ...,
        sort_results: bool = ...,
        *,
        feature_weights: ColumnValues | Rows | None = ...,
        where: ArrayLike | None = ...,
    ) -> Any: ...
    def radius_neighbors(
        self,
        X: Rows | None = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        feature_weights: ColumnValues | Rows | None = None,
        where: ArrayLike | None = None,
    ) -> Any:
        """Find the fitted rows within a radius of each query, nearest first.

        Parameters
        ----------
        X : array_like or table of shape (n_queries, n_features), optional
            By default each fitted row is a query, and is not its own neighbor.
        radius : float or array_like of shape (n_queries,), optional
            Inclusive. The default is the estimator's.
        return_distance : bool, default True
            Whether to return `distances`.
        sort_results : bool, default False
            Without effect: the results are always sorted.
        feature_weights : array_like, mapping, Series or table, optional
            Weights that replace the fitted ones: one vector, or one row per query. The fitted scale
            still applies. A column that `fit` dropped cannot get a positive weight.
        where : boolean array_like of shape (n_samples_fit_,), optional
            The fitted rows that may be returned, by position.

        Returns
        -------
        distances, indices : object ndarray of shape (n_queries,)
            One array per query.

        Examples
        --------
        >>> import weuclid as we
        >>> model = we.NearestNeighbors().fit([[0, 0], [3, 4], [9, 9]])
        >>> distances, indices = model.radius_neighbors([[0, 0]], radius=5)
        >>> distances[0], indices[0]
        (array([0., 5.]), array([0, 1]))
        """
        check_in_memory(X, "radius_neighbors")
        matches = self._find_matches(X, radius, feature_weights, where)
        offsets = matches._query_offsets.tolist()
        distances, indices = (
            np.fromiter((values[start:stop] for start, stop in pairwise(offsets)), object)
            for values in (matches.distances, matches.indices)
        )
        return (distances, indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Rows | None = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> csr_matrix | csr_array:
        """Return the result of `radius_neighbors` as a sparse graph.

        Parameters
        ----------
        X : array_like or table of shape (n_queries, n_features), optional
            By default each fitted row is a query, and is not its own neighbor.
        radius : float or array_like of shape (n_queries,), optional
            Inclusive. The default is the estimator's.
        mode : {"connectivity", "distance"}, default "connectivity"
            Whether the entries are ones or distances. Zero distances are stored.
        sort_results : bool, default False
            Without effect: each row is always sorted by distance.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
            A CSR array if scikit-learn's `sparse_interface` is "sparray".

        Examples
        --------
        >>> import weuclid as we
        >>> model = we.NearestNeighbors(radius=5).fit([[0, 0], [3, 4], [9, 9]])
        >>> model.radius_neighbors_graph([[0, 0]]).toarray()
        array([[1., 1., 0.]])
        """
        check_in_memory(X, "radius_neighbors_graph")
        matches = self._find_matches(X, radius)
        offsets = matches._query_offsets
        return build_graph(matches.distances, matches.indices, offsets, self.n_samples_fit_, mode)
