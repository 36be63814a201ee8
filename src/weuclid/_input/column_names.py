"""Finds columns by name, and aligns the columns of two inputs."""

import operator
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from weuclid._input.arrays import ArrayInput
from weuclid._input.record_labels import get_labels, has_default_labels
from weuclid._typing import IndexArray

MAX_LISTED_NAMES = 10  # per error message
MIN_SUGGESTION_SIMILARITY = 0.4  # difflib ratio; a less similar name is not suggested


def format_names(names: Iterable[Hashable]) -> str:
    texts = [repr(name) for name in names]
    omitted_count = len(texts) - MAX_LISTED_NAMES
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(texts[:MAX_LISTED_NAMES]) + suffix


def make_unknown_column_error(
    key: Hashable, names: Sequence[Hashable], argument: str
) -> ValueError:
    import difflib

    by_text = {str(name).casefold(): name for name in names}
    close = difflib.get_close_matches(
        str(key).casefold(), by_text, n=1, cutoff=MIN_SUGGESTION_SIMILARITY
    )
    hint = (
        f"did you mean {by_text[close[0]]!r}?"
        if close
        else f"the columns are {format_names(names)}"
    )
    return ValueError(f"{argument} names an unknown column {key!r}; {hint}")


def find_columns(keys: Sequence[Any], data: ArrayInput, argument: str) -> list[list[int]]:
    """Each key's column indices: several if a name repeats. Without names, keys are indices."""
    if not keys:
        return []
    if data.names is None:
        return [[as_column_index(key, data.column_count, argument)] for key in keys]
    indices_by_name: dict[Hashable, list[int]] = {}
    key_set = set(keys)
    for index, name in enumerate(data.names):
        if name in key_set:
            indices_by_name.setdefault(name, []).append(index)
    try:
        return [indices_by_name[key] for key in keys]
    except KeyError as error:
        raise make_unknown_column_error(error.args[0], data.names, argument) from None


def as_column_index(key: Any, column_count: int, argument: str) -> int:
    if (
        type(key) is bool
        or not isinstance(key, int | np.integer)
        or not -column_count <= key < column_count
    ):
        raise ValueError(
            f"{argument} names an unknown column {key!r}; an array has no column names, "
            f"only the positions 0 to {column_count - 1}"
        )
    return operator.index(key) % column_count


def as_keys(keys: Any, data: ArrayInput) -> list[Any]:
    """One name or several, as a list."""
    if keys is None or (type(keys) in (tuple, list) and not keys):
        return []
    if isinstance(keys, str | bytes) or not isinstance(keys, Iterable):
        return [keys]
    return [keys] if isinstance(keys, tuple) and keys in (data.names or ()) else list(keys)


def get_column_keys(values: Any, data: ArrayInput, included_count: int) -> list[Hashable] | None:
    """Return the keys by which `values` is matched to `data`, or None to match by position."""
    keys = get_labels(values)
    if keys is None or type(values) is dict or isinstance(values, Mapping):
        return keys
    if data.names is None:
        has_string_keys = any(isinstance(key, str) for key in keys)
        has_full_length = len(keys) in (data.column_count, included_count)
        return None if has_default_labels(values) or (has_string_keys and has_full_length) else keys
    if keys == data.names:
        return None
    if not has_default_labels(values):
        return keys
    names = set(data.names)
    is_named = not names.isdisjoint(keys) if isinstance(values, tuple) else names.issuperset(keys)
    return keys if is_named else None


def read_exclusions(exclude: Any, data: ArrayInput) -> list[Any]:
    """Return the column keys that `exclude` names, or that it marks as a boolean mask."""
    keys = as_keys(exclude, data)
    if not keys:
        return keys
    flags = list(exclude.values()) if isinstance(exclude, Mapping) else keys
    is_mask = all(isinstance(flag, bool | np.bool_) for flag in flags)
    has_boolean_names = any(isinstance(name, bool | np.bool_) for name in data.names or ())
    if not is_mask or (has_boolean_names and flags is keys and len(keys) < data.column_count):
        return keys
    labels = get_column_keys(exclude, data, data.column_count)
    if labels is None:
        if len(flags) != data.column_count:
            raise ValueError(
                f"exclude is a boolean mask of length {len(flags)}, "
                f"but {data.name} has {data.column_count} columns"
            )
        labels = [data.get_column_name(index) for index in range(data.column_count)]
    marked = [label for label, flag in zip(labels, flags, strict=True) if flag]
    if any(label in marked for label, flag in zip(labels, flags, strict=True) if not flag):
        check_unique_names(labels, data.name)
    return marked


def check_unique_names(names: Sequence[Hashable], owner: str) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(
            f"{owner} has duplicate column names: {format_names(repeated)}; "
            "rename them, or leave them out with exclude="
        )


def match_names(
    required: Sequence[Hashable], optional: set[Hashable], other: ArrayInput
) -> IndexArray:
    """The indices of the `required` columns in `other`, whose other columns must be `optional`."""
    names = other.names or []
    check_unique_names([name for name in names if name not in optional], other.name)
    indices_by_name = {name: index for index, name in enumerate(names)}
    known = optional.union(required)
    problems = {
        "lacks": [name for name in required if name not in indices_by_name],
        "has unexpected": [name for name in names if name not in known],
    }
    found = [
        f"{verb} columns {format_names(problem_names)}"
        for verb, problem_names in problems.items()
        if problem_names
    ]
    if found:
        raise ValueError(f"columns are matched by name, but {other.name} {' and '.join(found)}")
    return np.array([indices_by_name[name] for name in required], np.intp)


def find_included_columns(
    excluded_keys: list[Any], reference: ArrayInput, inputs: Sequence[ArrayInput]
) -> IndexArray:
    """The indices of the columns of `reference` that are not in `excluded_keys`.

    A key may also name a column that only another of the `inputs` has.
    """
    other_names = {
        name
        for data in inputs
        if data is not reference and not data.has_default_names
        for name in data.names or ()
    }.difference(reference.names or ())
    keys = [key for key in excluded_keys if key not in other_names]
    is_included = np.ones(reference.column_count, bool)
    for indices in find_columns(keys, reference, "exclude"):
        for index in indices:
            is_included[index] = False
    included_indices = is_included.nonzero()[0]
    if len(included_indices) == 0:
        raise ValueError(
            f"{reference.name} has 0 columns after excluding {excluded_keys!r}; "
            "at least 1 is required"
        )
    return included_indices
