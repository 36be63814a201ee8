"""The distance from each row of a table to a center or a record, and its terms."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

from weuclid._input.arrays import is_dask_collection
from weuclid._operations.center_distances import CenterDistancePlan
from weuclid._operations.options import TableOptions

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd
    import pandas as pd
    import polars as pl
    import pyarrow as pa

    from weuclid._annotations import (
        ArrayRows,
        ArrowTable,
        ColumnSelection,
        ColumnValues,
        CompletePolicy,
        DaskCollection,
        DaskFrame,
        Floats,
        PandasFrame,
        PolarsFrame,
        RowsOrRecord,
        Scale,
        Table,
    )


@overload
def distance_to(  # type: ignore[overload-overlap]
    data: DaskFrame,
    to: RowsOrRecord = ...,
    *,
    by: Any = ...,
    w: ColumnValues | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
) -> dd.Series: ...
@overload
def distance_to(
    data: DaskCollection,
    to: RowsOrRecord = ...,
    *,
    by: Any = ...,
    w: ColumnValues | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
) -> da.Array: ...
@overload
def distance_to(
    data: PolarsFrame,
    to: RowsOrRecord = ...,
    *,
    by: Any = ...,
    w: ColumnValues | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
) -> pl.Series: ...
@overload
def distance_to(
    data: ArrowTable,
    to: RowsOrRecord = ...,
    *,
    by: Any = ...,
    w: ColumnValues | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
) -> pa.ChunkedArray: ...
@overload
def distance_to(
    data: PandasFrame,
    to: RowsOrRecord = ...,
    *,
    by: Any = ...,
    w: ColumnValues | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
) -> pd.Series[float]: ...
@overload
def distance_to(
    data: ArrayRows,
    to: RowsOrRecord = ...,
    *,
    by: Any = ...,
    w: ColumnValues | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
) -> Floats: ...
@overload
def distance_to(
    data: Table,
    to: RowsOrRecord = ...,
    *,
    by: Any = ...,
    w: ColumnValues | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
) -> Any: ...
def distance_to(
    data: Any,
    to: Any = "mean",
    *,
    by: Any = None,
    w: ColumnValues | None = None,
    exclude: ColumnSelection = (),
    scale: Scale = False,
    missing: CompletePolicy = "raise",
) -> Any:
    """Compute each row's distance to the mean, the median or one record.

    Parameters
    ----------
    data : array_like of shape (n, d), pandas, Polars or PyArrow table, or Dask collection
        The rows.
    to : {"mean", "median"}, or a sequence, mapping, Series or one-row table, default "mean"
        The center to compute, or one record.
    by : column name, list of names, or one label per row, optional
        Compare each row with the center of its own group.
    w : array_like, mapping or Series, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out. Text and dates must be left out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the sample standard deviations of `data`.
    missing : {"raise", "skip"}, default "raise"
        "skip" sums over the columns that are present, scaled up to the total weight.

    Returns
    -------
    ndarray of shape (n,)
        For a table, a Series of the same library. Lazy for Dask input.

    Examples
    --------
    >>> import weuclid as we
    >>> we.distance_to([[0, 0], [2, 4]], "mean", w=[9, 4])
    array([5., 5.])
    """
    options = TableOptions(w, exclude, scale, missing)
    if is_dask_collection(data) or is_dask_collection(to):
        from weuclid._dask.center_distances import build_center_distance_graph

        return build_center_distance_graph(data, to, by, options, per_element=False)
    return CenterDistancePlan(data, to, by, options).compute_distances()


@overload
def contributions(  # type: ignore[overload-overlap]
    data: DaskFrame,
    to: RowsOrRecord = ...,
    *,
    by: Any = ...,
    w: ColumnValues | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
) -> dd.DataFrame: ...
@overload
def contributions(
    data: DaskCollection,
    to: RowsOrRecord = ...,
    *,
    by: Any = ...,
    w: ColumnValues | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
) -> da.Array: ...
@overload
def contributions(
    data: PolarsFrame,
    to: RowsOrRecord = ...,
    *,
    by: Any = ...,
    w: ColumnValues | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
) -> pl.DataFrame: ...
@overload
def contributions(
    data: ArrowTable,
    to: RowsOrRecord = ...,
    *,
    by: Any = ...,
    w: ColumnValues | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
) -> pa.Table: ...
@overload
def contributions(
    data: PandasFrame,
    to: RowsOrRecord = ...,
    *,
    by: Any = ...,
    w: ColumnValues | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
) -> pd.DataFrame: ...
@overload
def contributions(
    data: ArrayRows,
    to: RowsOrRecord = ...,
    *,
    by: Any = ...,
    w: ColumnValues | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
) -> Floats: ...
@overload
def contributions(
    data: Table,
    to: RowsOrRecord = ...,
    *,
    by: Any = ...,
    w: ColumnValues | None = ...,
    exclude: ColumnSelection = ...,
    scale: Scale = ...,
    missing: CompletePolicy = ...,
) -> Any: ...
def contributions(
    data: Any,
    to: Any = "mean",
    *,
    by: Any = None,
    w: ColumnValues | None = None,
    exclude: ColumnSelection = (),
    scale: Scale = False,
    missing: CompletePolicy = "raise",
) -> Any:
    """Compute each element's ``w * (x - to) ** 2``; a row's terms sum to its squared distance.

    Parameters
    ----------
    data : array_like of shape (n, d), pandas, Polars or PyArrow table, or Dask collection
        The rows.
    to : {"mean", "median"}, or a sequence, mapping, Series or one-row table, default "mean"
        The center to compute, or one record.
    by : column name, list of names, or one label per row, optional
        Compare each row with the center of its own group.
    w : array_like, mapping or Series, optional
        Non-negative weights, by column index or by name. Unnamed columns have weight 1.
    exclude : column name, list of names or boolean mask, default ()
        Columns to leave out. Text and dates must be left out.
    scale : bool, array_like, mapping or Series, default False
        One divisor per column. True uses the sample standard deviations of `data`.
    missing : {"raise", "skip"}, default "raise"
        "skip" sums over the columns that are present, scaled up to the total weight.

    Returns
    -------
    ndarray or table of shape (n, n_included_columns)
        Of the same library as `data`, without the excluded and `by` columns. Skipped elements and
        dropped columns hold 0. Lazy for Dask input.

    Examples
    --------
    >>> import weuclid as we
    >>> we.contributions([[0, 0], [2, 4]], "mean", w=[9, 4])
    array([[ 9., 16.],
           [ 9., 16.]])
    """
    options = TableOptions(w, exclude, scale, missing)
    if is_dask_collection(data) or is_dask_collection(to):
        from weuclid._dask.center_distances import build_center_distance_graph

        return build_center_distance_graph(data, to, by, options, per_element=True)
    return CenterDistancePlan(data, to, by, options).compute_contributions()
