"""Column scales, outliers and kernel widths for rows without labels.

The widest low-density region of raw data is often next to one outlier, or between the two values of
a binary column, and eq. 24 prefers such regions. So they are removed before the search.
"""

import numpy as np

from probsvm.inference.fitting.clustering.options import ClusteringOptions
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.feature_maps import estimate_gamma, fit_kernel_scaling, get_kernel_scaling
from probsvm.linalg.matrix import Matrix, take_dense_columns, take_rows
from probsvm.linalg.scaling import fit_scaling
from probsvm.models.kernels import Kernel

_MIN_ROWS_FOR_OUTLIERS = 10
_MAX_COLUMNS = 2000
"""Only this many columns, those of highest variance, are sorted and correlated."""
_MAX_SQUARED_NORM = 1e200
_MAX_EXPLAINED_FRACTION = 0.75
"""The limit on the fraction of a column's variance that the classes explain."""
_WIDTH_QUANTILES = (0.5, 0.1, 0.02)
"""The quantiles of the pairwise distances that are candidates for an RBF kernel's width."""
_TOLERANCE = 1e-10


def subsample_index(index: np.ndarray, rng: np.random.Generator, size: int = 0) -> np.ndarray:
    """Return at most `size` (by default `sample_size`) random entries of `index`, in order."""
    size = min(size or ClusteringOptions.get_active().sample_size, len(index))
    return index[np.sort(rng.choice(len(index), size, replace=False))]


def fit_robust_scaling(
    kernel: Kernel, X: Matrix, index: np.ndarray, scale: bool, rng: np.random.Generator
) -> Kernel:
    """Return the kernel with each column's center and scale, estimated from the rows at `index`.

    The scale is the column's trimmed range. Unlike the standard deviation, it leaves a bimodal
    column with more variance than a unimodal one.
    """
    options = ClusteringOptions.get_active()
    weights = np.bincount(index, minlength=X.shape[0]).astype(float)
    kernel = fit_kernel_scaling(kernel, X, weights, scale)
    if not kernel.uses_scaling:
        return kernel
    range_scaling = fit_scaling(X, weights, range_fraction=1.0)
    sample = take_rows(X, subsample_index(index, rng))
    size = sample.shape[0]
    variances = DesignMatrix(sample, range_scaling).compute_gram_diagonal(np.ones(size))
    columns = np.sort(np.argsort(-variances)[:_MAX_COLUMNS])
    values = take_dense_columns(sample, columns)
    trim_count = int(np.ceil(options.outlier_fraction * size)) * (size >= _MIN_ROWS_FOR_OUTLIERS)
    trimmed = np.sort(values, axis=0)[trim_count : size - trim_count]
    ranges = trimmed[-1] - trimmed[0]

    center, scales = range_scaling.center.copy(), 2 * range_scaling.scale
    center[columns] = trimmed[len(trimmed) // 2]
    varying = ranges > 0
    columns, ranges, trimmed = columns[varying], ranges[varying], trimmed[:, varying]
    discrete = np.count_nonzero(np.diff(trimmed, axis=0), axis=0) < options.max_level_count
    # Divided by twice its range, a binary column has about the variance of a Gaussian one.
    scales[columns] = ranges * (1 + discrete)

    # A value that occurs in a quarter of the rows, such as 0 for "missing", is also a level.
    run_length = len(trimmed) // 4 + 1
    discrete |= (trimmed[run_length:] == trimmed[:-run_length]).any(axis=0)
    normalized = (values[:, varying].clip(trimmed[0], trimmed[-1]) - trimmed[0]) / ranges
    column_weights = np.ones(len(scales))
    column_weights[columns[discrete]] = _compute_correlation_weights(normalized, discrete)
    if not column_weights[columns].any():
        column_weights[:] = 1
    with np.errstate(divide="ignore"):
        scales = (scales if scale else 1.0) / column_weights
    if not scale and kernel.depends_on_origin:
        center[:] = 0
    return kernel.with_parameters(center=center, scale=scales)


def _compute_correlation_weights(values: np.ndarray, discrete: np.ndarray) -> np.ndarray:
    """Weight each `discrete` column in [0, 1] by its correlation with the other columns.

    The empty interval between its levels is an artifact of the encoding. It indicates clusters only
    if other columns also differ across it. Each column of `values` (m, n) spans [0, 1].
    """
    m, n = values.shape
    standardized = (values - values.mean(axis=0)) / values.std(axis=0)
    r_squared = (standardized[:, discrete].T @ standardized / m) ** 2 - 1 / m
    # One-hot columns are mutually exclusive, and so correlated, even if their category is noise.
    r_squared[(values[:, discrete].T @ values == 0) & discrete] = 0
    r_squared[np.arange(len(r_squared)), discrete] = 0
    # For independent columns, m times the sum is a centered χ² variable with a variance of 2n.
    noise_level = (3 * np.sqrt(2 * n) + 4) / m
    return np.sqrt((r_squared.sum(axis=1) - noise_level).clip(0, 1))


def remove_outlier_rows(kernel: Kernel, X: Matrix, index: np.ndarray) -> np.ndarray:
    """Return the entries of `index` whose rows are not outliers under the scaled kernel."""
    options = ClusteringOptions.get_active()
    with np.errstate(over="ignore", invalid="ignore"):
        squared_norms = (
            DesignMatrix(X, get_kernel_scaling(kernel)).compute_quadratic_forms(np.ones(X.shape[1]))
            if kernel.uses_scaling
            else kernel.compute_diagonal(X)
        )[index]
    level = 1 - options.outlier_fraction if len(index) >= _MIN_ROWS_FOR_OUTLIERS else 1
    quantile = np.quantile(squared_norms, level, method="lower")
    if not quantile < _MAX_SQUARED_NORM:
        raise ValueError("The squares of X overflow. Use scale=True.")
    return index[squared_norms <= options.outlier_distance_ratio**2 * (quantile or np.inf)]


def build_candidate_kernels(kernel: Kernel, X: Matrix) -> list[Kernel]:
    """Return the kernel with each candidate gamma for an outlier-free sample X, the widest first.

    An RBF kernel's width is a quantile of the pairwise distances. It is then narrow on a curve,
    where it must be, and wide in many dimensions, where all distances are similar.
    """
    if not kernel.needs_gamma:
        return [kernel]
    if not kernel.is_stationary:
        return [kernel.with_parameters(gamma=estimate_gamma(kernel, X, np.ones(X.shape[0])))]
    design = DesignMatrix(X, get_kernel_scaling(kernel))
    distances = compute_squared_distances(design.compute_inner_products(design))
    distances = distances[distances > _TOLERANCE * distances.mean()]
    squared_widths = np.quantile(distances, _WIDTH_QUANTILES).tolist() if len(distances) else [1.0]
    return [kernel.with_parameters(gamma=1 / squared_width) for squared_width in squared_widths]


def compute_squared_distances(gram: np.ndarray) -> np.ndarray:
    """Convert a Gram matrix to the squared distances between all pairs of rows."""
    return gram.diagonal()[:, None] + gram.diagonal() - 2 * gram


def rescale_within_classes(
    kernel: Kernel, X: Matrix, codes: np.ndarray, weights: np.ndarray
) -> Kernel:
    """Scale each column by its within-class dispersion, where the labels show a significant one.

    Otherwise a column would be shrunk because it separates the classes. `codes` (m,) are class
    indices, or −1 for unlabeled rows.
    """
    index = np.flatnonzero(codes >= 0)
    design = DesignMatrix(take_rows(X, index), get_kernel_scaling(kernel))
    weights = weights[index] / weights[index].sum()
    class_weights = (codes[index, None] == np.unique(codes[index])) * weights[:, None]
    class_sums = design.compute_weighted_sum(class_weights)
    squared_mean = class_sums.sum(axis=1) ** 2
    between_variance = class_sums**2 @ (1 / class_weights.sum(axis=0)) - squared_mean
    variance = (design.compute_gram_diagonal(weights) - squared_mean).clip(min=_TOLERANCE)
    # The expected maximum of the explained fraction over columns that are independent of the class.
    noise_level = (2 * np.log(X.shape[1] + 1) + class_weights.shape[1] - 2) / len(index)
    explained = (between_variance / variance - noise_level).clip(0, _MAX_EXPLAINED_FRACTION)
    return kernel.with_parameters(scale=kernel.scale * np.sqrt(1 - explained))
