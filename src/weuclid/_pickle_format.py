"""The format version of pickled estimators and results."""

from collections.abc import Mapping
from typing import Any

VERSION_KEY = "_weuclid_format_version"
INITIAL_FORMAT_VERSION = 0  # weuclid 0.1.0, which stores no VERSION_KEY
FORMAT_VERSION = 1  # increment it, and add a migration, when a stored key or its meaning changes


def read_format_version(state: Mapping[str, Any], class_name: str) -> int:
    """Return the format version of `state`; raise ValueError if this release cannot read it."""
    version: int = state.get(VERSION_KEY, INITIAL_FORMAT_VERSION)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"this {class_name} was pickled in format version {version}, but the installed weuclid "
            f"reads versions up to {FORMAT_VERSION}; upgrade weuclid to load it"
        )
    return version
