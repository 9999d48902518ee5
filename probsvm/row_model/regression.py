"""Sparse linear regression on the earlier columns, for trends that trees approximate poorly."""

from dataclasses import dataclass

import numpy as np

from probsvm.serialization.schemas import declare_schema

_ITERATIONS = 8
_MIN_NOISE = 1e-7
"""A lower bound on the residual variance of a standardized target."""
_MAX_PRECISION = 1e6
"""A weight with a larger prior precision is removed."""


@declare_schema("Regression", "features codes weights")
@dataclass(frozen=True, eq=False)
class Regression:
    """Linear functions of features and of indicators of their codes, without an intercept.

    Attributes
    ----------
    features, codes : ndarray of shape (term_count,)
        Each term is the indicator that a feature equals a code, or the feature itself for code −1.
    weights : ndarray of shape (output_count, term_count)
    """

    features: np.ndarray
    codes: np.ndarray
    weights: np.ndarray

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Return the outputs (output_count, m) for `features` (feature_count, m)."""
        # einsum does not call BLAS, whose threads would compete with those of the blocks.
        terms = evaluate_terms(features, self.features, self.codes)
        return np.einsum("ot,tm->om", self.weights, terms)


def evaluate_terms(features: np.ndarray, indices: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the terms (len(indices), m) that `Regression` describes."""
    terms, is_indicator = features[indices], codes >= 0
    terms[is_indicator] = terms[is_indicator] == codes[is_indicator, None]
    return terms


def fit_weights(terms: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weights (len(targets), len(terms)) under automatic relevance determination."""
    design, scales = standardize_rows(terms, weights)
    outputs, output_scales = standardize_rows(targets, weights)
    gram, effective_count = design @ design.T, weights.sum() ** 2 / (weights @ weights)
    solutions = [_maximize_evidence(gram, design @ output, effective_count) for output in outputs]
    return np.array(solutions) * output_scales[:, None] / scales


def standardize_rows(matrix: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return rows whose inner products are weighted correlations, and the standard deviations."""
    fractions = weights / weights.sum()
    centered = (matrix - (matrix @ fractions)[:, None]) * np.sqrt(fractions)
    scales = np.linalg.norm(centered, axis=1)
    # The deviations of a constant row are rounding errors.
    is_constant = scales < 1e-9
    scales[is_constant], centered[is_constant] = 1.0, 0.0
    return centered / scales[:, None], scales


def _maximize_evidence(gram: np.ndarray, correlations: np.ndarray, row_count: float) -> np.ndarray:
    """Apply MacKay's updates to one prior precision for each weight, and to the noise variance."""
    precisions, noise = np.full(len(gram), 10.0), 0.5
    for _ in range(_ITERATIONS):
        penalties = precisions * noise / row_count
        inverse = np.linalg.inv(gram + np.diag(penalties))
        solution = inverse @ correlations
        determined = (1 - penalties * inverse.diagonal()).clip(1e-9, 1)
        precisions = (determined / (solution**2 + 1e-18)).clip(1e-2, _MAX_PRECISION)
        residual = 1 - solution @ (2 * correlations - gram @ solution)
        noise = max(residual / max(1 - determined.sum() / row_count, 0.1), _MIN_NOISE)
    return np.where(precisions < _MAX_PRECISION, solution, 0.0)
