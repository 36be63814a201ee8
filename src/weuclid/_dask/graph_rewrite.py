"""Copies the tasks that load an input, so that a later pass loads each block when it needs it.

By default Dask loads each block once for all passes, or early for a later pass, and then holds the
whole input in memory until the earlier pass has finished.
"""

from collections import Counter
from typing import Any, NamedTuple

import dask.array as da
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import GraphNode, Task, TaskRef

from weuclid._dask.dask_private import Alias, convert_legacy_graph


class LoadTasks(NamedTuple):
    """One task argument per block of an array, and the graph entries that those refer to.

    The argument is a nested task that loads the block. It is a reference to the array's own key if
    the block is stored, is annotated, or depends on work that blocks share, such as a shuffle.
    """

    arguments: list[GraphNode | TaskRef]
    layer: dict[Any, Any]


def extract_load_tasks(array: Any) -> LoadTasks:
    """Return the load tasks of a 2-D Dask array that has one block along axis 1."""
    keys = [row[0] for row in array.__dask_keys__()]
    if any(layer.annotations for layer in array.dask.layers.values()):
        # Copies would lose their worker and resource restrictions.
        return LoadTasks([TaskRef(key) for key in keys], {})
    graph = dict(array.__dask_optimize__(array.dask, keys))
    nodes = convert_legacy_graph(graph)
    dependent_counts = Counter(key for node in nodes.values() for key in node.dependencies)
    result = LoadTasks([], {})
    for key in keys:
        tasks = find_exclusive_tasks(key, nodes, dependent_counts)
        load = GraphNode.fuse(*tasks, key=(f"load-{key[0]}", *key[1:])) if tasks else None
        if load is None or any(nodes[k].dependencies for k in load.dependencies if k in nodes):
            result.arguments.append(TaskRef(key))
        else:
            result.arguments.append(load)
            result.layer.update({k: graph[k] for k in load.dependencies if k in graph})
    return result


def clone_load_tasks(array: Any, first_pass: Any) -> Any:
    """Return an equal array whose load tasks are copies that depend on the Delayed `first_pass`."""
    name = f"reload-{tokenize(array.name, first_pass.key)}"
    arguments, layer = extract_load_tasks(array)
    for block_index, load in enumerate(arguments):
        key = name, block_index, 0
        if isinstance(load, TaskRef):
            layer[key] = Alias(key, load.key)
        else:
            layer[key] = Task(key, get_first_argument, load, TaskRef(first_pass.key))
    graph = HighLevelGraph.from_collections(name, layer, [array, first_pass])
    return da.Array(graph, name, array.chunks, meta=array)  # type: ignore[no-untyped-call]


def find_exclusive_tasks(
    key: Any, nodes: dict[Any, GraphNode], dependent_counts: Counter[Any]
) -> list[GraphNode]:
    """Return the task of `key` and those of its transitive dependencies that have no other use."""
    tasks = []
    pending = [key]
    while pending:
        node = nodes.get(pending.pop())
        if node is not None and type(node) in (Task, Alias):
            tasks.append(node)
            pending += [each for each in node.dependencies if dependent_counts[each] == 1]
    return tasks


def get_first_argument(value: Any, *_: Any) -> Any:
    """Return `value`. The other arguments only order the task after their keys."""
    return value
