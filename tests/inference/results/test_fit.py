import jax
import numpy as np
import pytest
from scipy.special import expit

import probsvm as ps

UNIX_TIME = 1.7e9


def make_rows(origin):
    """Return two columns with a spread of 60 around `origin`. The first determines the label."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(300, 2))
    return 60 * z + origin, rng.random(300) < expit(2 * z[:, 0])


@pytest.mark.parametrize("origin", [[UNIX_TIME, 0], [0, UNIX_TIME]])
def test_distribution_of_timestamps_requires_x64(origin):
    X, y = make_rows(origin)
    fit = ps.fit_map(X, y)
    with pytest.raises(ValueError, match="jax_enable_x64"):
        _ = fit.distribution
    with jax.enable_x64(True):
        probabilities = np.asarray(fit.distribution.predict_proba(X))
    np.testing.assert_allclose(probabilities, fit.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("origin", 10.0 ** np.arange(10))
def test_float32_distribution_matches_predict_proba_or_raises(origin):
    X, y = make_rows(origin)
    fit = ps.fit_map(X, y)
    if origin < 1e6:
        np.testing.assert_allclose(
            fit.distribution.predict_proba(X), fit.predict_proba(X), atol=1e-3
        )
    else:
        with pytest.raises(ValueError, match="jax_enable_x64"):
            _ = fit.distribution
