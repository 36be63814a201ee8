"""Copies rows of a `MatrixSource` into NumPy arrays."""

from collections.abc import Iterator

from weuclid._algorithms.tuning import ROW_BLOCK_ELEMENTS
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader
from weuclid._typing import Float64Array


def copy_to_array(
    source: MatrixSource,
    start: int = 0,
    stop: int | None = None,
    *,
    residual: bool = False,
    as_float32: bool = False,
) -> Float64Array:
    """Copy rows `start` to `stop` as float64 or float32; with `residual`, their rounding errors."""
    stop = source.row_count if stop is None else min(stop, source.row_count)
    return loader.kernels.copy_to_array(source, start, stop - start, residual, as_float32)


def iterate_row_blocks(source: MatrixSource) -> Iterator[tuple[int, Float64Array]]:
    """Yield the index of the first row, and a float64 copy, of consecutive blocks of rows."""
    step = 1 + ROW_BLOCK_ELEMENTS // source.column_count
    for start in range(0, source.row_count, step):
        yield start, copy_to_array(source, start, start + step)
