from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.feature_selection import RFE, SelectFromModel

from probsvm import (
    BayesianSVC,
    GPRegressor,
    MaxMarginClustering,
    ProbabilisticSVC,
    ProbabilisticSVR,
    load,
)

pytestmark = pytest.mark.filterwarnings("ignore:Dropped as")

ROW_COUNT = 200
SUPERVISED = [ProbabilisticSVC(), BayesianSVC(), ProbabilisticSVR(), GPRegressor("linear")]
ESTIMATORS = [*SUPERVISED, MaxMarginClustering()]
FORMAT_1 = Path(__file__).parents[1] / "serialization" / "format1"


def parametrize_estimators(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=lambda e: type(e).__name__)


def make_frame():
    """Return the columns id, a, b and c. Only a is bimodal, and c has missing values."""
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, ROW_COUNT))
    a = rng.choice([-1, 1], ROW_COUNT) + 0.2 * a
    c[::20] = np.nan
    return pd.DataFrame({"id": np.arange(ROW_COUNT), "a": a, "b": b, "c": c})


def add_text_column(frame):
    categories = np.random.default_rng(1).choice(list("pqrs"), ROW_COUNT, p=[0.4, 0.3, 0.2, 0.1])
    return frame.assign(text=categories)[["text", *frame.columns]]


def make_targets(estimator, signal):
    targets = np.asarray(signal) + 0.6 * np.random.default_rng(2).normal(size=ROW_COUNT)
    return targets if is_regressor(estimator) else targets > 0


@parametrize_estimators(ESTIMATORS)
@pytest.mark.parametrize("has_text", [False, True])
def test_select_from_model_selects_the_informative_column(estimator, has_text):
    frame = add_text_column(make_frame()) if has_text else make_frame()
    selector = SelectFromModel(estimator).fit(frame, make_targets(estimator, frame["a"]))
    assert selector.get_feature_names_out().tolist() == ["a"]
    # scikit-learn's transform rejects NaN unless the estimator accepts it in arrays too.
    complete_rows = frame.dropna()
    assert_array_equal(selector.transform(complete_rows), complete_rows[["a"]])


@parametrize_estimators(ESTIMATORS)
def test_rfe_ranks_the_informative_column_first(estimator):
    frame = add_text_column(make_frame())
    y = make_targets(estimator, frame["a"])
    selector = RFE(estimator, n_features_to_select=1).fit(frame, y)
    assert selector.get_feature_names_out().tolist() == ["a"]
    assert_array_equal(selector.predict(frame), selector.estimator_.predict(frame[["a"]]))


@parametrize_estimators(SUPERVISED)
@pytest.mark.parametrize("column", ["text", "c"])
def test_selection_detects_informative_categories_and_missing_values(estimator, column):
    frame = add_text_column(make_frame())
    frame.loc[::3, "c"] = np.nan
    is_positive = frame["c"].isna() if column == "c" else frame["text"].isin(["p", "s"])
    selector = SelectFromModel(estimator).fit(frame, make_targets(estimator, 2 * is_positive - 1))
    assert selector.get_feature_names_out().tolist() == [column]


@parametrize_estimators(ESTIMATORS)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_numeric_input_has_the_encoded_weights_as_coefficients(estimator, convert):
    X = make_frame()[["b", "a"]].to_numpy()
    selector = SelectFromModel(estimator).fit(convert(X), make_targets(estimator, X[:, 1]))
    assert selector.estimator_.coef_ is selector.estimator_.encoded_coef_
    assert selector.get_support().tolist() == [False, True]


def test_coefficients_match_the_effect_of_each_column_on_the_scores():
    frame = add_text_column(make_frame()).assign(flag=["no", "yes"] * (ROW_COUNT // 2))
    rng = np.random.default_rng(3)
    y = np.digitize(frame["a"] + rng.normal(size=ROW_COUNT), [-0.7, 0.7])
    weights = rng.integers(1, 4, ROW_COUNT)
    model = ProbabilisticSVC(C=1).fit(frame, y, weights)

    def compute_scores(**columns):
        baseline = {"text": "p", "a": 0.0, "b": 0.0, "c": 0.0, "flag": "no"}
        return model.svm_score(frame.assign(**baseline | columns))

    def compute_slope(**columns):
        return (compute_scores(**columns) - compute_scores())[0]

    def compute_std(**columns):
        return compute_scores(**columns).repeat(weights, axis=0).std(axis=0)

    observed_mean = frame["c"].repeat(weights).mean()
    indicator_std = compute_std(c=frame["c"].where(frame["c"].isna(), observed_mean))
    slope = compute_slope(c=1.0)
    expected = {
        "text": compute_std(text=frame["text"]),
        "id": np.zeros(3),
        "a": compute_slope(a=1.0),
        "b": compute_slope(b=1.0),
        "c": np.sign(slope) * np.sqrt(slope**2 + indicator_std**2),
        "flag": compute_slope(flag="yes"),
    }
    assert_allclose(model.coef_.T, [expected[name] for name in model.feature_names_in_], atol=1e-9)


@parametrize_estimators([ProbabilisticSVR(), GPRegressor("linear")])
def test_encoded_weights_reproduce_the_predictions(estimator):
    frame = add_text_column(make_frame())
    model = clone(estimator).fit(frame, make_targets(estimator, frame["a"]))
    assert model.coef_.shape == (5,)
    expected = model.columns_.read(frame) @ model.encoded_coef_ + model.intercept_
    assert_allclose(model.predict(frame), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame])
def test_column_with_sentinel_values_has_one_coefficient(convert):
    X = make_frame()[["b", "a"]].to_numpy(copy=True)
    X[::20, 0] = 999999
    selector = SelectFromModel(BayesianSVC()).fit(convert(X), make_targets(BayesianSVC(), X[:, 1]))
    assert selector.get_support().tolist() == [False, True]


def test_single_cluster_has_no_row_of_coefficients():
    assert MaxMarginClustering(1).fit(make_frame()).coef_.shape == (0, 4)


@parametrize_estimators(ESTIMATORS)
def test_coefficients_require_a_fit_with_the_linear_kernel(estimator):
    X = make_frame()[["a", "b"]][:40]
    model, y = clone(estimator), make_targets(estimator, make_frame()["a"])[:40]
    assert not hasattr(model, "coef_")
    model.fit(X, y).set_params(kernel="rbf", gamma=0.5).fit(X, y)
    with pytest.raises(AttributeError, match="only after a fit with kernel='linear'"):
        _ = model.coef_


@pytest.mark.parametrize("name", ["bayesian", "svc", "svr"])
def test_format_1_model_has_one_coefficient_for_each_input_column(name):
    model = load(FORMAT_1 / f"{name}.model")
    coefficients = dict(zip(model.feature_names_in_, model.coef_.T, strict=True))
    weights = dict(zip(model.columns_.names, model.encoded_coef_.T, strict=True))
    assert_array_equal(coefficients["id"], 0)
    assert_array_equal(coefficients["day"], weights["day"])
    colour_weights = [weights[f"colour={colour}"] for colour in ["red", "green", "blue"]]
    assert_allclose(coefficients["colour"], np.std(colour_weights, axis=0), atol=1e-12)
