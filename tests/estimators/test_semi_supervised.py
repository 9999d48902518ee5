import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from probsvm import BayesianSVC, SemiSupervisedSVC, load, save
from tests.cases import make_binary_blobs


@parametrize_with_checks([SemiSupervisedSVC()])
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("unlabeled", [None, np.empty((0, 2)), np.zeros((1, 2))])
def test_fewer_than_two_unlabeled_rows_give_the_supervised_model(unlabeled):
    X, y = make_binary_blobs(15, 15)
    model = SemiSupervisedSVC().fit(X, y, X_unlabeled=unlabeled)
    assert_allclose(model.predict_proba(X), BayesianSVC(omega=0.5).fit(X, y).predict_proba(X))


def test_g50c_error_is_close_to_the_bayes_error():
    excess_errors = []
    for seed in range(5):
        rng, y = np.random.default_rng(seed), np.resize([-1, 1], 550)
        X = rng.normal(size=(550, 50)) + y[:, None] * 1.645 / np.sqrt(50)
        model = SemiSupervisedSVC().fit(X[:50], y[:50], X_unlabeled=X[50:])
        excess_errors.append(np.mean(X[50:].sum(axis=1) * y[50:] > 0) - model.score(X[50:], y[50:]))
    assert np.mean(excess_errors) < 0.012


@pytest.mark.parametrize("separation", [0, 4])
def test_accuracy_is_kept_when_no_density_minimum_separates_the_classes(separation):
    X = np.random.default_rng(0).permutation(make_binary_blobs(300, 300, separation)[0])
    y = X[:, 1] > 0.3
    model = SemiSupervisedSVC().fit(X[:30], y[:30], X_unlabeled=X[30:])
    assert model.score(X, y) >= BayesianSVC().fit(X[:30], y[:30]).score(X, y) - 0.01


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_one_label_per_class_separates_concentric_circles(kernel):
    X, y = make_circles(200, noise=0.04, factor=0.4, shuffle=False, random_state=0)
    order = np.append([0, 199], np.arange(1, 199))
    X, y = X[order], y[order]
    X = rbf_kernel(X, gamma=8) if kernel == "precomputed" else X
    assert SemiSupervisedSVC(kernel).fit(X[:2], y[:2], X_unlabeled=X[2:]).score(X, y) > 0.98


def test_six_labels_separate_two_moons():
    X, y = make_moons(300, noise=0.06, random_state=1)
    assert SemiSupervisedSVC("rbf").fit(X[:6], y[:6], X_unlabeled=X[6:]).score(X, y) > 0.98


def test_three_class_data_frame_model_round_trips_through_save(tmp_path):
    X, codes = make_blobs(300, centers=5 * np.eye(3, 20), random_state=0)
    X, y = pd.DataFrame(X).add_prefix("x"), np.array(["a", "b", "c"])[codes]
    model = SemiSupervisedSVC().fit(X[:15], y[:15], X_unlabeled=X[15:].iloc[:, ::-1])
    assert model.score(X, y) > max(0.97, BayesianSVC().fit(X[:15], y[:15]).score(X, y))
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


def test_fit_is_robust_to_sparse_storage_outliers_and_zero_weights():
    (X, y), rows = make_binary_blobs(5, 5, 3), make_binary_blobs(100, 100, 3, seed=1)[0]
    baseline = SemiSupervisedSVC().fit(X, y, X_unlabeled=rows)
    perturbed = SemiSupervisedSVC().fit(
        np.vstack([X, [1e6, 0]]),
        np.append(y, 0),
        sample_weight=np.arange(11) < 10,
        X_unlabeled=sparse.csr_array(np.vstack([rows, [0, 1e8]])),
    )
    assert baseline.trust_[0] > 0.5
    assert_allclose(perturbed.predict_proba(rows), baseline.predict_proba(rows), atol=0.1)


@pytest.mark.parametrize("rows", [np.ones((5, 3)), np.full((5, 2), np.nan)])
def test_invalid_unlabeled_rows_raise_with_the_argument_name(rows):
    with pytest.raises(ValueError, match="X_unlabeled"):
        SemiSupervisedSVC().fit(*make_binary_blobs(5, 5), X_unlabeled=rows)


def test_ambiguous_minus_one_label_raises():
    X, y = np.arange(9.0)[:, None], np.repeat([-1, 0, 1], 3)
    with pytest.raises(ValueError, match="X_unlabeled=X"):
        SemiSupervisedSVC().fit(X, y)
    assert SemiSupervisedSVC().fit(X, y, X_unlabeled=[]).classes_.tolist() == [-1, 0, 1]
