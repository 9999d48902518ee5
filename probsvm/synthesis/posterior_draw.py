"""One draw of a posterior as a `Fit`, from which a data set is drawn."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from probsvm.data.dataset import Dataset
from probsvm.inference.objectives.spec import ModelSpec
from probsvm.inference.results.fit import Fit
from probsvm.inference.results.implied_draws import compute_unit_scalars
from probsvm.inference.results.point_estimate import build_fit_at
from probsvm.inference.results.posterior_data import PosteriorView
from probsvm.models.priors import Priors
from probsvm.row_model.fitting import fit_row_model
from probsvm.serialization.deferred import Deferred


def draw_fit(posterior: Any, rng: np.random.Generator) -> Fit:
    """Return the model at a random draw. Without h, the rows give it the rest, as in `fit_map`."""
    view = PosteriorView(posterior)
    mode, index = view.mode, rng.integers(np.prod(view.shape))
    draws = {name: values[[index]] for name, values in view.get_parameters(mode).items()}
    parameters = {name: values[0] for name, values in draws.items()}
    if view.likelihood.models_features:
        assert mode.h is not None
        model = {name: parameters.pop(name) for name in ("w", "omega", "offset")}
        h = mode.h.radial.with_parameters(parameters) if parameters else mode.h
        unit_tau, unit_offset = (values.item() for values in compute_unit_scalars(mode, draws))
        return replace(mode, **model, h=h, unit_tau=unit_tau, unit_offset=unit_offset)

    signs, weights, labels = view.signs, view.weights, (mode.classes, mode.positive)
    dataset = Dataset(
        view.X.values, signs, weights * view.influence, *labels, mode.columns, weights
    )
    spec = ModelSpec(view.likelihood, None, None, None, None, Priors())
    fit = build_fit_at(dataset, spec, parameters)[1]
    if (table := view.get_table()) is None:
        return fit
    return replace(fit, row_model=Deferred(partial(fit_row_model, table, signs > 0, weights)))
