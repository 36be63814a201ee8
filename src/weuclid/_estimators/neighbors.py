"""Unsupervised neighbor search with feature weights, behind scikit-learn's interface."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from weuclid._estimators.neighbors_base import KNeighborsBase, RadiusNeighborsBase, check_in_memory
from weuclid._estimators.sklearn_private import StrOptions

if TYPE_CHECKING:
    from scipy.sparse import csr_array, csr_matrix

    from weuclid._annotations import ColumnSelection, ColumnValues, CompletePolicy, Rows, Scale


class NearestNeighbors(KNeighborsBase, RadiusNeighborsBase):
    """Exact neighbor search under weighted Euclidean distance.

    Parameters
    ----------
    n_neighbors : int or None, default 5
        The default for `kneighbors`.
    radius : float or None, default 1.0
        The default for `radius_neighbors`.
    feature_weights : array_like, mapping or Series, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the sample standard deviations of the fitted rows.
    missing : {"raise", "skip"}, default "raise"
        "skip" sums over the columns that both rows have, scaled up to the total weight.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default "auto"
        Validated, and without effect: the search is exact and selects its own method.
    leaf_size : int, default 30
        Validated, and without effect.
    metric : {"minkowski", "euclidean", "l2", "seuclidean", "nan_euclidean"}, default "minkowski"
        "nan_euclidean" implies ``missing="skip"``.
    p : float, default 2
        Must be 2 for "minkowski".
    metric_params : dict, optional
        ``{"w": weights}`` in place of `feature_weights`, or ``{"V": variances}`` for "seuclidean".
    n_jobs : int, optional
        The maximum number of threads per call. None and -1 use `get_num_threads`, -2 one fewer.

    Attributes
    ----------
    scale_ : ndarray of shape (n_features,)
        The divisor of each column; read-only.
    n_samples_fit_, n_features_in_, feature_names_in_, effective_metric_, effective_metric_params_
        As in scikit-learn.

    Examples
    --------
    >>> import weuclid as we
    >>> model = we.NearestNeighbors(n_neighbors=1, feature_weights=[9, 1]).fit([[2, 0], [0, 3]])
    >>> model.kneighbors([[0, 0]])
    (array([[3.]]), array([[1]]))
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KNeighborsBase._parameter_constraints,
        **RadiusNeighborsBase._parameter_constraints,
    }

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        feature_weights: ColumnValues | None = None,
        exclude: ColumnSelection = (),
        scale: Scale = False,
        missing: CompletePolicy = "raise",
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.feature_weights = feature_weights
        self.exclude = exclude
        self.scale = scale
        self.missing = missing
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def _build_index(self) -> None:
        super()._build_index()
        self._prepare_index()


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KNeighborsBase):  # type: ignore[misc]
    """Transform rows into a sparse graph of their nearest neighbors, for ``metric="precomputed"``.

    Parameters
    ----------
    n_neighbors : int, default 5
        In "distance" mode each row gets one more, as a fitted row is its own nearest neighbor.
    mode : {"distance", "connectivity"}, default "distance"
        Whether the entries are distances or ones.
    feature_weights : array_like, mapping or Series, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the sample standard deviations of the fitted rows.
    missing : {"raise", "skip"}, default "raise"
        "skip" sums over the columns that both rows have, scaled up to the total weight.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default "auto"
        Validated, and without effect: the search is exact and selects its own method.
    leaf_size : int, default 30
        Validated, and without effect.
    metric : {"minkowski", "euclidean", "l2", "seuclidean", "nan_euclidean"}, default "minkowski"
        "nan_euclidean" implies ``missing="skip"``.
    p : float, default 2
        Must be 2 for "minkowski".
    metric_params : dict, optional
        ``{"w": weights}`` in place of `feature_weights`, or ``{"V": variances}`` for "seuclidean".
    n_jobs : int, optional
        The maximum number of threads per call. None and -1 use `get_num_threads`, -2 one fewer.

    Attributes
    ----------
    scale_ : ndarray of shape (n_features,)
        The divisor of each column; read-only.
    n_samples_fit_, n_features_in_, feature_names_in_, effective_metric_, effective_metric_params_
        As in scikit-learn.

    Examples
    --------
    >>> import weuclid as we
    >>> graph = we.KNeighborsTransformer(n_neighbors=1, feature_weights=[4])
    >>> graph.fit_transform([[0], [1], [5]]).toarray()
    array([[0., 2., 0.],
           [2., 0., 0.],
           [0., 8., 0.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KNeighborsBase._parameter_constraints,
        "mode": [StrOptions({"distance", "connectivity"})],
    }

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        mode: str = "distance",
        feature_weights: ColumnValues | None = None,
        exclude: ColumnSelection = (),
        scale: Scale = False,
        missing: CompletePolicy = "raise",
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.mode = mode
        self.feature_weights = feature_weights
        self.exclude = exclude
        self.scale = scale
        self.missing = missing
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def transform(self, X: Rows) -> csr_matrix | csr_array:
        """Return the graph from each row of `X` to its nearest fitted rows.

        Parameters
        ----------
        X : array_like or table of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
            A CSR array if scikit-learn's `sparse_interface` is "sparray".

        Examples
        --------
        >>> import weuclid as we
        >>> model = we.KNeighborsTransformer(n_neighbors=1).fit([[0], [1], [5]])
        >>> model.transform([[2]]).toarray()
        array([[2., 1., 0.]])
        """
        check_in_memory(X, "transform")
        neighbor_count = self.n_neighbors and self.n_neighbors + (self.mode == "distance")
        return self.kneighbors_graph(X, neighbor_count, self.mode)


class RadiusNeighborsTransformer(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    RadiusNeighborsBase,
):
    """Transform rows into a sparse graph of all neighbors within a radius, as DBSCAN needs.

    Parameters
    ----------
    radius : float, default 1.0
        Inclusive. Use at least the `eps` or `radius` of the estimator that reads the graph.
    mode : {"distance", "connectivity"}, default "distance"
        Whether the entries are distances or ones. Zero distances are stored.
    feature_weights : array_like, mapping or Series, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the sample standard deviations of the fitted rows.
    missing : {"raise", "skip"}, default "raise"
        "skip" sums over the columns that both rows have, scaled up to the total weight.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default "auto"
        Validated, and without effect: the search is exact and selects its own method.
    leaf_size : int, default 30
        Validated, and without effect.
    metric : {"minkowski", "euclidean", "l2", "seuclidean", "nan_euclidean"}, default "minkowski"
        "nan_euclidean" implies ``missing="skip"``.
    p : float, default 2
        Must be 2 for "minkowski".
    metric_params : dict, optional
        ``{"w": weights}`` in place of `feature_weights`, or ``{"V": variances}`` for "seuclidean".
    n_jobs : int, optional
        The maximum number of threads per call. None and -1 use `get_num_threads`, -2 one fewer.

    Attributes
    ----------
    scale_ : ndarray of shape (n_features,)
        The divisor of each column; read-only.
    n_samples_fit_, n_features_in_, feature_names_in_, effective_metric_, effective_metric_params_
        As in scikit-learn.

    Examples
    --------
    >>> import weuclid as we
    >>> graph = we.RadiusNeighborsTransformer(radius=3, feature_weights=[4])
    >>> graph.fit_transform([[0], [1], [5]]).toarray()
    array([[0., 2., 0.],
           [2., 0., 0.],
           [0., 0., 0.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **RadiusNeighborsBase._parameter_constraints,
        "mode": [StrOptions({"distance", "connectivity"})],
    }

    def __init__(
        self,
        *,
        radius: float | None = 1.0,
        mode: str = "distance",
        feature_weights: ColumnValues | None = None,
        exclude: ColumnSelection = (),
        scale: Scale = False,
        missing: CompletePolicy = "raise",
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.radius = radius
        self.mode = mode
        self.feature_weights = feature_weights
        self.exclude = exclude
        self.scale = scale
        self.missing = missing
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def transform(self, X: Rows) -> csr_matrix | csr_array:
        """Return the graph from each row of `X` to the fitted rows within `radius`.

        Parameters
        ----------
        X : array_like or table of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
            A CSR array if scikit-learn's `sparse_interface` is "sparray".

        Examples
        --------
        >>> import weuclid as we
        >>> model = we.RadiusNeighborsTransformer(radius=2).fit([[0], [1], [5]])
        >>> model.transform([[2]]).toarray()
        array([[2., 1., 0.]])
        """
        check_in_memory(X, "transform")
        return self.radius_neighbors_graph(X, mode=self.mode)
