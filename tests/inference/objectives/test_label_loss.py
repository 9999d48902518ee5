import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special

from probsvm.inference.objectives.label_loss import LabelLoss, compute_logistic_loss
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.models.links import Link
from tests.cases import make_binary_blobs


def build_label_loss(X, y, **options):
    return LabelLoss(DesignMatrix(X, intercept=True), 2.0 * y - 1, np.ones(len(y)), **options)


@given(
    seed=st.integers(0, 10**6),
    link=st.sampled_from([Link(), Link(0.2), Link(logistic=True)]),
    rounded=st.booleans(),
)
def test_gradient_matches_finite_differences(seed, link, rounded):
    label_loss = build_label_loss(*make_binary_blobs(20, 20, seed=seed), link=link, offset=0.3)
    theta = np.random.default_rng(seed).normal(size=3)
    expected = optimize.approx_fprime(theta, lambda t: label_loss.evaluate(t, rounded).loss, 1e-7)
    assert_allclose(
        label_loss.compute_gradient(label_loss.evaluate(theta, rounded)), expected, atol=1e-4
    )


@pytest.mark.parametrize("compute", [compute_logistic_loss, jax.jit(compute_logistic_loss)])
def test_logistic_loss_matches_scipy_for_numpy_and_jax_arrays(compute):
    margins = np.array([-1e6, -800, -3, -1e-9, 0, 0.5, 20, 800, 1e6])
    with jax.enable_x64(True):
        loss, minority_odds = map(np.asarray, compute(margins))
    assert_allclose(loss, -special.log_expit(margins), rtol=1e-14, atol=1e-15)
    assert_allclose(minority_odds, np.exp(-np.abs(margins)), rtol=1e-14, atol=1e-100)
