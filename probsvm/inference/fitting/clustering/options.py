"""Tuning values of clustering and transduction."""

from dataclasses import dataclass

from probsvm.utils.options import Options

_MAX_OUTLIER_FRACTION = 0.25


@dataclass(frozen=True, kw_only=True)
class ClusteringOptions(Options):
    """Tuning values of `MaxMarginClustering`, `SemiSupervisedSVC` and `fit_cml`.

    Apply them with `use_options`.

    Parameters
    ----------
    sample_size : int
        The maximum number of rows on which columns are scaled and initial directions are compared.
        Time and memory grow with its square.
    sketch_rank : int
        The maximum number of principal axes on which initial directions are compared.
    neighbor_count : int
        The number of neighbors of each row in the graph of the spectral initialization.
    scan_direction_count : int
        The number of random directions that are scanned for a density minimum.
    stage_step_count : int
        The maximum number of CEM steps at each margin width.
    outlier_fraction : float
        The maximum fraction of the rows that can be outliers, at most 0.25.
    outlier_distance_ratio : float
        An outlier's distance from the center exceeds this multiple of the distances'
        1 − `outlier_fraction` quantile. It must be at least 1.
    max_level_count : int
        A column with at most this many distinct values is discrete.

    Examples
    --------
    >>> X = np.append(np.linspace(0, 1, 200), 50)[:, None]
    >>> ps.MaxMarginClustering().fit(X).outliers_.tolist()
    [200]
    >>> with ps.use_options(ps.ClusteringOptions(outlier_distance_ratio=1000.0)):
    ...     ps.MaxMarginClustering().fit(X).outliers_.tolist()
    []
    """

    sample_size: int = 2000
    sketch_rank: int = 40
    neighbor_count: int = 10
    scan_direction_count: int = 400
    stage_step_count: int = 6
    outlier_fraction: float = 0.01
    outlier_distance_ratio: float = 3.0
    max_level_count: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        if (fraction := self.outlier_fraction) > _MAX_OUTLIER_FRACTION:
            raise ValueError(f"outlier_fraction must be at most 0.25, but got {fraction}.")
        if (ratio := self.outlier_distance_ratio) < 1:
            raise ValueError(f"outlier_distance_ratio must be at least 1, but got {ratio}.")
