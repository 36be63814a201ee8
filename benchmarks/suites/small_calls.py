"""Calls so small that validation and dispatch take most of their time."""

from collections.abc import Iterator

from ..data.inputs import FRAME_LAYOUTS, InputSpec
from ..harness.definitions import Job, set_target
from ..jobs.centers import CenterOptions, create_center_job
from ..jobs.kmeans import create_default_fit_job, create_fixed_init_job, create_predict_job
from ..jobs.matrices import create_matrix_job
from ..jobs.neighbors import create_kneighbors_job
from ..jobs.pairs import create_pair_job
from ..jobs.search import create_radius_job, create_ranking_job


def generate_small_jobs() -> Iterator[Job]:
    """Yield small calls, none of which should be slower than a peer."""
    for job in (*_generate_array_jobs(), *_generate_frame_jobs(), *_generate_estimator_jobs()):
        yield set_target(1, job)


def _generate_array_jobs() -> Iterator[Job]:
    plain = InputSpec(10)
    zero_weights = InputSpec(10, weighting="zero-weights")
    yield create_pair_job(plain, "seuclidean")
    yield create_pair_job(zero_weights)
    yield create_pair_job(InputSpec(10, dtype="int64"))
    yield create_pair_job(InputSpec(10, layout="list"))
    yield create_pair_job(plain, row_count=7)
    yield create_pair_job(InputSpec(3), row_count=211)
    yield create_pair_job(plain, "seuclidean", row_count=7)
    yield create_matrix_job(plain, 5, 7)
    yield create_matrix_job(plain, 5, 7, metric="seuclidean")
    yield create_matrix_job(zero_weights, 5, 7)
    yield create_matrix_job(plain, 11)
    yield create_center_job(plain, 23, CenterOptions())
    yield create_center_job(plain, 23, CenterOptions(to="record"))
    yield create_center_job(plain, 61, CenterOptions(scale=True))
    yield create_center_job(plain, 23, CenterOptions(function_name="contributions"))
    yield create_ranking_job(plain, 1, 53, k=1)
    yield create_ranking_job(zero_weights, 7, 101, k=3)
    yield create_ranking_job(InputSpec(3), None, 53, k=3)
    yield create_ranking_job(plain, 7, 101, k=3, function_name="farthest")
    yield create_radius_job(plain, 7, 101, match_count=3)


def _generate_frame_jobs() -> Iterator[Job]:
    for layout in FRAME_LAYOUTS:
        yield create_pair_job(InputSpec(10, layout=layout))
        wide = InputSpec(301, layout=layout)
        yield create_pair_job(wide, row_count=7)
        yield create_matrix_job(wide, 5, 7)
        yield create_center_job(wide, 23, CenterOptions())
        yield create_ranking_job(wide, 3, 23, k=3)


def _generate_estimator_jobs() -> Iterator[Job]:
    spec = InputSpec(4, "overlapping")
    yield create_fixed_init_job(spec, 151, 3, iteration_count=10)
    yield create_default_fit_job(spec, 151, 3)
    yield create_default_fit_job(InputSpec(10, "overlapping"), 1009, 8)
    yield create_predict_job(spec, 151, 3)
    yield create_kneighbors_job(spec, 1, 151, k=3)
