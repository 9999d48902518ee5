import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel

import probsvm as ps

X, Y = make_moons(600, noise=0.25, random_state=0)
X_NEW, Y_NEW = make_moons(3000, noise=0.25, random_state=1)


@pytest.fixture(scope="module")
def fit():
    return ps.fit_map(X, Y, kernel="rbf")


def test_rbf_fit_is_as_accurate_as_a_gaussian_process_on_all_rows(fit):
    models = [fit, ps.BayesianSVC("rbf").fit(X, Y), ps.fit_map(X, Y)]
    actual, expected, linear = (log_loss(Y_NEW, model.predict_proba(X_NEW)) for model in models)
    assert actual < 1.05 * expected < 0.7 * linear
    assert fit.class_prior == pytest.approx(Y.mean())


def test_score_is_an_expansion_whose_norm_is_tau(fit):
    expansion, kernel = fit.feature_map.to_expansion(fit.w), fit.feature_map.kernel
    centers, coefficients = expansion.centers / kernel.scale, expansion.coefficients
    scores = rbf_kernel(X_NEW / kernel.scale, centers, gamma=kernel.gamma) @ coefficients
    np.testing.assert_allclose(fit.score(X_NEW), scores + fit.offset, atol=1e-5)
    squared_norm = coefficients @ rbf_kernel(centers, gamma=kernel.gamma) @ coefficients
    assert squared_norm == pytest.approx(fit.tau**2, rel=1e-3)


@pytest.mark.parametrize("positive_count", [1, 2, 3, 20])
@pytest.mark.parametrize("repeats", [1, 4])
def test_no_center_is_a_training_row(positive_count, repeats):
    rows = X[:40].repeat(repeats, axis=0)
    result = ps.fit_map(rows, np.arange(len(rows)) < positive_count * repeats, kernel="rbf")
    assert cdist(result.feature_map.centers, rows).min() > 1e-4


def test_kernel_fit_ignores_units_and_round_trips(fit, tmp_path):
    scaled = ps.fit_map(X * [1e3, 1] + 50, Y, kernel="rbf")
    ps.save(scaled, tmp_path / "fit.model")
    loaded = ps.load(tmp_path / "fit.model")
    probabilities = loaded.predict_proba(X_NEW * [1e3, 1] + 50)
    np.testing.assert_allclose(probabilities, fit.predict_proba(X_NEW), atol=1e-3)
    assert "rbf kernel" in repr(loaded)


def test_plotted_boundary_has_probability_one_half():
    rows, labels = make_circles(400, noise=0.15, factor=0.4, random_state=0)
    result = ps.fit_map(rows, labels, kernel="rbf")
    ax = ps.plot_boundary(result, rows, labels, ax=Figure().add_subplot())
    vertices = ax.collections[2].get_paths()[0].vertices
    np.testing.assert_allclose(result.predict_proba(vertices), 0.5, atol=0.01)


def test_unsupported_uses_raise(fit):
    with pytest.raises(ValueError, match="without h and tau"):
        ps.fit_map(X, Y, kernel="rbf", h=ps.Gaussian())
    with pytest.raises(ValueError, match="no SVMJoint"):
        _ = fit.distribution
    with pytest.raises(ValueError, match="needs 3 distinct rows"):
        ps.fit_map([[0.0], [1.0]] * 5, [0, 1] * 5, kernel="rbf")
