"""Finds repeated rows. Ties go to the lower row, so a top-k search needs only the first copies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from weuclid._algorithms.column_statistics import order_by_group
from weuclid._algorithms.conversion import copy_to_array
from weuclid._algorithms.sampling import GOLDEN_RATIO_SEQUENCE, sample_rows
from weuclid._algorithms.tuning import DUPLICATE_SAMPLE_ROWS
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader
from weuclid._typing import Float64Array, IndexArray

FINGERPRINT_MULTIPLIER = (
    0.7548776662466927  # irrational, so that sums of fingerprints seldom collide
)


class CopyClasses(NamedTuple):
    """Class c is ``members[offsets[c]:offsets[c + 1]]``, ascending; so are the first members."""

    members: IndexArray
    offsets: IndexArray

    def get_first_members(self) -> IndexArray:
        return self.members[self.offsets[:-1]]


def compute_row_distances(data: MatrixSource, other: MatrixSource, metric: Metric) -> Float64Array:
    distances = np.empty(data.row_count)
    loader.kernels.compute_paired_distances(metric, data, other, None, distances)
    return distances


def compute_fingerprints(data: MatrixSource) -> Float64Array:
    """Return a number per row that is equal for equal rows, and seldom for others."""
    irrational_weights = 1 + np.sqrt(np.resize(GOLDEN_RATIO_SEQUENCE, data.column_count))
    origin = np.nan_to_num(copy_to_array(data, 0, 1), posinf=0, neginf=0) * 0.75 - 0.3
    metric = Metric(irrational_weights, data.column_count)
    return compute_row_distances(data, MatrixSource(origin), metric)


def estimate_copy_count(data: MatrixSource) -> float:
    """Estimate how many other rows equal a random row."""
    fingerprints = compute_fingerprints(sample_rows(data, DUPLICATE_SAMPLE_ROWS))
    counts = np.unique(fingerprints, return_counts=True, equal_nan=False)[1]
    return float((counts * (counts - 1)).sum() * data.row_count / len(fingerprints) ** 2)


def find_copy_classes(sources: Sequence[MatrixSource]) -> CopyClasses:
    """Partition the rows into classes whose members are equal in every one of `sources`.

    Equal rows may fall into several classes. A row that is not finite is a class of its own.
    """
    row_count = sources[0].row_count
    fingerprints = compute_fingerprints(sources[0])
    with np.errstate(over="ignore"):
        for source in sources[1:]:
            fingerprints = fingerprints * FINGERPRINT_MULTIPLIER + compute_fingerprints(source)
    order = fingerprints.argsort()
    fingerprints = fingerprints[order]
    repeats = (fingerprints[1:] == fingerprints[:-1]).nonzero()[0] + 1
    for source in sources:
        pairs = source.take_rows(order[repeats]), source.take_rows(order[repeats - 1])
        repeats = repeats[compute_row_distances(*pairs, Metric(None, source.column_count)) == 0]
    is_run_start = np.ones(row_count, bool)
    is_run_start[repeats] = False
    first_members = np.minimum.reduceat(order, is_run_start.nonzero()[0])
    is_first = np.zeros(row_count, bool)
    is_first[first_members] = True
    class_indices = np.empty(row_count, np.intp)
    class_indices[order] = (is_first.cumsum()[first_members] - 1)[is_run_start.cumsum() - 1]
    return CopyClasses(*order_by_group(class_indices, len(first_members)))


def find_first_copies(data: MatrixSource, copy_count: int) -> IndexArray:
    """Return ascending positions that include the first `copy_count` copies of every row."""
    members, offsets = find_copy_classes([data])
    is_kept = np.empty(len(members), bool)
    is_kept[members] = np.arange(len(members)) - offsets[:-1].repeat(np.diff(offsets)) < copy_count
    return is_kept.nonzero()[0]
