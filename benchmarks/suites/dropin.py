"""weuclid.metrics and the supervised estimators, against their scikit-learn equivalents."""

from collections.abc import Iterator

from ..data.inputs import InputSpec
from ..harness.definitions import Job, set_target
from ..jobs.dropin import (
    UNWRAPPED,
    create_argmin_wrapper_job,
    create_matrix_wrapper_job,
    create_paired_wrapper_job,
    create_silhouette_job,
    create_supervised_job,
)
from .fixed import MATRIX_ROW_COUNTS

# A wrapper must be as fast as the function that it wraps, up to 5% of timing noise.
MIN_WRAPPER_RATIO = 0.95


def generate_dropin_jobs() -> Iterator[Job]:
    job = create_silhouette_job(InputSpec(15, "overlapping"), 15_013, cluster_count=8)
    yield set_target(10, job)
    for name, column_count in (
        ("KNeighborsClassifier", 4),
        ("KNeighborsClassifier", 30),
        ("KNeighborsRegressor", 30),
    ):
        spec = InputSpec(column_count, "overlapping")
        yield set_target(2, create_supervised_job(spec, 5003, 30_011, k=5, estimator_name=name))
    for job in _generate_wrapper_jobs():
        yield set_target(1, job, **{UNWRAPPED: MIN_WRAPPER_RATIO})


def _generate_wrapper_jobs() -> Iterator[Job]:
    spec = InputSpec(16)
    for name, matrix_spec in (
        ("pairwise_distances", spec),
        ("euclidean_distances", spec),
        ("nan_euclidean_distances", InputSpec(16, weighting="unweighted", missing_fraction=0.1)),
    ):
        yield create_matrix_wrapper_job(matrix_spec, *MATRIX_ROW_COUNTS, function_name=name)
    yield create_paired_wrapper_job(spec, 300_007)
    for name in ("pairwise_distances_argmin", "pairwise_distances_argmin_min"):
        yield create_argmin_wrapper_job(spec, 20_011, 1009, function_name=name)
