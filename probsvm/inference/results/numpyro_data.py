"""Conversion of ArviZ data that `az.from_numpyro` made of `svm_model` to probsvm's layout.

`az.from_numpyro` keeps only the draws and the values of observed sites. So `svm_model` declares its
rows and its specification as observed sites of log density 0: see `encode_constants`.
"""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from probsvm.data.dataset import Dataset
from probsvm.inference.objectives.likelihoods import parse_likelihood
from probsvm.inference.objectives.spec import ModelSpec
from probsvm.inference.results import posterior_layout as layout
from probsvm.inference.results import variables
from probsvm.inference.results.point_estimate import build_fit_at
from probsvm.inference.results.training_table import TrainingTable
from probsvm.linalg.matrix import to_dense
from probsvm.models.priors import Priors
from probsvm.serialization.attributes import decode_attribute, encode_attributes

_PREFIX = "probsvm_"
METADATA_SITE = f"{_PREFIX}metadata"


def encode_constants(
    dataset: Dataset, spec: ModelSpec, table: TrainingTable | None
) -> dict[str, np.ndarray]:
    """Return the value of each constant site. All but the arrays of rows is JSON text in bytes."""
    description = {
        "likelihood": spec.likelihood.name,
        "fixed": spec.fixed_parameters,
        "learned": spec.learned,
        "classes": dataset.classes,
        "columns": dataset.columns,
        "table": table and table.layout,
    }
    attributes = encode_attributes(description=description, h=None)
    # A user's function, or a class without a schema, cannot be stored.
    with suppress(TypeError):
        attributes |= encode_attributes(h=spec.h)
    arrays = {
        "X": to_dense(dataset.X, dtype=None).copy(),
        "weights": np.column_stack([dataset.weights, dataset.sample_weights]),
        "metadata": np.frombuffer(json.dumps(attributes).encode(), np.uint8),
    }
    if table and table.values.size:
        arrays["table"] = table.values
    return {_PREFIX + name: values for name, values in arrays.items()}


def convert_numpyro_tree(source: Any) -> xr.DataTree:
    """Return the groups that `PosteriorView` reads. The mean of the draws serves as the mode."""
    sites = {n.removeprefix(_PREFIX): v.values for n, v in source.observed_data.data_vars.items()}
    attributes = json.loads(sites["metadata"].astype(np.uint8).tobytes())
    description, h = (decode_attribute(attributes, name) for name in ("description", "h"))
    likelihood = parse_likelihood(description["likelihood"])
    tau, omega, offset = map(description["fixed"].get, ("tau", "omega", "offset"))
    spec = ModelSpec(likelihood, h, tau, omega, offset, Priors())
    weights, sample_weights = sites["weights"].T
    # The label is the last entry of a packed row.
    signs = np.where(
        sites[likelihood.observed_site].reshape(len(weights), -1)[:, -1] > 0, 1.0, -1.0
    )
    labels = description["classes"], 1
    dataset = Dataset(sites["X"], signs, weights, *labels, description["columns"], sample_weights)
    table = description["table"] and TrainingTable(
        description["table"], sites.get("table", np.empty(0))
    )

    names = [name for name in description["learned"] if name != "tau"]
    parameters = _read_draws(source.posterior, [*names, "w"])
    if parameters["w"].shape[2:] != dataset.X.shape[1:] or len(parameters) <= len(names):
        raise ValueError(
            f"The posterior must hold {[*names, 'w']}, with {dataset.X.shape[1]} weights. Keep all "
            "of its variables, and sample with jit_model_args=False."
        )
    tree = layout.build_posterior_tree(
        variables.compute_direction_and_norm(parameters, spec), {}, {}
    )
    layout.add_data_groups(tree, dataset, spec, table, {})
    if likelihood.has_normalizer and h is None:
        if "log_likelihood" in source.children:
            pointwise = _read_draws(source.log_likelihood, ["xy"])["xy"]
            layout.add_group(tree, "log_likelihood", {"xy": pointwise[..., weights > 0]}, {})
        return tree

    means = {name: values.mean(axis=(0, 1)) for name, values in parameters.items()}
    objective, fit = build_fit_at(dataset, spec, means | spec.fixed_parameters)
    layout.add_mode(tree, objective, fit)
    quantities = variables.compute_implied_quantities(fit, dataset, parameters)
    layout.add_variables(tree, quantities, variables.find_constant_quantities(spec, len(fit.w)))
    statistics = variables.compute_statistics(fit, dataset, parameters, np.random.default_rng(0))
    layout.add_group(tree, "sample_stats", statistics, {})
    return tree


def _read_draws(group: Any, names: list[str]) -> variables.Variables:
    """Return those of `names` that `group` has, in float64. The draws of SVI form one chain."""
    draws = group.to_dataset()
    if "sample" in draws.dims:
        draws = draws.rename(sample="draw").expand_dims("chain")
    draws = draws.transpose(*layout.SAMPLE_DIMS, ...)
    return {name: draws[name].values.astype(float) for name in names if name in draws}
