import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import probsvm as ps
from tests.densities import RADIAL

NAMES = ["gaussian", "ball", "student"]
taus = st.floats(0.05, 50)


@pytest.mark.parametrize("name", NAMES)
@given(tau=taus, omega=st.floats(0.01, 0.99), offset=st.floats(-1, 1))
def test_omega_for_prior_inverts_class_prior(name, tau, omega, offset):
    h = RADIAL[name][0]
    prior = ps.class_prior(tau, omega, h, dim=2, offset=offset)
    assert ps.omega_for_prior(prior, tau, h, dim=2, offset=offset) == pytest.approx(omega, abs=1e-9)


@pytest.mark.parametrize("name", NAMES)
@given(tau=taus, omega=st.floats(0.01, 0.99), prior=st.floats(1e-6, 1 - 1e-6))
def test_offset_for_prior_inverts_class_prior(name, tau, omega, prior):
    h = RADIAL[name][0]
    offset = ps.offset_for_prior(prior, tau, omega, h, dim=2)
    assert ps.class_prior(tau, omega, h, dim=2, offset=offset) == pytest.approx(prior, rel=1e-8)


@pytest.mark.parametrize(("error", "prior"), [(0.05, 0.5), (0.02, 0.1), (0.45, 0.5)])
def test_tau_for_bayes_error_matches_the_simulated_error_rate(error, prior):
    h = ps.Gaussian(3.0)
    tau = ps.tau_for_bayes_error(error, h, prior=prior)
    offset = ps.offset_for_prior(prior, tau, 0.5, h)
    assert ps.bayes_error(tau, 0.5, h, offset=offset) == pytest.approx(error)
    X, y = ps.sample_dataset(ps.SVMJoint(tau, 0.5, [1.0], h, offset), 200_000, seed=0)
    error_rate = np.mean(np.sign(tau * X[:, 0] + offset) != y)
    assert error_rate == pytest.approx(error, abs=4 * np.sqrt(error / len(y)))


def test_arguments_broadcast_and_scalars_give_scalars():
    tau, omega = np.geomspace(0.1, 10, 40)[:, None], np.linspace(0.1, 0.9, 60)
    grid = ps.class_prior(tau, omega, ps.Gaussian())
    single = ps.class_prior(tau[31, 0], omega[7], ps.Gaussian())
    assert (grid.shape, grid.dtype, type(single)) == ((40, 60), np.float64, np.float64)
    assert grid[31, 7] == pytest.approx(single, rel=1e-14)
    assert np.all(np.diff(grid, axis=1) < 0)
    np.testing.assert_allclose(ps.omega_for_prior(grid, tau, ps.Gaussian()), omega + 0 * tau)


def test_an_elliptical_h_needs_the_direction():
    h = ps.Elliptical(ps.Gaussian(), [1.0, -2.0], [[2.0, 0.0], [1.0, 0.5]])
    expected = float(ps.SVMJoint(1.5, 0.3, [3.0, 1.0], h, 0.2).class_prior)
    assert ps.class_prior(1.5, 0.3, h, offset=0.2, u=[3, 1]) == pytest.approx(expected, rel=1e-5)
    with pytest.raises(ValueError, match="depends on the direction"):
        ps.class_prior(1.5, 0.3, h)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (ps.class_prior, (1.5, 0.3)),
        (ps.class_integrals, (1.5, 0.3)),
        (ps.bayes_error, (1.5, 0.3)),
        (ps.omega_for_prior, (0.5, 1.5)),
        (ps.plot_prior_by_omega, (1.5,)),
        (ps.plot_prior_by_tau, (0.3,)),
    ],
)
def test_off_center_h_requires_offset(function, arguments):
    with pytest.raises(ValueError, match=r"offset=fit\.offset"):
        function(*arguments, ps.Elliptical(ps.Gaussian(), [1.0, -2.0], np.eye(2)), u=[3, 1])


def test_class_prior_of_a_default_fit_equals_the_class_rate_given_its_offset():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = X[:, 0] + rng.normal(size=400) > 1.7
    fit = ps.fit_map(X, y)
    with pytest.raises(ValueError, match="offset has no default"):
        ps.class_prior(fit.tau, 0.5, fit.h, u=fit.u)
    prior = ps.class_prior(fit.tau, fit.omega, fit.h, u=fit.u, offset=fit.offset)
    assert prior == pytest.approx(y.mean())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ps.omega_for_prior(0.05, 1, ps.Gaussian()), r"\(0\.3\d+, 0\.6\d+\).*offset_for"),
        (lambda: ps.class_prior([1, -1], 0.5, ps.Gaussian()), "tau must be positive"),
        (lambda: ps.class_prior(1, np.nan, ps.Gaussian()), "omega must lie"),
        (lambda: ps.class_prior(1, 0.5, ps.Ball()), "pass dim"),
        (
            lambda: ps.class_prior(1, 0.5, ps.Ball(), dim=0),
            "dim must be an integer",
        ),
        (lambda: ps.offset_for_prior(1, 1, 0.5, ps.Gaussian()), "prior must lie"),
        (lambda: ps.tau_for_bayes_error(0.2, ps.Gaussian(), prior=0.1), "rarer class"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("h", [None, ps.Gaussian()], ids=["free", "given"])
def test_fit_omega_for_prior_inverts_implied_prior(h):
    X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1.0, 0.0]), 300, seed=0)
    fit, omegas = ps.fit_map(X, y, h=h), np.array([[0.01, 0.3], [0.6, 0.99]])
    np.testing.assert_allclose(fit.omega_for_prior(fit.implied_prior(omegas)), omegas, atol=1e-9)
    assert fit.omega_for_prior(fit.class_prior) == pytest.approx(fit.omega)
    lower, upper = fit.implied_prior([1 - 1e-12, 1e-12])
    with pytest.raises(ValueError, match=rf"0.99: .* range is \({lower:.4g}, {upper:.4g}\)"):
        fit.omega_for_prior([0.5, 0.99])
    with pytest.raises(ValueError, match="prior must"):
        fit.omega_for_prior(1.5)
