"""nearest, farthest and within. The time includes building any tree or index."""

import weuclid as we

from ..data.inputs import InputSpec
from ..harness.definitions import WEUCLID, BenchmarkCase, Implementation, Job
from .search_peers import create_radius_peers, create_ranking_peers
from .search_problem import SearchProblem


def create_ranking_job(
    spec: InputSpec,
    query_count: int | None,
    row_count: int,
    *,
    k: int,
    function_name: str = "nearest",
) -> Job:
    """Return a nearest or farthest job. With `query_count=None`, each row is a query."""
    is_farthest = function_name == "farthest"

    def build_case() -> BenchmarkCase:
        problem = SearchProblem(spec, query_count, row_count)
        search = getattr(we, function_name)
        return BenchmarkCase(
            Implementation(
                WEUCLID, lambda: search(problem.data, problem.query_data, k=k, **problem.options)
            ),
            lambda: create_ranking_peers(problem, k, is_farthest=is_farthest),
            problem.create_ranking_checker(k, is_farthest=is_farthest),
            operation_counts=problem.operation_counts,
        )

    return Job(f"{function_name} {_format_shape(spec, query_count, row_count)} k={k}", build_case)


def create_radius_job(
    spec: InputSpec, query_count: int | None, row_count: int, *, match_count: int
) -> Job:
    """Return a within job whose radius gives about `match_count` matches per query."""

    def build_case() -> BenchmarkCase:
        problem = SearchProblem(spec, query_count, row_count)
        radius = problem.choose_radius(match_count)
        options = problem.options | {"radius": radius}
        return BenchmarkCase(
            Implementation(
                WEUCLID,
                lambda: we.within(problem.data, problem.query_data, **options),
                lambda matches: (matches.queries, matches.indices, matches.distances),
            ),
            lambda: create_radius_peers(problem, radius),
            lambda matches: problem.compute_radius_error(matches, radius),
            operation_counts=problem.operation_counts,
        )

    shape = _format_shape(spec, query_count, row_count)
    return Job(f"within {shape} matches~{match_count}", build_case)


def _format_shape(spec: InputSpec, query_count: int | None, row_count: int) -> str:
    if query_count is None:
        return f"self {spec.format_name(row_count)}"
    return spec.format_name(query_count, row_count)
