import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, LinearSVC

from probsvm import fit_svm
from probsvm.inference.objectives.hinge_loss import HingeLoss
from probsvm.inference.solvers.hinge import solve_svm
from probsvm.linalg.design_matrix import DesignMatrix
from tests.cases import make_binary_blobs


def get_parameters(fit):
    return np.append(fit.w, fit.offset)


def test_fit_svm_matches_libsvm_with_class_weights():
    X, y = make_binary_blobs(70, 30)
    fit = fit_svm(X, y, C=2, omega=0.7)
    reference = SVC(C=2, kernel="linear", class_weight={1: 1.4, 0: 0.6}, tol=1e-10).fit(X, y)
    assert_allclose(
        get_parameters(fit), np.append(reference.coef_, reference.intercept_), atol=1e-5
    )
    assert_array_equal(fit.support, np.sort(reference.support_))
    assert_allclose(fit.duals @ X[fit.support], fit.w, atol=1e-8)
    assert_array_equal(fit.predict(X), reference.predict(X))


def test_fixed_offset_matches_liblinear_and_the_learned_offset_fit():
    X, y = make_binary_blobs(70, 30)
    reference = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-9, max_iter=10**6).fit(X, y)
    assert_allclose(fit_svm(X, y, C=1, offset=0).w, reference.coef_[0], atol=1e-6)
    learned = fit_svm(X, y, C=1)
    fixed = fit_svm(X, y, C=1, offset=learned.offset)
    assert fixed.offset == learned.offset
    assert_allclose(get_parameters(fixed), get_parameters(learned), atol=1e-6)


def test_unscaled_data_converge_and_repr_shows_the_duality_gap():
    fit = fit_svm(*load_breast_cancer(return_X_y=True, as_frame=True), C=1)
    assert fit.converged
    assert fit.gap <= 1e-8
    assert f"{fit.gap:.1e}" in repr(fit)
    assert "worst concavity" in repr(fit)


@pytest.mark.parametrize("shift", [100, 1e9])
def test_scores_are_invariant_to_a_column_shift(shift):
    X, y = make_binary_blobs(50, 50, 2)
    shifted = X + np.array([shift, 0])
    assert_allclose(
        fit_svm(shifted, y, C=1).decision_function(shifted),
        fit_svm(X, y, C=1).decision_function(X),
        atol=1e-5,
    )


def test_fit_svm_converges_on_badly_scaled_columns():
    X, y = make_binary_blobs(50, 50)
    assert fit_svm(X * [1e6, 1], y, C=1).converged


def test_integer_weights_match_repeated_and_deleted_rows():
    X, y = make_binary_blobs(40, 40)
    weights = np.arange(80) % 3
    X[0] = 1e12
    weighted = fit_svm(X, y, C=1, sample_weight=weights)
    repeated = fit_svm(X.repeat(weights, axis=0), y.repeat(weights), C=1)
    assert_allclose(get_parameters(weighted), get_parameters(repeated), atol=1e-7)
    assert weights[weighted.support].all()


def test_unsorted_read_only_csr_matches_dense_and_is_not_modified():
    X, y = make_binary_blobs(40, 40)
    parts = [X[:, ::-1].ravel(), np.tile([1, 0], 80), np.arange(0, 161, 2)]
    matrix = sparse.csr_array(tuple(part.copy() for part in parts))
    stored = matrix.data, matrix.indices, matrix.indptr
    for array in stored:
        array.flags.writeable = False
    assert_allclose(get_parameters(fit_svm(matrix, y, C=1)), get_parameters(fit_svm(X, y, C=1)))
    assert_array_equal(np.concatenate(stored), np.concatenate(parts))


@pytest.mark.parametrize("offset", [None, 0])
def test_sparsified_one_hot_data_reach_the_dense_objective(offset):
    rng = np.random.default_rng(0)
    X = np.eye(90)[rng.integers(90, size=7000)]
    y = rng.random(7000) < X @ rng.random(90)
    X = (X - X.mean(axis=0)) / X.std(axis=0) + 0.1
    design = DesignMatrix(X, None, offset is None)
    assert design.sparsify().is_sparse
    dense = solve_svm(HingeLoss(design, 2.0 * y - 1, np.ones(7000)), 0.1)
    fit = fit_svm(X, y, C=0.1, offset=offset)
    hinge = (1 - (2 * y - 1) * fit.decision_function(X)).clip(0).sum()
    assert fit.tau**2 / 2 + 0.1 * hinge == pytest.approx(dense.objective, rel=1e-7)


def test_predict_preserves_labels_and_aligns_columns_by_name():
    X, y = make_binary_blobs(30, 30, 4)
    frame, labels = pd.DataFrame(X, columns=["a", "b"]), np.array(["no", "yes"])[y]
    fit = fit_svm(frame[::-1], labels[::-1, None], C=1)
    assert_allclose(fit.w, fit_svm(X, y == 1, C=1).w)
    assert_array_equal(fit.predict(frame[["b", "a"]]), labels)


def test_overflow_error_names_the_column():
    X, y = make_binary_blobs(20, 20)
    with pytest.raises(ValueError, match="column at index 1"):
        fit_svm(X * [1, 1e160], y, C=1)


def test_unreachable_tolerance_warns_and_returns_finite_parameters():
    X, y = make_binary_blobs(50, 50)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        fit = fit_svm(X * [1e40, 1], y, C=1)
    assert np.isfinite(get_parameters(fit)).all()


@pytest.mark.parametrize("invalid", [{"C": 0}, {"omega": 1}, {"offset": np.nan}, {"tol": 0}])
def test_invalid_parameter_raises_with_its_name(invalid):
    with pytest.raises(ValueError, match=next(iter(invalid))):
        fit_svm(*make_binary_blobs(5, 5), **{"C": 1} | invalid)
