from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import integrate, stats

import probsvm as ps
from probsvm.models.integrals import compute_log_normalizer
from probsvm.models.piecewise import tabulate_radius
from probsvm.models.projections import compute_quantile
from tests.densities import RADIAL

REFERENCE = pd.read_csv(Path(__file__).with_name("class_integrals.csv"))
taus = st.floats(-3, 3).map(lambda power: 10.0**power)
omegas = st.floats(0.001, 0.999)


def build_reference_h(name, df, scale):
    if name == "exponential":
        return ps.Radial(lambda r: -r / scale)
    if name == "student_t":
        return ps.StudentT(df, scale)
    return {"gaussian": ps.Gaussian, "ball": ps.Ball}[name](scale)


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(rows, id=f"{name}-{dim}")
        for (name, dim), rows in REFERENCE.groupby(["h", "dim"])
    ],
)
def test_class_integrals_match_high_precision_reference(rows):
    first = rows.iloc[0]
    h = build_reference_h(first.h, first.df, first.scale)
    actual = ps.class_integrals(rows.tau, rows.omega, h, dim=first.dim, offset=rows.offset)
    np.testing.assert_allclose(actual, [rows.i_plus, rows.i_minus], rtol=1e-11)


@pytest.mark.parametrize("dim", [1, 2, 1000])
def test_custom_uniform_density_matches_ball(dim):
    custom = ps.Radial(lambda r: jnp.where(r < 3, 0, -jnp.inf))
    arguments = {"tau": [0.01, 0.34, 2, 300], "omega": 0.3, "dim": dim, "offset": 0.2}
    np.testing.assert_allclose(
        ps.class_integrals(h=custom, **arguments),
        ps.class_integrals(h=ps.Ball(3), **arguments),
        rtol=1e-10,
    )


@pytest.mark.parametrize("name", RADIAL)
def test_theorem_1_matches_planar_quadrature(name):
    h, radial, breakpoints = RADIAL[name]
    tau, omega, offset = 1.7, 0.3, 0.4
    angles = np.linspace(0, 2 * np.pi, 4000, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    directions = np.array([[1, 0], [0.6, -0.8]]).T

    def integrate_circle(r):
        f = tau * r * circle @ directions + offset
        plus = np.exp(-omega * np.maximum(0, 1 - f)).mean(axis=0)
        minus = np.exp(-(1 - omega) * np.maximum(0, 1 + f)).mean(axis=0)
        return r * radial(r, 2) * np.concatenate([[1], plus, minus])

    pieces = zip([0, *breakpoints], breakpoints, strict=False)
    total = sum(integrate.quad_vec(integrate_circle, *piece, epsrel=1e-7)[0] for piece in pieces)
    actual = ps.class_integrals(tau, omega, h, dim=2, offset=offset)
    np.testing.assert_allclose(total[1:] / total[0], np.repeat(actual, 2), rtol=2e-6)


@pytest.mark.parametrize("name", RADIAL)
@given(tau=taus, omega=omegas)
def test_class_prior_satisfies_theorem_2_and_its_bounds(name, tau, omega):
    h = RADIAL[name][0]
    prior, balanced, reflected = ps.class_prior(tau, [omega, 0.5, 1 - omega], h, dim=2)
    assert balanced == pytest.approx(0.5, abs=1e-14)
    assert prior + reflected == pytest.approx(1, abs=1e-12)
    assert abs(omega - 0.5) < 1e-6 or np.sign(prior - 0.5) == np.sign(0.5 - omega)
    assert 1 / (1 + np.e) < prior < np.e / (1 + np.e)


@cache
def compile_value_and_gradient(name):
    projection = RADIAL[name][0].get_projection(2)
    return jax.jit(jax.value_and_grad(lambda p: compute_log_normalizer(projection, *p)))


@pytest.mark.parametrize("name", ["gaussian", "student", "jumps"])
@given(tau=taus, omega=omegas, offset=st.floats(-3, 3))
@example(tau=10**0.25, omega=0.5, offset=3.0)
@example(tau=1.0, omega=0.5, offset=1.0)
def test_gradients_match_finite_differences_in_both_precisions(name, tau, omega, offset):
    point = np.array([tau, omega, offset], np.float32)
    float32_result = compile_value_and_gradient(name)(point)
    with jax.enable_x64(True):
        function, center = compile_value_and_gradient(name), point.astype(float)
        value, gradient = map(np.asarray, function(center))
        steps = 1e-4 * np.diag([tau, min(omega, 1 - omega), min(tau, 1)])
        differences = [
            float(function(center + step)[0] - function(center - step)[0]) / (2 * step.sum())
            for step in steps
        ]
    np.testing.assert_allclose(gradient, differences, rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(float32_result[0], value, atol=2e-6)
    np.testing.assert_allclose(float32_result[1], gradient, rtol=1e-3, atol=3e-4)


@pytest.mark.parametrize(("name", "tau", "offset"), [("ball", 0.5, 0.0), ("jumps", 2.0, -0.4)])
def test_gradient_is_left_continuous_where_kink_meets_jump(name, tau, offset):
    projection = RADIAL[name][0].get_projection(1)
    slope = jax.jit(jax.grad(lambda tau: compute_log_normalizer(projection, tau, 0.3, offset)))
    assert float(slope(tau)) == pytest.approx(float(slope(0.9999 * tau)), abs=1e-3)


@pytest.mark.parametrize("name", ["gaussian", "ball"])
def test_hessian_matches_finite_differences(name):
    projection = RADIAL[name][0].get_projection(2)
    with jax.enable_x64(True):
        point = np.array([2.5, 0.3, 0.4])
        hessian = jax.jit(jax.hessian(lambda p: compute_log_normalizer(projection, *p)))(point)
        gradient = lambda p: np.asarray(compile_value_and_gradient(name)(p)[1])  # noqa: E731
        differences = [(gradient(point + e) - gradient(point - e)) / 2e-5 for e in 1e-5 * np.eye(3)]
        np.testing.assert_allclose(hessian, differences, atol=1e-7)


@pytest.mark.parametrize(
    ("log_h", "dim", "message"),
    [
        (lambda r: 0.0, 2, "not integrable"),
        (lambda r: r, 2, "not integrable"),
        (lambda r: -jnp.log1p(r**2), 2, "not integrable"),
        (lambda r: -3 * jnp.log(r) - r, 2, "not integrable"),
        (lambda r: jnp.log(1 - r**2), 2, "NaN"),
        (lambda r: -jnp.inf, 2, "h is 0"),
        (lambda r: jnp.sin(1e6 * r) - r, 1, "not smooth enough"),
    ],
)
def test_invalid_log_h_raises(log_h, dim, message):
    with pytest.raises(ValueError, match=message):
        ps.class_prior(1, 0.5, ps.Radial(log_h), dim=dim)


def test_integral_under_thin_spherical_shell_matches_quadrature():
    # In one dimension, the shell is two short intervals.
    shell = ps.Radial(lambda r: jnp.where((r > 2.96) & (r < 3.0), 0, -jnp.inf))
    expected = (1 + integrate.quad(lambda r: np.exp(-0.5 * (1 + r)) / 0.04, 2.96, 3)[0]) / 2
    assert ps.class_integrals(1, 0.5, shell, dim=1)[0] == pytest.approx(expected, rel=1e-9)


def test_integral_under_density_with_pole_matches_quadrature():
    # Under h = r^(-1/2) e^(-r), |t| is Gamma(1/2). The integration variable is its square root.
    pole = ps.Radial(lambda r: -jnp.log(r) / 2 - r)

    def compute_integrand(root):
        weights = np.exp(-0.5 * np.maximum(0, 1 + np.array([-1, 1]) * root**2))
        return weights.sum() * np.exp(-(root**2)) / np.sqrt(np.pi)

    expected = integrate.quad(compute_integrand, 0, 8, points=[1])[0]
    assert ps.class_integrals(1, 0.5, pole, dim=1)[0] == pytest.approx(expected, rel=1e-7)


def test_log_h_written_in_numpy_raises_type_error():
    with pytest.raises(TypeError, match="must be written in jax"):
        ps.class_prior(1.0, 0.5, ps.Radial(lambda r: -np.sqrt(r)), dim=2)


@pytest.mark.parametrize(("df", "dim"), [(4, 20), (0.5, 1), (30, 1000)])
def test_tabulated_quantiles_invert_scipy_cdf(df, dim):
    tails = np.geomspace(1e-15, 0.5, 200)
    levels = np.concatenate([[0], tails, 1 - tails, np.random.default_rng(0).random(2000)])
    radius = tabulate_radius(lambda r: -(df + dim) / 2 * np.log1p(r**2 / df), dim)
    with jax.enable_x64(True):
        radii = np.array(compute_quantile(radius, jnp.asarray(levels)))
    np.testing.assert_allclose(stats.f(dim, df).cdf(radii**2 / dim), levels, atol=1e-11, rtol=0)
