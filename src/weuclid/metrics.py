"""The Euclidean functions of `sklearn.metrics`, with weights. They do not need scikit-learn.

Each takes scikit-learn's arguments, and `w`, `exclude`, `scale` and `missing`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from weuclid._operations.options import MatrixOptions, TableOptions
from weuclid._operations.pairwise import (
    PairwiseOptions,
    compute_pairwise_matrix,
    compute_row_distances,
    compute_silhouette_samples,
    find_argmin,
    find_argmin_and_min,
    is_euclidean,
    resolve_options,
)
from weuclid._operations.scipy_fallback import compute_full_matrix_with_scipy
from weuclid._runtime.threads import apply_n_jobs

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import ArrayLike

    from weuclid._annotations import (
        ColumnSelection,
        ColumnValues,
        CompletePolicy,
        Floats,
        Indices,
        Rows,
        Scale,
    )
    from weuclid._typing import MissingPolicy

__all__ = [
    "euclidean_distances",
    "nan_euclidean_distances",
    "paired_distances",
    "pairwise_distances",
    "pairwise_distances_argmin",
    "pairwise_distances_argmin_min",
    "silhouette_samples",
    "silhouette_score",
]


def __dir__() -> list[str]:
    return __all__


def pairwise_distances(
    X: Rows,
    Y: Rows | None = None,
    metric: str | Callable[..., float] = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    w: ColumnValues | None = None,
    exclude: ColumnSelection = (),
    scale: Scale = False,
    missing: MissingPolicy = "raise",
    **kwds: Any,
) -> Floats:
    """Compute the distance from each row of `X` to each row of `Y`.

    Parameters
    ----------
    X : array_like or table of shape (n, d)
        The first rows.
    Y : array_like or table of shape (m, d), optional
        The second rows; by default `X`. Two tables are matched by column name.
    metric : str or callable, default "euclidean"
        "euclidean", "l2", "sqeuclidean", "seuclidean", "nan_euclidean", or "minkowski" with p=2.
        Any other metric goes to SciPy, which supports only an array as `w` among the options below.
    n_jobs : int, optional
        The maximum number of threads. None and -1 use `get_num_threads`, -2 one fewer.
    ensure_all_finite : bool or "allow-nan", default True
        Any value but True turns ``missing="raise"`` into "propagate".
    w : array_like, mapping or Series, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the standard deviations of the rows of both inputs.
    missing : {"raise", "skip", "propagate"}, default "raise"
        "skip" sums over the columns that both rows have, scaled up to the total weight.
    **kwds : dict
        The metric's own arguments: `squared`, `V`, `p` or `missing_values`.

    Returns
    -------
    ndarray of shape (n, m)
        The distances, in float64.

    Examples
    --------
    >>> import weuclid as we
    >>> we.metrics.pairwise_distances([[0, 0], [1, 2]], w=[9, 4])
    array([[0., 5.],
           [5., 0.]])
    """
    if missing == "raise" and ensure_all_finite is not True:
        missing = "propagate"
    if not is_euclidean(metric, kwds):
        scipy_options = MatrixOptions(
            metric, None, w, None, 2, None, exclude, scale, missing, False
        )
        return compute_full_matrix_with_scipy(X, Y, scipy_options, kwds)
    options = resolve_options(metric, kwds, TableOptions(w, exclude, scale, missing))
    with apply_n_jobs(n_jobs):
        return compute_pairwise_matrix(X, Y, options)


def euclidean_distances(
    X: Rows,
    Y: Rows | None = None,
    *,
    Y_norm_squared: ArrayLike | None = None,
    squared: bool = False,
    X_norm_squared: ArrayLike | None = None,
    w: ColumnValues | None = None,
    exclude: ColumnSelection = (),
    scale: Scale = False,
    missing: MissingPolicy = "raise",
) -> Floats:
    """Compute the Euclidean distance from each row of `X` to each row of `Y`.

    Parameters
    ----------
    X : array_like or table of shape (n, d)
        The first rows.
    Y : array_like or table of shape (m, d), optional
        The second rows; by default `X`. Two tables are matched by column name.
    Y_norm_squared : array_like, optional
        Ignored.
    squared : bool, default False
        Return squared distances.
    X_norm_squared : array_like, optional
        Ignored.
    w : array_like, mapping or Series, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the standard deviations of the rows of both inputs.
    missing : {"raise", "skip", "propagate"}, default "raise"
        "skip" sums over the columns that both rows have, scaled up to the total weight.

    Returns
    -------
    ndarray of shape (n, m)
        The distances, in float64.

    Examples
    --------
    >>> import weuclid as we
    >>> we.metrics.euclidean_distances([[0, 0]], [[1, 2]], w=[9, 4], squared=True)
    array([[25.]])
    """
    options = PairwiseOptions(TableOptions(w, exclude, scale, missing), bool(squared))
    return compute_pairwise_matrix(X, Y, options)


def nan_euclidean_distances(
    X: Rows,
    Y: Rows | None = None,
    *,
    squared: bool = False,
    missing_values: float = np.nan,
    copy: bool = True,
    w: ColumnValues | None = None,
    exclude: ColumnSelection = (),
    scale: Scale = False,
    missing: MissingPolicy = "skip",
) -> Floats:
    """Compute Euclidean distances over the columns that both rows have.

    Two rows without a common column are at distance NaN.

    Parameters
    ----------
    X : array_like or table of shape (n, d)
        The first rows.
    Y : array_like or table of shape (m, d), optional
        The second rows; by default `X`. Two tables are matched by column name.
    squared : bool, default False
        Return squared distances.
    missing_values : float, default NaN
        A number that marks a missing value, as NaN and null always do.
    copy : bool, default True
        Ignored: the inputs are never modified.
    w : array_like, mapping or Series, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the standard deviations of the rows of both inputs.
    missing : {"raise", "skip", "propagate"}, default "skip"
        "skip" sums over the columns that both rows have, scaled up to the total weight.

    Returns
    -------
    ndarray of shape (n, m)
        The distances, in float64.

    Examples
    --------
    >>> import weuclid as we
    >>> we.metrics.nan_euclidean_distances([[0, -1]], [[3, 7]], missing_values=-1, w=[1, 3])
    array([[6.]])
    """
    features = TableOptions(w, exclude, scale, missing)
    options = resolve_options(
        "nan_euclidean", {"squared": squared, "missing_values": missing_values}, features
    )
    return compute_pairwise_matrix(X, Y, options._replace(features=features))


def paired_distances(
    X: Rows,
    Y: Rows,
    *,
    metric: str = "euclidean",
    w: ColumnValues | None = None,
    exclude: ColumnSelection = (),
    scale: Scale = False,
    missing: MissingPolicy = "raise",
    **kwds: Any,
) -> Floats:
    """Compute the distance from each row of `X` to the row of `Y` at the same position.

    Parameters
    ----------
    X, Y : array_like or table of shape (n, d)
        The columns of two tables are matched by name. Row labels are ignored.
    metric : str, default "euclidean"
        "euclidean", "l2", "sqeuclidean", "seuclidean", "nan_euclidean", or "minkowski" with p=2.
    w : array_like, mapping or Series, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the standard deviations of the rows of both inputs.
    missing : {"raise", "skip", "propagate"}, default "raise"
        "skip" sums over the columns that both rows have, scaled up to the total weight.
        "propagate" gives NaN for a pair with a missing value.
    **kwds : dict
        The metric's own arguments: `squared`, `V`, `p` or `missing_values`.

    Returns
    -------
    ndarray of shape (n,)
        The distances, in float64.

    Examples
    --------
    >>> import weuclid as we
    >>> track = [[0, 0], [3, 4], [None, 5]]
    >>> we.metrics.paired_distances(track[:-1], track[1:], missing="propagate")
    array([ 5., nan])
    """
    options = resolve_options(metric, kwds, TableOptions(w, exclude, scale, missing))
    return compute_row_distances(X, Y, options)


def pairwise_distances_argmin(
    X: Rows,
    Y: Rows,
    *,
    axis: int = 1,
    metric: str = "euclidean",
    metric_kwargs: dict[str, Any] | None = None,
    w: ColumnValues | None = None,
    exclude: ColumnSelection = (),
    scale: Scale = False,
    missing: CompletePolicy = "raise",
) -> Indices:
    """Find the nearest row of `Y` to each row of `X`.

    The search is exact and does not store the distance matrix. Ties go to the lower index.

    Parameters
    ----------
    X, Y : array_like or table, of shapes (n, d) and (m, d)
        Two tables are matched by column name.
    axis : {1, 0}, default 1
        0 exchanges the roles of `X` and `Y`.
    metric : str, default "euclidean"
        "euclidean", "l2", "sqeuclidean", "seuclidean", "nan_euclidean", or "minkowski" with p=2.
    metric_kwargs : dict, optional
        The metric's own arguments: `squared`, `V`, `p` or `missing_values`.
    w : array_like, mapping or Series, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the standard deviations of the rows of both inputs.
    missing : {"raise", "skip"}, default "raise"
        "skip" sums over the columns that both rows have, scaled up to the total weight.

    Returns
    -------
    ndarray of shape (n,)
        Row indices into `Y`; -1 for a row that has no column in common with any.

    Examples
    --------
    >>> import weuclid as we
    >>> we.metrics.pairwise_distances_argmin([[0, 0]], [[2, 0], [0, 3]], w=[9, 1])
    array([1])
    """
    options = resolve_options(metric, metric_kwargs or {}, TableOptions(w, exclude, scale, missing))
    return find_argmin(X, Y, axis, options)


def pairwise_distances_argmin_min(
    X: Rows,
    Y: Rows,
    *,
    axis: int = 1,
    metric: str = "euclidean",
    metric_kwargs: dict[str, Any] | None = None,
    w: ColumnValues | None = None,
    exclude: ColumnSelection = (),
    scale: Scale = False,
    missing: CompletePolicy = "raise",
) -> tuple[Indices, Floats]:
    """Find the nearest row of `Y` to each row of `X`, and its distance.

    The search is exact and does not store the distance matrix. Ties go to the lower index.

    Parameters
    ----------
    X, Y : array_like or table, of shapes (n, d) and (m, d)
        Two tables are matched by column name.
    axis : {1, 0}, default 1
        0 exchanges the roles of `X` and `Y`.
    metric : str, default "euclidean"
        "euclidean", "l2", "sqeuclidean", "seuclidean", "nan_euclidean", or "minkowski" with p=2.
    metric_kwargs : dict, optional
        The metric's own arguments: `squared`, `V`, `p` or `missing_values`.
    w : array_like, mapping or Series, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the standard deviations of the rows of both inputs.
    missing : {"raise", "skip"}, default "raise"
        "skip" sums over the columns that both rows have, scaled up to the total weight.

    Returns
    -------
    indices, distances : ndarray of shape (n,)
        -1 and NaN for a row that has no column in common with any row of `Y`.

    Examples
    --------
    >>> import weuclid as we
    >>> we.metrics.pairwise_distances_argmin_min([[0, 0]], [[2, 0], [0, 3]], w=[9, 1])
    (array([1]), array([3.]))
    """
    options = resolve_options(metric, metric_kwargs or {}, TableOptions(w, exclude, scale, missing))
    return find_argmin_and_min(X, Y, axis, options)


def silhouette_samples(
    X: Rows,
    labels: ArrayLike,
    *,
    metric: str = "euclidean",
    n_jobs: int | None = None,
    w: ColumnValues | None = None,
    exclude: ColumnSelection = (),
    scale: Scale = False,
    missing: CompletePolicy = "raise",
    **kwds: Any,
) -> Floats:
    """Compute the silhouette coefficient of each row, in memory linear in the rows.

    The coefficient is ``(b - a) / max(a, b)``, where `a` is the row's mean distance to the other
    rows of its cluster, and `b` its smallest mean distance to the rows of another cluster.

    Parameters
    ----------
    X : array_like or table of shape (n, d)
        The rows.
    labels : array_like of shape (n,)
        The cluster of each row, matched by position, with 2 to ``n - 1`` distinct values.
    metric : str, default "euclidean"
        "euclidean", "l2", "sqeuclidean", "seuclidean", "nan_euclidean", or "minkowski" with p=2.
    n_jobs : int, optional
        The maximum number of threads. None and -1 use `get_num_threads`, -2 one fewer.
    w : array_like, mapping or Series, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the standard deviations of `X`.
    missing : {"raise", "skip"}, default "raise"
        "skip" sums over the columns that both rows have, scaled up to the total weight.
    **kwds : dict
        The metric's own arguments: `squared`, `V`, `p` or `missing_values`.

    Returns
    -------
    ndarray of shape (n,)
        From -1 to 1; 0 for a row that is alone in its cluster.

    Examples
    --------
    >>> import weuclid as we
    >>> we.metrics.silhouette_samples([[0], [1], [5]], ["a", "a", "b"])
    array([0.8 , 0.75, 0.  ])
    """
    options = resolve_options(metric, kwds, TableOptions(w, exclude, scale, missing))
    with apply_n_jobs(n_jobs):
        return compute_silhouette_samples(X, labels, options)


def silhouette_score(
    X: Rows,
    labels: ArrayLike,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: int | np.random.RandomState | np.random.Generator | None = None,
    n_jobs: int | None = None,
    w: ColumnValues | None = None,
    exclude: ColumnSelection = (),
    scale: Scale = False,
    missing: CompletePolicy = "raise",
    **kwds: Any,
) -> float:
    """Compute the mean of `silhouette_samples`. Pass the weights that the clustering used.

    Parameters
    ----------
    X : array_like or table of shape (n, d)
        The rows.
    labels : array_like of shape (n,)
        The cluster of each row, matched by position, with 2 to ``n - 1`` distinct values.
    metric : str, default "euclidean"
        "euclidean", "l2", "sqeuclidean", "seuclidean", "nan_euclidean", or "minkowski" with p=2.
    sample_size : int, optional
        Use only this many random rows.
    random_state : int, RandomState or Generator, optional
        Selects the sample. A seed selects the same rows as in scikit-learn.
    n_jobs : int, optional
        The maximum number of threads. None and -1 use `get_num_threads`, -2 one fewer.
    w : array_like, mapping or Series, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the standard deviations of `X`.
    missing : {"raise", "skip"}, default "raise"
        "skip" sums over the columns that both rows have, scaled up to the total weight.
    **kwds : dict
        The metric's own arguments: `squared`, `V`, `p` or `missing_values`.

    Returns
    -------
    float
        From -1 to 1. Higher means better separated clusters.

    Examples
    --------
    >>> import weuclid as we
    >>> we.metrics.silhouette_score([[0, 0], [0, 9], [1, 0], [1, 9]], [0, 0, 1, 1], w=[1, 0])
    1.0
    """
    options = resolve_options(metric, kwds, TableOptions(w, exclude, scale, missing))
    with apply_n_jobs(n_jobs):
        coefficients = compute_silhouette_samples(X, labels, options, sample_size, random_state)
    return float(coefficients.mean())
