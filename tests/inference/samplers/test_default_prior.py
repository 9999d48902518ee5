"""Each sampler on the default posterior of eq. 10, against a grid over (w, b, ω)."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, softmax

import probsvm as ps

SAMPLERS = {
    "independence": {"max_weight_ratio": 1e3},
    "hmc": {"max_weight_ratio": 0.1},
    "nuts": {"max_thinning": 0.1, "min_effective_fraction": 10.0},
}


def draw_rows(row_count, slope):
    """Return standardized rows that have few distinct values, and their labels."""
    rng = np.random.default_rng(0)
    X = np.resize([[i, j] for i in (-3, -1, 1, 3) for j in (-1, 1)], (row_count, 2)) / [5**0.5, 1]
    return X, np.where(rng.random(row_count) < expit(X @ [slope, 0.5] - 1), 1, -1)


def sum_grid_moments(X, y, scale, axes):
    """Return the mean and deviation of (w, b, ω), and the mass in the grid's outermost cells."""
    w1, w2, b, omega = grid = np.meshgrid(*axes, indexing="ij", sparse=True)
    log_density = -2 * np.log1p((w1**2 + w2**2) / (2 * scale**2)) - b**2 / 200
    log_density = log_density + stats.beta(2, 2).logpdf(omega)
    cells, counts = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    for (x1, x2, sign), count in zip(cells, counts, strict=True):
        f = w1 * x1 + w2 * x2 + b
        log_odds = (1 - omega) * np.maximum(0, 1 + f) - omega * np.maximum(0, 1 - f)
        log_density -= count * np.logaddexp(0, -sign * log_odds)
    masses = softmax(log_density)
    means = np.array([np.sum(masses * values) for values in grid])
    variances = [np.sum(masses * (v - mean) ** 2) for v, mean in zip(grid, means, strict=True)]
    return means, np.sqrt(variances), 1 - masses[1:-1, 1:-1, 1:-1].sum()


@pytest.fixture(scope="module")
def case():
    X, y = draw_rows(240, 2.0)
    axes = np.linspace([1, -0.6, -7, 0.02], [12, 3.5, 1.5, 0.98], 40).T
    means, deviations, boundary_mass = sum_grid_moments(X, y, 3 / np.sqrt(2), axes)
    assert boundary_mass < 0.002
    return X, y, means, deviations


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_moments_match_the_grid(sampler, case):
    X, y, means, deviations = case
    with ps.use_options(ps.SamplerOptions(**SAMPLERS[sampler])):
        result = ps.sample_posterior(X, y, seed=0, log_likelihood=False)
    assert result.sample_stats.attrs["sampler"] == sampler
    draws = np.dstack([result.posterior[name] for name in ("w", "offset", "omega")])
    np.testing.assert_array_less(np.abs(draws.mean(axis=(0, 1)) - means), 0.08 * deviations)
    np.testing.assert_allclose(draws.std(axis=(0, 1)), deviations, rtol=0.08)


@pytest.mark.filterwarnings("ignore:These draws may not represent")
def test_chains_cross_between_both_extremes_of_omega_without_signal():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 10)), rng.choice([-1, 1], 100)
    # With a negated copy of each row, (w, b, ω) and (w, −b, 1 − ω) have the same density.
    result = ps.sample_posterior(np.vstack([X, -X]), np.append(y, -y), seed=0, log_likelihood=False)
    omega = result.posterior["omega"].values
    assert np.mean(np.abs(omega - 0.5) > 0.4) > 0.3
    np.testing.assert_allclose(np.mean(omega > 0.5, axis=1), 0.5, atol=0.12)
