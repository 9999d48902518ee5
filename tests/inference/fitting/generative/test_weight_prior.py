"""`Priors(w=...)`, against a log posterior that is written here in NumPy and SciPy."""

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.infer.util import log_density
from scipy import optimize, special, stats

import probsvm as ps

UNITS = np.array([1.0, 50.0, 0.1, 1.0])
X_UNIT, Y = ps.sample_dataset(ps.SVMJoint(2.0, 0.4, [1.0, -0.7, 0.0, 0.1]), 150, seed=0)
X = X_UNIT * UNITS
H = ps.Elliptical(ps.Gaussian(), np.zeros(4), np.diag(UNITS))
COVARIANCE = 0.02 * (np.eye(4) + 2) / np.outer(UNITS, UNITS)
PRIORS = {
    "laplace": (dist.Laplace(0.0, 0.1 / UNITS), stats.laplace(0, 0.1 / UNITS)),
    "shifted laplace": (dist.Laplace(0.2, 0.05 / UNITS), stats.laplace(0.2, 0.05 / UNITS)),
    "student": (dist.StudentT(3.0, 0.0, 0.05 / UNITS), stats.t(3, 0, 0.05 / UNITS)),
    "half normal": (dist.HalfNormal(2.0), stats.halfnorm(0, 2)),
    "multivariate": (
        dist.MultivariateNormal(1 / UNITS, COVARIANCE),
        stats.multivariate_normal(1 / UNITS, COVARIANCE),
    ),
}


def compute_log_likelihood(rows, labels, w, omega, offset, units=None):
    """Eq. 10, or eq. 13 up to a constant if `units` are the deviations of a Gaussian h."""
    scores = w @ rows.T + offset
    positive, negative = -omega * (1 - scores).clip(0), -(1 - omega) * (1 + scores).clip(0)
    total = np.where(labels > 0, positive, negative).sum(axis=-1)
    if units is None:
        return total - np.logaddexp(positive, negative).sum(axis=-1)
    s, a = np.linalg.norm(w * units, axis=-1) + 1e-12, omega
    integrals = [
        special.ndtr(-1 / s) + np.exp(c**2 * s**2 / 2 - c + special.log_ndtr(1 / s - c * s))
        for c in (a, 1 - a)
    ]
    return total - len(rows) * np.log(sum(integrals))


@pytest.mark.parametrize("h", [None, H], ids=["conditional", "joint"])
@pytest.mark.parametrize("name", PRIORS)
def test_map_is_no_worse_than_nelder_mead(name, h):
    prior, oracle = PRIORS[name]

    def compute_objective(point):
        w, omega = point[:4] / UNITS, special.expit(point[4])
        offset, central_score = (0.0, 0.0) if h else (point[5] - X.mean(axis=0) @ w, point[5])
        log_prior = np.sum(oracle.logpdf(w)) + np.log(omega * (1 - omega)) - central_score**2 / 200
        return -log_prior - compute_log_likelihood(X, Y, w, omega, offset, h and UNITS)

    offset = 0.0 if h else None
    fit = ps.fit_map(X, Y, h=h, offset=offset, priors=ps.Priors(w=prior), robust=False)
    point = np.r_[fit.w * UNITS, special.logit(fit.omega), fit.offset + X.mean(axis=0) @ fit.w]
    options = {"maxfev": 600, "adaptive": True}
    for start in (point, np.full(6, 0.5)):
        result = optimize.minimize(compute_objective, start, method="Nelder-Mead", options=options)
        assert compute_objective(point) < result.fun + 1e-4
    assert fit.converged
    assert fit.C is None


def test_laplace_map_matches_split_variable_optimum_and_has_exact_zeros():
    """With w = w⁺ − w⁻ and both parts non-negative, the prior is linear, so L-BFGS-B applies."""

    def compute_objective(parts):
        w = (parts[:4] - parts[4:]) / UNITS
        return parts.sum() / 0.1 - compute_log_likelihood(X, Y, w, 0.5, 0.0)

    parts = optimize.minimize(compute_objective, np.zeros(8), bounds=[(0, None)] * 8).x
    priors = ps.Priors(w=PRIORS["laplace"][0])
    fit = ps.fit_map(X, Y, omega=0.5, offset=0.0, priors=priors, robust=False)
    np.testing.assert_allclose(fit.w * UNITS, parts[:4] - parts[4:], atol=0.01)
    assert (fit.w == 0).tolist() == [False, False, True, True]


@pytest.mark.parametrize("h", [None, H], ids=["conditional", "joint"])
def test_strong_laplace_prior_sets_every_weight_to_zero(h):
    fit = ps.fit_map(X, Y, h=h, priors=ps.Priors(w=dist.Laplace(0.0, 1e-3 / UNITS)))
    assert not fit.w.any()
    assert fit.class_prior == pytest.approx(fit.class_rate, abs=0.01)


def test_ordered_support_ties_weights_that_the_data_would_reverse():
    prior = dist.ImproperUniform(dist.constraints.ordered_vector, (), (2,))
    arguments = {"omega": 0.5, "offset": 0.0, "robust": False}
    fit = ps.fit_map(X_UNIT[:, :2], Y, priors=ps.Priors(w=prior), **arguments)
    tied = ps.fit_ml(X_UNIT[:, :2].sum(axis=1, keepdims=True), Y, **arguments)
    np.testing.assert_allclose(fit.w, tied.w[0], atol=1e-5)


@pytest.mark.parametrize(
    ("prior", "oracle", "h"),
    [
        (dist.Laplace(0.0, 0.2), stats.laplace(0, 0.2), ps.Gaussian()),
        (dist.HalfNormal(1.0), stats.halfnorm(), None),
    ],
    ids=["joint laplace", "conditional half normal"],
)
def test_posterior_matches_grid(prior, oracle, h):
    rows, labels = X_UNIT[:60, [0, 2]] * (1 if h else [1, 3]), Y[:60]
    axis = np.arange(-2, 4, 0.02) + 0.01
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    log_densities = compute_log_likelihood(rows, labels, grid, 0.4, 0.0, h and 1.0)
    masses = special.softmax(log_densities + oracle.logpdf(grid).sum(axis=1))
    mean = masses @ grid
    deviation = np.sqrt(masses @ (grid - mean) ** 2)

    arguments = {"h": h, "omega": 0.4, "offset": 0.0, "robust": False, "seed": 0}
    posterior = ps.sample_posterior(rows, labels, priors=ps.Priors(w=prior), **arguments)
    draws = posterior.posterior["w"].values.reshape(-1, 2)
    np.testing.assert_allclose((draws.mean(axis=0) - mean) / deviation, 0, atol=0.1)
    np.testing.assert_allclose(draws.std(axis=0), deviation, rtol=0.1)


@pytest.mark.parametrize("h", [None, H], ids=["conditional", "joint"])
def test_svm_model_has_the_log_posterior(h):
    (prior, oracle), points = PRIORS["laplace"], np.array([[1, -1, 0, 0], [2, 0, 1, -1]]) / UNITS
    arguments = {"h": h, "omega": 0.4, "offset": 0.0, "priors": ps.Priors(w=prior), "robust": False}
    with jax.enable_x64(True):
        actual = [log_density(ps.svm_model, (X, Y), arguments, {"w": w})[0].item() for w in points]
    expected = compute_log_likelihood(X, Y, points, 0.4, 0.0, h and UNITS)
    expected += oracle.logpdf(points).sum(axis=1)
    np.testing.assert_allclose(np.diff(actual), np.diff(expected), rtol=1e-6)


@pytest.mark.parametrize("function", [ps.fit_map, ps.sample_posterior, ps.svm_model])
def test_conflicting_arguments_raise(function):
    with pytest.raises(ValueError, match=r"shape \(3,\), but the fit has 4 features"):
        function(X, Y, priors=ps.Priors(w=dist.Normal(np.zeros(3))), robust=False)
    with pytest.raises(ValueError, match=r"tau=2\.0 fixes it"):
        function(X, Y, tau=2.0, priors=ps.Priors(w=dist.Normal()))


def test_kernel_raises():
    with pytest.raises(ValueError, match="kernel's features"):
        ps.fit_map(X, Y, kernel="rbf", priors=ps.Priors(w=dist.Normal()))


def test_vector_prior_applies_to_encoded_features():
    table = pd.DataFrame({"x": X[:, 0], "group": np.resize(["a", "b", "c"], len(X))})
    prior = dist.Laplace(np.arange(4.0), np.full(4, 1e-3))
    fit = ps.fit_map(table, Y, priors=ps.Priors(w=prior))
    np.testing.assert_allclose(fit.coefficients, np.arange(4), atol=1e-9)
