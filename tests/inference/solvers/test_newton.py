import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from probsvm.inference.objectives.hinge_loss import build_quadratic
from probsvm.inference.objectives.label_loss import LabelLoss
from probsvm.inference.solvers.newton import NewtonStep
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.models.links import Link
from tests.cases import make_binary_blobs

X, y = make_binary_blobs(30, 30)
LABEL_LOSS = LabelLoss(DesignMatrix(X), 2.0 * y - 1, np.ones(60), Link(logistic=True))
RIDGE = 0.01 * np.eye(2)


def build_step(theta):
    return NewtonStep(LABEL_LOSS, build_quadratic(RIDGE), LABEL_LOSS.evaluate(theta))


def compute_objective(theta):
    return theta @ RIDGE @ theta / 2 - special.log_expit((2.0 * y - 1) * (X @ theta)).sum()


def test_direction_and_decrement_match_the_formulas_of_logistic_regression():
    theta = np.array([0.3, -0.2])
    probabilities = special.expit(X @ theta)
    gradient = X.T @ (probabilities - y) + RIDGE @ theta
    hessian = X.T * probabilities * (1 - probabilities) @ X + RIDGE
    step = build_step(theta)
    assert_allclose(hessian @ step.direction, -gradient)
    assert step.decrement == pytest.approx(gradient @ np.linalg.solve(hessian, gradient))


def test_search_line_shortens_a_step_that_would_increase_the_objective():
    theta = np.array([-20.0, 20.0])
    step = build_step(theta)
    point, accepted = step.search_line(min_decrement=0)
    assert accepted
    assert compute_objective(theta + step.direction) > compute_objective(theta)
    assert compute_objective(point.theta) < compute_objective(theta)


@pytest.mark.parametrize(("sign", "min_decrement"), [(1, np.inf), (-1, 0)])
def test_search_line_keeps_the_point_for_a_small_decrement_or_ascent_direction(sign, min_decrement):
    step = build_step(np.zeros(2))
    step.direction *= sign
    point, accepted = step.search_line(min_decrement)
    assert not accepted
    assert not point.theta.any()
