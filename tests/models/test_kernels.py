import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise

from probsvm.models.kernel_expansion import KernelExpansion
from probsvm.models.kernels import parse_kernel

ORACLES = {
    "linear": pairwise.linear_kernel,
    "poly": lambda X, Z: pairwise.polynomial_kernel(X, Z, degree=3, gamma=0.3, coef0=1),
    "rbf": lambda X, Z: pairwise.rbf_kernel(X, Z, gamma=0.3),
}
STORAGES = [np.asarray, sparse.csr_array, sparse.csr_matrix]


@given(
    name=st.sampled_from(list(ORACLES)),
    left=st.sampled_from(STORAGES),
    right=st.sampled_from(STORAGES),
    feature_count=st.sampled_from([4, 300]),
    seed=st.integers(0, 100),
)
def test_kernels_match_scikit_learn_on_standardized_rows(name, left, right, feature_count, seed):
    rng = np.random.default_rng(seed)
    X, Z = (
        rng.poisson(1.0, (9, feature_count)).astype(float),
        rng.poisson(1.0, (5, feature_count)).astype(float),
    )
    center, scale = (
        rng.normal(size=feature_count),
        rng.uniform(0.5, 2, feature_count) * np.sqrt(feature_count),
    )
    kernel = parse_kernel(name, gamma=0.3).with_parameters(center=center, scale=scale)
    X_scaled, Z_scaled = (X - center) / scale, (Z - center) / scale
    expected = ORACLES[name](X_scaled, Z_scaled)
    np.testing.assert_allclose(kernel(left(X), right(Z)), expected, rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(
        kernel.compute_diagonal(left(X)), ORACLES[name](X_scaled, X_scaled).diagonal()
    )


def test_callable_and_precomputed_kernels_match_scikit_learn():
    X = np.random.default_rng(0).normal(size=(30, 3))
    index = np.array([4, 2, 17])
    expected = ORACLES["rbf"](X[index], X[index])
    np.testing.assert_allclose(parse_kernel(ORACLES["rbf"]).compute_gram(X, index), expected)
    gram = ORACLES["rbf"](X, X)
    np.testing.assert_allclose(parse_kernel("precomputed").compute_gram(gram, index), expected)


def test_expansion_does_not_allocate_kernel_matrix():
    rng = np.random.default_rng(0)
    X, centers, coefficients = rng.normal(size=(8000, 2)), rng.normal(size=(1000, 2)), np.ones(1000)
    expansion = KernelExpansion(parse_kernel("rbf", 0.3), centers, coefficients)
    expansion(X[:1])
    tracemalloc.start()
    values = expansion(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * 1000 * 8 / 4
    np.testing.assert_allclose(values[-50:], ORACLES["rbf"](X[-50:], centers).sum(axis=1))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda X, Z: X @ Z.T + X[:, :1], "not symmetric"),
        (cdist, "not positive semi-definite"),
        (lambda X, Z: np.tanh(X @ Z.T - 1), "not positive semi-definite"),
        (lambda X, Z: (X @ Z.T)[0], r"shape \(len\(X\), len\(Z\)\)"),
        (lambda X, Z: np.sqrt(X @ Z.T), "NaN"),
    ],
)
def test_invalid_callable_kernel_raises(function, message):
    X = np.random.default_rng(0).normal(size=(20, 3))
    with pytest.raises(ValueError, match=message):
        parse_kernel(function).compute_gram(X, np.arange(20))


def test_gram_rounded_to_float32_passes_validation():
    X = np.random.default_rng(0).normal(size=(500, 2))
    gram = ORACLES["rbf"](X, X).astype(np.float32)
    np.testing.assert_array_equal(
        parse_kernel("precomputed").compute_gram(gram, np.arange(500)), gram
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("sigmoid",), "kernel must be one of"),
        ((np.eye(3),), "precomputed"),
        (("rbf", "scale"), "None to learn it"),
        (("rbf", 0), "gamma must be positive"),
        (("poly", 1, 2.5), "degree must be an integer"),
        (("poly", 1, 2, -1), "not positive semi-definite"),
    ],
)
def test_parse_kernel_raises_on_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        parse_kernel(*arguments)


def test_rbf_kernel_matches_numpy_exp_to_rounding():
    X = np.arange(4000)[:, None] / 256
    values = parse_kernel("rbf", 1.0)(X, np.zeros((1, 1)))
    np.testing.assert_allclose(values, np.exp(-(X**2)), rtol=1e-15)


@pytest.mark.parametrize("name", ["poly", "rbf"])
def test_overflow_raises_value_error(name):
    X = np.array([[1e160], [-2e160]])
    with pytest.raises(ValueError, match="scale=True"):
        parse_kernel(name, 1.0)(X, X)
