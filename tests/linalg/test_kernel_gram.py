import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from probsvm.linalg.kernel_gram import build_gram
from probsvm.models.kernels import parse_kernel


@pytest.mark.parametrize("max_exact", [100, 10], ids=["kernel", "features"])
@pytest.mark.parametrize("kernel", ["rbf", lambda X, Z: rbf_kernel(X, Z, 0.5)])
def test_gram_matches_scikit_learn_with_partly_cached_rows(kernel, max_exact):
    rng = np.random.default_rng(0)
    X, index = rng.normal(size=(60, 3)), rng.permutation(60)[:40]
    gram = build_gram(parse_kernel(kernel, 0.5), X, index, max_exact)
    expected = rbf_kernel(X[index], gamma=0.5)
    assert_allclose(gram.diagonal, 1)
    left, right, values = np.array([7, 1, 30]), np.array([2, 7]), rng.normal(size=3)
    for columns in (np.array([3, 7, 9]), np.array([9, 0, 1])):
        assert_allclose(gram.combine_columns(columns, values), expected[:, columns] @ values)
        assert_allclose(gram.compute_block(left, right), expected[left][:, right])
    duals = rng.normal(size=40) * rng.integers(2, size=40)
    centers, coefficients = gram.to_expansion_terms(duals)
    assert_allclose(rbf_kernel(X[index], X[centers], 0.5) @ coefficients, expected @ duals)
