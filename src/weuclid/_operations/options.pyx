"""The keyword arguments of the public functions, grouped to pass them between layers.

The classes are compiled because creating a named tuple is a tenth of the time of a small call.
"""


cdef class Options:
    """Unpacks, pickles and copies the attributes in `_fields` as a named tuple would."""

    def __iter__(self):
        return iter([getattr(self, name) for name in self._fields])

    def __reduce__(self):
        return type(self), tuple(self)

    def _replace(self, **changes):
        return type(self)(**dict(zip(self._fields, self), **changes))


cdef class TableOptions(Options):
    """Weights, excluded columns, scaling and missing-value policy, as in `distance_to`."""

    _fields = ("w", "exclude", "scale", "missing")

    def __cinit__(self, w, exclude, scale, missing):
        self.w = w
        self.exclude = exclude
        self.scale = scale
        self.missing = missing


cdef class MatrixOptions(Options):
    """The arguments of `cdist` and `pdist`, apart from their inputs."""

    _fields = ("metric", "out", "w", "V", "p", "dtype", "exclude", "scale", "missing", "progress")

    def __cinit__(self, metric, out, w, V, p, dtype, exclude, scale, missing, progress):
        self.metric = metric
        self.out = out
        self.w = w
        self.V = V
        self.p = p
        self.dtype = dtype
        self.exclude = exclude
        self.scale = scale
        self.missing = missing
        self.progress = progress


cdef class SearchConstraints(Options):
    """The arguments of `nearest` that limit which rows a query may get, as the caller gave them."""

    _fields = ("by", "query_by", "where", "radius", "replace")

    def __cinit__(self, by, query_by, where, radius=None, replace=True):
        self.by = by
        self.query_by = query_by
        self.where = where
        self.radius = radius
        self.replace = replace
