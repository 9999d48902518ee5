import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import probsvm as ps

LOC, TRIL = np.array([0.3, -0.2]), np.array([[1.0, 0.0], [0.5, 0.6]])


def test_full_rank_and_singular_densities_match_scipy():
    x = np.array([[0.1, 0.9], [-2.0, 0.3]])
    student = ps.Elliptical(ps.StudentT(3, 2.0), LOC, TRIL)
    expected = stats.multivariate_t(LOC, 4 * TRIL @ TRIL.T, df=3).logpdf(x)
    np.testing.assert_allclose(student.compute_log_density(jnp.asarray(x)), expected, rtol=1e-5)

    singular = ps.Elliptical(ps.Gaussian(2.0), LOC, [[1.5, 0.0], [3.0, 0.0]])
    expected = stats.norm(LOC[0], 3).logpdf(x[:, 0])
    np.testing.assert_allclose(singular.compute_log_density(jnp.asarray(x)), expected, rtol=1e-5)


def test_covariance_in_place_of_scale_tril_raises():
    with pytest.raises(ValueError, match="lower triangular"):
        ps.Elliptical(ps.Gaussian(), LOC, TRIL @ TRIL.T)
