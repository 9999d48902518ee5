import numpy as np
from scipy import stats

from probsvm.inference.objectives.likelihoods import DefaultOmegaPrior


def test_default_prior_has_the_beta_density():
    omegas = np.linspace(0.01, 0.99, 9)
    expected = stats.beta(2, 2).logpdf(omegas)
    np.testing.assert_allclose(DefaultOmegaPrior().log_prob(omegas), expected, atol=1e-5)
