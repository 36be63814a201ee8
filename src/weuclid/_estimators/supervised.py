"""Classification and regression from the nearest neighbors under weighted Euclidean distance.

The votes are counted here, because scikit-learn's public classes take neighbors only as a sparse
graph with every slot filled, which ``missing="skip"`` does not guarantee.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self, overload

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from weuclid._estimators.neighbors_base import KNeighborsBase, check_in_memory
from weuclid._estimators.sklearn_private import StrOptions
from weuclid._input.arrays import is_dask_collection
from weuclid._typing import Array, Float64Array, IndexArray

if TYPE_CHECKING:
    import dask.array as da
    from numpy.typing import ArrayLike, NDArray

    from weuclid._annotations import (
        ColumnSelection,
        ColumnValues,
        CompletePolicy,
        DaskCollection,
        Floats,
        Rows,
        Scale,
    )

# Elements of the (queries, classes) vote table that `predict` holds at once: 2 MB of float64.
MAX_VOTE_ELEMENTS = 1 << 18


def compute_inverse_distance_weights(distances: Float64Array) -> Float64Array:
    """Return weights proportional to ``1 / distances`` in each sorted row, with a maximum of 1."""
    nearest = distances[:, :1]
    with np.errstate(invalid="ignore", under="ignore"):
        return np.where(distances == nearest, 1.0, nearest / distances)


def count_votes(labels: IndexArray, weights: Float64Array | None, class_count: int) -> Array:
    """Sum the `weights` of each row of `labels` by class, into shape (n_queries, class_count)."""
    query_count = len(labels)
    bins = labels + class_count * np.arange(query_count)[:, np.newaxis]
    flat_weights = None if weights is None else weights.ravel()
    votes = np.bincount(bins.ravel(), flat_weights, minlength=query_count * class_count)
    return votes.reshape(query_count, class_count)


class SupervisedNeighborsBase(MultiOutputMixin, KNeighborsBase):  # type: ignore[misc]
    """Stores one target per fitted row, and weights the neighbors of each query."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KNeighborsBase._parameter_constraints,
        "weights": [StrOptions({"uniform", "distance"}), callable, None],
    }
    _stored_keys = (*KNeighborsBase._stored_keys, "_fit_y")
    _fit_y: Array

    def __init__(
        self,
        n_neighbors: int | None = 5,
        *,
        weights: str | Callable[[Floats], ArrayLike] | None = "uniform",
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
        self.weights = weights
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

    def _read_targets(self, y: Any, row_count: int, dtype: str | None) -> Array:
        """Return a validated copy of `y`, with one or two dimensions."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if is_dask_collection(y):
            raise TypeError("y is a Dask collection, which fit does not support; compute it")
        targets: Array = check_array(y, ensure_2d=False, dtype=dtype, copy=True, input_name="y")
        if len(targets) != row_count:
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {row_count} and {len(targets)}"
            )
        return targets

    def _find_weighted_neighbors(self, X: Any) -> tuple[IndexArray, Float64Array | None]:
        """Return the neighbors' indices and weights (None if all equal). Unfilled slots weigh 0."""
        distances, indices = self.kneighbors(X)
        weights = None
        if callable(self.weights):
            weights = np.asarray(self.weights(distances), np.float64)
            if weights.shape != indices.shape:
                raise ValueError(
                    f"weights returned shape {weights.shape} for distances of shape {indices.shape}"
                )
        elif self.weights == "distance":
            weights = compute_inverse_distance_weights(distances)
        if self._feature_state["missing"] == "skip":
            weights = np.where(indices >= 0, 1.0 if weights is None else weights, 0.0)
        return indices, weights


class KNeighborsClassifier(ClassifierMixin, SupervisedNeighborsBase):  # type: ignore[misc]
    """Classify by a vote of the nearest neighbors under weighted Euclidean distance.

    Parameters
    ----------
    n_neighbors : int, default 5
        The number of neighbors per prediction.
    weights : {"uniform", "distance"} or callable, default "uniform"
        The weight of each neighbor: equal, the inverse of its distance, or a function of the
        array of distances. Under "distance", neighbors at distance 0 share all the weight.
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
    classes_ : ndarray of shape (n_classes,)
        The sorted labels; a list of such arrays if `outputs_2d_`.
    outputs_2d_ : bool
        Whether `y` had more than one column.
    scale_ : ndarray of shape (n_features,)
        The divisor of each column; read-only.
    n_samples_fit_, n_features_in_, feature_names_in_, effective_metric_, effective_metric_params_
        As in scikit-learn.

    Examples
    --------
    >>> import weuclid as we
    >>> model = we.KNeighborsClassifier(1, feature_weights=[9, 1])
    >>> model.fit([[2, 0], [0, 3]], ["a", "b"]).predict([[0, 0]]).tolist()
    ['b']
    """

    def fit(self, X: Rows, y: ArrayLike) -> Self:  # type: ignore[override]
        """Store a copy of the rows and their labels.

        Parameters
        ----------
        X : array_like or table of shape (n_samples, n_features)
            The training rows.
        y : array_like of shape (n_samples,) or (n_samples, n_outputs)
            Their class labels, matched by position.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import weuclid as we
        >>> we.KNeighborsClassifier(1).fit([[0], [1], [5]], [7, 7, 3]).classes_
        array([3, 7])
        """
        data = self._read_training_data(X)
        labels = self._read_targets(y, data.row_count, None)
        if labels.shape[1:] == (1,):
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected; pass y.ravel()",
                DataConversionWarning,
                stacklevel=2,
            )
            labels = labels.ravel()
        check_classification_targets(labels)
        columns = labels.reshape(len(labels), -1).T
        encodings = [np.unique(column, return_inverse=True) for column in columns]
        self._fit_rows(data)
        self.outputs_2d_ = labels.ndim == 2
        self.classes_: Any = [classes for classes, _ in encodings]
        if not self.outputs_2d_:
            self.classes_ = self.classes_[0]
        self._fit_y = np.array([class_indices for _, class_indices in encodings])  # row per output
        return self

    def _get_output_classes(self) -> list[Array]:
        return list(self.classes_) if self.outputs_2d_ else [self.classes_]

    def _find_voters(self, X: Any) -> tuple[IndexArray, Float64Array | None]:
        """As `_find_weighted_neighbors`, but raise if a query has no vote."""
        indices, weights = self._find_weighted_neighbors(X)
        if weights is not None and not (has_vote := weights.any(axis=1)).all():
            row_index = int(has_vote.argmin())
            if indices[row_index, 0] < 0:
                raise ValueError(
                    f"row {row_index} of X has no neighbor, because no fitted row has a value in "
                    "any column where it has one; fill or drop the row"
                )
            raise ValueError(
                f"weights returned 0 for every neighbor of row {row_index} of X; "
                "at least one weight per row must be positive"
            )
        return indices, weights

    @overload
    def predict(self, X: DaskCollection) -> da.Array: ...
    @overload
    def predict(self, X: Rows | None) -> NDArray[Any]: ...
    def predict(self, X: Any) -> Any:
        """Return the class with the most votes for each row. A tie goes to the first class.

        Parameters
        ----------
        X : array_like, table or Dask collection of shape (n_queries, n_features), or None
            None predicts each fitted row from the others.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
            A Dask array for Dask input.

        Examples
        --------
        >>> import weuclid as we
        >>> we.KNeighborsClassifier(3).fit([[0], [1], [5], [6]], [0, 0, 1, 1]).predict([[2], [4]])
        array([0, 1])
        """
        if is_dask_collection(X):
            return self._query_lazily("predict", X)
        indices, weights = self._find_voters(X)
        predictions = []
        for classes, class_indices in zip(self._get_output_classes(), self._fit_y, strict=True):
            winners = np.empty(len(indices), np.intp)
            batch_size = 1 + MAX_VOTE_ELEMENTS // len(classes)
            for start in range(0, len(indices), batch_size):
                batch = slice(start, start + batch_size)
                batch_weights = None if weights is None else weights[batch]
                votes = count_votes(class_indices[indices[batch]], batch_weights, len(classes))
                winners[batch] = votes.argmax(axis=1)
            predictions.append(classes[winners])
        return np.stack(predictions, axis=1) if self.outputs_2d_ else predictions[0]

    @overload
    def predict_proba(self, X: DaskCollection) -> da.Array | Any: ...
    @overload
    def predict_proba(self, X: Rows | None) -> Floats | Any: ...
    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the votes for each row.

        Parameters
        ----------
        X : array_like, table or Dask collection of shape (n_queries, n_features), or None
            None predicts each fitted row from the others.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            In the order of `classes_`; a list of such arrays if `outputs_2d_`. Dask arrays for
            Dask input.

        Examples
        --------
        >>> import weuclid as we
        >>> we.KNeighborsClassifier(4).fit([[0], [1], [2], [6]], [0, 0, 0, 1]).predict_proba([[2]])
        array([[0.75, 0.25]])
        """
        if is_dask_collection(X):
            return self._query_lazily("predict_proba", X)
        indices, weights = self._find_voters(X)
        probabilities = []
        for classes, class_indices in zip(self._get_output_classes(), self._fit_y, strict=True):
            votes = count_votes(class_indices[indices], weights, len(classes))
            probabilities.append(votes / votes.sum(axis=1, keepdims=True))
        return probabilities if self.outputs_2d_ else probabilities[0]

    def score(self, X: Rows | None, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the fraction of rows that are classified correctly.

        Parameters
        ----------
        X : array_like or table of shape (n_queries, n_features), or None
            None predicts each fitted row from the others (leave-one-out).
        y : array_like of shape (n_queries,) or (n_queries, n_outputs)
            The true targets.
        sample_weight : array_like of shape (n_queries,), optional
            The weight of each query in the score.

        Returns
        -------
        float
            At most 1.

        Examples
        --------
        >>> import weuclid as we
        >>> labels = ["a", "a", "b", "b"]
        >>> we.KNeighborsClassifier(1).fit([[0], [1], [5], [6]], labels).score(None, labels)
        1.0
        """
        check_in_memory(X, "score")
        return float(super().score(X, y, sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsRegressor(RegressorMixin, SupervisedNeighborsBase):  # type: ignore[misc]
    """Predict the mean target of the nearest neighbors under weighted Euclidean distance.

    Parameters
    ----------
    n_neighbors : int, default 5
        The number of neighbors per prediction.
    weights : {"uniform", "distance"} or callable, default "uniform"
        The weight of each neighbor: equal, the inverse of its distance, or a function of the
        array of distances. Under "distance", neighbors at distance 0 share all the weight.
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
    >>> model = we.KNeighborsRegressor(1, feature_weights=[9, 1])
    >>> model.fit([[2, 0], [0, 3]], [10.0, 20.0]).predict([[0, 0]])
    array([20.])
    """

    def fit(self, X: Rows, y: ArrayLike) -> Self:  # type: ignore[override]
        """Store a copy of the rows and their targets.

        Parameters
        ----------
        X : array_like or table of shape (n_samples, n_features)
            The training rows.
        y : array_like of shape (n_samples,) or (n_samples, n_outputs)
            Their finite targets, matched by position.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import weuclid as we
        >>> we.KNeighborsRegressor(1).fit([[0], [1], [5]], [0.5, 1.5, 2.0]).n_samples_fit_
        3
        """
        data = self._read_training_data(X)
        targets = self._read_targets(y, data.row_count, "numeric")
        self._fit_rows(data)
        self._fit_y = targets
        return self

    @overload
    def predict(self, X: DaskCollection) -> da.Array: ...
    @overload
    def predict(self, X: Rows | None) -> NDArray[np.floating[Any]]: ...
    def predict(self, X: Any) -> Any:
        """Return the weighted mean of the neighbors' targets for each row.

        Parameters
        ----------
        X : array_like, table or Dask collection of shape (n_queries, n_features), or None
            None predicts each fitted row from the others.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
            NaN for a row without a neighbor of positive weight. A Dask array for Dask input.

        Examples
        --------
        >>> import weuclid as we
        >>> we.KNeighborsRegressor(2).fit([[0], [1], [5]], [10, 20, 90]).predict([[2]])
        array([15.])
        """
        if is_dask_collection(X):
            return self._query_lazily("predict", X)
        indices, weights = self._find_weighted_neighbors(X)
        targets = self._fit_y[indices]
        if weights is None:
            return targets.mean(axis=1)
        if targets.ndim == 3:
            weights = weights[:, :, np.newaxis]
        with np.errstate(invalid="ignore"):
            return (targets * weights).sum(axis=1) / weights.sum(axis=1)

    def score(self, X: Rows | None, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the coefficient of determination of the predictions.

        Parameters
        ----------
        X : array_like or table of shape (n_queries, n_features), or None
            None predicts each fitted row from the others (leave-one-out).
        y : array_like of shape (n_queries,) or (n_queries, n_outputs)
            The true targets.
        sample_weight : array_like of shape (n_queries,), optional
            The weight of each query in the score.

        Returns
        -------
        float
            At most 1.

        Examples
        --------
        >>> import weuclid as we
        >>> targets = [0, 0, 4, 4]
        >>> we.KNeighborsRegressor(1).fit([[0], [1], [5], [6]], targets).score(None, targets)
        1.0
        """
        check_in_memory(X, "score")
        return float(super().score(X, y, sample_weight))
