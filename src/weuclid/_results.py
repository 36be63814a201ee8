"""Search results, and their form as labeled tables."""

from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, Literal, overload

import numpy as np

from weuclid._input.arrays import ArrayInput
from weuclid._pickle_format import (
    FORMAT_VERSION,
    INITIAL_FORMAT_VERSION,
    VERSION_KEY,
    read_format_version,
)
from weuclid._typing import Float64Array, IndexArray

LABEL_KEYS = ("row_labels", "query_labels", "library")  # the stored attributes of RowLabels
RESULT_KEYS_0_1_0 = {"_starts": "query_offsets", "_rows": "row_count"}  # old key -> current key
MAX_PRINTED_PAIRS = 10  # lines of a result's repr
RECORD_BATCH = "RecordBatch"


class RowLabels:
    """What a result keeps of its inputs: their row labels and library, but not their values."""

    # RECORD_BATCH or the name of a Narwhals API module; None for the library's own frame type.
    wrapper: str | None = None

    def __init__(self, data: ArrayInput | None, queries: ArrayInput | None) -> None:
        query_input = queries or data
        self.row_labels = data.index if data else None
        self.query_labels = query_input.index if query_input else None
        self.library = "pandas"
        table = data if data and data.library else query_input
        if table and table.library:
            self.library = table.library
            self.wrapper = get_wrapper_name(type(getattr(table, "native", None)))

    def build_columns(
        self, queries: IndexArray, indices: IndexArray, distances: Float64Array
    ) -> dict[str, Any]:
        """Return the table of pairs that are ordered by query, and then best first."""
        positions = np.arange(len(queries))
        is_new_query = np.diff(queries, prepend=-1) != 0
        is_new_rank = is_new_query.copy()
        is_new_rank[1:] |= distances[1:] != distances[:-1]
        query_starts = np.maximum.accumulate(positions * is_new_query)
        return {
            "query": map_to_labels(queries, self.query_labels),
            "rank": np.maximum.accumulate(positions * is_new_rank) - query_starts + 1,
            "neighbor": map_to_labels(indices, self.row_labels),
            "distance": distances,
        }

    def build_frame(self, queries: IndexArray, indices: IndexArray, distances: Float64Array) -> Any:
        import narwhals.stable.v2 as nw

        columns = self.build_columns(queries, indices, distances)
        library = import_module(self.library)
        if self.wrapper == RECORD_BATCH:
            return library.record_batch(list(columns.values()), list(columns))
        frame = nw.from_dict(columns, backend=library).to_native()
        return frame if self.wrapper is None else import_module(self.wrapper).from_native(frame)

    def format_table(
        self, title: str, queries: IndexArray, indices: IndexArray, distances: Float64Array
    ) -> str:
        """Return `title` above the first pairs, in right-aligned columns."""
        head = slice(MAX_PRINTED_PAIRS)
        columns = self.build_columns(queries[head], indices[head], distances[head])
        columns["distance"] = [f"{distance:.6g}" for distance in columns["distance"]]
        texts = [[name, *map(str, values)] for name, values in columns.items()]
        aligned = [[text.rjust(max(map(len, column))) for text in column] for column in texts]
        lines = [title, *map("  ".join, zip(*aligned, strict=True))]
        if len(queries) > MAX_PRINTED_PAIRS:
            lines.append(f"... {len(queries) - MAX_PRINTED_PAIRS:,} more; see to_frame()")
        return "\n".join(lines)


def get_wrapper_name(table_type: type) -> str | None:
    """Return the `RowLabels.wrapper` for a caller's table of this type."""
    module_name = table_type.__module__
    if module_name.startswith("narwhals"):
        return module_name if ".stable." in module_name else "narwhals"
    return RECORD_BATCH if table_type.__name__ == RECORD_BATCH else None


def format_count(count: int, singular: str, plural: str) -> str:
    return f"{count:,} {singular if count == 1 else plural}"


Labelling = RowLabels  # the class name in results pickled by 0.1.0


def map_to_labels(rows: IndexArray, labels: Any) -> Any:
    """`labels` is None, a pandas Index of all rows, or a Series of some, indexed by row."""
    if labels is None:
        return rows
    return (labels.loc[rows] if hasattr(labels, "loc") else labels.take(rows)).to_numpy()


class SearchResult:
    """Pickles a result as plain values under explicit keys."""

    _stored_attributes: ClassVar[dict[str, str]]  # stored key -> attribute name
    _row_labels: RowLabels

    def __getstate__(self) -> dict[str, Any]:
        return {
            VERSION_KEY: FORMAT_VERSION,
            **{key: getattr(self, name) for key, name in self._stored_attributes.items()},
            **get_label_state(self._row_labels),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if read_format_version(state, type(self).__name__) == INITIAL_FORMAT_VERSION:
            state = {RESULT_KEYS_0_1_0.get(key, key): value for key, value in state.items()}
            state |= get_label_state(state["_labelling"])
        for key, name in self._stored_attributes.items():
            setattr(self, name, state[key])
        self._row_labels = RowLabels(None, None)
        for key in LABEL_KEYS:
            setattr(self._row_labels, key, state[key])
        self._row_labels.wrapper = state.get("wrapper")


def get_label_state(labels: RowLabels) -> dict[str, Any]:
    state = {key: getattr(labels, key) for key in LABEL_KEYS}
    return state if labels.wrapper is None else state | {"wrapper": labels.wrapper}


class Neighbors(SearchResult):
    """The result of `nearest` and `farthest`. It unpacks as ``distances, indices``.

    Attributes
    ----------
    distances : ndarray of shape (n_queries, k)
        Best first. A slot that cannot be filled holds NaN.
    indices : ndarray of shape (n_queries, k)
        Row positions in `data`. A slot that cannot be filled holds -1.

    Examples
    --------
    >>> import weuclid as we
    >>> result = we.nearest([[0, 0], [3, 4], [9, 9]], [[0, 4]], k=2)
    >>> result
    Neighbors: 1 query, k=2
    query  rank  neighbor  distance
        0     1         1         3
        0     2         0         4
    >>> distances, indices = result
    >>> indices
    array([[1, 0]])
    """

    _stored_attributes: ClassVar[dict[str, str]] = {"distances": "distances", "indices": "indices"}

    def __init__(
        self,
        distances: Float64Array,
        indices: IndexArray,
        data: ArrayInput | None,
        queries: ArrayInput | None,
    ) -> None:
        self.distances, self.indices = distances, indices
        self._row_labels = RowLabels(data, queries)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.distances, self.indices))

    @overload
    def __getitem__(self, position: Literal[0]) -> Float64Array: ...
    @overload
    def __getitem__(self, position: Literal[1]) -> IndexArray: ...
    @overload
    def __getitem__(self, position: int | slice) -> Any: ...
    def __getitem__(self, position: int | slice) -> Any:
        return (self.distances, self.indices)[position]

    def __len__(self) -> int:
        return 2

    def __repr__(self) -> str:
        query_count, k = self.indices.shape
        pairs = self._get_pairs()
        title = f"Neighbors: {format_count(query_count, 'query', 'queries')}, k={k}"
        if unfilled_count := self.indices.size - len(pairs[0]):
            title += f", {format_count(unfilled_count, 'unfilled slot', 'unfilled slots')}"
        return self._row_labels.format_table(title, *pairs)

    def _get_pairs(self) -> tuple[IndexArray, IndexArray, Float64Array]:
        is_filled = self.indices >= 0
        return is_filled.nonzero()[0], self.indices[is_filled], self.distances[is_filled]

    def to_frame(self) -> Any:
        """Return a table with one row per pair: query, rank, neighbor and distance.

        Returns
        -------
        table
            Of the input's type; pandas for arrays. `query` and `neighbor` hold pandas index labels,
            or else positions. Ranks start at 1, and ties share one. Unfilled slots are left out.

        Examples
        --------
        >>> import weuclid as we
        >>> we.nearest([[3, 4], [9, 9]], [[0, 0]]).to_frame()
           query  rank  neighbor  distance
        0      0     1         0       5.0
        """
        return self._row_labels.build_frame(*self._get_pairs())


class Matches(SearchResult):
    """The result of `within`: one entry per pair, ordered by query, distance and index.

    Attributes
    ----------
    queries : ndarray of shape (n_matches,)
        Query positions.
    indices : ndarray of shape (n_matches,)
        Row positions in `data`.
    distances : ndarray of shape (n_matches,)
        The distance of each pair.

    Examples
    --------
    >>> import weuclid as we
    >>> we.within([[0, 0], [3, 4], [9, 9]], [[0, 0]], radius=5)
    Matches: 1 query, 2 matches
    query  rank  neighbor  distance
        0     1         0         0
        0     2         1         5
    """

    _stored_attributes: ClassVar[dict[str, str]] = {
        "queries": "queries",
        "indices": "indices",
        "distances": "distances",
        "query_offsets": "_query_offsets",
        "row_count": "_row_count",
    }

    def __init__(
        self,
        distances: Float64Array,
        indices: IndexArray,
        query_offsets: IndexArray,
        row_count: int,
        data: ArrayInput | None,
        queries: ArrayInput | None,
    ) -> None:
        self.indices, self.distances = indices, distances
        self._query_offsets, self._row_count = query_offsets, row_count
        self._row_labels = RowLabels(data, queries)

    @cached_property
    def queries(self) -> IndexArray:
        return np.arange(len(self._query_offsets) - 1).repeat(np.diff(self._query_offsets))

    def __repr__(self) -> str:
        queries = format_count(len(self._query_offsets) - 1, "query", "queries")
        title = f"Matches: {queries}, {format_count(len(self.indices), 'match', 'matches')}"
        return self._row_labels.format_table(title, self.queries, self.indices, self.distances)

    def to_frame(self) -> Any:
        """Return a table with one row per pair: query, rank, neighbor and distance.

        Returns
        -------
        table
            Of the input's type; pandas for arrays. `query` and `neighbor` hold pandas index labels,
            or else positions. Ranks start at 1, and ties share one.

        Examples
        --------
        >>> import weuclid as we
        >>> we.within([[3, 4], [9, 9]], [[0, 0]], radius=5).to_frame()
           query  rank  neighbor  distance
        0      0     1         0       5.0
        """
        return self._row_labels.build_frame(self.queries, self.indices, self.distances)

    def to_sparse(self) -> Any:
        """Return the distances as a sparse matrix.

        Returns
        -------
        scipy.sparse.csr_array of shape (n_queries, n_rows)
            Zero distances are stored.

        Examples
        --------
        >>> import weuclid as we
        >>> we.within([[3, 4], [9, 9]], [[0, 0]], radius=5).to_sparse().toarray()
        array([[5., 0.]])
        """
        from scipy.sparse import csr_array

        shape = len(self._query_offsets) - 1, self._row_count
        # scikit-learn refuses int64 indices, and csr_array keeps the dtype that it is given.
        fits_int32 = max(*shape, len(self.indices)) <= np.iinfo(np.int32).max
        index_dtype = np.int32 if fits_int32 else np.int64
        indices, offsets = self.indices.astype(index_dtype), self._query_offsets.astype(index_dtype)
        return csr_array((self.distances.copy(), indices, offsets), shape)
