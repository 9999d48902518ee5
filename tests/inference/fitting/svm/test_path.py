import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

from probsvm import fit_svm, svm_path
from probsvm.inference.objectives.hinge_loss import HingeLoss
from probsvm.inference.solvers.sphere import solve_sphere
from probsvm.linalg.design_matrix import DesignMatrix
from tests.cases import make_binary_blobs


def minimize_on_circle(X, signs, costs, tau):
    """Solve eq. 14 by brute force: return the minimum hinge sum and its w."""
    angles = np.linspace(0, 2 * np.pi, 20_000)
    w = tau * np.c_[np.cos(angles), np.sin(angles)]
    losses = (1 - signs * (w @ X.T)).clip(0) @ costs
    return losses.min(), w[losses.argmin()]


@given(seed=st.integers(0, 10_000), offset=st.sampled_from([None, 0.0]))
def test_lemma_1_norm_is_nondecreasing_in_C(seed, offset):
    path = svm_path(
        *make_binary_blobs(15, 10, seed=seed), C=np.geomspace(1e-3, 1e3, 7), offset=offset
    )
    assert np.all(np.diff(path.tau) >= -1e-7)
    assert np.all(np.diff(path.loss) <= 1e-7)
    assert path.tau[-1] <= path.tau_max + 1e-7


@pytest.mark.parametrize("omega", [0.5, 0.8])
@pytest.mark.parametrize("C", [1e-3, 0.1, 10])
def test_theorem_3_svm_is_the_optimal_direction_at_its_norm(C, omega):
    X, y = make_binary_blobs(30, 30)
    svm = fit_svm(X, y, C=C, omega=omega, offset=0)
    _, w = minimize_on_circle(X, 2 * y - 1, np.where(y, omega, 1 - omega), svm.tau)
    assert_allclose(svm.w, w, atol=1e-3 * svm.tau)
    inverse = svm_path(X, y, tau=svm.tau, omega=omega, offset=0)
    assert_allclose(inverse.w[0], svm.w, atol=1e-6)
    assert_allclose(fit_svm(X, y, C=inverse.C[0], omega=omega, offset=0).w, svm.w, atol=1e-6)


def test_tau_max_is_the_norm_of_the_unpenalized_minimizer():
    X, y = make_binary_blobs(30, 30)
    margins = (2 * y - 1)[:, None] * np.c_[X, np.ones(60)]
    program = optimize.linprog(
        np.r_[0, 0, 0, np.ones(60)],
        -np.c_[margins, np.eye(60)],
        -np.ones(60),
        bounds=[(None, None)] * 3 + [(0, None)] * 60,
    )
    tau_max = np.linalg.norm(program.x[:2])
    path = svm_path(X, y)
    assert_allclose([path.tau_max, path.tau[-1]], tau_max)
    around_tau_max = svm_path(X, y, tau=[0.99 * tau_max, 1.01 * tau_max])
    assert_array_equal(np.isnan(around_tau_max.C), [False, True])
    assert "no SVM" in repr(around_tau_max)


def test_flat_stretches_and_tau_max_match_closed_forms():
    # With margins 1 and ½, w = 1.5 C up to 1, stays there until C = 2, then is C/2 up to 2.
    path = svm_path([[1], [-0.5]], [1, 0], C=[0.5, 1, 1.5, 2, 3, 5, 9], offset=0)
    assert_allclose(path.tau, [0.75, 1, 1, 1, 1.5, 2, 2], atol=1e-6)
    assert path.flat_stretches == [(1, 2), (5, 9)]
    assert svm_path([[1], [1]], [0, 1], offset=0).tau_max == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("shift", [0.1, 1.0])
def test_solution_above_tau_max_matches_brute_force(seed, shift):
    X, y = make_binary_blobs(20, 20, shift, seed)
    signs, costs = 2.0 * y - 1, np.ones(40)
    tau = 3 * svm_path(X, y, C=1, offset=0).tau_max
    point = solve_sphere(HingeLoss(DesignMatrix(X), signs, costs), tau)
    assert point.C is None
    assert np.linalg.norm(point.theta) == pytest.approx(tau)
    assert point.loss <= minimize_on_circle(X, signs, costs, tau)[0] * 1.001
    assert not point.is_global


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("tau", [0.1, 50.0])
def test_one_column_solution_is_certified_global(tau, intercept):
    X, y = make_binary_blobs(30, 20)
    X, signs = -X[:, :1], 2.0 * y - 1
    point = solve_sphere(HingeLoss(DesignMatrix(X, None, intercept), signs, np.ones(50)), tau)
    # Some optimal offset puts a row exactly on its margin.
    losses = [
        (1 - signs * (w * X[:, 0] + b)).clip(0).sum()
        for w in (-tau, tau)
        for b in (signs - w * X[:, 0] if intercept else [0])
    ]
    assert point.is_global
    assert point.loss == pytest.approx(min(losses))


@pytest.mark.parametrize("shift", [1, 6])
def test_solution_extended_along_a_zero_column_is_certified_global(shift):
    X, y = make_binary_blobs(20, 20, shift)
    hinge_loss = HingeLoss(
        DesignMatrix(np.c_[X, np.zeros(40)], None, True), 2.0 * y - 1, np.ones(40)
    )
    point = solve_sphere(hinge_loss, 100.0)
    assert point.C is None
    assert point.is_global
    assert np.linalg.norm(point.theta[:3]) == pytest.approx(100)


def test_invalid_grids_raise():
    X, y = make_binary_blobs(10, 10)
    with pytest.raises(ValueError, match="not both"):
        svm_path(X, y, C=1, tau=1)
    with pytest.raises(ValueError, match="C is empty"):
        svm_path(X, y, C=[])
