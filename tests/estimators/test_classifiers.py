"""Behavior that BayesianSVC and ProbabilisticSVC share, including edge cases of the input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from probsvm import BayesianSVC, ProbabilisticSVC, load, save
from tests.cases import make_binary_blobs

GRID = np.column_stack([np.linspace(-3, 3, 25), np.zeros(25)])


@pytest.fixture(params=[BayesianSVC, ProbabilisticSVC], scope="module")
def classifier_class(request):
    return request.param


def make_three_classes(rows_per_class=30, seed=0):
    y = np.repeat([0, 1, 2], rows_per_class)
    centers = np.array([[-1.5, 0], [1.5, 0], [0, 2]])
    return centers[y] + np.random.default_rng(seed).normal(size=(len(y), 2)), y


def test_binary_log_loss_is_near_the_bayes_optimum(classifier_class):
    X, y = make_binary_blobs(5000, 5000, seed=1)
    proba = classifier_class().fit(*make_binary_blobs(1000, 1000)).predict_proba(X)
    assert log_loss(y, proba) < 1.02 * log_loss(y, special.expit(2 * X[:, 0]))


def test_multiclass_log_loss_is_near_the_bayes_optimum(classifier_class):
    X, y = make_three_classes(2000, seed=1)
    centers = np.array([[-1.5, 0], [1.5, 0], [0, 2]])
    true_proba = special.softmax(-((X[:, None] - centers) ** 2).sum(axis=2) / 2, axis=1)
    model = classifier_class().fit(*make_three_classes(300))
    assert log_loss(y, model.predict_proba(X)) < 1.04 * log_loss(y, true_proba)


def test_balanced_class_weight_predicts_more_positives_consistently_across_methods(
    classifier_class,
):
    X, y = make_binary_blobs(180, 20)
    model = classifier_class(class_weight="balanced").fit(X, y)
    proba, predicted = model.predict_proba(X), model.predict(X)
    assert_array_equal(predicted, proba.argmax(axis=1))
    assert_array_equal(predicted, model.decision_function(X) > 0)
    assert_allclose(proba[:, 1], special.expit(model.decision_function(X)))
    assert_allclose(np.log(proba), model.predict_log_proba(X), atol=1e-12)
    assert predicted.sum() > 1.5 * classifier_class().fit(X, y).predict(X).sum()


def test_threshold_is_applied_to_the_calibrated_probabilities(classifier_class):
    X, y = make_binary_blobs(180, 20)
    model = classifier_class().fit(X, y)
    proba = model.predict_proba(X)[:, 1]
    assert model.predict(X, threshold=0.1).sum() > 1.5 * model.predict(X).sum()
    assert_array_equal(model.predict(X, threshold=0.1), proba > 0.1)
    assert_array_equal(model.predict(X, threshold={0: 0.3}), proba >= 0.7)
    assert proba.mean() == pytest.approx(0.1, abs=0.02)
    with pytest.raises(ValueError, match="must name one of"):
        model.predict(X, threshold={"churn": 0.1})


def test_class_weight_allows_a_key_for_an_absent_class():
    model = BayesianSVC(class_weight={0: 1, 1: 3, 2: 5}).fit(*make_binary_blobs(30, 10))
    assert_allclose(model.class_prior_, 0.5)


def test_class_weight_accepts_a_series():
    X, y = make_binary_blobs(30, 10)
    model = BayesianSVC(class_weight=20 / pd.Series(y).value_counts(ascending=True)).fit(X, y)
    assert_allclose(model.class_prior_, 0.5)


def test_rare_column_has_little_effect_on_other_coefficients(classifier_class):
    X, y = make_binary_blobs(2500, 2500)
    rare = np.column_stack([X, np.arange(5000) == 7])
    assert_allclose(
        classifier_class().fit(rare, y).coef_[0, :2],
        classifier_class().fit(X, y).coef_[0],
        atol=0.02,
    )


@pytest.mark.parametrize("seed", range(20))
def test_probability_is_nondecreasing_along_the_weight_vector(classifier_class, seed):
    X, y = make_binary_blobs(20, 20, 0.3, seed)
    model = classifier_class().fit(X, y)
    w = model.coef_[0]
    rows = X.mean(axis=0) + np.linspace(-2, 2, 21)[:, None] * w / np.linalg.norm(w)
    # A posterior average declines slightly where the score's spread grows faster than its mean.
    assert np.all(np.diff(model.predict_proba(rows)[:, 1]) >= -1e-3)


@pytest.mark.parametrize("positive_count", [1, 2, 3])
def test_class_with_few_rows_is_ranked_correctly(classifier_class, positive_count):
    X, y = make_binary_blobs(40, positive_count, 3)
    proba = classifier_class().fit(X, y).predict_proba(X)[:, 1]
    assert proba[y == 1].min() > proba[y == 0].max()
    assert proba[y == 0].mean() < 0.1


def test_fit_with_string_labels_is_invariant_to_row_order(classifier_class):
    X, y = make_three_classes()
    labels = np.array(["pear", "apple", "fig"])[y]
    model, reversed_model = (
        classifier_class().fit(X, labels),
        classifier_class().fit(X[::-1], labels[::-1]),
    )
    assert model.classes_.tolist() == reversed_model.classes_.tolist() == ["apple", "fig", "pear"]
    assert_allclose(reversed_model.predict_proba(X), model.predict_proba(X), atol=1e-7)
    assert np.mean(model.predict(X) == labels) > 0.75


@pytest.mark.parametrize("prior", [0.05, [0.95, 0.05], {1: 0.05, 0: 0.95}])
def test_class_prior_shifts_probabilities_without_refitting(classifier_class, prior):
    model = classifier_class().fit(*make_binary_blobs(200, 200))
    X, _ = make_binary_blobs(3800, 200, seed=1)
    assert model.predict_proba(X)[:, 1].mean() > 0.2
    assert model.predict_proba(X, class_prior=prior)[:, 1].mean() == pytest.approx(0.05, abs=0.012)
    assert model.predict(X, class_prior=prior).mean() < 0.05


def test_class_of_prior_zero_gets_probability_zero(classifier_class):
    model, prior = classifier_class().fit(*make_three_classes()), {0: 0.4, 1: 0.6, 2: 0}
    expected = model.predict_proba(GRID) * [0.4, 0.6, 0] / model.class_prior_
    expected /= expected.sum(axis=1, keepdims=True)
    assert_allclose(model.predict_proba(GRID, class_prior=prior), expected)
    assert set(model.predict(GRID, class_prior=prior)) == {0, 1}


@pytest.mark.parametrize("prior", [0, [1, 0]])
def test_binary_prior_of_zero_gives_certain_predictions(prior):
    model = BayesianSVC().fit(*make_binary_blobs(30, 30))
    assert np.all(model.predict_proba(GRID, class_prior=prior) == [1, 0])
    assert np.all(model.predict_proba_interval(GRID, class_prior=prior) == [[1], [0]])


def test_estimate_class_prior_recovers_shifted_fractions(classifier_class):
    model = classifier_class().fit(*make_three_classes(500))
    X, _ = make_three_classes(1400, seed=1)
    unlabeled = np.vstack([X[:1400], X[1400:1900], X[2800:2900]])
    assert_allclose(model.estimate_class_prior(unlabeled), [0.7, 0.25, 0.05], atol=0.04)


@pytest.mark.parametrize(("factor", "shift"), [(1e6, 0), (1e-6, 0), (1e160, 0), (1, 100)])
def test_probabilities_are_invariant_to_column_scale_and_shift(classifier_class, factor, shift):
    X, y = make_binary_blobs(50, 50, 2 if shift else 1)
    transformed = X * [factor, 1] + [shift, 0]
    expected = classifier_class().fit(X, y).predict_proba(X)
    assert_allclose(
        classifier_class().fit(transformed, y).predict_proba(transformed), expected, atol=1e-6
    )


def test_unscaled_breast_cancer_data_has_low_log_loss(classifier_class):
    X, y = load_breast_cancer(return_X_y=True)
    assert log_loss(y, classifier_class(scale=False).fit(X, y).predict_proba(X)) < 0.14


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0, np.nan], [1, 2]], [0, 1], "NaN"),
        ([[0, np.inf], [1, 2]], [0, 1], "infinit"),
        ([[0, 1], [1, 2]], [1, 1], "one class"),
        (np.empty((0, 2)), [], "no rows"),
        ([[0, 1], [1, 2]], [0, 1, 1], "2 rows but y has 3"),
        ([[0], [1], [2]], [0.1, 0.2, 0.3], "continuous"),
        (np.arange(300)[:, None], np.arange(300), "at most 200"),
        ([[0], [1]], [0, None], "missing"),
    ],
)
def test_invalid_data_raises(classifier_class, X, y, message):
    with pytest.raises(ValueError, match=message):
        classifier_class().fit(X, y)


def test_overflowing_unscaled_values_raise(classifier_class):
    X, y = make_binary_blobs(20, 20)
    with pytest.raises(ValueError, match="scale=True"):
        classifier_class(scale=False).fit(X * [1, 1e160], y)


@pytest.mark.parametrize("deleted", [np.arange(90) % 4 == 0, np.arange(90) // 30 == 1])
def test_zero_weight_equals_deleting_rows_or_a_class(classifier_class, deleted):
    X, y = make_three_classes()
    X[deleted] *= 1e4
    model, expected = (
        classifier_class().fit(X, y, sample_weight=~deleted),
        classifier_class().fit(X[~deleted], y[~deleted]),
    )
    assert_array_equal(model.classes_, expected.classes_)
    assert_allclose(model.predict_proba(GRID), expected.predict_proba(GRID), atol=1e-7)


def test_support_indices_count_rows_of_zero_weight():
    X, y = make_binary_blobs(30, 30)
    kept = np.arange(60) % 3 > 0
    model = ProbabilisticSVC(C=1).fit(X, y, sample_weight=kept)
    expected = ProbabilisticSVC(C=1).fit(X[kept], y[kept])
    assert_array_equal(X[model.support_], X[kept][expected.support_])


@given(seed=st.integers(0, 10**6), class_weight=st.sampled_from([None, "balanced"]))
def test_integer_weights_equal_repeated_rows(classifier_class, seed, class_weight):
    X, y = make_binary_blobs(20, 10, seed=seed)
    counts = np.random.default_rng(seed).integers(1, 4, size=30)
    model = classifier_class(class_weight=class_weight).fit(X, y, sample_weight=counts)
    expected = classifier_class(class_weight=class_weight).fit(
        X.repeat(counts, axis=0), y.repeat(counts)
    )
    assert_allclose(model.class_prior_, expected.class_prior_)
    assert_allclose(model.predict_proba(GRID), expected.predict_proba(GRID), atol=1e-6)


def test_unsorted_read_only_csr_matches_dense_and_is_not_modified(classifier_class):
    X, y = make_binary_blobs(50, 50)
    X = np.column_stack([X, X[::-1] * (X[::-1] > 0.5)])
    flipped = sparse.csr_array(X[:, ::-1])
    matrix = sparse.csr_array((flipped.data, 3 - flipped.indices, flipped.indptr), shape=X.shape)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.flags.writeable = False
    indices = matrix.indices.copy()
    proba = classifier_class().fit(matrix, y).predict_proba(matrix)
    assert_allclose(proba, classifier_class().fit(X, y).predict_proba(X), atol=1e-6)
    assert_array_equal(matrix.indices, indices)


def test_wide_sparse_input_is_not_densified(classifier_class):
    # Dense, these 1,200 documents would take 5 GB, and their covariance 2 TB.
    rng = np.random.default_rng(0)
    y = np.arange(1200) % 2
    words = np.column_stack([20 * y + rng.integers(20, size=1200), rng.integers(40, 500_000, 1200)])
    X = sparse.csr_array((np.ones(2400), words.ravel(), np.arange(0, 2401, 2)), (1200, 500_000))
    assert classifier_class().fit(X[:1100], y[:1100]).score(X[1100:], y[1100:]) == 1


@pytest.mark.parametrize("labels", [[False, True], [-1, 1], [0.5, 1.5], ["no", "yes"]])
def test_fit_is_invariant_to_label_type(classifier_class, labels):
    X, y = make_binary_blobs(30, 30)
    model, expected = classifier_class().fit(X, np.array(labels)[y]), classifier_class().fit(X, y)
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert model.predict(X).tolist() == [labels[code] for code in expected.predict(X)]


def test_column_vector_y_warns_and_gives_the_same_fit(classifier_class):
    X, y = make_binary_blobs(30, 30)
    with pytest.warns(DataConversionWarning):
        model = classifier_class().fit(X, y[:, None])
    assert_array_equal(model.predict_proba(X), classifier_class().fit(X, y).predict_proba(X))


def test_data_frame_columns_are_matched_by_name(classifier_class):
    X, y = make_binary_blobs(30, 30)
    frame = pd.DataFrame(X, columns=["height", "age"])
    model = classifier_class().fit(frame, pd.Series(y).map({0: "no", 1: "yes"}).astype("category"))
    assert model.feature_names_in_.tolist() == ["height", "age"]
    assert_allclose(model.predict_proba(frame[["age", "height"]]), model.predict_proba(X))
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_memory_map_gives_the_same_fit(classifier_class, tmp_path):
    X, y = make_binary_blobs(50, 50)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_array_equal(
        classifier_class().fit(mapped, y).predict_proba(X),
        classifier_class().fit(X, y).predict_proba(X),
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_saved_and_pickled_models_predict_identically(classifier_class, kernel, tmp_path):
    X, y = make_three_classes()
    model = classifier_class(kernel=kernel).fit(X, y)
    save(model, tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict_proba(X), model.predict_proba(X))


def test_classifier_works_in_pipeline_and_grid_search(classifier_class):
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(PolynomialFeatures(), classifier_class())
    search = GridSearchCV(pipeline, {"polynomialfeatures__degree": [1, 2]}, scoring="neg_log_loss")
    assert search.fit(X, y).best_score_ > -0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_prior": 0.3}, "one fraction for each"),
        ({"class_prior": [0.5, 0.2, 0.1]}, "sum to 1"),
        ({"class_prior": [1.1, 0, -0.1]}, "from 0 to 1"),
        ({"class_prior": {0: 0.5, 1: 0.5}}, r"not \[0, 1, 2\]"),
        ({"threshold": 0.3}, "requires two classes"),
    ],
)
def test_invalid_prediction_arguments_raise(options, message):
    with pytest.raises(ValueError, match=message):
        BayesianSVC().fit(*make_three_classes()).predict(GRID, **options)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ("even", "must be None, 'balanced' or a dict"),
        ({"1": 2}, r"has the keys \['1'\]"),
        ({0: -1}, "must not be negative"),
        ({0: 0}, "contain one class, 1"),
        ({0: 0, 1: 0}, "contain no class"),
    ],
)
def test_invalid_class_weight_raises(class_weight, message):
    with pytest.raises(ValueError, match=message):
        BayesianSVC(class_weight=class_weight).fit(*make_binary_blobs(10, 10))
