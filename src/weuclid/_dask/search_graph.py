"""The task graph of a search, with one task per pair of a query block and a data block.

With one query block, each task loads, indexes and searches a data block, and a tree of tasks merges
the results. With several, each data block has an index task that all query blocks share. The data
blocks are then split into chains of consecutive blocks, and the tree merges the chains' results.
Along a chain each task extends the previous result, whose k-th distances prune its search. An index
task waits until earlier indexes of its chain are released, which bounds the indexes in memory.
"""

import math
import uuid
from typing import Any, NamedTuple

import numpy as np
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph
from dask.system import CPU_COUNT
from dask.task_spec import Task, TaskRef

from weuclid._dask.chunked_input import MERGE_FAN_IN, ChunkedInput
from weuclid._dask.first_pass import GlobalStatistics, StatisticsRequest, build_first_pass
from weuclid._dask.graph_rewrite import extract_load_tasks, get_first_argument
from weuclid._dask.search_tasks import (
    BlockIndex,
    SearchPlan,
    finalize_result,
    merge_results,
    search_block,
    signal_completion,
)

READY_TASKS_PER_THREAD = 2  # of all chains together; fewer leave threads idle between tasks
INDEXES_PER_CHAIN = 2  # in memory at once: one is searched while the next block loads
MAX_INLINE_ELEMENTS = 1 << 17  # 1 MB of queries; a copy per task is faster than a worker's fetch


class SearchGraph(NamedTuple):
    """A graph in which the key ``(name, i)`` is the final `PartialResult` of query block i."""

    graph: HighLevelGraph
    name: str
    plan: SearchPlan
    query_block_sizes: tuple[Any, ...]

    @property
    def keys(self) -> list[Any]:
        return [(self.name, block_index) for block_index in range(len(self.query_block_sizes))]


def count_scheduler_threads() -> int:
    """Return the thread count of the current `distributed` cluster, and at least the CPU count."""
    client = getattr(get_scheduler(), "__self__", None)  # type: ignore[no-untyped-call]
    if client is None or getattr(client, "asynchronous", True):
        return int(CPU_COUNT)
    return int(max(CPU_COUNT, sum(client.nthreads().values())))


class SearchGraphBuilder:
    """Collects the tasks of one search in `layer`, and the collections that they depend on."""

    def __init__(
        self,
        data: ChunkedInput,
        queries: ChunkedInput,
        request: StatisticsRequest,
        plan: SearchPlan,
    ) -> None:
        self.plan = plan
        self.token = uuid.uuid4().hex
        self.layer: dict[Any, Any] = {}
        self.collections: list[Any] = []
        self.statistics: GlobalStatistics | TaskRef
        if request.needs_pass:
            first_pass = build_first_pass([data], request)
            self.collections.append(first_pass)
            self.statistics = TaskRef(first_pass.key)
        else:
            self.statistics = GlobalStatistics(request.copy().spec)
        self.data_infos = data.create_block_infos()
        self.query_infos = queries.create_block_infos()
        self.query_block_sizes = queries.block_sizes
        self.data_loads = self.add_load_tasks(data)
        self.query_loads = self.data_loads if plan.is_self_search else self.add_queries(queries)

    def add_task(self, prefix: str, position: tuple[int, ...], *call: Any) -> TaskRef:
        """Add the task ``call[0](*call[1:])``, and return a reference to its result."""
        key: Any = (f"{prefix}-{self.token}", *position)
        self.layer[key] = Task(key, *call)
        return TaskRef(key)

    def add_load_tasks(self, rows: ChunkedInput) -> list[Any]:
        """Return one task argument per block, which loads it again for each task that has it."""
        array = rows.to_dask_array()
        self.collections.append(array)
        if not rows.is_dask_collection:
            return [TaskRef(key) for (key,) in array.__dask_keys__()]
        arguments, layer = extract_load_tasks(array)
        self.layer.update(layer)
        return arguments

    def add_queries(self, queries: ChunkedInput) -> list[Any]:
        """As `add_load_tasks`, but a single block is loaded once, or is a literal if small."""
        if len(queries.block_sizes) > 1:
            return self.add_load_tasks(queries)
        element_count = queries.row_count * queries.data.column_count
        if not queries.is_dask_collection and element_count <= MAX_INLINE_ELEMENTS:
            return [queries.data.slice_rows(0, queries.row_count)]
        array = queries.to_dask_array()
        self.collections.append(array)
        return [TaskRef((array.name, 0, 0))]

    def add_chain(self, block_indices: list[int]) -> list[Any]:
        """Search consecutive data blocks; return a reference to each query block's result."""
        results: list[Any] = [None] * self.plan.query_block_count
        signals: dict[int, list[TaskRef]] = {}  # data block -> what its index task waits for
        for data_index in block_indices:
            load = self.data_loads[data_index]
            if data_index in signals:
                load = Task(None, get_first_argument, load, *signals.pop(data_index))
            call = BlockIndex, load, self.data_infos[data_index], self.statistics, self.plan
            index: Task | TaskRef
            if len(results) == 1:
                index = Task(None, *call)
            else:
                index = self.add_task("search-index", (data_index,), *call)
            for query_index, previous in enumerate(results):
                queries = self.query_loads[query_index], self.query_infos[query_index]
                is_diagonal = self.plan.is_self_search and query_index == data_index
                results[query_index] = self.add_task(
                    "search-block",
                    (query_index, data_index),
                    *(search_block, index, *((None, None) if is_diagonal else queries), previous),
                )
            if data_index + INDEXES_PER_CHAIN <= block_indices[-1]:
                signals[data_index + INDEXES_PER_CHAIN] = [
                    self.add_task("search-signal", (i, data_index), signal_completion, result)
                    for i, result in enumerate(results)
                ]
        return results

    def add_merge_tree(self, query_index: int, parts: list[Any]) -> None:
        """Merge one query block's results, which are in data order, into its final result."""
        level = 0
        while len(parts) > MERGE_FAN_IN:
            parts = [
                self.add_task(
                    "search-merge",
                    (query_index, level, start),
                    *(merge_results, self.plan, *parts[start : start + MERGE_FAN_IN]),
                )
                for start in range(0, len(parts), MERGE_FAN_IN)
            ]
            level += 1
        self.add_task("search", (query_index,), finalize_result, self.plan, *parts)

    def build_graph(self) -> SearchGraph:
        data_block_count = len(self.data_loads)
        query_block_count = self.plan.query_block_count
        chain_count = data_block_count
        if query_block_count > 1:
            ready_task_count = READY_TASKS_PER_THREAD * count_scheduler_threads()
            chain_count = min(chain_count, math.ceil(ready_task_count / query_block_count))
        chains = np.array_split(np.arange(data_block_count), chain_count)
        chain_results = [self.add_chain(chain.tolist()) for chain in chains]
        for query_index, parts in enumerate(zip(*chain_results, strict=True)):
            self.add_merge_tree(query_index, list(parts))
        name = f"search-{self.token}"
        graph = HighLevelGraph.from_collections(name, self.layer, self.collections)
        return SearchGraph(graph, name, self.plan, self.query_block_sizes)
