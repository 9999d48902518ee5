import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from probsvm import SearchOptions, use_options
from probsvm.inference.fitting.svm.folds import assign_folds, build_folds, cross_validate


@pytest.mark.parametrize("fold_count", [2, 5])
def test_assign_folds_stratifies_by_the_first_key(fold_count):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat([0, 1], [90, 10]))
    with use_options(SearchOptions(fold_count=fold_count)):
        assignment = assign_folds(labels, rng.random(100))
    assert np.bincount(assignment[labels == 0]).tolist() == [90 // fold_count] * fold_count
    assert np.bincount(assignment[labels == 1]).tolist() == [10 // fold_count] * fold_count


def test_assign_folds_keeps_the_row_order_within_ties():
    assert assign_folds(np.array([1, 1, 0, 0, 0, 0])).tolist() == [4, 0, 0, 1, 2, 3]


def test_single_fold_raises():
    with pytest.raises(ValueError, match=r"fold_count must .* at least 2"):
        SearchOptions(fold_count=1)


def test_build_folds_tests_all_weight_once_and_splits_shared_rows():
    weights = np.arange(1.0, 13)
    folds = build_folds(weights, np.arange(12) % 2, weights == 10, test_fraction=1)
    tests = np.array([fold.test for fold in folds])
    assert_allclose(tests.sum(axis=0), weights)
    assert_array_equal(np.count_nonzero(tests, axis=0), np.where(weights == 10, 5, 1))
    assert_allclose([fold.train for fold in folds], weights - tests)


def test_build_folds_stops_at_the_test_fraction():
    assert len(build_folds(np.ones(20), np.zeros(20), np.zeros(20), test_fraction=0.3)) == 2


def test_cross_validate_matches_cross_val_predict():
    targets, zeros = np.arange(13.0) ** 2, np.zeros(13)
    folds = build_folds(np.ones(13), zeros, zeros, test_fraction=1)
    held_out = cross_validate(
        folds, targets, lambda fold: np.full(13, np.average(targets, weights=fold.train))
    )
    splitter = PredefinedSplit(np.arange(13) % 5)
    expected = cross_val_predict(DummyRegressor(), zeros[:, None], targets, cv=splitter)
    assert_allclose(held_out.scores[np.argsort(held_out.targets)], expected)
