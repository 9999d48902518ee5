import copy
import pickle
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import probsvm as ps
from tests.compilations import record_compilations
from tests.densities import compute_log_exponential

GRID = np.linspace(-30, 30, 6001)[:, None]


@dataclass
class NormalProfile:
    """A mutable callable, which `dataclass` makes unhashable. `precision` is a float or (1,)."""

    precision: object

    def __call__(self, r):
        return -(r**2) * self.precision / 2


def assert_is_normal(h, scale):
    joint, expected = (ps.SVMJoint(1.0, 0.8, [1.0], base) for base in (h, ps.Gaussian(scale)))
    for log_marginal in (ps.SVMJoint.log_marginal, jax.jit(ps.SVMJoint.log_marginal)):
        assert np.exp(log_marginal(joint, GRID)).sum() * 0.01 == pytest.approx(1, abs=1e-4)
    assert joint.class_prior == pytest.approx(float(expected.class_prior), rel=1e-5)
    X, _ = ps.sample_dataset(ps.SVMJoint(1e-6, 0.5, [1.0], h), 2000, seed=0)
    assert stats.kstest(X[:, 0], stats.norm(0, scale).cdf).pvalue > 1e-3


def test_each_radial_keeps_the_closure_value_of_its_construction():
    def log_h(r):
        return -((r / scale) ** 2) / 2

    scale = 1.0
    used, unused = ps.Radial(log_h), ps.Radial(log_h)
    assert_is_normal(used, 1.0)
    scale = 3.0
    assert_is_normal(ps.Radial(log_h), 3.0)
    for h in (used, unused, copy.deepcopy(used)):
        assert_is_normal(h, 1.0)


def test_unhashable_callable_with_an_array_that_is_modified_in_place():
    log_h = NormalProfile(np.array([1 / 9]))
    first = ps.Radial(log_h)
    log_h.precision[0] = 4.0
    assert_is_normal(ps.Radial(log_h), 0.5)
    assert_is_normal(first, 3.0)
    expected = ps.class_prior(1.0, 0.8, ps.Gaussian(3.0))
    assert ps.class_prior(1.0, 0.8, first, dim=2) == pytest.approx(expected, rel=1e-9)


def test_reusing_one_radial_triggers_no_compilation():
    def use_density(h):
        joint = ps.SVMJoint(2.0, 0.3, [1.0, 1.0], h)
        joint.log_prob(joint.sample(jax.random.key(0), (3,)))
        ps.fit_map(*ps.sample_dataset(joint, 100, seed=0), h=h)

    h = ps.Radial(NormalProfile(2.0))
    use_density(h)
    with record_compilations() as compiled:
        use_density(h)
    assert compiled == []


def test_radial_constructed_under_jit_has_the_gradient_of_log_h():
    def compute_log_density(x):
        return ps.Radial(NormalProfile(4.0)).compute_log_density(x)

    np.testing.assert_allclose(jax.jit(jax.grad(compute_log_density))(jnp.ones(2)), -4, rtol=1e-5)


def test_log_h_that_reads_a_tracer_raises():
    with pytest.raises(TypeError, match="reads a traced value"):
        jax.jit(lambda precision: ps.Radial(NormalProfile(precision)))(2.0)


def test_radial_can_be_pickled_after_use():
    h = ps.Radial(compute_log_exponential)
    expected = ps.class_prior(1.0, 0.8, h, dim=2)
    assert ps.class_prior(1.0, 0.8, pickle.loads(pickle.dumps(h)), dim=2) == expected
