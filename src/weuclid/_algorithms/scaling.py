"""Measures the spread of columns, to scale them and to tell which are constant."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from weuclid._algorithms.column_scales import (
    compute_noise_tolerances,
    estimate_extremes,
)
from weuclid._algorithms.column_scales import merge_significand_bits as merge_significand_bits
from weuclid._algorithms.column_statistics import HIGH, compute_moments
from weuclid._algorithms.conversion import copy_to_array, iterate_row_blocks
from weuclid._core.source import MatrixSource
from weuclid._typing import Array, Float64Array


class ColumnSpread(NamedTuple):
    """Statistics of the present values of each of d columns."""

    row_count: int
    counts: Float64Array  # (d,)
    means: Float64Array  # (2, d): the high and low words of a double-double
    variances: Float64Array  # (d,): sample variances of the columns multiplied by `column_scales`
    column_scales: Float64Array  # (d,): powers of two
    significand_bits: Array  # (d,): of the least precise float dtype; 0 for integers
    extremes: Float64Array  # (2, d): minimum and maximum; infinite where a column clearly varies


def compute_spread(sources: Sequence[MatrixSource]) -> ColumnSpread:
    """Compute the statistics of the columns over the rows of all `sources`."""
    means, variances, column_scales, counts = compute_moments(sources)
    bits = merge_significand_bits([source.get_significand_bits() for source in sources])
    extremes, undetermined = estimate_extremes(means[HIGH], variances, column_scales, bits)
    if undetermined:
        near_constant = np.array(undetermined, np.intp)
        extremes[:, near_constant] = np.nan
        for source in sources:
            for _, block in iterate_row_blocks(source.select_columns(near_constant)):
                extremes[0, near_constant] = np.fmin(
                    extremes[0, near_constant], np.fmin.reduce(block)
                )
                extremes[1, near_constant] = np.fmax(
                    extremes[1, near_constant], np.fmax.reduce(block)
                )
    row_count = sum([source.row_count for source in sources])
    return ColumnSpread(row_count, counts, means, variances, column_scales, bits, extremes)


def differs_from_row(source: MatrixSource, row: Float64Array, significand_bits: Array) -> bool:
    """Return whether a present value is beyond rounding noise from `row`, of shape (2, d)."""
    bits = merge_significand_bits([significand_bits, source.get_significand_bits()])
    tolerances = compute_noise_tolerances(row[HIGH], bits)
    high, low = row
    for start, block in iterate_row_blocks(source):
        residuals = copy_to_array(source, start, start + len(block), residual=True)
        with np.errstate(over="ignore"):
            if (np.abs((block - high) + (residuals - low)) > tolerances).any():
                return True
    return False
