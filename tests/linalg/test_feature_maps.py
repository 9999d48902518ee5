import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from probsvm.linalg.feature_maps import fit_feature_map, fit_kernel_scaling
from probsvm.models.kernels import parse_kernel

TRAIN, NEW = np.split(np.random.default_rng(0).normal(size=(320, 3)), [300])


def fit_scaled_map(X, kernel="rbf", weights=None, scale=False, **options):
    weights = np.ones(X.shape[0]) if weights is None else weights
    scaled_kernel = fit_kernel_scaling(parse_kernel(kernel, 0.5), X, weights, scale)
    return fit_feature_map(scaled_kernel, X, weights, **options)


@pytest.mark.parametrize("kernel", ["rbf", "precomputed", lambda X, Z: rbf_kernel(X, Z, 0.5)])
def test_exact_features_reproduce_the_kernel(kernel):
    gram, cross = rbf_kernel(TRAIN, gamma=0.5), rbf_kernel(NEW, TRAIN, 0.5)
    train, new = (gram, cross) if kernel == "precomputed" else (TRAIN, NEW)
    phi = fit_scaled_map(train, kernel)
    assert phi.exact
    np.testing.assert_allclose(phi(train) @ phi(train).T, gram, atol=1e-10)
    np.testing.assert_allclose(phi(new) @ phi(train).T, cross, atol=1e-8)
    residual = 1 - np.vecdot(cross, np.linalg.solve(gram, cross.T).T)
    np.testing.assert_allclose(phi.compute_residual_variance(new, phi(new)), residual, atol=1e-6)
    w = np.random.default_rng(1).normal(size=len(phi.factor))
    np.testing.assert_allclose(phi.to_expansion(w)(new), phi(new) @ w, atol=1e-7)


def test_cubic_kernel_on_three_columns_has_twenty_features():
    phi = fit_scaled_map(TRAIN, "poly")
    assert phi(NEW).shape == (20, 20)
    np.testing.assert_allclose(phi(NEW) @ phi(NEW).T, (0.5 * NEW @ NEW.T + 1) ** 3, atol=1e-9)


def test_linear_kernel_preserves_sparsity():
    phi = fit_scaled_map(sparse.csr_array(TRAIN), "linear")
    assert phi.build_design(sparse.csr_array(NEW)).is_sparse
    np.testing.assert_allclose(phi(NEW), NEW - TRAIN.mean(axis=0))


def test_rank_is_limited_by_max_rank_and_max_entries():
    phi = fit_scaled_map(TRAIN, max_rank=120)
    assert not phi.exact
    assert phi(TRAIN).shape == (300, 120)
    assert np.abs(phi(TRAIN) @ phi(TRAIN).T - rbf_kernel(TRAIN, gamma=0.5)).mean() < 1e-3
    assert len(fit_scaled_map(TRAIN, max_rank=120, max_entries=300 * 105).factor) == 105


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_features_ignore_row_order_and_treat_weights_as_counts(storage):
    rng = np.random.default_rng(1)
    counts = rng.integers(0, 3, len(TRAIN))
    repeated = rng.permutation(np.repeat(TRAIN, counts, axis=0))
    weighted = fit_scaled_map(TRAIN, weights=counts * 1.0, scale=True, max_rank=40)
    shuffled = fit_scaled_map(storage(repeated), scale=True, max_rank=40)
    np.testing.assert_allclose(shuffled(NEW), weighted(NEW), atol=1e-9)


def test_nonsquare_precomputed_kernel_raises():
    with pytest.raises(ValueError, match="square"):
        fit_scaled_map(TRAIN, "precomputed")
