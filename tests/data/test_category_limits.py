"""Tables with more categories than a fit's limit on features."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probsvm as ps
from probsvm.data.columns import fit_columns
from probsvm.data.pooling import pool_rare_categories
from probsvm.inference.fitting.generative import posterior, preparation


def make_towns(seed=0):
    """Return 10 towns of 40 rows that predict 80% of the labels, and 140 towns of 3 rows."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat(np.arange(150), [40] * 10 + [3] * 140))
    table = pd.DataFrame({"town": [f"t{code}" for code in codes], "x": rng.normal(size=len(codes))})
    rates = np.where(codes < 10, 0.2 + 0.6 * (codes % 2), 0.5)
    return table, rng.random(len(codes)) < rates, codes


def test_pooling_keeps_frequent_categories_and_only_unseen_ones_warn():
    table, _, codes = make_towns()
    matrix, columns = fit_columns(table)
    assert pool_rare_categories(matrix, columns, 151)[1] is columns
    with pytest.warns(UserWarning, match=r"at most 13 features.*'town' \(140 of 150\)"):
        matrix, columns = pool_rare_categories(matrix, columns, 13)
    expected = np.column_stack([codes[:, None] == np.arange(10), table["x"]])
    assert_array_equal(matrix.toarray(), expected)
    assert_array_equal(columns.read(table).toarray(), expected)
    assert_allclose(columns.averages, expected.mean(axis=0))
    with pytest.warns(UserWarning, match="unseen categories.*: 'new'.$"):
        columns.read(pd.DataFrame({"town": ["t149", "new"], "x": 0.0}))


def test_posterior_pools_categories_above_its_limit(monkeypatch):
    table, y, codes = make_towns()
    monkeypatch.setattr(posterior, "MAX_FEATURES", 13)
    with pytest.warns(UserWarning, match="rarest categories share one effect"):
        draws = ps.sample_posterior(table, y, seed=0, progress=False)
    labels = ps.predict_posterior(draws, table)["label"]
    assert_array_equal(labels[codes < 10], codes[codes < 10] % 2)


def test_only_point_fits_with_a_limit_pool_categories(monkeypatch, tmp_path):
    table, y, codes = make_towns()
    monkeypatch.setattr(preparation, "MAX_DENSE_COLUMNS", 13)
    assert len(ps.fit_map(table, y).w) == 151
    with pytest.warns(UserWarning, match="rarest categories share one effect"):
        ps.save(ps.fit_ml(table, y), tmp_path / "fit")
    fit = ps.load(tmp_path / "fit")
    assert len(fit.w) == 11
    assert_array_equal(fit.predict(table)[codes < 10], codes[codes < 10] % 2)
