"""Group indices from hashed labels: one input, two inputs, and the hash table."""

import datetime
import signal
import time
import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from weuclid._input.arrays import ArrayInput
from weuclid._input.groups import (
    compute_group_indices,
    compute_shared_group_indices,
    read_label_columns,
)
from weuclid._input.hash_table import HashTable
from weuclid._input.labels import BLOCK_ROWS
from weuclid._input.readers import read_rows

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")


def split_chunks(array):
    return pa.chunked_array([array[:1], array[1:1], array[1:]])


def to_text(ids):
    return np.array(["é" * (i % 11) + str(i) if i else "" for i in range(ids.max() + 1)])[ids]


def to_times(ids):
    return (ids + 1_700_000_000_000_000_000).astype("M8[ns]")


def to_dates(ids):
    return ids.astype("M8[D]")


def to_utc(ids):
    return pd.Series(to_times(ids)).dt.tz_localize("UTC")


# In each family, every function maps equal ids to equal labels.
LABEL_FAMILIES = {
    "numbers": [
        lambda ids: ids,
        lambda ids: ids.astype(">u4"),
        lambda ids: np.repeat(ids, 2)[::2],
        lambda ids: np.where(ids == 0, -0.0, ids).astype(np.float32),
        lambda ids: ids.astype(np.longdouble),
        lambda ids: ids.tolist(),
        lambda ids: np.ma.array(ids),
        lambda ids: pd.Series(ids, dtype="Int32"),
        lambda ids: pd.Series(ids, dtype="Float64"),
        lambda ids: pd.Series(ids, dtype="category"),
        lambda ids: pd.arrays.SparseArray(ids),
        lambda ids: pl.Series(ids),
        lambda ids: pl.Series(ids).cast(pl.Int128),
        lambda ids: pa.array(ids),
        lambda ids: split_chunks(pa.array(ids, pa.int16())),
        lambda ids: pa.array(map(Decimal, ids.tolist())),
    ],
    "sparse ids": [
        lambda ids: (ids << 44) + 1,
        lambda ids: pl.Series((ids << 44) + 1).cast(pl.UInt64),
    ],
    "text": [
        to_text,
        lambda ids: np.repeat(to_text(ids), 2)[::2],
        lambda ids: to_text(ids).astype("T"),
        lambda ids: to_text(ids).astype(object),
        lambda ids: pd.Series(to_text(ids), dtype="string[pyarrow]"),
        lambda ids: pd.Series(to_text(ids), dtype="string[python]"),
        lambda ids: pd.Categorical(to_text(ids)),
        lambda ids: pd.Categorical(pd.Index(to_text(ids), dtype=object)),
        lambda ids: pl.Series(to_text(ids)),
        lambda ids: pl.Series(to_text(ids)).cast(pl.Categorical),
        lambda ids: split_chunks(pa.array(to_text(ids).tolist())),
        lambda ids: pa.array(to_text(ids).tolist(), pa.string_view()),
        lambda ids: split_chunks(pa.array(to_text(ids).tolist()).dictionary_encode()),
    ],
    "bytes": [
        lambda ids: ids.astype("S"),
        lambda ids: pl.Series(ids.astype("S").tolist()),
        lambda ids: pa.array(ids.astype("S").tolist(), pa.large_binary()),
    ],
    "timestamps": [
        to_times,
        lambda ids: pd.Series(to_times(ids)),
        lambda ids: pd.Categorical(to_times(ids)),
        lambda ids: pl.Series(to_times(ids)),
        lambda ids: pa.array(to_times(ids)),
    ],
    "zoned timestamps": [
        lambda ids: to_utc(ids).dt.tz_convert(datetime.timezone(datetime.timedelta(hours=9))),
        lambda ids: pl.Series(to_times(ids)).dt.replace_time_zone("UTC"),
        lambda ids: pa.array(to_utc(ids)),
    ],
    "dates": [
        to_dates,
        lambda ids: to_dates(ids).astype(">M8[s]"),
        lambda ids: to_dates(ids).tolist(),
        lambda ids: to_dates(ids).astype("M8[us]").tolist(),
        lambda ids: pl.Series(to_dates(ids)),
        lambda ids: pa.array(to_dates(ids)),
    ],
    "durations": [
        lambda ids: ids.astype("m8[ms]"),
        lambda ids: ids.astype("m8[ms]").tolist(),
        lambda ids: pd.Series(ids.astype("m8[ms]").astype("m8[ns]")),
        lambda ids: pl.Series(ids.astype("m8[ms]")),
        lambda ids: pa.array(ids.astype("m8[ms]")),
    ],
    "pairs": [
        lambda ids: list(zip((ids // 7).tolist(), to_text(ids % 7).tolist(), strict=True)),
        lambda ids: pd.MultiIndex.from_arrays([ids // 7, to_text(ids % 7)]),
        lambda ids: np.rec.fromarrays([ids // 7, to_text(ids % 7)]),
    ],
}
LABEL_CASES = [(name, i) for name, family in LABEL_FAMILIES.items() for i in range(len(family))]


def make_input(row_count):
    return ArrayInput(np.broadcast_to(0.0, (row_count, 1)), "data")


def read_columns(labels, argument_name="by"):
    return read_label_columns(labels, [], make_input(len(labels)), argument_name)


def assert_same_partition(actual, expected):
    pair_count = len(np.unique(actual * (expected.max() + 1) + expected))
    assert pair_count == len(np.unique(actual)) == len(np.unique(expected))


@pytest.mark.parametrize(("family", "position"), LABEL_CASES)
def test_labels_of_several_blocks_form_the_same_groups(family, position):
    ids = np.random.default_rng(0).integers(20_000, size=BLOCK_ROWS + 999)
    labels = LABEL_FAMILIES[family][position](ids)
    actual, bound = compute_group_indices(labels, [], make_input(len(ids)))
    assert 0 <= actual.min() <= actual.max() < bound <= len(ids)
    assert_same_partition(actual, ids)


@pytest.mark.parametrize(("family", "position"), LABEL_CASES)
def test_two_inputs_of_different_types_share_groups(family, position):
    rng = np.random.default_rng(1)
    first_ids = 2 * rng.integers(20, size=90)
    second_ids = rng.integers(45, size=70)
    original_ids = first_ids.copy(), second_ids.copy()
    for make_labels in LABEL_FAMILIES[family]:
        first = read_columns(LABEL_FAMILIES[family][position](first_ids))
        groups = compute_shared_group_indices(first, read_columns(make_labels(second_ids)))
        assert_same_partition(groups.first_indices, first_ids)
        assert_array_equal(np.unique(groups.first_indices), np.arange(groups.group_count))
        index_by_id = np.full(45, -1)
        index_by_id[first_ids] = groups.first_indices
        assert_array_equal(groups.second_indices, index_by_id[second_ids])
    assert_array_equal(first_ids, original_ids[0])
    assert_array_equal(second_ids, original_ids[1])


def test_key_columns_of_two_libraries_share_groups():
    first = read_rows(pd.DataFrame({"a": [1, 1, 2], "b": list("xyx")}), "data")
    second = read_rows(pl.DataFrame({"b": list("xyyx"), "a": [2.0, 2, 1, 1]}), "queries")
    columns = [read_label_columns(None, ["a", "b"], data) for data in (first, second)]
    groups = compute_shared_group_indices(*columns)
    assert groups.first_indices.tolist() == [0, 1, 2]
    assert groups.second_indices.tolist() == [2, -1, 1, 0]
    with pytest.raises(ValueError, match=r"same number of group columns, got 2 .* and 4"):
        compute_shared_group_indices(columns[0], columns[1] * 2)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.array([2**53 + 1]), np.array([2.0**53])),
        (np.array([-1]), np.array([2**64 - 1], np.uint64)),
        (np.array([1]), np.array(["1"])),
        (np.array([1]), np.array([1], "M8[ns]")),
        (to_times(np.array([0])), to_utc(np.array([0]))),
    ],
)
def test_unequal_labels_of_different_types_do_not_match(first, second):
    groups = compute_shared_group_indices(read_columns(first), read_columns(second))
    assert groups.second_indices.tolist() == [-1]


@pytest.mark.parametrize("wrap", [list, pd.Series, pd.Categorical, pl.Series, pa.array])
@pytest.mark.parametrize("label", ["x", 1.5, datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)])
def test_missing_label_in_a_later_block_names_the_argument_and_row(wrap, label):
    second = read_columns(wrap([label] * (BLOCK_ROWS + 3) + [None, label]), "query_by")
    message = f"query_by has a missing group label in row {BLOCK_ROWS + 3};"
    with pytest.raises(ValueError, match=message):
        compute_shared_group_indices(read_columns([label]), second)


@pytest.mark.parametrize("distinct_count", [2, 300_000])
def test_wide_integer_range_has_few_empty_groups(distinct_count):
    ids = np.arange(400_000) % distinct_count * (399_999 // (distinct_count - 1))
    actual, bound = compute_group_indices(ids, [], make_input(len(ids)))
    assert bound == distinct_count
    assert_same_partition(actual, ids)


@pytest.mark.parametrize("dtype", ["i8", "f8", "M8[s]", "U12", "T", "O"])
def test_memory_is_the_indices_and_one_block(dtype):
    labels = np.tile((np.arange(1000) << 30).astype(dtype), 1000)
    tracemalloc.start()
    try:
        compute_group_indices(labels, [], make_input(len(labels)))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 8 * len(labels) + (4 << 20)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@pytest.mark.parametrize("dtype", ["i8", "S8"])
def test_signal_handlers_run_while_labels_are_hashed(dtype):
    labels = (np.random.default_rng(3).integers(100_000, size=4_000_000) << 30).view(dtype)
    cpu_times = [time.thread_time()]
    previous = signal.signal(signal.SIGVTALRM, lambda *_: cpu_times.append(time.thread_time()))
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.005, 0.005)
    try:
        compute_group_indices(labels, [], make_input(len(labels)))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert np.diff([*cpu_times, time.thread_time()]).max() < 0.2


def test_long_polars_labels_are_split_into_smaller_blocks():
    ids = np.random.default_rng(4).integers(5, size=3000)
    labels = pl.Series(["x" * 2000 + str(i) for i in ids])
    assert_same_partition(compute_group_indices(labels, [], make_input(len(ids)))[0], ids)


def test_hash_table_indexes_keys_in_order_of_first_appearance():
    keys = np.random.default_rng(2).integers(-(2**62), 2**62, 50_000).repeat(3)
    table = HashTable()
    assert_array_equal(table.encode_integers(keys), np.arange(50_000).repeat(3))
    assert table.encode_integers(keys[:0]).tolist() == []
    with pytest.raises(TypeError, match="keys of type int64, got object"):
        table.encode_objects(["x"])


@pytest.mark.parametrize("offsets", [[], [-1, 0], [0, 4], [0, 2, 1]])
def test_hash_table_rejects_invalid_offsets(offsets):
    with pytest.raises(ValueError, match=r"offsets must be non-empty, sorted and in \[0, 3\]"):
        HashTable().encode_bytes(b"abc", np.array(offsets, np.int64))
