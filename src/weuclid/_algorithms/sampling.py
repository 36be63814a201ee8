"""Deterministic samples of rows."""

import numpy as np

from weuclid._core.source import MatrixSource
from weuclid._typing import IndexArray

MAX_SAMPLE_ROWS = 8192  # more would not change any decision that a sample informs
GOLDEN_RATIO_SEQUENCE = np.arange(MAX_SAMPLE_ROWS) * 0.6180339887498949 % 1


def sample_row_indices(row_count: int, count: int) -> IndexArray:
    """Return up to `count` row indices, spread without a period that the data could share."""
    if row_count <= count:
        return np.arange(row_count, dtype=np.intp)
    return (GOLDEN_RATIO_SEQUENCE[:count] * row_count).astype(np.intp)


def sample_rows(source: MatrixSource, count: int) -> MatrixSource:
    """Return a view of up to `count` rows."""
    if source.row_count <= count:
        return source
    return source.take_rows(sample_row_indices(source.row_count, count))
