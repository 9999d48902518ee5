"""The cubic expansion of eq. 10, against a direct sum over all rows."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import probsvm as ps
from probsvm.inference.objectives.likelihoods import ConditionalLikelihood
from probsvm.inference.samplers.blocks import BlockedLoss
from probsvm.inference.samplers.density import LogDensity
from probsvm.inference.samplers.expansion import expand_loss
from probsvm.inference.samplers.independence import run_independence_sampler
from probsvm.linalg.design_matrix import DesignMatrix
from tests.problems import build_problem


def sum_losses(Z, signs, weights, points, offset, logistic):
    log_odds = scores = points[:, :-1] @ Z.T + offset
    if not logistic:
        omegas = points[:, -1:]
        log_odds = (1 - omegas) * np.maximum(0, 1 + scores) - omegas * np.maximum(0, 1 - scores)
    return np.logaddexp(0, -signs * log_odds) @ weights


@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    tau=st.floats(1, 8),
    offset=st.floats(-6, 2),
    deviation=st.floats(0.001, 0.02),
    learns_omega=st.booleans(),
    logistic=st.booleans(),
)
def test_error_is_within_the_bound(seed, tau, offset, deviation, learns_omega, logistic):
    rng = np.random.default_rng(seed)
    Z, weights = rng.standard_t(4, (3000, 3)), rng.exponential(size=3000)
    center = np.array([0.6 * tau, -0.8 * tau, 0.0, rng.uniform(0.2, 0.8)])
    signs = np.where(rng.random(3000) < expit(Z @ center[:3] + offset), 1.0, -1.0)
    factor = deviation * rng.uniform(-1, 1, (4, 4)) * [1, 1, 1, learns_omega]
    points = center + rng.normal(size=(320, 4)) @ factor
    loss = BlockedLoss(ConditionalLikelihood(logistic), offset, DesignMatrix(Z), signs, weights)
    expansion = expand_loss(loss, points)
    assert len(expansion.active_loss.signs) < 1500

    points[:64] = center + 3 * (points[:64] - center)
    values, bounds = expansion.estimate(points[:, :-1], points[:, -1])
    errors = np.abs(values - sum_losses(Z, signs, weights, points, offset, logistic))
    assert np.all(errors <= bounds + 1e-9)
    assert np.isinf(bounds[:64]).any()
    assert np.median(bounds) < 0.01


@pytest.mark.parametrize("coverage", [0.999, 0.5])
def test_chains_equal_those_of_the_exact_density(coverage):
    X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.3, [1.0, 2.0]), 20_000, seed=0)
    problem = build_problem(X, y)
    options = {"proposals_per_effective_draw": 0.75, "max_rounding_error": 1e-9}
    with ps.use_options(ps.SamplerOptions(**options, expansion_coverage=coverage)):
        exact = LogDensity.from_problem(problem)
        expanded = exact.with_expansion(problem.mixture, np.random.default_rng(0))
        # A bias, within a wider bound, reverses decisions that are not refined.
        polynomials = [
            p._replace(quadratic=1.2 * p.quadratic, remainder=p.remainder + 1e3 * p.quadratic)
            for p in expanded.expansion.polynomials
        ]
        biased = replace(expanded, expansion=replace(expanded.expansion, polynomials=polynomials))
        expected, *results = (
            run_independence_sampler(
                density, problem.mixture, 1.0, (2, 200), np.random.default_rng(0), bool
            )[0]
            for density in (exact, expanded, biased)
        )
    assert expanded.row_count < 8000
    for result in results:
        np.testing.assert_array_equal(result, expected)
