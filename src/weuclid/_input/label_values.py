"""Reads group labels as Python values that are equal across libraries, dtypes and time units."""

import datetime
import sys
from typing import Any

import numpy as np

from weuclid._input.arrays import get_library_name
from weuclid._input.labels import make_hashable
from weuclid._typing import IndexArray

PLAIN_TYPES = {str, int, float, bool, bytes}
ATTOSECONDS_PER_UNIT: dict[str, int] = {
    **{unit: 1000**power for power, unit in enumerate(["as", "fs", "ps", "ns", "us", "ms", "s"])},
    **{unit: s * 10**18 for unit, s in [("m", 60), ("h", 3600), ("D", 86400), ("W", 604800)]},
}
# The first item of a normalized time. No label of a user's can equal these.
NAIVE_TIMESTAMP, UTC_TIMESTAMP, DURATION = object(), object(), object()


def count_attoseconds(value: Any) -> int:
    """The exact length of a timedelta64, or the time from 1970 to a datetime64."""
    unit, multiple = np.datetime_data(value.dtype)
    if unit not in ATTOSECONDS_PER_UNIT:  # months and years
        return count_attoseconds(value.astype(f"{value.dtype.kind}8[s]"))
    unit_count = int(value.astype(np.int64)) * multiple
    return unit_count * ATTOSECONDS_PER_UNIT[unit]


def normalize_label(label: Any) -> Any:
    """A date equals its midnight; a timestamp with a time zone never equals one without."""
    if type(label) in PLAIN_TYPES:
        return label
    if isinstance(label, tuple):
        return tuple(map(normalize_label, label))
    if isinstance(label, datetime.date):
        has_zone = isinstance(label, datetime.datetime) and label.utcoffset() is not None
        if hasattr(label, "to_datetime64"):  # pandas, with nanoseconds
            attoseconds = count_attoseconds(label.to_datetime64())
        elif isinstance(label, datetime.datetime) and has_zone:
            epoch = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
            attoseconds = count_attoseconds(np.timedelta64(label - epoch))
        else:
            attoseconds = count_attoseconds(np.datetime64(label))
        return UTC_TIMESTAMP if has_zone else NAIVE_TIMESTAMP, attoseconds
    if isinstance(label, datetime.timedelta):
        label = label.to_timedelta64() if hasattr(label, "value") else np.timedelta64(label)  # type: ignore[attr-defined]
    if isinstance(label, np.datetime64 | np.timedelta64):
        return NAIVE_TIMESTAMP if label.dtype.kind == "M" else DURATION, count_attoseconds(label)
    if isinstance(label, np.void) and label.dtype.names:
        return tuple(normalize_label(label[name]) for name in label.dtype.names)
    if isinstance(label, np.longdouble) and float(label) == label:  # `item` keeps the type
        return float(label)
    return label.item() if isinstance(label, np.generic) else label


def normalize_times(values: Any, time_zone: str | None) -> list[Any]:
    """Normalize a datetime64 or timedelta64 array, which is in UTC if there is a `time_zone`."""
    if time_zone is None:
        return list(map(normalize_label, values))
    return [(UTC_TIMESTAMP, count_attoseconds(value)) for value in values]


def read_arrow_values(block: Any, rows: IndexArray) -> list[Any]:
    pyarrow = sys.modules["pyarrow"]
    types = pyarrow.types
    if types.is_run_end_encoded(block.type):
        from pyarrow.compute import run_end_decode

        block = run_end_decode(block)
    if types.is_dictionary(block.type):
        rows = block.indices.take(rows).to_numpy()
        block = block.dictionary
    if str(block.type) in ("string_view", "binary_view"):  # `take` does not support these
        return [block[row].as_py() for row in rows.tolist()]
    values = block.take(rows)
    if types.is_timestamp(block.type) or types.is_duration(block.type):
        return normalize_times(values.to_numpy(), getattr(block.type, "tz", None))
    return [normalize_label(make_hashable(value)) for value in values.to_pylist()]


def read_label_values(block: Any, rows: IndexArray) -> list[Any]:
    """Return the normalized labels at the sorted indices `rows` of a slice of unwrapped labels."""
    library = get_library_name(type(block))
    if library == "pyarrow":
        values = []
        for chunk in block.iterchunks():
            count = np.searchsorted(rows, len(chunk))
            if count:
                values += read_arrow_values(chunk, rows[:count])
            rows = rows[count:] - len(chunk)
        return values
    if library == "polars":
        polars = sys.modules["polars"]
        selected = block.gather(rows)
        if block.dtype in (polars.Datetime, polars.Duration):  # `to_list` drops nanoseconds
            return normalize_times(selected.to_numpy(), getattr(block.dtype, "time_zone", None))
        values = list(map(make_hashable, selected.to_list()))
    elif library == "pandas":
        values = list(block[rows])
    elif isinstance(block, np.ndarray):
        selected = np.asarray(block)[rows]
        values = list(selected) if block.dtype.kind in "mMV" else selected.tolist()
    else:
        values = [block[row] for row in rows.tolist()]
    return list(map(normalize_label, values))
