"""Column selection, weights, scaling and missing-value policy, applied to each input of a call."""

cimport cython
cimport numpy as cnp
from libc.math cimport frexp, sqrt

from weuclid._core.metric cimport (
    Metric, build_metric, check_column_values, drop_zero_weights
)
from weuclid._core.source cimport MatrixSource, check_indices
from weuclid._core.vectors cimport (
    allocate_float64_vector, allocate_index_vector, as_index_vector, get_float64_data,
    get_index_data
)
from weuclid._input.arrays cimport ArrayInput
from weuclid._input.readers cimport has_labels
from weuclid._input.weights cimport read_divisors, read_weights

import copy

import numpy as np

from weuclid._algorithms.column_scales import compute_scales, create_ones, divide_weights
from weuclid._algorithms.column_statistics import is_finite
from weuclid._algorithms.scaling import compute_spread, differs_from_row
from weuclid._input.column_names import (
    check_unique_names, find_included_columns, match_names, read_exclusions
)
from weuclid._input.finite_checks import find_non_finite, make_non_finite_error
from weuclid._input.record_labels import get_labels

cnp.import_array()

SCALE_HINT = "pass per-column scales from a reference table, such as scale=train.std()"
# Pickled estimators store these attributes by name: renaming one needs a new format version.
STATE_KEYS = (
    "names",
    "column_count",
    "missing",
    "included_indices",
    "excluded_names",
    "active_indices",
    "weights",
    "column_scales",
    "skip_weights",
    "divisors",
    "constant_row",
)
cdef object NUMPY_TRUE = np.True_
cdef object NUMPY_FALSE = np.False_


cdef int check_missing_policy(missing, tuple allowed) except -1:
    if missing not in allowed:
        raise ValueError(f"missing must be {' or '.join(map(repr, allowed))}, not {missing!r}")
    return 0


def check_missing(missing, *allowed):
    check_missing_policy(missing, allowed)


cpdef bint is_estimated(scale) noexcept:
    """Whether `scale` asks for the data's own standard deviations."""
    return scale is True or scale is NUMPY_TRUE


def check_can_estimate_scale(row_count, name):
    if row_count == 1:
        raise ValueError(f"scale=True needs at least 2 rows, but {name} has 1; {SCALE_HINT}")


cdef ArrayInput choose_reference_input(inputs):
    """The input whose columns define the spec: the first with explicit names and a fixed order."""
    cdef ArrayInput data
    cdef ArrayInput reference = None
    cdef int rank
    cdef int best_rank = 0
    for item in inputs:
        data = <ArrayInput?>item
        rank = 2 * data.is_mapping + (data.names is None or data.has_default_names)
        if reference is None or rank < best_rank:
            reference = data
            best_rank = rank
    if reference is None:
        raise ValueError("inputs must not be empty")
    return reference


@cython.no_gc
cdef class FeatureSpec:
    """Maps the columns of a call's inputs to the columns and weights that kernels receive.

    A column is *included* unless `exclude` names it, and *active* if it is included and has a
    positive weight and scale. Indices and names refer to the reference input.
    ``scale=True`` needs a pass over the data, so `standardize` applies it, not the constructor.

    Attributes
    ----------
    names, column_count
        Of all columns of the reference input.
    included_indices
        The included columns; None for all.
    active_indices
        The active columns, as indices into the included ones; None for all.
    excluded_names
        Names that other inputs may have or lack.
    weights
        Of the active columns, divided by their squared scales; None for all ones.
    column_scales
        Powers of two that multiply the active columns, where `weights` would leave their range.
    skip_weights
        With scaling, `weights` before the division.
    divisors
        With scaling, the scale of every column; 0 unless it is active.
    constant_row
        With ``scale=True``, the only distinct row if no column varied.
    """

    def __init__(
        self, inputs, w, missing, exclude=None, *, scale=False, V=None, bint allow_duplicates=False
    ):
        cdef ArrayInput reference = self.select_columns(inputs, exclude, missing)
        self.check_names(reference, w, scale, V, allow_duplicates)
        self.set_weights(reference, w, scale, V)

    cdef ArrayInput select_columns(self, inputs, exclude, missing):
        """Set the fields that do not depend on weights, and return the reference input."""
        cdef ArrayInput reference = choose_reference_input(inputs)
        self.names = reference.names
        self.column_count = reference.column_count
        self.missing = missing
        if exclude is None or (type(exclude) is tuple and not exclude):
            self.excluded_names = []
            return reference
        self.excluded_names = read_exclusions(exclude, reference)
        if self.excluded_names:
            self.included_indices = find_included_columns(self.excluded_names, reference, inputs)
        return reference

    cdef int check_names(self, ArrayInput reference, w, scale, V, bint allow_duplicates) except -1:
        """Raise if included names repeat, unless that is allowed and nothing is matched by name."""
        if self.names is None:
            return 0
        if allow_duplicates:
            for values in (w, scale, V):
                if has_labels(values) and get_labels(values) != self.names:
                    break
            else:
                return 0
        check_unique_names(self.get_names(self.included_indices), reference.name)
        return 0

    cdef int set_weights(self, ArrayInput reference, w, scale, V) except -1:
        """Read and validate `w`, and divide it by the given variances `V` or divisors `scale`."""
        cdef cnp.ndarray weights
        if w is not None:
            weights = read_weights(w, reference, self.included_indices)
            self.weight_range = check_column_values(
                weights, "weights", allow_zero=True, names=self.names, indices=self.included_indices
            )
            self.weights = weights
            if self.weight_range.zero_count:
                self.active_indices, self.weights = drop_zero_weights(weights)
                self.weight_range.zero_count = 0
            self.validated_weights = self.weights
        if V is not None:
            self.apply_given_divisors(reference, V, is_variance=True)
        if scale is False or scale is NUMPY_FALSE or is_estimated(scale):
            return 0
        if scale is None or (not cnp.PyArray_Check(scale) and np.isscalar(scale)):
            error_type = ValueError if isinstance(scale, str) else TypeError
            raise error_type(
                "scale must be False, True or one divisor per column (a mapping, Series or "
                f"array, such as train.std()), not {scale!r}"
            )
        return self.apply_given_divisors(reference, scale, is_variance=False)

    cdef int apply_given_divisors(self, ArrayInput reference, values, bint is_variance) except -1:
        """Divide the weights by `values` if they are variances, and otherwise by their squares."""
        cdef str argument = "V" if is_variance else "scale"
        cdef cnp.ndarray given = read_divisors(
            values, reference, self.included_indices, self.active_indices, argument
        )
        check_column_values(
            given, argument, allow_zero=not is_variance, names=self.names,
            indices=self.get_active_input_indices()
        )
        cdef Py_ssize_t count = cnp.PyArray_SIZE(given)
        cdef cnp.ndarray variances = given if is_variance else allocate_float64_vector(count)
        cdef cnp.ndarray divisors = allocate_float64_vector(count) if is_variance else given
        cdef cnp.ndarray exponents = allocate_index_vector(count)
        cdef Py_ssize_t column
        cdef double significand
        cdef int exponent = 0
        for column in range(count):
            if is_variance:
                get_float64_data(divisors)[column] = sqrt(get_float64_data(given)[column])
            else:  # the square of a scale may be outside the float64 range
                significand = frexp(get_float64_data(given)[column], &exponent)
                get_float64_data(variances)[column] = significand * significand
            get_index_data(exponents)[column] = 2 * exponent
        return self.divide_by_variances(variances, exponents, divisors)

    cdef int divide_by_variances(
        self, cnp.ndarray variances, cnp.ndarray exponents, cnp.ndarray divisors
    ) except -1:
        """Divide the weights by ``variances * 2 ** exponents``; deactivate columns of variance 0.

        The arguments are contiguous, with one entry per active column.
        """
        cdef Py_ssize_t count = cnp.PyArray_SIZE(variances)
        cdef Py_ssize_t column
        cdef bint has_zero = False
        weights = create_ones(count) if self.weights is None else self.weights
        for column in range(count):
            has_zero |= get_float64_data(variances)[column] == 0
        if has_zero:
            varying, variances = drop_zero_weights(variances)
            active = self.active_indices
            self.active_indices = varying if active is None else active.take(varying)
            weights = weights.take(varying)
            exponents = exponents.take(varying)
            divisors = divisors.take(varying)
        self.skip_weights = weights
        self.weights, self.column_scales = divide_weights(weights, variances, exponents)
        input_indices = self.get_active_input_indices()
        if input_indices is None:
            self.divisors = divisors
        else:
            self.divisors = np.zeros(self.column_count)
            self.divisors[input_indices] = divisors
        return 0

    def __getstate__(self):
        return {key: getattr(self, key) for key in STATE_KEYS}

    def __setstate__(self, state):
        self.names = state["names"]
        self.column_count = state["column_count"]
        self.missing = state["missing"]
        self.included_indices = state["included_indices"]
        self.excluded_names = state["excluded_names"]
        self.active_indices = state["active_indices"]
        self.weights = state["weights"]
        self.column_scales = state["column_scales"]
        self.skip_weights = state["skip_weights"]
        self.divisors = state["divisors"]
        self.constant_row = state["constant_row"]

    def get_state(self):
        """Return plain values and arrays, none of which shares memory with a user's argument."""
        state = self.__getstate__()
        for key in ("weights", "skip_weights", "divisors"):
            if state[key] is not None:
                state[key] = state[key].copy()
        return state

    @staticmethod
    def from_state(state):
        spec = FeatureSpec.__new__(FeatureSpec)
        spec.__setstate__(state)
        return spec

    cdef Py_ssize_t count_included(self) except -1:
        return self.column_count if self.included_indices is None else len(self.included_indices)

    cdef Py_ssize_t count_active(self) except -1:
        return self.count_included() if self.active_indices is None else len(self.active_indices)

    cdef get_active_input_indices(self):
        if self.included_indices is None:
            return self.active_indices
        if self.active_indices is None:
            return self.included_indices
        return self.included_indices.take(self.active_indices)

    @property
    def included_count(self):
        return self.count_included()

    @property
    def active_input_indices(self):
        """The indices of the active columns in the reference input; None for all."""
        return self.get_active_input_indices()

    @property
    def is_empty(self):
        return self.count_active() == 0

    def get_names(self, column_indices):
        """The names of the given columns, or of all if None. An unnamed column has its index."""
        names = range(self.column_count) if self.names is None else self.names
        if column_indices is None:
            return list(names)
        cdef cnp.ndarray vector = as_index_vector(column_indices)
        cdef const Py_ssize_t* indices = get_index_data(vector)
        cdef Py_ssize_t i
        check_indices("column indices", indices, cnp.PyArray_SIZE(vector), 0, len(names))
        return [names[indices[i]] for i in range(cnp.PyArray_SIZE(vector))]

    cpdef resolve_columns(self, ArrayInput data, bint allow_positional=False):
        """The indices of the active columns in `data`, or None for all, in order.

        With `allow_positional`, an input that shares no name with the spec is matched by position.
        """
        if data is None:
            raise TypeError("data must be an ArrayInput, got None")
        cdef bint by_name = data.is_mapping or (self.names is not None and data.names is not None)
        if by_name and data.names is not self.names and data.names != self.names:
            names = self.get_names(None)
            is_unrelated = set(names).isdisjoint(data.names or ())
            if not (is_unrelated and (allow_positional or data.has_default_names)):
                required = self.get_names(self.get_active_input_indices())
                check_unique_names(required, f"the input matched with {data.name}")
                optional = {*self.excluded_names, *names}.difference(required)
                return match_names(required, optional, data)
        if data.column_count == self.column_count:
            return self.get_active_input_indices()
        if data.column_count == self.count_included():
            return self.active_indices
        raise ValueError(
            "the inputs must have the same number of columns, "
            f"but {data.name} has {data.column_count} where {self.count_included()} are expected"
        )

    cpdef MatrixSource create_source(self, ArrayInput data, bint allow_positional=False):
        """A source of the active columns of `data`, in the order of `weights`."""
        column_indices = self.resolve_columns(data, allow_positional)
        if self.count_active() == 0:  # one constant column gives the same distances, all zero
            self.check_equals_constant_row(data, allow_positional)
            return MatrixSource(np.broadcast_to(0.0, (data.row_count, 1)))
        cdef MatrixSource source = data.create_source(column_indices)
        return source if self.column_scales is None else source.scale_columns(self.column_scales)

    cdef int check_equals_constant_row(self, ArrayInput data, bint allow_positional) except -1:
        """Raise if `data` differs from `constant_row`, as no column has a scale to divide by."""
        if self.constant_row is None:
            return 0
        unscaled = copy.copy(self)
        unscaled.active_indices = self.constant_row["active_indices"]
        unscaled.check_finite(data, allow_positional)
        source = unscaled.create_source(data, allow_positional)
        if differs_from_row(source, self.constant_row["values"], self.constant_row["bits"]):
            raise ValueError(
                f"scale=True found no column that varies, so the distance to {data.name}, "
                f"which differs, is undefined; {SCALE_HINT}"
            )
        return 0

    cpdef Metric create_metric(self, bint squared=False, missing=None):
        """A new metric for the sources of `create_source`. `missing` overrides the spec's."""
        cdef Py_ssize_t count = self.count_active()
        if missing is None:
            missing = self.missing
        if count == 0:
            return build_metric(None, 1, missing, squared, None, NULL)
        return build_metric(
            self.weights, count, missing, squared, self.skip_weights,
            &self.weight_range if self.weights is self.validated_weights else NULL
        )

    def standardize(self, sources):
        """Divide the weights by the columns' variances; False if NaN or inf leaves one unknown."""
        return self.count_active() == 0 or self.apply_variances(compute_spread(sources))

    def apply_variances(self, spread):
        """As `standardize`, given the `ColumnSpread` of the active columns."""
        scales = compute_scales(spread, allow_missing=self.missing == "skip")
        if scales is None:
            return False
        variances, exponents, divisors = scales
        active = self.active_indices
        self.divide_by_variances(variances, exponents, divisors)
        if self.count_active() == 0:
            self.constant_row = {
                "active_indices": np.arange(self.count_included()) if active is None else active,
                "values": np.array(spread.means),
                "bits": spread.significand_bits,
            }
        return True

    def check_finite(
        self, ArrayInput data, bint allow_positional=False, suggest_skip=True, first_row=0
    ):
        """Raise ValueError for the first inf in an active column, or NaN unless it is skipped.

        `first_row` is added to the reported row index.
        """
        if self.count_active() == 0:
            return
        column_indices = self.resolve_columns(data, allow_positional)
        source = data.create_source(column_indices)
        allow_nan = self.missing == "skip"
        if is_finite(source, allow_nan=allow_nan):
            return
        found = find_non_finite(source, allow_nan=allow_nan)
        if found is not None:
            row_index, column_index, value = found
            if column_indices is not None:
                column_index = int(column_indices[column_index])
            raise make_non_finite_error(
                data, first_row + row_index, column_index, value, suggest_skip=suggest_skip
            )

    def raise_if_non_finite(
        self, Metric metric not None, inputs, *, allow_positional=False, suggest_skip=True
    ):
        """Raise ValueError if a kernel stopped early because `metric` met NaN or inf."""
        if not metric.params.found_non_finite:
            return
        for data in inputs:
            if data is not None:
                self.check_finite(data, allow_positional, suggest_skip)
        raise ValueError(
            "non-finite intermediate value with finite input: a center is NaN or inf, "
            "or column scaling (scale=True) overflowed float64"
        )


cdef FeatureSpec build_scipy_spec(inputs, w, missing, exclude, scale, V):
    """The spec of SciPy's functions, which accept duplicate column names and empty inputs."""
    cdef FeatureSpec spec = FeatureSpec.__new__(FeatureSpec)
    cdef ArrayInput reference = spec.select_columns(inputs, exclude, missing)
    spec.check_names(reference, w, scale, V, allow_duplicates=True)
    spec.set_weights(reference, w, scale, V)
    return spec


cpdef FeatureSpec build_table_spec(inputs, w, exclude, scale, missing):
    """The spec of the table functions and estimators. ``scale=True`` measures ``inputs[0]``."""
    check_missing_policy(missing, ("raise", "skip"))
    cdef FeatureSpec spec = FeatureSpec.__new__(FeatureSpec)
    cdef ArrayInput reference = spec.select_columns(inputs, exclude, missing)
    spec.check_names(reference, w, scale, None, allow_duplicates=False)
    spec.set_weights(reference, w, scale, None)
    cdef ArrayInput data = inputs[0]
    if data.row_count == 0:
        raise ValueError(f"{data.name} has no rows")
    if spec.count_included() == 0:
        raise ValueError(f"{data.name} has 0 columns; at least 1 is required")
    if missing == "skip":  # with "raise", the kernels detect non-finite values
        for item in inputs:
            spec.check_finite(item)
    if is_estimated(scale):
        check_can_estimate_scale(data.row_count, data.name)
        if not spec.standardize([spec.create_source(data)]):
            spec.check_finite(data)
    return spec
