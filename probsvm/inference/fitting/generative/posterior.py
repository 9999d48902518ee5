"""The posterior of the generative model, as ArviZ data."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from probsvm.data.dataset import Dataset, count_rows
from probsvm.inference.fitting.generative.optimization import optimize_model
from probsvm.inference.fitting.generative.predictive import add_predictive_groups
from probsvm.inference.fitting.generative.preparation import validate_inputs
from probsvm.inference.objectives.spec import ModelSpec, ParameterChoice
from probsvm.inference.results import posterior_layout as layout
from probsvm.inference.results import variables
from probsvm.inference.results.point_estimate import build_fit
from probsvm.inference.results.posterior_data import PosteriorView
from probsvm.inference.results.training_table import encode_training_table
from probsvm.inference.samplers.chains import ChainConfig, draw_samples
from probsvm.inference.samplers.convergence import warn_if_not_mixed
from probsvm.inference.samplers.preconditioning import build_sampling_problem
from probsvm.models.base_density import BaseDensity
from probsvm.models.priors import Priors
from probsvm.utils.dask_input import is_dask_collection
from probsvm.utils.validation import validate_integer

MAX_FEATURES = 1000
MAX_ENTRIES = 5 * 10**8
"""The maximum size (4 GB) of X, of the pointwise log-likelihood and of a predictive group."""
MAX_DEFAULT_POINTWISE_ENTRIES = 10**7
"""Up to this many draws × rows, the pointwise log-likelihood is stored by default."""


def sample_posterior(
    X: Any,
    y: Any,
    *,
    priors: Priors | None = None,
    h: BaseDensity | None = None,
    tau: float | None = None,
    omega: ParameterChoice = "auto",
    offset: ParameterChoice = "auto",
    pos_label: Any = None,
    sample_weight: Any = None,
    robust: bool = True,
    draws: int = 1000,
    chains: int = 4,
    seed: int | np.random.Generator | None = None,
    sampler: str = "auto",
    log_likelihood: bool | None = None,
    predictive_draws: int = 0,
    progress: bool = True,
) -> xr.DataTree:
    """Draw from the exact posterior of the model that `fit_map` fits.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (m, n)
        Without `h` and `tau`, a Dask array or data frame is read partition by partition. The
        result then stores no rows.
    y : array of shape (m,)
        Labels of two classes.
    priors : Priors, optional
        `Priors` describes the defaults.
    h : base density, optional
        Give it only if it is known. `Gaussian(scale=None)` learns its scale.
    tau, omega, offset : float, None or "auto"
        A number fixes the parameter and None learns it.
    pos_label : optional
        The label of the positive class. By default, the one that sorts last.
    sample_weight : array of shape (m,), optional
        A row of weight k counts as k rows. Weights with a mean below 1 are scaled to a mean of 1.
    robust : bool
        Whether to bound the influence of outliers in X, and to treat sentinel values as missing.
        It applies to eq. 10 only: with `h` or `tau`, every row is used as given.
    draws, chains : int
        The number of draws kept in each chain, and the number of chains.
    seed : int or Generator, optional
        Makes the result reproducible.
    sampler : {"auto", "nuts"}
        "auto" uses independent Metropolis–Hastings proposals or HMC if a pilot run shows that they
        mix, and NUTS otherwise. All target the same posterior.
    log_likelihood : bool, optional
        Whether to store log p(y | x) of each row, which `az.loo` and `az.psense` need and `loo`
        and `compare` do not. By default it is stored up to 10 million draws × rows.
    predictive_draws : int
        The number of draws in each chain at which to simulate labels, for the groups
        prior_predictive and posterior_predictive. `az.loo_pit` and `az.loo_metrics` need `draws`.
        Any positive number also adds the group prior.
    progress : bool
        Whether a run of more than three seconds shows a progress bar.

    Returns
    -------
    xarray.DataTree
        ArviZ data. The posterior group holds w, u, tau, unit_tau, class_prior, omega, offset and
        the learned parameters of h. Those that the arguments fix are in constant_data instead.
        sample_stats also holds each draw's bayes_error. The positive class has the label 1.

    Warns
    -----
    FitWarning
        If R-hat is above 1.01, there are under 100 effective draws a chain, or draws diverged.

    Examples
    --------
    >>> X, y = ps.sample_dataset(ps.SVMJoint(2.0, 0.5, [1.0, 0.0]), 500, seed=0)
    >>> ps.sample_posterior(X, y, seed=0).posterior["w"].shape
    (4, 1000, 2)
    """
    config, priors = (
        ChainConfig(draws, chains, sampler, progress),
        Priors() if priors is None else priors,
    )
    max_features = MAX_FEATURES
    if not is_dask_collection(X):
        max_features = min(max_features, MAX_ENTRIES // max(count_rows(y), 1))
    elif log_likelihood or predictive_draws or sampler != "auto":
        raise ValueError(
            "log_likelihood=True, predictive_draws and sampler='nuts' need X in memory, so Dask "
            "input does not take them."
        )
    dataset, spec = validate_inputs(
        X,
        y,
        sample_weight,
        pos_label,
        robust,
        max_features,
        h=h,
        tau=tau,
        omega=omega,
        offset=offset,
        priors=priors,
    )
    if log_likelihood is None:
        is_small = draws * chains * len(dataset.signs) <= MAX_DEFAULT_POINTWISE_ENTRIES
        log_likelihood = is_small and not dataset.is_partitioned
    spec.validate_for_posterior(dataset.X.shape[1])
    _validate_sizes(dataset, spec, config, log_likelihood, predictive_draws)

    # The mode only initializes the sampler, so 0.1 nats is accurate enough.
    objective, optimum = optimize_model(dataset, spec, tolerance=0.1)
    fit = build_fit(objective, optimum, with_confusion=False)
    spec, rng = objective.spec, np.random.default_rng(seed)
    result = draw_samples(build_sampling_problem(objective, optimum), config, rng)
    parameters = variables.to_user_units(objective, fit, result.parameters)
    posterior = variables.compute_direction_and_norm(parameters, spec)
    sampled = {name: posterior[name] for name in ("w", *spec.learned)}
    # The weight of a constant column is 0 in every draw, and that of a sole component of h is 1.
    sampled["w"] = sampled["w"][..., sampled["w"].any(axis=(0, 1))]
    sampled = {name: values for name, values in sampled.items() if np.any(values != 1)}
    warn_if_not_mixed(sampled, result.stats["diverging"])

    coords = _build_coords(X, dataset)
    stats = variables.compute_statistics(fit, dataset, parameters, rng)
    tree = layout.build_posterior_tree(posterior, result.stats | stats, coords)
    tree.sample_stats.attrs["sampler"] = result.sampler
    has_table = not (spec.likelihood.models_features or dataset.is_partitioned)
    table = encode_training_table(X, dataset) if has_table else None
    layout.add_data_groups(tree, dataset, spec, table, coords)
    layout.add_mode(tree, objective, fit)
    quantities = variables.compute_implied_quantities(fit, dataset, parameters)
    layout.add_variables(tree, quantities, variables.find_constant_quantities(spec, len(fit.w)))
    layout.add_group(tree, "log_prior", variables.compute_log_priors(objective, fit, posterior), {})
    if log_likelihood:
        _add_pointwise_groups(tree, spec, coords)
    if predictive_draws:
        add_predictive_groups(tree, objective, fit, predictive_draws, coords, rng)
    return tree


def _add_pointwise_groups(tree: xr.DataTree, spec: ModelSpec, coords: dict[str, Any]) -> None:
    """Add log p(y | x), which is comparable between all posteriors, and log p(x) if X is modeled.

    They are separate groups because `az.loo` takes only one variable of log_likelihood.
    """
    view = PosteriorView(tree)

    def compute_pointwise(labels_only: bool) -> np.ndarray:
        blocks = list(view.iter_log_likelihoods(spec.h, labels_only))
        return np.concatenate(blocks).T.reshape(*view.shape, -1)

    conditional = compute_pointwise(labels_only=True)
    layout.add_group(tree, "log_likelihood", {"y": conditional}, coords)
    if spec.likelihood.models_features:
        marginal = compute_pointwise(labels_only=False) - conditional
        layout.add_group(tree, "log_marginal", {"X": marginal}, coords)


def _validate_sizes(
    dataset: Dataset,
    spec: ModelSpec,
    config: ChainConfig,
    log_likelihood: bool,
    predictive_draws: int,
) -> None:
    row_count, feature_count = dataset.X.shape
    stored_entries = 0 if dataset.is_partitioned else row_count * feature_count
    if feature_count > MAX_FEATURES or stored_entries > MAX_ENTRIES:
        raise ValueError(
            f"X has shape {dataset.X.shape}, but a posterior takes at most {MAX_FEATURES:,} "
            f"columns and {MAX_ENTRIES:,} numbers. fit_map and BayesianSVC take more."
        )
    if log_likelihood and config.draws * config.chains * row_count > MAX_ENTRIES:
        raise ValueError(
            f"The pointwise log-likelihood would have more than {MAX_ENTRIES:,} entries. Leave it "
            "out: probsvm.loo and probsvm.compare process the rows in blocks."
        )
    entries = row_count * (feature_count + 1 if spec.likelihood.models_features else 1)
    maximum = min(config.draws, MAX_ENTRIES // (4 * config.chains * entries))
    if validate_integer("predictive_draws", predictive_draws, 0) > maximum:
        raise ValueError(f"predictive_draws can be at most {maximum} for this many draws and rows.")


def _build_coords(X: Any, dataset: Dataset) -> dict[str, Any]:
    """Label rows by a data frame's index if that holds distinct integers, and else by position."""
    index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(dataset.signs))
    is_usable = index.dtype.kind in "iu" and index.is_unique and not index.hasnans
    rows = index.to_numpy(np.int64) if is_usable else np.arange(len(index))
    features = list(dataset.columns.names or range(dataset.X.shape[1]))
    return {"row": rows[dataset.weights > 0], "feature": features}
