"""The base class of all inputs, and sources over the 2-D arrays that store them."""

cimport numpy as cnp

from weuclid._core.source cimport MatrixLayout, MatrixSource, check_indices
from weuclid._core.vectors cimport (
    allocate_index_vector, as_index_vector, get_float64_data, get_index_data
)

import numpy as np

from weuclid._input.conversion import as_array, as_values  # no-cython-lint
from weuclid._input.dtypes import check_dtype, read_numpy_column
from weuclid._input.type_checks import get_library_name, is_dask_collection  # no-cython-lint

cnp.import_array()

# Elements. Copying this many selected values takes less time than the job that a kernel would run
# to gather them.
cdef Py_ssize_t MAX_GATHERED_ELEMENTS = 2048
cdef tuple FIELD_NAMES = (
    "array", "name", "names", "index", "library", "column_labels", "row_count", "column_count",
    "is_mapping", "has_default_names"
)


cdef bint is_numeric_ndarray(values) noexcept:
    """Whether `values` is an ndarray, not a subclass, with a dtype that kernels read."""
    if not cnp.PyArray_CheckExact(values):
        return False
    cdef int type_number = cnp.PyArray_TYPE(<cnp.ndarray>values)
    return type_number <= cnp.NPY_DOUBLE or type_number == cnp.NPY_FLOAT16


cdef class ArrayInput:
    """Rows of values, with optional column names. This class reads a 2-D array.

    Attributes
    ----------
    name
        The argument's name, for error messages.
    names
        The column names by which inputs are matched, or None to match by position.
    column_labels
        For error messages only: the pandas index of a Series that is matched by position.
    index
        The pandas row labels, or None.
    library
        The name of the module that a table came from, or None.
    is_mapping
        The order of the columns is arbitrary, so their names must match even against an array.
    has_default_names
        If none of the names match, the columns are matched by position.
    """

    def __init__(self, array, name, names=None):
        self.array = array
        self.name = name
        self.names = names
        self.row_count, self.column_count = array.shape

    def __getstate__(self):
        return {key: getattr(self, key) for key in FIELD_NAMES} | getattr(self, "__dict__", {})

    def __setstate__(self, state):
        for key, value in state.items():
            setattr(self, key, value)

    def get_column_name(self, column_index):
        return column_index if self.names is None else self.names[column_index]

    def describe_column(self, column_index):
        return f"column {self.get_column_name(column_index)!r} of {self.name}"

    def get_column(self, column_index):
        """One column without conversion, whatever its dtype."""
        return self.array[:, column_index]

    def slice_rows(self, start, stop):
        """Rows `start` to `stop`, in the caller's type."""
        return self.array[start:stop]

    cpdef MatrixSource create_source(self, column_indices):
        """A source of the given columns, or of all if None. Only those have to be numeric."""
        cdef MatrixSource source = MatrixSource.__new__(MatrixSource)
        array = self.array
        mask = None
        if not is_numeric_ndarray(array):
            if not cnp.PyArray_CheckExact(array):
                mask = np.ma.getmaskarray(array)
                array = np.ma.getdata(array)
            if array.dtype.kind == "O":
                return create_object_source(self, array, mask, column_indices)
            check_dtype(array.dtype, self.name)
        source.set_array(array, mask)
        if column_indices is None:
            return source
        if (
            source.layout.has_contiguous_rows
            and not source.layout.is_column_major
            and source.layout.row_count * len(column_indices) <= MAX_GATHERED_ELEMENTS
        ):
            source.set_array(gather_columns(&source.layout, as_index_vector(column_indices)), None)
            return source
        return source.select_columns(column_indices)

    def wrap_column(self, values, name):
        """A result with one value per row, in the caller's type."""
        return values

    def wrap_matrix(self, values, column_indices):
        """A result with one value per element of the given columns, in the caller's type."""
        return values


cdef ArrayInput wrap_array(array, name):
    """`ArrayInput(array, name)` for a 2-D ndarray, without the cost of a Python call."""
    cdef ArrayInput data = ArrayInput.__new__(ArrayInput)
    data.array = array
    data.name = name
    data.row_count = cnp.PyArray_DIM(<cnp.ndarray?>array, 0)
    data.column_count = cnp.PyArray_DIM(<cnp.ndarray>array, 1)
    return data


cdef cnp.ndarray gather_columns(const MatrixLayout* layout, cnp.ndarray column_indices):
    """Copy some columns of a native float64 array with contiguous rows."""
    cdef cnp.npy_intp[2] shape = [layout.row_count, cnp.PyArray_SIZE(column_indices)]
    cdef const Py_ssize_t* indices = get_index_data(column_indices)
    check_indices("column indices", indices, shape[1], 0, layout.column_count)
    cdef cnp.ndarray gathered = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
    cdef double* out = get_float64_data(gathered)
    cdef const double* values
    cdef Py_ssize_t row, column
    for row in range(shape[0]):
        values = <const double*>(layout.chunks.data + row * layout.chunks.stride)
        for column in range(shape[1]):
            out[column] = values[indices[column]]
        out += shape[1]
    return gathered


cdef MatrixSource create_object_source(ArrayInput data, objects, mask, column_indices):
    """Convert each selected column of an object array to its own numeric dtype."""
    columns = []
    for index in range(data.column_count) if column_indices is None else column_indices.tolist():
        column_mask = None if mask is None else mask[:, index]
        description = data.describe_column(index)
        columns.append(read_numpy_column(objects[:, index], column_mask, description))
    return MatrixSource.from_columns(data.row_count, columns)


cdef MatrixSource select_block_columns(block, cnp.ndarray offsets):
    """A source over the rows `offsets` of `block`, which has shape (columns, rows)."""
    cdef MatrixSource source = MatrixSource(block.T)
    cdef Py_ssize_t count = cnp.PyArray_SIZE(offsets)
    cdef cnp.ndarray own_offsets = allocate_index_vector(count)  # the frame may change its array
    cdef bint is_identity = count == source.layout.column_count
    cdef Py_ssize_t column
    for column in range(count):
        get_index_data(own_offsets)[column] = get_index_data(offsets)[column]
        is_identity &= get_index_data(offsets)[column] == column
    return source if is_identity else source.select_columns(own_offsets)


def create_block_source(
    ArrayInput table not None, list blocks not None, block_indices, block_offsets, column_indices
):
    """A source over a table whose column j is ``blocks[block_indices[j]][block_offsets[j]]``.

    Selects `column_indices`, or all columns if None. A column whose block is not a numeric ndarray
    is read with ``table.read_column``.
    """
    if column_indices is not None:
        block_indices = block_indices.take(column_indices)
        block_offsets = block_offsets.take(column_indices)
    cdef cnp.ndarray indices = as_index_vector(block_indices)
    cdef cnp.ndarray offsets = as_index_vector(block_offsets)
    cdef Py_ssize_t count = min(cnp.PyArray_SIZE(indices), cnp.PyArray_SIZE(offsets))
    cdef const Py_ssize_t* index_data = get_index_data(indices)
    cdef bint has_one_block = count > 0
    cdef Py_ssize_t column
    for column in range(count):
        has_one_block &= index_data[column] == index_data[0]
    if has_one_block and is_numeric_ndarray(blocks[index_data[0]]):
        return select_block_columns(blocks[index_data[0]], offsets)
    columns = []
    for column in range(count):
        block = blocks[index_data[column]]
        if is_numeric_ndarray(block):
            columns.append((block, get_index_data(offsets)[column]))
        else:
            index = column if column_indices is None else int(column_indices[column])
            columns.append(table.read_column(index))
    return MatrixSource.from_columns(table.row_count, columns)
