"""The distance kernels, for the layers that do not call kernels directly."""

from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader
from weuclid._typing import Array, Float64Array, IndexArray, ProgressCallback


def compute_distance_matrix(
    metric: Metric,
    a: MatrixSource,
    b: MatrixSource | None,
    out: Array,
    progress: ProgressCallback = None,
) -> None:
    """Fill `out` with the distance from each row of `a` to each row of `b`.

    If `b` is None, `out` receives the condensed distances between the rows of `a`.
    """
    loader.kernels.compute_distance_matrix(metric, a, b, out, progress)


def compute_paired_distances(
    metric: Metric,
    source: MatrixSource,
    other: MatrixSource,
    group_indices: IndexArray | None,
    out: Array,
) -> None:
    """Set ``out[i]`` to the distance from row i of `source` to row ``group_indices[i]`` of `other`.

    Without `group_indices`, `other` has either one row, or one row per row of `source`.
    """
    loader.kernels.compute_paired_distances(metric, source, other, group_indices, out)


def compute_contributions(
    metric: Metric,
    source: MatrixSource,
    other: MatrixSource,
    group_indices: IndexArray | None,
    out: Float64Array,
    *,
    out_rows: IndexArray | None,
    out_columns: IndexArray | None,
) -> None:
    """Write each element's weighted squared difference, pairing rows as `compute_paired_distances`.

    `out_rows` and `out_columns` map indices of `source` to indices of `out`, if they differ.
    """
    loader.kernels.compute_contributions(
        metric, source, other, group_indices, out, out_rows, out_columns
    )
