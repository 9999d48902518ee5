import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from probsvm.linalg.deduplication import deduplicate_rows
from probsvm.linalg.design_matrix import DesignMatrix
from probsvm.linalg.scaling import fit_scaling


def deduplicate_scaled(X, y, weights):
    return deduplicate_rows(DesignMatrix(X, fit_scaling(X, weights)), y, weights)


@given(st.integers(0, 1000), st.sampled_from([np.asarray, np.float32, sparse.csr_matrix]))
def test_weighted_rows_merge_like_repeated_shuffled_rows_in_other_units(seed, storage):
    rng = np.random.default_rng(seed)
    X, y, counts = (
        rng.poisson(0.6, (60, 3)) * 1.0,
        rng.integers(2, size=60),
        rng.integers(4, size=60),
    )
    weighted = deduplicate_scaled(X, y, counts * 1.0)
    copies = rng.permutation(np.repeat(np.arange(60), counts))
    repeated = deduplicate_scaled(
        storage(X[copies] * [1, 1000, 1]), y[copies], np.ones(len(copies))
    )

    table = np.c_[X, y]
    assert len(weighted.index) == len(np.unique(table[copies], axis=0))
    assert_array_equal(table[weighted.index], table[copies][repeated.index])
    assert_array_equal(weighted.weights, repeated.weights)
    assert_array_equal(table[weighted.index][weighted.inverse[copies]], table[copies])


def test_distribute_values_divides_each_value_among_its_copies_by_weight():
    X, weights = np.array([[1.0], [2.0], [1.0], [3.0]]), np.array([1.0, 2.0, 3.0, 0.0])
    unique = deduplicate_scaled(X, np.zeros(4), weights)
    values = np.where(X[unique.index, 0] == 1, 8.0, 5.0)
    assert_allclose(unique.distribute_values(values, weights), [2, 5, 6, 0])
