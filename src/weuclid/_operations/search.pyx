"""`nearest`, `farthest` and `within` on in-memory inputs."""

cimport numpy as cnp

from weuclid._core.metric cimport Metric
from weuclid._core.source cimport MatrixSource
from weuclid._core.vectors cimport get_float64_data
from weuclid._input.arrays cimport ArrayInput
from weuclid._input.feature_spec cimport FeatureSpec, build_table_spec, check_missing_policy
from weuclid._input.readers cimport read_rows
from weuclid._operations.options cimport SearchConstraints, TableOptions

import numpy as np

from weuclid._algorithms import search
from weuclid._algorithms.constrained_search import plan_search
from weuclid._algorithms.matching import match_greedily
from weuclid._algorithms.search_index import Index
from weuclid._algorithms.search_types import SearchOptions
from weuclid._operations.query_weights import has_weight_rows, read_weight_matrix, scale_weights
from weuclid._operations.search_groups import exclude_group_columns, read_groups
from weuclid._operations.search_options import (
    ResolvedConstraints, align_to_rows, check_replace, read_mask
)
from weuclid._results import Matches, Neighbors
from weuclid._runtime.progress import create_progress_bar

cnp.import_array()


cpdef check_k(k, available, argument="k"):
    if not isinstance(k, (int, cnp.integer)) or isinstance(k, bool):
        raise TypeError(f"{argument} must be an integer, not {k!r}")
    if not 1 <= int(k) <= available:
        raise ValueError(
            f"{argument} must be from 1 to the number of rows available, {available}, not {k}"
        )
    return int(k)


cpdef cnp.ndarray read_radii(radius, query_count):
    """Return `radius` as an array with one value, or with one per query."""
    given = np.asarray(radius)
    if given.dtype.kind not in "fiu":
        raise TypeError(f"radius must be a number, or one per query, not {radius!r}")
    if given.shape not in ((), (query_count,)):
        raise ValueError(
            f"radius must be one number, or one for each of the {query_count} queries, "
            f"but has shape {given.shape}"
        )
    cdef cnp.ndarray radii = cnp.PyArray_Ravel(
        cnp.PyArray_Cast(given, cnp.NPY_FLOAT64), cnp.NPY_CORDER
    )
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(radii)):
        if not get_float64_data(radii)[i] >= 0:
            raise ValueError(f"radius must be zero or more, not {radii[i]}")
    return radii


cdef class NeighborQuery:
    """Queries against an index. `data` is None where it was checked earlier."""

    cdef FeatureSpec spec
    cdef ArrayInput data, queries
    cdef MatrixSource source
    cdef object index, constraints
    cdef Py_ssize_t row_count

    def __cinit__(self, FeatureSpec spec not None, index, ArrayInput data, ArrayInput queries):
        self.spec = spec
        self.index = index
        self.data = data
        self.queries = queries
        self.source = None if queries is None else spec.create_source(queries)
        self.row_count = (<MatrixSource?>index.data).layout.row_count

    cpdef constrain(self, constraints):
        """Apply `constraints`. A constrained search skips rows, so all are validated first."""
        if self.spec.missing == "raise":
            for each in filter(None, (self.data, self.queries)):
                self.spec.check_finite(each)
        self.constraints = constraints

    cdef search_constrained(self, find, metric, options):
        """Return the result of `find`, or of matching, and the metric that it used."""
        constraints = self.constraints
        options = options._replace(
            radii=constraints.radii if options.radii is None else options.radii,
            allowed=constraints.allowed,
            query_groups=constraints.query_groups,
            query_weights=constraints.query_weights,
        )
        groups = constraints.row_groups
        if not constraints.replace:
            return match_greedily(self.index.data, metric, self.source, options, groups), metric
        problem = plan_search(self.index, metric, self.source, options, groups)
        return find(*problem), problem.metric

    cdef run_search(self, find, options, show_progress=False):
        """Call `find`, a function of the module `search`, and raise if it met NaN or inf."""
        if show_progress:
            with create_progress_bar(True, "search") as report_progress:
                return self.run_search(find, options._replace(progress=report_progress))
        cdef Metric metric = self.spec.create_metric()
        if self.constraints is None:
            result = find(self.index, metric, self.source, options)
        else:
            result, metric = self.search_constrained(find, metric, options)
        if metric.params.found_non_finite:
            self.spec.raise_if_non_finite(metric, (self.data, self.queries))
        return result

    def find_top_k(self, k, *, farthest=False, progress=False, argument="k"):
        """Return the distances and indices of each query's `k` best rows."""
        k = check_k(k, self.row_count - (self.queries is None), argument)
        return self.run_search(search.find_top_k, SearchOptions(k, farthest), progress)

    def find_neighbors(self, k, *, farthest, progress):
        distances, indices = self.find_top_k(k, farthest=farthest, progress=progress)
        return Neighbors(distances, indices, self.data, self.queries)

    def compute_labels(self):
        """Each query's nearest row, for callers that need no distance."""
        metric = self.spec.create_metric()
        labels = search.find_nearest_indices(self.index, metric, self.source)
        self.spec.raise_if_non_finite(metric, (self.data, self.queries))
        return labels

    cdef read_query_radii(self, radius):
        radius = align_to_rows(radius, self.queries or self.data, "radius")
        return read_radii(radius, self.row_count if self.source is None else self.source.row_count)

    def find_within_radius(self, radius, *, progress=False):
        options = SearchOptions(0, False, self.read_query_radii(radius))
        distances, indices, offsets = self.run_search(search.find_within_radius, options, progress)
        return Matches(distances, indices, offsets, self.row_count, self.data, self.queries)


def create_query(
    data, queries, TableOptions options not None, SearchConstraints constraints not None, *,
    bint allow_empty=False
):
    """Read and validate the arguments of a search. `allow_empty` accepts data without rows."""
    cdef ArrayInput rows = read_rows(data, "data")
    cdef ArrayInput query_rows = None if queries is None else read_rows(queries, "queries", True)
    cdef FeatureSpec spec
    inputs = (rows,) if query_rows is None else (rows, query_rows)
    w = options.w
    exclude = options.exclude
    by = constraints.by
    row_groups = query_groups = weight_matrix = allowed = radii = None
    if by is not None:
        exclude = exclude_group_columns(exclude, by, rows, query_rows)
        row_groups, query_groups = read_groups(by, constraints.query_by, rows, query_rows)
    elif constraints.query_by is not None:
        raise ValueError("query_by needs by, which gives the groups of data")
    if w is not None and has_weight_rows(w):
        spec = FeatureSpec(inputs, None, options.missing, exclude)
        weight_matrix = read_weight_matrix(w, spec, query_rows or rows, "w", ignores_excluded=True)
        w = weight_matrix.max(axis=0, initial=0)  # a column is active if any query uses it
    if allow_empty and rows.row_count == 0:
        check_missing_policy(options.missing, ("raise", "skip"))
        spec = FeatureSpec(inputs, w, options.missing, exclude, scale=options.scale)
        spec.check_finite(query_rows or rows)
    else:
        spec = build_table_spec(inputs, w, exclude, options.scale, options.missing)
    index = Index(spec.create_source(rows))
    cdef NeighborQuery query = NeighborQuery(spec, index, rows, query_rows)
    if (
        by is constraints.where is constraints.radius is weight_matrix is None
        and constraints.replace is True
    ):
        return query
    if constraints.where is not None:
        allowed = read_mask(align_to_rows(constraints.where, rows, "where"), rows.row_count)
    query_weights = None if weight_matrix is None else scale_weights(weight_matrix, spec)
    if constraints.radius is not None:
        radii = query.read_query_radii(constraints.radius)
    replace = check_replace(constraints.replace, has_queries=query_rows is not None)
    query.constrain(
        ResolvedConstraints(allowed, query_weights, row_groups, query_groups, radii, replace)
    )
    return query
