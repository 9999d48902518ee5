"""Data sets simulated from the prior and from the posterior, as ArviZ groups."""

from typing import Any

import jax
import numpy as np
from numpyro.infer import Predictive
from scipy.special import expit

from probsvm.inference.fitting.generative.numpyro_model import sample_joint
from probsvm.inference.objectives.objective import HingeObjective, Objective
from probsvm.inference.results.fit import Fit
from probsvm.inference.results.posterior_data import PosteriorView
from probsvm.inference.results.posterior_layout import add_group
from probsvm.inference.results.variables import compute_implied_quantities
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.models import links
from probsvm.models.joint import SVMJoint
from probsvm.models.packing import unpack


def add_predictive_groups(
    tree: Any, objective: Objective, fit: Fit, count: int, coords: dict, rng: np.random.Generator
) -> None:
    """Add prior, and prior_predictive and posterior_predictive at `count` draws of each chain.

    Those hold labels for the observed rows, as ArviZ's pointwise checks require. If the likelihood
    models the rows, the group predictions holds whole data sets.
    """
    spec, view = objective.spec, PosteriorView(tree)
    initial_h = objective.radii.h if isinstance(objective, HingeObjective) else None
    (chain_count, draw_count), names = view.shape, [*spec.learned, "u", "w"]
    # Unlike the default sequential map, a vectorized one is not compiled again in each call.
    model = Predictive(
        sample_joint, num_samples=chain_count * draw_count, return_sites=names, parallel=True
    )
    with jax.enable_x64(True):
        key = jax.random.key(rng.integers(2**32))
        try:
            sites = model(key, spec, len(fit.w), initial_h, objective)
        except NotImplementedError as error:
            raise ValueError(
                "predictive_draws needs draws from the priors, but one of them cannot be sampled. "
                "Replace an improper prior by a proper one, or pass predictive_draws=0."
            ) from error
        prior = {n: np.asarray(v).reshape(*view.shape, *v.shape[1:]) for n, v in sites.items()}
    prior |= compute_implied_quantities(fit, objective.dataset, prior)
    add_group(tree, "prior", {name: prior[name] for name in tree.posterior.data_vars}, coords)

    index, design = np.arange(count) * (draw_count // count), DesignMatrix(view.X.values)

    def select_draws(group: str) -> dict[str, Any]:
        draws = {name: values.values[:, index] for name, values in tree[group].data_vars.items()}
        return spec.fixed_parameters | draws

    for group in ("prior", "posterior"):
        labels = _simulate_labels(select_draws(group), design, rng)
        add_group(tree, f"{group}_predictive", {"y": labels}, coords | {"draw": index})
    if spec.likelihood.models_features:
        simulated = _simulate_rows(select_draws("posterior"), spec.h or fit.h, design.shape[0], rng)
        add_group(tree, "predictions", simulated, {"feature": coords["feature"], "draw": index})


def _simulate_rows(draws: dict, h: Any, row_count: int, rng: np.random.Generator) -> dict[str, Any]:
    if h.learned_parameters:
        h = h.with_parameters({name: draws[name] for name in h.learned_parameters})
    with jax.enable_x64(True):
        joint = SVMJoint.from_weights(draws["w"], draws["omega"], h, draws["offset"])
        values = joint.sample(jax.random.key(rng.integers(2**32)), (row_count,))
        rows, signs = unpack(np.moveaxis(np.asarray(values), 0, 2))
    return {"X": rows, "y": (signs > 0).astype(int)}


def _simulate_labels(draws: dict, design: DesignMatrix, rng: np.random.Generator) -> np.ndarray:
    w, offset, omega = draws["w"], *(np.expand_dims(draws[n], -1) for n in ("offset", "omega"))
    scores = (
        design.compute_scores(w.reshape(-1, w.shape[-1]).T).T.reshape(*w.shape[:2], -1) + offset
    )
    return (rng.random(scores.shape) < expit(links.compute_log_odds(scores, omega))).astype(int)
