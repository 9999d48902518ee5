import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from probsvm.models.averaged_link import (
    compute_averaged_log_odds,
    compute_omega_column,
    match_moments,
)
from probsvm.models.links import Link

LINKS = pytest.mark.parametrize("link", [Link(), Link(logistic=True), Link(0.3), Link(0.96)])
Z = np.linspace(-12, 12, 40_001)


def compute_tilted_masses(link, mean, std, sign=1):
    """Return scores on a fine grid, and their prior mass times the likelihood of `sign`."""
    scores = mean + std * Z
    return scores, special.softmax(-(Z**2) / 2) * special.expit(
        sign * link.compute_log_odds(scores)
    )


@LINKS
@given(distance=st.floats(-4, 4), log_std=st.floats(-5, 6))
def test_averaged_log_odds_match_grid_quadrature(link, distance, log_std):
    std = np.exp(log_std)
    mean = distance * (2 + std)
    expected = special.logit(compute_tilted_masses(link, mean, std)[1].sum())
    actual = compute_averaged_log_odds(link, np.array([mean]), np.array([std**2]))
    assert_allclose(actual, expected, rtol=0.01, atol=1e-3 if link.omega == 0.5 else 6e-3)


@LINKS
@given(distance=st.floats(-0.5, 3), log_std=st.floats(-1, 5), sign=st.sampled_from([-1, 1]))
def test_match_moments_reproduces_tilted_mean_and_variance(link, sign, distance, log_std):
    std = np.exp(log_std)
    mean = sign * distance * (1 + std)
    scores, mass = compute_tilted_masses(link, mean, std, sign)
    expected_mean = np.average(scores, weights=mass)
    precision, shift = match_moments(link, np.array([sign]), np.array([mean]), np.array([std**2]))
    variance = 1 / (std**-2 + precision)
    assert_allclose(variance * (shift + mean / std**2), expected_mean, atol=0.005 * std)
    expected_variance = np.average((scores - expected_mean) ** 2, weights=mass)
    assert_allclose(variance, min(expected_variance, std**2), rtol=0.02)


@pytest.mark.parametrize("omega", [0.5, 0.3, 0.96])
@given(distance=st.floats(-3, 3), log_std=st.floats(-1, 4))
def test_omega_column_is_the_ratio_of_the_partial_derivatives(omega, distance, log_std):
    std = np.exp(log_std)
    mean = distance * (1 + std)

    def compute_average(omega_step, mean_step):
        return compute_tilted_masses(Link(omega + omega_step), mean + mean_step, std)[1].sum()

    expected = (compute_average(1e-4, 0) - compute_average(-1e-4, 0)) / (
        compute_average(0, 1e-4) - compute_average(0, -1e-4)
    )
    actual = compute_omega_column(Link(omega), np.array([mean]), np.array([std**2]))
    assert_allclose(actual, expected, rtol=0.05)


@pytest.mark.parametrize("omega", [1e-9, 1e-3, 1 - 1e-9])
def test_averaged_log_odds_are_accurate_for_omega_near_its_bounds(omega):
    link, means = Link(omega), np.array([-2000, -30, -1, 0, 2, 30.0]) * np.sign(0.5 - omega)
    expected = [compute_tilted_masses(link, mean, 3.0)[1].sum() for mean in means]
    actual = special.expit(compute_averaged_log_odds(link, means, np.full(6, 9.0)))
    assert_allclose(actual, expected, atol=4e-3)


@LINKS
@pytest.mark.parametrize("variance", [0, 0.01, 1, 100, 1e4, 1e9])
def test_averaged_log_odds_increase_in_the_mean_and_negate_with_swapped_classes(link, variance):
    means = np.sinh(np.linspace(-15, 15, 3001))
    actual = compute_averaged_log_odds(link, means, np.full(3001, float(variance)))
    assert np.all(np.diff(actual) > 0)
    swapped = compute_averaged_log_odds(link.swap_classes(), -means, np.full(3001, float(variance)))
    assert_allclose(actual, -swapped, atol=1e-9)


@LINKS
def test_averaged_log_odds_equal_link_at_zero_variance(link):
    means = np.linspace(-300, 300, 1201)
    actual = compute_averaged_log_odds(link, means, np.zeros(1201))
    assert_allclose(actual, link.compute_log_odds(means), rtol=1e-3, atol=1e-3)
