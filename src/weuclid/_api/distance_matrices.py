"""SciPy's distance matrices."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

import numpy as np

from weuclid._input.arrays import is_dask_collection
from weuclid._operations.distance_matrices import compute_matrix
from weuclid._operations.options import MatrixOptions
from weuclid._operations.scipy_fallback import (
    compute_with_scipy,
    import_scipy_distance,
    needs_scipy,
)

if TYPE_CHECKING:
    from collections.abc import Callable

    import dask.array as da
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from weuclid._annotations import (
        ColumnSelection,
        ColumnValues,
        DaskCollection,
        Floats,
        Rows,
        Scale,
        Table,
    )
    from weuclid._typing import Array, MissingPolicy


@overload
def cdist(
    XA: DaskCollection,
    XB: Rows,
    metric: str | Callable[..., float] = ...,
    *,
    out: None = ...,
    w: ColumnValues | None = ...,
    V: ColumnValues | Table | None = ...,
    p: float | None = ...,
    dtype: DTypeLike | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: MissingPolicy = ...,
    progress: bool = ...,
    **kwargs: Any,
) -> da.Array: ...
@overload
def cdist(
    XA: Rows,
    XB: DaskCollection,
    metric: str | Callable[..., float] = ...,
    *,
    out: None = ...,
    w: ColumnValues | None = ...,
    V: ColumnValues | Table | None = ...,
    p: float | None = ...,
    dtype: DTypeLike | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: MissingPolicy = ...,
    progress: bool = ...,
    **kwargs: Any,
) -> da.Array: ...
@overload
def cdist(
    XA: Rows,
    XB: Rows,
    metric: str | Callable[..., float] = ...,
    *,
    out: None = ...,
    w: ColumnValues | None = ...,
    V: ColumnValues | Table | None = ...,
    p: float | None = ...,
    dtype: None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: MissingPolicy = ...,
    progress: bool = ...,
    **kwargs: Any,
) -> Floats: ...
@overload
def cdist(
    XA: Rows,
    XB: Rows,
    metric: str | Callable[..., float] = ...,
    *,
    out: Array | None = ...,
    w: ColumnValues | None = ...,
    V: ColumnValues | Table | None = ...,
    p: float | None = ...,
    dtype: DTypeLike | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: MissingPolicy = ...,
    progress: bool = ...,
    **kwargs: Any,
) -> NDArray[np.floating[Any]]: ...
def cdist(
    XA: Any,
    XB: Any,
    metric: str | Callable[..., float] = "euclidean",
    *,
    out: Array | None = None,
    w: ColumnValues | None = None,
    V: ColumnValues | Table | None = None,
    p: float | None = None,
    dtype: DTypeLike | None = None,
    exclude: ColumnSelection = (),
    scale: Scale = False,
    missing: MissingPolicy = "propagate",
    progress: bool = False,
    **kwargs: Any,
) -> Any:
    """Compute the distance from each row of `XA` to each row of `XB`.

    Parameters
    ----------
    XA, XB : array_like, table or Dask array, of shapes (n, d) and (m, d)
        Two tables are matched by column name.
    metric : str or callable, default "euclidean"
        "euclidean", "sqeuclidean", "seuclidean", "minkowski" with ``p=2``, or SciPy's aliases.
        Any other metric goes to SciPy unchanged, without `dtype`, `exclude`, `scale`, `missing`,
        `progress` or matching by name.
    out : ndarray, optional
        A C-contiguous float64 or float32 array, or memory map, for the result.
    w : array_like, mapping or Series, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1.
    V : array_like, mapping or Series, optional
        Variances for "seuclidean". The default is the sample variance of the rows of both inputs.
    p : float, optional
        The order of "minkowski"; 2 by default.
    dtype : {numpy.float64, numpy.float32}, optional
        The result's type, whatever the inputs are; float64 by default.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the standard deviations of the rows of both inputs.
    missing : {"propagate", "skip", "raise"}, default "propagate"
        "skip" sums over the columns that both rows have, scaled up to the total weight.
    progress : bool, default False
        Show a tqdm bar.
    **kwargs : dict
        Further arguments of a metric that SciPy computes, such as `VI`.

    Returns
    -------
    ndarray of shape (n, m)
        A Dask array if either input is one.

    Examples
    --------
    >>> import weuclid as we
    >>> we.cdist([[0, 0]], [[1, 2], [0, 1]], w=[9, 4])
    array([[5., 2.]])
    """
    options = MatrixOptions(
        metric, out, w, V, 2 if p is None else p, dtype, exclude, scale, missing, progress
    )
    if (metric != "euclidean" or kwargs) and needs_scipy(metric, p, kwargs):
        return compute_with_scipy((XA, XB), options, p, kwargs)
    if not type(XA) is type(XB) is np.ndarray and (
        is_dask_collection(XA) or is_dask_collection(XB)
    ):
        from weuclid._dask.distance_matrices import build_cdist_graph

        return build_cdist_graph(XA, XB, options)
    return compute_matrix((XA, XB), options)


@overload
def pdist(
    X: Rows,
    metric: str | Callable[..., float] = ...,
    *,
    out: None = ...,
    w: ColumnValues | None = ...,
    V: ColumnValues | Table | None = ...,
    p: float | None = ...,
    dtype: None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: MissingPolicy = ...,
    progress: bool = ...,
    **kwargs: Any,
) -> Floats: ...
@overload
def pdist(
    X: Rows,
    metric: str | Callable[..., float] = ...,
    *,
    out: Array | None = ...,
    w: ColumnValues | None = ...,
    V: ColumnValues | Table | None = ...,
    p: float | None = ...,
    dtype: DTypeLike | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: MissingPolicy = ...,
    progress: bool = ...,
    **kwargs: Any,
) -> NDArray[np.floating[Any]]: ...
def pdist(
    X: Rows,
    metric: str | Callable[..., float] = "euclidean",
    *,
    out: Array | None = None,
    w: ColumnValues | None = None,
    V: ColumnValues | Table | None = None,
    p: float | None = None,
    dtype: DTypeLike | None = None,
    exclude: ColumnSelection = (),
    scale: Scale = False,
    missing: MissingPolicy = "propagate",
    progress: bool = False,
    **kwargs: Any,
) -> Any:
    """Compute the distance between each two rows of `X`, in SciPy's condensed order.

    Parameters
    ----------
    X : array_like or table of shape (n, d)
        The rows.
    metric : str or callable, default "euclidean"
        "euclidean", "sqeuclidean", "seuclidean", "minkowski" with ``p=2``, or SciPy's aliases.
        Any other metric goes to SciPy unchanged, without `dtype`, `exclude`, `scale`, `missing`,
        `progress` or matching by name.
    out : ndarray, optional
        A C-contiguous float64 or float32 array, or memory map, for the result.
    w : array_like, mapping or Series, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1.
    V : array_like, mapping or Series, optional
        Variances for "seuclidean". The default is the sample variance of the rows of `X`.
    p : float, optional
        The order of "minkowski"; 2 by default.
    dtype : {numpy.float64, numpy.float32}, optional
        The result's type, whatever the inputs are; float64 by default.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the standard deviations of the rows of `X`.
    missing : {"propagate", "skip", "raise"}, default "propagate"
        "skip" sums over the columns that both rows have, scaled up to the total weight.
    progress : bool, default False
        Show a tqdm bar.
    **kwargs : dict
        Further arguments of a metric that SciPy computes, such as `VI`.

    Returns
    -------
    ndarray of shape (n * (n - 1) // 2,)
        The upper triangle of the distance matrix, row by row.

    Examples
    --------
    >>> import weuclid as we
    >>> we.pdist([[0, 0], [3, 4], [0, 4]])
    array([5., 4., 3.])
    """
    options = MatrixOptions(
        metric, out, w, V, 2 if p is None else p, dtype, exclude, scale, missing, progress
    )
    if (metric != "euclidean" or kwargs) and needs_scipy(metric, p, kwargs):
        return compute_with_scipy((X,), options, p, kwargs)
    return compute_matrix((X,), options)


def squareform(X: ArrayLike, force: str = "no", checks: bool = True) -> NDArray[Any]:
    """Convert between condensed and square distances, by calling SciPy's `squareform`.

    Parameters
    ----------
    X : array_like of shape (n * (n - 1) // 2,) or (n, n)
        The distances in either form.
    force : {"no", "tomatrix", "tovector"}, default "no"
        Raise unless `X` converts in this direction.
    checks : bool, default True
        Check that a square `X` is symmetric and has a zero diagonal.

    Returns
    -------
    ndarray
        The distances in the other form.

    Examples
    --------
    >>> import weuclid as we
    >>> we.squareform(we.pdist([[0, 0], [3, 4]]))
    array([[0., 5.],
           [5., 0.]])
    """
    converted: NDArray[Any] = import_scipy_distance("squareform").squareform(X, force, checks)
    return converted
