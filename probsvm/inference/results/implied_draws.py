"""The class prior that each draw of a posterior implies, at any ω."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from scipy.special import expit

from probsvm.inference.results.fit import Fit
from probsvm.inference.results.free_density_draws import compute_free_log_odds
from probsvm.inference.results.integral_evaluator import select_batch_size
from probsvm.linalg.matrix import Matrix
from probsvm.models import integrals
from probsvm.utils.batching import map_in_batches


def compute_implied_priors(
    mode: Fit,
    draws: Mapping[str, np.ndarray],
    omega: np.ndarray,
    rows: Matrix | None = None,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Return eq. 8 of shape (N, k), for N draws at `omega` of shape (k,) or (N, k).

    `draws` holds w (N, n), offset (N,), omega (N,) and the learned parameters of h, in the user's
    units. Only a free h reads the encoded training `rows` and their sample `weights`, and without
    them it simulates rows from `mode`. The result is a deterministic function of the arguments.
    """
    if mode.get_likelihood().models_features:
        log_integrals = integrate_draws(integrals.compute_log_integrals, mode, draws, omega)
        return expit(np.subtract(*log_integrals))
    return expit(compute_free_log_odds(mode, draws, omega, rows, weights))


def integrate_draws(
    formula: Callable[..., Any], mode: Fit, draws: Mapping[str, np.ndarray], omega: np.ndarray
) -> Any:
    """Evaluate a `formula` of `models.integrals`, each draw under its own parameters of h.

    The other arguments are as in `compute_implied_priors`, and each result has shape (N, k).
    """
    assert mode.h is not None
    radial, parameters = mode.h.radial, _get_h_parameters(mode, draws)
    unit_tau, unit_offset = compute_unit_scalars(mode, draws)
    # The projection is at unit scale. With a fixed shape, all draws share one.
    parameters.pop(radial.length_scale_field, None)

    def evaluate_batch(index: np.ndarray, omega: np.ndarray) -> Any:
        h = radial.with_parameters({name: values[index] for name, values in parameters.items()})
        return formula(h.get_projection(len(mode.w)), unit_tau[index], omega, unit_offset[index])

    index, omega = np.broadcast_arrays(np.arange(len(unit_tau))[:, None], omega)
    results = map_in_batches(
        evaluate_batch, select_batch_size(index.size), index.ravel(), omega.ravel()
    )
    return jax.tree.map(lambda values: values.reshape(index.shape), results)


def compute_unit_scalars(
    mode: Fit, draws: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return `Fit.unit_tau` (N,) and `Fit.unit_offset` (N,) of each draw, under its own h."""
    assert mode.h is not None
    w, (loc, scale_tril) = draws["w"], mode.h.get_affine_map(len(mode.w))
    length_scale = mode.h.radial.with_parameters(_get_h_parameters(mode, draws)).length_scale
    unit_tau = np.hypot.reduce(np.abs(w @ scale_tril), axis=-1) * np.asarray(length_scale, float)
    return unit_tau, draws["offset"] + w @ loc


def _get_h_parameters(mode: Fit, draws: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: draws[name] for name in mode.learned if name not in ("tau", "omega", "offset")}
