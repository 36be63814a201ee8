"""The pickled state of the estimators, and its migration from earlier format versions.

The state holds the constructor parameters, the public fitted attributes, the format version and
these private keys:

_feature_state
    The result of `FeatureSpec.get_state`.
_fit_X, _fit_residuals
    Neighbor estimators: the active columns of X, and for integers past 2**53 their rounding errors.
_center_residuals, _rounded_centers
    KMeans: for such integers, the centers' rounding errors, and the centers that they belong to.
"""

from typing import Any

import numpy as np

from weuclid._input.arrays import ArrayInput
from weuclid._input.feature_spec import build_table_spec
from weuclid._pickle_format import (
    FORMAT_VERSION,
    INITIAL_FORMAT_VERSION,
    VERSION_KEY,
    read_format_version,
)

# The search index depends on the CPU, so it is rebuilt on loading.
TRANSIENT_ATTRIBUTES = ("_index",)

# Key in 0.1.0 -> current key.
ESTIMATOR_KEYS_0_1_0 = {
    "_space": "_feature_state",
    "_rows": "_fit_X",
    "_low": "_fit_residuals",
    "_centres_low": "_center_residuals",
}
FEATURE_KEYS_0_1_0 = {
    "names": "names",
    "columns": "column_count",
    "missing": "missing",
    "measured": "included_indices",
    "ignored": "excluded_names",
    "kept": "active_indices",
    "weights": "weights",
    "factors": "column_scales",
}


def encode_state(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the state to pickle for an estimator with these `attributes`."""
    state = {key: value for key, value in attributes.items() if key not in TRANSIENT_ATTRIBUTES}
    return state | {VERSION_KEY: FORMAT_VERSION}


def decode_state(
    state: dict[str, Any], class_name: str, required_keys: tuple[str, ...]
) -> dict[str, Any]:
    """Return the attributes for a pickled `state`, which if fitted must hold `required_keys`."""
    if read_format_version(state, class_name) == INITIAL_FORMAT_VERSION:
        state = migrate_from_0_1_0(state)
    missing_keys = [key for key in required_keys if key not in state]
    if 0 < len(missing_keys) < len(required_keys):
        raise ValueError(f"the pickled {class_name} lacks the keys {missing_keys}; fit it again")
    return {key: value for key, value in state.items() if key != VERSION_KEY}


def migrate_from_0_1_0(old_state: dict[str, Any]) -> dict[str, Any]:
    state = {ESTIMATOR_KEYS_0_1_0.get(key, key): value for key, value in old_state.items()}
    state.setdefault("exclude", ())
    if "_feature_state" not in state:
        return state
    features = {new: state["_feature_state"][old] for old, new in FEATURE_KEYS_0_1_0.items()}
    features |= {"skip_weights": None, "divisors": None, "constant_row": None}
    if state["scale"] and features["weights"] is not None:
        features |= recover_scaling(features, state["feature_weights"])
    state["_feature_state"] = features
    if "_center_residuals" in state:
        residuals, centers = state["_center_residuals"], state["cluster_centers_"]
        is_valid = residuals is not None and len(residuals) == len(centers)
        state["_center_residuals"] = residuals if is_valid else None
        state["_rounded_centers"] = np.array(centers, np.float64) if is_valid else None
    return state


def recover_scaling(features: dict[str, Any], feature_weights: Any) -> dict[str, Any]:
    """Solve ``weights = feature_weights / (divisors * column_scales)**2``, as 0.1.0 stored it."""
    column_count = features["column_count"]
    template = ArrayInput(np.zeros((1, column_count)), "X", features["names"])
    try:
        unscaled = build_table_spec([template], feature_weights, (), False, "raise").get_state()
    except ValueError:  # feature_weights was changed after fit; the stored weights remain valid
        return {}
    user_weights = np.zeros(column_count)
    user_weights[get_active_indices(unscaled)] = (
        1 if unscaled["weights"] is None else unscaled["weights"]
    )
    active_indices = get_active_indices(features)
    skip_weights = user_weights[active_indices]
    if not (skip_weights.all() and features["weights"].all()):  # changed after fit, or underflowed
        return {}
    divisors = np.zeros(column_count)
    divisors[active_indices] = np.sqrt(skip_weights) / np.sqrt(features["weights"])
    if features["column_scales"] is not None:
        divisors[active_indices] /= features["column_scales"]
    return {"skip_weights": skip_weights, "divisors": divisors}


def get_active_indices(features: dict[str, Any]) -> Any:
    return slice(None) if features["active_indices"] is None else features["active_indices"]
