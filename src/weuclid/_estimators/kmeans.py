"""k-means with feature weights, behind scikit-learn's interface."""

import math
import threading
import warnings
from collections.abc import Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from weuclid._algorithms.column_statistics import HIGH, LOW, compute_means
from weuclid._algorithms.conversion import copy_to_array
from weuclid._algorithms.kmeans import InMemorySolver
from weuclid._algorithms.lloyd import (
    KMeansResult,
    LloydSolver,
    copy_components,
    create_center_source,
)
from weuclid._algorithms.sample_weights import SampleWeights
from weuclid._algorithms.search_index import Index
from weuclid._core.source import MatrixSource
from weuclid._estimators.base import WeightedEstimator, read_samples
from weuclid._estimators.sklearn_private import (
    Interval,
    StrOptions,
    check_sample_weight,
    get_output_container,
    validate_parameters,
)
from weuclid._input.arrays import ArrayInput, is_dask_collection
from weuclid._input.feature_spec import FeatureSpec, is_estimated
from weuclid._input.readers import read_rows
from weuclid._input.type_checks import is_record_type
from weuclid._operations.kmeans import (
    RowSubset,
    compute_center_distances,
    convert_to_original_units,
    find_inactive_columns,
    iterate_numeric_columns,
    remove_constant_check,
)
from weuclid._operations.search import NeighborQuery
from weuclid._runtime.progress import create_progress_bar
from weuclid._typing import Float64Array, IndexArray, MissingPolicy

if TYPE_CHECKING:
    from weuclid._dask.kmeans_prediction import LazyPredictor

RANDOM_INIT_COUNT = 10  # runs for n_init="auto" without k-means++, as in scikit-learn
MAX_VALIDATED_PARAMETER_SETS = 256  # bounds the memory of a long parameter search
SCALAR_TYPES = frozenset({bool, int, float, str, type(None)})

thread_state = threading.local()
validated_parameter_sets: set[tuple[Any, ...]] = set()


def get_seeded_random_state(seed: int) -> np.random.RandomState:
    """Return this thread's generator, seeded. Creating one takes longer than a small fit."""
    if not hasattr(thread_state, "random"):
        thread_state.random = np.random.RandomState()
    random: np.random.RandomState = thread_state.random
    random.seed(seed)
    return random


def read_sample_weight(
    sample_weight: Any, row_count: int
) -> tuple[SampleWeights, IndexArray | None]:
    """Return the positive weights, and their row indices unless every weight is positive."""
    if sample_weight is None or (row_count == 0 and np.size(sample_weight) == 0):
        return SampleWeights(None), None
    if is_dask_collection(sample_weight):
        raise TypeError("sample_weight is a Dask collection, but X is not; compute sample_weight")
    weights: Float64Array = check_sample_weight(
        sample_weight, np.empty((row_count, 0)), dtype=np.float64, ensure_non_negative=True
    )
    if weights.all():
        return SampleWeights(weights), None
    row_indices = np.flatnonzero(weights)
    if len(row_indices) == 0:
        raise ValueError("sample_weight must have at least one non-zero weight")
    return SampleWeights(weights[row_indices]), row_indices


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, WeightedEstimator):  # type: ignore[misc]
    """k-means clustering under weighted Euclidean distance, with exact assignment.

    X is an array, a table, a Dask array or a Dask DataFrame. A model that was fitted on one kind
    accepts any other.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    feature_weights : array-like, mapping or Series, optional
        The non-negative weight of each column, as `w` in `distance_to`.
    exclude : sequence of names or indices, default=()
        Columns that do not count toward distances.
    scale : bool, array-like or mapping, default=False
        Divide each column by its standard deviation in X, or by the given divisor.
    missing : {"raise", "skip"}, default="raise"
        With "skip", distances use the values present, a center is the mean of those, and a row
        without any gets the label -1.
    init : {"k-means++", "random"}, array-like or callable, default="k-means++"
        The seeding method, the initial centers in the original units, or a function
        ``init(X, n_clusters, random_state)`` that returns them. On Dask input, "k-means++"
        uses k-means||.
    n_init : int or "auto", default="auto"
        The number of runs, of which the one with the lowest inertia is kept. "auto" is 10 for
        "random" and for a callable, and otherwise 1.
    max_iter : int, default=300
        The maximum number of iterations of one run.
    tol : float, default=1e-4
        A run stops once the centers' summed squared movement is at most `tol` times the mean
        weighted variance of the columns.
    verbose : int, default=0
        If not 0, print a line per iteration.
    random_state : int or RandomState, optional
        The source of randomness for seeding.
    copy_x : bool, default=True
        Accepted as in scikit-learn, and without effect: X is never modified.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Accepted as in scikit-learn, and without effect: both give the same result, and bounds are
        used where they save time.
    progress : bool, default=False
        Show a tqdm bar.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        In the original units, with one column per column of X. It may be edited or replaced.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row. For Dask input it is lazy, as from `predict`, and is not pickled.
    inertia_ : float
        The sum of the rows' weighted squared distances to their centers, times `sample_weight`.
    n_iter_ : int
        The number of iterations of the run that was kept.
    scale_ : ndarray of shape (n_features,)
        The divisor of each column; read-only.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of X, if they are all strings.

    Examples
    --------
    >>> import weuclid as we
    >>> points = [[0, 0], [0, 10], [1, 0], [1, 10]]
    >>> model = we.KMeans(2, feature_weights=[400, 1], n_init=10, random_state=0).fit(points)
    >>> sorted(model.cluster_centers_.tolist())
    [[0.0, 5.0], [1.0, 5.0]]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **WeightedEstimator._parameter_constraints,
        "n_clusters": [Interval(Integral, 1, None, closed="left")],
        "init": [StrOptions({"k-means++", "random"}), callable, "array-like"],
        "n_init": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "copy_x": ["boolean"],
        "algorithm": [StrOptions({"lloyd", "elkan"})],
        "progress": ["boolean"],
    }
    _stored_keys = ("_feature_state", "_center_residuals", "_rounded_centers")

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        feature_weights: Any = None,
        exclude: Any = (),
        scale: Any = False,
        missing: MissingPolicy = "raise",
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        progress: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.feature_weights = feature_weights
        self.exclude = exclude
        self.scale = scale
        self.missing = missing
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like, table or Dask collection of shape (n_samples, n_features)
            The rows to cluster. Dask input is read once per iteration, one block at a time.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            The non-negative weight of each row, by position. A row of weight 0 gets a label and has
            no other effect. With Dask input, it may be a Dask array or Series.

        Returns
        -------
        KMeans
            This estimator.

        Raises
        ------
        ValueError
            If X has fewer rows than `n_clusters`, an infinite value or, unless skipped, a missing
            one.

        Warns
        -----
        sklearn.exceptions.ConvergenceWarning
            If fewer than `n_clusters` clusters have a row.
        RuntimeWarning
            If `init` holds centers and `n_init` is above 1, or for "elkan" with one cluster.

        Examples
        --------
        >>> import weuclid as we
        >>> model = we.KMeans(2, init=[[0], [10]])
        >>> model.fit([[0], [4], [10]], sample_weight=[3, 1, 1]).cluster_centers_.tolist()
        [[1.0], [10.0]]
        """
        self._validate_new_parameters()
        if self.algorithm == "elkan" and self.n_clusters == 1:
            warnings.warn(
                "algorithm='elkan' doesn't make sense for a single cluster; it has no effect",
                RuntimeWarning,
                stacklevel=2,
            )
        fit_input = self._fit_dask if is_dask_collection(X) else self._fit_in_memory
        result = fit_input(X, sample_weight, self._choose_init_count())
        if result.cluster_count < self.n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({result.cluster_count}) found smaller than "
                f"n_clusters ({self.n_clusters}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _validate_new_parameters(self) -> None:
        """Validate the parameters, unless equal ones have passed before.

        Validation takes longer than a small fit. No constraint depends on an array's values.
        """
        values = [getattr(self, name, None) for name in self._parameter_constraints]
        scalars = [value for value in values if type(value) in SCALAR_TYPES]
        key = (type(self), *map(type, values), *scalars)
        if key in validated_parameter_sets:
            return
        validate_parameters(self)
        if len(validated_parameter_sets) >= MAX_VALIDATED_PARAMETER_SETS:
            validated_parameter_sets.clear()
        if all(type(value) in SCALAR_TYPES or type(value) is np.ndarray for value in values):
            validated_parameter_sets.add(key)

    def _choose_init_count(self) -> int:
        if isinstance(self.init, str) or callable(self.init):
            default_count = 1 if self.init == "k-means++" else RANDOM_INIT_COUNT
            return default_count if isinstance(self.n_init, str) else self.n_init
        if self.n_init not in ("auto", 1):
            warnings.warn(
                "Explicit initial center position passed: performing only one init in "
                f"{type(self).__name__} instead of n_init={self.n_init}.",
                RuntimeWarning,
                stacklevel=3,
            )
        return 1

    def _check_row_count(self, row_count: int) -> None:
        if row_count < self.n_clusters:
            raise ValueError(f"n_samples={row_count} should be >= n_clusters={self.n_clusters}.")

    def _fit_in_memory(self, X: Any, sample_weight: Any, init_count: int) -> KMeansResult:
        data = training_data = read_samples(X)
        weights, row_indices = read_sample_weight(sample_weight, data.row_count)
        if row_indices is not None:
            # Validate every row, so that an error reports the row index in X.
            self._build_spec(data, False if is_estimated(self.scale) else self.scale)
            training_data = RowSubset(data, row_indices)
        spec = self._build_spec(training_data, self.scale)
        self._check_row_count(data.row_count)
        solver = InMemorySolver(spec.create_metric(), spec.create_source(training_data), weights)
        if callable(self.init):
            X = np.asarray(X) if row_indices is None else np.asarray(X)[row_indices]
        result = self._run_initializations(X, spec, solver, init_count)
        del solver  # frees the int16 rows before the centers are copied
        labels = result.labels
        assert labels is not None
        centers = convert_to_original_units(result.centers, spec)
        if (inactive_columns := find_inactive_columns(spec)) is not None:
            cluster_weights = weights.normalize_by_cluster(labels, self.n_clusters)
            for columns, source in iterate_numeric_columns(training_data, inactive_columns):
                means = compute_means([source], labels, self.n_clusters, cluster_weights)
                centers[:, columns] = means[:, HIGH, : len(columns)]
        if row_indices is not None:
            index = Index(create_center_source(result.centers))
            labels = NeighborQuery(remove_constant_check(spec), index, None, data).compute_labels()
        self._set_result(result, centers, spec, weights)
        self.labels_ = labels.astype(np.int32)
        return result

    def _fit_dask(self, X: Any, sample_weight: Any, init_count: int) -> KMeansResult:
        # In-memory users do not import Dask.
        from weuclid._dask.chunked_input import ChunkedInput
        from weuclid._dask.kmeans import DaskSolver
        from weuclid._dask.kmeans_blocks import WeightedBlocks
        from weuclid._dask.kmeans_prediction import LazyPredictor

        rows = ChunkedInput(X, "X")
        estimate_scale = is_estimated(self.scale)
        spec = self._build_spec(rows.data, False if estimate_scale else self.scale)
        rows.validate(spec)
        blocks = WeightedBlocks(rows, sample_weight)
        solver = DaskSolver(blocks, spec, estimate_scale=estimate_scale)
        self._check_row_count(solver.row_count)
        result = self._run_initializations(X, spec, solver, init_count)
        centers = convert_to_original_units(result.centers, spec)
        if (inactive_columns := find_inactive_columns(spec)) is not None:
            centers[:, inactive_columns] = solver.compute_means(result.centers, inactive_columns)
        self._set_result(result, centers, spec, solver.sample_weights)
        predictor = LazyPredictor(rows, remove_constant_check(spec), result.centers.copy())
        self.labels_ = predictor.predict()
        return result

    def _set_result(
        self, result: KMeansResult, centers: Float64Array, spec: FeatureSpec, weights: SampleWeights
    ) -> None:
        """Set every fitted attribute but `labels_`. `centers` are in the original units."""
        has_residuals = result.centers.shape[1] > 1
        self.cluster_centers_ = centers
        self._center_residuals = result.centers[:, LOW].copy() if has_residuals else None
        self._rounded_centers = centers.copy() if has_residuals else None
        self.inertia_ = weights.to_inertia(result.sqrt_inertia)
        self.n_iter_ = result.iteration_count
        self._set_fitted_state(spec)

    def _run_initializations(
        self, X: Any, spec: FeatureSpec, solver: LloydSolver, init_count: int
    ) -> KMeansResult:
        """Return the run of the lowest inertia."""
        random = None
        if isinstance(self.init, str) and isinstance(self.random_state, int):
            random = get_seeded_random_state(self.random_state)
        elif isinstance(self.init, str) or callable(self.init):
            random = check_random_state(self.random_state)
        tolerance = (
            self.tol and math.sqrt(self.tol / spec.included_count) * solver.compute_rms_deviation()
        )
        best = None
        with create_progress_bar(self.progress, "k-means") as bar:
            for init_index in range(init_count):

                def report(iteration: int, shift: float, index: int = init_index) -> None:
                    if bar:
                        bar((index + iteration / self.max_iter) / init_count)
                    if self.verbose:
                        print(f"Run {index + 1}, iteration {iteration}: centers moved {shift:.6g}")

                result = solver.run_lloyd(
                    self._init_centers(X, spec, solver, random),
                    self.max_iter,
                    tolerance,
                    report if bar or self.verbose else None,
                )
                if best is None or result.sqrt_inertia < best.sqrt_inertia:
                    best = result
                del result  # frees the centers of a discarded run before the next run
        assert best is not None
        return best

    def _init_centers(
        self, X: Any, spec: FeatureSpec, solver: LloydSolver, random: Any
    ) -> Float64Array:
        if isinstance(self.init, str):
            method = solver.init_kmeans_plusplus if self.init == "k-means++" else solver.init_random
            return method(self.n_clusters, random)
        init = self.init
        if callable(init):
            init = init(X, self.n_clusters, random_state=random)
        centers = read_rows(init.compute() if is_dask_collection(init) else init, "init")
        if centers.row_count != self.n_clusters:
            raise ValueError(
                f"init has {centers.row_count} centers, but n_clusters={self.n_clusters}"
            )
        spec.check_finite(centers)
        return solver.convert_to_centers(remove_constant_check(spec).create_source(centers))

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _read_centers(self, spec: FeatureSpec) -> tuple[ArrayInput, MatrixSource]:
        """Read `cluster_centers_`, adding the residuals only while it holds the fitted values."""
        centers = read_rows(self.cluster_centers_, "cluster_centers_")
        if centers.row_count == 0:
            raise ValueError("cluster_centers_ has 0 rows; assign at least 1 center")
        if centers.names is not None:
            self._apply_feature_names(spec)
        spec = remove_constant_check(spec)
        source = spec.create_source(centers)
        if self._rounded_centers is None or source.has_large_int64:
            return centers, source
        values = copy_to_array(source)
        fitted_values = copy_to_array(
            spec.create_source(ArrayInput(self._rounded_centers, centers.name))
        )
        if np.array_equal(values, fitted_values, equal_nan=True):
            source = MatrixSource(values, None, self._center_residuals)
        return centers, source

    def _create_query(self, X: Any) -> NeighborQuery:
        spec = self._get_fitted_spec()
        if is_record_type(type(X)):
            data = self._read_queries([X], spec)
            data.is_mapping = isinstance(X, Mapping)  # its keys count, as in `nearest`
        else:
            data = self._read_queries(X, spec)
        centers, source = self._read_centers(spec)
        if spec.missing == "skip":  # otherwise the search reports non-finite values
            spec.check_finite(centers)
        return NeighborQuery(spec, Index(source), centers, data)

    def _create_lazy_predictor(self, X: Any) -> "LazyPredictor":
        from weuclid._dask.chunked_input import ChunkedInput
        from weuclid._dask.kmeans_prediction import LazyPredictor

        spec = self._get_fitted_spec()
        rows = ChunkedInput(X, "X")
        self._read_queries(rows.meta, spec)
        rows.validate(remove_constant_check(spec))
        centers, source = self._read_centers(spec)
        spec.check_finite(centers, suggest_skip=False)
        return LazyPredictor(rows, spec, copy_components(source, 1 + source.has_large_int64))

    def predict(self, X: Any) -> Any:
        """Return the index of each row's nearest center.

        Parameters
        ----------
        X : array-like, table or Dask collection of shape (n_samples, n_features), or one record
            A record is a mapping, a pandas Series or a named tuple, and counts as one row.

        Returns
        -------
        ndarray of int32 of shape (n_samples,)
            Ties go to the lower index. A Dask array gives a lazy Dask array, and a Dask DataFrame
            a lazy Series named "cluster".

        Examples
        --------
        >>> import weuclid as we
        >>> rows = [{"x": 0, "y": 0}, {"x": 9, "y": 9}]
        >>> model = we.KMeans(2, init=rows).fit(rows)
        >>> model.predict({"y": 7, "x": 8}).tolist()
        [1]
        """
        if is_dask_collection(X):
            return self._create_lazy_predictor(X).predict()
        return self._create_query(X).compute_labels().astype(np.int32)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of `X`, so that higher is better.

        Parameters
        ----------
        X : array-like, table or Dask collection of shape (n_samples, n_features)
            Dask input is computed now, one block at a time.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            The non-negative weight of each row, by position.

        Returns
        -------
        float
            Minus the weighted sum of each row's squared distance to its nearest center.

        Examples
        --------
        >>> import weuclid as we
        >>> we.KMeans(2, init=[[0], [10]]).fit([[0], [10]]).score([[3], [6]])
        -25.0
        """
        if is_dask_collection(X):
            return -self._create_lazy_predictor(X).compute_inertia(sample_weight)
        distances = self._create_query(X).find_top_k(1).distances[:, 0]
        weights, row_indices = read_sample_weight(sample_weight, len(distances))
        if row_indices is not None:
            distances = distances[row_indices]
        return -weights.to_inertia(weights.compute_sqrt_inertia(distances))

    def transform(self, X: Any) -> Any:
        """Return the distance from each row to each center.

        Parameters
        ----------
        X : array-like, table or Dask collection of shape (n_samples, n_features)
            The rows to measure.

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
            A Dask array gives a lazy Dask array, and a Dask DataFrame a lazy DataFrame with the
            columns of `get_feature_names_out`.

        Examples
        --------
        >>> import weuclid as we
        >>> we.KMeans(2, init=[[0], [10]]).fit([[0], [10]]).transform([[3]]).tolist()
        [[3.0, 7.0]]
        """
        if is_dask_collection(X):
            if (container := get_output_container(self)) != "default":
                raise ValueError(
                    f"transform output {container!r} would load the whole result of Dask input; "
                    'call set_output(transform="default")'
                )
            return self._create_lazy_predictor(X).transform(self.get_feature_names_out().tolist())
        spec = self._get_fitted_spec()
        data = self._read_queries(X, spec)
        centers, source = self._read_centers(spec)
        # The blocked matrix kernel can propagate NaN without reporting it, so validate first.
        spec.check_finite(data)
        spec.check_finite(centers, suggest_skip=False)
        return compute_center_distances(spec, data, source)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if is_dask_collection(state.get("labels_")):  # its graph may hold the whole input
            del state["labels_"]
        return state
