import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from probsvm.inference.solvers.class_fractions import (
    compute_prior_interval,
    infer_fractions,
    maximize_mixture_likelihood,
)

HISTOGRAMS = np.array([[0.6, 0.25, 0.1, 0.05], [0.1, 0.2, 0.3, 0.4], [0.1, 0.5, 0.3, 0.1]])


def test_maximize_mixture_likelihood_adds_a_pseudocount_of_one_half():
    log_likelihoods = np.where(np.eye(3)[[0] * 7 + [1] * 3], 0.0, -1000.0)
    expected = np.array([7.5, 3.5, 0.5]) / 11.5
    assert_allclose(maximize_mixture_likelihood(log_likelihoods), expected, atol=1e-6)


@pytest.mark.parametrize("power", [0.3, 1.0, 3.0])
def test_miscalibrated_likelihoods_cause_no_bias(power):
    prior = np.array([0.15, 0.25, 0.6])
    moments = infer_fractions(1e8 * HISTOGRAMS, 1e8 * prior @ HISTOGRAMS, HISTOGRAMS.T**power)
    assert_allclose(moments.mean, prior, atol=1e-4)


def test_two_bins_give_the_adjusted_count_and_its_standard_error():
    rates, class_sizes, size, prior = np.array([0.1, 0.8]), np.array([900, 400]), 2000, [0.6, 0.4]
    histograms = np.column_stack([1 - rates, rates])
    counts, observed = histograms * class_sizes[:, None], size * (prior @ histograms)
    moments = infer_fractions(counts, observed, histograms.T)
    noise = np.divide(prior, size) + np.square(prior) / class_sizes
    assert_allclose(moments.mean, prior, atol=1e-4)
    assert_allclose(moments.variance, noise @ (rates * (1 - rates)) / 0.7**2, rtol=0.03)


def test_posterior_near_zero_matches_integration_over_the_simplex():
    prior, size = np.array([0.0, 0.4, 0.6]), 3000
    moments = infer_fractions(1e9 * HISTOGRAMS, size * prior @ HISTOGRAMS, HISTOGRAMS.T)
    draws = np.random.default_rng(0).dirichlet([2 / 3] * 3, 400_000)
    log_weights = np.log(draws @ HISTOGRAMS) @ (size * prior @ HISTOGRAMS)
    expected = np.average(draws, axis=0, weights=np.exp(log_weights - log_weights.max()))
    assert_allclose(moments.mean, expected, atol=0.003)


def test_interval_of_separable_classes_is_the_binomial_one():
    moments = infer_fractions(1e6 * np.eye(2), np.array([30, 170]), np.eye(2))
    expected = stats.beta(30.5, 170.5).interval(0.8)
    assert_allclose(compute_prior_interval(moments, 200, 0.8)[0], expected, atol=1e-3)


@pytest.mark.parametrize(("class_size", "size"), [(60, 100_000), (100_000, 60)])
def test_interval_covers_the_prior_whichever_sample_is_small(class_size, size):
    rng, histograms, is_covered = np.random.default_rng(0), HISTOGRAMS[:2], []
    for prior in rng.dirichlet([1, 1], 300):
        counts = rng.multinomial(class_size, histograms)
        moments = infer_fractions(counts, rng.multinomial(size, prior @ histograms), histograms.T)
        lower, upper = compute_prior_interval(moments, size, 0.9)[0]
        is_covered.append(lower <= prior[0] <= upper)
    assert 0.85 <= np.mean(is_covered) <= 0.96


@given(
    class_count=st.integers(2, 12),
    bin_count=st.integers(1, 20),
    class_size=st.sampled_from([1, 20, 10**7]),
    size=st.sampled_from([1, 20, 10**7]),
    seed=st.integers(0, 10**6),
)
def test_intervals_are_nested_around_a_positive_estimate(
    class_count, bin_count, class_size, size, seed
):
    rng = np.random.default_rng(seed)
    histograms = rng.dirichlet(np.full(bin_count, 0.3), class_count + 1)
    counts = rng.multinomial(class_size, histograms[1:])
    moments = infer_fractions(counts, rng.multinomial(size, histograms[0]), histograms[1:].T + 1e-5)
    narrow, wide = (compute_prior_interval(moments, size, level).T for level in (0.5, 0.95))
    ordered = np.vstack([0 * wide[0], wide[0], narrow[0], moments.mean, narrow[1], wide[1]])
    assert np.all(np.diff(ordered, axis=0) >= 0)
    assert moments.mean.min() > 0
    assert wide.max() <= 1
    assert moments.mean.sum() == pytest.approx(1)
