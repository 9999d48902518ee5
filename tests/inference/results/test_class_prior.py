"""The estimate of a class prior through `Fit` and the classifiers, and `Fit`'s `class_prior`."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

import probsvm as ps
from tests.serialization.models import MODELS, NEW

FORMAT_1 = Path(__file__).parents[2] / "serialization" / "format1"
FITTERS = {
    "BayesianSVC": lambda *data, **weights: ps.BayesianSVC().fit(*data, **weights),
    "ProbabilisticSVC": lambda *data, **weights: ps.ProbabilisticSVC().fit(*data, **weights),
    "fit_map": ps.fit_map,
}
each_fitter = pytest.mark.parametrize("name", FITTERS)


def draw_rows(class_sizes, seed, separation=2.0, column_count=3):
    y = np.repeat(np.arange(len(class_sizes)), class_sizes)
    noise = np.random.default_rng(seed).normal(size=(len(y), column_count))
    return separation * np.eye(column_count)[y] + noise, y


@cache
def fit_model(name):
    return FITTERS[name](*draw_rows([300, 100], 0))


def contains(intervals, prior):
    return np.all((intervals[:, 0] <= prior) & (prior <= intervals[:, 1]))


@each_fitter
def test_estimate_is_unbiased_where_the_link_is_wrong(name):
    def draw_skewed_rows(class_sizes, seed):
        X, y = draw_rows(class_sizes, seed, column_count=2)
        return np.exp(X[:, 1:]), y

    model = FITTERS[name](*draw_skewed_rows([1500, 1500], 0))
    X, _ = draw_skewed_rows([500, 4500], 1)
    assert_allclose(model.estimate_class_prior(X), [0.1, 0.9], atol=0.025)


@each_fitter
@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
def test_interval_covers_the_prior_where_training_rows_are_separable(name, to_matrix):
    X, y = draw_rows([60, 60], 0, 2.5, column_count=150)
    X_new, _ = draw_rows([200, 1800], 1, 2.5, column_count=150)
    intervals = FITTERS[name](to_matrix(X), y).estimate_class_prior_interval(X_new, 0.99)
    assert contains(intervals, [0.1, 0.9])
    assert np.diff(intervals).max() < 0.45


@each_fitter
def test_interval_is_wide_without_signal(name):
    X_new, _ = draw_rows([5000, 5000], 9, 0.0)
    models = (FITTERS[name](*draw_rows([50, 50], seed, 0.0)) for seed in range(5))
    assert np.median([np.diff(m.estimate_class_prior_interval(X_new)) for m in models]) > 0.8


@each_fitter
def test_training_rows_bound_the_width_from_below(name):
    samples = (draw_rows([size, size], 1)[0] for size in (20, 5000, 50_000))
    widths = [np.ptp(fit_model(name).estimate_class_prior_interval(X)[0]) for X in samples]
    assert widths[0] > 3 * widths[1]
    assert widths[2] > 0.8 * widths[1]


@each_fitter
def test_results_repeat_after_save_and_load(name, tmp_path):
    model, (X, _) = fit_model(name), draw_rows([20, 30], 1)
    ps.save(model, tmp_path / "saved.model")
    for other in (model, ps.load(tmp_path / "saved.model")):
        assert_array_equal(other.estimate_class_prior(X), model.estimate_class_prior(X))
        assert_array_equal(
            other.estimate_class_prior_interval(X), model.estimate_class_prior_interval(X)
        )


@each_fitter
def test_sample_weights_equal_repeated_rows(name):
    (X, y), (X_new, _) = draw_rows([40, 40], 0), draw_rows([30, 70], 1)
    weights = np.arange(80) % 4
    weighted = FITTERS[name](X, y, sample_weight=weights)
    repeated = FITTERS[name](X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(*(m.estimate_class_prior_interval(X_new) for m in (weighted, repeated)))


@pytest.mark.parametrize("classifier_class", [ps.BayesianSVC, ps.ProbabilisticSVC])
def test_class_weights_do_not_count_as_rows(classifier_class):
    model = classifier_class(class_weight={0: 1, 1: 30, 2: 2}).fit(*draw_rows([90, 20, 50], 0))
    assert model.confusion_.counts.sum(axis=(1, 2)).tolist() == [90, 20, 50]


@pytest.mark.parametrize("classifier_class", [ps.BayesianSVC, ps.ProbabilisticSVC])
def test_kernel_intervals_cover_three_classes_of_which_one_is_absent(classifier_class):
    model = classifier_class(kernel="rbf", gamma=1.0).fit(*draw_rows([80, 80, 80], 0))
    intervals = model.estimate_class_prior_interval(draw_rows([700, 0, 300], 1)[0], 0.99)
    assert contains(intervals, [0.7, 0, 0.3])
    assert np.diff(intervals).max() < 0.3


def test_partial_folds_hold_out_the_same_rows_in_every_pair():
    X, y = draw_rows([201, 202, 203], 0, 0.0, column_count=300)
    with ps.use_options(ps.SearchOptions(svc_test_row_count=70)):
        counts = ps.ProbabilisticSVC(C=1.0).fit(X, y).confusion_.counts.sum(axis=2)
    assert_allclose(counts.sum(axis=1), 81, atol=1)
    assert counts.trace() / counts.sum() < 0.42


@pytest.mark.parametrize("arguments", [{"pos_label": 0}, {"tau": 1.0}, {"kernel": "rbf"}])
def test_every_kind_of_fit_orders_the_estimate_like_its_classes(arguments):
    fit = ps.fit_map(*draw_rows([200, 100], 0), **arguments)
    assert_allclose(fit.estimate_class_prior(draw_rows([100, 400], 1)[0]), [0.2, 0.8], atol=0.06)


@pytest.mark.parametrize("name", ["generative", "bayesian", "svc_rbf", "semi_supervised"])
def test_format_1_models_give_the_estimate_of_maximum_likelihood(name):
    model, rows = ps.load(FORMAT_1 / f"{name}.model"), NEW[MODELS[name][0]]
    prior = model.estimate_class_prior(rows)
    counts = model.predict_proba(rows, class_prior=prior).sum(axis=0) + 0.5
    assert_allclose(prior, counts / counts.sum(), atol=0.01)
    with pytest.raises(ValueError, match="requires held-out scores"):
        model.estimate_class_prior_interval(rows)


def test_invalid_calls_raise():
    X, y = draw_rows([10, 10], 0)
    with pytest.raises(NotFittedError):
        ps.BayesianSVC().estimate_class_prior_interval(X)
    with pytest.raises(ValueError, match="coverage"):
        fit_model("fit_map").estimate_class_prior_interval(X, coverage=90)
    with pytest.raises(ValueError, match="sum to 1"):
        fit_model("fit_map").predict_proba(X, class_prior=[0.5, 0.6])
    with pytest.raises(ValueError, match="calibrate=False"):
        ps.ProbabilisticSVC(1.0, calibrate=False).fit(X, y).estimate_class_prior_interval(X)


@pytest.mark.parametrize("pos_label", [0, 1])
def test_fit_applies_bayes_rule_for_every_form_of_class_prior(pos_label):
    X, y = draw_rows([60, 20], 0)
    fit, prior = ps.fit_map(X, y, pos_label=pos_label), np.array([0.1, 0.9])
    expected = fit.predict_proba(X) * prior / [0.75, 0.25]
    expected /= expected.sum(axis=1, keepdims=True)
    for class_prior in (prior, prior[pos_label], {1: 0.9, 0: 0.1}):
        assert_allclose(fit.predict_proba(X, class_prior), expected)
    assert_array_equal(fit.predict(X, class_prior=prior), expected.argmax(axis=1))
    assert np.all(fit.predict_proba(X, [1, 0]) == [1, 0])
