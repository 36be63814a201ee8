"""The fixed suites on synthetic data. Sizes are never round, so that no tile fits exactly."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from ..data.inputs import InputSpec
from ..harness.definitions import Job, set_target
from ..jobs.centers import CenterOptions, create_center_job
from ..jobs.import_time import create_import_job
from ..jobs.kmeans import create_default_fit_job, create_fixed_init_job, create_predict_job
from ..jobs.matrices import create_matrix_job
from ..jobs.neighbors import create_kneighbors_job
from ..jobs.pairs import create_pair_job
from ..jobs.search import create_radius_job, create_ranking_job

CLUSTERED_DISTRIBUTIONS = ("blobs", "tight")
MATRIX_ROW_COUNTS = (2003, 1997)
MAX_IMPORT_SECONDS = 0.020
# To keep the search suite short, tight clusters run only in float64 and below this many rows.
MAX_TIGHT_SEARCH_ROWS = 1_000_000


def generate_core_jobs() -> Iterator[Job]:
    """Yield jobs for pairs, cdist, pdist and the import."""
    for column_count in (5, 37, 1003):
        yield set_target(4, create_pair_job(InputSpec(column_count)))
    for column_count in (3, 7, 16):
        yield set_target(2.5, create_matrix_job(InputSpec(column_count), *MATRIX_ROW_COUNTS))
    for column_count, distribution in product((3, 16), CLUSTERED_DISTRIBUTIONS):
        spec = InputSpec(column_count, distribution)
        yield set_target(2, create_matrix_job(spec, *MATRIX_ROW_COUNTS))
    yield set_target(1.3, create_matrix_job(InputSpec(101), *MATRIX_ROW_COUNTS), SciPy=10)
    for distribution in CLUSTERED_DISTRIBUTIONS:
        yield set_target(1, create_matrix_job(InputSpec(101, distribution), *MATRIX_ROW_COUNTS))
    yield set_target(1.15, create_matrix_job(InputSpec(701), 1009, 997))
    yield set_target(2.5, create_matrix_job(InputSpec(10), 71, 67))
    for *row_counts, column_count in ((1, 1_000_003, 7), (1, 100_003, 101), (5, 300_007, 19)):
        yield set_target(2, create_matrix_job(InputSpec(column_count), *row_counts))
        yield set_target(2, create_matrix_job(InputSpec(column_count), *reversed(row_counts)))
    for column_count, ratio in ((3, 1.3), (16, 1.3), (151, 1)):
        spec = InputSpec(column_count, dtype="float32")
        yield set_target(ratio, create_matrix_job(spec, *MATRIX_ROW_COUNTS, output_dtype="float32"))
    for column_count in (5, 23, 101):
        yield set_target(2.5, create_matrix_job(InputSpec(column_count), 3001))
    digits = InputSpec(64, "digits")
    yield set_target(1.3, create_matrix_job(digits, 1797, 1797))
    yield set_target(2.5, create_matrix_job(digits, 1797))
    yield replace(create_import_job(), target_seconds=MAX_IMPORT_SECONDS)


def generate_table_jobs() -> Iterator[Job]:
    """Yield jobs for distance_to, contributions, groups and missing values."""
    shapes = ((2_000_003, 5), (700_001, 17), (300_007, 50))
    for (row_count, column_count), layout in product(shapes, ("C", "pandas", "Polars")):
        spec = InputSpec(column_count, layout=layout)
        yield set_target(2, create_center_job(spec, row_count, CenterOptions()))
    for (row_count, column_count), group_count, layout in product(
        shapes[::2], (10, 100_003), ("pandas", "Polars")
    ):
        spec = InputSpec(column_count, layout=layout)
        options = CenterOptions(group_count=group_count)
        yield set_target(2, create_center_job(spec, row_count, options))
    for column_count, weighting in product((11, 50), ("unweighted", "weighted")):
        spec = InputSpec(column_count, weighting=weighting, missing_fraction=0.1)
        yield set_target(2, create_matrix_job(spec, *MATRIX_ROW_COUNTS))
    for options in (
        CenterOptions(scale=True),
        CenterOptions(to="median"),
        CenterOptions(function_name="contributions"),
    ):
        yield create_center_job(InputSpec(17, layout="pandas"), 300_007, options)


def generate_search_jobs() -> Iterator[Job]:
    """Yield jobs for nearest, farthest and within."""
    variants = [*product(("uniform", "blobs"), ("float32", "float64")), ("tight", "float64")]
    for distribution, dtype in variants:
        job = create_ranking_job(InputSpec(3, distribution, dtype), 10_007, 100_003, k=10)
        yield set_target(1, job, cKDTree=2)
    for query_count, row_count, column_count, k, ratio in (
        (2003, 50_021, 20, 10, 2),
        (1009, 50_021, 101, 10, 1.5),
        (503, 20_011, 701, 10, 1.25),
        (1, 1_000_003, 32, 10, 2),
        (1_000_003, 16, 32, 1, 2),
    ):
        for distribution, dtype in variants:
            if distribution != "tight" or max(query_count, row_count) < MAX_TIGHT_SEARCH_ROWS:
                spec = InputSpec(column_count, distribution, dtype)
                yield set_target(ratio, create_ranking_job(spec, query_count, row_count, k=k))
    for job in _generate_worst_case_jobs():
        yield set_target(1, replace(job, name=f"cliff {job.name}"))


def generate_estimator_jobs() -> Iterator[Job]:
    """Yield jobs for KMeans and NearestNeighbors."""
    shapes = ((200_003, 8, 12), (100_003, 40, 50), (40_009, 101, 200))
    for row_count, column_count, k in shapes:
        spec = InputSpec(column_count, "overlapping")
        job = create_fixed_init_job(spec, row_count, k, iteration_count=30, check_inertia=True)
        yield set_target(2, job)
    for row_count, column_count, k in ((200_003, 8, 12), (30_011, 40, 50)):
        spec = InputSpec(column_count, "overlapping")
        yield set_target(2, create_default_fit_job(spec, row_count, k))
    for row_count, column_count, k in shapes:
        spec = InputSpec(column_count, "overlapping")
        yield set_target(2, create_predict_job(spec, row_count, k))
    for row_count, column_count in ((100_003, 3), (50_021, 20), (50_021, 101)):
        yield set_target(2, create_kneighbors_job(InputSpec(column_count), 1, row_count, k=10))


def _generate_worst_case_jobs() -> Iterator[Job]:
    """Yield searches in which one pruning method or another is ineffective."""
    yield create_ranking_job(InputSpec(20), 251, 50_021, k=1000)
    for column_count in (6, 9, 12):
        yield create_ranking_job(InputSpec(column_count), 1009, 50_021, k=10)
    yield create_ranking_job(InputSpec(3), None, 50_021, k=10)
    yield create_ranking_job(InputSpec(20), None, 7001, k=10)
    for column_count in (3, 20):
        spec = InputSpec(column_count)
        yield create_ranking_job(spec, 503, 30_011, k=10, function_name="farthest")
        yield create_radius_job(spec, 1009, 50_021, match_count=20)
        yield create_ranking_job(InputSpec(column_count, "sorted"), 1009, 30_011, k=10)
        yield create_ranking_job(InputSpec(column_count, "identical"), 503, 20_011, k=10)
