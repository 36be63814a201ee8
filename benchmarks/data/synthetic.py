"""Synthetic distributions. Each function takes a generator and (row_count, column_count)."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

Shape = tuple[int, int]
Sampler = Callable[[Generator, Shape], np.ndarray]

CLUSTER_COUNT = 23
# November 2023 in nanoseconds since 1970, where float64 values are 256 apart.
EPOCH_NANOSECONDS = 1_700_000_000 * 10**9
HOUR_NANOSECONDS = 3600 * 10**9
SENTINEL_VALUE = 99_999
SENTINEL_FRACTION = 0.08


def sample_uniform(rng: Generator, shape: Shape) -> np.ndarray:
    return rng.random(shape)


def sample_offset(rng: Generator, shape: Shape) -> np.ndarray:
    """Uniform values, to which generate_values adds an offset that depends on the dtype."""
    return rng.uniform(0, 10, shape)


def sample_blobs(rng: Generator, shape: Shape) -> np.ndarray:
    """Separate Gaussian clusters."""
    centers = rng.uniform(-10, 10, (CLUSTER_COUNT, shape[1]))
    return _sample_clusters(rng, shape, centers, deviation=1)


def sample_tight_clusters(rng: Generator, shape: Shape) -> np.ndarray:
    """Clusters 1e5 deviations apart, on which the dot-product formula cancels."""
    centers = rng.uniform(-1e3, 1e3, (CLUSTER_COUNT, shape[1]))
    return _sample_clusters(rng, shape, centers, deviation=1e-2)


def sample_overlapping_clusters(rng: Generator, shape: Shape) -> np.ndarray:
    """Clusters whose centers are about four deviations apart at any column count."""
    centers = rng.normal(scale=3 / shape[1] ** 0.5, size=(CLUSTER_COUNT, shape[1]))
    return _sample_clusters(rng, shape, centers, deviation=1)


def sample_sorted(rng: Generator, shape: Shape) -> np.ndarray:
    """Uniform rows, sorted by the first column."""
    values = rng.random(shape)
    return values[np.argsort(values[:, 0])]


def sample_duplicates(rng: Generator, shape: Shape) -> np.ndarray:
    """About 20 copies of each distinct row."""
    distinct_rows = rng.random((shape[0] // 20 + 3, shape[1]))
    return distinct_rows[rng.integers(len(distinct_rows), size=shape[0])]


def sample_identical(rng: Generator, shape: Shape) -> np.ndarray:
    return np.tile(rng.random(shape[1]), (shape[0], 1))


def sample_timestamps(rng: Generator, shape: Shape) -> np.ndarray:
    """int64 nanosecond timestamps within one hour."""
    return EPOCH_NANOSECONDS + rng.integers(HOUR_NANOSECONDS, size=shape)


def sample_timestamp_column(rng: Generator, shape: Shape) -> np.ndarray:
    """One column of nanosecond timestamps, then integers below 1,000."""
    values = rng.integers(1000, size=shape)
    values[:, :1] = sample_timestamps(rng, (shape[0], 1))
    return values


def sample_random_walk(rng: Generator, shape: Shape) -> np.ndarray:
    return rng.normal(size=shape).cumsum(axis=0)


def sample_surface(rng: Generator, shape: Shape) -> np.ndarray:
    """A curved two-dimensional manifold: each column is a sinusoid of two latent coordinates."""
    coordinates = rng.random((shape[0], 2))
    frequencies = rng.normal(scale=3, size=(2, shape[1]))
    return np.sin(coordinates @ frequencies + rng.uniform(0, 2 * np.pi, shape[1]))


def sample_nan_rows(rng: Generator, shape: Shape) -> np.ndarray:
    """Uniform rows, of which two in the first half are entirely NaN."""
    values = rng.random(shape)
    values[[0, shape[0] // 3]] = np.nan
    return values


def sample_nan_column(rng: Generator, shape: Shape) -> np.ndarray:
    values = rng.random(shape)
    values[:, shape[1] // 2] = np.nan
    return values


def sample_inf_column(rng: Generator, shape: Shape) -> np.ndarray:
    values = rng.random(shape)
    values[:, shape[1] // 2] = np.inf
    return values


def sample_one_hot(rng: Generator, shape: Shape) -> np.ndarray:
    """Three categorical variables with Zipf-distributed levels, one-hot encoded."""
    values = np.zeros(shape, dtype=np.int64)
    for column_indices in np.array_split(np.arange(shape[1]), 3):
        probabilities = _compute_zipf_probabilities(len(column_indices))
        values[np.arange(shape[0]), rng.choice(column_indices, shape[0], p=probabilities)] = 1
    return values


def sample_rare_counts(rng: Generator, shape: Shape) -> np.ndarray:
    """Poisson counts with one event per row on average."""
    return rng.poisson(1 / shape[1], shape)


def sample_half_zero(rng: Generator, shape: Shape) -> np.ndarray:
    """Gaussian rows, of which a random half are zero."""
    values = rng.normal(size=shape)
    values[rng.random(shape[0]) < 0.5] = 0
    return values


def sample_sentinel(rng: Generator, shape: Shape) -> np.ndarray:
    """Overlapping clusters, with a missing-value code in part of the first column."""
    values = sample_overlapping_clusters(rng, shape)
    values[rng.random(shape[0]) < SENTINEL_FRACTION, 0] = SENTINEL_VALUE
    return values


def sample_ratings(rng: Generator, shape: Shape) -> np.ndarray:
    """Uniform integers from 1 to 10."""
    return rng.integers(1, 11, shape)


def sample_star_ratings(rng: Generator, shape: Shape) -> np.ndarray:
    """Integers from 1 to 5, mostly 4 and 5, so that many rows and distances are equal."""
    return rng.choice(np.arange(1, 6), shape, p=[0.03, 0.04, 0.08, 0.25, 0.6])


def sample_amounts(rng: Generator, shape: Shape) -> np.ndarray:
    """Correlated log-normal amounts in cents, with column scales from 1 to 10,000."""
    logarithms = rng.normal(size=(shape[0], 1)) + rng.normal(size=shape)
    return np.round(np.exp(logarithms) * np.logspace(0, 4, shape[1]), 2)


def sample_gps(rng: Generator, shape: Shape) -> np.ndarray:
    """Coordinates to five decimals, around 500 towns with Zipf-distributed populations."""
    probabilities = _compute_zipf_probabilities(500)
    centers = rng.uniform(40, 55, (len(probabilities), shape[1]))
    towns = rng.choice(len(centers), shape[0], p=probabilities)
    radii = 0.2 * np.sqrt(probabilities[towns, np.newaxis])
    return np.round(centers[towns] + radii * rng.laplace(size=shape), 5)


def sample_census(rng: Generator, shape: Shape) -> np.ndarray:
    """Continuous, ordinal and binary columns in equal numbers, driven by four shared factors."""
    values = _sample_factor_model(rng, shape, factor_count=4) + rng.normal(size=shape)
    values[:, 1::3] = np.clip(np.round(values[:, 1::3]), -2, 2)
    values[:, 2::3] = values[:, 2::3] > 1
    return values


def sample_sensor_windows(rng: Generator, shape: Shape) -> np.ndarray:
    """Sliding windows over one signal with a daily cycle, drift, noise and rare spikes."""
    length = shape[0] + shape[1] - 1
    signal = 5 * np.sin(2 * np.pi * np.arange(length) / 96)
    signal += rng.normal(scale=0.1, size=length).cumsum() + rng.normal(scale=0.3, size=length)
    signal[rng.random(length) < 0.001] += 50
    return np.lib.stride_tricks.sliding_window_view(signal, shape[1]).copy()


def sample_topics(rng: Generator, shape: Shape) -> np.ndarray:
    """Dirichlet proportions: each row sums to 1 and has a few large elements."""
    return rng.dirichlet(2 * _compute_zipf_probabilities(shape[1]) + 0.02, shape[0])


def sample_tfidf(rng: Generator, shape: Shape) -> np.ndarray:
    """Unit TF-IDF vectors of 30-word documents with a Zipf-distributed vocabulary."""
    probabilities = _compute_zipf_probabilities(shape[1])
    values = rng.multinomial(30, probabilities, shape[0]) * -np.log(probabilities)
    return values / np.linalg.norm(values, axis=1, keepdims=True)


def sample_returns(rng: Generator, shape: Shape) -> np.ndarray:
    """Asset returns: five factors, Student's t noise and a volatility that varies by row."""
    values = _sample_factor_model(rng, shape, factor_count=5) + rng.standard_t(3, shape)
    return values * rng.lognormal(-4.5, 0.6, (shape[0], 1))


def sample_spectra(rng: Generator, shape: Shape) -> np.ndarray:
    """Non-negative mixtures of eight Gaussian peaks on a large baseline, with little noise."""
    positions = np.linspace(0, 1, shape[1])
    peaks = np.exp(-np.square((positions - rng.random((8, 1))) / rng.uniform(0.02, 0.2, (8, 1))))
    return 1000 + rng.gamma(2, 20, (shape[0], len(peaks))) @ peaks + rng.normal(size=shape)


def sample_genotypes(rng: Generator, shape: Shape) -> np.ndarray:
    """Allele counts of 0, 1 or 2, from six populations with different allele frequencies."""
    ancestral_frequencies = rng.uniform(0.05, 0.5, shape[1])
    frequencies = rng.beta(
        10 * ancestral_frequencies, 10 * (1 - ancestral_frequencies), (6, shape[1])
    )
    return rng.binomial(2, frequencies[rng.integers(len(frequencies), size=shape[0])])


def sample_activations(rng: Generator, shape: Shape) -> np.ndarray:
    """ReLU outputs of a layer with 24 inputs: mostly zero, with log-normal column scales."""
    values = np.maximum(_sample_factor_model(rng, shape, factor_count=24) - 0.5, 0)
    return values * rng.lognormal(0, 0.7, shape[1])


def _sample_clusters(
    rng: Generator, shape: Shape, centers: np.ndarray, *, deviation: float
) -> np.ndarray:
    values = rng.normal(scale=deviation, size=shape)
    values += centers[rng.integers(len(centers), size=shape[0])]
    return values


def _sample_factor_model(rng: Generator, shape: Shape, *, factor_count: int) -> np.ndarray:
    """Return Gaussian rows of rank `factor_count`, with a variance of about 1 per column."""
    loadings = rng.normal(scale=factor_count**-0.5, size=(factor_count, shape[1]))
    return rng.normal(size=(shape[0], factor_count)) @ loadings


def _compute_zipf_probabilities(count: int) -> np.ndarray:
    frequencies = 1 / np.arange(1, count + 1)
    return frequencies / frequencies.sum()
