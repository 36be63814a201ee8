"""cdist on real data and on its worst cases."""

from collections.abc import Iterator

from ..data.inputs import InputSpec
from ..harness.definitions import Job, exclude_peers, select_peers, set_target
from ..jobs.matrices import create_matrix_job
from .fixed import MATRIX_ROW_COUNTS

# Beyond this column count, SciPy and NumKong take a second or more on these matrices.
MAX_SLOW_PEER_COLUMNS = 200


def generate_matrix_jobs() -> Iterator[Job]:
    """Yield cdist jobs, each against the peers with the same output dtype."""
    for column_count, distribution in (
        (150, "patches"),
        (384, "embeddings"),
        (384, "uniform"),
        (768, "uniform"),
    ):
        for dtype, ratio in (("float64", 1.4), ("float32", 1.15)):
            spec = InputSpec(column_count, distribution, dtype)
            job = create_matrix_job(spec, *MATRIX_ROW_COUNTS, output_dtype=dtype)
            if column_count > MAX_SLOW_PEER_COLUMNS:
                job = exclude_peers(job, "SciPy", "NumKong")
            yield set_target(ratio, job)

    for column_count, ratio in ((16, 2), (80, 1.3), (100, 1.3)):
        spec = InputSpec(column_count, "tight")
        yield set_target(ratio, create_matrix_job(spec, *MATRIX_ROW_COUNTS))

    for spec in (
        InputSpec(192, "patches", "uint8", weighting="unweighted"),
        InputSpec(192, "patches", "uint8", weighting="integer-weights"),
        InputSpec(120, "ratings", "int64", weighting="unweighted"),
        InputSpec(120, "ratings", weighting="integer-weights"),
    ):
        yield set_target(2.5, create_matrix_job(spec, *MATRIX_ROW_COUNTS))

    # The dot-product peers lose most digits on these inputs, or reject them.
    for spec in (
        InputSpec(40, "timestamp-column", "int64", weighting="seconds"),
        InputSpec(40, "timestamp-column", "int64", weighting="seconds", layout="pandas"),
        InputSpec(40, "nan-column"),
        InputSpec(40, "inf-column"),
        InputSpec(40, query_variant="inf-column"),
    ):
        yield set_target(2, select_peers(create_matrix_job(spec, *MATRIX_ROW_COUNTS), "SciPy"))

    yield set_target(1, create_matrix_job(InputSpec(1567, "tight", layout="Polars"), 36, 2642))
