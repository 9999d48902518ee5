import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import probsvm as ps
from probsvm.models.quadrature import build_radius_rule


@pytest.mark.parametrize("dim", [1, 5, 100])
@pytest.mark.parametrize(
    "h", [ps.StudentT(3, 1.0), ps.GaussianScaleMixture([0.5, 0.4, 0.1], [0.7, 1.5, 5.0])]
)
def test_compressed_log_likelihood_matches_all_rows_at_other_parameters(h, dim):
    rng, names = np.random.default_rng(0), h.learnable_parameters
    squared, weights = dim * rng.f(dim, 3, 200_000), rng.integers(3, size=200_000).astype(float)
    squared[:10] = 0
    compressed = h.compress_radii(squared, weights, dim)
    assert len(compressed[0]) < 10_000
    assert compressed[1].min() >= 0
    for log_ratios in rng.uniform(-0.3, 0.3, (3, h.count_log_ratios(names))):
        other = h.apply_log_ratios(names, log_ratios)
        actual, expected = (
            w @ other.compute_unit_log_density(s / other.length_scale**2, dim)
            for s, w in (compressed, (squared, weights))
        )
        assert actual == pytest.approx(expected, abs=1e-5)


@given(values=st.lists(st.floats(-3, 3), min_size=1, max_size=30), repeats=st.integers(1, 100))
def test_rule_keeps_the_moments_of_repeated_radii(values, repeats):
    logs = np.repeat(values, repeats)
    squared, weights = build_radius_rule(np.exp(logs), np.ones(len(logs)), 1.0)
    actual, expected = weights @ np.vander(np.log(squared) / 3, 16), np.vander(logs / 3, 16).sum(0)
    np.testing.assert_allclose(actual, expected, atol=1e-12 * len(logs))
