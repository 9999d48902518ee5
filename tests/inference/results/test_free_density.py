import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import probsvm as ps
from probsvm.inference.results.free_density import FreeDensity

OMEGAS = np.array([0.1, 0.5, 0.9])


@pytest.mark.parametrize("h", [ps.StudentT(2.0), ps.Ball(2.0)], ids=repr)
def test_default_fit_recovers_the_implied_curves_without_knowing_h(h):
    fit = ps.fit_map(*ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1, 1], h, -1.0), 60_000, seed=0))
    arguments = {"dim": 2, "offset": -1.0}
    expected_priors = ps.class_prior(2.0, OMEGAS, h, **arguments)
    np.testing.assert_allclose(fit.implied_prior(OMEGAS), expected_priors, atol=0.02)
    expected_errors = ps.bayes_error(2.0, OMEGAS, h, **arguments)
    np.testing.assert_allclose(fit.implied_error(OMEGAS), expected_errors, atol=0.02)


@given(seed=st.integers(0, 1000), omega=st.floats(0.1, 0.9), class_rate=st.floats(0.3, 0.7))
def test_prior_equals_the_class_rate_at_the_fitted_omega_and_decreases(seed, omega, class_rate):
    rng = np.random.default_rng(seed)
    scores, weights = 5 * rng.standard_t(1, 300), rng.integers(0, 3, 300).astype(float)
    density = FreeDensity.from_scores(scores, weights, omega, class_rate)
    assert expit(density.compute_prior_log_odds(omega)) == pytest.approx(class_rate)
    assert np.all(np.diff(density.compute_prior_log_odds(OMEGAS)) < 0)
