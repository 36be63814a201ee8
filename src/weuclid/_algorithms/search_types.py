"""The options and results of a search, and the interface of its methods."""

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from weuclid._typing import Array, Float64Array, IndexArray, ProgressCallback

if TYPE_CHECKING:
    from weuclid._kernels.kernels import SearchRequest


class SearchMethod(Protocol):
    """A way to offer a set of rows to a request's queries."""

    @property
    def uses_shards(self) -> bool:
        """Whether threads can split the rows of one query."""

    def estimate_cycles(self, request: "SearchRequest") -> float:
        """Return the cost of `search`; infinite if the method does not support the request."""

    def search(self, request: "SearchRequest") -> None: ...


class WeightRows(NamedTuple):
    """Weights that replace the metric's, of shape (1 or queries, columns). Zeros are allowed."""

    weights: Float64Array
    skip_weights: Float64Array  # `weights` before the division by the squared scales


class SearchOptions(NamedTuple):
    """What a search returns. `k` is 0 for all rows within `radii`."""

    k: int = 0
    farthest: bool = False
    radii: Float64Array | None = None  # one value, or one per query
    allowed: Array | None = None  # a boolean mask of the row indices that may be returned
    progress: ProgressCallback = None
    query_groups: IndexArray | None = None  # for a GroupedIndex; -1 for a group without rows
    query_weights: WeightRows | None = None
    exclude_self: bool = False  # query i never gets row index i; implied if `queries` is None

    def take_queries(self, positions: IndexArray) -> "SearchOptions":
        """Return the options of some of the queries."""

        def take(values: Array | None) -> Any:
            return values if values is None or len(values) == 1 else values[positions]

        weights = self.query_weights
        return self._replace(
            radii=take(self.radii),
            query_groups=None if self.query_groups is None else self.query_groups[positions],
            query_weights=None if weights is None else WeightRows(*map(take, weights)),
        )


class TopK(NamedTuple):
    """Each query's best rows, of shape (queries, k). Unfilled slots hold NaN and -1."""

    distances: Float64Array
    indices: IndexArray


class RadiusMatches(NamedTuple):
    """Query i's matches, nearest first, are at ``offsets[i]:offsets[i + 1]``."""

    distances: Float64Array
    indices: IndexArray
    offsets: IndexArray
