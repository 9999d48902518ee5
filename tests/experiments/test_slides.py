import numpy as np
import pytest
from numpy.testing import assert_allclose

from experiments import (
    slides_bayes_rule,
    slides_capacity_bound,
    slides_density_kernels,
    slides_linear_program,
    slides_sigmoid_kernel,
)
from probsvm import ProbabilisticSVC
from tests.cases import make_binary_blobs


@pytest.mark.parametrize("method", slides_density_kernels.METHODS)
def test_density_classifier_equals_kernel_expansion(method):
    result = slides_density_kernels.compare_with_svm(method)
    assert result["max difference"] < 1e-12
    assert max(result["error"], result["SVM error"]) < 0.15
    assert result["support vector fraction"] < 0.6


def test_sigmoid_kernel_equals_network_and_is_indefinite():
    result = slides_sigmoid_kernel.compare_with_network()
    assert result["max SVM-network difference"] < 1e-10
    assert result["min eigenvalue"] < -1
    assert result["error on hidden units"] < 0.05
    with pytest.raises(ValueError, match="not positive semi-definite"):
        ProbabilisticSVC(kernel=slides_sigmoid_kernel.compute_sigmoid_kernel).fit(
            *make_binary_blobs(20, 20)
        )


def test_l1_svm_maximizes_infinity_norm_margin():
    # These two points are 4 apart in the infinity norm, along the first column.
    w, offset = slides_linear_program.fit_l1_svm(
        np.array([[1.0, 0.0], [5.0, 3.0]]), np.array([-1.0, 1.0]), C=100
    )
    assert_allclose([*w, offset], [0.5, 0, -1.5], atol=1e-9)


def test_l1_svm_zeroes_uninformative_weights():
    l1, l2 = slides_linear_program.compare_norms()
    assert l1["largest three"] == [0, 1, 2]
    assert l1["nonzero weights"] < l2["nonzero weights"] / 2
    assert l1["error"] < l2["error"]


def test_capacity_bound_exceeds_error_and_selects_interior_C():
    table = slides_capacity_bound.compute_bound_path(2000)
    selected_index = table["bound"].idxmin()
    assert (table["bound"] > table["error"]).all()
    assert 0 < selected_index < len(table) - 1
    assert table["bound"][selected_index] < 0.5
    assert table["error"][selected_index] < table["error"].min() + 0.04


def test_hinge_score_converges_to_bayes_rule():
    small_sample, large_sample = (
        slides_bayes_rule.compute_limit_distances(row_count, "hinge") for row_count in (100, 2000)
    )
    assert large_sample["from the Bayes rule"] < small_sample["from the Bayes rule"] / 2
    assert large_sample["from 2p − 1"] > small_sample["from 2p − 1"] > 0.3


def test_squared_hinge_score_approximates_expected_label():
    distances = slides_bayes_rule.compute_limit_distances(1000, "squared_hinge")
    assert distances["from 2p − 1"] < 0.07
