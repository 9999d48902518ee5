"""The layout of a posterior as ArviZ data. `PosteriorView` reads what these functions write."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np
import xarray as xr

from probsvm.data.dataset import Dataset
from probsvm.inference.objectives.objective import HingeObjective, Objective
from probsvm.inference.objectives.spec import ModelSpec
from probsvm.inference.results.fit import Fit
from probsvm.inference.results.training_table import TrainingTable
from probsvm.linalg.matrix import take_rows, to_dense
from probsvm.serialization.attributes import encode_attributes

SAMPLE_DIMS = ("chain", "draw")
_DATA_GROUPS = ("observed_data", "constant_data")
_VARIABLE_DIMS = {
    **dict.fromkeys(["w", "u"], ("feature",)),
    **dict.fromkeys(["y", "xy", "sample_weight", "influence", "log_h"], ("row",)),
    "X": ("row", "feature"),
    "table": ("row", "column"),
    "classes": ("label",),
}


def add_group(tree: Any, name: str, variables: dict[str, Any], coords: dict[str, Any]) -> None:
    """Add the arrays `variables` to `tree` as the group `name`, with named dimensions."""
    leading = () if name in _DATA_GROUPS else SAMPLE_DIMS

    def get_dims(variable: str) -> tuple[str, ...]:
        # A log density has no event axis. The only other vectors are parameters of h.
        dims = leading + _VARIABLE_DIMS.get(variable, ("component",))
        return dims[: np.ndim(variables[variable])]

    group = xr.Dataset(
        {key: (get_dims(key), values) for key, values in variables.items()},
        attrs=_build_standard_attributes() | ({"sample_dims": list(leading)} if leading else {}),
    )
    tree[name] = group.assign_coords(
        {dim: coords.get(str(dim), range(size)) for dim, size in group.sizes.items()}
    )


def build_posterior_tree(
    variables: dict[str, Any], stats: dict[str, Any], coords: dict[str, Any]
) -> xr.DataTree:
    """Return ArviZ data with the groups posterior and sample_stats."""
    tree = xr.DataTree(xr.Dataset(attrs=_build_standard_attributes()))
    add_group(tree, "posterior", variables, coords)
    add_group(tree, "sample_stats", stats, coords)
    return tree


def add_data_groups(
    tree: Any,
    dataset: Dataset,
    spec: ModelSpec,
    table: TrainingTable | None,
    coords: dict[str, Any],
) -> None:
    """Add observed_data and constant_data, without the rows of weight 0 or those of Dask input.

    ArviZ's predictive checks assume that each observed variable has one value for each row, and
    that a binary one is 0 or 1. So only the labels are observed, with 1 for the positive class.
    """
    # netCDF cannot store Python objects.
    classes = np.array(dataset.classes[[1 - dataset.positive, dataset.positive]].tolist())
    constants: dict[str, Any] = {
        "classes": classes.astype(str) if classes.dtype == object else classes
    }
    if not dataset.is_partitioned:
        index = _select_stored_rows(dataset)
        constants |= {
            "sample_weight": dataset.sample_weights[index].copy(),
            "influence": dataset.weights[index] / dataset.sample_weights[index],
            # A copy, since the user may modify X afterwards.
            "X": to_dense(take_rows(dataset.X, index).copy(), dtype=None),
        }
        add_group(tree, "observed_data", {"y": (dataset.signs[index] > 0).astype(int)}, coords)
    constants |= spec.fixed_parameters
    if table and table.values.size:
        constants["table"] = table.values
    add_group(tree, "constant_data", constants, coords)
    tree.constant_data.attrs.update(
        encode_attributes(
            columns=dataset.columns, table=table and table.layout, learned_h=None, mode=None
        ),
        likelihood=spec.likelihood.name,
        positive=1,
    )


def add_mode(tree: Any, objective: Objective, fit: Fit) -> None:
    """Add the fit at the mode, its notes and its h to a tree that has the data groups."""
    spec, constants = objective.spec, tree.constant_data
    if isinstance(objective, HingeObjective) and not spec.learned_h_parameters:
        log_h = objective.radii.compute_log_h(fit.h.radial if fit.h else None)
        constants["log_h"] = xr.Variable("row", log_h[_select_stored_rows(objective.dataset)])
    omitted: dict[str, Any] = {"classes": None, "columns": None}
    # Neither can be stored if h is a user's function, or a class without a schema.
    with suppress(TypeError):
        learned_h = spec.h if spec.learned_h_parameters else None
        constants.attrs.update(encode_attributes(learned_h=learned_h, mode=replace(fit, **omitted)))
    tree.attrs["notes"] = tree.posterior.attrs["notes"] = " ".join(fit.notes + fit.columns.notes)


def add_variables(tree: Any, variables: dict[str, Any], constant_names: Collection[str]) -> None:
    """Add quantities of shape (chains, draws) to posterior, or those named to constant_data.

    ArviZ would report an R-hat of NaN for a constant, and could not plot its density.
    """
    label = str(tree.constant_data["classes"].values[1])
    for name, values in variables.items():
        attributes = {"class": label} if name == "class_prior" else {}
        if name in constant_names:
            tree.constant_data[name] = xr.Variable((), values.flat[0], attributes)
        else:
            tree.posterior[name] = xr.Variable(SAMPLE_DIMS, values, attributes)


def _select_stored_rows(dataset: Dataset) -> np.ndarray | slice:
    return slice(None) if dataset.weights.all() else np.flatnonzero(dataset.weights)


def _build_standard_attributes() -> dict[str, Any]:
    """Return the attributes of ArviZ's schema."""
    attributes = {
        "created_at": datetime.now(UTC).isoformat(),
        "creation_library_language": "Python",
    }
    for role in ("creation_library", "inference_library"):
        attributes |= {role: "probsvm", f"{role}_version": _get_version()}
    return attributes


@cache
def _get_version() -> str:
    try:
        return metadata.version("probsvm")
    except metadata.PackageNotFoundError:
        return "unknown"
