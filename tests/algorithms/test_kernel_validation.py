"""Compiled entry points reject arguments that would make them read or write out of bounds."""

import numpy as np
import pytest

from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader

kernels = loader.kernels
VALUES = np.arange(120.0).reshape(40, 3)
DATA = MatrixSource(VALUES)
TWO_COLUMN_DATA = MatrixSource(VALUES[:, :2])
CENTERS = MatrixSource(VALUES[:2])
METRIC = Metric(None, 3)
TWO_COLUMN_METRIC = Metric(np.array([1.0, 0, 1]), 3)
QUANTIZER = kernels.ScalarQuantizer(np.zeros(3), np.ones(3), 300, 0)
QUANTIZED_DATA = kernels.QuantizedRows(QUANTIZER, DATA)
QUANTIZED_CENTERS = kernels.QuantizedRows(QUANTIZER, CENTERS, True)


def make_indices(*values):
    return np.array(values, np.intp)


def make_groups(last_index=0):
    return make_indices(*[0] * 39, last_index)


def call_paired(metric=METRIC, other=CENTERS, groups=None, out=None):
    kernels.compute_paired_distances(
        metric, DATA, other, groups, np.empty(40) if out is None else out
    )


def call_contributions(groups=None, shape=(40, 3), rows=None, columns=None):
    groups = make_groups() if groups is None else groups
    kernels.compute_contributions(METRIC, DATA, CENTERS, groups, np.empty(shape), rows, columns)


def call_accumulate_rows(shape=(1, 2, 3, 8), groups=None, weights=None, center=None):
    kernels.accumulate_rows(DATA, np.empty(shape), groups, weights, center, False, True)


def call_assign(centers=QUANTIZED_CENTERS, data=DATA, quantized=None, label_count=40):
    kernels.assign_nearest(
        METRIC, centers, data, quantized, np.empty(label_count, np.intp), None, None
    )


def create_seeding_job(row_count=40):
    return kernels.KMeansPlusPlusJob(METRIC, QUANTIZED_DATA, None, np.zeros(row_count))


def create_column(validity, offset):
    return MatrixSource.from_columns(40, [[(VALUES[:, 0], None, validity, offset)]])


VALUE_ERRORS = [
    (lambda: MatrixSource(VALUES, np.zeros((40, 2), bool)), r"mask must have shape \(40, 3\)"),
    (lambda: MatrixSource(VALUES, None, np.zeros((8, 3))), r"residuals must have shape \(40, 3\)"),
    (
        lambda: MatrixSource(np.array([[2**60]]), None, np.zeros((1, 1))),
        "residuals cannot be combined",
    ),
    (lambda: MatrixSource.from_columns(40, [[(VALUES, None, None, 0)]]), "expected a 1-D array"),
    (lambda: create_column(np.zeros(5, np.uint8), 1), "do not cover 40 rows at offset 1"),
    (lambda: DATA.scale_columns(np.ones(2)), "must be 3, got 2"),
    (lambda: Metric(np.ones(2), 3), "each of the 3 columns"),
    (lambda: Metric(None, 3, "skip", False, np.ones(2)), "skip_weights must be 1-D"),
    (lambda: Metric(None, 3, "skip", False, np.zeros(3)), "skip_weights must be positive and"),
    (lambda: Metric(np.zeros(3), 3, "skip", False, np.ones(3)), "positive when skip_weights"),
    (lambda: kernels.copy_to_array(DATA, 39, 2, False), "count must be at most 1, got 2"),
    (lambda: kernels.copy_to_array(DATA, -1, 2, False), "first must be at least 0"),
    (lambda: call_paired(TWO_COLUMN_METRIC), "column count must be 3, got 2"),
    (lambda: call_paired(other=TWO_COLUMN_DATA), "must be 3, got 2"),
    (lambda: call_paired(), "must be 1 or 40, got 2"),
    (lambda: call_paired(groups=make_indices(0)), "group indices must be 40, got 1"),
    (lambda: call_paired(other=DATA, out=np.empty(39)), "out.size must be 40"),
    (lambda: call_paired(other=DATA, out=np.empty(80)[::2]), "out must be C-contiguous"),
    (
        lambda: kernels.compute_distance_matrix(
            METRIC, DATA, TWO_COLUMN_DATA, np.empty(1600), None
        ),
        "must be 3, got 2",
    ),
    (
        lambda: kernels.compute_distance_matrix(TWO_COLUMN_METRIC, DATA, None, np.empty(780), None),
        "must be 3, got 2",
    ),
    (lambda: call_contributions(shape=(39, 3)), "output rows must be 40, got 39"),
    (lambda: call_contributions(shape=(40, 2)), "output columns must be 3, got 2"),
    (lambda: kernels.allocate_partial_sums(0, 1, 3, 3), "count must be at least 1"),
    (lambda: call_accumulate_rows((1, 2, 3, 4)), "must be 8, got 4"),
    (lambda: call_accumulate_rows((1, 2, 1, 8)), "2 or 3 components"),
    (lambda: call_accumulate_rows((1, 2, 2, 8)), "require group indices"),
    (lambda: call_accumulate_rows(weights=np.ones(39)), "must be 40, got 39"),
    (lambda: call_accumulate_rows(center=MatrixSource(VALUES[:1])), "with residuals"),
    (lambda: kernels.divide_sums(np.ones((1, 2, 8)), 8), "must be at most 7"),
    (
        lambda: kernels.compute_medians(DATA, make_indices(0, 40), np.ones((2, 2, 3))),
        "must be 3, got 2",
    ),
    (
        lambda: kernels.compute_medians(DATA, make_indices(0, 40), np.ones((1, 2, 2))),
        "at least 3, got 2",
    ),
    (lambda: call_assign(QUANTIZED_DATA), "tile layout"),
    (lambda: call_assign(data=TWO_COLUMN_DATA), "must be 3, got 2"),
    (lambda: call_assign(label_count=39), "must be 40, got 39"),
    (lambda: call_assign(quantized=kernels.QuantizedRows(QUANTIZER, CENTERS)), "must be 40, got 2"),
    (lambda: create_seeding_job(39), "must be 40, got 39"),
    (
        lambda: create_seeding_job().evaluate_candidates(
            QUANTIZED_CENTERS, np.zeros((1, 1)), False
        ),
        "must be 2",
    ),
]
INDEX_ERRORS = [
    (lambda: DATA.take_rows(make_indices(0, 40)), r"\[0, 40\), got 40 at position 1"),
    (lambda: DATA.take_rows(make_indices(-1)), r"\[0, 40\), got -1"),
    (
        lambda: DATA.select_columns(make_indices(0, 1)).select_columns(make_indices(2)),
        r"\[0, 2\), got 2",
    ),
    (lambda: call_paired(groups=make_groups(2)), r"\[-1, 2\), got 2 at position 39"),
    (lambda: call_contributions(make_groups(-2)), r"\[-1, 2\), got -2"),
    (lambda: call_contributions(rows=make_groups(40)), "output rows must be in"),
    (lambda: call_contributions(columns=make_indices(0, 1, 3)), "output columns must be in"),
    (lambda: call_accumulate_rows(groups=make_groups(2)), r"\[-1, 2\), got 2"),
    (lambda: kernels.compute_medians(DATA, make_indices(0, 41), np.ones((1, 2, 3))), "got 41"),
    (lambda: kernels.order_by_group(make_groups(1), make_indices(0), make_groups()), "got 1 at"),
    (lambda: kernels.order_by_group(make_groups(), make_indices(1), make_groups()), "got 40"),
]
TYPE_ERRORS = [
    (lambda: MatrixSource(VALUES, VALUES), "mask must have dtype bool"),
    (lambda: MatrixSource(VALUES, None, VALUES.astype("f4")), "residuals must have dtype float64"),
    (lambda: MatrixSource.from_columns(1, [[(None, None, None, 0)]]), "values must be an array"),
    (lambda: DATA.take_rows(None), "must not be None"),
    (lambda: kernels.copy_to_array(None, 0, 0, False), "must not be None"),
    (lambda: kernels.convert_if_small(None, 1), "must not be None"),
    (lambda: call_paired(other=DATA, out=np.empty(40, np.int8)), "float64 or float32, got int8"),
    (lambda: kernels.divide_sums(None, 1), "must not be None"),
]


@pytest.mark.parametrize(
    ("error", "call", "message"),
    [(ValueError, *case) for case in VALUE_ERRORS]
    + [(IndexError, *case) for case in INDEX_ERRORS]
    + [(TypeError, *case) for case in TYPE_ERRORS],
)
def test_invalid_argument_raises(error, call, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("order", ["C", "F"])
def test_views_and_kernels_use_residuals(rng, order):
    residuals = np.asarray(rng.random((40, 3)), order=order)
    rows, columns, scales = rng.permutation(40).astype(np.intp), make_indices(2, 0), [0.5, 4]
    source = MatrixSource(np.full((40, 3), 2.0**60), None, residuals)
    view = (
        source.take_rows(rows)
        .select_columns(columns)
        .scale_columns(np.array(scales))
        .select_columns(make_indices(0, 1))
    )
    expected = residuals[rows][:, columns] * scales
    origins, metric = np.full((8, 2), 2.0**60) * scales, Metric(None, 2)
    np.testing.assert_array_equal(kernels.copy_to_array(view, 0, 40, True), expected)
    distances, terms = np.empty((8, 40)), np.empty((40, 2))
    kernels.compute_distance_matrix(metric, MatrixSource(origins), view, distances, None)
    np.testing.assert_allclose(distances, np.tile(np.hypot(*expected.T), (8, 1)), rtol=1e-14)
    kernels.compute_contributions(metric, view, MatrixSource(origins[:1]), None, terms, None, None)
    np.testing.assert_allclose(terms, expected**2, rtol=1e-14)


def test_significand_bits_follow_the_selected_columns():
    columns = [[(np.zeros(2, dtype), None, None, 0)] for dtype in ["f8", "f4", "f2", "i8", "?"]]
    source = MatrixSource.from_columns(2, columns)
    assert source.get_significand_bits().tolist() == [53, 24, 11, 0, 0]
    assert source.select_columns(make_indices(2, 0)).get_significand_bits().tolist() == [11, 53]
    assert MatrixSource(np.zeros((1, 2), "f4")).get_significand_bits().tolist() == [24, 24]


def test_every_float16_value_is_decoded_exactly():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(-1, 8)
    np.testing.assert_array_equal(
        kernels.copy_to_array(MatrixSource(values), 0, len(values), False), values
    )
