"""Fits that learn the shape of h: `StudentT` and `GaussianScaleMixture`."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
import xarray as xr
from numpyro.infer.util import log_density
from scipy import optimize, stats

import probsvm as ps
from probsvm.inference.fitting.generative.preparation import build_objective, validate_inputs
from probsvm.inference.samplers.density import LogDensity
from probsvm.inference.samplers.preconditioning import build_sampling_problem
from probsvm.inference.solvers.generative import minimize_objective

Mixture = ps.GaussianScaleMixture
# name: (the true h, the h to fit)
CASES = {
    "student": (ps.StudentT(3, 0.7), ps.StudentT(None, None)),
    "mixture": (Mixture([0.5, 0.3, 0.2], [0.3, 1.0, 3.0]), Mixture()),
}


def draw_rows(h, row_count, dim=4, seed=0):
    return ps.sample_dataset(ps.SVMJoint(2.0, 0.3, np.ones(dim), h), row_count, seed=seed)


@cache
def sample_case(name):
    X, y = draw_rows(CASES[name][0], 600)
    return X, y, ps.sample_posterior(X, y, h=CASES[name][1], seed=0, predictive_draws=2)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("fit_model", [ps.fit_ml, ps.fit_map])
def test_fit_recovers_parameters_and_round_trips(name, fit_model, tmp_path):
    truth, h = CASES[name]
    fit = fit_model(*draw_rows(truth, 40_000), h=h)
    assert fit.converged
    assert (fit.tau, fit.omega) == (pytest.approx(2, rel=0.05), pytest.approx(0.3, abs=0.02))
    ps.save(fit, tmp_path / "fit.model")
    loaded = ps.load(tmp_path / "fit.model")
    for parameter in h.learned_parameters:
        np.testing.assert_allclose(getattr(fit.h, parameter), getattr(truth, parameter), rtol=0.04)
    assert repr(loaded.h) == repr(fit.h)
    assert f"h {type(h).__name__}(" in " ".join(str(loaded).split())
    np.testing.assert_array_equal(*(ps.sample_dataset(f, 5, seed=0)[0] for f in (fit, loaded)))


def test_maximum_likelihood_matches_nelder_mead():
    X, y = draw_rows(CASES["student"][0], 500, dim=1)
    fit = ps.fit_ml(X, y, h=ps.StudentT(None, None))

    @jax.jit
    def sum_log_probs(p):
        joint = ps.SVMJoint(p[0], p[1], [1.0], ps.StudentT(p[2], p[3]))
        return joint.log_prob(ps.pack(X, y)).sum()

    with jax.enable_x64(True):
        expected = optimize.minimize(
            lambda p: -float(sum_log_probs(p)), [2, 0.3, 3, 0.7], method="Nelder-Mead"
        )
    assert fit.log_likelihood == pytest.approx(-expected.fun, abs=0.01)
    np.testing.assert_allclose([fit.tau, fit.omega, fit.h.df, fit.h.scale], expected.x, rtol=0.01)


@pytest.mark.parametrize(("df", "dim"), [(4, 2), (2, 20)])
def test_mixture_is_within_a_hundredth_of_a_nat_of_student_t_on_held_out_rows(df, dim):
    training, held_out = (draw_rows(ps.StudentT(df), 20_000, dim, seed) for seed in (0, 1))
    fits = [ps.fit_map(*training, h=h) for h in (ps.StudentT(None, None), Mixture())]
    with jax.enable_x64(True):
        evaluate = jax.jit(lambda joint, value: joint.log_prob(value).mean())
        student, mixture = (float(evaluate(f.distribution, ps.pack(*held_out))) for f in fits)
    assert student - mixture < 0.01


@pytest.mark.parametrize(
    ("h", "fixed_name"),
    [
        (Mixture([0.5, 0.3, 0.2], None), "weights"),
        (Mixture(None, [0.3, 1.0, 3.0]), "scales"),
        (ps.StudentT(3, None), "df"),
    ],
)
def test_given_parameter_stays_fixed(h, fixed_name):
    truth = CASES["student" if fixed_name == "df" else "mixture"][0]
    fit, (name,) = ps.fit_ml(*draw_rows(truth, 20_000), h=h, omega=0.3), h.learned_parameters
    np.testing.assert_array_equal(getattr(fit.h, fixed_name), getattr(h, fixed_name))
    np.testing.assert_allclose(getattr(fit.h, name), getattr(truth, name), rtol=0.05)


@pytest.mark.parametrize("h", [ps.StudentT(None, None), Mixture(), Mixture(component_count=3)])
def test_maximum_likelihood_on_gaussian_rows_approaches_the_gaussian(h):
    X, y = draw_rows(ps.Gaussian(), 2000)
    fit, gaussian = ps.fit_ml(X, y, h=h), ps.fit_ml(X, y, h=ps.Gaussian(None))
    assert fit.converged
    assert -0.05 < fit.log_likelihood - gaussian.log_likelihood < 5


def test_fit_is_equivariant_to_units_and_treats_weights_as_counts():
    X, y = draw_rows(CASES["mixture"][0], 600)
    counts = np.arange(600) % 3
    fit = ps.fit_ml(X.repeat(counts, axis=0), y.repeat(counts), h=Mixture())
    scaled = ps.fit_ml(1e6 * X, y, h=Mixture(), sample_weight=counts)
    np.testing.assert_allclose(scaled.h.scales, 1e6 * fit.h.scales, rtol=1e-3)
    np.testing.assert_allclose(scaled.h.weights, fit.h.weights, rtol=1e-3)


def test_bounded_prior_of_df_is_respected():
    priors = ps.Priors(h={"df": dist.Uniform(6.0, 9.0)})
    fit = ps.fit_map(*draw_rows(ps.StudentT(2), 1000), h=ps.StudentT(None), priors=priors)
    assert fit.converged
    assert 6 < fit.h.df < 6.01


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"df": dist.Gamma(2.0)}, "an h that has df=None"),
        ({"weights": dist.Dirichlet(np.ones(5))}, r"shape \(5,\), but weights has shape \(2,\)"),
        ({"scales": dist.Uniform(0, np.ones(2))}, "no bound other than 0"),
    ],
)
def test_invalid_prior_of_h_raises(priors, message):
    X, y = draw_rows(CASES["mixture"][0], 100)
    with pytest.raises(ValueError, match=message):
        ps.fit_map(X, y, h=Mixture(component_count=2), priors=ps.Priors(h=priors))


@pytest.mark.parametrize("name", CASES)
def test_posterior_covers_parameters_and_each_draw_uses_its_own_h(name):
    (truth, h), (X, y, result) = CASES[name], sample_case(name)
    for parameter in h.learned_parameters:
        draws = np.concatenate(result.posterior[parameter].values)
        assert np.all(np.abs(draws.mean(axis=0) - getattr(truth, parameter)) < 4 * draws.std(0))
        assert result.prior[parameter].dims == result.posterior[parameter].dims
    draw = {key: values.values[1, 5] for key, values in result.posterior.data_vars.items()}
    drawn_h = h.with_parameters({parameter: draw[parameter] for parameter in h.learned_parameters})
    scalars = draw["tau"], draw["omega"], drawn_h
    assert draw["class_prior"] == pytest.approx(ps.class_prior(*scalars), rel=1e-8)
    assert result.sample_stats["bayes_error"][1, 5] == pytest.approx(ps.bayes_error(*scalars), 1e-8)
    with jax.enable_x64(True):
        joint = ps.SVMJoint.from_weights(draw["w"], draw["omega"], drawn_h)
        expected = jax.jit(joint.log_prob)(ps.pack(X, y))
    stored = result.log_likelihood["y"] + result.log_marginal["X"]
    np.testing.assert_allclose(stored[1, 5], expected, atol=1e-8)
    radii = np.linalg.norm(result.predictions["X"], axis=-1).ravel()
    assert stats.ks_2samp(radii, np.linalg.norm(X, axis=1)).pvalue > 0.01


@pytest.mark.parametrize("name", CASES)
def test_posterior_round_trips_through_netcdf(name, tmp_path):
    result = sample_case(name)[2]
    result.to_netcdf(tmp_path / "posterior.nc")
    with xr.open_datatree(tmp_path / "posterior.nc") as loaded:
        assert ps.loo(loaded).elpd == pytest.approx(ps.loo(result).elpd)


@pytest.mark.parametrize(
    ("name", "h_priors"),
    [
        ("student", None),
        ("mixture", None),
        ("mixture", {"scales": dist.HalfNormal(np.ones(3)), "weights": dist.Dirichlet(np.ones(3))}),
    ],
)
def test_samplers_density_matches_svm_model_with_its_jacobian(name, h_priors):
    truth, h = CASES[name]
    X, y = draw_rows(truth, 5000)
    model = {"h": h, "tau": None, "omega": 0.3, "offset": 0.0, "priors": ps.Priors(h=h_priors)}
    objective = build_objective(*validate_inputs(X, y, **model))
    problem = build_sampling_problem(objective, minimize_objective(objective))
    learned_h, scale = objective.density_term.learned_h, objective.design.scaling.scale

    def to_sites(position):
        theta, _, log_ratios = problem.target.to_parameters(position)
        density = learned_h.build_density(log_ratios)
        return {"w": theta / scale} | {key: getattr(density, key) for key in h.learned_parameters}

    def to_free_values(position):
        sites = to_sites(position)
        return jnp.hstack([v[1:] if key == "weights" else v for key, v in sites.items()])

    def compute_expected(position):
        log_jacobian = jnp.linalg.slogdet(jax.jacfwd(to_free_values)(position))[1]
        return log_density(ps.svm_model, (X, y), model, to_sites(position))[0] + log_jacobian

    z = np.random.default_rng(0).normal(scale=3, size=(5, len(problem.center)))
    positions = problem.center + z @ problem.factor.T
    with jax.enable_x64(True):
        expected = np.asarray(jax.jit(jax.vmap(compute_expected))(positions))
    with ps.use_options(ps.SamplerOptions(max_rounding_error=1e-9)):
        assert np.ptp(LogDensity.from_problem(problem).evaluate(positions) - expected) < 1e-6
