"""The choice of float32 for the row losses."""

import numpy as np
import pytest

import probsvm as ps
from probsvm.inference.samplers.density import LogDensity
from tests.problems import build_problem

X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.3, [1.0, 2.0, 0.0]), 2000, seed=0)


@pytest.mark.parametrize(
    ("scale", "model", "dtype"),
    [
        (1, {}, np.float32),
        (1, {"sample_weight": np.full(2000, 20.0)}, np.float32),
        (1, {"sample_weight": np.full(2000, 1e6)}, np.float64),
        (1, {"h": ps.Gaussian(), "sample_weight": np.full(2000, 10.0)}, np.float32),
        (1, {"h": ps.Gaussian(), "sample_weight": np.full(2000, 1e4)}, np.float64),
        (1e50, {"tau": 2e-50}, np.float64),
        (1e-50, {"tau": 2e50}, np.float64),
    ],
)
def test_rounding_error_is_within_the_option(scale, model, dtype):
    problem = build_problem(scale * X, y, **model)
    positions = problem.mixture.draw_positions(np.zeros(64, int), np.random.default_rng(0))
    density = LogDensity.from_problem(problem)
    assert density.loss.dtype is dtype
    with ps.use_options(ps.SamplerOptions(max_rounding_error=1e-12)):
        expected = LogDensity.from_problem(problem).evaluate(positions)
    assert np.isfinite(expected).all()
    assert np.std(density.evaluate(positions) - expected) < ps.SamplerOptions().max_rounding_error
