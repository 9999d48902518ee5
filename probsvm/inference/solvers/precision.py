"""The precision matrix of a Gaussian over theta, from a ridge and one quadratic site for each row.

It is H = Zᵀ diag(weights · precisions) Z + diag(ridge).
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from probsvm.linalg.design_matrix import DesignMatrix

_JITTER, _MIN_PRECISION = 1e-11, 1e-200
"""Relative and absolute additions to H's diagonal, so that collinear and zero columns factorize."""
_MIN_VARIANCE_RATIO = 1e-6
"""The floor on 1 − leverage: a score's variance divided by its variance without the row."""
_CG_TOLERANCE = 0.02
"""The callers iterate, so an inexact correction to their initial guess is sufficient."""
_BASE_CASE_SIZE = 48


class Precision:
    """The matrix H, inverted in the form of `previous_covariance`: in full, or as a diagonal.

    The diagonal form is for data with many rows and columns, and allocates nothing larger than the
    data. It still solves systems with all of H, by conjugate gradients. Its variances come from
    the mean-field equations, in which the variance of the other weights discounts a row's
    information about each weight. That is accurate when no two columns are strongly correlated,
    as in text. The full form takes `gram`, the first term of H, if it is known.

    Attributes
    ----------
    covariance : (d, d) or (d,)
        H⁻¹, or only its diagonal. For a `BlockDesign`, the stack of its diagonal blocks.
    variances : (d,)
        The diagonal of H⁻¹.
    log_det
        log det H.
    information
        The sum of weights · precisions.
    """

    def __init__(
        self,
        design: DesignMatrix,
        weights: np.ndarray,
        precisions: np.ndarray,
        ridge: np.ndarray,
        previous_covariance: np.ndarray,
        gram: np.ndarray | None = None,
    ) -> None:
        self._design, self._ridge, self._row_precisions = design, ridge, weights * precisions
        self._copy_precisions = weights.clip(max=1) * precisions
        self._is_full, self.information = previous_covariance.ndim > 1, float(weights @ precisions)
        if self._is_full:
            matrix = design.compute_gram(self._row_precisions) if gram is None else gram.copy()
            diagonal = _get_diagonal(matrix)
            diagonal[:] = diagonal * (1 + _JITTER) + ridge.reshape(diagonal.shape) + _MIN_PRECISION
            factor = np.linalg.cholesky(matrix)
            self.log_det = 2 * float(np.log(_get_diagonal(factor)).sum())
            inverse_factor = _invert_lower_triangular(factor)
            self.covariance = inverse_factor.mT @ inverse_factor
            self.variances = _get_diagonal(self.covariance).ravel()
        else:
            self.covariance = previous_covariance
            for _ in range(2):
                ratios = self._copy_precisions * self.compute_cavity_variances()
                diagonal = design.compute_gram_diagonal(self._row_precisions / (1 + ratios))
                self.covariance = self.variances = 1 / (ridge + diagonal.clip(min=_MIN_PRECISION))
            correction = weights.clip(min=1) @ (np.log1p(ratios) - ratios / (1 + ratios))
            self.log_det = float(correction - np.log(self.variances).sum())

    def solve(self, vector: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """Compute H⁻¹ @ vector, given an optional initial guess `start`."""
        if self._is_full:
            blocks = vector.reshape(self.covariance.T.shape[1:]).T
            return np.matvec(self.covariance, blocks).T.ravel()
        shape = (len(vector), len(vector))
        matrix = LinearOperator(shape, self._multiply_vector, dtype=float)
        preconditioner = LinearOperator(shape, self.variances.__mul__, dtype=float)
        start = np.zeros_like(vector) if start is None else start
        residual = vector - self._multiply_vector(start)
        return start + cg(matrix, residual, rtol=_CG_TOLERANCE, maxiter=100, M=preconditioner)[0]

    def compute_cavity_variances(self, forms: np.ndarray | None = None) -> np.ndarray:
        """Compute the variance (m,) of each row's score with one copy of that row left out.

        `forms` are the rows' quadratic forms in `covariance`, if they are known.
        """
        forms = self._design.compute_quadratic_forms(self.covariance) if forms is None else forms
        variances = forms.clip(min=0)
        if self._is_full:
            variances /= (1 - self._copy_precisions * variances).clip(min=_MIN_VARIANCE_RATIO)
        return variances

    def compute_leverages(self, forms: np.ndarray) -> np.ndarray:
        """Compute each row's contribution (m,) to the effective number of parameters."""
        variances = self.compute_cavity_variances(forms)
        return self._row_precisions * variances / (1 + self._copy_precisions * variances)

    def _multiply_vector(self, vector: np.ndarray) -> np.ndarray:
        weighted_scores = self._row_precisions * self._design.compute_scores(vector)
        return self._design.compute_weighted_sum(weighted_scores) + self._ridge * vector


def _get_diagonal(matrix: np.ndarray) -> np.ndarray:
    """Return a writable view of the diagonal: (d,), or (d, B) for a stack of B matrices."""
    return np.einsum("...ii->i...", matrix)


def _invert_lower_triangular(factor: np.ndarray) -> np.ndarray:
    """Invert a lower triangular matrix, or each of a stack, by block recursion.

    SciPy's routine for this uses SciPy's own BLAS library. Its threads compete with NumPy's for
    the cores when calls alternate, which can double the time of a fit.
    """
    if factor.shape[-1] < _BASE_CASE_SIZE:
        return np.linalg.inv(factor)
    half, inverse = factor.shape[-1] // 2, np.zeros_like(factor)
    top = inverse[..., :half, :half] = _invert_lower_triangular(factor[..., :half, :half])
    bottom = inverse[..., half:, half:] = _invert_lower_triangular(factor[..., half:, half:])
    inverse[..., half:, :half] = -bottom @ factor[..., half:, :half] @ top
    return inverse
