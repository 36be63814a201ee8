"""`cdist` and `pdist` on in-memory inputs."""

cimport numpy as cnp

from weuclid._core.metric cimport Metric
from weuclid._core.source cimport MatrixSource
from weuclid._input.feature_spec cimport (
    FeatureSpec, build_scipy_spec, check_missing_policy, is_estimated
)
from weuclid._input.readers cimport drop_series_labels, read_rows
from weuclid._operations.options cimport MatrixOptions

import numpy as np

from weuclid._algorithms.distances import compute_distance_matrix
from weuclid._runtime.memory import allocate_result
from weuclid._runtime.progress import create_progress_bar

cnp.import_array()

ALIASES = {
    "euclidean": ["e", "eu", "euclid"],
    "sqeuclidean": ["sqe", "sqeuclid"],
    "seuclidean": ["s", "se"],
    "minkowski": ["m", "mi", "pnorm"],
}
METRICS = {alias: name for name, aliases in ALIASES.items() for alias in [name, *aliases]}
RESULT_DTYPES = np.dtype(np.float64), np.dtype(np.float32)
ALLOCATION_ERROR_HINT = (
    "use nearest() or within() to keep only the close pairs, or pass a memory map as out="
)
# Elements. A result of up to 8 MB needs no allocation hint, and skips the Python call that adds it.
MAX_SMALL_RESULT_SIZE = 1 << 20


cpdef str resolve_metric_name(MatrixOptions options):
    """Return the metric's canonical name, and raise if the other options do not suit it."""
    metric = options.metric
    p = options.p
    check_missing_policy(options.missing, ("propagate", "skip", "raise"))
    cdef str name = None
    if isinstance(metric, str):
        name = (<dict>METRICS).get(metric) or METRICS.get(metric.lower())
    if p != 2 and name not in (None, "minkowski"):
        raise TypeError(f"p belongs to metric 'minkowski', not {name!r}")
    if name is None or p != 2:
        raise TypeError(f"metric must be a string or a callable, not {type(metric).__name__}")
    if name == "seuclidean":
        if options.w is not None:
            raise TypeError("metric 'seuclidean' takes V, not w; pass w / V as w to 'euclidean'")
        if options.scale is not False:
            raise TypeError("metric 'seuclidean' takes V, not scale; pass scale to 'euclidean'")
    elif options.V is not None:
        raise TypeError(f"V belongs to metric 'seuclidean', not {name!r}")
    return name


cpdef resolve_result_dtype(dtype):
    resolved = np.dtype(dtype)
    if resolved not in RESULT_DTYPES:
        raise ValueError(f"the result's dtype must be float64 or float32, not {resolved}")
    return resolved


cdef int check_out(out, tuple shape, dtype, list arguments) except -1:
    """Raise unless `out` can hold the result and overlaps none of the arrays in `arguments`."""
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    out_dtype = resolve_result_dtype(out.dtype)
    if dtype is not None and resolve_result_dtype(dtype) != out_dtype:
        raise ValueError(f"out has dtype {out.dtype}, but dtype={np.dtype(dtype)} was asked for")
    if not cnp.PyArray_ISCARRAY(<cnp.ndarray>out):
        raise ValueError("out must be C-contiguous, aligned and writeable")
    for argument in arguments:
        if cnp.PyArray_Check(argument) and np.shares_memory(out, argument):
            raise ValueError("out overlaps an input; pass a separate array")
    return 0


cdef allocate_matrix(tuple shape, dtype):
    """An uninitialized result with 1 or 2 dimensions; float64 if `dtype` is None."""
    cdef cnp.npy_intp[2] dimensions
    size = shape[0] * shape[1] if len(shape) == 2 else shape[0]
    if dtype is None and 0 < size <= MAX_SMALL_RESULT_SIZE:
        dimensions[0] = shape[0]
        dimensions[1] = shape[len(shape) - 1]
        return cnp.PyArray_EMPTY(len(shape), dimensions, cnp.NPY_FLOAT64, 0)
    return allocate_result(shape, resolve_result_dtype(dtype), ALLOCATION_ERROR_HINT)


cpdef list read_inputs(tuple arrays):
    """Read the two arguments of `cdist`, or the one of `pdist`."""
    cdef tuple names = ("XA", "XB") if len(arrays) == 2 else ("X",)
    return [
        read_rows(drop_series_labels(arrays[i], names[i]), names[i]) for i in range(len(names))
    ]


cpdef FeatureSpec build_matrix_spec(inputs, MatrixOptions options):
    return build_scipy_spec(
        inputs, options.w, options.missing, options.exclude, options.scale, options.V
    )


cpdef bint needs_variances(str name, MatrixOptions options) except -1:
    """Whether the columns are scaled by variances estimated from the inputs."""
    return options.V is None if name == "seuclidean" else is_estimated(options.scale)


cpdef tuple prepare_sources(tuple arrays, str name, MatrixOptions options):
    """Return the sources and their metric, which is None if NaN or inf makes a variance unknown."""
    cdef list inputs = read_inputs(arrays)
    cdef FeatureSpec spec = build_matrix_spec(inputs, options)
    sources = [spec.create_source(data, True) for data in inputs]
    missing = spec.missing
    if missing == "raise":  # the matrix kernel does not detect non-finite values
        missing = "propagate"
        for data in inputs:
            spec.check_finite(data, allow_positional=True)
    if needs_variances(name, options):
        active_indices = spec.active_indices
        if not spec.standardize(sources):
            return sources, None
        if spec.active_indices is not active_indices or spec.column_scales is not None:
            sources = [spec.create_source(data, True) for data in inputs]
    return sources, spec.create_metric(name == "sqeuclidean", missing)


def compute_matrix(tuple arrays not None, MatrixOptions options not None):
    """The distance matrix between two `arrays`, or the condensed matrix of one."""
    cdef list sources
    cdef Metric metric
    sources, metric = prepare_sources(arrays, resolve_metric_name(options), options)
    cdef MatrixSource first = sources[0]
    cdef MatrixSource second = sources[1] if len(sources) == 2 else None
    cdef object row_count = first.layout.row_count  # a Python int, whose product cannot overflow
    if second is None:
        shape = (row_count * (row_count - 1) // 2,)
    else:
        shape = (row_count, second.layout.row_count)
    out = options.out
    dtype = options.dtype
    if out is None:
        out = allocate_matrix(shape, dtype)
    else:
        arguments = [*arrays, options.w, options.V, options.scale]
        for source in sources:
            arguments += source.get_base_arrays()
        if metric is not None:
            arguments.append(metric.weights)
        check_out(out, shape, dtype, arguments)
    if metric is None:
        out.fill(np.nan)
    elif options.progress:
        with create_progress_bar(True, "distances") as report_progress:
            compute_distance_matrix(metric, first, second, out, report_progress)
    else:
        compute_distance_matrix(metric, first, second, out)
    return out
