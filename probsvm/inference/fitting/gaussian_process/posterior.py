"""Draws from the exact posterior that a fitted classification process approximates."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from probsvm.inference.fitting.gaussian_process.classification import build_pair_loss
from probsvm.inference.fitting.generative.posterior import (
    MAX_DEFAULT_POINTWISE_ENTRIES,
    MAX_FEATURES,
)
from probsvm.inference.fitting.multiclass import ClassPair
from probsvm.inference.results.posterior_layout import SAMPLE_DIMS, add_group, build_posterior_tree
from probsvm.inference.samplers.chains import ChainConfig, draw_samples
from probsvm.inference.samplers.convergence import warn_if_not_mixed
from probsvm.inference.samplers.preconditioning import build_gaussian_prior_problem
from probsvm.inference.solvers.expectation_propagation import approximate_posterior
from probsvm.linalg.feature_maps import FeatureMap
from probsvm.linalg.matrix import Matrix
from probsvm.models.links import Link


def sample_pair_posterior(
    feature_map: FeatureMap,
    link: Link,
    prior_scale: float,
    X: Matrix,
    pair: ClassPair,
    *,
    at: Matrix | None,
    names: tuple[str, ...] | None,
    sampling: ChainConfig,
    seed: Any,
) -> xr.DataTree:
    """Return ArviZ data for one pair of classes, as `BayesianSVC.sample_posterior` describes."""
    label_loss, rng = build_pair_loss(feature_map, link, X, pair), np.random.default_rng(seed)
    if (feature_count := label_loss.design.feature_count) > MAX_FEATURES:
        raise ValueError(
            f"The model has {feature_count:,} features, but sampling takes at most "
            f"{MAX_FEATURES:,}. predict_proba_interval has no such limit."
        )
    start = approximate_posterior(label_loss, prior_scale, MAX_FEATURES)
    precision = np.append(np.full(feature_count, prior_scale**-2.0), 0.0)
    problem = build_gaussian_prior_problem(label_loss, precision, start.theta, start.covariance)
    (theta, _, _), stats, _ = draw_samples(problem, sampling, rng)
    variables = dict(
        zip(("w", "offset"), label_loss.design.scaling.unscale_weights(theta), strict=True)
    )
    warn_if_not_mixed(variables, stats["diverging"])

    def compute_scores(X: Matrix) -> np.ndarray:
        design = feature_map.build_design(X, intercept=True)
        return design.compute_scores(np.concatenate(theta).T).T.reshape(*theta.shape[:2], -1)

    coords = {"row": pair.index, "feature": list(names or range(feature_count))}
    tree = build_posterior_tree(variables, stats, coords)
    add_group(tree, "observed_data", {"y": (pair.signs > 0).astype(int)}, coords)
    if theta[..., 0].size * len(pair.index) <= MAX_DEFAULT_POINTWISE_ENTRIES:
        margins = pair.signs * link.compute_log_odds(compute_scores(pair.take_rows(X)))
        add_group(tree, "log_likelihood", {"y": pair.weights * special.log_expit(margins)}, coords)
    if at is not None:
        scores = compute_scores(at)
        if feature_map.factor is not None:
            variances = feature_map.compute_residual_variance(at, feature_map(at))
            scores += prior_scale * np.sqrt(variances) * rng.standard_normal(scores.shape)
        probability = special.expit(link.compute_log_odds(scores))
        tree.posterior["probability"] = xr.DataArray(probability, dims=(*SAMPLE_DIMS, "at"))
    return tree
