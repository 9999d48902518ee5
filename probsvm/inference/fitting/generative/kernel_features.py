"""The features on which `fit_map(kernel=...)` fits eq. 10."""

from dataclasses import replace

import numpy as np

from probsvm.data.dataset import Dataset
from probsvm.inference.objectives.label_loss import LabelLoss
from probsvm.inference.objectives.spec import ModelSpec
from probsvm.inference.solvers.laplace import fit_laplace
from probsvm.inference.solvers.search import search_gamma, subsample_weights
from probsvm.inference.solvers.search_options import SearchOptions
from probsvm.linalg.centers import compute_group_means
from probsvm.linalg.design_matrix import Scaling
from probsvm.linalg.feature_maps import FeatureMap, fit_feature_map, fit_kernel_scaling
from probsvm.linalg.matrix import take_rows
from probsvm.models.kernels import Kernel

_MAX_FEATURE_ENTRIES = 10**8
"""The size (800 MB) of the training features above which there are fewer centers."""
_MIN_CENTERS = 100
_RANK_TOLERANCE = 1e-9


def map_to_kernel_features(dataset: Dataset, spec: ModelSpec, kernel: Kernel) -> Dataset:
    """Return `dataset` in the kernel's features. The evidence selects a `gamma` that is None."""
    if kernel.is_linear:
        return dataset
    if spec.likelihood.models_features or not kernel.uses_scaling:
        raise ValueError(
            "fit_map takes only a built-in kernel, and only without h and tau. Otherwise transform "
            "X with KernelFeatures, and fit those features."
        )
    if spec.has_weight_prior:
        raise ValueError(
            "Priors.w applies to the columns of X, but with a kernel w weights the kernel's "
            "features. Use kernel='linear', or give a prior on tau instead."
        )
    options, X, signs, weights = (
        SearchOptions.get_active(),
        dataset.X,
        dataset.signs,
        dataset.weights,
    )
    kernel = fit_kernel_scaling(kernel, X, weights, scale=True)
    count = min(
        options.generative_center_count, max(_MAX_FEATURE_ENTRIES // len(signs), _MIN_CENTERS)
    )
    centers = compute_group_means(X, Scaling(kernel.center, kernel.scale), signs, weights, count)

    def build_feature_map(kernel: Kernel) -> FeatureMap:
        return fit_feature_map(
            kernel, centers, np.ones(len(centers)), len(centers), _RANK_TOLERANCE
        )

    if kernel.needs_gamma:
        # Each class is subsampled separately, which keeps a rare one.
        size = options.gp_classifier_row_count // 2
        class_weights = (weights * (signs == sign) for sign in (-1, 1))
        sample = sum(subsample_weights(kernel, X, signs, part, size) for part in class_weights)
        index = np.flatnonzero(sample)

        def compute_negative_evidence(kernel: Kernel) -> tuple[float, None]:
            design = build_feature_map(kernel).build_design(take_rows(X, index), intercept=True)
            fit = fit_laplace(LabelLoss(design, signs[index], weights[index]))
            return -fit.log_evidence / weights[index].sum(), None

        kernel = search_gamma(kernel, X, weights, compute_negative_evidence, stride=2)[0]
    feature_map = build_feature_map(kernel)
    return replace(dataset, X=feature_map(X), feature_map=feature_map)
