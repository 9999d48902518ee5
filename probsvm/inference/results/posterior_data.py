"""`PosteriorView`: read access to a posterior in the layout of `posterior_layout`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
import xarray as xr

from probsvm.data.columns import ColumnEncoder
from probsvm.inference.objectives.likelihoods import (
    ConditionalLikelihood,
    Likelihood,
    parse_likelihood,
)
from probsvm.inference.results.fit import Fit
from probsvm.inference.results.numpyro_data import METADATA_SITE, convert_numpyro_tree
from probsvm.inference.results.posterior_layout import SAMPLE_DIMS
from probsvm.inference.results.training_table import TrainingTable
from probsvm.linalg.matrix import take_rows, to_dense
from probsvm.serialization.attributes import decode_attribute
from probsvm.utils.batching import map_in_batches

_BLOCK_ROWS = 256


@dataclass(frozen=True)
class PosteriorView:
    """Read access to a posterior, with chains and draws on one axis.

    `tree` is the result of `sample_posterior`, of this or an earlier version. The result of
    `az.from_numpyro` for `svm_model` is converted to that layout.
    """

    tree: Any

    def __post_init__(self) -> None:
        if METADATA_SITE in getattr(self.tree, "observed_data", ()):
            object.__setattr__(self, "tree", convert_numpyro_tree(self.tree))
        if "likelihood" not in getattr(getattr(self.tree, "constant_data", None), "attrs", ()):
            raise TypeError(
                "Expected the result of probsvm.sample_posterior, or of az.from_numpyro for "
                f"svm_model with labels of both classes, but got a {type(self.tree).__name__}."
            )

    @property
    def likelihood(self) -> Likelihood:
        return parse_likelihood(self.tree.constant_data.attrs["likelihood"])

    @property
    def columns(self) -> ColumnEncoder:
        return decode_attribute(self.tree.constant_data.attrs, "columns")

    @property
    def mode(self) -> Fit:
        """The MAP fit."""
        if (fit := decode_attribute(self.tree.constant_data.attrs, "mode")) is None:
            raise ValueError(
                "This posterior does not store its h. Pass its mode instead, which is fit_map "
                "with the same arguments."
            )
        return replace(fit, classes=self.classes, columns=self.columns)

    @property
    def classes(self) -> np.ndarray:
        """The labels, sorted."""
        return np.sort(self.tree.constant_data["classes"].values)

    @property
    def positive(self) -> int:
        """The index of the positive class in `classes`."""
        constants = self.tree.constant_data
        label = constants["classes"].values[int(constants.attrs["positive"])]
        return int(self.classes.searchsorted(label))

    @property
    def has_rows(self) -> bool:
        """Whether the training rows are stored. Otherwise each property of rows raises."""
        return self._find_data("X") is not None

    @property
    def X(self) -> xr.DataArray:
        """The features of the rows."""
        return self._get_row_data("X")

    @property
    def y(self) -> np.ndarray:
        """The user's labels."""
        y = self._get_row_data("y").values
        # Format 1 stores numeric labels unchanged, and those of 0.1.0 store any label unchanged.
        is_index = y.dtype.kind == "i" and y.min() >= 0 and y.max() <= 1
        return self.tree.constant_data["classes"].values[y] if is_index else y

    @property
    def signs(self) -> np.ndarray:
        """+1.0 for each row of the positive class, and −1.0 for the others."""
        return np.where(self.y == self.classes[self.positive], 1.0, -1.0)

    @property
    def weights(self) -> np.ndarray:
        return self._get_row_data("sample_weight").values

    @property
    def influence(self) -> np.ndarray:
        """The multiplier of each row's weight in the posterior, which outliers reduce from 1."""
        constants = self.tree.constant_data
        return np.asarray(constants.get("influence", np.ones(len(self.weights))))

    @property
    def shape(self) -> tuple[int, int]:
        """(chains, draws)."""
        return self.tree.posterior.sizes["chain"], self.tree.posterior.sizes["draw"]

    def has_variable(self, name: str) -> bool:
        """Return whether `get_draws` finds `name`."""
        groups = self.tree.posterior, self.tree.sample_stats, self.tree.constant_data
        return any(name in group for group in groups)

    def get_draws(self, name: str) -> np.ndarray:
        """Return the draws of a variable or a sampler statistic. A constant is repeated."""
        if not self.has_variable(name):
            raise ValueError(
                f"This posterior has no {name}. Keep all of its variables. For az.from_numpyro, h "
                "must be a class with a schema: see declare_schema."
            )
        for group in (self.tree.posterior, self.tree.sample_stats):
            if name in group:
                values = group[name].transpose(*SAMPLE_DIMS, ...).values
                return values.reshape(-1, *values.shape[2:])
        return np.full(np.prod(self.shape), float(self.tree.constant_data[name]))

    def get_parameters(self, mode: Fit) -> dict[str, np.ndarray]:
        """Return the draws of w, omega, offset and the parameters of h that `mode` learned."""
        names = dict.fromkeys(["w", "omega", "offset", *mode.learned])
        return {name: self.get_draws(name) for name in names if name != "tau"}

    def get_table(self) -> Any:
        """Return the raw table of a conditional posterior, or None if that is not stored."""
        constants, features = self.tree.constant_data, self.X.values
        if "table" not in constants.attrs or not (
            layout := decode_attribute(constants.attrs, "table")
        ):
            return None
        return TrainingTable(layout, np.asarray(constants.get("table", []))).decode(features)

    def iter_log_likelihoods(
        self, learned_h: Any = None, labels_only: bool = False
    ) -> Iterator[np.ndarray]:
        """Yield the pointwise log-likelihood (rows, draws) of consecutive blocks of rows.

        `learned_h` is the h that was fitted, in case the posterior does not store it. With
        `labels_only`, the values are log p(y | x) under every likelihood.
        """
        constants, X, signs, weights = (
            self.tree.constant_data,
            self.X.values,
            self.signs,
            self.weights,
        )
        likelihood, h = ConditionalLikelihood() if labels_only else self.likelihood, None
        if likelihood.models_features and "log_h" not in constants:
            if (h := learned_h or decode_attribute(constants.attrs, "learned_h")) is None:
                yield from self._iter_stored_log_likelihoods()
                return
            h = h.with_parameters({name: self.get_draws(name) for name in h.learned_parameters})
        with jax.enable_x64(True):
            draws = jax.device_put([self.get_draws(name) for name in ("w", "offset", "omega")])
        compute_losses = partial(_compute_pointwise_losses, likelihood, *draws)
        log_normalizers = self.get_draws("log_normalizer") if likelihood.models_features else 0.0
        for start in range(0, len(signs), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            rows = to_dense(take_rows(X, block))
            values = log_normalizers - map_in_batches(
                compute_losses, _BLOCK_ROWS, rows, signs[block]
            )
            if h is not None:
                squared, dim = (
                    (rows**2).sum(axis=1, keepdims=True) / h.length_scale**2,
                    rows.shape[1],
                )
                values += h.compute_unit_log_density(squared, dim) - dim * np.log(h.length_scale)
            elif likelihood.models_features:
                values += constants["log_h"].values[block, None]
            yield values * weights[block, None]

    def _iter_stored_log_likelihoods(self) -> Iterator[np.ndarray]:
        if "log_likelihood" not in self.tree.children:
            raise ValueError(
                "This posterior stores neither its h nor its pointwise log-likelihood. Give the "
                "class of h a schema with declare_schema, or pass log_likelihood=True."
            )
        stored = self.tree.log_likelihood
        joint = stored["xy"] if "xy" in stored else stored["y"] + self.tree.log_marginal["X"]
        values = joint.transpose("row", *SAMPLE_DIMS).values
        for start in range(0, len(values), _BLOCK_ROWS):
            yield values[start : start + _BLOCK_ROWS].reshape(-1, np.prod(self.shape)).copy()

    def _find_data(self, name: str) -> xr.DataArray | None:
        # Format 1 stores the X of a joint likelihood as observed data.
        groups = self.tree.constant_data, self.tree.children.get("observed_data", {})
        return next((group[name] for group in groups if name in group), None)

    def _get_row_data(self, name: str) -> xr.DataArray:
        if (data := self._find_data(name)) is None:
            raise ValueError(
                f"This operation needs the training rows, but the posterior stores no {name}. "
                "predict_posterior and posterior_intervals need no rows."
            )
        return data


@partial(jax.jit, static_argnums=0)
def _compute_pointwise_losses(
    likelihood: Likelihood, w: Any, offset: Any, omega: Any, rows: Any, signs: Any
) -> jax.Array:
    return likelihood.compute_row_losses(rows @ w.T + offset, signs[:, None], omega)
