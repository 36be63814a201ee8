"""Locates the first NaN or inf of an input, for an error message."""

import numpy as np

from weuclid._algorithms.conversion import iterate_row_blocks
from weuclid._core.source import MatrixSource
from weuclid._input.arrays import ArrayInput


def find_non_finite(source: MatrixSource, *, allow_nan: bool) -> tuple[int, int, float] | None:
    """Return the row index, column index and value of the first invalid element, if any."""
    for start, block in iterate_row_blocks(source):
        is_invalid = np.isinf(block) if allow_nan else ~np.isfinite(block)
        if is_invalid.any():
            row_index, column_index = divmod(int(is_invalid.argmax()), source.column_count)
            return start + row_index, column_index, block[row_index, column_index]
    return None


def make_non_finite_error(
    data: ArrayInput, row_index: int, column_index: int, value: float, *, suggest_skip: bool
) -> ValueError:
    """Return the error for an element of `data`, naming its row and column by their labels."""
    row_label = row_index
    if data.index is not None:
        row_label = data.index[row_index : row_index + 1].tolist()[0]
    column_label = data.get_column_name(column_index)
    if data.column_labels is not None:
        column_label = data.column_labels[column_index : column_index + 1].tolist()[0]
    is_default_label = type(row_label) is int and row_label == row_index
    row = f"row {row_index}" if is_default_label else f"row {row_label!r} (position {row_index})"
    found = "a missing value (NaN)" if np.isnan(value) else value
    hint = '; fill it, or pass missing="skip"' if suggest_skip and np.isnan(value) else ""
    return ValueError(
        f"{data.name} must not contain infs or NaNs, but has {found} in {row}, "
        f"column {column_label!r}{hint}"
    )
