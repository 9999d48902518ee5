from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import probsvm as ps
from probsvm.inference.results.implied_draws import compute_implied_priors
from probsvm.inference.results.posterior_data import PosteriorView

OMEGAS = np.array([0.1, 0.5, 0.9])


def compute_factors(scores, omega):
    return np.exp([-omega * (1 - scores).clip(0), (omega - 1) * (1 + scores).clip(0)])


def compute_prior_of_rows(scores, row_weights, fitted_omega, omega):
    h = row_weights / compute_factors(scores, fitted_omega).sum(axis=0)
    positive, negative = (compute_factors(scores, omega) * h).sum(axis=-1)
    return positive / (positive + negative)


def draw_skewed_rows(row_count, offset):
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(row_count, 2))
    positive, negative = compute_factors(X @ [2.0, -1.0] + offset, 0.5)
    return X, rng.random(row_count) < positive / (positive + negative)


def repeat_mode(fit, draw_count, **draws):
    """Return draws that differ from `fit` only by enough to have different Dirichlet weights."""
    w = fit.w * (1 + 1e-12 * np.arange(draw_count)[:, None])
    scalars = {name: np.full(draw_count, getattr(fit, name)) for name in ("offset", "omega")}
    return {"w": w, **scalars, **draws}


@pytest.fixture(scope="module")
def data():
    return draw_skewed_rows(2000, -1.0)


@pytest.fixture(scope="module")
def posterior(data):
    return ps.sample_posterior(*data, draws=400, chains=2, seed=0, progress=False)


@pytest.mark.parametrize("has_rows", [True, False])
def test_free_h_matches_a_bayesian_bootstrap_over_all_rows(data, posterior, has_rows):
    X, view = data[0], PosteriorView(posterior)
    draws = {name: view.get_draws(name) for name in ("w", "offset", "omega")}
    scores = draws["w"] @ X.T + draws["offset"][:, None]
    row_weights = np.random.default_rng(1).dirichlet(np.ones(len(X)), len(scores))
    rows = (X, np.ones(len(X))) if has_rows else ()
    for omega, priors in zip(
        OMEGAS, compute_implied_priors(view.mode, draws, OMEGAS, *rows).T, strict=True
    ):
        expected = compute_prior_of_rows(scores, row_weights, draws["omega"][:, None], omega)
        assert priors.mean() == pytest.approx(expected.mean(), abs=0.3 * expected.std())
        # Simulated rows are Gaussian given the score, which these are not.
        assert 0.9 < priors.std() / expected.std() < (1.1 if has_rows else 1.25)


@pytest.mark.parametrize(("row_count", "offset"), [(300, -1.0), (50_000, -16.0)])
def test_dirichlet_weights_give_the_standard_error_of_a_mean_even_for_a_rare_class(
    row_count, offset
):
    X, y = draw_skewed_rows(row_count, offset)
    fit = ps.fit_map(X, y, omega=0.5, robust=False)
    priors = compute_implied_priors(fit, repeat_mode(fit, 1000), OMEGAS[1:2], X, np.ones(len(X)))
    assert priors.std() == pytest.approx(stats.sem(fit.predict_proba(X)[:, 1]), rel=0.15)


@pytest.mark.parametrize("has_rows", [True, False])
def test_free_h_equals_the_fit_at_the_mode_as_the_row_weights_grow(data, posterior, has_rows):
    fit = replace(PosteriorView(posterior).mode, size=2e15)
    rows = (data[0], np.full(2000, 1e12)) if has_rows else ()
    priors = compute_implied_priors(fit, repeat_mode(fit, 1), OMEGAS, *rows)
    np.testing.assert_allclose(priors[0], fit.implied_prior(OMEGAS), atol=1e-5)


@pytest.mark.parametrize(
    "arguments",
    [
        {"h": ps.Elliptical(ps.Gaussian(2.0), [1.0, 1.0], [[1.0, 0.0], [0.5, 2.0]])},
        {"tau": 2.0},
    ],
    ids=["elliptical", "direction"],
)
def test_parametric_h_equals_the_fit_at_the_mode(arguments):
    h = arguments.get("h", ps.Gaussian(3.0))
    X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1, 1], h, -1.0), 300, seed=0)
    fit = ps.fit_map(X, y, **arguments | {"offset": -1.0})
    priors = compute_implied_priors(fit, repeat_mode(fit, 1), OMEGAS)
    np.testing.assert_allclose(priors[0], fit.implied_prior(OMEGAS), rtol=1e-9)


def test_each_draw_of_a_learned_h_has_its_own_shape_and_scale(posterior):
    fields = {"h": ps.StudentT(3.0), "learned": ("tau", "df", "scale"), "offset": 0.5}
    fit = replace(PosteriorView(posterior).mode, likelihood="joint", **fields)
    draws = repeat_mode(fit, 2, df=np.array([1.5, 20.0]), scale=np.array([0.5, 3.0]))
    priors = compute_implied_priors(fit, draws, OMEGAS)
    for prior, df, scale in zip(priors, draws["df"], draws["scale"], strict=True):
        scores = stats.t(df, 0.5, fit.tau * scale).ppf((np.arange(20_000) + 0.5) / 20_000)
        integrals = compute_factors(scores, OMEGAS[:, None]).sum(axis=-1)
        np.testing.assert_allclose(prior, integrals[0] / integrals.sum(axis=0), atol=1e-5)


def test_result_is_labeled_and_is_the_same_in_a_selection_of_draws(posterior):
    priors = ps.sample_implied_prior(posterior, OMEGAS)
    assert priors.sizes == {"chain": 2, "draw": 400, "omega": 3}
    assert priors.attrs["class"] == "True"
    assert np.all(priors.diff("omega") < 0)
    selection = {"chain": [1], "draw": slice(100, None, 7)}
    selected = ps.sample_implied_prior(posterior.sel(selection), 0.9)
    np.testing.assert_allclose(selected, priors.sel(selection | {"omega": [0.9]}), rtol=1e-12)
    assert selected.draw.values[:2].tolist() == [100, 107]


@pytest.mark.parametrize("omega", [0.0, np.nan, [], [[0.5]]])
def test_invalid_omega_raises(posterior, omega):
    with pytest.raises(ValueError, match="omega must"):
        ps.sample_implied_prior(posterior, omega)


def test_posterior_that_cannot_store_its_h_takes_a_mode():
    X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1.0, 0.0]), 300, seed=0)
    h = ps.Radial(lambda r: -(r**2) / 2)
    posterior = ps.sample_posterior(X, y, h=h, draws=400, chains=2, seed=0, progress=False)
    with pytest.raises(ValueError, match="Pass mode="):
        ps.sample_implied_prior(posterior, 0.8)
    priors = ps.sample_implied_prior(posterior, 0.8, mode=ps.fit_map(X, y, h=h))
    expected = ps.class_prior(posterior.posterior["tau"].values, 0.8, ps.Gaussian())
    np.testing.assert_allclose(priors[..., 0], expected, atol=1e-6)


def test_result_at_a_draws_own_omega_is_its_class_prior(posterior):
    draws = posterior.posterior.sel(chain=1, draw=[0, 150, 399])
    priors = ps.sample_implied_prior(posterior, draws["omega"].values)
    own_priors = priors.sel(chain=1, draw=draws["draw"]).values.diagonal()
    np.testing.assert_allclose(own_priors, draws["class_prior"], rtol=1e-10)
