"""What the estimators share: their weights, and reading X as scikit-learn expects."""

import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from weuclid._estimators.serialization import decode_state, encode_state
from weuclid._estimators.sklearn_private import StrOptions, validate_parameters
from weuclid._input.arrays import ArrayInput, as_values
from weuclid._input.column_names import check_unique_names
from weuclid._input.feature_spec import FeatureSpec, build_table_spec
from weuclid._input.readers import is_table, read_rows
from weuclid._typing import Float64Array, MissingPolicy


def read_samples(X: Any, allow_empty: bool = False) -> ArrayInput:
    """Read a table or 2-D array, with the errors that scikit-learn raises for other shapes."""
    if is_table(X):
        return read_rows(X, "X")
    array = as_values(X, "X")
    if array.ndim != 2 or array.size == 0 or array.dtype.kind == "c":
        min_rows = 0 if allow_empty else 1
        check_array(array, dtype=None, ensure_all_finite=False, ensure_min_samples=min_rows)
    return ArrayInput(array, "X")


def are_feature_names(names: list[Any] | None) -> bool:
    """Whether scikit-learn would expose `names` as `feature_names_in_`."""
    return bool(names) and all(issubclass(kind, str) for kind in set(map(type, names or ())))


class WeightedEstimator(BaseEstimator):  # type: ignore[misc]
    """Holds the feature options and their fitted state, and matches later input against it."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "missing": [StrOptions({"raise", "skip"})],
    }
    _stored_keys: ClassVar[tuple[str, ...]]  # the private attributes in a fitted pickle
    _added_parameters: ClassVar[dict[str, Any]] = {}  # the defaults for pickles that predate them
    feature_weights: Any
    exclude: Any
    scale: Any
    missing: MissingPolicy

    @property
    def scale_(self) -> Float64Array:
        """The divisor of each column in its own units, for the `scale` of any function.

        Read-only. All ones with ``scale=False``; otherwise 0 for a column that does not count.

        Examples
        --------
        >>> import weuclid as we
        >>> we.NearestNeighbors(scale=True).fit([[0, 0], [1, 10], [2, 20]]).scale_
        array([ 1., 10.])
        """
        check_is_fitted(self, "_feature_state")
        divisors = self._feature_state["divisors"]
        column_count = self._feature_state["column_count"]
        scales: Float64Array = np.ones(column_count) if divisors is None else divisors.copy()
        scales.flags.writeable = False
        return scales

    def _read_training_data(self, X: Any) -> ArrayInput:
        validate_parameters(self)
        return read_samples(X)

    def _build_spec(self, data: ArrayInput, scale: Any) -> FeatureSpec:
        spec = build_table_spec([data], self.feature_weights, self.exclude, scale, self.missing)
        spec.check_finite(data)
        return spec

    def _set_fitted_state(self, spec: FeatureSpec) -> None:
        self._feature_state = spec.get_state()
        self.n_features_in_: int = spec.column_count
        self.__dict__.pop("feature_names_in_", None)
        if are_feature_names(spec.names):
            self.feature_names_in_ = np.array(spec.names, dtype=object)

    def _get_fitted_spec(self) -> FeatureSpec:
        if "_feature_state" not in vars(self):  # check_is_fitted takes longer than a query
            check_is_fitted(self, "_feature_state")
        return FeatureSpec.from_state(self._feature_state)

    def _check_fitted_count(self, attribute: str, expected: int) -> None:
        """Raise if an attribute that describes the shape of the training data was changed."""
        actual = getattr(self, attribute)
        if actual != expected:
            raise ValueError(
                f"{attribute} is {actual}, but {type(self).__name__} was fitted with "
                f"{attribute}={expected}; restore the value or call fit again"
            )

    def _apply_feature_names(self, spec: FeatureSpec) -> None:
        """Make `spec` follow `feature_names_in_`, which may have been edited or deleted."""
        if "feature_names_in_" not in vars(self):
            if are_feature_names(spec.names):
                spec.names = None
            return
        names = np.asarray(self.feature_names_in_, dtype=object).tolist()
        if len(names) != spec.column_count:
            raise ValueError(
                f"feature_names_in_ has {len(names)} names, but {type(self).__name__} was fitted "
                f"on {spec.column_count} features; assign one name per feature"
            )
        if names != spec.names:
            spec.names = names
            check_unique_names(spec.get_names(spec.included_indices), "feature_names_in_")

    def _read_queries(self, X: Any, spec: FeatureSpec) -> ArrayInput:
        """Read and validate `X`, and update the column names of `spec` to match it against."""
        data = read_samples(X, allow_empty=True)
        self._check_fitted_count("n_features_in_", spec.column_count)
        if data.names is not None:
            self._apply_feature_names(spec)
        is_positional = data.names is None or spec.names is None
        if (
            is_positional
            and data.column_count != spec.column_count
            and data.column_count != spec.included_count
        ):
            raise ValueError(
                f"X has {data.column_count} features, but {type(self).__name__} "
                f"is expecting {spec.column_count} features as input."
            )
        if is_positional and (data.names is not None or "feature_names_in_" in vars(self)):
            self._warn_about_feature_names(data)
        if spec.missing == "skip":
            spec.check_finite(data)
        return data

    def _warn_about_feature_names(self, data: ArrayInput) -> None:
        """Warn if only one of `data` and the training data has feature names.

        The messages start as scikit-learn's do, so that existing warning filters match them.
        """
        class_name = type(self).__name__
        if "feature_names_in_" in vars(self):
            message = (
                f"X does not have valid feature names, but {class_name} was fitted with "
                "feature names"
            )
        elif are_feature_names(data.names) and not data.has_default_names:
            message = f"X has feature names, but {class_name} was fitted without feature names"
        else:
            return
        warnings.warn(f"{message}; its columns are matched by position", UserWarning, stacklevel=5)

    def __getstate__(self) -> dict[str, Any]:
        return encode_state(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = decode_state(state, type(self).__name__, self._stored_keys)
        super().__setstate__(self._added_parameters | attributes)
        if "_feature_state" in vars(self):
            self._build_index()

    def _build_index(self) -> None:
        """Build the fitted state that is not pickled, if the estimator has any."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "skip"
        return tags
