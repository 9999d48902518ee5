"""`StudentT` and `GaussianScaleMixture`, with concrete, traced and batched parameters."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.infer import MCMC, NUTS
from scipy import integrate, stats

import probsvm as ps
from probsvm.models.integrals import compute_log_integrals

Mixture = ps.GaussianScaleMixture
WEIGHTS, SCALES = np.array([0.6, 0.3, 0.1]), np.array([0.2, 1.0, 30.0])
taus = st.floats(-3, 3).map(lambda power: 10.0**power)


def integrate_classes(pdf, tau, omega, offset):
    """Return I⁺ and I⁻ by adaptive quadrature in asinh(t), split at the kink and near it."""

    def integrate_class(cost, center):
        def compute_integrand(v):
            t = np.sinh(v)
            return np.exp(-cost * max(0, 1 - tau * t - center)) * pdf(t) * np.cosh(v)

        kinks = np.arcsinh((1 - center - np.array([0, 1, 5, 30]) / cost) / tau)
        points = [*kinks, -20, -5, -1, 0, 1, 5, 20]
        return integrate.quad(compute_integrand, -90, 90, points=points, epsabs=0, limit=200)[0]

    return [integrate_class(omega, offset), integrate_class(1 - omega, -offset)]


@jax.jit
def compute_traced_integrals(h, tau, omega, offset):
    log_integrals = compute_log_integrals(h.get_projection(1), tau * h.length_scale, omega, offset)
    return jnp.exp(jnp.array(log_integrals))


@given(
    df=st.floats(np.log(0.35), np.log(1e4)).map(np.exp),
    tau=taus,
    omega=st.floats(0.01, 0.99),
    offset=st.floats(-8, 8),
)
def test_integrals_with_traced_df_match_quadrature(df, tau, omega, offset):
    peak = stats.t.pdf(0, df)
    expected = integrate_classes(
        lambda t: peak * (1 + t * t / df) ** (-(df + 1) / 2), tau, omega, offset
    )
    with jax.enable_x64(True):
        actual = compute_traced_integrals(ps.StudentT(float(df)), tau, omega, offset)
    np.testing.assert_allclose(actual, expected, rtol=1e-7)


def test_integrals_with_traced_df_match_high_precision_reference():
    rows = pd.read_csv(Path(__file__).with_name("class_integrals.csv")).query("h == 'student_t'")
    df, scale, *scalars = rows[["df", "scale", "tau", "omega", "offset"]].to_numpy().T
    with jax.enable_x64(True):
        actual = compute_traced_integrals(ps.StudentT(df, scale), *scalars)
    np.testing.assert_allclose(actual, [rows.i_plus, rows.i_minus], rtol=1e-8)


@given(tau=taus, omega=st.floats(0.01, 0.99), offset=st.floats(-8, 8))
def test_mixture_integrals_match_quadrature(tau, omega, offset):
    def compute_pdf(t):
        return WEIGHTS / SCALES @ np.exp(-((t / SCALES) ** 2) / 2) / np.sqrt(2 * np.pi)

    actual = ps.class_integrals(tau, omega, Mixture(10 * WEIGHTS, SCALES), offset=offset)
    np.testing.assert_allclose(actual, integrate_classes(compute_pdf, tau, omega, offset), 1e-7)


@pytest.mark.parametrize("dim", [1, 7, 300])
def test_log_densities_match_scipy(dim):
    X = np.random.default_rng(0).normal(size=(4, dim)) * [[0], [0.3], [1], [20]]
    expected_mixture = np.logaddexp.reduce(
        np.log(WEIGHTS) + stats.norm.logpdf(X[..., None], scale=SCALES).sum(axis=1), axis=1
    )
    with jax.enable_x64(True):
        actual = Mixture(WEIGHTS, SCALES).compute_log_density(X)
        np.testing.assert_allclose(actual, expected_mixture, rtol=1e-12)
        for df in (0.1, 4, 500):
            expected = stats.multivariate_t(np.zeros(dim), 4.0, df).logpdf(X)
            np.testing.assert_allclose(ps.StudentT(df, 2.0).compute_log_density(X), expected, 1e-11)


def test_student_log_density_with_large_traced_df_is_accurate_in_float32():
    actual = jax.jit(lambda df: ps.StudentT(df).compute_log_density(jnp.ones(3)))(1e6)
    assert float(actual) == pytest.approx(3 * stats.norm.logpdf(1), abs=2e-5)


@pytest.mark.parametrize(
    ("build", "point"),
    [
        (lambda p: ps.StudentT(p[0], p[1]), [0.6, 0.7]),
        (lambda p: Mixture(p[:2], p[2:]), [0.7, 0.3, 0.5, 2.0]),
    ],
)
def test_gradient_of_normalizer_matches_differences_of_class_integrals(build, point):
    def compute_expected(p):
        return -np.log(sum(ps.class_integrals(1.5, 0.3, build(p), offset=0.4)))

    expected = [
        (compute_expected(point + step) - compute_expected(point - step)) / 2e-4
        for step in 1e-4 * np.eye(len(point))
    ]
    gradient = jax.jit(jax.grad(lambda p: ps.SVMJoint(1.5, 0.3, [1], build(p), 0.4).log_normalizer))
    np.testing.assert_allclose(gradient(jnp.array(point)), expected, atol=2e-5)
    with jax.enable_x64(True):
        np.testing.assert_allclose(gradient(jnp.array(point)), expected, atol=2e-8)


@pytest.mark.parametrize(
    ("build", "values"),
    [(ps.StudentT, [0.5, 8.0]), (lambda v: Mixture([0.4, 0.6], v), [[1.0, 2.0], [0.1, 9.0]])],
)
def test_batch_of_shapes_matches_its_members(build, values):
    @jax.jit
    def evaluate(joint):
        draws = joint.sample(jax.random.key(0), (20_000,))
        errors = joint.predict(draws[..., :-1]) != draws[..., -1]
        return joint.class_prior, joint.bayes_error, errors.mean(axis=0)

    batch = ps.SVMJoint(1.5, 0.3, [0.6, 0.8], build(np.array(values)), 0.4)
    priors, errors, error_rates = evaluate(batch)
    assert batch.batch_shape == (2,)
    for actual, function in ((priors, ps.class_prior), (errors, ps.bayes_error)):
        expected = [function(1.5, 0.3, build(value), offset=0.4) for value in values]
        np.testing.assert_allclose(actual, expected, rtol=1e-5)
    np.testing.assert_allclose(error_rates, errors, atol=0.012)


def test_student_radii_follow_the_f_distribution():
    dfs = np.array([0.3, 2.0, 50.0])
    with jax.enable_x64(True):
        draw = jax.jit(lambda h: h.draw_radius(jax.random.key(0), (50_000, 3), 4))
        radii = np.asarray(draw(ps.StudentT(dfs)))
    assert stats.kstest(stats.f(4, dfs).cdf(radii**2 / 4), "uniform").pvalue.min() > 1e-3


def test_invalid_traced_parameter_gives_nan():
    @jax.jit
    def evaluate(df):
        joint = ps.SVMJoint(1.0, 0.5, [1.0], ps.StudentT(df))
        return jnp.append(joint.sample(jax.random.key(0)), joint.log_prob(jnp.ones(2)))

    assert np.isnan(evaluate(-3.0)).all()


def test_nuts_recovers_traced_parameters_in_a_users_model():
    heavy, mixed = ps.StudentT(3, 2.0), Mixture([0.7, 0.3], [1.0, 4.0])
    values = [
        ps.pack(*ps.sample_dataset(ps.SVMJoint(1.0, 0.3, np.ones(4), h), 400, seed=0))
        for h in (heavy, mixed)
    ]

    def model():
        df, scale = numpyro.sample("student", dist.LogNormal(jnp.ones(2)))
        weight = numpyro.sample("weight", dist.Beta(2, 2))
        wide = numpyro.sample("wide", dist.LogNormal(1.0))
        densities = ps.StudentT(df, scale), Mixture([weight, 1 - weight], [1.0, wide])
        for index, (h, value) in enumerate(zip(densities, values, strict=True)):
            numpyro.sample(f"value{index}", ps.SVMJoint(1.0, 0.3, np.ones(4), h), obs=value)

    mcmc = MCMC(NUTS(model), num_warmup=150, num_samples=200, progress_bar=False)
    mcmc.run(jax.random.key(0))
    draws = np.column_stack([mcmc.get_samples()[name] for name in ("student", "weight", "wide")])
    expected = np.array([3, 2, 0.7, 4])
    assert np.all(np.abs(draws.mean(axis=0) - expected) < 3.5 * draws.std(axis=0))
    assert np.all(draws.std(axis=0) < 0.2 * expected)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Mixture([0.5, 0.5], [1, 2, 3]), "numbers of components must be equal"),
        (lambda: Mixture([0.5, 0.5], component_count=3), "numbers of components must be equal"),
        (lambda: Mixture([1.5, -0.5]), "weights must be positive"),
        (lambda: Mixture(scales=2.0), "scales must have shape"),
        (lambda: Mixture(component_count=0), "component_count must be an integer"),
        (lambda: ps.class_prior(1, 0.5, Mixture()), "can only be fitted"),
        (lambda: ps.class_prior(1, 0.5, ps.StudentT(None)), "Give its df"),
        (lambda: ps.class_prior(1, 0.5, ps.StudentT([3, 4])), "scalar parameters"),
        (lambda: ps.Elliptical(ps.StudentT(None), [0], [[1]]), "only the parameters of a radial"),
    ],
)
def test_invalid_argument_raises_value_error(build, message):
    with pytest.raises(ValueError, match=message):
        build()
