"""The accelerator's design matrix, on JAX's default device: the CPU if there is no other."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probsvm as ps
from probsvm.linalg import backends, device_matrix
from probsvm.linalg.design_matrix import Scaling
from probsvm.linalg.device_matrix import DeviceDesignMatrix


@pytest.mark.parametrize(("dtype", "intercept"), [(np.float64, True), (np.float32, False)])
def test_products_match_the_explicit_matrix(dtype, intercept, monkeypatch):
    monkeypatch.setattr(device_matrix, "_MAX_BLOCK_ROWS", 16)
    rng = np.random.default_rng(0)
    X = rng.normal([0, 1e4, 5], size=(41, 3)).astype(dtype)
    scaling = Scaling(np.array([0.1, 1e4, 5.1]), np.array([1.0, 0.3, 7.0]))
    Z = np.c_[(X - scaling.center) / scaling.scale, np.ones(41)][:, : 3 + intercept]
    design, weights = DeviceDesignMatrix(X, scaling, intercept), rng.normal(size=41)
    thetas = rng.normal(size=(Z.shape[1], 2))
    for actual, expected in [
        (design.compute_scores(thetas), Z @ thetas),
        (design.compute_weighted_sum(weights), weights @ Z),
        (design.compute_gram(), Z.T @ Z),
        (design.compute_gram_diagonal(weights), weights @ Z**2),
        (design.compute_quadratic_forms(thetas @ thetas.T), ((Z @ thetas) ** 2).sum(axis=1)),
        (design.compute_quadratic_forms(thetas[:, 0]), Z**2 @ thetas[:, 0]),
        (design.take_rows(weights > 0).compute_gram(), Z[weights > 0].T @ Z[weights > 0]),
        (np.vstack(np.asarray(design.stack_blocks(np.float64, 2))[0]), np.pad(Z, [(0, 1), (0, 0)])),
    ]:
        assert_allclose(actual, expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("model", [{}, {"h": ps.Gaussian()}], ids=["conditional", "joint"])
def test_fits_match_those_on_the_host_and_copy_X_once(model, monkeypatch):
    X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.3, [1.0, 2.0, 0.0]), 3000, seed=0)
    fit, posterior = ps.fit_map(X, y, **model), ps.sample_posterior(X, y, **model, seed=0)

    copies = []
    monkeypatch.setattr(backends, "_MIN_DEVICE_ENTRIES", X.size - 1)
    monkeypatch.setattr(backends, "fits_on_accelerator", lambda size: not copies.append(size))
    assert_allclose(ps.fit_map(X, y, **model).w, fit.w, atol=1e-6)
    draws = ps.sample_posterior(X, y, **model, seed=1).posterior["w"]
    assert len(copies) == 2
    for statistic in (np.mean, np.std):
        actual, expected = (statistic(w.values, (0, 1)) for w in (draws, posterior.posterior["w"]))
        assert_allclose(actual, expected, atol=0.1 * float(draws.std(["chain", "draw"]).max()))
