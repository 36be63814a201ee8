"""The table of distributions by name, and the conversion of their values to a dtype."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np

from . import real, synthetic

# The largest distance from the origin at which each dtype still distinguishes the rows.
OFFSETS = {"float64": 1.7e9, "int64": 1.7e9, "int32": 1.7e9, "float32": 3e4}
# Continuous values are rescaled to between 0 and this, or the maximum of a smaller integer dtype.
MAX_RESCALED_INTEGER = 30_000


@dataclass(frozen=True)
class Distribution:
    """A source of rows, with the properties that affect how jobs use it."""

    sample: synthetic.Sampler
    _: KW_ONLY
    # Set if the data has only this column count.
    column_count: int | None = None
    # The values are integers, so an integer dtype takes them without rescaling.
    is_integer_valued: bool = False
    # Consecutive rows are close, so queries must be drawn from throughout the sequence.
    is_ordered: bool = False
    # The column count up to which a k-d tree can be the fastest peer.
    max_tree_columns: int = 20
    # A few principal components hold most of the variance, so FAISS Panorama can prune.
    is_low_rank: bool = False


DISTRIBUTIONS = {
    "uniform": Distribution(synthetic.sample_uniform, max_tree_columns=12),
    "offset": Distribution(synthetic.sample_offset, max_tree_columns=12),
    "blobs": Distribution(synthetic.sample_blobs),
    "tight": Distribution(synthetic.sample_tight_clusters),
    "overlapping": Distribution(synthetic.sample_overlapping_clusters, max_tree_columns=12),
    "sorted": Distribution(synthetic.sample_sorted, is_ordered=True),
    "duplicates": Distribution(synthetic.sample_duplicates),
    "identical": Distribution(synthetic.sample_identical),
    # Real data.
    "digits": Distribution(
        partial(real.sample_dataset, "digits"), column_count=64, is_integer_valued=True
    ),
    "breast_cancer": Distribution(partial(real.sample_dataset, "breast_cancer"), column_count=30),
    "patches": Distribution(real.sample_patches, is_integer_valued=True, is_low_rank=True),
    "embeddings": Distribution(
        real.sample_embeddings, column_count=real.EMBEDDING_COLUMN_COUNT, is_low_rank=True
    ),
    # Worst cases for one method or another.
    "timestamps": Distribution(synthetic.sample_timestamps, is_integer_valued=True),
    "timestamp-column": Distribution(synthetic.sample_timestamp_column, is_integer_valued=True),
    "random-walk": Distribution(synthetic.sample_random_walk, is_ordered=True),
    "surface": Distribution(synthetic.sample_surface),
    "nan-rows": Distribution(synthetic.sample_nan_rows),
    "nan-column": Distribution(synthetic.sample_nan_column),
    "inf-column": Distribution(synthetic.sample_inf_column),
    "one-hot": Distribution(synthetic.sample_one_hot, is_integer_valued=True),
    "rare-counts": Distribution(synthetic.sample_rare_counts, is_integer_valued=True),
    "half-zero": Distribution(synthetic.sample_half_zero),
    "sentinel": Distribution(synthetic.sample_sentinel),
    "ratings": Distribution(synthetic.sample_ratings, is_integer_valued=True),
    "star-ratings": Distribution(synthetic.sample_star_ratings, is_integer_valued=True),
    # The heldout suite.
    "amounts": Distribution(synthetic.sample_amounts),
    "gps": Distribution(synthetic.sample_gps),
    "census": Distribution(synthetic.sample_census),
    "sensor-windows": Distribution(
        synthetic.sample_sensor_windows, is_ordered=True, max_tree_columns=64
    ),
    "topics": Distribution(synthetic.sample_topics, max_tree_columns=32),
    "tfidf": Distribution(synthetic.sample_tfidf),
    "returns": Distribution(synthetic.sample_returns),
    "spectra": Distribution(synthetic.sample_spectra, max_tree_columns=127, is_low_rank=True),
    "genotypes": Distribution(synthetic.sample_genotypes, is_integer_valued=True),
    "activations": Distribution(synthetic.sample_activations, is_low_rank=True),
}


def generate_values(
    name: str, shape: synthetic.Shape, dtype: str, rng: np.random.Generator
) -> np.ndarray:
    """Return a row-major array of `shape` and `dtype` from the distribution `name`."""
    distribution = DISTRIBUTIONS[name]
    values = distribution.sample(rng, shape)
    if dtype == "bool":
        return values > values.mean()
    if np.issubdtype(dtype, np.integer) and not distribution.is_integer_valued:
        values -= values.min()
        values *= min(np.iinfo(dtype).max, MAX_RESCALED_INTEGER) / (values.max() or 1)
    if name == "offset":
        values += OFFSETS[dtype]
    return values.astype(dtype, copy=False)
