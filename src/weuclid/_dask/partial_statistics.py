"""Means and variances of one block, in forms that merge without loss."""

from collections.abc import Hashable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from weuclid._algorithms.column_statistics import (
    COUNT,
    HIGH,
    LOW,
    choose_column_scales,
    compute_scaled_sums,
    convert_sums_to_means,
)
from weuclid._algorithms.scaling import ColumnSpread, compute_spread, merge_significand_bits
from weuclid._core.source import MatrixSource
from weuclid._typing import Array, Float64Array, IndexArray

GroupLabel = tuple[Hashable, ...]  # a group's value in each `by` column
MAX_VARIANCE = 1e300  # clips an exact variance, so that its conversion to float64 cannot overflow


def to_fractions(values: Array) -> Array:
    return np.array(np.frompyfunc(Fraction, 1, 1)(values), object)


class GroupSums(NamedTuple):
    """Double-double column sums per group, multiplied by `column_scales` to stay finite."""

    labels: list[GroupLabel]
    totals: Float64Array
    column_scales: Float64Array

    @classmethod
    def from_source(
        cls, source: MatrixSource, group_indices: IndexArray | None, labels: list[GroupLabel]
    ) -> "GroupSums":
        totals, column_scales = compute_scaled_sums([source], group_indices, len(labels))
        return cls(
            labels, totals, np.ones(source.column_count) if column_scales is None else column_scales
        )

    @classmethod
    def merge(cls, parts: Sequence["GroupSums"]) -> "GroupSums":
        """Add the sums of equal labels, at the smallest of the parts' column scales."""
        indices_by_label: dict[GroupLabel, int] = {}
        group_indices = np.array(
            [
                indices_by_label.setdefault(label, len(indices_by_label))
                for part in parts
                for label in part.labels
            ],
            np.intp,
        )
        common_scales = np.min([part.column_scales for part in parts], axis=0)
        column_count = len(common_scales)
        # The parts' high and low words are summed as separate rows.
        words = np.concatenate(
            [
                part.totals[:, :COUNT, :column_count] * (common_scales / part.column_scales)
                for part in parts
            ]
        )
        sources = [MatrixSource(words[:, HIGH]), MatrixSource(words[:, LOW])]
        totals, column_scales = compute_scaled_sums(sources, group_indices, len(indices_by_label))
        totals[:, COUNT] = 0
        np.add.at(
            totals[:, COUNT], group_indices, np.concatenate([p.totals[:, COUNT] for p in parts])
        )
        return cls(
            list(indices_by_label),
            totals,
            common_scales if column_scales is None else common_scales * column_scales,
        )

    def compute_means(self) -> Float64Array:
        """Per group, the high and low words of each column's mean."""
        column_count = len(self.column_scales)
        return convert_sums_to_means(self.totals.copy(), self.column_scales, column_count)[
            :, :COUNT, :column_count
        ]


class Moments(NamedTuple):
    """Each column's count, sum and sum of squares, as exact fractions.

    They are rebuilt from a block's mean and variance, so the subtraction that gives the overall
    variance cancels nothing, at any offset or magnitude.
    """

    row_count: int
    counts: Array
    sums: Array
    squares: Array
    finite: bool
    significand_bits: Array
    extremes: Float64Array  # as in `ColumnSpread`

    @classmethod
    def from_source(cls, source: MatrixSource) -> "Moments":
        spread = compute_spread([source])
        finite = bool(np.isfinite(spread.variances).all())
        is_usable = (spread.counts > 0) & finite
        counts = to_fractions(spread.counts)
        means = to_fractions(np.where(is_usable, spread.means, 0)).sum(axis=0)
        variances = (
            to_fractions(np.where(is_usable, spread.variances, 0))
            / to_fractions(spread.column_scales) ** 2
        )
        squares = counts * means**2 + variances * (counts - 1)
        bits = spread.significand_bits
        return cls(source.row_count, counts, counts * means, squares, finite, bits, spread.extremes)

    @classmethod
    def merge(cls, parts: Sequence["Moments"]) -> "Moments":
        row_counts, counts, sums, squares, finite, bits, extremes = zip(*parts, strict=True)
        counts, sums, squares = np.sum([counts, sums, squares], axis=1)
        minima, maxima = np.swapaxes(extremes, 0, 1)
        merged_extremes = np.array([np.fmin.reduce(minima), np.fmax.reduce(maxima)])
        return cls(
            sum(row_counts),
            counts,
            sums,
            squares,
            all(finite),
            merge_significand_bits(bits),
            merged_extremes,
        )

    def compute_spread(self) -> ColumnSpread:
        """Return what `compute_spread` gives for all the blocks at once."""
        means = self.sums / np.maximum(self.counts, 1)
        high = means.astype(float)
        words = np.where(
            self.counts > 0, [high, (means - to_fractions(high)).astype(float)], np.nan
        )
        exact_variances = (self.squares - self.sums * means) / np.maximum(self.counts - 1, 1)
        column_scales = choose_column_scales(
            high, np.minimum(exact_variances, MAX_VARIANCE).astype(float)
        )
        variances = (exact_variances * to_fractions(column_scales) ** 2).astype(float)
        column_scales[variances == 0] = 1
        return ColumnSpread(
            self.row_count,
            self.counts.astype(float),
            words,
            variances if self.finite else variances * np.nan,
            column_scales,
            self.significand_bits,
            self.extremes,
        )
