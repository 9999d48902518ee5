from dataclasses import replace

import numpy as np
import pytest

from probsvm.inference.objectives.label_loss import LabelLoss
from probsvm.inference.solvers.laplace import fit_laplace
from probsvm.inference.solvers.leave_one_out import (
    estimate_mode_loo_shifts,
    estimate_posterior_loo_shifts,
)
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.models.links import Link


def build_loss(row_count, column_count, weight=1.0, intercept=False):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    signs = np.sign(X[:, 0] + rng.normal(size=row_count))
    weights = np.full(row_count, weight)
    return LabelLoss(DesignMatrix(X, intercept=intercept), signs, weights, Link(logistic=True))


@pytest.mark.parametrize(("weight", "count"), [(1.0, 1.0), (3.0, 3.0), (3.0, 1.0)])
def test_shifts_match_refits_without_one_observation(weight, count):
    loss, counts = build_loss(80, 12, weight), np.full(80, count)
    fit, expected = fit_laplace(loss, 0.5), []
    for row in range(20):
        weights = loss.weights - (np.arange(80) == row) * weight / count
        theta = fit_laplace(replace(loss, weights=weights), 0.5).theta
        expected.append(loss.design.compute_scores(theta - fit.theta)[row])
    for shifts in (
        estimate_posterior_loo_shifts(loss, counts, fit),
        estimate_mode_loo_shifts(loss, counts, fit.theta),
    ):
        assert np.linalg.norm(shifts[:20] - expected) < 0.1 * np.linalg.norm(expected)


def test_intercept_alone_does_not_separate_the_classes():
    loss = build_loss(40, 3, intercept=True)
    shifts = estimate_posterior_loo_shifts(loss, loss.weights, fit_laplace(loss, 1e-4))
    # A refit would shift each score by about 2 / 40, against its label.
    assert np.abs(shifts).max() < 0.003
