import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from numpyro.infer.util import log_density
from scipy import integrate, stats

from probsvm import EpsilonInsensitive, ProbabilisticSVR
from probsvm.models.tube import Tube


@given(st.floats(0.1, 5), st.floats(0, 5), st.booleans(), st.floats(0, 8))
def test_normalizer_survival_and_variance_match_quadrature(scale, epsilon, quadratic, distance):
    tube = Tube(scale, epsilon, quadratic)

    def integrate_moment(power, start):
        def compute_integrand(r):
            return r**power * np.exp(tube.compute_log_density(r))

        kink = max(start, epsilon)
        return (
            integrate.quad(compute_integrand, start, kink)[0]
            + integrate.quad(compute_integrand, kink, np.inf)[0]
        )

    distance *= scale
    assert integrate_moment(0, 0) == pytest.approx(0.5)
    assert 2 * integrate_moment(2, 0) == pytest.approx(tube.variance)
    assert integrate_moment(0, distance) == pytest.approx(tube.compute_survival(distance), abs=1e-8)
    assert tube.compute_inverse_survival(tube.compute_survival(distance)) == pytest.approx(
        distance, abs=1e-9
    )


@pytest.mark.parametrize(
    ("quadratic", "distribution"), [(False, stats.laplace), (True, stats.norm)]
)
def test_zero_epsilon_matches_laplace_or_normal(quadratic, distribution):
    noise, reference = EpsilonInsensitive(1.0, 2.0, quadratic=quadratic), distribution(1, 2)
    values, levels = np.linspace(-6, 6, 7), np.linspace(0.02, 0.98, 7)
    assert_allclose(noise.log_prob(values), reference.logpdf(values), rtol=1e-5)
    assert_allclose(noise.cdf(values), reference.cdf(values), rtol=1e-5)
    assert_allclose(noise.icdf(levels), reference.ppf(levels), rtol=1e-5)
    assert_allclose([noise.mean, noise.variance], reference.stats(), rtol=1e-5)


@pytest.mark.parametrize("quadratic", [False, True])
def test_batched_draws_under_jit_match_cdf_and_variance(quadratic):
    distribution = EpsilonInsensitive(
        jnp.array([0.0, 3.0]), 0.5, jnp.array([1.0, 0.2]), quadratic=quadratic
    )
    draws = jax.jit(lambda distribution: distribution.sample(jax.random.key(0), (20_000,)))(
        distribution
    )
    assert draws.shape == (20_000, 2)
    assert stats.kstest(np.ravel(distribution.cdf(draws)), "uniform").pvalue > 0.01
    assert_allclose(draws.var(axis=0), distribution.variance, rtol=0.05)


def test_svr_solution_is_mode_of_numpyro_model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 2))
    y = X @ [1.0, -2.0] + rng.normal(size=40)

    def model():
        w = numpyro.sample("w", dist.Normal().expand([2]).to_event())
        b = numpyro.sample("b", dist.ImproperUniform(dist.constraints.real, (), ()))
        with numpyro.plate("rows", 40):
            numpyro.sample("y", EpsilonInsensitive(X @ w + b, 2.0, 0.3, quadratic=True), obs=y)

    svr = ProbabilisticSVR(1 / 8, 0.3, scale=False, loss="squared_epsilon_insensitive").fit(X, y)
    compute_gradient = jax.jit(jax.grad(lambda point: log_density(model, (), {}, point)[0]))
    gradient = compute_gradient({"w": svr.coef_, "b": svr.intercept_})
    assert_allclose(np.append(gradient["w"], gradient["b"]), 0, atol=1e-4)
