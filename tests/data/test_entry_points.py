"""Every entry point gives the pandas result for the tables and columns of any library."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import probsvm as ps
from tests.data.tables import FRAME_BUILDERS

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"size": RNG.normal(size=120), "code": RNG.choice(["07", "007"], 120)})
SCORES = (2 * TABLE["size"] + (TABLE["code"] == "07") + RNG.logistic(size=120)).to_numpy()
LABELS, WEIGHTS = np.where(SCORES > 0, "yes", "no"), np.arange(120) % 3
COLUMN_BUILDERS = {
    "polars": pl.Series,
    "polars categorical": lambda values: pl.Series(values, dtype=pl.Categorical),
    "polars lazy": lambda values: pl.LazyFrame({"y": values}),
    "pyarrow": pa.array,
    "pyarrow dictionary": lambda values: pa.chunked_array([values]).dictionary_encode(),
}


def plot_points(plot, X):
    ax = plot(ps.fit_map(TABLE, LABELS), X, LABELS, sample_weight=WEIGHTS, ax=Figure().subplots())
    return np.vstack([line.get_xydata() for line in ax.lines] + [ax.dataLim.get_points()])


ENTRY_POINTS = {
    "fit_map": lambda X, new: ps.fit_map(X, LABELS).predict_proba(new),
    "fit_ml": lambda X, new: ps.fit_ml(X, LABELS).predict_proba(new),
    "fit_svm": lambda X, new: ps.fit_svm(X, LABELS, C=1.0).decision_function(new),
    "fit_cml": lambda X, _: ps.fit_cml(X, tau=2.0).u,
    "BayesianSVC": lambda X, new: ps.BayesianSVC().fit(X, LABELS).predict_proba_interval(new),
    "ProbabilisticSVC": lambda X, new: ps.ProbabilisticSVC().fit(X, LABELS).predict_proba(new),
    "ProbabilisticSVR": lambda X, new: ps.ProbabilisticSVR().fit(X, SCORES).predict(new),
    "GPRegressor": lambda X, new: ps.GPRegressor().fit(X, SCORES).predict_interval(new),
    "KernelFeatures": lambda X, new: ps.KernelFeatures().fit(X).transform(new),
    "MaxMarginClustering": lambda X, new: (
        ps.MaxMarginClustering(random_state=0).fit(X).decision_function(new)
    ),
    "SemiSupervisedSVC": lambda X, new: (
        ps.SemiSupervisedSVC().fit(X, LABELS, X_unlabeled=new).predict_proba(new)
    ),
    "plot_boundary": lambda _, new: plot_points(ps.plot_boundary, new),
    "plot_reliability": lambda _, new: plot_points(ps.plot_reliability, new),
    "plot_scores": lambda _, new: plot_points(ps.plot_scores, new),
}


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_entry_point_matches_pandas_on_reordered_columns(name):
    expected = ENTRY_POINTS[name](TABLE, TABLE)
    for build_frame in FRAME_BUILDERS.values():
        actual = ENTRY_POINTS[name](build_frame(TABLE), build_frame(TABLE.iloc[:, ::-1]))
        assert_allclose(actual, expected, atol=1e-9)


def test_posterior_and_model_check_match_pandas():
    posterior = ps.sample_posterior(pl.from_pandas(TABLE).lazy(), LABELS, seed=0, progress=False)
    expected = ps.predict_posterior(posterior, TABLE)
    report = repr(ps.check_model(posterior, TABLE, LABELS))
    for build_frame in FRAME_BUILDERS.values():
        X = build_frame(TABLE.iloc[:, ::-1])
        pd.testing.assert_frame_equal(ps.predict_posterior(posterior, X), expected)
        assert repr(ps.check_model(posterior, X, pa.array(LABELS))) == report


@pytest.mark.parametrize("library", COLUMN_BUILDERS)
@pytest.mark.parametrize("fit_model", [ps.fit_map, ps.BayesianSVC().fit])
@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_labels_of_any_library_keep_values_and_nulls(library, fit_model):
    build_column, labels = COLUMN_BUILDERS[library], LABELS.tolist()
    expected = fit_model(TABLE, LABELS, sample_weight=WEIGHTS).predict(TABLE)
    model = fit_model(TABLE, build_column(labels), sample_weight=pa.array(WEIGHTS))
    assert_array_equal(model.predict(TABLE), expected)
    with pytest.raises(ValueError, match=r"y is missing .* first at index 119"):
        fit_model(TABLE, build_column([*labels[:-1], None]))


@pytest.mark.parametrize("fit_model", [ps.fit_map, ps.BayesianSVC().fit])
def test_masked_labels_and_weights_raise(fit_model):
    with pytest.raises(ValueError, match=r"y is missing .* first at index 2"):
        fit_model(TABLE, np.ma.array(LABELS, mask=WEIGHTS == 2))
    for weights in (np.ma.masked_equal(WEIGHTS, 2), pa.array(WEIGHTS, mask=WEIGHTS == 2)):
        with pytest.raises(ValueError, match="sample_weight must be finite"):
            fit_model(TABLE, LABELS, sample_weight=weights)


def test_index_of_labels_is_ignored_for_a_table_without_index():
    labels = pd.Series(LABELS, RNG.permutation(120))
    assert_allclose(ps.fit_map(pl.from_pandas(TABLE), labels).w, ps.fit_map(TABLE, LABELS).w)


@pytest.mark.parametrize("function", [ps.pack, ps.svm_model])
def test_masked_rows_raise_in_numpyro_functions(function):
    with pytest.raises(ValueError, match="masked values"):
        function(np.ma.masked_equal([[1.0], [-999.0]], -999), np.array([0, 1]))
