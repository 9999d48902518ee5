import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.svm import SVC

from probsvm import fit_svm, select_C, select_tau, svm_path
from tests.cases import make_binary_blobs


def test_theorem_4_libsvm_equals_the_plug_in_bayes_classifier():
    (X, y), (X_test, _) = make_binary_blobs(40, 40), make_binary_blobs(500, 500, seed=1)
    reference = SVC(C=0.3, kernel="linear", tol=1e-10).fit(X, y)
    selection = select_tau(X, y, tau=np.linalg.norm(reference.coef_), validation=(X, y))
    assert_array_equal(selection.predict(X_test), reference.predict(X_test))


@pytest.mark.parametrize("offset", [0.0, None])
def test_section_4_1_both_procedures_select_the_same_classifier(offset):
    (X, y), validation = make_binary_blobs(25, 15), make_binary_blobs(300, 200, seed=1)
    path = svm_path(X, y, C=np.geomspace(0.01, 100, 7), offset=offset)
    by_C = select_C(X, y, C=path.C, offset=offset, validation=validation)
    by_tau = select_tau(X, y, tau=path.tau, offset=offset, validation=validation)
    assert np.ptp(by_C.errors) > 0
    assert by_C.errors.min() == by_tau.errors.min()
    assert_allclose(np.r_[by_C.w, by_C.offset], np.r_[by_tau.w, by_tau.offset], atol=1e-6)


def test_cross_validated_errors_match_libsvm():
    X, y = make_binary_blobs(60, 40)
    folds, grid = KFold(4, shuffle=True, random_state=0), [0.02, 0.2, 5]
    selection = select_C(X, y, C=grid, cv=folds)
    predictions = [cross_val_predict(SVC(C=C, kernel="linear"), X, y, cv=folds) for C in grid]
    errors = np.mean(np.array(predictions) != y, axis=1)
    assert_allclose(selection.errors[:, 0], errors)
    assert grid[errors.argmin()] == selection.C
    assert_allclose(selection.w, fit_svm(X, y, C=selection.C).w, atol=1e-6)


def test_eq_15_uses_the_bayes_threshold_and_eq_3_does_not():
    X, y = make_binary_blobs(40, 40)
    options = {"omega": 0.8, "validation": (X, y)}
    bayes, svm = select_tau(X, y, **options), select_C(X, y, **options)
    assert_array_equal(bayes.predict(X), X @ bayes.w + bayes.offset >= 0.6)
    assert_array_equal(svm.predict(X), X @ svm.w + svm.offset >= 0)
    assert bayes.errors.min() == np.mean(bayes.predict(X) != y)
    assert "Selected tau" in repr(bayes)


def test_invalid_arguments_raise():
    X, y = make_binary_blobs(10, 10)
    with pytest.raises(ValueError, match="tau must be positive"):
        select_tau(X, y, tau=[0, 1])
    with pytest.raises(ValueError, match="labels other than"):
        select_C(X, y, validation=(X, y + 1))
    with pytest.raises(ValueError, match="fold holds one class"):
        select_C(X, y, cv=KFold(2))
