import numpy as np
import pytest
from scipy import sparse

from probsvm import BayesianSVC, SearchOptions, SolverOptions, use_options
from probsvm.inference.fitting.gaussian_process.pair_batches import plan_batches
from probsvm.inference.fitting.multiclass import iter_class_pairs
from probsvm.linalg.feature_maps import fit_kernel_scaling
from probsvm.models.kernels import LinearKernel

FEW_BATCHES = SearchOptions(gp_classifier_batch_count=3)


def draw_classes(sizes, feature_count=3, seed=0):
    means = np.random.default_rng(0).normal(size=(len(sizes), feature_count))
    y = np.repeat(np.arange(len(sizes)), sizes)
    return means[y] + np.random.default_rng(seed + 1).normal(size=(len(y), feature_count)), y


def plan_linear_batches(X, y):
    weights = np.ones(len(y))
    pairs = list(iter_class_pairs(y, weights))
    return pairs, plan_batches(fit_kernel_scaling(LinearKernel(), X, weights, True), X, pairs)


def test_ten_classes_are_not_batched():
    assert all(len(batch) == 1 for batch in plan_linear_batches(*draw_classes([5] * 10))[1])


def test_batches_partition_the_pairs_within_their_size_limits():
    with use_options(SearchOptions(gp_classifier_batch_count=3, gp_classifier_batch_entries=2000)):
        pairs, batches = plan_linear_batches(*draw_classes([1, 2, 600, 20, 21, 22, 23, 24, 25]))
    assert sorted(np.concatenate(batches)) == list(range(len(pairs)))
    assert max(map(len, batches)) > 1
    for batch in batches:
        sizes = [len(pairs[index].index) for index in batch]
        assert max(sizes) < 2 * min(sizes)
        assert len(batch) == 1 or 4 * max(sizes) * len(batch) <= 2000


@pytest.mark.parametrize(
    ("parameters", "feature_count"),
    [({}, 3), ({}, 70), ({"kernel": "rbf", "gamma": 0.3}, 3), ({"link": "logistic"}, 3)],
    ids=["linear", "wide", "rbf", "logistic"],
)
def test_batches_equal_separate_fits_at_given_hyperparameters(parameters, feature_count):
    X, y = draw_classes([9, 12, 15, 18, 20], feature_count)
    model = BayesianSVC(prior_scale=1.5, omega=0.4, **parameters)
    with use_options(SolverOptions(propagation_threshold=1e-9)):
        expected, expected_evidence = model.fit(X, y).predict_proba(X + 0.3), model.log_evidence_
    with use_options(FEW_BATCHES):
        np.testing.assert_allclose(model.fit(X, y).predict_proba(X + 0.3), expected, atol=5e-3)
    assert model.log_evidence_ == pytest.approx(expected_evidence, abs=0.1)


def test_shared_hyperparameters_keep_the_log_loss_and_the_interval_widths():
    (X, y), (X_test, y_test) = (draw_classes([30] * 7, seed=seed) for seed in (0, 1))
    separate = BayesianSVC().fit(X, y)
    with use_options(FEW_BATCHES):
        batched = BayesianSVC().fit(X, y)
    assert len(np.unique(batched.prior_scale_)) == 3
    losses, widths = [], []
    for model in (separate, batched):
        losses.append(-model.predict_log_proba(X_test)[np.arange(len(y_test)), y_test].mean())
        widths.append(np.diff(model.predict_proba_interval(X_test[::5])).mean())
    assert losses[1] < losses[0] + 0.02
    assert widths[1] == pytest.approx(widths[0], rel=0.1)


def test_batches_are_invariant_to_row_order_repetition_and_sparsity():
    X, y = draw_classes([8, 10, 12, 14, 16])
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    index = np.random.default_rng(0).permutation(np.repeat(np.arange(len(y)), weights))
    with use_options(FEW_BATCHES):
        weighted = BayesianSVC().fit(X, y, weights)
        repeated = BayesianSVC().fit(sparse.csr_array(X[index]), y[index])
    np.testing.assert_allclose(repeated.predict_proba(X), weighted.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(("max_steps", "max_rank"), [(1, 1000), (200, 2)])
def test_pairs_are_fitted_separately_if_a_batch_cannot_be(max_steps, max_rank):
    (X, y), model = draw_classes([10] * 4), BayesianSVC(max_rank=max_rank)
    with use_options(SolverOptions(max_propagation_steps=max_steps)):
        expected = model.fit(X, y).coef_
        with use_options(FEW_BATCHES):
            np.testing.assert_allclose(model.fit(X, y).coef_, expected)
