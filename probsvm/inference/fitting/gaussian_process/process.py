"""A fitted Gaussian process: the mean and variance of the score at any row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils import gen_batches

from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.feature_maps import FeatureMap, get_kernel_scaling
from probsvm.linalg.matrix import Matrix, take_rows
from probsvm.linalg.threads import limit_blas_threads
from probsvm.models.links import Link, compute_omega_slopes
from probsvm.serialization.schemas import declare_schema

_BATCH_ENTRIES = 2**22
"""The number of kernel feature values in memory at once."""


@declare_schema(
    "Process",
    "theta covariance prior_scale log_evidence converged omega hyperparameter_directions",
    features="feature_map",
)
@dataclass(frozen=True)
class GaussianProcess:
    """The score f(x) = ⟨w, φ(x)⟩ + b, with a Gaussian posterior over theta = (w, b).

    Attributes
    ----------
    theta : (d,)
        The posterior mean.
    covariance : (d, d) or (d,)
        The posterior covariance, or only its diagonal.
    prior_scale
        The prior standard deviation of each entry of w. The prior of b is flat.
    omega
        In classification, the ω of the link, on which the posterior is conditional.
    hyperparameter_directions : (k, d + 1)
        The change in (theta, ω) per posterior standard deviation of each learned hyperparameter.
    """

    feature_map: FeatureMap
    theta: np.ndarray
    covariance: np.ndarray
    prior_scale: float
    log_evidence: float
    converged: bool = True
    omega: float = 0.5
    hyperparameter_directions: np.ndarray | tuple[()] = ()

    @property
    def exact(self) -> bool:
        """Whether neither the kernel nor the covariance was approximated to limit memory."""
        return self.feature_map.exact and self.covariance.ndim == 2

    def compute_linear_coefficients(self) -> tuple[np.ndarray, float]:
        """Return a linear kernel's posterior mean weights (n,) and offset, in the units of X."""
        scaling, theta = get_kernel_scaling(self.feature_map.kernel), self.theta
        assert scaling is not None
        if self.feature_map.factor is not None:
            expansion = self.feature_map.to_expansion(theta[:-1])
            design = DesignMatrix(expansion.centers, scaling)
            theta = np.append(design.compute_weighted_sum(expansion.coefficients), theta[-1])
        w, offset = scaling.unscale_weights(theta)
        return w, float(offset)

    def predict_mean(self, X: Matrix, design: DesignMatrix | None = None) -> np.ndarray:
        """Return the posterior mean (m,) of each score, which costs far less than its variance.

        `design` is the result of `build_shared_design`, if it is known.
        """
        if self.feature_map.factor is None:
            design = design or self.feature_map.build_design(X, intercept=True)
            return design.compute_scores(self.theta)
        with limit_blas_threads(X.shape[1]):
            return self.feature_map.to_expansion(self.theta[:-1])(X) + self.theta[-1]

    @np.errstate(over="ignore", invalid="ignore")
    def predict_moments(
        self, X: Matrix, design: DesignMatrix | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the posterior mean (m,) and variance (m,) of each score. See `predict_mean`."""
        if self.feature_map.factor is None:
            design = design or self.feature_map.build_design(X, intercept=True)
            means, variances = self._compute_moments(design)
        else:
            means, variances = np.empty((2, X.shape[0]))
            for batch in gen_batches(X.shape[0], _BATCH_ENTRIES // len(self.theta)):
                rows = take_rows(X, batch)
                features = self.feature_map(rows)
                design = DesignMatrix(features, intercept=True)
                means[batch], variances[batch] = self._compute_moments(design)
                residual_variance = self.feature_map.compute_residual_variance(rows, features)
                variances[batch] += self.prior_scale**2 * residual_variance
        if not np.isfinite(variances).all():
            raise ValueError(
                f"Row {np.argmin(np.isfinite(variances))} of X is so far from the training rows "
                "that its variance overflows. Check its units."
            )
        return means, variances.clip(min=0)

    def predict_hyperparameter_variance(
        self, X: Matrix, link: Link, means: np.ndarray
    ) -> np.ndarray:
        """Return the variance (m,) of the log-odds that `hyperparameter_directions` cause."""
        slopes = link.compute_log_odds_and_slope(means, smoothed=True)[1]
        omega_slopes, variances = compute_omega_slopes(means, True)[0], np.zeros_like(means)
        for direction in self.hyperparameter_directions:
            score_changes = replace(self, theta=direction[:-1]).predict_mean(X)
            variances += (slopes * score_changes + omega_slopes * direction[-1]) ** 2
        return variances

    def _compute_moments(self, design: DesignMatrix) -> tuple[np.ndarray, np.ndarray]:
        return design.compute_scores(self.theta), design.compute_quadratic_forms(self.covariance)


@np.errstate(over="ignore", invalid="ignore")
def build_shared_design(processes: Sequence[GaussianProcess], X: Matrix) -> DesignMatrix | None:
    """Return the design matrix of X that the linear `processes` of one fit have in common."""
    linear_maps = (gp.feature_map for gp in processes if gp.feature_map.factor is None)
    return next((feature_map.build_design(X, intercept=True) for feature_map in linear_maps), None)
