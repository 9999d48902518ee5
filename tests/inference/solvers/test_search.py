import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from probsvm.inference.solvers.search import minimize_over_integers, search_gamma, subsample_weights
from probsvm.linalg.feature_maps import fit_kernel_scaling
from probsvm.models.kernels import parse_kernel

X = np.random.default_rng(0).normal(size=(300, 3))


def test_subsample_weights_preserves_class_fractions():
    labels, weights = 1.0 * (X[:, 0] > 1.2), np.ones(300)
    kernel = fit_kernel_scaling(parse_kernel("rbf"), X, weights, True)
    sampled = subsample_weights(kernel, X, labels, weights, 60)
    assert sampled.sum() == 60
    assert abs(sampled @ labels - labels.sum() / 5) <= 1


@given(st.integers(-20, 20))
def test_minimize_over_integers_finds_the_vertex_of_a_parabola(vertex):
    assert minimize_over_integers(lambda step: ((step - vertex) ** 2, -step), 4, 1e-4, 24) == (
        vertex,
        -vertex,
    )


def test_lookahead_crosses_a_plateau():
    def evaluate_step(step):
        return min(0.69, 0.3 + 0.01 * (step - 14) ** 2), None

    assert minimize_over_integers(evaluate_step, 4, 1e-3, 24)[0] == 0
    assert minimize_over_integers(evaluate_step, 4, 1e-3, 24, lookahead=6)[0] == 14


def test_search_gamma_minimizes_the_loss():
    weights = np.ones(300)
    kernel = fit_kernel_scaling(parse_kernel("rbf"), X, weights, True)
    best, result = search_gamma(kernel, X, weights, lambda k: (np.log(k.gamma / 9) ** 2, k))
    assert best.gamma == result.gamma == pytest.approx(9, rel=0.2)
