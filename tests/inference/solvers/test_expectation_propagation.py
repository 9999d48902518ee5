import numpy as np
import pytest

from probsvm import SolverOptions, use_options
from probsvm.inference.objectives.label_loss import LabelLoss
from probsvm.inference.solvers.expectation_propagation import approximate_posterior
from probsvm.inference.solvers.laplace import fit_laplace
from probsvm.linalg.design_matrix import DesignMatrix
from tests.cases import make_binary_blobs


@pytest.mark.parametrize("seed", range(6))
def test_propagation_converges_within_50_steps_on_a_rare_overlapping_class(seed):
    rng = np.random.default_rng(seed)
    X, signs = rng.normal(size=(1500, 10)), np.where(np.arange(1500) < 5, 1.0, -1.0)
    X[:5, 0] += 1.5
    label_loss = LabelLoss(DesignMatrix(X, intercept=True), signs, np.ones(1500))
    with use_options(SolverOptions(max_propagation_steps=50)):
        fit = approximate_posterior(label_loss, None, 100)
    assert fit.converged
    # The mean of this skewed posterior is farther from 0 than its mode.
    assert fit.theta[-1] < fit_laplace(label_loss, fit.prior_scale).theta[-1] - 0.1


@pytest.mark.parametrize(
    "options", [SolverOptions(max_propagation_steps=1), SolverOptions(propagation_threshold=1e6)]
)
def test_laplace_is_returned_if_propagation_fails_or_is_below_its_threshold(options):
    X, y = make_binary_blobs(15, 15, 2)
    label_loss = LabelLoss(DesignMatrix(X, intercept=True), 2.0 * y - 1, np.ones(30))
    expected = fit_laplace(label_loss).theta
    assert not np.allclose(approximate_posterior(label_loss, None, 100).theta, expected)
    with use_options(options):
        assert np.array_equal(approximate_posterior(label_loss, None, 100).theta, expected)


def test_a_warm_start_from_fewer_features_gives_the_same_posterior():
    X, y = make_binary_blobs(15, 15)
    narrow, wide = (
        LabelLoss(DesignMatrix(Z, intercept=True), 2.0 * y - 1, np.ones(30)) for Z in (X[:, :1], X)
    )
    start = approximate_posterior(narrow, None, 100)
    warm, cold = (approximate_posterior(wide, None, 100, s) for s in (start, None))
    assert start.score_variance > 0.1
    assert warm.theta == pytest.approx(cold.theta, rel=0.05, abs=0.01)
    assert warm.log_evidence == pytest.approx(cold.log_evidence, abs=0.1)
