import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from probsvm import ClusteringOptions, MaxMarginClustering, use_options
from tests.cases import make_binary_blobs


def compute_error_rate(labels, y):
    return min(np.mean(labels != y), np.mean(labels == y))


@parametrize_with_checks([MaxMarginClustering()])
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_digit_pairs_have_lower_error_than_k_means():
    X, y = load_digits(return_X_y=True)
    error_sum = k_means_error_sum = 0
    for pair in [(1, 6), (2, 8), (3, 5), (3, 8)]:
        rows, expected = X[np.isin(y, pair)], y[np.isin(y, pair)] == pair[1]
        error_sum += compute_error_rate(MaxMarginClustering().fit_predict(rows), expected)
        k_means_error_sum += compute_error_rate(
            KMeans(2, n_init=10, random_state=0).fit_predict(rows), expected
        )
    assert error_sum < 0.8 * k_means_error_sum


def test_parallel_elongated_clusters_are_separated():
    X, y = make_binary_blobs(200, 200, 3)
    assert (
        compute_error_rate(MaxMarginClustering().fit_predict(X * [1, 10] @ [[1, 1], [-1, 1]]), y)
        < 0.02
    )


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("outlier", [[30, 0], [0, 1e3], [1e9, -1e9]])
def test_outlier_does_not_determine_the_boundary(outlier, scale):
    X, y = make_binary_blobs(50, 50, 3)
    model = MaxMarginClustering(scale=scale).fit(np.vstack([X, outlier]))
    assert model.outliers_.tolist() == [100]
    assert compute_error_rate(model.labels_[:100], y) < 0.02


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("noise", ["binary", "rare", "one-hot", "three levels", "zero-inflated"])
def test_discrete_noise_column_does_not_determine_the_boundary(noise, scale):
    X, y = make_binary_blobs(150, 150, 2)
    level = np.random.default_rng(1).integers(30, size=300)
    column = {
        "binary": level % 2,
        "rare": level < 3,
        "one-hot": np.eye(3)[level % 3],
        "three levels": level % 3,
        "zero-inflated": (level < 12) * np.random.default_rng(2).normal(3, 1 / 3, size=300),
    }[noise]
    labels = MaxMarginClustering(scale=scale).fit_predict(np.column_stack([X, 10 * column]))
    assert compute_error_rate(labels, y) < 0.05


def test_discrete_levels_are_not_a_density_minimum():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(600, 1)) + rng.normal(size=(600, 6))
    model = MaxMarginClustering().fit(np.column_stack([columns[:, :3], columns[:, 3:] > 0]))
    assert model.splits_[0].fullness > 0.5


def test_correlated_binary_columns_form_clusters():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 100)
    X = np.column_stack([y[:, None] ^ (rng.random((200, 9)) < 0.1), rng.normal(size=200)])
    assert compute_error_rate(MaxMarginClustering().fit_predict(X), y) < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_cluster_with_ten_percent_of_the_rows_is_found(seed):
    X, y = make_binary_blobs(450, 50, 3, seed)
    assert compute_error_rate(MaxMarginClustering().fit_predict(X), y) < 0.01


def test_unimodal_data_is_split_near_its_center():
    model = MaxMarginClustering().fit(make_binary_blobs(500, 0)[0])
    assert 0.35 < model.labels_.mean() < 0.65
    assert model.splits_[0].fullness > 0.8


@settings(max_examples=8)
@given(st.floats(0.15, 0.5), st.integers(0, 99))
def test_split_satisfies_the_balance_constraint(balance, seed):
    labels = MaxMarginClustering(balance=balance).fit_predict(make_binary_blobs(90, 10, 4, seed)[0])
    assert np.bincount(labels).min() >= int(100 * balance)


@pytest.mark.parametrize(
    "data",
    [
        make_moons(300, noise=0.06, random_state=1),
        make_circles(300, noise=0.05, factor=0.4, random_state=1),
    ],
)
def test_rbf_kernel_with_selected_gamma_separates_curved_clusters(data):
    assert (
        compute_error_rate(MaxMarginClustering(kernel="rbf").fit_predict(data[0]), data[1]) < 0.02
    )


def test_precomputed_callable_and_polynomial_kernels_predict_new_rows():
    (X, _), (X_new, y) = make_binary_blobs(30, 30, 4), make_binary_blobs(30, 30, 4, seed=1)

    def compute_kernel(A, B):
        return rbf_kernel(A, B, gamma=0.05)

    precomputed = MaxMarginClustering(kernel="precomputed").fit(compute_kernel(X, X))
    assert compute_error_rate(precomputed.predict(compute_kernel(X_new, X)), y) == 0
    for kernel in (compute_kernel, "poly"):
        assert compute_error_rate(MaxMarginClustering(kernel=kernel).fit(X).predict(X_new), y) == 0


def test_five_clusters_are_found_and_memberships_match_predictions():
    X, y = make_blobs(3000, 5, centers=5, random_state=0)
    model = MaxMarginClustering(5).fit(X[:2500])
    scores = model.decision_function(X[2500:])
    assert adjusted_rand_score(y[2500:], model.predict(X[2500:])) > 0.99
    assert_array_equal(scores > 0, np.eye(5)[model.predict(X[2500:])])
    assert_array_equal(model.predict(X[:2500]), model.labels_)


def test_fit_is_reproducible_and_invariant_to_units_and_storage():
    X = make_binary_blobs(60, 60, 2)[0]
    model = MaxMarginClustering(random_state=5).fit(X)
    scores = model.decision_function(X)
    assert_allclose(scores, X @ model.coef_[0] + model.intercept_[0])
    assert_array_equal(MaxMarginClustering(random_state=5).fit(X).decision_function(X), scores)
    for variant in (X * [1e-6, 1e160] + [1, 0], sparse.csr_array(X), pd.DataFrame(X)):
        assert (
            compute_error_rate(
                MaxMarginClustering(random_state=5).fit_predict(variant), model.labels_
            )
            == 0
        )


def test_wide_sparse_counts_are_separated():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 100)
    rates = np.exp(rng.normal(size=(2, 3000))) * 20 / np.arange(10, 3010)
    assert (
        compute_error_rate(
            MaxMarginClustering().fit_predict(sparse.csr_array(rng.poisson(rates[y]))), y
        )
        < 0.03
    )


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_wide_clusters_of_identical_rows_are_not_split(storage):
    rng = np.random.default_rng(0)
    X = np.vstack([np.zeros((100, 100)), rng.normal(5, 1, size=(100, 100))])
    labels = MaxMarginClustering(3).fit_predict(storage(X))
    assert len(set(labels[:100])) == 1
    assert set(labels[100:]) == {0, 1, 2} - {labels[0]}


def test_outlier_fraction_limits_the_number_of_outliers():
    X = np.vstack([make_binary_blobs(50, 50, 3)[0], np.full((4, 2), 1e3)])
    assert MaxMarginClustering().fit(X).outliers_.tolist() == []
    with use_options(ClusteringOptions(outlier_fraction=0.05)):
        assert MaxMarginClustering().fit(X).outliers_.tolist() == [100, 101, 102, 103]


@pytest.mark.parametrize(
    ("name", "value"),
    [("outlier_fraction", 0.3), ("outlier_distance_ratio", 0.5), ("sample_size", 0)],
)
def test_invalid_option_raises(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        ClusteringOptions(**{name: value})


@pytest.mark.parametrize(
    ("X", "arguments", "message"),
    [
        (np.ones((20, 3)), {}, r"distinct rows \(1\)"),
        (np.tile(np.eye(2), (5, 1)), {"n_clusters": 3}, r"distinct rows \(2\)"),
        (np.eye(3), {"n_clusters": 4}, "fewer rows"),
        (np.eye(3), {"n_clusters": 2.5}, "n_clusters must be"),
        (np.eye(3), {"balance": 0.6}, "balance must be at most 0.5"),
        (np.repeat([[0.0], [1.0]], [18, 2], axis=0), {"balance": 0.3}, "Lower balance"),
    ],
)
def test_invalid_input_raises(X, arguments, message):
    with pytest.raises(ValueError, match=message):
        MaxMarginClustering(**arguments).fit(X)
