"""Posteriors with several modes, against integration on a polar grid."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats
from scipy.special import expit, log_ndtr, ndtr, softmax

import probsvm as ps
from tests.compilations import record_compilations

ROW_COUNT = 200
FIXED = {"omega": 0.5, "offset": 0.0}
ANGLES = np.linspace(-np.pi, np.pi, 360, endpoint=False)
CIRCLE = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])


def make_xor(seed=1, row_count=300):
    X = np.random.default_rng(seed).normal(size=(row_count, 2))
    return X + 2 * np.sign(X), np.where(X[:, 0] * X[:, 1] > 0, 1, -1)


def make_spokes(spoke_count, seed=0):
    """Rows on lines through the origin, with random labels. Each line's normal is a mode."""
    rng = np.random.default_rng(seed)
    angles = np.pi * (np.arange(ROW_COUNT) // 2 % spoke_count) / spoke_count
    X = 3 * np.column_stack([np.cos(angles), np.sin(angles)])
    return X + 0.02 * rng.normal(size=X.shape), np.resize([1, -1], ROW_COUNT)


def draw_data(kind, rng):
    X, coins = rng.normal(size=(ROW_COUNT, 2)), rng.choice([-1, 1], ROW_COUNT)
    if kind == "signal":
        y = np.sign(rng.uniform(0, 3) * X[:, 0] + rng.logistic(size=ROW_COUNT))
    elif kind == "narrow":
        y = np.sign(rng.uniform(0, 2) * X[:, 0] + rng.logistic(size=ROW_COUNT))
        X *= [1, rng.uniform(0.05, 0.6)]
    elif kind == "xor":
        X, y = rng.uniform(0.3, 1) * (X + rng.uniform(0, 3) * np.sign(X)), np.sign(X.prod(axis=1))
    elif kind == "clusters":
        count = rng.integers(3, 9)
        index = np.arange(ROW_COUNT) % count
        X = rng.normal(size=(count, 2))[index] + rng.uniform(0.05, 0.3) * X
        y = np.where(rng.random(ROW_COUNT) < rng.uniform(0.3, 0.7, count)[index], 1, -1)
    else:
        X, y = make_spokes(rng.integers(2, 5), rng)[0] * rng.uniform(0.1, 0.5), coins
    angle = rng.uniform(0, 2 * np.pi)
    return X @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]], y


def compute_class_integral(cost, s, offset):
    """Return E[exp(−cost · ℓ(f))] for a normal score f of mean `offset` and deviation `s`."""
    k = (1 - offset) / s
    return ndtr(-k) + np.exp(-cost * (1 - offset) + (cost * s) ** 2 / 2 + log_ndtr(k - cost * s))


def compute_log_posterior(X, y, radii, tau=None, h=None, priors=None):
    """Return the log density of (log τ, angle) at ω = ½ and b = 0, with a log-normal prior on τ."""
    margins, losses = np.float32(y * (CIRCLE @ X.T)), []
    for radius in np.float32(radii):
        hinges = np.maximum(0, 1 - radius * margins) / 2
        if h is None and tau is None:
            odds = hinges - np.maximum(0, 1 + radius * margins) / 2
            hinges = np.maximum(odds, 0) + np.log(1 + np.exp(-np.minimum(np.abs(odds), 30)))
        losses.append(hinges.sum(axis=1))
    log_density = -np.array(losses, float)
    if h is not None:
        s = radii * float(h.scale)
        log_density -= len(y) * np.log(compute_class_integral(0.5, s, 0.0))[:, None]
    if priors is not None:
        log_density += stats.norm.logpdf(np.log(radii), priors.tau.loc, priors.tau.scale)[:, None]
    return log_density


def compute_grid(X, y, **model):
    """Return points w and their posterior probabilities. A coarse grid finds the range of τ."""
    radii = np.array([model["tau"]]) if "tau" in model else np.geomspace(1e-3, 100, 30)
    if len(radii) > 1:
        profile = compute_log_posterior(X, y, radii, **model).max(axis=1)
        plausible = radii[profile > profile.max() - 20]
        radii = np.geomspace(plausible[0] / 1.5, plausible[-1] * 1.5, 60)
    probabilities = softmax(compute_log_posterior(X, y, radii, **model))
    return np.multiply.outer(radii, CIRCLE).reshape(-1, 2), probabilities.ravel()


def compute_statistics(w):
    """Return u, the second harmonic of its angle, and log τ."""
    radii, angles = np.hypot(*w.T), np.arctan2(w[:, 1], w[:, 0])
    harmonics = [f(k * angles) for k in (1, 2) for f in (np.cos, np.sin)]
    return np.column_stack([*harmonics, np.log(radii)])


def assert_moments_match_grid(posterior, X, y, **model):
    w, weights = compute_grid(X, y, **model)
    values = compute_statistics(w)
    mean = weights @ values
    deviation = np.sqrt(weights @ (values - mean) ** 2)
    draws = compute_statistics(posterior.posterior["w"].values.reshape(-1, 2))
    np.testing.assert_array_less(np.abs(draws.mean(axis=0) - mean), 0.12 * deviation + 1e-9)
    # The absolute tolerance allows for a mode whose mass is too small to be drawn.
    np.testing.assert_allclose(draws.std(axis=0), deviation, rtol=0.15, atol=0.04)


def draw_case(seed):
    rng = np.random.default_rng(seed)
    X, y = draw_data(["signal", "narrow", "xor", "clusters", "spokes"][seed % 5], rng)
    tau = rng.uniform(1, 5)
    models = [
        {"tau": tau},
        {"h": ps.Gaussian(rng.uniform(1, 3)), "priors": ps.Priors(tau=dist.LogNormal(0.5, 1.0))},
        {"priors": ps.Priors(tau=dist.LogNormal(np.log(tau), rng.uniform(0.03, 0.3)))},
    ]
    return X, y, models[seed % 3]


pytestmark = pytest.mark.filterwarnings("ignore:The data contradict h")


@pytest.mark.filterwarnings("ignore:These draws may not represent the posterior. w has only")
@pytest.mark.parametrize("seed", range(100))
def test_posterior_moments_match_a_grid(seed):
    X, y, model = draw_case(seed)
    posterior = ps.sample_posterior(X, y, **model, **FIXED, log_likelihood=False, seed=seed)
    assert_moments_match_grid(posterior, X, y, **model)


@pytest.mark.parametrize("seed", range(100))
def test_point_estimate_is_the_maximum_of_a_grid(seed):
    X, y, model = draw_case(seed)
    fit = ps.fit_map(X, y, **model, **FIXED)
    radii = np.array([fit.tau]) if "tau" in model else fit.tau * np.geomspace(1 / 30, 30, 21)
    # The mode is that in (τ, u), not in (log τ, u).
    grid = compute_log_posterior(X, y, radii, **model) - np.log(radii)[:, None]
    rotated = X @ [[-fit.u[0], fit.u[1]], [-fit.u[1], -fit.u[0]]]
    at_fit = compute_log_posterior(rotated, y, np.array([fit.tau]), **model)[0, 0]
    assert at_fit - np.log(fit.tau) > grid.max() - 0.3


@pytest.mark.parametrize(
    ("sampler", "options"),
    [
        ("independence", {}),
        ("nuts", {"max_threaded_entries": 1}),
        ("nuts", {}),
    ],
)
def test_every_sampler_weights_the_modes_of_xor_data(sampler, options):
    X, y = make_xor()
    with ps.use_options(ps.SamplerOptions(**options)):
        result = ps.sample_posterior(
            X, y, tau=2, **FIXED, sampler="nuts" if sampler == "nuts" else "auto", seed=0
        )
    assert result.sample_stats.attrs["sampler"] == sampler
    w = result.posterior["w"].values
    np.testing.assert_allclose((w[..., 0] < 0).mean(axis=1), 0.43, atol=0.07)
    assert (w[..., 0] < 0).mean() == pytest.approx(0.43, abs=0.03)
    assert_moments_match_grid(result, X, y, tau=2)


@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_another_number_of_modes_triggers_no_compilation(sampler):
    def sample_spokes(spoke_count):
        X, y = make_spokes(spoke_count)
        result = ps.sample_posterior(X, y, tau=3, **FIXED, sampler=sampler, seed=0)
        assert_moments_match_grid(result, X, y, tau=3)

    sample_spokes(2)
    with record_compilations() as compiled:
        sample_spokes(3)
    assert compiled == []


def test_r_hat_reveals_chains_that_cannot_jump(monkeypatch):
    def reject_jump(potential, chain_axis, state, component):
        return state, component

    monkeypatch.setattr("probsvm.inference.samplers.nuts._jump", reject_jump)
    # No other test compiles a kernel with these options.
    options = ps.SamplerOptions(max_thinning=0.1, nuts_warmup_draws=76, adaptive_warmup_draws=76)
    with ps.use_options(options), pytest.warns(ps.FitWarning, match="chains disagree on w"):
        ps.sample_posterior(*make_xor(), tau=2, **FIXED, seed=0)


def test_a_subsample_finds_both_modes_of_many_rows():
    X, y = make_xor(row_count=10_000)
    # Each row has a negated copy, so w and −w have the same density.
    result = ps.sample_posterior(np.vstack([X, -X]), np.tile(y, 2), tau=2, **FIXED, seed=0)
    assert (result.posterior["w"][..., 0] < 0).mean() == pytest.approx(0.5, abs=0.04)


def test_modes_are_weighted_with_five_features_and_a_learned_offset_and_scale():
    X, y = make_xor(row_count=150)
    X = np.column_stack([X, np.random.default_rng(0).normal(scale=3, size=(150, 3))])
    model = {"h": ps.Gaussian(None), "omega": 0.5, "offset": None}
    result = ps.sample_posterior(np.vstack([X, -X]), np.tile(y, 2), **model, seed=0)
    assert (result.posterior["w"][..., 0] < 0).mean() == pytest.approx(0.5, abs=0.06)


@pytest.mark.filterwarnings("ignore:The model gives")
@pytest.mark.parametrize(("kind", "seed"), [("narrow", 26), ("xor", 7), ("clusters", 28)])
def test_modes_near_both_bounds_of_omega_match_a_grid(kind, seed):
    rng = np.random.default_rng(seed)
    X, y = draw_data(kind, rng)
    tau, scale = rng.uniform(0.5, 4), rng.uniform(0.8, 2)
    offsets, omegas = (
        np.linspace(-12, 12, 161)[:, None],
        expit(np.linspace(-8, 8, 80))[:, None, None],
    )
    hinges = np.maximum(0, 1 - y * (tau * CIRCLE[::2] @ X.T + offsets[..., None]))
    total = compute_class_integral(omegas, tau * scale, offsets)
    total += compute_class_integral(1 - omegas, tau * scale, -offsets)
    losses = (
        omegas * (hinges @ (y > 0)) + (1 - omegas) * (hinges @ (y < 0)) + len(y) * np.log(total)
    )
    # Beta(2, 2) times the Jacobian of the logit, and Normal(0, 10).
    weights = softmax(2 * np.log(omegas * (1 - omegas)) - offsets**2 / 200 - losses)
    expected = weights[40:].sum()
    assert 0.05 < expected < 0.95

    model = {"h": ps.Gaussian(scale), "tau": tau, "omega": None, "offset": None}
    draws = ps.sample_posterior(X, y, **model, seed=0).posterior
    assert (draws["omega"] > 0.5).mean() == pytest.approx(expected, abs=0.03)
    expected_u = weights.sum(axis=(0, 1)) @ CIRCLE[::2]
    np.testing.assert_allclose(draws["u"].mean(["chain", "draw"]), expected_u, atol=0.05)


def test_nuts_and_predictive_draws_work_under_the_rbg_generator():
    X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1.0, 1.0]), ROW_COUNT, seed=0)
    with jax.default_prng_impl("rbg"):
        model = {"h": ps.Gaussian(), "priors": ps.Priors(tau=dist.LogNormal(0.5, 1.0))}
        result = ps.sample_posterior(
            X, y, **model, **FIXED, sampler="nuts", predictive_draws=5, seed=0
        )
    assert_moments_match_grid(result, X, y, **model)
    assert (result.posterior_predictive["y"] == 1).mean() == pytest.approx(0.5, abs=0.04)
