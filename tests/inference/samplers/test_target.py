"""The samplers' log density against NumPyro's log density of `svm_model`."""

from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpyro.infer.util import potential_energy

import probsvm as ps
from probsvm.inference.fitting.generative.preparation import build_objective, validate_inputs
from probsvm.inference.samplers.density import LogDensity
from probsvm.inference.samplers.nuts import Potential
from probsvm.inference.samplers.preconditioning import build_sampling_problem
from probsvm.inference.solvers.generative import minimize_objective

ELLIPSE = ps.Elliptical(ps.StudentT(5), [0.5, -0.3], [[2.0, 0.0], [0.6, 0.5]])
CASES = {
    "learned scale": {"h": ps.Gaussian(None), "offset": None},
    "elliptical": {"h": ELLIPSE, "omega": 0.3, "offset": 0.2},
    "conditional": {"omega": None},
    "given priors": {"priors": ps.Priors(tau=dist.HalfNormal(2.0), offset=dist.Normal())},
}


@cache
def build_potentials(name):
    source = ps.SVMJoint(
        2.0, 0.3, [0.6, 0.8], ELLIPSE if name == "elliptical" else ps.Gaussian(), 0.2
    )
    X, y = ps.sample_dataset(source, 30_000, seed=0)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = {"h": None, "tau": None, "omega": "auto", "offset": "auto", "priors": ps.Priors()}
    model |= CASES[name] | {"sample_weight": weights}
    objective = build_objective(*validate_inputs(X, y, **model))
    problem = build_sampling_problem(objective, minimize_objective(objective))
    if scale_map := problem.target.scale_map:
        target = replace(problem.target, scale_map=scale_map._replace(power=2.5))
        problem = problem._replace(target=target)
    scaling, learned = objective.design.scaling, objective.spec.learned

    def compute_numpyro_potential(z):
        """The two densities differ by a constant: the log Jacobian of the affine maps."""
        position = problem.center + problem.factor @ z
        w = position[:2] / scaling.scale
        sites = {"w": w}
        if "offset" in learned:
            sites["offset"] = position[2] - w @ scaling.center
        if "omega" in learned:
            sites["omega"] = position[3]
        if "scale" in learned:
            sites["scale"] = position[4] + jnp.log(objective.radii.h.scale)
        if name == "elliptical":
            sites = {"scaled_w": w @ ELLIPSE.scale_tril}
        log_jacobian = 0.0
        if name == "conditional":
            radius, power, (lower, middle, upper) = problem.target.scale_map
            omega = jax.nn.sigmoid(position[3])

            def stretch_theta(x):
                scale = lower / omega + middle + upper / (1 - omega)
                shift = jnp.array([0, 0, lower + middle * (2 * omega - 1) - upper])
                return x * scale * (jnp.linalg.norm(x[:2]) / radius) ** (power - 1) + shift

            log_jacobian = jnp.linalg.slogdet(jax.jacfwd(stretch_theta)(position[:3]))[1]
            theta = stretch_theta(position[:3])
            sites = {
                "scaled_w": theta[:2] * objective.typical_precision**0.5,
                "central_score": theta[2],
                "omega": position[3],
            }
        return potential_energy(ps.svm_model, (X, y), model, sites) - log_jacobian

    with jax.enable_x64(True):
        fast = Potential.from_problem(problem, 0.0)
        return problem, *(
            jax.jit(jax.value_and_grad(lambda z, f=f: f(z)))
            for f in (fast, compute_numpyro_potential)
        )


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=10)
@given(seed=st.integers(0, 10**6), radius=st.floats(0.01, 3))
@example(seed=0, radius=0.999)
@example(seed=0, radius=1.001)
@example(seed=0, radius=5.0)
def test_density_and_gradient_match_numpyro_inside_and_outside_the_ellipsoid(name, seed, radius):
    problem, fast, reference = build_potentials(name)
    z = np.random.default_rng(seed).normal(size=len(problem.center))
    active_set = problem.data.active_set
    if "h" in CASES[name]:
        assert len(active_set.block.signs) < 30_000 / 2
        z *= radius / np.linalg.norm(
            active_set.whitening @ (problem.factor @ z)[: len(active_set.center)]
        )
    with jax.enable_x64(True):
        (value, gradient), (expected, expected_gradient) = jax.tree.map(
            np.asarray, (fast(z), reference(z))
        )
        constant = float(fast(0 * z)[0] - reference(0 * z)[0])
    assert value - constant == pytest.approx(expected, rel=1e-13)
    np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-9, atol=1e-9)
    with ps.use_options(ps.SamplerOptions(max_rounding_error=1e-9)):
        density, position = LogDensity.from_problem(problem), problem.center + problem.factor @ z
    assert -density.evaluate(position[None])[0] == pytest.approx(value, rel=1e-13)
    (batched_value,), (batched_gradient,) = density.differentiate(position[None])
    assert -batched_value == pytest.approx(value, rel=1e-13)
    np.testing.assert_allclose(-batched_gradient @ problem.factor, gradient, rtol=1e-8, atol=1e-8)
