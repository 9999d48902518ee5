"""Validation of the Gram matrix of a kernel that the user supplies."""

import numpy as np
from scipy import linalg
from sklearn.utils import gen_batches

MAX_VALIDATED_ROWS = 4000
"""The maximum size of the definiteness test, which takes cubic time."""


def validate_gram(gram: np.ndarray) -> np.ndarray:
    """Return `gram`, or raise unless it is symmetric and positive semi-definite."""
    # The tolerance is the rounding error of a kernel that was computed in float32.
    tolerance = 1e-6 * max(gram.max(), -gram.min(), np.finfo(float).tiny)
    for rows in gen_batches(len(gram), 256):
        asymmetry = np.abs(gram[rows] - gram[:, rows].T).max()
        if asymmetry > 10 * tolerance:
            raise ValueError(
                f"The kernel is not symmetric: k(x, z) and k(z, x) differ by {asymmetry:.3g}. "
                "Use their average."
            )
    step = -(-len(gram) // MAX_VALIDATED_ROWS)
    submatrix = gram[::step, ::step].copy()
    submatrix.flat[:: len(submatrix) + 1] += tolerance * np.sqrt(len(submatrix))
    try:
        linalg.cholesky(submatrix.T, overwrite_a=True, check_finite=False)
    except linalg.LinAlgError:
        raise ValueError(
            "The kernel is not positive semi-definite: its matrix on the training rows has a "
            "negative eigenvalue. Pass similarities, not distances."
        ) from None
    return gram
