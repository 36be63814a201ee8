"""SciPy's distances between two vectors.

Each function first calls the single-pair kernel, which returns None for all but plain vectors.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, overload

from weuclid._kernels import loader
from weuclid._operations.vector_distances import compute_broadcast_distances

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any, TypeAlias

    import numpy as np

    from weuclid._annotations import ColumnValues, Floats, RowsOrRecord

    # Inputs whose type determines their number of dimensions.
    Vector: TypeAlias = Sequence[float] | Mapping[Any, float] | np.ndarray[tuple[int], Any]
    Matrix: TypeAlias = Sequence[Sequence[float]] | np.ndarray[tuple[int, int], Any]


@overload
def euclidean(u: Vector, v: Vector, w: ColumnValues | None = None) -> np.float64: ...
@overload
def euclidean(u: Matrix, v: RowsOrRecord, w: ColumnValues | None = None) -> Floats: ...
@overload
def euclidean(u: RowsOrRecord, v: Matrix, w: ColumnValues | None = None) -> Floats: ...
@overload
def euclidean(
    u: RowsOrRecord, v: RowsOrRecord, w: ColumnValues | None = None
) -> np.float64 | Floats: ...
def euclidean(
    u: RowsOrRecord, v: RowsOrRecord, w: ColumnValues | None = None
) -> np.float64 | Floats:
    """Compute the weighted Euclidean distance, ``sqrt(sum(w * (u - v) ** 2))``.

    Parameters
    ----------
    u, v : array_like of shape (..., d), mapping, Series or table
        Vectors along the last axis. The leading axes broadcast, so two matrices are paired row by
        row. If both inputs have column names, they are matched by name.
    w : array_like of shape (d,), mapping or Series, optional
        Non-negative weights, by position or by column name. Columns that are not named weigh 1.

    Returns
    -------
    numpy.float64 or ndarray
        The distance between two vectors, or a float64 array with the broadcast shape of
        the leading axes.

    Raises
    ------
    ValueError
        If a column with a positive weight holds NaN or inf, a weight is negative or not finite, or
        the shapes or column names do not match.
    TypeError
        If a column with a positive weight does not hold real numbers.

    Examples
    --------
    >>> import weuclid as we
    >>> float(we.euclidean([0, 0], [1, 2], w=[9, 4]))
    5.0
    >>> we.euclidean([[3, 4], [6, 8]], [0, 0])
    array([ 5., 10.])
    """
    distance = loader.kernels.try_pair_distance(u, v, w, False, False)
    return compute_broadcast_distances(u, v, w) if distance is None else distance


@overload
def sqeuclidean(u: Vector, v: Vector, w: ColumnValues | None = None) -> np.float64: ...
@overload
def sqeuclidean(u: Matrix, v: RowsOrRecord, w: ColumnValues | None = None) -> Floats: ...
@overload
def sqeuclidean(u: RowsOrRecord, v: Matrix, w: ColumnValues | None = None) -> Floats: ...
@overload
def sqeuclidean(
    u: RowsOrRecord, v: RowsOrRecord, w: ColumnValues | None = None
) -> np.float64 | Floats: ...
def sqeuclidean(
    u: RowsOrRecord, v: RowsOrRecord, w: ColumnValues | None = None
) -> np.float64 | Floats:
    """Compute the squared weighted Euclidean distance, ``sum(w * (u - v) ** 2)``.

    As in SciPy, NaN and inf in `u` and `v` propagate to the result.

    Parameters
    ----------
    u, v : array_like of shape (..., d), mapping, Series or table
        Vectors along the last axis. The leading axes broadcast, so two matrices are paired row by
        row. If both inputs have column names, they are matched by name.
    w : array_like of shape (d,), mapping or Series, optional
        Non-negative weights, by position or by column name. Columns that are not named weigh 1.

    Returns
    -------
    numpy.float64 or ndarray
        The squared distance between two vectors, or a float64 array with the broadcast shape of
        the leading axes.

    Raises
    ------
    ValueError
        If a weight is negative or not finite, or the shapes or column names do not match.
    TypeError
        If a column with a positive weight does not hold real numbers.

    Examples
    --------
    >>> import weuclid as we
    >>> float(we.sqeuclidean([0, 0], [1, 2], w=[9, 4]))
    25.0
    """
    distance = loader.kernels.try_pair_distance(u, v, w, True, False)
    return compute_broadcast_distances(u, v, w, squared=True) if distance is None else distance


@overload
def seuclidean(u: Vector, v: Vector, V: ColumnValues) -> np.float64: ...
@overload
def seuclidean(u: Matrix, v: RowsOrRecord, V: ColumnValues) -> Floats: ...
@overload
def seuclidean(u: RowsOrRecord, v: Matrix, V: ColumnValues) -> Floats: ...
@overload
def seuclidean(u: RowsOrRecord, v: RowsOrRecord, V: ColumnValues) -> np.float64 | Floats: ...
def seuclidean(u: RowsOrRecord, v: RowsOrRecord, V: ColumnValues) -> np.float64 | Floats:
    """Compute the standardized Euclidean distance, ``sqrt(sum((u - v) ** 2 / V))``.

    Parameters
    ----------
    u, v : array_like of shape (..., d), mapping, Series or table
        Vectors along the last axis. The leading axes broadcast, so two matrices are paired row by
        row. If both inputs have column names, they are matched by name.
    V : array_like of shape (d,), mapping or Series
        The positive variance of each column, by position or by column name.

    Returns
    -------
    numpy.float64 or ndarray
        The distance between two vectors, or a float64 array with the broadcast shape of
        the leading axes.

    Raises
    ------
    ValueError
        If `u` or `v` holds NaN or inf, a variance is not positive and finite, or the shapes or
        column names of `u` and `v` do not match.
    TypeError
        If a column does not hold real numbers, or `V` has no labels and its shape is not (d,).

    Examples
    --------
    >>> import weuclid as we
    >>> float(we.seuclidean([0, 0], [6, 12], V=[4, 9]))
    5.0
    """
    distance = loader.kernels.try_pair_distance(u, v, V, False, True)
    return compute_broadcast_distances(u, v, V, is_variance=True) if distance is None else distance
