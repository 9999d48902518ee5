"""The replacement of outliers that models of version 0.2.0 apply. No fit creates it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from probsvm.linalg.matrix import Matrix, to_dense
from probsvm.serialization.schemas import declare_schema


@declare_schema(
    "Fences", "index", low="lower", high="upper", below="lower_fill", above="upper_fill"
)
@dataclass(frozen=True, eq=False)
class OutlierBounds:
    """In the columns `index`, values below `lower` become `lower_fill`, and likewise above."""

    index: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    lower_fill: np.ndarray
    upper_fill: np.ndarray

    def replace_values(self, X: Matrix) -> Matrix:
        """Return X with its outliers replaced. It is copied only if it has outliers."""
        values = to_dense(X[:, self.index])
        outside = [values < self.lower, values > self.upper]
        replaced = np.select(outside, [self.lower_fill, self.upper_fill], values)
        if np.array_equal(replaced, values):
            return X
        if isinstance(X, np.ndarray):
            X = X.copy()
            X[:, self.index] = replaced
            return X
        scatter = sparse.eye_array(X.shape[1], format="csr")[self.index]
        return X - sparse.csr_array(values) @ scatter + sparse.csr_array(replaced) @ scatter
