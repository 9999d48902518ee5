import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import probsvm as ps


@pytest.mark.parametrize("dim", [1, 3])
def test_isotropic_with_gamma_radius_matches_normalized_exponential_density(dim):
    w = np.random.default_rng(0).normal(size=(5, dim))
    log_normalizer = np.log({1: 2, 3: 8 * np.pi}[dim])
    actual = ps.Isotropic(dist.Gamma(float(dim)), dim).log_prob(w)
    np.testing.assert_allclose(actual, -np.linalg.norm(w, axis=1) - log_normalizer, rtol=1e-5)


def test_isotropic_is_reparameterized_only_if_its_radius_is():
    key, discrete = jax.random.key(0), ps.Isotropic(dist.Poisson(3.0), 2)
    assert not discrete.has_rsample
    with pytest.raises(NotImplementedError):
        discrete.rsample(key)

    def draw_norm(loc):
        return jax.numpy.linalg.norm(ps.Isotropic(dist.LogNormal(loc), 2).rsample(key))

    # The norm is exp(loc + noise), which equals its derivative.
    assert jax.grad(draw_norm)(0.5) == pytest.approx(float(draw_norm(0.5)), rel=1e-5)


@pytest.mark.parametrize("prior", [2.0, stats.norm(), dist.Normal(np.zeros(2))])
def test_prior_that_is_not_a_scalar_numpyro_distribution_raises(prior):
    with pytest.raises(TypeError, match="scalar NumPyro distribution"):
        ps.Priors(tau=prior)


def test_priors_of_h_are_validated_and_listed_by_name():
    gamma = dist.Gamma(2.0)
    assert ps.Priors(tau=gamma, h={"df": gamma}).to_dict() == {"tau": gamma, "df": gamma}
    for invalid in (gamma, {"df": 3.0}):
        with pytest.raises(TypeError, match="must map parameter names"):
            ps.Priors(h=invalid)
    with pytest.raises(ValueError, match="scale has a prior both"):
        ps.Priors(scale=gamma, h={"scale": gamma})


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"w": [1.0, 2.0]}, TypeError, "NumPyro distribution"),
        ({"w": dist.Normal(np.zeros((2, 3)))}, ValueError, r"has shape \(2, 3\)"),
        ({"w": dist.Poisson(1.0)}, ValueError, "must be continuous"),
        ({"w": dist.Dirichlet(np.ones(3))}, ValueError, "one degree of freedom"),
        ({"w": dist.Normal(), "tau": dist.Exponential()}, ValueError, "w or tau, not both"),
    ],
)
def test_invalid_weight_prior_raises(arguments, error, message):
    with pytest.raises(error, match=message):
        ps.Priors(**arguments)
