"""Exact search for the nearest, the farthest, and all rows within a radius."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

from weuclid._input.arrays import is_dask_collection
from weuclid._operations.options import SearchConstraints, TableOptions
from weuclid._operations.search import create_query

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from weuclid._annotations import (
        ColumnSelection,
        ColumnValues,
        CompletePolicy,
        DaskCollection,
        Rows,
        RowsOrRecord,
        Scale,
    )
    from weuclid._dask.search_results import LazyMatches, LazyNeighbors
    from weuclid._results import Matches, Neighbors


@overload
def nearest(
    data: DaskCollection,
    queries: DaskCollection | RowsOrRecord | None = ...,
    *,
    k: int = ...,
    radius: ArrayLike | None = ...,
    replace: bool = ...,
    by: Any = ...,
    query_by: Any = ...,
    where: ArrayLike | None = ...,
    w: ColumnValues | Rows | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
    progress: bool = ...,
) -> LazyNeighbors: ...
@overload
def nearest(
    data: Rows,
    queries: DaskCollection,
    *,
    k: int = ...,
    radius: ArrayLike | None = ...,
    replace: bool = ...,
    by: Any = ...,
    query_by: Any = ...,
    where: ArrayLike | None = ...,
    w: ColumnValues | Rows | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
    progress: bool = ...,
) -> LazyNeighbors: ...
@overload
def nearest(
    data: Rows,
    queries: RowsOrRecord | None = ...,
    *,
    k: int = ...,
    radius: ArrayLike | None = ...,
    replace: bool = ...,
    by: Any = ...,
    query_by: Any = ...,
    where: ArrayLike | None = ...,
    w: ColumnValues | Rows | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
    progress: bool = ...,
) -> Neighbors: ...
def nearest(
    data: Any,
    queries: Any = None,
    *,
    k: int = 1,
    radius: ArrayLike | None = None,
    replace: bool = True,
    by: Any = None,
    query_by: Any = None,
    where: ArrayLike | None = None,
    w: ColumnValues | Rows | None = None,
    exclude: ColumnSelection = (),
    scale: Scale = False,
    missing: CompletePolicy = "raise",
    progress: bool = False,
) -> Neighbors:
    """Find the `k` rows of `data` nearest to each query, nearest first. Ties go to the lower row.

    Parameters
    ----------
    data : array_like of shape (n, d), table or Dask collection
        The rows to search.
    queries : array_like of shape (m, d), table, Dask collection or one record, optional
        By default each row of `data` is a query, and is not its own neighbor.
    k : int, default 1
        Rows per query.
    radius : float or array_like of shape (m,), optional
        Leave out the rows that are farther than this (a caliper).
    replace : bool, default True
        False uses each row at most once, and needs `queries`. The closest remaining pair is
        matched first, with ties to the lower query and then the lower row.
    by : column name, list of names, or one label per row of `data`, optional
        A query gets only rows of its own group. Named columns must also be in `queries`, unless
        `query_by` is given, and do not count in the distance.
    query_by : one label per query, optional
        The groups of the queries.
    where : boolean array_like of shape (n,), optional
        The rows that may be returned. Indices, labels and `scale` still refer to all of `data`.
    w : array_like, mapping, Series or table, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1. A 2-D
        array or a table has one row of weights per query.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out. Text and dates must be left out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the sample standard deviations of all of `data`.
    missing : {"raise", "skip"}, default "raise"
        "skip" sums over the columns that are present, scaled up to the total weight. "raise"
        rejects a missing value in any row, also one that `where` or `by` rules out.
    progress : bool, default False
        Show a tqdm bar.

    Returns
    -------
    Neighbors
        Unpacks as ``distances, indices``, each of shape (m, k). A slot that cannot be filled holds
        NaN and -1. Lazy for Dask input.

    Examples
    --------
    >>> import weuclid as we
    >>> distances, indices = we.nearest([[2, 0], [0, 3]], [[0, 0]], w=[9, 1])
    >>> distances, indices
    (array([[3.]]), array([[1]]))

    The second query is closer to row 0, so without replacement the first gets row 1:

    >>> we.nearest([[0], [5]], [[2], [1]], replace=False)
    Neighbors: 2 queries, k=1
    query  rank  neighbor  distance
        0     1         1         3
        1     1         0         1
    """
    options = TableOptions(w, exclude, scale, missing)
    constraints = SearchConstraints(by, query_by, where, radius, replace)
    return find_top_k(data, queries, k, options, constraints, farthest=False, progress=progress)


@overload
def farthest(
    data: DaskCollection,
    queries: DaskCollection | RowsOrRecord | None = ...,
    *,
    k: int = ...,
    by: Any = ...,
    query_by: Any = ...,
    where: ArrayLike | None = ...,
    w: ColumnValues | Rows | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
    progress: bool = ...,
) -> LazyNeighbors: ...
@overload
def farthest(
    data: Rows,
    queries: DaskCollection,
    *,
    k: int = ...,
    by: Any = ...,
    query_by: Any = ...,
    where: ArrayLike | None = ...,
    w: ColumnValues | Rows | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
    progress: bool = ...,
) -> LazyNeighbors: ...
@overload
def farthest(
    data: Rows,
    queries: RowsOrRecord | None = ...,
    *,
    k: int = ...,
    by: Any = ...,
    query_by: Any = ...,
    where: ArrayLike | None = ...,
    w: ColumnValues | Rows | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
    progress: bool = ...,
) -> Neighbors: ...
def farthest(
    data: Any,
    queries: Any = None,
    *,
    k: int = 1,
    by: Any = None,
    query_by: Any = None,
    where: ArrayLike | None = None,
    w: ColumnValues | Rows | None = None,
    exclude: ColumnSelection = (),
    scale: Scale = False,
    missing: CompletePolicy = "raise",
    progress: bool = False,
) -> Neighbors:
    """Find the `k` rows of `data` farthest from each query, farthest first; ties to the lower row.

    Parameters
    ----------
    data : array_like of shape (n, d), table or Dask collection
        The rows to search.
    queries : array_like of shape (m, d), table, Dask collection or one record, optional
        By default each row of `data` is a query, and is not its own neighbor.
    k : int, default 1
        Rows per query.
    by : column name, list of names, or one label per row of `data`, optional
        A query gets only rows of its own group. Named columns must also be in `queries`, unless
        `query_by` is given, and do not count in the distance.
    query_by : one label per query, optional
        The groups of the queries.
    where : boolean array_like of shape (n,), optional
        The rows that may be returned. Indices, labels and `scale` still refer to all of `data`.
    w : array_like, mapping, Series or table, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1. A 2-D
        array or a table has one row of weights per query.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out. Text and dates must be left out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the sample standard deviations of all of `data`.
    missing : {"raise", "skip"}, default "raise"
        "skip" sums over the columns that are present, scaled up to the total weight. "raise"
        rejects a missing value in any row, also one that `where` or `by` rules out.
    progress : bool, default False
        Show a tqdm bar.

    Returns
    -------
    Neighbors
        Unpacks as ``distances, indices``, each of shape (m, k). A slot that cannot be filled holds
        NaN and -1. Lazy for Dask input.

    Examples
    --------
    >>> import weuclid as we
    >>> we.farthest([[2, 0], [0, 3]], [[0, 0]], w=[9, 1]).distances
    array([[6.]])
    >>> we.farthest([[0], [1], [7], [9]], by=["a", "a", "b", "b"]).indices.ravel()
    array([1, 0, 3, 2])
    """
    options = TableOptions(w, exclude, scale, missing)
    constraints = SearchConstraints(by, query_by, where)
    return find_top_k(data, queries, k, options, constraints, farthest=True, progress=progress)


@overload
def within(
    data: DaskCollection,
    queries: DaskCollection | RowsOrRecord | None = ...,
    *,
    radius: ArrayLike,
    by: Any = ...,
    query_by: Any = ...,
    where: ArrayLike | None = ...,
    w: ColumnValues | Rows | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
    progress: bool = ...,
) -> LazyMatches: ...
@overload
def within(
    data: Rows,
    queries: DaskCollection,
    *,
    radius: ArrayLike,
    by: Any = ...,
    query_by: Any = ...,
    where: ArrayLike | None = ...,
    w: ColumnValues | Rows | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
    progress: bool = ...,
) -> LazyMatches: ...
@overload
def within(
    data: Rows,
    queries: RowsOrRecord | None = ...,
    *,
    radius: ArrayLike,
    by: Any = ...,
    query_by: Any = ...,
    where: ArrayLike | None = ...,
    w: ColumnValues | Rows | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
    progress: bool = ...,
) -> Matches: ...
def within(
    data: Any,
    queries: Any = None,
    *,
    radius: ArrayLike,
    by: Any = None,
    query_by: Any = None,
    where: ArrayLike | None = None,
    w: ColumnValues | Rows | None = None,
    exclude: ColumnSelection = (),
    scale: Scale = False,
    missing: CompletePolicy = "raise",
    progress: bool = False,
) -> Matches:
    """Find the rows of `data` that are no farther than `radius` from each query.

    Parameters
    ----------
    data : array_like of shape (n, d), table or Dask collection
        The rows to search.
    queries : array_like of shape (m, d), table, Dask collection or one record, optional
        By default each row of `data` is a query, and is not its own neighbor.
    radius : float or array_like of shape (m,)
        Inclusive.
    by : column name, list of names, or one label per row of `data`, optional
        A query gets only rows of its own group. Named columns must also be in `queries`, unless
        `query_by` is given, and do not count in the distance.
    query_by : one label per query, optional
        The groups of the queries.
    where : boolean array_like of shape (n,), optional
        The rows that may be returned. Indices, labels and `scale` still refer to all of `data`.
    w : array_like, mapping, Series or table, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1. A 2-D
        array or a table has one row of weights per query.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out. Text and dates must be left out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the sample standard deviations of all of `data`.
    missing : {"raise", "skip"}, default "raise"
        "skip" sums over the columns that are present, scaled up to the total weight. "raise"
        rejects a missing value in any row, also one that `where` or `by` rules out.
    progress : bool, default False
        Show a tqdm bar.

    Returns
    -------
    Matches
        Flat `queries`, `indices` and `distances`, ordered by query, distance and index. Lazy
        for Dask input.

    Examples
    --------
    >>> import weuclid as we
    >>> we.within([[0, 0], [3, 4], [9, 9]], [[0, 0]], radius=5).indices
    array([0, 1])
    >>> we.within([[0, 0], [3, 4], [9, 9]], [[0, 0]], radius=5, where=[False, True, True]).indices
    array([1])
    """
    options = TableOptions(w, exclude, scale, missing)
    constraints = SearchConstraints(by, query_by, where)
    if is_dask_collection(data) or is_dask_collection(queries):
        from weuclid._dask.search import build_radius_graph

        constraints = constraints._replace(radius=radius)
        return build_radius_graph(data, queries, options, constraints, progress=progress)
    query = create_query(data, queries, options, constraints, allow_empty=True)
    return query.find_within_radius(radius, progress=progress)


def find_top_k(
    data: Any,
    queries: Any,
    k: int,
    options: TableOptions,
    constraints: SearchConstraints,
    *,
    farthest: bool,
    progress: bool,
) -> Neighbors:
    if is_dask_collection(data) or is_dask_collection(queries):
        from weuclid._dask.search import build_top_k_graph

        return build_top_k_graph(
            data, queries, k, options, constraints, farthest=farthest, progress=progress
        )
    return create_query(data, queries, options, constraints).find_neighbors(
        k, farthest=farthest, progress=progress
    )
