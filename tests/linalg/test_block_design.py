import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from probsvm.linalg.block_design import BlockDesign
from probsvm.linalg.design_matrix import DesignMatrix


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 4)), min_size=1, max_size=4))
def test_products_equal_those_of_each_block(shapes):
    rng, count = np.random.default_rng(0), len(shapes)
    designs = [DesignMatrix(rng.normal(size=shape), intercept=True) for shape in shapes]
    total = BlockDesign(designs)
    width = total.shape[1] // count
    weights, theta = rng.random(total.shape[0]), rng.normal(size=total.shape[1])
    matrices = rng.normal(size=(count, width, width))
    start = 0
    for index, design in enumerate(designs):
        Z, rows = design.to_dense(), slice(start, start := start + len(design))
        columns = total.get_columns(index)
        entries, submatrix = columns * count + index, np.ix_(columns, columns)
        gram = Z.T @ np.diag(weights[rows]) @ Z
        assert_allclose(total.compute_scores(theta)[rows], Z @ theta[entries])
        assert_allclose(total.compute_weighted_sum(weights)[entries], weights[rows] @ Z)
        assert_allclose(total.compute_gram(weights)[index][submatrix], gram)
        assert_allclose(total.compute_gram_diagonal(weights)[entries], gram.diagonal())
        forms = np.diag(Z @ matrices[index][submatrix] @ Z.T)
        assert_allclose(total.compute_quadratic_forms(matrices)[rows], forms)
