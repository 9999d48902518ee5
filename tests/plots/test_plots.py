"""The data of each plot's artists, compared with the model."""

from functools import partial

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image
from scipy import integrate
from sklearn.linear_model import LogisticRegression

import probsvm
from probsvm import Ball, Gaussian, SVMJoint

JOINT = SVMJoint(3.0, 0.7, [0.8, 0.6])
# Each of these is an error as mathtext, and a leading underscore hides a legend entry.
NAMES, LABELS = ["price $x^$", r"_rate $\nope$"], np.array(["$a_$", "_b"])


@pytest.fixture(scope="module")
def data():
    X, y = probsvm.sample_dataset(JOINT, 400, seed=0)
    return pd.DataFrame(X * [1, 100] + [0, 500], columns=NAMES), LABELS[(y < 0).astype(int)]


@pytest.fixture(scope="module")
def fit(data):
    return probsvm.fit_map(*data, omega=0.7, pos_label=LABELS[0])


@pytest.fixture(scope="module")
def posterior(data):
    return probsvm.sample_posterior(*data, pos_label=LABELS[0], draws=500, seed=0, progress=False)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def find_artist(ax, label):
    handles, labels = ax.get_legend_handles_labels()
    (handle,) = (h for h, text in zip(handles, labels, strict=True) if text.startswith(label))
    return handle


def test_prior_band_holds_the_quantiles_of_the_implied_prior(posterior, ax):
    probsvm.plot_prior_by_omega(posterior, coverage=0.5, ax=ax)
    vertices = find_artist(ax, "50% interval").get_paths()[0].vertices
    limits = np.unique(vertices[np.isclose(vertices[:, 0], 0.8), 1])
    np.testing.assert_allclose(
        limits, np.quantile(probsvm.sample_implied_prior(posterior, 0.8), [0.25, 0.75])
    )
    assert ax.get_ylim()[0] < vertices[:, 1].min() < vertices[:, 1].max() < ax.get_ylim()[1]


def test_plots_render_with_labels_and_preserve_global_state(data, fit, posterior):
    before = matplotlib.rcParams.copy(), pyplot.get_fignums()
    for plot in [
        probsvm.plot_model,
        partial(probsvm.plot_prior_by_omega, fit),
        partial(probsvm.plot_prior_by_tau, 0.9, Gaussian()),
        partial(probsvm.plot_path, probsvm.svm_path(*data, C=[1e-4, 1.0])),
        partial(probsvm.plot_boundary, fit, *data),
        partial(probsvm.plot_posterior_boundary, posterior),
        partial(probsvm.plot_scores, fit, *data),
        partial(probsvm.plot_reliability, posterior, *data),
        partial(probsvm.plot_weights, posterior),
    ]:
        ax = Figure().add_subplot()
        assert plot(ax=ax) is ax
        assert ax.get_xlabel()
        assert ax.get_ylabel()
        ax.figure.draw_without_rendering()
    assert (matplotlib.rcParams, pyplot.get_fignums()) == before


def test_plot_without_axes_creates_a_figure():
    first, second = probsvm.plot_model(), probsvm.plot_model()
    assert first.figure is not second.figure
    pyplot.close(first.figure)
    pyplot.close(second.figure)


def test_figure_1_is_logistic_inside_the_margin_and_peaks_on_it(ax):
    probsvm.plot_model(2.0, ax=ax)
    x, probabilities = find_artist(ax, "p(y").get_data()
    logistic, marginal = (find_artist(ax, label).get_ydata() for label in ("logistic", "p(x)"))
    inside = np.abs(x) <= 0.5
    np.testing.assert_allclose(probabilities[inside], logistic[inside])
    assert np.all(
        np.abs(probabilities - 0.5)[np.abs(x) > 0.51] < np.abs(logistic - 0.5)[np.abs(x) > 0.51]
    )
    assert marginal.max() == pytest.approx(1 + np.exp(-1))
    assert abs(x[marginal.argmax()]) == pytest.approx(0.5)


def test_attainable_band_matches_omega_for_prior(ax):
    probsvm.plot_prior_by_omega(1.5, Ball(2.0), dim=3, offset=0.4, ax=ax)
    band = find_artist(ax, "attainable")
    solve_omega = partial(probsvm.omega_for_prior, tau=1.5, h=Ball(2.0), dim=3, offset=0.4)
    assert solve_omega(band.get_y() + 1e-4) > 0.99
    assert solve_omega(band.get_y() + band.get_height() - 1e-4) < 0.01
    with pytest.raises(ValueError, match="attainable"):
        solve_omega(band.get_y() - 1e-4)


def test_prior_by_tau_plots_class_priors(ax):
    probsvm.plot_prior_by_tau([0.2, 0.9], Gaussian(), tau=[3, 1], ax=ax)
    taus, priors = find_artist(ax, "ω = 0.9").get_data()
    assert list(taus) == [1, 3]
    assert priors[0] == pytest.approx(0.351, abs=5e-4)


def test_path_shows_tau_max_and_unattainable_taus(ax):
    X, y = probsvm.sample_dataset(JOINT, 300, seed=0)
    path = probsvm.svm_path(X, y, tau=[0.5, 1.0, 5.0])
    probsvm.plot_path(path, ax=ax)
    assert find_artist(ax, "SVM").get_ydata() == pytest.approx([0.5, 1.0])
    assert find_artist(ax, "τ_max").get_ydata()[0] == path.tau_max
    assert find_artist(ax, "requested τ").get_ydata()[0] == pytest.approx(5.0)


def test_boundary_has_probability_one_half_and_margin_has_unit_score(data, fit, ax):
    probsvm.plot_boundary(fit, *data, ax=ax)
    boundary, margin = (
        np.vstack(find_artist(ax, name).get_segments()) for name in ("bound", "margin")
    )
    np.testing.assert_allclose(fit.predict_proba(boundary), 0.5)
    np.testing.assert_allclose(np.abs(margin @ fit.w + fit.offset), 1)
    points = find_artist(ax, "class _b").get_offsets()
    assert sorted(points[:, 0]) == sorted(data[0][NAMES[0]][data[1] == "_b"])


def test_boundary_of_a_distribution_and_an_svm_has_zero_score():
    X, y = probsvm.sample_dataset(JOINT, 5000, seed=0)
    svm = probsvm.fit_svm(X, y, C=1.0)
    for model, compute_score in [(JOINT, JOINT.log_odds), (svm, svm.decision_function)]:
        ax = probsvm.plot_boundary(model, X, y, ax=Figure().add_subplot())
        np.testing.assert_allclose(
            compute_score(find_artist(ax, "boundary").get_segments()[0]), 0, atol=1e-5
        )
        assert (
            sum(len(find_artist(ax, f"class {label}").get_offsets()) for label in (-1, 1)) == 2000
        )


def test_posterior_band_ends_where_an_interval_ends_at_one_half(posterior, ax):
    probsvm.plot_posterior_boundary(posterior, coverage=0.8, ax=ax)
    (band,) = (c for c in ax.collections if getattr(c, "filled", False))
    points = band.get_paths()[0].vertices
    inner = np.all((points > points.min(axis=0)) & (points < points.max(axis=0)), axis=1)
    bounds = probsvm.predict_posterior(posterior, points[inner], coverage=0.8)[["lower", "upper"]]
    assert np.median((bounds - 0.5).abs().min(axis=1)) < 0.01


def test_score_areas_match_class_fractions(data, fit, ax):
    probsvm.plot_scores(fit, *data, ax=ax)
    x, density = find_artist(ax, r"class \$a_\$, model").get_data()
    assert integrate.trapezoid(density, x) == pytest.approx(fit.class_prior, abs=0.01)
    heights, edges, _ = ax.patches[-1].get_data()
    assert heights @ np.diff(edges) == pytest.approx(fit.class_rate, abs=0.01)


def test_reliability_shows_weighted_rates(ax):
    X, y = np.array([[0.0], [0], [1], [1]]), np.array(["no", "yes", "no", "yes"])
    model = LogisticRegression().fit(X[[0, 3]], y[[0, 3]], sample_weight=[10, 10])
    probsvm.plot_reliability(model, X, y, sample_weight=[70, 30, 10, 90], ax=ax)
    predicted, observed = find_artist(ax, "observed")[0].get_data()
    np.testing.assert_allclose(predicted.astype(float), model.predict_proba([[0], [1]])[:, 1])
    np.testing.assert_allclose(observed.astype(float), [0.3, 0.9])


def test_weights_are_standardized_unless_disabled(data, fit, posterior, ax):
    probsvm.plot_weights(posterior, most=1, ax=ax)
    effects = posterior.posterior["w"].median(["chain", "draw"]) * data[0].std(ddof=0).to_numpy()
    assert ax.containers[0][0].get_xdata()[0] == pytest.approx(float(effects.max()))
    bars = probsvm.plot_weights(fit, standardise=False, ax=Figure().add_subplot()).containers[0]
    assert bars.datavalues == pytest.approx(fit.w)


def test_save_figures_writes_images(data, fit, posterior, tmp_path):
    paths = probsvm.save_figures(fit, *data, tmp_path / "new", posterior=posterior)
    names = ["scores", "reliability", "weights", "prior", "boundary", "posterior_boundary"]
    assert [path.stem for path in paths] == names
    for path in paths:
        with Image.open(path) as image:
            assert np.asarray(image).std() > 10


def test_save_figures_accepts_constant_features(tmp_path):
    X, y = np.ones((40, 2)), np.arange(40) % 2
    assert len(probsvm.save_figures(probsvm.fit_map(X, y), X, y, tmp_path)) == 5


def test_invalid_input_raises_and_creates_no_figure(data, fit):
    before = pyplot.get_fignums()
    with pytest.raises(ValueError, match="plot_scores"):
        probsvm.plot_boundary(SVMJoint(1.0, 0.5, np.ones(3)), np.ones((2, 3)), [1, -1])
    with pytest.raises(ValueError, match="pass h"):
        probsvm.plot_prior_by_omega(1.0)
    with pytest.raises(TypeError, match="predict_proba"):
        probsvm.plot_reliability(LogisticRegression(), *data)
    with pytest.raises(ValueError, match="labels are"):
        probsvm.plot_scores(fit, data[0], np.zeros(400))
    assert pyplot.get_fignums() == before


def test_boundary_shows_every_row_of_a_rare_class(ax):
    X, y = probsvm.sample_dataset(SVMJoint(2.0, 0.5, [1.0, 2.0]), class_counts=(20_000, 30), seed=0)
    probsvm.plot_boundary(probsvm.fit_map(X, y), X, y, ax=ax)
    np.testing.assert_array_equal(ax.collections[1].get_offsets(), X[y > 0])
