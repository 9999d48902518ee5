import arviz as az
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from probsvm.inference.samplers.convergence import compute_diagnostics


@given(seed=st.integers(0, 1000))
def test_diagnostics_equal_those_of_arviz(seed):
    rng = np.random.default_rng(seed)
    noise = rng.standard_t(2, (4, 200, 3)) * rng.lognormal(0, 0.5, (4, 1, 3))
    draws = (noise + np.roll(noise, 1, axis=1)).round(1)
    data = xr.Dataset({"w": (("chain", "draw", "feature"), draws)})
    expected = az.rhat(data)["w"].max().item(), az.ess(data)["w"].min().item()
    assert compute_diagnostics(draws) == pytest.approx(expected, rel=1e-9)
