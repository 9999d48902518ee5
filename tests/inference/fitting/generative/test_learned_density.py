"""A new h, written in one class, in every entry point."""

from dataclasses import dataclass
from math import lgamma, log, pi
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.infer.util import log_density
from scipy import optimize, stats
from scipy.special import softmax

import probsvm as ps
from probsvm.serialization.schemas import declare_schema


@declare_schema("TestExponential", "width")
@dataclass(frozen=True)
class Exponential(ps.RadialDensity):
    """h ∝ exp(−‖x‖ / width)."""

    width: Any = 1.0
    length_scale_field = "width"
    learnable_parameters = ("width",)

    def compute_unit_log_density(self, squared_radius, dim):
        log_volume = log(2) + dim / 2 * log(pi) - lgamma(dim / 2) + lgamma(dim)
        return -(squared_radius**0.5) - log_volume


X, Y = ps.sample_dataset(ps.SVMJoint(1.0, 0.3, [0.6, 0.8], Exponential(0.7)), 500, seed=0)


@jax.jit
def sum_log_probs(w, width):
    return ps.SVMJoint.from_weights(w, 0.3, Exponential(width)).log_prob(ps.pack(X, Y)).sum()


def test_default_tables_match_the_same_density_as_a_function():
    expected = ps.class_prior(1.3, 0.8, ps.Radial(lambda r: -r / 0.7), dim=3)
    assert ps.class_prior(1.3, 0.8, Exponential(0.7), dim=3) == pytest.approx(expected, rel=1e-10)


def test_learned_parameter_matches_nelder_mead_and_round_trips(tmp_path):
    fit = ps.fit_ml(X, Y, h=Exponential(None), omega=0.3)
    with jax.enable_x64(True):
        expected = optimize.minimize(
            lambda p: -float(sum_log_probs(p[:2], p[2])), [0.6, 0.8, 0.7], method="Nelder-Mead"
        )
    assert fit.learned == ("tau", "width")
    assert fit.log_likelihood == pytest.approx(-expected.fun, abs=0.01)
    np.testing.assert_allclose([*fit.w, fit.h.width], expected.x, atol=0.01)
    ps.save(fit, tmp_path / "fit.model")
    assert ps.load(tmp_path / "fit.model").h == fit.h
    assert ps.check_model(fit, X, Y).passed


def test_posterior_of_a_learned_parameter_matches_importance_sampling_of_svm_model():
    arguments = {"h": Exponential(None), "omega": 0.3}
    result = ps.sample_posterior(X, Y, seed=0, predictive_draws=2, **arguments)
    w, width = result.posterior["w"].values, result.posterior["width"].values
    with jax.enable_x64(True):
        total = float(sum_log_probs(w[1, 5], width[1, 5]))
        assert (result.log_likelihood["y"] + result.log_marginal["X"])[1, 5].sum() == pytest.approx(
            total, rel=1e-9
        )
        proposal = stats.multivariate_t([0.6, 0.8, 0.7], np.diag([0.2, 0.2, 0.04]) ** 2, df=5)
        points = proposal.rvs(20_000, random_state=0)
        points = points[points[:, 2] > 0]

        def evaluate(p):
            return log_density(ps.svm_model, (X, Y), arguments, {"w": p[:2], "width": p[2]})[0]

        weights = softmax(np.asarray(jax.jit(jax.vmap(evaluate))(points)) - proposal.logpdf(points))
    mean = weights @ points[:, 2]
    deviation = np.sqrt(weights @ (points[:, 2] - mean) ** 2)
    assert width.mean() == pytest.approx(mean, abs=0.1 * deviation)
    assert width.std() == pytest.approx(deviation, rel=0.07)


def test_learned_parameter_takes_a_prior_by_its_name():
    priors = ps.Priors(h={"width": dist.LogNormal(0.0, 1e-3)})
    fit = ps.fit_map(X, Y, h=Exponential(None), omega=0.3, priors=priors)
    assert fit.h.width == pytest.approx(1, abs=1e-3)


def test_posterior_of_an_h_without_a_schema_keeps_its_draws():
    class Unregistered(Exponential):
        pass

    result = ps.sample_posterior(X, Y, h=Unregistered(None), omega=0.3, seed=0)
    expected = ps.sample_posterior(X, Y, h=Exponential(None), omega=0.3, seed=0)
    assert ps.loo(result).elpd == pytest.approx(ps.loo(expected).elpd)
    del result["log_likelihood"]
    with pytest.raises(ValueError, match="declare_schema"):
        ps.loo(result)
