"""The errors and defaults that a user's subclass of `RadialDensity` meets."""

from dataclasses import dataclass
from math import lgamma, log, pi
from typing import Any

import numpy as np
import pytest

import probsvm as ps


@dataclass(frozen=True)
class PowerExponential(ps.RadialDensity):
    """h ∝ exp(−(‖x‖ / scale)^power)."""

    power: Any = 1.5
    scale: Any = 1.0
    learnable_parameters = ("power", "scale")

    def compute_unit_log_density(self, squared_radius, dim):
        log_area = log(2) + dim / 2 * log(pi) - lgamma(dim / 2)
        log_integral = log_area + lgamma(dim / self.power) - log(self.power)
        return -(squared_radius ** (self.power / 2)) - log_integral


class StaticPowerExponential(PowerExponential):
    static_fields = ("power",)


@dataclass(frozen=True)
class NormalizedInOneDimension(ps.RadialDensity):
    scale: Any = 1.0
    projection_depends_on_dim = False

    def compute_unit_log_density(self, squared_radius, dim):
        return -(squared_radius + log(2 * pi)) / 2


def test_default_tables_need_static_shape_parameters():
    with pytest.raises(TypeError, match=r"\['power'\] are not in static_fields"):
        ps.class_prior(1.0, 0.3, PowerExponential(2.0), dim=3)
    actual = ps.class_prior(1.0, 0.3, StaticPowerExponential(2.0, 2**0.5), dim=3)
    assert actual == pytest.approx(ps.class_prior(1.0, 0.3, ps.Gaussian()), rel=1e-9)


def test_unnormalized_log_density_raises_with_its_log_integral():
    ps.SVMJoint(1.0, 0.3, [1.0], NormalizedInOneDimension())
    with pytest.raises(ValueError, match=r"dim=3 the logarithm of its integral is 1\.83787"):
        ps.SVMJoint(1.0, 0.3, np.ones(3), NormalizedInOneDimension())


def test_only_the_length_scale_starts_at_the_scale_of_the_data():
    estimates = PowerExponential(None, None).estimate_parameters(np.full(5, 2e6), np.ones(5), 2)
    assert estimates == {"power": 1.5, "scale": pytest.approx(1000)}
