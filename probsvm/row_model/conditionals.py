"""The distribution of a state or of a continuous value, given the earlier columns.

Both use a linear regression, and a forest whose features include the regression's predictions.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from probsvm.row_model.features import write_predictions
from probsvm.row_model.forest import Forest
from probsvm.row_model.regression import Regression
from probsvm.serialization.schemas import declare_schema

_TIE_BREAKING_NOISE = 1e-6


@declare_schema("StateConditional", "regression forest rates")
@dataclass(frozen=True, eq=False)
class StateConditional:
    """A distribution of states 0, 1, ..., whose marginal probabilities are `rates`."""

    regression: Regression
    forest: Forest
    rates: np.ndarray

    def draw_states(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a state for each row."""
        write_predictions(features, self.regression.predict(features))
        return self.forest.draw_at_rates(features, self.rates, rng)


@declare_schema("RankConditional", "regression slope forest residuals smoothing")
@dataclass(frozen=True, eq=False)
class RankConditional:
    """The distribution of an increasing function of a value: slope · prediction + residual.

    Attributes
    ----------
    regression : Regression
    slope : float
        1 or 0. Subtracting a weak prediction would only smooth the modes of the distribution.
    forest : Forest
        The distribution of the residual's bin.
    residuals : ndarray
        The mean residual of each bin.
    smoothing : float
        See `RowModelOptions`.
    """

    regression: Regression
    slope: float
    forest: Forest
    residuals: np.ndarray
    smoothing: float

    @cached_property
    def _noise_scales(self) -> np.ndarray:
        return self.smoothing * self.forest.compute_spacings(self.residuals) + _TIE_BREAKING_NOISE

    def draw_order(
        self, features: np.ndarray, rows: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw a value for each of `rows`, and return `rows` in increasing order of the values."""
        predictions = self.regression.predict(features)
        write_predictions(features, predictions)
        entries = self.forest.draw_entries(features, rows, rng)
        values = self.slope * predictions[0, rows] + self.residuals[self.forest.codes[entries]]
        values += self._noise_scales[entries] * rng.standard_normal(len(rows))
        return rows[np.argsort(values)]
