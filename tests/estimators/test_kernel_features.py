import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from scipy.spatial.distance import pdist
from sklearn.datasets import make_circles
from sklearn.decomposition import KernelPCA
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from probsvm import (
    KernelFeatures,
    ProbabilisticSVC,
    class_prior,
    fit_map,
    fit_ml,
    fit_svm,
    load,
    predict_posterior,
    sample_posterior,
    save,
)

X, Y = make_circles((200, 100), noise=0.2, factor=0.5, random_state=0)
X_TEST, Y_TEST = make_circles((2000, 1000), noise=0.2, factor=0.5, random_state=1)


@parametrize_with_checks([KernelFeatures()])
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_features_span_the_kernel_pca_subspace(kernel):
    features = KernelFeatures(kernel, 0.5, scale=False, variance=1, max_rank=5).fit(X)
    reference = KernelPCA(5, kernel=kernel, gamma=0.5, eigen_solver="dense").fit(X)
    assert_allclose(pdist(features.transform(X + 1)), pdist(reference.transform(X + 1)), atol=1e-6)
    total_variance = KernelPCA(kernel=kernel, gamma=0.5).fit(X).eigenvalues_.sum()
    assert features.explained_ == pytest.approx(reference.eigenvalues_.sum() / total_variance)


def test_linear_svm_on_all_features_matches_the_kernel_svm():
    features = KernelFeatures("precomputed", variance=1, max_rank=300)
    Z = features.fit_transform(rbf_kernel(X, gamma=1))
    svm, reference = fit_svm(Z, Y, C=1), SVC(gamma=1, tol=1e-9).fit(X, Y)
    assert_allclose(svm.decision_function(Z), reference.decision_function(X), atol=1e-4)
    assert svm.tau == pytest.approx(ProbabilisticSVC(1, "rbf", 1, False).fit(X, Y).tau_, rel=1e-5)


def test_gamma_is_learned_from_labels_or_estimated_from_the_variance():
    assert KernelFeatures().fit(X, Y).gamma_ == ProbabilisticSVC(kernel="rbf").fit(X, Y).gamma_
    assert KernelFeatures().fit(X).gamma_ == KernelFeatures().fit(X, X[:, 0]).gamma_
    assert KernelFeatures().fit(X).gamma_ == pytest.approx(1 / 2)


def test_output_columns_have_similar_variances():
    # So standardizing them in a later fit approximately preserves the kernel.
    stds = KernelFeatures(gamma=1).fit_transform(X).std(axis=0)
    assert stds.max() < 3 * stds.min()


def test_features_give_a_kernel_svm_tau_implied_priors_and_a_posterior():
    features = KernelFeatures(gamma=0.3, max_rank=9).fit(X)
    Z, Z_test = features.transform(X), features.transform(X_TEST)
    fit = fit_map(Z, Y)
    # Two rings with Gaussian noise have closed-form log-odds.
    radii = np.linalg.norm(X_TEST, axis=1) / 0.2**2
    true_log_odds = np.log(special.i0(radii / 2) / special.i0(radii) / 2) + 0.75 / (2 * 0.2**2)
    bayes_loss = log_loss(Y_TEST, special.expit(true_log_odds))
    assert log_loss(Y_TEST, fit.predict_proba(Z_test)) < 1.15 * bayes_loss
    assert fit.class_prior == pytest.approx(1 / 3, abs=1e-6)
    assert fit.implied_prior(0.3) > fit.class_prior > fit.implied_prior(0.7)

    at_tau = fit_ml(Z, Y, tau=3.0, omega=0.6)
    assert at_tau.class_prior == pytest.approx(class_prior(3.0, 0.6, at_tau.h))

    posterior = sample_posterior(Z, Y, seed=0, progress=False)
    low, high = np.quantile(posterior.posterior["tau"], [0.01, 0.99])
    assert low < fit.tau < high
    assert log_loss(Y_TEST, predict_posterior(posterior, Z_test).iloc[:, 0]) < 1.15 * bayes_loss


def test_loaded_transformer_returns_identical_features(tmp_path):
    features = KernelFeatures().fit(X)
    save(features, tmp_path / "map")
    assert_array_equal(load(tmp_path / "map").transform(X), features.transform(X))


@pytest.mark.parametrize("options", [{"variance": 1.5}, {"variance": 0}, {"max_rank": 0}])
def test_invalid_parameter_raises_with_its_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        KernelFeatures(**options).fit(X)
