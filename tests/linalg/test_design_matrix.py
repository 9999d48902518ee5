import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.scaling import fit_scaling

STORAGE = {"float64": np.asarray, "float32": np.float32, "csr": sparse.csr_matrix}


def draw_counts(row_count):
    rng = np.random.default_rng(0)
    return rng.poisson(0.6, size=(row_count, 6)).astype(float), rng


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("row_count", [40, 180_000])
def test_products_match_explicit_matrix(storage, intercept, row_count):
    X, rng = draw_counts(row_count)
    X[:, 1] += 50
    scaling = fit_scaling(STORAGE[storage](X))
    assert_allclose(scaling.center, X.mean(axis=0))
    assert_allclose(scaling.scale, np.maximum(X.std(axis=0), 0.1 * np.ptp(X, axis=0)))
    Z = np.c_[(X - scaling.center) / scaling.scale, np.ones((row_count, int(intercept)))]
    design = DesignMatrix(STORAGE[storage](X), scaling, intercept)
    theta, v = rng.normal(size=(Z.shape[1], 2)), rng.normal(size=(row_count, 2))
    A, index = theta @ theta.T, np.array([7, 3, 3])
    for actual, expected in [
        (design.compute_scores(theta), Z @ theta),
        (design.compute_scores(theta[:, 0]), Z @ theta[:, 0]),
        (design.compute_weighted_sum(v), Z.T @ v),
        (design.compute_weighted_sum(v[:, 0]), Z.T @ v[:, 0]),
        (design.compute_gram(), Z.T @ Z),
        (design.compute_gram(v[:, 0]), Z.T @ (Z * v[:, :1])),
        (design.compute_gram_diagonal(v[:, 0]), v[:, 0] @ Z**2),
        (design.compute_quadratic_forms(A), ((Z @ theta) ** 2).sum(axis=1)),
        (design.compute_quadratic_forms(theta[:, 0]), Z**2 @ theta[:, 0]),
        (np.vstack(design.compute_moments(v.T, v[:, 0])), np.c_[v, Z * v[:, :1]].T @ Z),
        (design.compute_row_products(theta.T, None)[0], (Z @ theta).T),
        (design.compute_row_products([], A)[1], ((Z @ theta) ** 2).sum(axis=1)),
        (design.take_rows(index).to_dense(), Z[index]),
        (design.compute_inner_products(design.take_rows(index)), Z @ Z[index].T),
    ]:
        assert_allclose(actual, expected, atol=1e-10 * np.abs(expected).max())
    w, offset = scaling.unscale_weights(theta[:, 0])
    assert_allclose(X @ w + offset, Z @ theta[:, 0], atol=1e-10)


@pytest.mark.parametrize("intercept", [False, True])
def test_gram_of_low_density_csr_matches_explicit_matrix(intercept):
    X = sparse.random_array((200, 50), density=0.02, format="csr", rng=0)
    design, weights = DesignMatrix(X, fit_scaling(X), intercept), np.sin(np.arange(200))
    Z = (X.toarray() - design.scaling.center) / design.scaling.scale
    Z = np.c_[Z, np.ones((200, int(intercept)))]
    assert_allclose(design.compute_gram(weights), Z.T @ (Z * weights[:, None]), atol=1e-10)


@pytest.mark.parametrize("storage", ["float64", "csr"])
def test_scores_are_invariant_to_extreme_column_shifts_and_scales(storage):
    X, rng = draw_counts(180_000)
    X[:, 2] = 0
    transformed = STORAGE[storage](X * [1, 1e160, 1, 1e-160, 1, 1] + [1e9, 0, 0.1, 0, 0, 0])
    theta = rng.normal(size=6)
    design = DesignMatrix(transformed, fit_scaling(transformed))
    reference = DesignMatrix(X, fit_scaling(X))
    difference = design.compute_scores(theta) - reference.compute_scores(theta)
    # The center near 1e9 is rounded to about 1e-7, which shifts all scores equally.
    assert np.ptp(difference) < 1e-9
    assert design.compute_gram()[2, 2] == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_memory_map_is_read_in_blocks(tmp_path, dtype):
    np.save(tmp_path / "X.npy", np.random.default_rng(0).random((50_000, 100), dtype=dtype))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    design = DesignMatrix(X, fit_scaling(X), intercept=True)
    design.compute_gram(design.compute_scores(design.compute_weighted_sum(np.ones(len(X)))) ** 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_quadratic_forms_match_explicit_product_across_panels():
    rng = np.random.default_rng(0)
    Z, A = rng.normal(size=(7, 300)), rng.normal(size=(300, 300))
    expected = np.diag(Z @ (A + A.T) @ Z.T)
    assert_allclose(DesignMatrix(Z).compute_quadratic_forms(A + A.T), expected)


@pytest.mark.parametrize("row_count", [20_000, 40_000], ids=["materialized", "blockwise"])
def test_sparsify_preserves_standardized_one_hot_columns(row_count):
    X = np.eye(30)[np.random.default_rng(0).integers(30, size=row_count)] + 2
    dense = DesignMatrix(X, fit_scaling(X), intercept=True)
    design = dense.sparsify()
    assert design.is_sparse
    assert design.entry_count == row_count
    assert design.scaling is dense.scaling
    assert_allclose(design.to_dense(), dense.to_dense(), atol=1e-12)


def test_sparsify_leaves_continuous_columns_dense():
    design = DesignMatrix(np.random.default_rng(0).normal(size=(20_000, 30)))
    assert design.sparsify() is design


@pytest.mark.parametrize("storage", STORAGE)
def test_shifted_csr_equals_design_and_leaves_input_unmodified(storage):
    values, _ = draw_counts(40)
    values[:, 1] += 50
    X = STORAGE[storage](values.copy())
    design = DesignMatrix(X, fit_scaling(X), intercept=True)
    matrix, shift = design.to_shifted_csr()
    expected = (values - design.scaling.center) / design.scaling.scale
    assert_allclose(matrix.toarray() - shift, expected, atol=1e-12)
    assert_array_equal(sparse.csr_array(X).toarray(), values)
