import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from probsvm import SolverOptions, use_options
from probsvm.inference.objectives.hinge_loss import build_quadratic
from probsvm.inference.objectives.label_loss import LabelLoss
from probsvm.inference.objectives.omega_prior import OmegaPrior
from probsvm.inference.solvers.label_mode import find_mode
from probsvm.inference.solvers.laplace import fit_laplace, iterate_laplace
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.models.links import Link
from tests.cases import make_binary_blobs


def build_label_loss(X, y, **options):
    return LabelLoss(DesignMatrix(X, intercept=True), 2.0 * y - 1, np.ones(len(y)), **options)


def test_fit_laplace_is_close_to_the_exact_mode():
    label_loss = build_label_loss(*make_binary_blobs(300, 300))
    fit = fit_laplace(label_loss)
    mode = find_mode(
        label_loss, build_quadratic(np.diag([1, 1, 0]) / fit.prior_scale**2), fit.theta
    )
    assert fit.converged
    assert np.all(np.abs(fit.theta - mode.theta) < 0.25 * np.sqrt(fit.covariance.diagonal()))
    assert_allclose(fit.covariance @ mode.curvature, np.eye(3), atol=0.1)


def test_diagonal_covariance_approximates_the_full_one():
    rng = np.random.default_rng(0)
    X = sparse.random_array((400, 150), density=0.05, format="csr", rng=rng)
    label_loss = build_label_loss(X, X @ rng.normal(size=150) > 0, link=Link(logistic=True))
    full, diagonal = fit_laplace(label_loss, 2.0), fit_laplace(label_loss, 2.0, max_columns=10)
    assert_allclose(diagonal.theta, full.theta, atol=0.01)
    assert_allclose(diagonal.covariance[:-1], full.covariance.diagonal()[:-1], rtol=0.25)
    assert diagonal.log_evidence == pytest.approx(full.log_evidence, abs=3)


def test_fit_laplace_names_a_column_that_is_too_large_to_be_squared():
    X, y = make_binary_blobs(10, 10)
    with pytest.raises(ValueError, match="Column 1 is too large"):
        fit_laplace(build_label_loss(X * [1, 1e120], y))


@pytest.mark.parametrize("class_sizes", [(20_000, 20_000), (39_800, 200)])
def test_start_from_a_subsample_saves_steps_and_keeps_the_result(class_sizes):
    label_loss = build_label_loss(*make_binary_blobs(*class_sizes), omega_prior=OmegaPrior())
    *steps, fit = iterate_laplace(label_loss, None, 1000)
    with use_options(SolverOptions(min_subsample_rows=10**6)):
        *cold_steps, expected = iterate_laplace(label_loss, None, 1000)
    assert len(steps) < len(cold_steps)
    assert fit.omega == pytest.approx(
        expected.omega, abs=0.3 * expected.omega_profile.variance**0.5
    )
    assert fit.log_evidence == pytest.approx(expected.log_evidence, abs=0.5)
