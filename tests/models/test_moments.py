import jax
import numpy as np
import numpyro
import pytest
from numpyro.infer.util import initialize_model

import probsvm as ps


def test_moments_match_grid():
    h = ps.Elliptical(ps.Ball(2.0), [1.0, -2.0], [[1.0, 0.0], [0.5, 2.0]])
    axis = np.linspace(-6.5, 3.5, 1000)
    X = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    values = np.concatenate([np.column_stack([X, np.full(len(X), y)]) for y in (-1, 1)])
    joint = ps.SVMJoint(1.5, 0.8, [1.0, 2.0], h, offset=0.7)
    masses = np.exp(np.asarray(jax.jit(joint.log_prob)(values), float))
    mean = np.average(values, axis=0, weights=masses)
    np.testing.assert_allclose(joint.mean, mean, atol=1e-3)
    variance = np.average((values - mean) ** 2, axis=0, weights=masses)
    np.testing.assert_allclose(joint.variance, variance, rtol=1e-3)


def test_heavy_tails_give_the_moments_of_student_t_at_zero_weights():
    df = np.array([0.5, 1.5, 2.0, 2.5, 10.0])
    joint = ps.SVMJoint.from_weights([0.0, 0.0], 0.5, ps.StudentT(df, 2.0))
    np.testing.assert_allclose(joint.mean[:, 0], [np.nan, 0, 0, 0, 0], atol=1e-6)
    np.testing.assert_allclose(joint.variance[:, 1], [np.inf] * 3 + [20, 5], rtol=0.02)


@pytest.mark.parametrize(
    "arguments", [{}, {"obs": np.ones((2, 2)), "obs_mask": np.array([True, False])}]
)
def test_unobserved_value_raises_with_the_marginalized_form(arguments):
    def sample_rows():
        with numpyro.plate("row", 2):
            numpyro.sample("xy", ps.SVMJoint(1.0, 0.5, [1.0]), **arguments)

    with pytest.raises(NotImplementedError, match="log_marginal"):
        initialize_model(jax.random.key(0), sample_rows)
