import numpy as np
import pytest
from scipy.stats import contingency

from probsvm.diagnostics.tables.dependence import compute_dependence


def test_dependence_matches_cramers_v_and_detects_a_parabola():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 20_000))
    levels = [np.digitize(x + noise, [0, 1]), np.digitize(x, [-1, 0, 1])]
    rows = np.column_stack([*levels, x, x**2, noise, x > -1.5])
    matrix = compute_dependence(rows, rows, np.arange(6) < 2)
    expected = contingency.association(contingency.crosstab(*levels).count)
    assert matrix[0, 1] == pytest.approx(expected, abs=1e-3)
    assert matrix[2, 3] > 0.5
    assert matrix[2, 4] < 0.02
    assert matrix[2, 5] > 0.5
