"""Encodes a column of group labels of any type as indices, one block of rows at a time.

Each `encode_*` function inserts labels into a `HashTable` and gives -1 for a missing label.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from weuclid._input.arrays import as_array, get_library_name
from weuclid._input.hash_table import HashTable
from weuclid._typing import Array, IndexArray

# Rows per block: a few ms between signal checks, with temporary arrays that stay in the L2 cache.
BLOCK_ROWS = 1 << 16
OBJECT_BLOCK_ROWS = 1 << 14  # rows; a Python object takes up to 2 us and 200 bytes to create
MAX_BLOCK_BYTES = 1 << 22  # of text that is copied; bounds a block of long labels
MAX_POLARS_LIST_ROWS = 2048  # rows; fewer strings become objects faster than Polars joins them
NEVER_MISSING_TYPES = {str, int, bytes}


def iterate_slices(row_count: int, block_rows: int = BLOCK_ROWS) -> Iterator[slice]:
    return (slice(start, start + block_rows) for start in range(0, row_count, block_rows))


def is_missing_label(label: Any) -> bool:
    """None, NaN, NaT, pandas' NA, or a tuple that contains one of them."""
    if isinstance(label, tuple):
        return any(map(is_missing_label, label))
    return label is None or type(label).__name__ == "NAType" or bool(label != label)


def make_hashable(label: Any) -> Any:
    """The value of a list or struct column, as nested tuples."""
    if isinstance(label, dict):
        label = list(label.values())
    return tuple(map(make_hashable, label)) if isinstance(label, list) else label


def make_unhashable_error(error: TypeError) -> ValueError:
    return ValueError(
        f"by must be column names or one label per row, but has an {error}; "
        "combine several label arrays with list(zip(a, b))"
    )


def unwrap_labels(labels: Any) -> Any:
    """Return `labels` as a container that is sliced by position, without copying an array.

    The result is a NumPy array, a Python sequence, a pandas extension array, a Polars Series or a
    PyArrow ChunkedArray.
    """
    library = get_library_name(type(labels))
    if library == "narwhals":
        return unwrap_labels(labels.to_native())
    if library == "pandas" and hasattr(labels, "factorize"):
        if isinstance(labels.dtype, np.dtype):
            return labels.to_numpy()
        array = getattr(labels, "array", labels)
        is_arrow = getattr(labels.dtype, "storage", None) == "pyarrow"
        return unwrap_labels(array.__arrow_array__()) if is_arrow else array
    if library == "pyarrow":
        return labels if hasattr(labels, "chunks") else sys.modules[library].chunked_array([labels])
    if library == "polars" or isinstance(labels, list | tuple | range):
        return labels
    return list(labels) if isinstance(labels, deque) else as_array(labels, "by")


def get_integer_view(labels: Any) -> Array | None:
    """Return integers that identify unwrapped `labels`, if that needs no copy and none is null."""
    if type(labels) is np.ndarray:
        return labels if labels.dtype.kind in "iu" else None
    library = get_library_name(type(labels))
    view: Array | None = None
    if library == "pandas":
        if has_category_codes(labels) and labels.codes.min(initial=0) >= 0:
            view = labels.codes
    elif library == "pyarrow":
        is_integer = sys.modules[library].types.is_integer(labels.type)
        if is_integer and labels.num_chunks == 1 and not labels.null_count:
            view = labels.chunk(0).to_numpy()
    elif library == "polars":
        is_integer = labels.dtype.is_integer() and not is_polars_int128(labels.dtype)
        if is_integer and labels.n_chunks() == 1 and not labels.null_count():
            view = labels.to_numpy()
    return view


def has_category_codes(labels: Any) -> bool:
    """Whether a pandas array is categorical, and its categories cannot contain a missing value."""
    if labels.dtype.name != "category":
        return False
    return bool(labels.categories.dtype != object or labels.categories.inferred_type == "string")


def is_polars_int128(dtype: Any) -> bool:
    return type(dtype).__name__ in ("Int128", "UInt128")


def is_polars_object_type(dtype: Any) -> bool:
    """Whether values of `dtype` have no equivalent NumPy number or UTF-8 representation."""
    polars = sys.modules["polars"]
    return bool(
        dtype.is_nested()
        or dtype.is_decimal()
        or is_polars_int128(dtype)
        or dtype in (polars.Object, polars.Binary, polars.Null)
    )


def encode_objects(table: HashTable, labels: list[Any]) -> IndexArray:
    """Only labels that are new to `table` are tested for being missing."""
    first_new_index = table.key_count
    try:
        indices = table.encode_objects(labels)
    except TypeError as error:
        raise make_unhashable_error(error) from None
    new_labels = table.objects[first_new_index:]
    if not NEVER_MISSING_TYPES.issuperset(map(type, new_labels)):
        is_missing = np.array([False, *map(is_missing_label, new_labels)])
        indices[is_missing[np.maximum(indices - first_new_index + 1, 0)]] = -1
    return indices


def is_hashed_as_objects(dtype: np.dtype[Any]) -> bool:
    return dtype.kind not in "iubfmMUS" or (dtype.kind == "f" and dtype.itemsize > 8)


def encode_array(table: HashTable, block: Array) -> IndexArray:
    kind = block.dtype.kind
    if is_hashed_as_objects(block.dtype):
        return encode_objects(table, block.tolist())  # masked values become None
    values = np.asarray(block)
    if kind in "US":
        offsets = np.arange(len(values) + 1, dtype=np.int64) * values.itemsize
        indices = table.encode_bytes(np.ascontiguousarray(values).view(np.uint8), offsets)
    elif kind == "f":  # adding 0.0 turns -0.0 into 0.0
        indices = table.encode_integers(np.add(values, 0.0, dtype=np.float64).view(np.int64))
    else:
        indices = table.encode_integers(np.require(values, np.int64, ["C", "A"]))
    if kind in "fmM":
        indices[values != values] = -1
    if hasattr(block, "mask"):
        indices[np.ma.getmaskarray(block)] = -1
    return indices


def encode_pandas(table: HashTable, block: Any) -> IndexArray:
    """Encode an extension array that PyArrow does not store."""
    dtype = block.dtype
    if has_category_codes(block):
        values = block.codes
    elif hasattr(dtype, "numpy_dtype"):  # nullable numbers
        values = block.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
    elif hasattr(dtype, "tz") or hasattr(dtype, "freq"):  # timestamps and periods
        values = block.view("i8")
    else:
        values = np.asarray(block, object)
    indices = encode_array(table, values)
    if values.dtype != object:
        indices[block.isna()] = -1
    return indices


def scatter_present(indices: IndexArray, is_present: Array) -> IndexArray:
    """Expand the `indices` of the non-null rows to all rows."""
    result = np.full(len(is_present), -1, np.intp)
    result[is_present] = indices
    return result


def encode_polars(table: HashTable, block: Any) -> IndexArray:
    if is_polars_object_type(block.dtype):
        return encode_objects(table, list(map(make_hashable, block.to_list())))
    if block.null_count():
        present = encode_polars(table, block.drop_nulls())
        return scatter_present(present, block.is_not_null().to_numpy())
    polars = sys.modules["polars"]
    if block.dtype != polars.String:
        return encode_array(table, block.to_physical().to_numpy())
    offsets = np.zeros(len(block) + 1, np.int64)
    np.cumsum(block.str.len_bytes().to_numpy(), out=offsets[1:])
    if offsets[-1] > MAX_BLOCK_BYTES and len(block) > 1:
        halves = block[: len(block) // 2], block[len(block) // 2 :]
        return np.concatenate([encode_polars(table, half) for half in halves])
    return table.encode_bytes(block.str.join("").cast(polars.Binary).item(), offsets)


def is_arrow_binary(dtype: Any) -> bool:
    return str(dtype).removeprefix("large_").removesuffix("_view") in ("string", "binary")


def is_arrow_numeric(dtype: Any) -> bool:
    """Whether values of `dtype` are stored as one number of at most 64 bits."""
    types = sys.modules["pyarrow"].types
    return bool(types.is_primitive(dtype) and not types.is_null(dtype) and dtype.bit_width <= 64)


def convert_views_to_binary(block: Any) -> Any:
    pyarrow = sys.modules["pyarrow"]
    try:
        return block.cast(pyarrow.large_binary())
    except pyarrow.ArrowNotImplementedError:  # PyArrow 16 has no cast from view types
        return pyarrow.array(block.to_pylist(), pyarrow.large_binary())


def encode_arrow(table: HashTable, block: Any) -> IndexArray:
    """Encode an Array that is not dictionary-encoded."""
    pyarrow = sys.modules["pyarrow"]
    if is_arrow_binary(block.type):
        if str(block.type).endswith("_view"):
            block = convert_views_to_binary(block)
    elif not is_arrow_numeric(block.type):
        return encode_objects(table, list(map(make_hashable, block.to_pylist())))
    if block.null_count:
        present = encode_arrow(table, block.drop_null())
        return scatter_present(present, np.asarray(block.is_valid()))
    if len(block) == 0:
        return np.empty(0, np.intp)
    if is_arrow_binary(block.type):
        _, offset_buffer, data = block.buffers()
        offset_dtype = np.dtype(np.int64 if str(block.type).startswith("large_") else np.int32)
        offsets = np.frombuffer(
            offset_buffer, offset_dtype, len(block) + 1, block.offset * offset_dtype.itemsize
        )
        return table.encode_bytes(
            np.frombuffer(data or b"", np.uint8), np.require(offsets, np.int64, ["C", "A"])
        )
    if pyarrow.types.is_temporal(block.type):
        block = block.view(pyarrow.int64() if block.type.bit_width == 64 else pyarrow.int32())
    return encode_array(table, block.to_numpy(zero_copy_only=False))


def encode_arrow_chunk(table: HashTable, chunk: Any) -> Iterator[IndexArray]:
    """A dictionary belongs to one chunk, and may hold repeated values and nulls."""
    if not sys.modules["pyarrow"].types.is_dictionary(chunk.type):
        is_native = is_arrow_binary(chunk.type) or is_arrow_numeric(chunk.type)
        for rows in iterate_slices(len(chunk), BLOCK_ROWS if is_native else OBJECT_BLOCK_ROWS):
            yield encode_arrow(table, chunk[rows])
        return
    # A null index selects the extra last entry.
    mapping = np.concatenate([*encode_arrow_chunk(table, chunk.dictionary), [-1]], dtype=np.intp)
    if table.objects:  # an earlier chunk may have inserted a missing label
        entries = [table.objects[index] if index >= 0 else None for index in mapping.tolist()]
        mapping[list(map(is_missing_label, entries))] = -1
    for rows in iterate_slices(len(chunk)):
        yield mapping[chunk.indices[rows].cast("int64").fill_null(-1).to_numpy()]


def encode_labels(table: HashTable, labels: Any) -> Iterator[IndexArray]:
    """Yield the indices of consecutive blocks of unwrapped `labels`, up to the first missing one.

    Blocks after one that holds -1 are not meaningful.
    """
    library = get_library_name(type(labels))
    encode: Callable[[HashTable, Any], IndexArray]
    if library == "pyarrow":
        for chunk in labels.iterchunks():
            yield from encode_arrow_chunk(table, chunk)
        return
    if library == "polars":
        if len(labels) <= MAX_POLARS_LIST_ROWS and labels.dtype == sys.modules[library].String:
            yield from encode_labels(table, labels.to_list())
            return
        encode = encode_polars
        has_objects = is_polars_object_type(labels.dtype)
    elif library == "pandas":
        encode = encode_pandas
        has_objects = labels.dtype.kind == "O" and not has_category_codes(labels)
    elif isinstance(labels, np.ndarray):
        encode = encode_array
        has_objects = is_hashed_as_objects(labels.dtype)
    else:
        for rows in iterate_slices(len(labels), OBJECT_BLOCK_ROWS):
            yield encode_objects(table, list(labels[rows]))
        return
    block_rows = OBJECT_BLOCK_ROWS if has_objects else BLOCK_ROWS
    if isinstance(labels, np.ndarray):
        block_rows = min(block_rows, 1 + MAX_BLOCK_BYTES // max(labels.itemsize, 1))
    for rows in iterate_slices(len(labels), block_rows):
        yield encode(table, labels[rows])
