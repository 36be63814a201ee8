"""Search and k-means on real data, on its worst cases, and on held-out distributions."""

from collections.abc import Iterator

from ..data.inputs import InputSpec
from ..harness.definitions import Job, exclude_peers, set_target
from ..jobs.kmeans import create_fixed_init_job
from ..jobs.neighbors import create_kneighbors_job
from ..jobs.search import create_radius_job, create_ranking_job

EMBEDDINGS = InputSpec(384, "embeddings", "float32")

HELDOUT_SPECS = (
    InputSpec(12, "amounts"),
    InputSpec(2, "gps"),
    InputSpec(18, "census"),
    InputSpec(48, "sensor-windows"),
    InputSpec(30, "topics"),
    InputSpec(301, "tfidf", "float32"),
    InputSpec(60, "returns"),
    InputSpec(120, "spectra"),
    InputSpec(201, "genotypes", "int8", weighting="unweighted"),
    InputSpec(257, "activations", "float32"),
)


def generate_cliff_jobs() -> Iterator[Job]:
    """Yield inputs on which a method chosen from the shape alone would be far behind a peer."""
    jobs = [
        create_ranking_job(InputSpec(2, "timestamps", "int64"), None, 25_013, k=10),
        exclude_peers(
            create_ranking_job(InputSpec(14, "random-walk"), None, 30_011, k=10), "scikit-learn"
        ),
        create_ranking_job(InputSpec(20, "surface"), 10_007, 50_021, k=10),
        create_ranking_job(InputSpec(3, "nan-rows"), 2003, 120_011, k=10),
        create_ranking_job(InputSpec(3, "nan-rows"), None, 120_011, k=10),
    ]
    for spec in (
        InputSpec(36, "one-hot"),
        InputSpec(36, "one-hot", weighting="unweighted"),
        InputSpec(40, "rare-counts"),
        InputSpec(40, "rare-counts", "int32", weighting="unweighted"),
        InputSpec(24, "half-zero"),
    ):
        jobs.append(create_ranking_job(spec, 1009, 40_009, k=10))
    jobs.append(create_ranking_job(InputSpec(9001, dtype="float32"), 211, 2003, k=10))
    jobs.append(create_ranking_job(InputSpec(20_011), 101, 701, k=10))
    for query_variant in ("shifted", "spread"):
        spec = InputSpec(32, query_variant=query_variant)
        jobs.append(create_kneighbors_job(spec, 1009, 40_009, k=10))
    jobs.append(create_fixed_init_job(InputSpec(20, "sentinel"), 60_013, 50, iteration_count=20))
    return (set_target(1, job) for job in jobs)


def generate_real_jobs() -> Iterator[Job]:
    """Yield jobs on image patches and embeddings, self-searches, and searches of small tables."""
    # scikit-learn searches float32 rows in float64, so it is well behind FAISS on these inputs.
    for spec, row_count, ratio in (
        (InputSpec(150, "patches", "float32"), 40_009, 4),
        (InputSpec(770, "patches", "float32"), 40_009, 4),
        (EMBEDDINGS, 20_011, 2.3),
    ):
        job = create_ranking_job(spec, 1009, row_count, k=10)
        yield set_target(ratio, exclude_peers(job, "scikit-learn"))
        job = create_kneighbors_job(spec, 16, row_count, k=10, separate_calls=True)
        yield set_target(1.5, job)

    job = create_ranking_job(InputSpec(192, "patches", "float32"), None, 20_011, k=10)
    yield set_target(4, exclude_peers(job, "scikit-learn"))
    job = create_ranking_job(EMBEDDINGS, None, 20_011, k=10)
    yield set_target(4, exclude_peers(job, "scikit-learn", "FAISS-Panorama"))
    for column_count in (2, 3, 6):
        job = create_ranking_job(InputSpec(column_count), None, 200_003, k=10)
        yield set_target(1.5, exclude_peers(job, "scikit-learn", "cKDTree"))

    for spec, cluster_count in ((InputSpec(192, "patches", "float32"), 256), (EMBEDDINGS, 150)):
        yield set_target(3, create_fixed_init_job(spec, 20_011, cluster_count, iteration_count=25))

    for job in (
        create_ranking_job(InputSpec(8), 20_011, 25, k=3),
        create_ranking_job(InputSpec(32), 20_011, 199, k=10),
        create_radius_job(InputSpec(8), 20_011, 25, match_count=3),
        create_radius_job(InputSpec(32), 20_011, 199, match_count=10),
        create_ranking_job(InputSpec(16), 20_011, 53, k=50),
        create_ranking_job(InputSpec(16), 503, 2003, k=1900),
    ):
        yield set_target(1.5, job)


def generate_heldout_jobs() -> Iterator[Job]:
    """Yield a search and a k-means job on each of ten distributions that no tuning used."""
    for spec in HELDOUT_SPECS:
        yield set_target(1, create_ranking_job(spec, 1009, 30_011, k=10))
        yield set_target(1, create_fixed_init_job(spec, 20_011, 40, iteration_count=15))
