from weuclid._algorithms.grouped_search import AnyIndex
from weuclid._algorithms.search_index import Index
from weuclid._algorithms.search_types import RadiusMatches, SearchMethod, SearchOptions, TopK
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels.kernels import SearchRequest
from weuclid._typing import IndexArray

TOP_K_HINT: str

def create_request(
    index: AnyIndex, metric: Metric, queries: MatrixSource | None, options: SearchOptions
) -> SearchRequest: ...
def choose_shard_count(data: MatrixSource, method: SearchMethod, request: SearchRequest) -> int: ...
def find_nearest_indices(index: Index, metric: Metric, queries: MatrixSource) -> IndexArray: ...
def find_top_k(
    index: AnyIndex, metric: Metric, queries: MatrixSource | None, options: SearchOptions
) -> TopK: ...
def find_within_radius(
    index: AnyIndex, metric: Metric, queries: MatrixSource | None, options: SearchOptions
) -> RadiusMatches: ...
