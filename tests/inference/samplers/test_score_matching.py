import numpy as np
import pytest

import probsvm as ps
from probsvm.inference.samplers.chains import ChainConfig, draw_samples
from probsvm.inference.samplers.mixture import Mixture
from probsvm.inference.samplers.score_matching import match_scores
from tests.problems import build_problem


def test_matching_recovers_a_gaussian_from_draws_of_another():
    rng = np.random.default_rng(0)
    mean, root = np.array([5.0, -3.0, 0.0]), rng.normal(size=(3, 3)) + 2 * np.eye(3)
    old = Mixture.from_components([np.ones(3)], [np.diag([1.0, 2.0, 3.0])])
    positions = old.draw_positions(np.zeros(50_000, int), rng)
    new = match_scores(old, positions, (mean - positions) @ np.linalg.inv(root @ root.T))
    np.testing.assert_allclose(new.centers[0], mean, atol=0.01)
    np.testing.assert_allclose(new.factors[0] @ new.factors[0].T, root @ root.T, atol=0.01)


@pytest.mark.parametrize(("shift", "scale"), [(12.0, 1.0), (0.0, 0.2)])
def test_many_rows_need_no_hmc_although_the_first_gaussian_is_far_off(shift, scale):
    problem = build_problem(*ps.sample_dataset(ps.SVMJoint(2.0, 0.3, [1.0, 2.0]), 20_000, seed=0))
    center = problem.center + shift * problem.factor[:, -1]
    displaced = problem._replace(
        mixture=Mixture.from_components([center], [scale * problem.factor])
    )
    expected, result = (
        draw_samples(p, ChainConfig(500), np.random.default_rng(0)) for p in (problem, displaced)
    )
    assert result.sampler == "independence"
    actual, thetas = (np.concatenate(draws.parameters.theta) for draws in (result, expected))
    np.testing.assert_array_less(np.abs(actual.mean(0) - thetas.mean(0)), 0.15 * thetas.std(0))
    np.testing.assert_allclose(actual.std(0), thetas.std(0), rtol=0.1)
