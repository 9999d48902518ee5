"""Tuning values of the hyperparameter searches."""

from dataclasses import dataclass

from probsvm.utils.options import Options
from probsvm.utils.validation import validate_integer


@dataclass(frozen=True, kw_only=True)
class SearchOptions(Options):
    """Tuning values of the hyperparameter searches, applied with `use_options`.

    Parameters
    ----------
    fold_count : int
        The number of cross-validation folds, at least 2, where the estimator is given no `cv`.
    svc_test_row_count : int
        `ProbabilisticSVC` skips the remaining folds once it has held out this many rows per class.
    svc_coarse_row_count, svc_fine_row_count : int
        The maximum numbers of distinct rows per class pair in its two kernel searches: a global
        one, then a local one. `KernelFeatures` runs only the first.
    svc_pair_count : int
        The maximum number of class pairs in its searches. The default is all pairs of ten classes.
    svc_initial_C : float
        The first C that it tries, times a typical row's weight and squared norm in feature space.
    svc_min_gain, svr_min_gain : float
        The decrease of the held-out loss, in nats per row, below which a search of
        `ProbabilisticSVC` or `ProbabilisticSVR` stops.
    svr_test_row_count : int
        `ProbabilisticSVR` skips the remaining folds once it has held out this many rows.
    svr_initial_row_count : int
        The maximum number of distinct rows in the Gaussian process that initializes its search.
    svr_coarse_row_count, svr_fine_row_count, svr_linear_row_count : int
        The maximum numbers of distinct rows in its two successive kernel searches, and in its one
        linear search.
    gp_classifier_row_count, gp_classifier_max_rank, gp_classifier_pair_count : int
        The maximum numbers of distinct rows, features and class pairs on which `BayesianSVC`
        evaluates each candidate gamma.
    gp_classifier_batch_count : int
        `BayesianSVC` fits up to this many class pairs separately, by default all pairs of ten
        classes. More are divided into about this many batches, which share the prior scale and ω.
    gp_classifier_batch_entries : int
        The maximum total size of the features and covariances in one such batch.
    gp_regressor_row_count : int
        The maximum number of distinct rows on which `GPRegressor` evaluates each candidate gamma.
    generative_center_count : int
        The maximum number of kernel centers in `fit_map(kernel=...)`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 2))
    >>> with ps.use_options(ps.SearchOptions(fold_count=10)):
    ...     model = ps.ProbabilisticSVC().fit(X, X[:, 0] > 0)
    >>> model.predict([[2.0, 0.0]]).tolist()
    [True]
    """

    fold_count: int = 5
    svc_test_row_count: int = 600
    svc_coarse_row_count: int = 2000
    svc_fine_row_count: int = 8000
    svc_pair_count: int = 45
    svc_initial_C: float = 2.5
    svc_min_gain: float = 1e-3
    svr_min_gain: float = 0.01
    svr_test_row_count: int = 2000
    svr_initial_row_count: int = 800
    svr_coarse_row_count: int = 2000
    svr_fine_row_count: int = 4000
    svr_linear_row_count: int = 20_000
    gp_classifier_row_count: int = 2000
    gp_classifier_max_rank: int = 400
    gp_classifier_pair_count: int = 10
    gp_classifier_batch_count: int = 45
    gp_classifier_batch_entries: int = 2**18
    gp_regressor_row_count: int = 1000
    generative_center_count: int = 400

    def __post_init__(self) -> None:
        validate_integer("fold_count", self.fold_count, 2)
        super().__post_init__()
