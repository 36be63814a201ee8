"""The sweep: random jobs across every public function, to find inputs that no tuning covered."""

import math
import random
from collections.abc import Callable
from dataclasses import replace

from ..data.distributions import DISTRIBUTIONS, OFFSETS
from ..data.inputs import ARRAY_LAYOUTS, FRAME_LAYOUTS, LAYOUTS, InputSpec
from ..harness.definitions import Job
from ..jobs.centers import CenterOptions, create_center_job
from ..jobs.kmeans import create_default_fit_job, create_fixed_init_job, create_predict_job
from ..jobs.matrices import create_matrix_job
from ..jobs.neighbors import create_kneighbors_job, create_transformer_job
from ..jobs.pairs import create_pair_job
from ..jobs.search import create_radius_job, create_ranking_job

MAX_ROWS = 1_000_000
MAX_COLUMNS = 4_000
MAX_ESTIMATOR_NEIGHBORS = 30
MAX_CLUSTERS = 256
KMEANS_ITERATION_COUNT = 10
# With fewer rows every column may be constant, which scale=True rejects.
MIN_SCALED_ROWS = 51

# Limits that keep a job, with its peers and its check, to about a second.
MAX_ELEMENTS = 6_000_000
MAX_LIST_ELEMENTS = 300_000
MAX_PAIRS = 5_000_000
MAX_MULTIPLY_ADDS = 300_000_000

ONE_THREAD_PROBABILITY = 0.3
MISSING_PROBABILITY = 0.15
PAIRED_ROWS_PROBABILITY = 0.4
CDIST_PROBABILITY = 0.7  # The rest are pdist.
FLOAT32_OUTPUT_PROBABILITY = 0.5
SEPARATE_QUERIES_PROBABILITY = 0.8  # The rest are self-searches.

# Each is sampled uniformly, so repetition makes the common cases more likely.
DISTRIBUTION_CHOICES = (
    *("uniform", "uniform", "blobs", "tight", "offset", "duplicates"),
    *("digits", "breast_cancer", "patches", "patches", "embeddings"),
)
DTYPE_CHOICES = (
    *("float64",) * 6,
    *("float32",) * 3,
    *("float16", "int64", "int32", "int16", "uint8", "bool"),
)
LAYOUT_CHOICES = ("C", "C", "C", *FRAME_LAYOUTS, *LAYOUTS)
WEIGHTING_CHOICES = ("weighted", "weighted", "unweighted", "zero-weights")
METRIC_CHOICES = ("euclidean", "euclidean", "euclidean", "sqeuclidean", "seuclidean")
MISSING_FRACTION_CHOICES = (0.01, 0.1, 0.3)
MAX_K_CHOICES = (1, 20, 20, 1000)


def sample_jobs(seed: int, count: int) -> list[Job]:
    return [_sample_job(seed, index) for index in range(count)]


def _sample_job(seed: int, index: int) -> Job:
    """Return a job from a generator of its own, so that it does not depend on the other jobs."""
    rng = random.Random(f"{seed}/{index}")
    is_single_threaded = rng.random() < ONE_THREAD_PROBABILITY
    (sample_family,) = rng.choices(list(FAMILY_WEIGHTS), list(FAMILY_WEIGHTS.values()))
    spec = _sample_spec(rng)
    job = sample_family(rng, spec)
    return replace(
        job,
        name=f"job{index:03} {job.name}" + (" one-thread" if is_single_threaded else ""),
        thread_count=1 if is_single_threaded else None,
        has_numpy_input=spec.layout in ARRAY_LAYOUTS,
    )


def _sample_size(rng: random.Random, maximum: int, *, minimum: int = 1) -> int:
    """Return a log-uniform integer from `minimum` to `maximum`, inclusive."""
    return int(math.exp(rng.uniform(math.log(minimum), math.log(max(maximum, minimum) + 1))))


def _sample_spec(rng: random.Random) -> InputSpec:
    name = rng.choice(DISTRIBUTION_CHOICES)
    dtype = rng.choice(DTYPE_CHOICES)
    layout = rng.choice(LAYOUT_CHOICES)
    if (name == "offset" and dtype not in OFFSETS) or (dtype == "float16" and layout == "Polars"):
        dtype = "float64"
    return InputSpec(
        DISTRIBUTIONS[name].column_count or _sample_size(rng, MAX_COLUMNS),
        name,
        dtype,
        layout=layout,
        weighting=rng.choice(WEIGHTING_CHOICES),
        seed=rng.getrandbits(32),
    )


def _sample_missing_fraction(rng: random.Random, spec: InputSpec) -> InputSpec:
    """Return `spec`, sometimes with missing values if its dtype can hold NaN."""
    if spec.dtype.startswith("float") and rng.random() < MISSING_PROBABILITY:
        return replace(spec, missing_fraction=rng.choice(MISSING_FRACTION_CHOICES))
    return spec


def _sample_metric(rng: random.Random, spec: InputSpec) -> str:
    metric = rng.choice(METRIC_CHOICES)
    # Variances cannot express a zero weight.
    return "euclidean" if metric == "seuclidean" and spec.weighting != "weighted" else metric


def _get_max_rows(spec: InputSpec) -> int:
    max_elements = MAX_LIST_ELEMENTS if spec.layout == "list" else MAX_ELEMENTS
    return min(MAX_ROWS, max_elements // spec.column_count)


def _get_max_pairs(spec: InputSpec) -> int:
    return min(MAX_PAIRS, MAX_MULTIPLY_ADDS // spec.column_count)


def _sample_square_row_count(rng: random.Random, spec: InputSpec) -> int:
    """Return the row count of an input that is compared with itself."""
    maximum = min(_get_max_rows(spec), math.isqrt(_get_max_pairs(spec)))
    return _sample_size(rng, maximum, minimum=2)


def _sample_row_counts(rng: random.Random, spec: InputSpec) -> list[int]:
    """Return the row counts of two inputs that are compared with each other."""
    first_count = _sample_size(rng, _get_max_rows(spec))
    second_count = _sample_size(rng, min(_get_max_rows(spec), _get_max_pairs(spec) // first_count))
    row_counts = [first_count, second_count]
    rng.shuffle(row_counts)
    return row_counts


def _sample_pair_job(rng: random.Random, spec: InputSpec) -> Job:
    row_count = None
    if rng.random() < PAIRED_ROWS_PROBABILITY:
        row_count = _sample_size(rng, _get_max_rows(spec) // 2)
    return create_pair_job(spec, _sample_metric(rng, spec), row_count=row_count)


def _sample_matrix_job(rng: random.Random, spec: InputSpec) -> Job:
    if rng.random() < CDIST_PROBABILITY:
        row_counts = _sample_row_counts(rng, spec)
    else:
        row_counts = [_sample_square_row_count(rng, spec)]
    is_float32 = spec.precision == "float32" and rng.random() < FLOAT32_OUTPUT_PROBABILITY
    return create_matrix_job(
        _sample_missing_fraction(rng, spec),
        *row_counts,
        metric=_sample_metric(rng, spec),
        output_dtype="float32" if is_float32 else "float64",
    )


def _sample_center_job(rng: random.Random, spec: InputSpec) -> Job:
    row_count = _sample_size(rng, _get_max_rows(spec))
    options = CenterOptions(
        function_name=rng.choice(("distance_to", "distance_to", "contributions")),
        to=rng.choice(("mean", "mean", "median", "record")),
    )
    variant = rng.choice(("groups", "scale", None, None))
    if variant == "groups" and options.to != "record":
        options = replace(options, group_count=_sample_size(rng, row_count))
    elif variant == "scale" and row_count >= MIN_SCALED_ROWS:
        options = replace(options, scale=True)
    elif not options.is_elementwise:
        spec = _sample_missing_fraction(rng, spec)
    return create_center_job(spec, row_count, options)


def _sample_search_job(rng: random.Random, spec: InputSpec) -> Job:
    if rng.random() < SEPARATE_QUERIES_PROBABILITY:
        query_count, row_count = _sample_row_counts(rng, spec)
    else:
        query_count = None
        row_count = _sample_square_row_count(rng, spec)
    k = _sample_size(rng, min(row_count - (query_count is None), rng.choice(MAX_K_CHOICES)))
    function_name = rng.choice(("nearest", "nearest", "nearest", "farthest", "within"))
    if function_name == "within":
        return create_radius_job(spec, query_count, row_count, match_count=k)
    spec = _sample_missing_fraction(rng, spec)
    return create_ranking_job(spec, query_count, row_count, k=k, function_name=function_name)


def _sample_neighbors_job(rng: random.Random, spec: InputSpec) -> Job:
    query_count, row_count = _sample_row_counts(rng, spec)
    row_count = max(row_count, 2)  # The transformer needs k + 1 rows.
    create_job = rng.choice((create_kneighbors_job, create_transformer_job))
    k = _sample_size(rng, min(row_count - 1, MAX_ESTIMATOR_NEIGHBORS))
    return create_job(spec, query_count, row_count, k=k)


def _sample_kmeans_job(rng: random.Random, spec: InputSpec) -> Job:
    row_count = _sample_size(rng, _get_max_rows(spec) // 4, minimum=4)
    affordable_count = _get_max_pairs(spec) // (row_count * KMEANS_ITERATION_COUNT)
    k = _sample_size(rng, min(row_count // 2, MAX_CLUSTERS, affordable_count), minimum=2)
    match rng.choice(("fixed init", "k-means++", "predict")):
        case "fixed init":
            return create_fixed_init_job(spec, row_count, k, iteration_count=KMEANS_ITERATION_COUNT)
        case "k-means++":
            return create_default_fit_job(spec, row_count, k)
    return create_predict_job(spec, row_count, k)


# The percentage of jobs in each family.
FAMILY_WEIGHTS: dict[Callable[[random.Random, InputSpec], Job], int] = {
    _sample_pair_job: 12,
    _sample_matrix_job: 28,
    _sample_center_job: 20,
    _sample_search_job: 24,
    _sample_neighbors_job: 7,
    _sample_kmeans_job: 9,
}
