"""`distance_to` and `contributions` on in-memory inputs."""

cimport numpy as cnp

from weuclid._core.metric cimport Metric
from weuclid._core.source cimport MatrixSource
from weuclid._core.vectors cimport allocate_float64_vector
from weuclid._input.arrays cimport ArrayInput
from weuclid._input.feature_spec cimport FeatureSpec, build_table_spec
from weuclid._input.readers cimport read_rows
from weuclid._operations.options cimport TableOptions

from weuclid._algorithms.column_statistics import (
    choose_component_count, compute_centers, iterate_group_batches
)
from weuclid._algorithms.distances import compute_contributions, compute_paired_distances
from weuclid._input.column_names import find_columns, read_exclusions
from weuclid._input.groups import compute_group_indices, drop_level_names, get_group_keys

cnp.import_array()


cdef ArrayInput read_targets(to, by, ArrayInput data):
    """Read `to` as one record or one row per row of `data`; None if it names a statistic."""
    if isinstance(to, str):
        if to not in ("mean", "median"):
            raise ValueError(
                f'to must be "mean", "median", one record or one row per row of data, not {to!r}'
            )
        return None
    if by is not None:
        raise ValueError('by needs to="mean" or to="median", not a record or table')
    cdef ArrayInput targets = read_rows(to, "to", True)
    if targets.row_count != 1 and targets.row_count != data.row_count:
        raise ValueError(
            f"to must be one record or have one row per row of data ({data.row_count}), "
            f"but has {targets.row_count} rows; use cdist(data, to) to measure all pairs"
        )
    return targets


cdef class CenterDistancePlan:
    """The rows of a table, and the center, record or paired row that each is compared with.

    A subclass may set `data`, `spec`, `metric` and `source` itself, and override `iterate_batches`.
    """

    cdef public ArrayInput data
    cdef public FeatureSpec spec
    cdef public Metric metric
    cdef public MatrixSource source
    cdef public object to, inputs, group_indices, group_count

    def __init__(self, data, to, by, TableOptions options not None):
        self.data = read_rows(data, "data")
        self.to = to
        targets = read_targets(to, by, self.data)
        self.inputs = (self.data,) if targets is None else (self.data, targets)
        exclude = options.exclude
        if by is not None:
            group_keys = get_group_keys(by, self.data)
            column_keys = drop_level_names(group_keys, self.data)
            find_columns(column_keys, self.data, "by")  # raises for an unknown name
            exclude = [*read_exclusions(exclude, self.data), *column_keys]
        self.spec = build_table_spec(
            self.inputs, options.w, exclude, options.scale, options.missing
        )
        self.metric = self.spec.create_metric()
        self.source = self.spec.create_source(self.data)
        self.group_count = 1
        if by is not None:
            self.group_indices, self.group_count = compute_group_indices(by, group_keys, self.data)

    def iterate_batches(self):
        """Yield (row indices or None for all, those rows, centers, each row's center index).

        Without center indices, there is one center or one per row. Raises after the last batch if
        a kernel met NaN or inf.
        """
        source = self.source
        if not isinstance(self.to, str):
            yield None, source, self.spec.create_source(self.inputs[1]), None
        else:
            component_count = choose_component_count(
                source, self.group_count, self.metric.skip_missing
            )
            for row_indices, group_indices, group_count in iterate_group_batches(
                self.group_indices, self.group_count, source.column_count, component_count
            ):
                rows = source if row_indices is None else source.take_rows(row_indices)
                centers = compute_centers(
                    source, self.to, row_indices, group_indices, group_count, component_count
                )
                yield row_indices, rows, centers, group_indices
                centers = None  # released before the next batch's are allocated
        if self.metric.params.found_non_finite:
            self.spec.raise_if_non_finite(self.metric, self.inputs)

    def compute_distances(self):
        """One distance per row, in the caller's type."""
        distances = allocate_float64_vector(self.data.row_count)
        for row_indices, rows, centers, group_indices in self.iterate_batches():
            out = distances if row_indices is None else allocate_float64_vector(len(row_indices))
            compute_paired_distances(self.metric, rows, centers, group_indices, out)
            if row_indices is not None:
                distances[row_indices] = out
            centers = None
        return self.data.wrap_column(distances, "distance")

    def compute_contributions(self):
        """The weighted squared difference of each included element, in the caller's type."""
        cdef FeatureSpec spec = self.spec
        cdef cnp.npy_intp[2] shape = [self.data.row_count, spec.count_included()]
        cdef bint is_column_major = (
            self.data.library is not None or self.source.layout.is_column_major
        )
        if spec.active_indices is None:
            terms = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, is_column_major)
        else:
            terms = cnp.PyArray_ZEROS(2, shape, cnp.NPY_FLOAT64, is_column_major)
        for row_indices, rows, centers, group_indices in self.iterate_batches():
            if spec.count_active():  # otherwise the batch has only validated `to`
                compute_contributions(
                    self.metric, rows, centers, group_indices, terms, out_rows=row_indices,
                    out_columns=spec.active_indices
                )
            centers = None
        return self.data.wrap_matrix(terms, spec.included_indices)
