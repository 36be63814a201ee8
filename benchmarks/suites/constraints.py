"""Searches with groups, masks, per-call weights and one-to-one matching."""

from collections.abc import Iterator
from itertools import product

from ..data.inputs import InputSpec
from ..harness.definitions import Job, set_target
from ..jobs.constraints import (
    create_grouped_job,
    create_masked_job,
    create_matching_job,
    create_reweighted_job,
)

# The maximum time of a constrained search, as a multiple of the unconstrained one's.
MAX_MASK_SLOWDOWN = 1.3
MAX_MATCHING_SLOWDOWN = 3


def generate_constraint_jobs() -> Iterator[Job]:
    for column_count, group_count in product((3, 8), (8, 9001)):
        spec = InputSpec(column_count)
        job = create_grouped_job(spec, 20_011, 200_003, k=5, group_count=group_count)
        yield set_target(2, job)
    for distribution in ("embeddings", "uniform"):
        spec = InputSpec(384, distribution, "float32")
        yield set_target(3, create_reweighted_job(spec, 20_011, k=10))
    for column_count, fraction in product((3, 32), (0.9, 0.01)):
        spec = InputSpec(column_count)
        job = create_masked_job(spec, 2003, 100_003, k=10, eligible_fraction=fraction)
        yield set_target(1 / MAX_MASK_SLOWDOWN, job)
    for spec in (InputSpec(10), InputSpec(10, "star-ratings", weighting="unweighted")):
        yield set_target(1 / MAX_MATCHING_SLOWDOWN, create_matching_job(spec, 50_021, 200_003))
