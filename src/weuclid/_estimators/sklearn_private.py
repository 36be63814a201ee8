"""Every use of scikit-learn's private API, in one file to check against each new release.

The estimators also define two attributes that scikit-learn reads by name:
`_parameter_constraints`, and `_n_features_out` for `get_feature_names_out`. They inherit from
the two mixins only because scikit-learn's functions recognize a neighbor estimator by them.
"""

from typing import Any

from sklearn.neighbors._base import KNeighborsMixin, NeighborsBase, RadiusNeighborsMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import _check_sample_weight as check_sample_weight

__all__ = [
    "Interval",
    "KNeighborsMixin",
    "RadiusNeighborsMixin",
    "StrOptions",
    "check_sample_weight",
    "get_output_container",
    "get_training_rows",
    "validate_parameters",
]


def validate_parameters(estimator: Any) -> None:
    """Check the constructor parameters against `_parameter_constraints`."""
    estimator._validate_params()


def get_output_container(estimator: Any) -> str:
    """Return what `set_output` or `set_config` asks of `transform`; "default" for nothing."""
    return str(_get_output_config("transform", estimator)["dense"])


def get_training_rows(estimator: Any) -> Any:
    """Return the rows that a scikit-learn neighbor estimator was fitted on, or else None."""
    return getattr(estimator, "_fit_X", None) if isinstance(estimator, NeighborsBase) else None
