from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from probsvm import plot_table_comparison
from tests.diagnostics.tables.test_comparison import HOLDOUT, REAL


def render(real, synthetic, **arguments):
    figure = plot_table_comparison(real, synthetic, figure=Figure(), **arguments)
    figure.savefig(BytesIO(), format="raw", dpi=40)
    return figure


def test_panels_show_the_rates_of_each_table():
    axes = render(REAL, HOLDOUT).axes
    assert [ax.get_xlabel() for ax in axes[:6]] == [*REAL[0], "y"]
    levels = [label.get_text() for label in axes[2].get_xticklabels()]
    for patch, (X, _) in zip(axes[2].patches, (REAL, HOLDOUT), strict=True):
        expected = X["city"].value_counts(normalize=True)[levels]
        np.testing.assert_allclose(patch.get_data().values, expected)
    assert f"{REAL[0]['age'].isna().mean():.1%} real" in axes[1].get_title()


def test_lost_dependence_appears_in_the_difference():
    shuffled = REAL[0].assign(amount=np.random.default_rng(0).permutation(REAL[0]["amount"]))
    axes = render(REAL, (shuffled, REAL[1])).axes
    difference = next(ax for ax in axes if "−" in ax.get_title()).images[0].get_array()
    assert difference[0, 1] < -0.3
    assert not difference[1:, 1:].any()


def test_wide_array_shows_the_columns_that_differ_most():
    X = np.random.default_rng(0).normal(size=(100, 30))
    pairs = (X, X[:, 0] > 0), (X + (np.arange(30) == 17), X[:, 0] > 0)
    for arguments in ({"max_columns": 2}, {"columns": [17]}):
        assert [ax.get_xlabel() for ax in render(*pairs, **arguments).axes[:2]] == ["x17", "y"]
    with pytest.raises(ValueError, match="no column 'age'"):
        render(*pairs, columns=["age"])


def test_degenerate_columns_and_mathtext_render():
    X = pd.DataFrame({"$\\bad$": 1.0, "empty": np.nan, "code": [f"${i}^$a" for i in range(30)]})
    pair = X.assign(none=pd.Categorical([None] * 30)), np.zeros(30)
    assert render(pair, pair).axes[2].get_xticklabels()[-1].get_text() == "19 others"
